# SPDX-License-Identifier: BSD-3-Clause
"""What waits on a sandbox's link when it is detached still reaches its log. The cores are stalled
meanwhile, so that the frames are sure to be waiting."""

import socket
import struct

import pytest

from frames import UDP, VLAN, Wire
from rigged import Stall, rigged_gateway
from vmm import SLOTS, Vmm

DROP = 'on_deny = "drop";'
DRAINED_FRAMES_MAX = 4096
INSIDE_MAC = "02:00:00:00:01:01"


@pytest.fixture(scope="module")
def stall():
    return Stall()


@pytest.fixture(scope="module")
def stalling(lab, stall):
    lab.host.ip(f"link add inside0 address {INSIDE_MAC} type veth peer name switch0")
    for name in ("inside0", "switch0"):
        lab.host.sysctl(f"net.ipv6.conf.{name}.disable_ipv6", 1)
        lab.host.ip(f"link set {name} up")
    return rigged_gateway(lab, [stall], 'cores = 2; inside = { interface = "inside0"; };')


def datagrams(sender, canaries, count):
    wire = Wire(sender, canaries.public.ipv4)
    return [wire.ip(UDP, wire.udp(1000 + number, b"last words")) for number in range(count)]


def denials(attachment):
    events = attachment.events(type="flow", reason="no_rule")
    return sum(event["sallyport.count"] or 1 for event in events)


def send_and_detach(gateway, stall, canaries, count):
    box = gateway.sandbox(DROP)
    box.ip(f"link set eth0 txqueuelen {2 * count}")
    with stall:
        Wire(box, canaries.public.ipv4).send(*datagrams(box, canaries, count))
        box.detach()
    canaries.assert_silent()
    return denials(box)


def test_a_tap_is_drained(stalling, stall, canaries):
    assert send_and_detach(stalling, stall, canaries, 900) == 900


def test_a_link_is_drained_only_so_far(stalling, stall, canaries):
    sent = 2 * DRAINED_FRAMES_MAX
    # The sandbox's kernel has a few frames of its own among them.
    assert DRAINED_FRAMES_MAX - 64 <= send_and_detach(stalling, stall, canaries, sent) < sent


@pytest.mark.parametrize("vmm_ends_first", [False, True])
def test_a_guests_ring_is_drained(stalling, stall, canaries, folder, vmm_ends_first):
    port = stalling.attach("--vhost-user", folder / "vm", policy=DROP)
    with Vmm(folder / "vm") as vmm:
        first, *rest = datagrams(vmm, canaries, 1 + SLOTS)
        vmm.start().send([first])
        with stall:
            vmm.offer(rest)
            if vmm_ends_first:
                vmm.socket.close()
            port.detach()
    assert denials(port) == 1 + SLOTS


def test_the_inside_link_is_drained_for_each_core(lab, stalling, stall, canaries):
    """One core reads the link, and hands the other's frames over."""
    ports = {vlan: stalling.attach("--vlan", str(vlan), policy=DROP) for vlan in (10, 11)}
    head = bytes.fromhex((INSIDE_MAC + Vmm.mac).replace(":", ""))
    with lab.host.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("switch0", 0))
        for vlan, port in ports.items():
            with stall:
                for kind, packet in datagrams(Vmm, canaries, 200):
                    switch.send(head + struct.pack("!HHH", VLAN, vlan, kind) + packet)
                port.detach()
            assert denials(port) == 200
