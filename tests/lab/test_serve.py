# SPDX-License-Identifier: BSD-3-Clause
"""The daemon: starting, restarts, reloads, a full disk, and sandboxes by the thousand."""

import os
import re
import signal
import socket
from http.client import HTTPConnection
from pathlib import Path

import pytest

from control_tools import (ALICE, ALLOW_OK, as_user, descriptors, fetch, growable_memory, links,
                           memory, program_for_all, state_of)
from lab import BINARY, REPOSITORY, SANITIZED, Namespace, scale, wait_until
from lab.gateway import with_defaults

ROLES = ["fastpath", "resolver", "inspector", "honeynet", "sshd", "signer", "classifier",
         "dialer", "screener"]


def test_each_worker_has_a_user_of_its_own_and_none_of_the_environment(private_gateway):
    gateway = private_gateway(env={"MODEL_API_KEY": "secret"})
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in gateway.pids()[1:]]
    users = {status.partition("Uid:")[2].split()[0] for status in statuses}
    assert len(users) == len(statuses) and "0" not in users
    assert [b"secret" in Path(f"/proc/{pid}/environ").read_bytes()
            for pid in gateway.pids()] == [True] + [False] * len(statuses)


@pytest.mark.parametrize("text, cause", [
    ("\ncoers = 2;", "bad.conf:2: .*cores"),
    ("version = 2;", "bad.conf:1: 'version'"),
    ('nameservers = ["dns.test"];', "must be an address"),
    ('group = "no-such-group";', "no group"),
    ('trust_file = "absent.pem";', "absent.pem"),
    ('uplink = { interface = "up0"; ipv4 = "192.0.2.9/24"; };', "gateway4"),
    ('inside = { interface = "in0"; sandboxes = ({ name = "a"; prefixes = ["10.1.0.0/24"]; }); };',
     "trusted_source"),
])
def test_a_bad_configuration_is_refused(lab, folder, text, cause):
    (folder / "bad.conf").write_text(text)
    result = lab.sallyport("serve", "--state", folder / "state", "--config", folder / "bad.conf",
                           check=False)
    assert result.returncode == 2 and re.search(cause, result.stderr), result


def test_a_state_folder_is_not_shared_nor_open_to_others_nor_erased_unasked(lab, gateway, folder):
    def refusal(state, *flags):
        return lab.sallyport("serve", "--state", state, *flags, check=False).stderr

    assert "another gateway" in refusal(gateway.state)
    folder.chmod(0o777)
    assert "writable by no other" in refusal(folder)
    folder.chmod(0o755)
    (folder / "precious").touch()
    assert "not empty" in refusal(folder, "--temporary") and (folder / "precious").exists()


def test_it_tells_systemd_and_takes_the_shipped_configuration(lab, folder):
    unit = (REPOSITORY / "conf/sallyport.service").read_text()
    (folder / "sallyport.service").write_text(unit.replace("/usr/bin/sallyport", str(BINARY)))
    assert not lab.host.run("systemd-analyze", "verify", "--man=no",
                            folder / "sallyport.service").stderr.count("sallyport.service")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        with lab.host.spawn(BINARY, "serve", "--state", folder / "state", "--config",
                            REPOSITORY / "conf/sallyport.conf",
                            env={"NOTIFY_SOCKET": folder / "notify"}) as serve:
            assert systemd.recv(64) == b"READY=1"
            lab.sallyport("list", "--state", folder / "state")
            assert serve.stop() == 0 and systemd.recv(64) == b"STOPPING=1"


def test_a_temporary_gateway_without_root_goes_with_its_parent(lab, gateway, folder):
    os.chown(folder, ALICE, ALICE)
    # This host's /dev/net/tun may be root's alone, so the lab gets one of its own.
    os.mknod(folder / "tun", 0o020000, os.makedev(10, 200))
    (folder / "tun").chmod(0o666)
    lab.host.run("mount", "--bind", folder / "tun", "/dev/net/tun")
    script = '"$0" serve --temporary --die-with-parent --quiet --ready-fd 3 --state "$1" 3>&1; :'
    with lab.host.spawn(*as_user(ALICE), "sh", "-c", script, program_for_all(gateway),
                        folder / "state") as parent:
        parent.wait_for_output("ready")
        lab.host.run(*as_user(ALICE), program_for_all(gateway), "attach", "vm", "--state",
                     folder / "state", "--vhost-user", folder / "vm.sock")
        os.kill(parent.pid, signal.SIGKILL)
        wait_until(lambda: not (folder / "state").exists(), "the state folder to go")
    assert not (folder / "vm.sock").exists()
    lab.host.run("umount", "/dev/net/tun")


