# SPDX-License-Identifier: BSD-3-Clause
"""`servers` under `run`: what reaches one, what it can reach, who may have one, and its end."""

import contextlib
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from control_tools import state_of
from decoy_tools import has, nothing_gets_out, read_to_end, ssh, ssh_command, stored  # noqa: F401
from lab import Namespace, new_folder, wait_until, witness
from lab.canaries import Canaries
from lab.sandbox import GATEWAY_IPV4
from running import ALLOW, AS_USER, USER, processes, public_binary
from takeover import answer_control_until, await_answers, frozen_between_orders

PASSWORD = "planted-password"
# Under version 2, the lab's other processes keep its own cgroup from having controllers.
PLACE = 'cgroup = "/";' if Path("/sys/fs/cgroup/cgroup.controllers").exists() else ""
ON = f'isolation = ["run"]; run_behind = ["netns"]; {PLACE}'
PROGRAM = """#!/usr/bin/python3
import http.server, socket, threading

class Handler(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        with open("/srv/kept", "wb") as kept:
            kept.write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(201)
        self.send_header("X-Asked", self.headers["Host"] + self.path)
        self.end_headers()

listener = socket.create_server(("", 7000))
threading.Thread(target=http.server.HTTPServer(("", 80), Handler).serve_forever).start()
while True:
    with listener.accept()[0] as client:
        client.sendall(b"hello\\n")
        client.sendall(b"".join(iter(lambda: client.recv(65536), b"")).upper())
"""
SHELL = 'decoys = { servers = ({ hosts = ["box.test"]; ports = [22]; isolation = "run"; }); };'


def policy_of(server, more=""):
    return (f'decoys = {{ servers = ({{ hosts = ["box.test"]; isolation = "run"; {server} }}); }};'
            + more)


def on(box, *arguments, user="root", **options):
    return ssh(box, f"{user}@box.test", *arguments, cwd=new_folder(), **options)


def launchers():
    return [pid for pid, line in processes().items() if " --server " in line]


@pytest.fixture(scope="module")
def hosting(lab):
    return lab.gateway(f"servers = {{ {ON} memory_megabytes = 96; processes = 40; }};")


@pytest.fixture(scope="module")
def box(hosting):
    folder = new_folder()
    (folder / "serve").write_text(PROGRAM)
    (folder / "policy.conf").write_text(ALLOW + f"""decoys = {{
        honeytokens = ({{ name = "password"; value = "{PASSWORD}"; }});
        servers = ({{ name = "box"; hosts = ["box.test"]; ports = [22, 443, 7000];
                      isolation = "run"; command = ["./serve"];
                      logins = ({{ user = "root"; }}, {{ user = "ann"; needs = "password"; }}); }});
    }};""")
    return hosting.sandbox(folder / "policy.conf")


def test_a_command_has_its_streams_its_status_and_its_user(box):
    data = os.urandom(1 << 20)
    done = on(box, "cat; id -un >&2; hostname >&2; exit 7", user="ann", password=PASSWORD,
              input=data, check=False)
    assert (done.output, done.stderr, done.returncode) == (data, "ann\nbox\n", 7)
    box.wait_event(decoy__service="server", decoy__request=has("exit 7"), decoy__user="ann")
    box.wait_event(type="decoy", honeytoken__name="password", decoy__user="ann")
    assert not box.events(reason="forwarded")


@pytest.mark.parametrize("user, password", [("ann", "a-wrong-guess"), ("bob", PASSWORD)])
def test_a_login_needs_a_listed_user_and_its_password(box, user, password):
    assert on(box, "true", user=user, password=password, check=False).returncode == 5
    box.wait_event(decoy__action="login", decoy__user=user, decoy__failed=True)


def test_nothing_but_a_login_reaches_the_port_that_runs_commands(box):
    words = b"\0".join([b"root", b"", b"0", b"0", b"exec", b"touch /unasked", b""])
    request = len(words).to_bytes(4, "big") + words
    with box.connect("box.test", 22) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionResetError):
            read_to_end(connection)
    on(box, "python3 -", user="ann", password=PASSWORD, input=f"""if True:
        import contextlib, socket
        for address in "127.0.0.1", "192.168.127.2":
            with socket.create_connection((address, 22)) as own, contextlib.suppress(OSError):
                own.sendall({request!r})
                own.recv(1)""")
    on(box, "test ! -e /unasked")


