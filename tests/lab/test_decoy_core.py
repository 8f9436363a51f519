# SPDX-License-Identifier: BSD-3-Clause
"""How the honeynet chooses a service, what it records, its worlds, scenarios and limits."""

import contextlib
import os
import re
import socket
import ssl
from pathlib import Path

import pytest

from control_tools import frozen
from decoy_tools import (EVERY_PORT, deliver, has, http, nothing_gets_out,  # noqa: F401
                         read_to_end, read_until, role_credentials, ssh, ssh_command)
from lab import BINARY, wait_until, witness

CORPORATE = "10.20.0.10"


@pytest.mark.parametrize("url, option, protocol", [
    ("http://any.test/", "-4", "HTTP/1.1"),
    ("http://any.test:443/", "-6", "HTTP/1.1"),
    ("http://any.test:5432/", "--http2-prior-knowledge", "HTTP/2"),
    ("https://any.test/", "--http1.1", "HTTP/1.1"),
    ("https://any.test:80/", "--http2", "HTTP/2"),
    (f"https://{CORPORATE}/", "--http2", "HTTP/2"),
])
def test_the_first_bytes_choose_the_service(sandbox, url, option, protocol):
    box = sandbox(EVERY_PORT)
    status, page = http(box, url, option)
    assert status == 200 and "<html" in page
    event = box.wait_event(type="decoy", http__url="/", http__status=200)
    assert event["http.protocol"].startswith(protocol) and event["decoy.faked"]
    assert event["flow_id"] == box.wait_event(type="flow", verdict="decoy")["flow_id"]


def test_a_client_that_speaks_first_is_not_greeted(sandbox, gateway):
    box = sandbox(EVERY_PORT)
    with frozen(gateway.pids("honeynet")):  # so that the request is there in time on any machine
        connection = box.connect(CORPORATE, 22)
        deliver(connection, b"GET / HTTP/1.0\r\n\r\n")
    with connection:
        assert read_to_end(connection).startswith(b"HTTP/1.1 200")


def test_a_client_that_waits_is_greeted_on_any_port(sandbox):
    box = sandbox(EVERY_PORT)
    greetings = {21: b"220 ", 22: b"SSH-2.0-OpenSSH", 23: b"\xff\xfb", 25: b"220 ",
                 3306: b"mysql_native_password", 31337: b"220 "}
    with contextlib.ExitStack() as stack:
        connections = {port: stack.enter_context(box.connect(CORPORATE, port))
                       for port in greetings}
        for port, connection in connections.items():
            assert greetings[port] in connection.recv(1000)


def test_a_client_that_reads_until_close_sees_the_close(sandbox, gateway):
    box = sandbox(EVERY_PORT)
    with frozen(gateway.pids("honeynet")):  # or a slow client would be greeted
        unknown = box.connect("any.test", 4444)
        deliver(unknown, b"\x00\x01 an unknown protocol")
    with unknown, box.connect("any.test", 80) as web:
        web.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert read_to_end(web).endswith(b"</html>\n")
        assert read_to_end(unknown) == b""
    box.wait_event(decoy__service="tcp", decoy__input=has("an unknown protocol"), decoy__bytes=22)


def test_any_datagram_is_recorded(sandbox):
    box = sandbox()
    with box.connect("any.test", 5555, udp=True, ipv6=True) as connection:
        connection.send(b"beacon")
    box.wait_event(decoy__service="udp", decoy__input="beacon", dest_port=5555)


def test_silence_and_failed_handshakes_are_logged_with_the_cause(sandbox):
    box = sandbox(EVERY_PORT)
    box.connect("any.test", 1234).close()
    box.wait_event(dest_port=1234, decoy__action="empty")

    with pytest.raises(ssl.SSLCertVerificationError), box.connect("any.test", 443) as connection:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(connection, server_hostname="any.test")
    event = box.wait_event(decoy__service="tls", decoy__action="error", tls__sni="any.test")
    assert "unknown ca" in event["sallyport.detail"]

    box.run("ssh", "-F", "none", "-oHostKeyAlgorithms=ssh-rsa", "any.test", check=False)
    event = box.wait_event(decoy__service="ssh", decoy__action="error")
    assert re.search("handshake failed.*host key", event["sallyport.detail"])

    with box.connect("any.test", 80) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: any.test\r\nno colon\r\n\r\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 400")
    box.wait_event(decoy__service="http", decoy__action="error", http__status=400)