def test_every_worker_comes_back_and_is_told_of_the_sandboxes(private_gateway, web):
    gateway = private_gateway("worker_timeout = 3;")
    box = gateway.sandbox(ALLOW_OK)
    address = box.resolve("ok.test")
    for role in ROLES:
        gateway.kill_worker(role)
        assert box.resolve("ok.test") == address
        assert box.curl("https://ok.test/").stdout == web.PAGE
        assert box.curl("https://denied.test/").stdout != web.PAGE
    assert [event["control.role"]
            for event in gateway.events.find(control__action="worker_died")] == [
                role for role in ROLES for _ in gateway.pids(role)]

    frozen = gateway.workers()["resolver"]
    os.kill(frozen, signal.SIGSTOP)
    wait_until(lambda: state_of(frozen) == "Z" and gateway.ready(), "the watchdog")
    assert box.resolve("ok.test") == address


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_attachments_and_pins_come_back_after_a_restart(private_gateway, web, ending):
    gateway = private_gateway()
    kept, passing = gateway.sandbox(labels={"k": "v"}), gateway.sandbox(transient=True)
    replaced = gateway.sandbox(ALLOW_OK)
    kept.set_policy(ALLOW_OK)
    address, before = kept.resolve("ok.test"), kept.info()
    getattr(gateway, ending)()

    # Another namespace now has the path, and must not inherit the policy.
    usurper = Namespace()
    gateway.host.run("mount", "--bind", usurper.path, replaced.path)
    gateway.start()
    gateway.host.run("umount", replaced.path)
    assert fetch(kept, address) == web.PAGE
    assert [box["name"] for box in gateway.api("GET", "/v1/sandboxes")["sandboxes"]] == [kept.name]
    assert all(kept.info()[key] == before[key] for key in ("id", "labels", "policy_digest"))
    assert passing.events(control__action="detach") and list(links(passing)) == ["lo"]
    assert "not the one" in replaced.wait_event(control__cause="not_restored")["sallyport.detail"]
    assert list(links(usurper)) == ["lo"] and gateway.sandbox().info()["id"] > before["id"]
    usurper.close()


def test_a_sandbox_whose_secret_is_gone_is_detached_cleanly(private_gateway, folder):
    gateway = private_gateway()
    (folder / "key").write_text("a-secret")
    box = gateway.sandbox(f"""allow = ({{ hosts = ["ok.test"];
        secret = {{ header = "X-Key"; file = "{folder}/key"; }}; }});""")
    gateway.stop()
    (folder / "key").unlink()
    gateway.start()
    assert f"{folder}/key" in box.wait_event(control__cause="not_restored")["sallyport.detail"]
    box.attach()


def test_the_inside_ports_sandboxes_follow_the_configuration(private_gateway, lab, folder):
    def config(*sandboxes):
        return f'inside = {{ interface = "in0"; sandboxes = ({",".join(sandboxes)}); }};'

    def entry(name, vlan):
        return f'{{ name = "{name}"; vlan = {vlan}; policy = "{folder}/{name}.conf"; }}'

    def listed():
        return {box["name"]: (box["id"], box["policy_digest"])
                for box in gateway.api("GET", "/v1/sandboxes")["sandboxes"]}

    switch = Namespace()
    lab.host.link("in0", switch, "trunk")
    for name in "abc":
        (folder / f"{name}.conf").write_text(ALLOW_OK)
    gateway = private_gateway(config(entry("a", 10), entry("b", 20)))
    first = listed()
    assert set(first) == {"a", "b", "strangers"}
    assert gateway.api.request("PUT", "/v1/sandboxes/strangers/policy", {"policy": ""})[0] == 409
    assert gateway.api.request("POST", "/v1/sandboxes", {"name": "d", "vlan": 10})[0] == 409

    (folder / "a.conf").write_text("")
    gateway.config.write_text(with_defaults(config(entry("a", 10), entry("c", 20))))
    os.kill(gateway.process.pid, signal.SIGHUP)
    assert gateway.events.wait(control__action="reload")["control.ok"]
    second, empty = listed(), first["strangers"][1]
    assert set(second) == {"a", "c", "strangers"} and second["a"] == (first["a"][0], empty)

    # What was revoked while the gateway was down is not in force for an instant.
    (folder / "c.conf").write_text("")
    gateway.restart()
    assert listed() == second | {"c": (second["c"][0], empty)}
    assert gateway.events.wait(sandbox="c", control__action="restore")["sallyport.policy"] == empty
    gateway.stop()
    lab.host.run("nft", "delete table netdev sallyport-in0")
    switch.close()


def test_an_allowed_request_is_in_the_log_after_everything_has_died(private_gateway, world):
    arrived = []
    host = world.add_host("silent.test")
    world.listen(host, 80, lambda peer: (arrived.append(peer.recv(999)), peer.recv(1)))
    gateway = private_gateway()
    box = gateway.sandbox('allow = ({ hosts = ["silent.test"]; });')
    with box.spawn("curl", "http://silent.test/pending"):
        wait_until(lambda: arrived)
        pids = gateway.pids()
        for how in (signal.SIGSTOP, signal.SIGKILL):
            for pid in reversed(pids):
                os.kill(pid, how)
        gateway.process.wait()
        with (gateway.state / "events.jsonl").open("a") as log:
            log.write('{"timestamp":"torn')
        gateway.start()
    assert box.wait_event(http__url="/pending")["sallyport.interrupted"]