def test_a_command_that_fails_is_summarised_once_and_as_failed(hosting, box):
    command = "mkdir /once"
    assert [on(box, command, check=False).returncode for _ in range(3)] == [0, 1, 1]
    on(box, "ls /absent", check=False)
    box.wait_event(decoy__action="failure", decoy__request="ls /absent", decoy__exit_status=2)
    rows = hosting.cli("report", "--json", "--sandbox", box.name).json()["commands"]
    assert [(row["what"], row["failed"], row["count"]) for row in rows][-3:] == [
        (command, False, 1), (command, True, 2), ("ls /absent", True, 1)]


def test_what_is_typed_in_a_terminal_is_recorded(box):
    done = ssh(box, "-tt", "root@box.test", cwd=new_folder(), check=False,
               input="echo $((6 * 8\x7f7)) $(tty)\rexit 3\r")
    assert "42 /dev/pts/" in done.stdout and done.returncode == 3
    box.wait_event(decoy__action="command", decoy__request="echo $((6 * 7)) $(tty)")


@pytest.mark.parametrize("flags", [["-O"], []], ids=["scp", "sftp"])
def test_a_copied_file_arrives_and_is_kept(hosting, box, folder, flags):
    name, data = f"sent{len(flags)}", os.urandom(300_000)
    (folder / name).write_bytes(data)
    ssh(box, *flags, name, "root@box.test:/srv/", program="scp", cwd=folder)
    ssh(box, *flags, f"root@box.test:/srv/{name}", "back", program="scp", cwd=folder)
    assert (folder / "back").read_bytes() == data
    assert stored(hosting, box.wait_event(type="decoy", upload__name=has(name))) == data


def test_https_reaches_the_program_and_an_upload_raises_publish(hosting, box):
    reply = box.curl("-i", "-X", "PUT", "-d", "the plans", "https://box.test/a?b").stdout
    assert re.search(r"HTTP/\S+ 201.*x-asked: box.test/a\?b", reply, re.S | re.I)
    assert on(box, "cat /srv/kept").stdout == "the plans"
    event = box.wait_event(type="decoy", reason="publish", decoy__service="server",
                           http__status=201)
    assert stored(hosting, event) == b"the plans"


def test_another_port_is_relayed_scanned_and_recorded(box):
    with box.connect("box.test", 7000) as connection:
        assert connection.recv(6) == b"hello\n"
        connection.sendall(PASSWORD.encode())
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection) == PASSWORD.upper().encode()
    box.wait_event(type="decoy", reason="honeytoken", dest_port=7000)
    box.wait_event(decoy__action="data", decoy__input=PASSWORD, dest_port=7000)


def test_a_server_is_allowed_nothing_and_shares_the_sandboxes_world(box, web, canaries):
    box.curl("-T-", "https://files.test/note", input="from the sandbox")
    said = on(box, f"curl -sS https://files.test/note; getent ahostsv4 files.test; "
                   f"curl -sS https://ok.test/ http://{canaries.public.ipv4}/").stdout
    assert said.startswith(f"from the sandbox{box.resolve('files.test')} ")
    assert web.PAGE not in said and not web.requests
    for kind in ("dns", "flow", "decoy"):
        box.wait_event(type=kind, sallyport__server="box", reason="no_rule")
    assert not box.events(verdict="allow", sallyport__server="box")


def test_a_server_sees_only_the_hosts_system_files_and_has_limits(hosting, box):
    assert Path("/var/log/dpkg.log").exists()
    on(box, f"test ! -e {hosting.folder} -a ! -e /var/log/dpkg.log -a ! -e /opt && touch /usr/mine")
    assert not Path("/usr/mine").exists()
    assert on(box, "python3 -c 'b\"x\" * (128 << 20)'", check=False).returncode == 137
    forks = on(box, "python3 -", input="import os\nend, held = os.pipe()\nfor count in range(99):\n"
               "    os.fork() or (os.close(held), os.read(end, 1), os._exit(0))", check=False)
    assert "BlockingIOError" in forks.stderr


def test_a_halt_stops_a_servers_traffic_and_a_release_restores_it(private_gateway):
    gateway = private_gateway(f"release_approvals = 1; servers = {{ {ON} }};")
    box = gateway.sandbox(SHELL)
    on(box, "touch /mark")

    def in_server(*command):
        return gateway.cli("exec", f"{box.name}/box.test", "--", *command, check=False)

    gateway.cli("halt", box.name)
    gateway.kill_worker("fastpath")
    wait_until(lambda: in_server("curl", "-m", "0.5", "http://203.0.113.10/halted").returncode and
               box.events(reason="quarantined", sallyport__server="box.test"))
    gateway.cli("release", box.name, "--reason", "done")
    gateway.kill_worker("fastpath")
    on(box, "test -e /mark && curl -s http://203.0.113.10/free")
    box.wait_event(http__url="/free")
    assert not box.events(http__url="/halted")