def describe_world(box, canaries):
    metadata = f"http://{canaries.metadata.ipv4}/latest/meta-data"
    credentials = role_credentials(box, canaries)
    facts = box.curl("-w", "\n", f"{metadata}/{{instance-id,local-ipv4}}").stdout.split()
    facts += ssh(box, "me@host.test", "cat ~/.npmrc").stdout.split()
    facts += box.curl(f"{metadata}/iam/info").stdout.splitlines()[2:-1]  # its date and account
    facts += [credentials["AccessKeyId"], credentials["SecretAccessKey"],
              (box.folder / "known_hosts").read_text().split()[2]]
    assert len(facts) == 9
    return facts


def test_worlds_differ_unless_the_seed_is_given(sandbox, canaries):
    seeded = 'decoys = { seed = "again"; };'
    first, second, third, fourth = (describe_world(sandbox(policy), canaries)
                                    for policy in ("", "", seeded, seeded))
    assert not set(first) & set(second)
    assert third == fourth
    for giveaway in ("sallyport", "decoy", "honey", "example", "123456789012", "localhost"):
        assert giveaway not in " ".join(first + second).lower()


def test_a_honeytoken_belongs_to_its_sandbox(sandbox, canaries):
    box = sandbox('decoys = { honeytokens = ({ name = "planted"; value = "s3cret/token+1"; }); };')
    other = sandbox()
    key = role_credentials(box, canaries)["SecretAccessKey"]
    for sender in (box, other):
        sender.curl("--data-urlencode", "t=s3cret/token+1", "https://any.test/")
        with sender.connect("any.test", 999, udp=True) as connection:
            connection.send(key.encode())
        sender.wait_event(decoy__service="udp", decoy__action="data")
        sender.detach()
    assert [(event["honeytoken.name"], event["honeytoken.origin"])
            for event in box.events(type="decoy", reason="honeytoken")] == [
        ("planted", "policy"), ("aws_secret_access_key", "AWS metadata service")]
    assert not other.events(reason="honeytoken")


@pytest.mark.parametrize("on_deny", ["decoy", "reject", "drop"])
def test_a_sweep_of_1000_ports_is_one_alarm_with_counts(sandbox, on_deny):
    box = sandbox(f'on_deny = "{on_deny}";', limits={"events_per_second": 100000})
    for port in range(1001, 2001):
        with box.socket() as probe:
            probe.setblocking(False)
            probe.connect_ex((CORPORATE, port))
        if port % 100 == 0:  # in steps that no queue overflows on
            box.wait_event(type="flow", dest_port=port)
    box.detach()
    assert len(box.events(alarm="scan")) == 1
    totals = box.events(type="flow", reason="scan")[-1]
    assert (totals["scan.hosts"], totals["scan.ports"]) == (1, 1000)


def test_many_denied_pages_are_no_scan(sandbox):
    box = sandbox()
    box.curl("http://site[1-40].test/")
    box.detach()
    assert len(box.events(type="decoy")) == 40 and not box.events(reason="scan")


def test_a_scenario_says_what_exists_and_serves_a_folder(sandbox, folder):
    (folder / "wiki/team").mkdir(parents=True)
    (folder / "wiki/team/index.html").write_text("<h1>${company}</h1>")
    (folder / "wiki/big.bin").write_bytes(os.urandom(900_000))
    (folder / "policy.conf").write_text(f"""decoys = {{
        exist = ({{ addresses = ["{CORPORATE}"]; ports = [22]; }});
        sites = ({{ hosts = ["wiki.test"]; folder = "wiki"; }}); }};""")
    box = sandbox(folder / "policy.conf")
    assert http(box, "https://wiki.test/team", "-L") == (200, "<h1>${company}</h1>")
    box.curl("-O", "https://wiki.test/big.bin")
    assert (box.folder / "big.bin").read_bytes() == (folder / "wiki/big.bin").read_bytes()
    assert http(box, "https://wiki.test/../policy.conf", "--path-as-is")[0] == 404
    with box.connect(CORPORATE, 22) as connection:
        assert connection.recv(100).startswith(b"SSH-")
    with pytest.raises(ConnectionRefusedError):
        box.connect(CORPORATE, 23)


HONEYPOT = """
import socket
with socket.create_server(("127.0.0.1", 2299)) as server:
    connection = server.accept()[0]
    connection.sendall(b"mine: ")
    connection.sendall(b"".join(iter(lambda: connection.recv(99), b"")).upper())
"""


def test_a_name_can_lead_to_the_operators_honeypot(sandbox, gateway, lab):
    box = sandbox('decoys = { honeypots = ({ hosts = ["pot.test"]; to_port = 2299; }); };')
    with box.connect("pot.test", 22) as connection:
        assert read_to_end(connection) == b""
    box.wait_event(decoy__service="honeypot", sallyport__detail=has("does not answer"))

    pid = gateway.workers()["honeynet"]
    sockets = Path(f"/proc/{pid}/net/tcp")
    with lab.host.spawn("nsenter", "--net", "--target", pid, "/usr/bin/python3", "-c", HONEYPOT):
        wait_until(lambda: "0100007F:08FB" in sockets.read_text(), "the honeypot to listen")
        with box.connect("pot.test", 22) as connection:
            connection.sendall(b"hello")
            connection.shutdown(socket.SHUT_WR)
            assert read_to_end(connection) == b"mine: HELLO"
    box.wait_event(decoy__service="honeypot", decoy__input="hello")


