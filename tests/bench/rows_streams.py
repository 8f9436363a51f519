# SPDX-License-Identifier: BSD-3-Clause
"""TCP in bulk through the uplink: beside the kernel's NAT, and beside other sandboxes."""

import functools

from lab.appliance import UPLINK_IPV4, add_uplink, uplink_config
from lab.world import HOST_IPV4
from rows_packets import ALWAYS_NEW, Blaster, attach
from stage import SECONDS, Row

NAT = """table ip bench {
    chain out { type nat hook postrouting priority srcnat; oifname world0 masquerade; }
}
"""


@functools.cache
def server(stage):
    add_uplink(stage.lab)
    return stage.world.add_host().ipv4


def iperf3(stage, box, seen_as):
    with stage.world.spawn("iperf3", "-s", "-1", "-B", server(stage)) as receiver:
        receiver.wait_until(lambda: stage.world.listening(5201), "iperf3 to listen")
        with stage.working():
            result = box.run("iperf3", "-c", server(stage), "-t", SECONDS, "-J").json()
        receiver.wait()
        assert f"from {seen_as}," in receiver.output, receiver
    return result["end"]["sum_received"]["bits_per_second"] / 1e9


def through_uplink(stage, neighbours=lambda stage, gateway: None):
    policy = f'allow = ({{ addresses = ["{server(stage)}"]; }});'
    gateway = stage.gateway(uplink_config('interface = "uplink0"'))
    box = gateway.sandbox(policy)
    neighbours(stage, gateway)
    return iperf3(stage, box, UPLINK_IPV4)


def through_kernel(stage):
    stage.host.run("nft", "-f", "-", input=NAT)
    stage.host.sysctl("net.ipv4.ip_forward", 1)
    stage.cleanup.callback(stage.host.run, "nft", "delete", "table", "ip", "bench")
    stage.cleanup.callback(stage.host.sysctl, "net.ipv4.ip_forward", 0)
    return iperf3(stage, stage.plain_sandbox, HOST_IPV4)


def idlers(stage, gateway):
    for _ in range(999):
        gateway.sandbox()


def flooder(stage, gateway):
    blaster = Blaster(stage, ALWAYS_NEW, routed=False, warm_up=0, seconds=SECONDS + 2)
    box = attach(gateway, blaster)
    blaster.start()

    def check():
        assert blaster.result()["sent"] > 1e6 and box.events(reason="no_rule")

    stage.cleanup.callback(check)


ROWS = [
    Row("bulk", "TCP bulk from a TAP through the uplink", "Gbit/s", "veth with nftables NAT", 0.7,
        through_uplink, through_kernel),
    Row("idle", "TCP bulk beside 999 idle sandboxes", "Gbit/s", "Itself, alone", 0.9,
        functools.partial(through_uplink, neighbours=idlers), through_uplink),
    Row("flood", "TCP bulk beside a sandbox that floods", "Gbit/s", "Itself, alone", 0.8,
        functools.partial(through_uplink, neighbours=flooder), through_uplink),
]
