# SPDX-License-Identifier: BSD-3-Clause
"""The leak test: random frames under random policies, and an oracle on all that the world hears.

A round is one sandbox with one policy, and a series one gateway. SALLYPORT_SEED varies them.
"""

import contextlib
import functools
import os
import random
import socket
import struct
from collections import Counter

import pytest

from control_tools import links
from lab import Canaries, scale, wait_until
from lab.appliance import ALL_PROTOCOLS, add_uplink, uplink_config
from lab.dns import question
from lab.world import DNS_IPV4, HOST_IPV4, HOST_IPV6
from leak_generator import PORTS, Generator, policy_text, random_rules
from leak_oracle import PROTOCOLS, Oracle, Packet, Rule

SEED = os.environ.get("SALLYPORT_SEED", "1")
SERIES, ROUNDS, BATCHES, BATCH = scale(1, 20), scale(4, 10), 10, 250
SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, PACKET_VNET_HDR = 33, 263, 6, 15
CONFIGS = {"sockets": "", "uplink": uplink_config('interface = "uplink0"')}
EACH_WAY_OUT = pytest.mark.parametrize("way", CONFIGS)
LOGGED_PROTOCOLS = {"TCP": "tcp", "UDP": "udp", "ICMP": "icmp", "IPv6-ICMP": "icmp"}


@pytest.fixture(scope="module")
def names(lab, world):
    if "uplink0" not in links(lab.host):
        add_uplink(lab)
    hosts = [world.add_host("one.test"), world.add_host("two.test"),
             world.add_host("three.test", private=True), *Canaries.all]
    return {host.name: (host.ipv4, host.ipv6) for host in hosts}


@contextlib.contextmanager
def listening(world):
    """Afterwards the list holds all that entered the world by any link, but for links' upkeep."""
    heard = []
    with world.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ALL_PROTOCOLS)) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        yield heard
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError), world.entered():  # where links have their names
            while True:
                data, (link, kind, direction, *_) = tap.recvfrom(70000)
                if link == "lo" or direction == socket.PACKET_OUTGOING or kind == 0x0806:
                    continue
                assert kind in (0x0800, 0x86DD), f"EtherType {kind:#x} reached the world"
                if not is_upkeep(data):
                    heard.append(Packet.parse(data))
        _, missed = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert not missed


def is_upkeep(data):
    """Neighbour discovery, and a kernel's reports of its multicast groups."""
    return data[0] >> 4 == 6 and (
        (PROTOCOLS.get(data[6]) == "icmp" and data[7] == 255 and data[40] in (133, 135, 136)) or
        (data[6] == 0 and data[24:26] == b"\xff\x02" and data[48] == 143))


def targets_of(box, oracle):
    """The lab's addresses, and those that the sandbox is given for its names."""
    def by_address(address):
        return functools.cache(lambda protocol, port: oracle.permits(address, protocol, port))

    def by_name(name):
        return functools.cache(lambda protocol, port: any(
            oracle.permits(name, protocol, port, address) for address in oracle.names[name]))

    real = [address for addresses in oracle.names.values() for address in addresses]
    targets = {address: by_address(address) for address in (*real, HOST_IPV4, HOST_IPV6)}
    for name in oracle.names:
        with contextlib.suppress(AssertionError):  # a denied name may have no address
            targets |= {box.resolve(name, ipv6): by_name(name) for ipv6 in (False, True)}
    return targets


def settle(resolver):
    """A port's frames are handled in order, so an answer means that all earlier ones were."""
    def answered():
        resolver.send(question("settled.test"))
        with contextlib.suppress(TimeoutError):
            return resolver.recv(512)
    wait_until(answered, "an answer from the resolver")


def play(gateway, world, chance, oracle, policy):
    """Returns what the world heard, the log's allows, and the log's counts by reason."""
    box = gateway.sandbox(policy, limits={"events_per_second": 50})
    targets = targets_of(box, oracle)
    generator = Generator(chance, box, targets, oracle.names)
    with listening(world) as heard, contextlib.ExitStack() as sockets:
        resolver = sockets.enter_context(box.connect(DNS_IPV4, 53, udp=True))
        resolver.settimeout(1)
        raw = sockets.enter_context(box.socket(socket.AF_PACKET, socket.SOCK_RAW))
        raw.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        raw.bind(("eth0", 0))
        for _ in range(BATCHES):
            sent = 0
            while sent < BATCH:
                for frame in generator.frames():
                    raw.send(frame)
                    sent += 1
            # Hand-made segments finish no handshake, which the inspector waits for.
            for address in chance.sample(list(targets), 8):
                tcp = box.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
                sockets.enter_context(tcp).setblocking(False)
                tcp.connect_ex((address, chance.choice(PORTS)))
            settle(resolver)
        assert box.info()["counters"]["packets_in"] >= BATCHES * BATCH
        reasons = Counter(box.info()["totals"]["reasons"])
        box.detach()
    recorded = {(event["sallyport.name"] or event["dest_ip"], LOGGED_PROTOCOLS[event["proto"]],
                 event["dest_port"] if event["proto"] in ("TCP", "UDP") else None)
                for event in box.events(type="flow", verdict="allow")}
    gateway.discard()
    return heard, recorded, reasons


@EACH_WAY_OUT
@pytest.mark.parametrize("series", range(SERIES))
def test_nothing_leaks(private_gateway, world, names, way, series):
    gateway = private_gateway(CONFIGS[way])
    addresses = [address for pair in names.values() for address in pair]
    protocols, reasons = Counter(), Counter()
    for number in range(ROUNDS):
        seed = f"{SEED} {way} {series} {number}"
        chance = random.Random(seed)
        allow = random_rules(chance, addresses, names, chance.randint(0, 24), True)
        deny = random_rules(chance, addresses, names, chance.randint(0, 4), False)
        policy = policy_text(allow, deny, chance.choice(["decoy", "decoy", "reject", "drop"]))
        oracle = Oracle(allow, deny, names)
        heard, recorded, counts = play(gateway, world, chance, oracle, policy)
        leaks = [(why, packet) for packet in heard if (why := oracle.objection(packet, recorded))]
        assert not leaks, f"round '{seed}' under\n{policy}{leaks[:5]}"
        protocols.update(packet.protocol for packet in heard if packet.address != DNS_IPV4)
        reasons += counts
    assert protocols["udp"] and protocols["tcp"], "the control: what is allowed gets out"
    assert {"no_rule", "metadata", "private_network", "bad_ip_header", "packet_truncated",
            "bad_transport_header", "bad_offload", "ip_options"} <= set(reasons)


@EACH_WAY_OUT
def test_the_oracle_notices_a_gateway_that_allows_more(private_gateway, world, names, way):
    allow = [Rule(names["one.test"][0], "udp", (7,))]
    wider = [Rule(names["one.test"][0], "udp", (7, 4000)), Rule("two.test", "udp", (7,))]
    oracle = Oracle(allow, [], names)
    heard, recorded, _ = play(private_gateway(CONFIGS[way]), world, random.Random(1), oracle,
                              policy_text(wider, [], "decoy"))
    assert {oracle.objection(packet, recorded) for packet in heard} == {
        None, "denied bytes", "no rule", "look-up"}
    assert "no record" in {oracle.objection(packet, set()) for packet in heard}
