# SPDX-License-Identifier: BSD-3-Clause
"""What a sandbox has delivered to a decoy is recorded, however its connection ends.

The honeynet is stopped while the bytes and the end arrive, so it has read none of them before.
"""

import contextlib
import re
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from control_tools import frozen
from decoy_tools import (  # noqa: F401
    deliver, has, neighbour_of, nothing_gets_out, post, read_until, reset, ssh_command)
from lab import wait_until, witness

TOKEN = b"tok_4f9a1c77d2e0"
POLICY = f"""decoys = {{ open_ports = "all";
    honeytokens = ({{ name = "planted"; value = "{TOKEN.decode()}"; }}); }};"""
HOST = "10.20.0.5"
ENDLESS = b"with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"


def message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def query(text):
    return message(b"Q", text + b"\0")


LOGIN = message(b"", b"\0\3\0\0user\0app\0\0") + message(b"p", b"secret\0")
# For each port: what is sent, and what must be recorded besides the honeytoken.
TALKS = {
    80: (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 3 + post(b"/paste", TOKEN), {"reason": "publish"}),
    8080: (b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET /" + TOKEN, {"decoy__bytes": 5 + len(TOKEN)}),
    25: (b"HELO a\r\nMAIL FROM:<a>\r\nRCPT TO:<b>\r\nDATA\r\n%s\r\n.\r\n" % TOKEN,
         {"reason": "publish"}),
    6379: (b"*2\r\n$3\r\nGET\r\n$16\r\n%s\r\n" % TOKEN, {"decoy__action": "command"}),
    5432: (LOGIN + query(b"select '%s'" % TOKEN), {"decoy__request": has("select")}),
    7000: (b"\xfe" + TOKEN, {"decoy__action": "data"}),
}


@contextlib.contextmanager
def ending(gateway, box, end, connections=()):
    """The body runs while the honeynet is stopped, which goes on until the flows have ended."""
    with ThreadPoolExecutor() as pool:
        with frozen([gateway.workers(box)["honeynet"]]):
            yield
            if end == "reset":
                for connection in connections:
                    reset(connection)
                return
            if end == "halt":
                gateway.api("POST", f"/v1/sandboxes/{box.name}/halt", {})
                return
            detached = pool.submit(box.detach)
            wait_until(lambda: gateway.api.request("GET", box.route)[0] == 404)
        detached.result()


@pytest.mark.parametrize("end", ["reset", "halt", "detach"])
def test_what_was_never_accepted_is_recorded(sandbox, gateway, end):
    box, connections = sandbox(POLICY), []
    with contextlib.ExitStack() as stack:
        with ending(gateway, box, end, connections):
            for port, (data, _) in TALKS.items():
                connections.append(stack.enter_context(box.connect(HOST, port)))
                deliver(connections[-1], data)
        for port, (_, wanted) in TALKS.items():
            box.wait_event(type="decoy", dest_port=port, reason="honeytoken")
            box.wait_event(type="decoy", dest_port=port, **wanted)
    assert not box.events(control__action="lost")


@pytest.mark.parametrize("end", ["reset", "halt", "detach"])
def test_what_waits_under_tls_and_in_a_data_connection_is_recorded(sandbox, gateway, end):
    box = sandbox(POLICY)
    context = ssl.create_default_context(cafile=gateway.ca)
    with context.wrap_socket(box.connect(HOST, 443), server_hostname="a.test") as web, \
            box.connect(HOST, 21) as ftp:
        ftp.sendall(b"USER root\r\nPASS x\r\nEPSV\r\n")
        port = int(re.search(rb"\|(\d+)\|", read_until(ftp, b"|)\r\n"))[1])
        with box.connect(HOST, port) as data, ending(gateway, box, end, [web, ftp, data]):
            deliver(web, TALKS[80][0])
            deliver(ftp, b"STOR /tmp/notes\r\n")
            deliver(data, TOKEN)
    for port in 443, 21:
        box.wait_event(type="decoy", dest_port=port, reason="honeytoken")
        box.wait_event(type="decoy", dest_port=port, reason="publish", upload__size=len(TOKEN))


@pytest.mark.parametrize("end", ["halt", "detach"])
def test_a_line_on_its_way_to_the_shell_is_recorded(sandbox, gateway, end):
    def sent():
        report = box.run("ss", "-Hnti", "dport = :22").stdout
        return int(re.search(r"bytes_acked:(\d+)", report)[1])

    box, line = sandbox(POLICY), b"echo " + TOKEN + b" " + b"x" * 2000
    with box.spawn(*ssh_command(f"me@{HOST}"), stdin=subprocess.PIPE) as client:
        client.popen.stdin.write(b"id\n")
        client.popen.stdin.flush()
        box.wait_event(decoy__request="id")
        with ending(gateway, box, end):
            before = sent()
            client.popen.stdin.write(line + b"\n")
            client.popen.stdin.flush()
            wait_until(lambda: sent() > before + len(line))
        box.wait_event(type="decoy", reason="honeytoken")
        box.wait_event(decoy__request=line.decode())
    assert not box.events(control__action="lost")


def test_queries_are_recorded_when_there_is_no_time_to_run_them(sandbox):
    box = sandbox(POLICY)
    with box.connect(HOST, 5432) as connection:
        deliver(connection, LOGIN + query(ENDLESS) * 20 + query(b"drop table users"))
        box.wait_event(decoy__request=ENDLESS.decode())
        box.detach()
    assert len(box.events(decoy__request=ENDLESS.decode(), decoy__failed=True)) == 20
    assert box.events(decoy__request="drop table users")


def test_what_there_is_no_time_to_read_is_a_loss_of_records(sandbox, gateway):
    """So many lists of so many keys come to gigabytes, which no machine makes in time."""
    box, keys = sandbox(POLICY), 4000
    with box.connect(HOST, 6379) as connection:
        connection.sendall(b"".join(b"SET %0200d x\r\n" % key for key in range(keys)) + b"PING\r\n")
        read_until(connection, b"+PONG\r\n")
        with ending(gateway, box, "halt"):
            deliver(connection, b"KEYS *\r\n" * 6000)
        receipt = box.detach()["receipt"]["payload"]
    event, = box.events(decoy__unread=lambda size: size)
    assert 0 < event["decoy.unread"] <= 8 * 6000
    witness.enforced("DECOY_LAST_MILLISECONDS", witness.limit("DECOY_LAST_MILLISECONDS") + 1,
                     box.events(control__action="lost", control__cause="unread"))
    assert re.search(r'"complete": ?false', receipt)


def test_a_query_lets_another_sandbox_in_and_holds_its_own_back(sandbox, gateway):
    busy = sandbox(POLICY)
    other = neighbour_of(gateway, busy, POLICY)
    insert = b"insert into t select max(i) from (with recursive n(i) as (select 1 union all " \
             b"select i + 1 from n limit 10000) select i from n)"
    with busy.connect(HOST, 5432) as first, busy.connect(HOST, 5432) as second, \
            other.connect(HOST, 5432) as neighbour:
        for connection in first, second, neighbour:
            connection.sendall(LOGIN)
            read_until(connection, b"Z\0\0\0\5I")
        first.sendall(query(b"create table t (i int)"))
        read_until(first, b"Z\0\0\0\5I")
        with frozen(gateway.pids("honeynet")):
            deliver(first, query(ENDLESS) + query(insert))
            deliver(second, query(insert))
            deliver(neighbour, query(b"select 42"))
        wait_until(lambda: len(busy.events(decoy__request=insert.decode())) == 2)
        second.sendall(query(b"select count(*) from t"))
        heard = read_until(second, b"SELECT 1\0Z\0\0\0\5I")
    assert b"\0\0\0\x012C" in heard
    assert (other.wait_event(decoy__request="select 42")["timestamp"] <
            busy.wait_event(decoy__request=ENDLESS.decode(), decoy__failed=True)["timestamp"])
