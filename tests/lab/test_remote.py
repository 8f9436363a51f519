# SPDX-License-Identifier: BSD-3-Clause
"""The API over TLS: who gets in, what each role may do, and that no sandbox reaches it."""

import contextlib
import json
import os
import re
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from control_tools import frozen
from lab import BINARY, REPOSITORY, new_folder, policy_file, wait_until, witness
from lab.appliance import Switch
from lab.pki import Authority
from lab.settings import PATIENCE
from remote_tools import ADDRESS, USERS, Remote, inside_link
from takeover import sockets_of

PACKAGE = {"PYTHONPATH": REPOSITORY / "integrations/python/src", "PYTHONDONTWRITEBYTECODE": 1}


@pytest.fixture(scope="module")
def remote(lab):
    granted = new_folder()
    (granted / "team.key").write_text("granted-secret")
    made = Remote(lab, address="[::]",
                  config=f'{inside_link(lab)} grants = {{ files = ["{granted}"]; }};')
    made.granted = granted
    return made


def attach(remote, user, **keys):
    return remote.request(user, "POST", "/v1/sandboxes", {"name": "far", **keys})


def reload(gateway):
    before = len(gateway.events.find(control__action="reload"))
    os.kill(gateway.process.pid, signal.SIGHUP)
    return wait_until(lambda: gateway.events.find(control__action="reload")[before:], "a reload")[0]


def test_it_is_off_by_default(gateway):
    assert "remote" not in gateway.workers() and '"remote"' not in gateway.api("GET", "/metrics")


def test_the_manual_works_as_written(lab, world, folder):
    page = (REPOSITORY / "docs/remote.md").read_text()
    certificates, config, use, python = re.findall(r"^```\w*\n(.*?)^```", page, re.M | re.S)
    lab.host.run("bash", "-ec", certificates, cwd=folder)
    config = re.sub(r'"(\S+\.(pem|key))"', rf'"{folder}/\1"', config)
    gateway = lab.gateway(inside_link(lab) + config)
    world.hosts.write_text(f"{world.hosts.read_text()}{ADDRESS} gateway.test\n")
    output = world.run("bash", "-ec", use, cwd=folder,
                       env={"PATH": f"{BINARY.parent}:/usr/bin:/bin"}).stdout
    assert "1 of 2 users" in output and "task1 is released" in output
    assert output.endswith('{"ready":true}\n')
    lines = (folder / "task1.jsonl").read_text().splitlines()
    acts = [json.loads(line)["control"] for line in lines]
    assert [(act["action"], act.get("user"), act.get("uid")) for act in acts] == [
        ("attach", "ci", None), ("halt", "ci", None), ("approve", "alice", None),
        ("approve", "bob", None), ("release", None, None), ("detach", None, None)]
    assert "Halted by user ci" in lab.sallyport("report", "--text", folder / "task1.jsonl").stdout
    assert world.python(python, cwd=folder, env=PACKAGE).stdout == "['attach', 'detach']\n"
    assert not gateway.events.find(control__action="api_refused")


def test_a_bad_certificate_is_refused_and_logged(remote):
    remote.certificates |= {"expired": remote.ca.expired("ci"), "forged": Authority().issue("ci"),
                            "early": remote.ca.not_yet_valid("ci"),
                            "long": remote.ca.issue("ci", subject="ci\0.other")}
    for user, logged, told in [(None, "did not return a certificate", "certificate required"),
                               ("expired", "has expired", "certificate expired"),
                               ("early", "not yet valid", "bad certificate"),
                               ("forged", "issuer", "unknown ca"),
                               ("long", "one common name", "one common name"),
                               ("stranger", "does not list user 'stranger'", "does not list")]:
        own = remote.certificates.get(user)
        done = remote.world.curl("--fail-with-body", "--cacert", remote.ca.path,
                                 *(["--cert", own.path, "--key", own.key_path] if own else []),
                                 f"{remote.url}/v1/status", check=False)
        assert done.returncode != 0 and told in done.stderr + done.stdout
        event = remote.gateway.events.wait(control__action="api_refused",
                                           sallyport__detail=re.compile(logged))
        assert event["control.peer"].startswith("192.0.2.")
        assert event["control.user"] == (user if user == "stranger" else None)
        if user:
            done = remote.cli(user, "list", check=False)
            assert done.returncode != 0 and told in done.stderr