def test_a_reload_applies_a_good_file_and_keeps_the_old_state_for_a_bad_one(private_gateway, web):
    gateway = private_gateway()
    box = gateway.sandbox(f'allow = ({{ addresses = ["{web.ipv4}"]; }});')
    original = gateway.config.read_text()

    def reload(text):
        count = len(gateway.events.find(control__action="reload"))
        gateway.config.write_text(original + text)
        os.kill(gateway.process.pid, signal.SIGHUP)
        return wait_until(lambda: gateway.events.find(control__action="reload")[count:])[0]

    corporate = f'corporate_subnets = ["{web.ipv4}"];\n'
    gateway.expect("the old configuration stays")
    assert "sallyport.conf:" in reload(corporate + "nonsense")["sallyport.detail"]
    assert "takes a restart" in reload(corporate + "cores = 2;")["sallyport.detail"]
    assert fetch(box, web.ipv4) == web.PAGE
    assert reload(corporate)["control.ok"]
    assert box.curl(f"http://{web.ipv4}/", check=False).returncode == 7
    box.wait_event(reason="needs_private")


def test_a_new_address_of_the_host_joins_the_floor(gateway, sandbox):
    box = sandbox('allow = ({ addresses = ["192.0.2.77"]; });')
    gateway.host.ip("address add 192.0.2.77/32 dev lo")
    wait_until(lambda: "192.0.2.77:80" in gateway.cli("verify", box.name).stdout)
    with gateway.host.socket() as listener:
        listener.bind(("192.0.2.77", 80))
        listener.listen()
        listener.setblocking(False)
        box.curl("http://192.0.2.77/", check=False)
        assert box.wait_event(type="flow", dest_ip="192.0.2.77")["verdict"] != "allow"
        pytest.raises(BlockingIOError, listener.accept)
    gateway.host.ip("address delete 192.0.2.77/32 dev lo")


def test_a_full_disk_stops_allows_but_not_alarms_and_loses_no_line(lab, private_gateway, web,
                                                                   folder):
    lab.host.run("mount", "-t", "tmpfs", "-o", "size=96m,mode=755", "disk", folder)
    gateway = private_gateway(state=folder / "state")
    gateway.expect("events.jsonl")
    box = gateway.sandbox('on_deny = "reject";' + ALLOW_OK)
    guarded = gateway.sandbox('alarms = ({ on = ["denied"]; do = ["quarantine"]; });')
    client = HTTPConnection("ok.test")
    address = box.resolve("ok.test")
    lab.host.run("dd", "if=/dev/zero", f"of={folder}/filler", "bs=4k", check=False)

    served = 0
    for _ in range(20000):
        client.sock = client.sock or box.connect(address, 80)
        client.request("GET", "/?" + "x" * 1900)
        if client.getresponse().read().decode() != web.PAGE:
            break
        served += 1
    client.close()
    assert served < 20000 and gateway.api.request("GET", "/v1/ready")[0] == 503
    assert (gateway.state / "events.jsonl").read_bytes().endswith(b"}\n")
    with guarded.connect(web.ipv4, 9, udp=True) as denied:
        denied.send(b"x")
    wait_until(lambda: guarded.info()["state"] == "quarantined")

    (folder / "filler").unlink()
    box.wait_event(reason="log_full")
    guarded.wait_event(type="alert")
    wait_until(lambda: fetch(box) == web.PAGE)
    box.detach()
    assert len(box.events(type="http", verdict="allow")) == served + 1
    wait_until(lambda: len(web.requests) == served + 1)


def test_many_sandboxes_each_fetch_a_page_in_little_memory(private_gateway, web):
    gateway = private_gateway()
    count = scale(100, 1000)
    assert fetch(gateway.sandbox(ALLOW_OK)) == web.PAGE
    before = memory(gateway)
    boxes = [gateway.sandbox(ALLOW_OK) for _ in range(count)]
    assert [fetch(box) for box in boxes] == [web.PAGE] * count
    assert len(gateway.cli("list", "--json").json()["sandboxes"]) == count + 1
    assert SANITIZED or memory(gateway) - before < count * 256 * 1024


def test_cycles_leave_nothing_behind(private_gateway):
    gateway = private_gateway()
    box = gateway.sandbox()

    def cycle(times):
        for _ in range(times):
            gateway.api("DELETE", box.route)
            box.attach(ALLOW_OK)
            box.resolve("ok.test")

    cycle(scale(5, 1000))
    held, used = descriptors(gateway), growable_memory(gateway)
    cycle(scale(100, 10000))
    wait_until(lambda: all(now <= then for now, then in zip(descriptors(gateway), held)),
               lambda: f"{descriptors(gateway)} descriptors to be {held} again")
    assert SANITIZED or growable_memory(gateway) - used < 4 << 20
    box.detach()
    assert list(links(box)) == ["lo"] and not list((gateway.state / "sandboxes").iterdir())