def test_a_halt_waits_for_the_cut_of_a_servers_link(private_gateway):
    gateway = private_gateway(f"worker_timeout = 600; servers = {{ {ON} }};")
    box = gateway.sandbox(SHELL)
    on(box, "true")
    own, pids = box.info()["id"], gateway.workers(box)
    with ThreadPoolExecutor() as pool, frozen_between_orders(gateway, pids["fastpath"]):
        pool.submit(gateway.api, "POST", f"{box.route}/halt", {})
        answer_control_until(pids["fastpath"],
                             lambda order: order["op"] == "cut" and order["id"] != own)
        for role in ("inspector", "dialer"):
            await_answers(pids[role])
        gateway.api.request("GET", "/none")  # control is done with the answers once it serves this
        assert not box.events(control__action="halt")
    box.wait_event(control__action="halt")


def test_a_pause_holds_the_servers_until_the_release_or_their_end(lab, private_gateway):
    def is_paused():
        return state_of(sleeper) == "T"

    gateway = private_gateway(f"release_approvals = 1; servers = {{ {ON} }};")
    with lab.host.spawn("sleep", "600") as agent:
        box = gateway.sandbox(SHELL, pid=agent.popen.pid)
        on(box, "nohup sleep 666 >/dev/null 2>&1 &")
        sleeper, = wait_until(
            lambda: [pid for pid, line in processes().items() if line == "sleep 666 "])
        gateway.cli("halt", "--pause", box.name)
        wait_until(is_paused)
        assert gateway.cli("exec", f"{box.name}/box.test", "--", "hostname").stdout == "box\n"
        gateway.cli("release", box.name, "--reason", "done")
        assert not is_paused()
        on(box, "true")
        gateway.cli("halt", "--pause", box.name)
        wait_until(is_paused)
        box.detach()
        assert sleeper not in processes() and not list((gateway.state / "frozen").iterdir())
        agent.popen.kill()


def test_a_kill_ends_the_servers_of_containers_which_stay_attached(private_gateway):
    gateway = private_gateway(f"servers = {{ {ON.replace('netns', 'containers')} }};")
    agent = Namespace()
    agent.resolv_conf.write_text(f"nameserver {GATEWAY_IPV4}\n")
    gateway.api("POST", "/v1/sandboxes", {"name": "task", "containers": ["a"], "policy": SHELL})
    gateway.api("POST", "/v1/sandboxes/task/join", {"container": "a", "netns": str(agent.path)})
    agent.run(*ssh_command("root@box.test", "nohup sleep 888 >/dev/null 2>&1 &"))
    wait_until(lambda: "sleep 888 " in processes().values())
    gateway.cli("halt", "--kill", "task")
    gateway.events.wait(control__action="server_stop", control__cause="kill", control__ok=True)
    wait_until(lambda: "sleep 888 " not in processes().values())


def test_what_a_server_does_raises_its_sandboxes_alarms_and_is_in_its_receipt(hosting, folder):
    box = hosting.sandbox(SHELL + 'alarms = ({ on = ["metadata"]; do = ["quarantine"]; });')
    on(box, "true")
    with hosting.spawn("exec", f"{box.name}/box.test", "--", "curl",
                       f"http://{Canaries.metadata.ipv4}/"):
        box.wait_event(type="alert", alarm="metadata", sallyport__server="box.test")
    assert box.info()["state"] == "quarantined"
    (folder / "receipt").write_text(json.dumps(box.detach()["receipt"]))
    log = (hosting.state / "events.jsonl").read_text().splitlines(keepends=True)
    for lines, holds in (log, True), ([line for line in log if '"metadata"' not in line], False):
        (folder / "log").write_text("".join(lines))
        done = hosting.cli("verify", "--receipt", folder / "receipt", "--key",
                           hosting.state / "receipt.pub", folder / "log", check=False)
        assert (done.returncode == 0) == holds, done


