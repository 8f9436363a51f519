# SPDX-License-Identifier: BSD-3-Clause
"""Small packets over vhost-user, beside dpdk-testpmd and beside Sallyport's own easier cases."""

import json
import subprocess
from functools import partial

from lab import REPOSITORY, new_folder, wait_until
from lab.appliance import uplink_config
from stage import SECONDS, Row

ALWAYS_NEW = 2 ** 40
EAL = ["--no-huge", "-m", 512, "--no-pci", "--no-shconf", "--no-telemetry", "--log-level=*:error"]


class Blaster:
    """tests/bench/blast.c. It listens on `guest`, and on `router` if it is to have one."""

    def __init__(self, stage, flows, *, routed, warm_up=1, seconds=SECONDS):
        folder = new_folder("vhost")
        self.guest, self.router = folder / "guest", folder / "router"
        self.stage = stage
        # It opens each socket only once the one before is connected.
        paths = [self.router, self.guest] if routed else [self.guest]
        devices = [f"--vdev=net_virtio_user{number},path={path},server=1,queue_size=1024"
                   for number, path in enumerate(paths)]
        self.process = stage.cleanup.enter_context(stage.host.spawn(
            REPOSITORY / "build/bench/blast", *EAL, "-l", stage.load_core, *devices, "--", flows,
            warm_up, seconds, stdin=subprocess.PIPE))
        self.process.wait_until(paths[0].exists, "its socket")

    def start(self, is_ready=lambda: True):
        """It sends from now on, and its warm-up begins once `is_ready` says so."""
        self.process.wait_for_output("waiting")
        self.process.popen.stdin.write(b"\n")
        self.process.popen.stdin.flush()
        wait_until(is_ready, "the gateway to be ready for the measure")
        self.process.popen.stdin.close()

    def result(self):
        assert self.process.wait(120) == 0, self.process
        return json.loads(self.process.output.splitlines()[-1])

    def run(self, is_ready=lambda: True):
        self.start(is_ready)
        with self.stage.working():
            return self.result()


def vhost_device(number, path):
    return f"net_vhost{number},iface={path},client=1"


def attach(gateway, blaster, policy=""):
    wait_until(blaster.guest.exists, "the guest's socket")
    return gateway.attach("--vhost-user", blaster.guest, "--vhost-mode", "client", policy=policy)


def testpmd(stage, blaster, mode, *paths):
    core = stage.measured_core
    devices = [f"--vdev={vhost_device(number, path)}" for number, path in enumerate(paths)]
    stage.peer("dpdk-testpmd", *EAL, f"--lcores=0@{core},1@{core}", *devices, "--",
               f"--forward-mode={mode}", "--total-num-mbufs=8192", "--no-mlockall",
               stdin=subprocess.PIPE)
    return blaster.run()


def policy_of(rules):
    others = (f'{{ addresses = ["2001:db8:9:{n:x}::/64"]; }}' if n % 2 else
              f'{{ hosts = ["host{n}.test"]; }}' for n in range(rules - 1))
    used = '{ addresses = ["198.51.100.0/24"]; protocol = "udp"; }'
    return f'allow = ({", ".join([used, *others])});'


def forward(stage, flows=10_000, rules=10):
    blaster = Blaster(stage, flows, routed=True)
    room = max(2 * flows, 262_144)
    gateway = stage.gateway(uplink_config(f'device = "{vhost_device(1, blaster.router)}"') +
                            f"max_flows = {room}; limits = {{ flows = {room}; }};")
    gateway.expect("the uplink is (down|up)")  # until the router connects, and once it ends
    box = attach(gateway, blaster, policy_of(rules))
    # Flows open only as fast as the log takes their records, and that is not this row's work.
    counts = blaster.run(lambda: box.info()["totals"]["verdicts"].get("allow") == flows)
    assert counts["rewritten"] == counts["received"] > 0, counts
    assert box.info()["counters"]["flows"] == flows, box.info()
    return counts["received"] / SECONDS / 1e6


def forward_by_testpmd(stage):
    blaster = Blaster(stage, 10_000, routed=True)
    counts = testpmd(stage, blaster, "macswap", blaster.guest, blaster.router)
    assert counts["received"] > 0, counts
    return counts["received"] / SECONDS / 1e6


def deny(stage):
    blaster = Blaster(stage, ALWAYS_NEW, routed=False)
    box = attach(stage.gateway(), blaster)
    counts = blaster.run()
    taken = wait_until(lambda: box.info()["counters"]["packets_in"])
    box.detach()
    recorded = sum(event["sallyport"].get("count", 1) for event in box.events(
        type="flow", reason="no_rule") if not event["sallyport"].get("follow_up"))
    assert counts["sent_in_all"] - 1024 <= taken <= recorded, (counts, taken, recorded)
    return counts["sent"] / SECONDS / 1e6


def discard_by_testpmd(stage):
    blaster = Blaster(stage, ALWAYS_NEW, routed=False)
    return testpmd(stage, blaster, "rxonly", blaster.guest)["sent"] / SECONDS / 1e6


ROWS = [
    Row("forward", "64-byte packets over vhost-user, 10,000 flows, rewritten", "Mpps",
        "dpdk-testpmd macswap", 0.95, forward, forward_by_testpmd),
    Row("deny", "A flood of denied packets, each a new flow", "Mpps", "dpdk-testpmd rxonly", 0.85,
        deny, discard_by_testpmd),
    Row("rules", "Packet rate with 10,000 rules", "Mpps", "Itself, with 10", 0.9,
        partial(forward, rules=10_000), forward),
    Row("flows", "Packet rate with 1,000,000 flows", "Mpps", "Itself, with 10,000", 0.9,
        partial(forward, flows=1_000_000), forward),
]
