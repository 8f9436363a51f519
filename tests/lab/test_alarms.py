# SPDX-License-Identifier: BSD-3-Clause
"""Alarms and their actions, quarantine and its release, and `verify`."""

import fcntl
import hashlib
import hmac
import contextlib
import json
import os
import re
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from control_tools import ALICE, ALLOW_OK, BOB, SHARED, alarm, cli_as, is_cut_off, state_of
from lab import Namespace, Reply, policy_file, wait_until


def test_repeats_are_folded_with_an_exact_count(sandbox, canaries):
    box = sandbox()
    for _ in range(7):
        box.connect(canaries.metadata.ipv4, 80).close()
    reply = box.detach()
    alerts = box.events(type="alert", alarm="metadata")
    assert sum(alert["alert.count"] for alert in alerts) == 7 and len(alerts) < 7
    assert alerts[0]["alert.severity"] == 1 and alerts[0]["dest_ip"] == canaries.metadata.ipv4
    assert reply["totals"]["alarms"] == {"metadata": 7} and not reply["halted"]


def test_an_alarm_waits_for_its_count(gateway, sandbox):
    box = sandbox(alarm("external", "quarantine", more="count = 3; window = 600;"))
    states = [gateway.api("POST", f"{box.route}/alarms", {"message": "seen"})["state"]
              for _ in range(3)]
    assert states == ["attached", "attached", "quarantined"] and is_cut_off(box)
    assert box.events(type="alert")[-1]["sallyport.actions"] == ["quarantine"]


@pytest.mark.parametrize("count", [1, 2], ids=["by the fast path", "by control"])
def test_no_byte_sent_after_the_alert_reaches_the_origin(sandbox, world, canaries, count):
    received, ended = bytearray(), threading.Event()

    def sink(connection):
        try:
            while data := connection.recv(65536):
                received.extend(data)
        finally:
            ended.set()

    host = world.add_host(f"sink{count}.test")
    world.listen(host, 80, sink)
    box = sandbox(f'allow = ({{ hosts = ["{host.name}"]; }});'
                  + alarm("metadata", "quarantine", more=f"count = {count};"))
    with box.connect(host.name, 80) as upload:
        upload.sendall(f"PUT / HTTP/1.1\r\nHost: {host.name}\r\n"
                       "Content-Length: 1000000000\r\n\r\n".encode())
        wait_until(lambda: upload.send(b"a" * 1000) and len(received) > 5000)
        upload.setblocking(False)
        for port in range(count):
            with box.socket(kind=socket.SOCK_DGRAM) as probe:
                probe.sendto(b"x", (canaries.metadata.ipv4, 1000 + port))
        try:
            wait_until(lambda: box.events(type="alert", sallyport__actions=["quarantine"])
                       or not upload.send(b"a" * 100), "the alert")
            upload.send(b"Z" * 1000)
        except OSError:  # the gateway has reset it already
            pass
        box.wait_event(type="alert", sallyport__actions=["quarantine"])
        wait_until(ended.is_set, "the origin's connection to end")
    assert b"Z" not in received and is_cut_off(box)


def test_the_alert_waits_for_a_frozen_worker_to_be_killed(private_gateway):
    gateway = private_gateway("worker_timeout = 2;")
    box = gateway.sandbox(alarm("external", "quarantine"))
    inspector = gateway.workers()["inspector"]
    gateway.expect_death("inspector")
    os.kill(inspector, signal.SIGSTOP)
    gateway.api("POST", f"{box.route}/alarms", {"message": "now"})
    assert state_of(inspector) == "Z"
    # A quarantine also records what the sandbox's kernel sends by itself, at any moment.
    order = [event["control.action"] or event["type"] for event in gateway.events.find()
             if not event.matches(type="flow", reason="quarantined")]
    assert order[-3:] == ["worker_died", "alert", "halt"]


