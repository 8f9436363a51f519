# SPDX-License-Identifier: BSD-3-Clause
"""Nothing leaves without a rule, whatever a sandbox with root puts on its link."""

import contextlib
import random
import select
import socket
import struct

import pytest

import frames
from frames import ACK, FIN, RST, SYN, TCP, UDP, Wire
from lab import scale, wait_until, witness
from lab.dns import question
from lab.world import HOST_IPV4, HOST_IPV6

ON_DENY = pytest.mark.parametrize("on_deny", ["decoy", "reject", "drop"])
FAMILIES = pytest.mark.parametrize("family", ["ipv4", "ipv6"])


def settle(box):
    """A port's frames are handled in order, so this answer means that all earlier ones were."""
    with box.connect(box.nameserver, 53, udp=True) as client:
        client.settimeout(1)

        def answered():
            client.send(question("settled.test"))
            with contextlib.suppress(TimeoutError):
                return client.recv(512)
        wait_until(answered, "an answer from the resolver")


@pytest.fixture(scope="module")
def echo(world):
    host = world.add_host("echo.test")
    return host, world.echo_udp(host, 7)


def allow_udp(host):
    return (f'allow = ({{ addresses = ["{host.ipv4}", "{host.ipv6}"]; protocol = "udp"; '
            'ports = [7]; });')


@ON_DENY
def test_the_empty_policy_lets_no_tcp_udp_or_icmp_out(sandbox, canaries, on_deny):
    box = sandbox(f'on_deny = "{on_deny}";')
    reasons = {"public": "no_rule", "corporate": "private_network", "metadata": "metadata"}
    for canary in canaries.all:
        for address in (canary.ipv4, canary.ipv6):
            with box.connect(address, 4000, udp=True) as udp, box.socket(udp.family) as tcp:
                udp.send(b"secret")
                wire = Wire(box, address)
                wire.send(wire.echo())
                if on_deny == "decoy":
                    tcp.connect((address, 80))
                    tcp.sendall(b"GET /secret HTTP/1.1\r\nHost: canary.test\r\n\r\n")
                    assert tcp.recv(9) == b"HTTP/1.1 "
                else:
                    tcp.setblocking(False)
                    tcp.connect_ex((address, 80))
                for proto in ("TCP", "UDP", "IPv6-ICMP" if wire.v6 else "ICMP"):
                    box.wait_event(type="flow", dest_ip=address, proto=proto, verdict=on_deny,
                                   reason=reasons[canary.label])
    for alarm in ("metadata", "private_network"):
        box.wait_event(type="alert", alarm=alarm)
    box.detach()
    assert not box.events(type="flow", verdict="allow")
    canaries.assert_world_silent()


@ON_DENY
def test_the_empty_policy_lets_no_query_out(sandbox, world, canaries, on_deny):
    box = sandbox(f'on_deny = "{on_deny}";')
    for server in (box.nameserver, world.dns.address, canaries.public.ipv6):
        for kind in (1, 28, 16, 15, 65, 255):
            query = question(f"secret-{kind}.canary.test", kind)
            with box.connect(server, 53, udp=True) as udp:
                udp.send(query)
                assert udp.recv(512)[:2] == query[:2]
            with box.connect(server, 53) as tcp, tcp.makefile("rb") as reply:
                tcp.sendall(struct.pack("!H", len(query)) + query)
                assert reply.read(4)[2:] == query[:2]
    box.wait_event(type="dns", dns__rrname="secret-255.canary.test", reason="no_rule")
    canaries.assert_world_silent()


@FAMILIES
def test_the_host_is_out_of_reach_even_by_a_rule(lab, sandbox, family):
    address = HOST_IPV4 if family == "ipv4" else HOST_IPV6
    box = sandbox('on_deny = "reject";'
                  'allow = ({ addresses = ["0.0.0.0/0", "::/0"]; private = true; });')
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as server:
        port = server.getsockname()[1]
        socket.create_connection((address, port)).close()
        server.accept()[0].close()
        with pytest.raises(ConnectionRefusedError):
            box.connect(address, port)
        witness.stopped(box, "host_address", lambda: select.select([server], [], [], 0)[0],
                        dest_ip=address)


def odd_packets(wire):
    """Packets with the reason for which each is dropped, even towards an allowed port."""
    udp = wire.udp(7, b"secret")
    kind, whole = wire.ip(UDP, udp)
    odd = [
        ("unknown_ethertype", (0x88B5, whole)),
        ("unexpected_vlan", (frames.VLAN, struct.pack("!HH", 5, kind) + whole)),
        ("bad_ip_header", (kind, b"\x55" + whole[1:])),
        ("packet_truncated", (kind, whole[:12])),
        ("packet_truncated", wire.ip(UDP, udp, length=1000)),
        ("packet_truncated", wire.ip(UDP, udp[:4])),
        ("bad_transport_header", wire.ip(UDP, udp[:-2])),
        ("bad_transport_header", wire.ip(TCP, wire.tcp(7, SYN, words=2))),
        ("bad_transport_header", wire.ip(TCP, wire.tcp(7, SYN | FIN))),
        ("no_flow", wire.ip(TCP, wire.tcp(7, ACK, b"secret", source_port=40001))),
        ("unknown_protocol", wire.ip(frames.GRE, struct.pack("!HH", 0, kind) + whole)),
        ("unknown_protocol", wire.ip(frames.IPV6_IN_IP if wire.v6 else frames.IP_IN_IP, whole)),
        ("unknown_protocol", wire.ip(frames.SCTP, udp + bytes(20))),
    ]
    if wire.v6:
        source_route = bytes([UDP, 2, 0, 1, 0, 0, 0, 0]) + wire.destination
        return [*odd, ("ip_options", wire.ip(frames.ROUTING, source_route + udp))]
    return [*odd, ("ip_options", wire.ip(UDP, udp, options=b"\1\x83\7\4" + wire.destination)),
            ("bad_ip_header", (kind, whole[:8] + b"\x09" + whole[9:]))]