def test_the_command_line_verifies_the_gateway_and_names_what_is_wrong(remote):
    own = remote.certificates["bob"]
    for flags, cause in [(["--tls-ca", Authority().path], "is refused"),
                         (["--gateway", f"https://[2001:db8:1::1]:{remote.port}"], "mismatch"),
                         (["--gateway", f"https://{ADDRESS}:1"], "Connection refused"),
                         (["--gateway", f"http://{ADDRESS}:1"], "must be https://"),
                         (["--tls-key", own.key_path], f"cannot use {own.key_path}"),
                         (["--tls-cert", "missing.pem"], "No such file")]:
        done = remote.cli("ci", "list", *flags, check=False)
        assert done.returncode == 2 and cause in done.stderr, flags
    for command in ("events", "report"):
        assert "sallyport export" in remote.cli("ci", command, "--json", check=False).stderr
    assert remote.cli("dash", "ca").stdout == remote.gateway.ca.read_text()


def test_pem_files_may_come_from_windows_and_a_users_key_may_have_a_passphrase(lab, folder):
    remote = Remote(lab)
    own = remote.certificates["bob"]
    locked = lab.host.run("openssl", "pkey", "-in", own.key_path, "-aes128", "-passout",
                          "pass:sesame").stdout
    (folder / "both.pem").write_text(own.path.read_text() + locked)
    for path in (remote.ca.path, remote.own.path, remote.own.key_path, folder / "both.pem"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    remote.gateway.restart()
    env = remote.env("bob") | {"SALLYPORT_TLS_CERT": folder / "both.pem", "SALLYPORT_TLS_KEY": ""}
    done = remote.world.run("setsid", "-w", BINARY, "list", "--json", env=env, input="sesame\n")
    assert done.json()["sandboxes"] == []


def test_each_route_takes_the_roles_that_the_openapi_file_gives(remote):
    spec = json.loads((REPOSITORY / "docs/openapi.json").read_text())
    for path, operations in spec["paths"].items():
        for method in set(operations) - {"parameters"}:
            roles, route = operations[method]["x-roles"], path.format(name="absent")
            for user in ("dash", "ci", "alice"):
                status, _ = remote.request(user, method.upper(), route)
                assert (status != 403) == (USERS[user] in roles), (user, method, path)
            status, _ = remote.request(None, method.upper(), route)
            assert status == (200 if "anyone" in roles else 404), (method, path)
    assert remote.refusals(control__user="dash", sallyport__detail=re.compile("takes the role"))
    assert "private_paths" not in remote.request("dash", "GET", "/v1/status")[1]
    assert str(remote.own.key_path) in remote.gateway.api("GET", "/v1/status")["private_paths"]


def test_a_harness_has_no_right_on_the_host(remote, folder):
    (folder / "public").write_text("anyone-may-read-this")
    (remote.granted / "link").symlink_to(folder / "public")
    secret = 'allow = ({{ hosts = ["ok.test"]; secret = {{ header = "X-Key"; file = "{}"; }}; }});'
    for keys in [{"netns": str(remote.world.path)}, {"interface": "tap9", "create_tap": True},
                 {"vhost_user": f"{folder}/vm.sock"}, {"vlan": 5, "pid": os.getpid() + 1},
                 {"vlan": 5, "vmm": f"qemu:{folder}/qmp"}, {"vlan": 5, "limits": {"flows": 99999}}]:
        assert attach(remote, "ci", **keys)[0] == 403, keys
    for policy in [secret.format(folder / "public"), secret.format("public"),
                   secret.format(remote.granted / "link"),
                   secret.format(f"{remote.granted}/../{folder.name}/public"),
                   'alarms = ({ on = ["external"]; do = ["exec"]; exec = ["/bin/true"]; });',
                   'allow = ({ hosts = ["ok.test"]; connect_to = "127.0.0.1:80"; });']:
        status, reply = attach(remote, "ci", vlan=5, policy=policy, policy_path=f"{folder}/p.conf")
        assert status == 403, reply
    for keys, expected in [({"vlan": 8}, 403), ({"prefixes": ["10.7.1.0/24", "10.0.0.0/8"]}, 403),
                           ({"vlan": 7}, 201), ({"prefixes": ["10.7.1.0/24"]}, 201)]:
        policy = secret.format(remote.granted / "team.key")
        assert attach(remote, "ci2", policy=policy, **keys)[0] == expected, keys
        remote.request("ci2", "DELETE", "/v1/sandboxes/far")

    local = remote.gateway.sandbox()
    for tail, body in [("/halt", {"kill": True}), ("/alarms", {"message": "x"}),
                       ("/connect", {"port": 22})]:
        assert remote.request("ci", "POST", local.route + tail, body)[0] == 403
    assert attach(remote, "ci", vlan=5, pins_from=local.name)[0] == 403


def test_owners_and_approvals_are_names_and_outlast_a_restart(remote):
    remote.cli("ci", "attach", "held", "--vlan", 9)
    remote.cli("alice", "halt", "held")
    remote.cli("alice", "release", "held", "--reason", "one")
    remote.gateway.restart()
    info = remote.request("dash", "GET", "/v1/sandboxes/held")[1]
    assert info["owner_name"] == "ci" and info["quarantine"]["approvals"][0]["user"] == "alice"
    for user, words, cause in [("alice", ["release", "--reason", "two"], "approved already"),
                               ("ci", ["release", "--reason", "two"], "role approver"),
                               ("ci2", ["detach"], "user 'ci', who attached")]:
        done = remote.cli(user, *words, "held", check=False)
        assert done.returncode == 1 and cause in done.stderr
    assert "is released" in remote.cli("bob", "release", "held", "--reason", "two").stdout
    # It takes many TLS records, and more than the relays' buffers.
    remote.cli("ci", "policy", "set", "held", policy_file(f"# {'x' * 70}\n" * 10000))
    remote.cli("ci", "detach", "held")
    assert re.search(r'user\\?":\\?"ci', remote.cli("dash", "export", "held", "--receipt").stdout)


def test_the_async_client_follows_and_exports_a_run(remote):
    assert remote.world.python("""if True:
        import asyncio, sallyport
        async def main():
            async with sallyport.AsyncClient() as client, client.events("py") as events:
                async with await client.attach("py", vlan=11) as box:
                    await box.halt()
                print(*[event.action async for event in events], len(await box.log()))
        asyncio.run(main())""", env=PACKAGE | remote.env("ci")).stdout == "attach halt detach 3\n"


def test_a_reload_ends_only_the_streams_of_a_user_who_is_removed(lab):
    remote = Remote(lab)
    gateway = remote.gateway
    gateway.expect("the old configuration stays")
    with remote.spawn("dash", "events", "-f") as kept, remote.spawn("bob", "events", "-f") as lost:
        wait_until(lambda: reload(gateway) and kept.output and lost.output, "both streams")
        gateway.config.write_text(gateway.config.read_text().replace('"bob"', '"carol"'))
        assert reload(gateway)["control.ok"]
        assert lost.wait() == 1 and remote.request("bob", "GET", "/v1/status")[0] == 403
        kept.wait_for_output("api_refused")

        fresh = remote.ca.issue(ADDRESS)
        remote.own.path.write_bytes(fresh.path.read_bytes())
        assert "as the PEM key" in reload(gateway)["sallyport.detail"] and kept.running
        gateway.expect_death("remote")
        remote.own.key_path.write_bytes(fresh.key_path.read_bytes())
        assert reload(gateway)["control.ok"] and kept.wait() == 1
    assert remote.request("dash", "GET", "/v1/status")[0] == 200


def test_a_harness_cannot_take_the_hosts_of_another_sandbox(lab, remote):
    assert attach(remote, "ci3", vlan=30)[0] == 403, "its hosts may be those of some prefixes"
    plain = Remote(lab, config=inside_link(lab, 'sandboxes = ({ name = "own"; vlan = 20; });'))
    # A reload leaves it detached in the same way, for a moment.
    plain.gateway.api("DELETE", "/v1/sandboxes/own")
    assert attach(plain, "ci3", vlan=20)[0] == attach(plain, "ci3", name="own", vlan=21)[0] == 403
    assert attach(plain, "ci3", vlan=30)[0] == 201


def test_revoking_a_user_voids_their_approvals_and_waiting_requests(lab):
    remote = Remote(lab, config=inside_link(lab))
    gateway, route = remote.gateway, "/v1/sandboxes/far"
    remote.certificates["alice2"] = remote.ca.issue("alice2")
    assert attach(remote, "ci3", prefixes=["10.3.0.0/24"])[0] == 201
    remote.cli("alice", "halt", "far")
    remote.cli("alice", "release", "far", "--reason", "once")
    gateway.config.write_text(gateway.config.read_text().replace('"alice"', '"alice2"').replace(
        '"ci3"; role = "harness"', '"ci3"; role = "reader"'))
    # One sandbox's policies are compiled in turn, so the last of these waits for all the others.
    rules = ",".join(f'{{ hosts = ["h{i}.test"]; }}' for i in range(3000))
    with contextlib.ExitStack() as held:
        lines = [held.enter_context(remote.secure(remote.context("ci3"))) for _ in range(16)]
        for number, line in enumerate(lines):
            body = json.dumps({"policy": f"allow = ({rules}); # {number}\n"})
            line.sendall(f"PUT {route}/policy HTTP/1.1\r\nHost: x\r\n"
                         f"Content-Length: {len(body)}\r\n\r\n{body[:-1]}".encode())
        for line in lines:
            line.sendall(b"}")
        assert select.select(lines, [], [], PATIENCE)[0]
        assert reload(gateway)["control.ok"]
    gateway.events.wait(control__user="ci3", sallyport__detail=re.compile("no longer has"))
    assert "1 of 2" in remote.cli("alice2", "release", "far", "--reason", "twice").stdout
    assert "is released" in remote.cli("bob", "release", "far", "--reason", "second").stdout


def test_a_worker_that_was_taken_over_cannot_block_control_or_its_successor(lab):
    remote = Remote(lab)
    gateway, most = remote.gateway, witness.limit("REMOTE_USER_CONNECTIONS")
    pid = gateway.workers()["remote"]
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(one) for one in sockets_of(pid)]
        link, = (one for one in sockets if one.type == socket.SOCK_SEQPACKET)
        own, offered = map(held.enter_context, socket.socketpair())
        own.sendall(b"GET /v1/status HTTP/1.1\r\nHost: x\r\n\r\n")
        ask = {"serial": 1, "user": "dash", "peer": "forged", "fds": ["connection"]}
        given = []
        with frozen([pid]):
            for _ in range(most + 1):
                socket.send_fds(link, [json.dumps(ask).encode()], [offered.fileno()])
                assert select.select([link], [], [], PATIENCE)[0]
                given += socket.recv_fds(link, 4096, 1)[1]
        assert len(given) == most and gateway.ready()
        for fd in given:
            os.close(fd)
        assert not select.select([own], [], [], 0)[0], "control served the worker's own socket"

        gateway.expect_death("remote")
        with frozen([pid]):
            for listener in (one for one in sockets if one.family == socket.AF_INET):
                listener.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: gateway.workers()["remote"] not in (0, pid) and gateway.ready(), "another")
    assert remote.request("dash", "GET", "/v1/status")[0] == 200
    assert remote.request(None, "GET", "/v1/ready")[0] == 200