def test_release_takes_two_users_and_quarantine_outlasts_everything_else(private_gateway, web):
    gateway = private_gateway(SHARED)
    box, bystander = gateway.sandbox(ALLOW_OK), gateway.sandbox(ALLOW_OK)
    cli_as(gateway, BOB, "halt", box.name, "--reason", "by hand")
    assert box.wait_event(control__action="halt")["control.uid"] == BOB
    assert bystander.curl("https://ok.test/").stdout == web.PAGE

    assert "1 of 2" in cli_as(gateway, ALICE, "release", box.name, "--reason", "fine").stdout
    again = cli_as(gateway, ALICE, "release", box.name, "--reason", "really", check=False)
    assert again.returncode == 1 and "another user" in again.stderr and is_cut_off(box)
    box.set_policy(ALLOW_OK + "\n")
    assert is_cut_off(box)
    gateway.kill_worker("fastpath")
    assert is_cut_off(box)
    gateway.kill()
    gateway.start()
    assert is_cut_off(box)
    assert box.detach()["halted"]
    box.attach(ALLOW_OK)
    assert is_cut_off(box)

    assert "is released" in cli_as(gateway, BOB, "release", box.name, "--reason", "agreed").stdout
    assert box.curl("https://ok.test/").stdout == web.PAGE
    approvals = box.events(control__action="approve")
    assert [(event["control.uid"], event["control.reason"]) for event in approvals] == [
        (ALICE, "fine"), (BOB, "agreed")]
    assert gateway.cli("release", box.name, "--reason", "x", check=False).returncode == 2

    gateway.cli("halt", "--all")
    assert is_cut_off(box) and is_cut_off(bystander)


@pytest.fixture(scope="module")
def lenient(lab):
    return lab.gateway("release_approvals = 1;")


@pytest.fixture
def family(lab):
    """A process, its child, and a grandchild in a session of its own."""
    script = "echo $$; sh -c 'echo $$; setsid sh -c \"echo \\$\\$ last; exec sleep 600\"; :'; :"
    with lab.host.spawn("sh", "-c", script) as process:
        process.wait_for_output("last")
        pids = [int(word) for word in process.output.split()[:3]]
        yield pids
        if state_of(pids[2]) != "Z":
            os.kill(pids[2], signal.SIGKILL)


def test_pause_freezes_every_descendant_until_the_release(lenient, family):
    box = lenient.sandbox(alarm("denied", "pause"), pid=family[0])
    with box.connect("198.51.100.1", 9, udp=True) as probe:
        probe.send(b"x")
    assert box.wait_event(control__action="pause")["control.ok"]
    assert box.wait_event(control__action="halt")["control.paused"]
    wait_until(lambda: {state_of(pid) for pid in family} == {"T"})
    lenient.cli("release", box.name, "--reason", "go on")
    wait_until(lambda: {state_of(pid) for pid in family} == {"S"})


@pytest.mark.parametrize("policy, kind", [(alarm("external", "kill"), "external"), ("", "syscall")])
def test_kill_leaves_no_descendant(lenient, family, policy, kind):
    box = lenient.sandbox(policy, pid=family[0])
    lenient.api("POST", f"{box.route}/alarms", {"kind": kind, "message": "ptrace"})
    wait_until(lambda: {state_of(pid) for pid in family} == {"Z"})
    assert box.wait_event(control__action="detach")["control.halted"]
    assert box.wait_event(type="alert", alarm=kind)["sallyport.detail"] == "ptrace"


# These are stand-ins, since the real VMMs need KVM: see tests/platforms/test_microvms.py.
VMM_CALLS = {
    "firecracker": {("PATCH", "/vm", '{"state": "Paused"}'): "paused",
                    ("PATCH", "/vm", '{"state": "Resumed"}'): "running"},
    "cloud-hypervisor": {("PUT", "/api/v1/vm.pause", "null"): "paused",
                         ("PUT", "/api/v1/vm.resume", "null"): "running"},
}


@pytest.mark.parametrize("kind", VMM_CALLS)
def test_pause_through_a_vmms_http_api(lenient, folder, kind):
    states = []

    class Vmm(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "null")
            states.append(VMM_CALLS[kind].get((self.command, self.path, json.dumps(body))))
            self.wfile.write(b"HTTP/1.1 %d \r\n\r\n" % (204 if states[-1] else 400))

        do_PATCH = do_PUT

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "api"))
        listener.listen()
        threading.Thread(target=lambda: [Vmm(*listener.accept(), None) for _ in range(2)],
                         daemon=True).start()
        box = lenient.sandbox(vmm=f"{kind}:{folder}/api")
        lenient.cli("halt", box.name, "--pause")
        assert states == ["paused"]
        lenient.cli("release", box.name, "--reason", "go on")
        assert states == ["paused", "running"]
    failed = lenient.cli("halt", box.name, "--pause", check=False)
    assert failed.returncode == 1 and "the pause failed" in failed.stderr and is_cut_off(box)


@pytest.mark.parametrize("state, padding, paused", [
    ("Paused", 60_000, True), ("Paused", 70_000, False), ("Running", 0, False)])