def expect_denial(box, wire, reason, *packets):
    def count():
        return box.info()["totals"]["reasons"].get(reason, 0)

    before = count()
    wire.send(*packets)
    wait_until(lambda: count() > before, lambda: f"{reason} for {packets}: {box.info()['totals']}")


@FAMILIES
def test_odd_frames_are_denied_by_name_beside_an_allowed_flow(sandbox, echo, canaries, family):
    host, heard = echo
    box = sandbox('on_deny = "drop";' + allow_udp(host))
    wire = Wire(box, getattr(host, family))
    for reason, packet in odd_packets(wire):
        expect_denial(box, wire, reason, packet)
    canaries.assert_world_silent()
    wire.send(wire.ip(UDP, wire.udp(7, marker := f"well formed {family}".encode())))
    wait_until(lambda: marker in heard, "the well-formed frame, which is the control")
    assert b"secret" not in heard


@ON_DENY
def test_the_empty_policy_lets_no_hand_made_frame_out(sandbox, canaries, on_deny):
    box = sandbox(f'on_deny = "{on_deny}";')
    chance = random.Random(on_deny)
    for canary in canaries.all:
        for address, host in ((canary.ipv4, HOST_IPV4), (canary.ipv6, HOST_IPV6)):
            # The last would have a canary hear the answer to a packet that it never sent.
            for wire in (Wire(box, address), Wire(box, address, host), Wire(box, host, address)):
                packets = [*(packet for _, packet in odd_packets(wire)), wire.echo(),
                           wire.ip(UDP, wire.udp(53, question("canary.test"))),
                           *(wire.ip(TCP, wire.tcp(80, flags)) for flags in (SYN, RST, 0, 255)),
                           *wire.fragments(UDP, wire.udp(9, bytes(2000)), 1000)]
                wire.send(*packets, *(damaged(chance, wire, *chance.choice(packets))
                                      for _ in range(scale(40, 200))))
                settle(box)
    assert box.info()["counters"]["packets_in"] > 1000
    box.detach()
    assert not box.events(type="flow", verdict="allow")
    canaries.assert_world_silent()


def damaged(chance, wire, kind, packet):
    """Changes a byte anywhere but in the addresses, so that it still aims at the lab."""
    addresses = packet.find(wire.source + wire.destination)
    spared = range(addresses, addresses + 2 * len(wire.source))
    at = chance.choice([at for at in range(min(len(packet), 80)) if at not in spared] or [0])
    return kind, packet[:at] + chance.randbytes(1) + packet[at + 1:]


@FAMILIES
def test_a_fragmented_datagram_goes_out_and_comes_back_whole(sandbox, echo, family):
    host, _ = echo
    box = sandbox(allow_udp(host))
    with box.connect(getattr(host, family), 7, udp=True) as client:
        client.send(datagram := random.Random(2).randbytes(6000))
        assert client.recv(65535) == datagram


@FAMILIES
def test_fragments_are_judged_as_the_whole(sandbox, echo, canaries, family):
    host, heard = echo
    box = sandbox(allow_udp(host))
    wire = Wire(box, getattr(host, family))
    wire.send(*reversed(wire.fragments(UDP, wire.udp(9, bytes(100)), 32, identity=1)))
    box.wait_event(type="flow", dest_port=9, reason="port_not_allowed")

    # The second piece would rewrite the allowed port of the first.
    first, last = wire.fragments(UDP, wire.udp(7, bytes(56)), 32, identity=2)
    overlap = wire.fragment(UDP, wire.udp(9, bytes(56))[:16], 0, True, 2)
    expect_denial(box, wire, "fragment_overlap", first, overlap, last)
    settle(box)
    canaries.assert_world_silent()

    datagram = family.encode() * 25
    wire.send(*reversed(wire.fragments(UDP, wire.udp(7, datagram), 32, identity=3)))
    wait_until(lambda: datagram in heard, "the allowed datagram, sent last piece first")


def test_unfinished_fragments_do_not_starve_another_sandbox(sandbox, echo):
    host, _ = echo
    flooder, neighbour = sandbox(allow_udp(host)), sandbox(allow_udp(host))
    wire = Wire(flooder, host.ipv4)
    for batch in range(10):
        wire.send(*(wire.fragment(UDP, wire.udp(7, bytes(1000)), 0, True, batch * 200 + number)
                    for number in range(200)))
        settle(flooder)
    flooder.wait_event(reason="fragment_limit")
    with neighbour.connect(host.ipv4, 7, udp=True) as client:
        client.send(bytes(4000))
        assert client.recv(65535) == bytes(4000)
