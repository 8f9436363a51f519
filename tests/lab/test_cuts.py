# SPDX-License-Identifier: BSD-3-Clause
"""Control keeps its cuts, counts and floor when a step is slow, fails, or is interrupted."""

import contextlib
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from control_tools import ALICE, SHARED, alarm, api_as, frozen, is_cut_off
from lab import wait_until
from takeover import answer_control_until, frozen_between_orders


@contextlib.contextmanager
def failing(gateway, call, when):
    """These of control's system calls fail. `when` counts them, as strace does."""
    with gateway.host.spawn("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                            f"inject={call}:error=EMSGSIZE:when={when}", "-p",
                            gateway.process.pid) as strace:
        strace.wait_for_output("attached")
        yield


def probe(box, address, port):
    with box.socket(kind=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", (address, port))


def test_a_worker_that_cannot_be_sent_a_cut_is_killed(private_gateway):
    gateway = private_gateway("worker_timeout = 600;")
    box = gateway.sandbox()
    # The call that fails may be the watchdog's, to any worker.
    for role in gateway.workers():
        gateway.expect_death(role)
    with ThreadPoolExecutor() as pool, failing(gateway, "sendmsg", 1):
        halt = pool.submit(gateway.api, "POST", f"{box.route}/halt", {})
        wait_until(lambda: "a request could not be sent to it" in gateway.diagnostics, "the kill")
        halt.result()
    wait_until(gateway.ready)
    assert is_cut_off(box)


def test_the_fast_paths_cut_stands_under_a_policy_with_no_alarm(private_gateway, canaries):
    """The gateway dies when it has saved a new policy, and the fast path still has the old."""
    gateway = private_gateway()
    box = gateway.sandbox()
    file = gateway.state / f"sandboxes/{box.name}.json"
    with_no_alarm = file.read_bytes()
    box.set_policy(alarm("metadata", "quarantine"))
    spools = list((gateway.state / "spools").glob("fastpath*"))
    address, workers = socket.inet_aton(canaries.metadata.ipv4), list(gateway.workers().values())
    with frozen([gateway.process.pid]):
        probe(box, canaries.metadata.ipv4, 1)
        probe(box, canaries.metadata.ipv4, 2)
        # The second record shows that the first is whole.
        wait_until(lambda: sum(spool.read_bytes().count(address) for spool in spools) > 1)
        gateway.kill(workers)
    file.write_bytes(with_no_alarm)
    gateway.start()
    box.wait_event(control__action="halt")
    assert is_cut_off(box)


def test_a_kill_that_overtakes_a_release_is_done(lab, private_gateway):
    gateway = private_gateway("release_approvals = 1; worker_timeout = 600;")
    with lab.host.spawn("sleep", 600) as agent, ThreadPoolExecutor() as pool:
        box, dialer = gateway.sandbox(pid=agent.pid), gateway.workers()["dialer"]
        gateway.cli("halt", box.name, "--pause")
        with frozen_between_orders(gateway, dialer):
            calls = [pool.submit(gateway.cli, "release", box.name, "--reason", "go on")]
            answer_control_until(dialer, lambda order: order["op"] == "cut")
            hold = gateway.state / f"holds/{box.name}.json"
            assert not hold.exists()
            calls.append(pool.submit(gateway.cli, "halt", box.name, "--kill"))
            wait_until(hold.exists, "the second halt")
        for call in calls:
            call.result()
        assert box.wait_event(control__action="kill")["control.ok"]
        assert agent.wait() == -signal.SIGKILL


def test_a_release_writes_the_repeats_of_an_alarm(private_gateway, canaries):
    gateway = private_gateway("release_approvals = 1;")
    box = gateway.sandbox()
    for port in (1, 2, 3):
        probe(box, canaries.metadata.ipv4, port)
    box.wait_event(type="flow", dest_port=3)
    gateway.api("POST", f"{box.route}/halt", {})
    gateway.cli("release", box.name, "--reason", "go on")
    box.wait_event(control__action="release")
    assert sum(alert["alert.count"] for alert in box.events(type="alert", alarm="metadata")) == 3


def test_one_approval_of_two_forgives_no_alarm(private_gateway):
    gateway = private_gateway(SHARED)
    box = gateway.sandbox(alarm("external", "quarantine", more="count = 2;"))
    gateway.api("POST", f"{box.route}/alarms", {"message": "first"})
    gateway.api("POST", f"{box.route}/halt", {})
    status, outcome = api_as(gateway, ALICE, "POST", f"{box.route}/release", {"reason": "fine"})
    assert (status, outcome["released"]) == (200, False)
    gateway.api("POST", f"{box.route}/alarms", {"message": "second"})
    alert = box.wait_event(type="alert", sallyport__detail="second")
    assert alert["sallyport.actions"] == ["quarantine"]


def test_the_floor_keeps_the_hosts_addresses_while_they_cannot_be_listed(private_gateway):
    gateway = private_gateway()
    box = gateway.sandbox('allow = ({ addresses = ["192.0.2.1"]; protocol = "udp"; });')
    complaint = "cannot follow the host's addresses"
    gateway.expect(complaint)
    with failing(gateway, "sendto", "1+"):
        gateway.host.ip("address add 192.0.2.78/32 dev lo")
        gateway.host.ip("address delete 192.0.2.78/32 dev lo")
        wait_until(lambda: complaint in gateway.diagnostics, "the complaint")
        probe(box, "192.0.2.1", 9)
        assert box.wait_event(type="flow", dest_ip="192.0.2.1")["reason"] == "host_address"