def test_a_refusal_from_cloud_hypervisor_is_checked(lenient, folder, state, padding, paused):
    """It refuses to pause a guest that is paused, as one is when the gateway restarts."""
    def serve():
        for reply in "500 \r\n\r\n", f'200 \r\n\r\n{{{" " * padding}"state": "{state}"}}':
            with listener.accept()[0] as client, contextlib.suppress(ConnectionError):
                client.recv(1000)
                client.sendall(f"HTTP/1.1 {reply}".encode())
                client.recv(1)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "api"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        box = lenient.sandbox(vmm=f"cloud-hypervisor:{folder}/api")
        done = lenient.cli("halt", box.name, "--pause", check=False)
    assert (done.returncode, "status 500" in done.stderr) == ((0, False) if paused else (1, True))


def test_pause_through_qmp(lenient, lab, folder):
    def status():
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(folder / "qmp"))
            monitor.sendall(b'{"execute":"qmp_capabilities"}{"execute":"query-status"}')
            replies = (json.loads(line).get("return") for line in monitor.makefile())
            return next(reply for reply in replies if reply)["status"]

    with lab.host.spawn("qemu-system-x86_64", "-machine", "none", "-display", "none", "-qmp",
                        f"unix:{folder}/qmp,server=on,wait=off") as qemu:
        listening = re.compile(rf" 00010000 .* {folder}/qmp$", re.M)  # it is listed once bound
        qemu.wait_until(lambda: listening.search(Path("/proc/self/net/unix").read_text()), "QMP")
        box = lenient.sandbox(vmm=f"qemu:{folder}/qmp")
        assert status() == "running"
        lenient.cli("halt", box.name, "--pause")
        assert status() == "paused"
        lenient.cli("release", box.name, "--reason", "go on")
        assert status() == "running"


def test_exec_gets_the_alert_and_no_shell(gateway, sandbox, folder):
    target = folder / "$(id); out"
    box = sandbox(alarm("external", "exec", more=f'exec = ["/usr/bin/tee", "{target}"];'))
    gateway.api("POST", f"{box.route}/alarms", {"message": "`id`\n\x1b[2J"})
    assert box.wait_event(control__action="exec")["control.ok"]
    assert json.loads(target.read_text()) == box.wait_event(type="alert")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_dead_receiver_delays_nothing_and_gets_the_alarm_later(private_gateway, origin, scheme):
    gateway = private_gateway()
    origin.routes["/hook"] = Reply(status=503)
    policy = policy_file(alarm("external", "quarantine", "webhook", more=f"""
        webhook = {{ url = "{scheme}://origin.test/hook"; key_file = "hook.key"; }};"""))
    (policy.parent / "hook.key").write_text("a-shared-key\n")
    box = gateway.sandbox(policy)
    for message in ("first", "second"):
        gateway.api("POST", f"{box.route}/alarms", {"message": message})
    assert is_cut_off(box)
    gateway.events.wait(control__action="webhook", control__ok=False)
    gateway.kill()
    taken = []
    origin.routes["/hook"] = lambda request: taken.append(request) or "thanks"
    gateway.start()
    wait_until(lambda: len(gateway.events.find(control__action="webhook", control__ok=True)) == 2)
    assert [json.loads(request.body) for request in taken[-2:]] == box.events(type="alert")
    for request in taken:
        signed = "{Sallyport-Id}.{Sallyport-Timestamp}.".format_map(request.headers).encode()
        digest = hmac.new(b"a-shared-key", signed + request.body, hashlib.sha256).hexdigest()
        assert request.headers["Sallyport-Signature"] == f"v1={digest}"
    assert not list((gateway.state / "webhooks").iterdir())


def test_verify_passes_in_silence_and_fails_on_any_doubt(gateway, sandbox, canaries):
    policy = policy_file(ALLOW_OK + alarm("bypass", "quarantine"))
    box = sandbox(policy)

    def failures(*flags):
        result = gateway.cli("verify", box.name, "--json", *flags, check=False)
        failed = {check["check"] for check in result.json()["checks"] if not check["ok"]}
        assert result.returncode == (1 if failed else 0)
        return failed

    assert not failures("--policy", policy)
    shown = gateway.cli("verify", box.name).stdout
    assert f"{canaries.metadata.ipv4}:80: decoy (metadata)" in shown
    assert failures("--policy", policy_file("")) == failures("--digest", "0" * 64) == {"policy"}
    canaries.assert_world_silent()
    assert [event["control.action"] for event in box.events()] == ["attach"]

    elsewhere = Namespace()
    box.link("side0", elsewhere, "side1")
    assert "side0" in box.wait_event(type="alert", alarm="bypass")["sallyport.detail"]
    assert failures() == {"link", "quarantine"}
    elsewhere.close()