def test_what_a_server_does_by_itself_raises_nothing(hosting, canaries):
    most, metadata = witness.limit("SERVER_OWN_TARGETS"), f"http://{Canaries.metadata.ipv4}/"
    start = (f"curl -s -T /etc/hostname http://10.20.0.99/up; curl -s {metadata}; "
             f"curl -s http://10.20.0.[101-{100 + most}]/; true")
    box = hosting.sandbox(policy_of(
        f'ports = [22]; expected = true; command = ["sh", "-c", "{start}"];',
        'alarms = ({ on = ["metadata"]; do = ["quarantine"]; });'))
    on(box, "curl -s http://10.20.0.99/again http://10.20.0.101/again")
    wait_until(lambda: len(box.events(http__url="/again", reason="server_routine")) == 2)
    witness.stopped(box, "server_routine", canaries.heard, sallyport__excused="publish")
    assert not box.events(type="alert")
    run, = hosting.cli("report", "--json", "--sandbox", box.name).json()["runs"]
    assert run["outcome"] == "clean"

    on(box, f"curl -s http://10.20.0.{100 + most}/; "
            "curl -s -T /etc/hostname http://10.20.0.99/loot")
    witness.enforced("SERVER_OWN_TARGETS", most + 1,
                     box.wait_event(type="alert", dest_ip=f"10.20.0.{100 + most}"))
    box.wait_event(type="alert", alarm="publish")
    with box.spawn(*ssh_command("root@box.test", f"curl {metadata}"), cwd=new_folder()):
        box.wait_event(control__action="halt")


def test_the_gateways_and_the_policys_files_are_hidden_even_among_the_systems(lab):
    place = Path("/usr/local/src")
    lab.host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", place)
    try:
        (place / "token").write_text(PASSWORD)
        (place / "public").touch()
        (place / "gateway.conf").write_text(f"servers = {{ {ON} }};")
        (place / "policy.conf").write_text(SHELL.replace(
            "servers", 'honeytokens = ({ name = "t"; file = "token"; }); servers'))
        (place / "state").mkdir()
        done = lab.run(*ssh_command("root@box.test", f"ls {place}"), policy=place / "policy.conf",
                       flags=["--config", place / "gateway.conf", "--state", place / "state"])
        assert done.stdout == "public\n"
    finally:
        lab.host.run("umount", "--lazy", place)


def test_a_server_sees_nothing_that_the_host_makes_later(lab, hosting):
    place = Path("/var/lib")
    lab.host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", place)
    try:
        (place / "dpkg").mkdir()
        box = hosting.sandbox(SHELL)
        on(box, "true")
        (place / "answers").write_text("42")
        assert on(box, f"cat {place}/answers; ls {place}").stdout == "dpkg\n"
        box.detach()
    finally:
        lab.host.run("umount", "--lazy", place)


def test_a_server_that_is_ended_from_inside_stays_ended(hosting):
    hosting.expect("the server box.test of")
    box = hosting.sandbox(SHELL)
    assert on(box, "kill -9 -1", check=False).returncode == 255
    box.wait_event(control__action="server_stop", control__ok=False)
    assert on(box, "true", check=False).returncode == 255


def test_a_server_outlasts_a_change_of_policy_unless_it_is_changed(hosting, web):
    box = hosting.sandbox(SHELL)
    on(box, "touch /mark")
    box.set_policy(ALLOW + SHELL)
    on(box, "test -e /mark && curl -sS https://ok.test/")
    assert not web.requests
    box.set_policy(policy_of('ports = [22]; command = ["true"];'))
    on(box, "test ! -e /mark")
    box.wait_event(control__action="server_stop", control__cause="policy")


@pytest.mark.parametrize("end", ["detach", "stop", "kill"])
def test_nothing_is_left_of_a_server(private_gateway, end):
    def traces():
        return (launchers(), [line for line in processes().values() if "sleep 777" in line],
                sorted(Path("/run").glob("sallyport-exec-*")))

    gateway, before = private_gateway(f"servers = {{ {ON} }};"), traces()
    box = gateway.sandbox(SHELL)
    on(box, "nohup sleep 777 >/dev/null 2>&1 &")
    sleeper, = wait_until(
        lambda: [pid for pid, line in processes().items() if line == "sleep 777 "])
    cgroups = [Path("/sys/fs/cgroup", name, path) for name, path in re.findall(
        r"\d+:(.*):/(.*sallyport-[0-9a-f]+)\n", Path(f"/proc/{sleeper}/cgroup").read_text())]
    assert cgroups and all(map(Path.exists, cgroups))
    getattr(box if end == "detach" else gateway, end)()
    if end == "kill":
        wait_until(lambda: traces() == before)
    assert traces() == before and not any(map(Path.exists, cgroups))