def test_a_download_that_is_cut_fails_and_the_worker_comes_back(remote, folder):
    remote.cli("ci", "attach", "watched", "--vlan", 12)
    with remote.spawn("ci", "capture", "watched", "-w", folder / "out") as capture:
        wait_until(lambda: (folder / "out").exists(), "the capture to begin")
        remote.gateway.kill_worker("remote")
        assert capture.wait() != 0
    with remote.spawn("ci", "capture", "watched", "-w", folder / "whole") as capture:
        wait_until(lambda: (folder / "whole").exists(), "the capture to begin")
        remote.cli("ci", "detach", "watched")
        assert capture.wait() == 0 and (folder / "whole").stat().st_size >= 24


def test_no_policy_lets_a_sandbox_reach_either_port(lab, remote, world):
    """Root sends these policies, and the gateway listens on every address."""
    def arrivals():
        rows = [row.split() for row in Path("/proc/thread-self/net/snmp").read_text().splitlines()
                if row.startswith("Tcp:")]
        return int(dict(zip(*rows))["PassiveOpens"])

    def fetch(target, mode="raw"):
        box.set_policy(f'allow = ({{ hosts = ["own.test"]; ports = [80]; mode = "{mode}";'
                       f' connect_to = "{target}"; }});')
        return box.curl("-m", 5, "http://own.test/v1/ready", check=False).stdout

    world.dns.add("host.test", ADDRESS)
    ports = [remote.port, remote.metrics_port]
    box = remote.gateway.sandbox(f"""on_deny = "reject"; allow = (
        {{ hosts = ["host.test"]; ports = {ports}; private = true; mode = "raw"; }},
        {{ addresses = ["0.0.0.0/0", "::/0"]; ports = {ports}; private = true; }});""")
    before = arrivals()
    for port in ports:
        for host in ("host.test", ADDRESS, "[2001:db8:1::1]", "192.168.127.1"):
            assert "ready" not in box.curl(f"http://{host}:{port}/v1/ready", check=False).stdout
    for port in ports:
        for host in (ADDRESS, "127.0.0.2", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"):
            assert fetch(f"{host}:{port}") == ""
        assert "upstream_reserved" in fetch(f"127.0.0.1:{port}", "inspect")
    assert arrivals() == before

    with lab.host.socket() as other:
        other.bind(("127.0.0.1", 0))
        other.listen()
        box.set_policy('allow = ({ hosts = ["own.test"]; ports = [80]; mode = "raw";'
                       f' connect_to = "127.0.0.1:{other.getsockname()[1]}"; }});')
        with box.connect("own.test", 80) as line:
            line.sendall(b"hello")
            other.accept()[0].close()
    assert arrivals() == before + 1


def test_forward_carries_both_ways_and_passes_on_a_half_close(lab, folder):
    station, = Switch(lab.host, (10, 2)).stations
    remote = Remote(lab, config='inside = { interface = "inside0"; };')
    remote.cli("ci", "attach", "guest", "--vlan", 10)
    station.resolve("any.test")
    data = os.urandom(1 << 20)
    with station.socket() as server, socket.socket(socket.AF_UNIX) as client, remote.spawn(
            "ci", "forward", "guest", 7, "--listen", folder / "in") as forward:
        server.bind(("", 7))
        server.listen()
        forward.wait_for_output("ready")
        client.connect(str(folder / "in"))
        client.sendall(b"question")
        client.shutdown(socket.SHUT_WR)
        with server.accept()[0] as guest, ThreadPoolExecutor() as pool:
            assert guest.makefile("rb").read() == b"question"
            pool.submit(lambda: (guest.sendall(data), guest.shutdown(socket.SHUT_WR)))
            assert client.makefile("rb").read() == data


@pytest.mark.parametrize("old, new, cause", [
    ('"reader"', '"admin"', "reader, harness or approver"),
    ('"dash"', '"bob"', "'bob' is listed twice"),
    ('"reader";', '"reader"; vlans = [1];', "only a harness"),
    ("key.pem", "cert.pem", "as the PEM key"),
    (f' listen = "{ADDRESS}', ' listen = "192.0.2.77', "cannot listen at 192.0.2.77")])
def test_a_mistake_in_the_configuration_stops_the_start(lab, folder, old, new, cause):
    (folder / "conf").write_text(Remote(lab, start=str).gateway.replace(old, new))
    done = lab.sallyport("serve", "--state", folder / "state", "--config", folder / "conf",
                         check=False)
    assert done.returncode != 0 and cause in done.stderr