def test_huge_links_do_not_hide_another(sandbox):
    box, elsewhere = sandbox(), Namespace()
    box.ip(*(f"link property add dev lo altname {number:a>113}" for number in range(400)))
    box.link("side0", elsewhere, "side1")
    assert "side0" in box.wait_event(type="alert", alarm="bypass")["sallyport.detail"]
    elsewhere.close()


def test_a_kill_that_a_crash_interrupted_is_done_by_the_next_start(private_gateway, family):
    gateway = private_gateway("worker_timeout = 600;")
    box = gateway.sandbox(alarm("denied", "kill"), pid=family[0])
    os.kill(gateway.workers()["inspector"], signal.SIGSTOP)
    with box.connect("198.51.100.1", 9, udp=True) as probe:
        probe.send(b"x")
    wait_until((gateway.state / f"holds/{box.name}.json").exists)
    gateway.kill()
    assert "Z" not in {state_of(pid) for pid in family}
    gateway.start()
    wait_until(lambda: {state_of(pid) for pid in family} == {"Z"})


@pytest.mark.parametrize("count", [1, 2], ids=["by the fast path", "by control"])
def test_an_alert_that_a_crash_interrupted_is_written_and_sent_once(private_gateway, origin, count):
    gateway = private_gateway("worker_timeout = 600;")
    origin.routes["/hook"] = "thanks"
    box = gateway.sandbox(alarm("denied", "quarantine", "webhook",
                                more=f'count = {count}; webhook = "https://origin.test/hook";'))
    os.kill(gateway.workers()["inspector"], signal.SIGSTOP)
    for port in range(count):
        with box.connect("198.51.100.1", 9 + port, udp=True) as probe:
            probe.send(b"x")
    wait_until(lambda: box.info()["state"] == "quarantined")
    # The next start has only the empty policy for this sandbox, and that names no webhook.
    with gateway.spawn("policy set", box.name, policy_file("")):
        wait_until(lambda: box.info()["policy_digest"] == hashlib.sha256().hexdigest())
        gateway.kill()
    halting = {"type": "alert", "sallyport__actions": ["quarantine", "webhook"]}
    assert not box.events(**halting) and not origin.requests
    gateway.start()
    gateway.events.wait(control__action="webhook", control__ok=True)
    gateway.restart()
    [alert] = box.events(**halting)
    assert [json.loads(request.body) for request in origin.requests] == [alert]
    assert alert["dest_port"] == 8 + count and is_cut_off(box)


def test_a_detached_name_keeps_one_file_and_its_guest_stays_paused(lenient, family):
    box = lenient.sandbox(pid=family[0])
    for _ in range(2):
        lenient.cli("halt", box.name, "--pause")
    box.detach()
    [hold] = (lenient.state / "holds").glob(f"{box.name}.*")
    lenient.cli("release", box.name, "--reason", "go on")
    assert not hold.exists()
    wait_until(lambda: {state_of(pid) for pid in family} == {"T"})


def test_a_subordinate_id_is_no_second_user(private_gateway, folder):
    gateway = private_gateway(SHARED)
    box = gateway.sandbox()
    gateway.cli("halt", box.name)
    (folder / "subuid").write_text(f"{ALICE}:300000:65536\n")
    gateway.host.run("mount", "--bind", folder / "subuid", "/etc/subuid")
    cli_as(gateway, ALICE, "release", box.name, "--reason", "one")
    refused = cli_as(gateway, 300007, "release", box.name, "--reason", "two", check=False)
    gateway.host.run("umount", "/etc/subuid")
    assert "/etc/subuid" in refused.stderr and is_cut_off(box)


def test_one_sandboxs_slow_programs_do_not_crowd_out_anothers(gateway, sandbox, folder):
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        slow = sandbox(alarm("external", "exec",
                             more=f'exec = ["/usr/bin/flock", "{lock.name}", "true"];'))
        quick = sandbox(alarm("external", "exec", more='exec = ["/bin/true"];'))
        for box in [slow] * 66 + [quick]:
            gateway.api("POST", f"{box.route}/alarms", {"message": "seen"})
        assert quick.wait_event(control__action="exec")["control.ok"]
    wait_until(lambda: len(slow.events(control__action="exec", control__ok=True)) == 66)