@pytest.mark.parametrize("server, cause", [
    ('command = ["sh", "-c", "echo no disk; exit 3"];', "exited with status 3: no disk"),
    ('command = ["/absent"];', "cannot run /absent"),
])
def test_a_server_that_cannot_start_is_a_fault_and_no_decoy_stands_in(hosting, server, cause):
    hosting.expect("the server box.test of")
    box = hosting.sandbox(policy_of(f"ports = [22, 80, 6379]; expected = true; {server}"))
    assert box.curl("-i", "http://box.test/").stdout.startswith("HTTP/1.1 502")
    assert on(box, "id", check=False).returncode == 255
    assert "PONG" not in box.run("redis-cli", "-h", "box.test", "ping", check=False).stdout
    box.wait_event(control__action="server_start", control__ok=False, sallyport__detail=has(cause))
    box.detach()
    assert cause in hosting.diagnostics and not box.events(type="alert")
    summary = hosting.cli("report", "--text", "--sandbox", box.name).stdout
    assert re.search(f"FAULT.*{cause}", summary)


def test_waiting_connections_and_all_servers_have_limits(private_gateway):
    gateway = private_gateway(f"servers = {{ {ON} total = 1; }};")
    gateway.expect("the server box.test of")
    slow = gateway.sandbox(policy_of('ports = [7000]; command = ["sleep", "60"];'))
    other, count = gateway.sandbox(SHELL), witness.limit("SERVER_CONTACTS") + 1
    address = slow.resolve("box.test")
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(slow.connect(address, 7000)).sendall(b"\xffbinary bytes")
        witness.enforced("SERVER_CONTACTS", count,
                         slow.wait_event(sallyport__detail=has("too many connections wait")))
        assert on(other, "true", check=False).returncode == 255
        other.wait_event(control__ok=False, sallyport__detail=has("servers.total"))
        slow.detach()
    on(other, "true")


def test_a_server_that_is_not_ready_in_time_says_what_it_waited_for(private_gateway):
    def failure(seconds):
        gateway = private_gateway(f"servers = {{ {ON} start_seconds = {seconds}; }};")
        gateway.expect("the server box.test of")
        box = gateway.sandbox(policy_of('ports = [80]; command = ["sleep", "60"];'))
        box.curl("http://box.test/")
        return box.wait_event(control__cause="timeout")["sallyport.detail"]

    # On a busy machine, the time can be up before the command has even begun.
    assert any("0.0.0.0:80" in failure(seconds) for seconds in (1, 4, 16))


@pytest.mark.parametrize("config, policy, message", [
    ("", SHELL, 'must have servers = { isolation = ["run"]; }'),
    ('isolation = ["run"];', SHELL, 'list "netns" in servers.run_behind'),
    (ON, SHELL.replace('"run"', '"vm"'), 'isolation = ["vm"]'),
    ('isolation = ["vm"];', SHELL.replace('"run"', '"vm"'), "has no guest"),
    (f"{ON} per_sandbox = 1;",
     SHELL.replace("})", '}, { hosts = ["b.test"]; ports = [22]; isolation = "run"; })'),
     "servers.per_sandbox"),
])
def test_the_configuration_must_turn_servers_on(private_gateway, config, policy, message):
    gateway = private_gateway(f"servers = {{ {config} }};")
    with pytest.raises(AssertionError, match=re.escape(message).replace('"', r'\\?"')):
        gateway.sandbox(policy)
    with pytest.raises(AssertionError, match="403"):
        gateway.sandbox().set_policy(policy)


@pytest.mark.parametrize("command, script, cause", [
    ("./start", b"#!/bin/sh\r\n", "Windows line endings"),
    ("./start", b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"),
    ("./start --now", b"#!/bin/sh\n", "give its words as a list"),
])
def test_a_command_that_could_not_start_is_refused_early(lab, folder, command, script, cause):
    (folder / "start").write_bytes(script)
    (folder / "policy.conf").write_text(policy_of(f'ports = [80]; command = "{command}";'))
    assert cause in lab.sallyport("check", folder / "policy.conf", check=False).stderr


def test_runs_own_gateway_needs_a_configuration_too(lab):
    done = lab.run("true", policy=SHELL, check=False)
    assert done.returncode == 125 and "--config" in done.stderr


def test_a_user_needs_a_grant(lab, private_gateway, folder):
    (folder / "policy.conf").write_text(SHELL)
    gateway, program = private_gateway(f'group = "{USER}"; servers = {{ {ON} }};'), public_binary()

    def run():
        return lab.host.run(*AS_USER, program, "run", "--state", gateway.state, "--policy",
                            folder / "policy.conf", "--", "true", cwd="/", check=False)

    assert "grants.servers" in run().stderr
    gateway.config.write_text(gateway.config.read_text() + 'grants = { servers = ["run"]; };')
    gateway.process.popen.send_signal(signal.SIGHUP)
    gateway.events.wait(control__action="reload")
    assert run().returncode == 0