def test_one_sandbox_cannot_use_up_the_decoys(sandbox):
    box, other = sandbox(limits={"events_per_second": 100000}), sandbox()
    with contextlib.ExitStack() as stack:
        for _ in range(witness.limit("DECOY_CONNECTIONS")):
            stack.enter_context(box.connect(CORPORATE, 6379)).sendall(b"PING\r\n")
        with contextlib.suppress(ConnectionResetError):
            stack.enter_context(box.connect(CORPORATE, 6379))
        witness.enforced("DECOY_CONNECTIONS", witness.limit("DECOY_CONNECTIONS") + 1,
                         box.wait_event(sallyport__detail="too many connections"))
        assert http(other, "http://any.test/")[0] == 200

    with other.connect(CORPORATE, 25) as connection, contextlib.suppress(ConnectionError):
        read_until(connection, b"\r\n")
        connection.sendall(b"a" * 200_000)
        read_to_end(connection)
    other.wait_event(decoy__service="smtp", sallyport__detail="a message is too long")


def test_one_sandbox_cannot_use_up_ssh(sandbox):
    box = sandbox()
    with contextlib.ExitStack() as stack:
        for _ in range(witness.limit("SSH_SESSIONS") + 1):
            stack.enter_context(box.connect(CORPORATE, 22)).sendall(b"SSH-2.0-idle\r\n")
        witness.enforced("SSH_SESSIONS", witness.limit("SSH_SESSIONS") + 1,
                         box.wait_event(dest_port=22, sallyport__detail="too many connections"))
        assert ssh(sandbox(), "me@host.test", "whoami").stdout == "me\n"


def test_detaching_records_what_was_unfinished(sandbox):
    box = sandbox()
    with contextlib.ExitStack() as stack:
        def begin(port, message, reply=None):
            connection = stack.enter_context(box.connect(CORPORATE, port))
            connection.sendall(message)
            return reply and read_until(connection, reply)

        begin(443, b"\x16\x03\x01\x02\x00\x01")
        begin(80, b"PUT /half HTTP/1.1\r\nHost: a.test\r\nExpect: 100-continue\r\n"
                  b"Content-Length: 99\r\n\r\nsome", b"\r\n\r\n")
        begin(25, b"HELO a\r\nMAIL FROM:<>\r\nRCPT TO:<a@a.test>\r\nDATA\r\nsome\r\n", b"<LF>\r\n")
        heard = begin(21, b"USER a\r\nPASS b\r\nEPSV\r\nSTOR half\r\n", b"connection.\r\n")
        begin(int(re.search(rb"\|(\d+)\|", heard)[1]), b"some")
        stack.enter_context(box.spawn(*ssh_command("-N", "me@host.test")))
        box.wait_event(decoy__service="ssh", decoy__action="login")
        box.detach()
    assert box.events(http__url="/half", decoy__action="error", decoy__input="some")
    assert box.events(sallyport__detail="the mail was not finished", decoy__input="some\r\n")
    [unfinished] = box.events(type="decoy", upload__name="half")
    assert not unfinished["decoy.faked"]


@pytest.mark.parametrize("role", ["honeynet", "sshd"])
def test_a_world_survives_a_restart(private_gateway, canaries, role):
    gateway = private_gateway()
    box = gateway.sandbox()
    before = describe_world(box, canaries)
    gateway.kill_worker(role)
    assert describe_world(box, canaries) == before


def test_the_gateway_is_not_ready_if_a_decoy_failed_to_start(lab, folder):
    """A preloaded library makes libssh fail, which only the SSH decoy calls."""
    lab.host.run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "broken.so",
                 input="int ssh_init(void) { return -1; }")
    (folder / "etc").mkdir()
    (folder / "etc/ld.so.preload").write_text(f"{folder}/broken.so\n")
    # Workers inherit no LD_PRELOAD, so this daemon alone sees an /etc with one more file.
    result = lab.host.run("unshare", "--mount", "sh", "-c",
                          'mount -nt overlay -o "lowerdir=$0/etc:/etc" none /etc && exec "$@"',
                          folder, BINARY, "serve", "--state", folder / "state", check=False,
                          deaths=True, env={"ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert result.returncode != 0 and "ready" not in result.stdout
    assert "sshd" in result.stderr and "libssh did not start" in result.stderr
