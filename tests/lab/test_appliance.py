# SPDX-License-Identifier: BSD-3-Clause
"""The appliance: VLANs on the inside link, and NAT through the uplink."""

import errno
import socket

import pytest

from lab import policy_file, scale, wait_until
from lab.appliance import (NEXT_HOP_IPV4, NEXT_HOP_IPV6, UPLINK_IPV4, UPLINK_IPV6, Switch,
                           add_uplink, listening_on_uplink, uplink_config)

UPLINK_MTU = 1400
IP_MTU, IPV6_MTU = 14, 24
PORTS = {
    "kernel": 'interface = "{name}"',
    "net_pcap": 'device = "net_pcap{number},rx_iface_in={name},tx_iface={name}"',
    "net_af_packet": 'device = "net_af_packet{number},iface={name},qpairs=2"',
}


@pytest.fixture(scope="module")
def cabling(lab):
    add_uplink(lab, UPLINK_MTU)
    return Switch(lab.host, (10, 2), (21, 2), (30, 2), (40, 66), (40, 130))


@pytest.fixture(scope="module")
def target(world):
    host = world.add_host("target.test")
    world.echo_udp(host, 7)
    world.listen(host, 7, lambda client: client.sendall(client.getpeername()[0].encode()))
    return host


def allowing(*addresses):
    listed = ", ".join(f'"{address}"' for address in addresses)
    return "".join(f'{{ addresses = [{listed}]; protocol = "{protocol}"; }},'
                   for protocol in ("tcp", "udp", "icmp"))


@pytest.fixture(scope="module", ids=lambda param: f"{param[0]}-{param[1]}-cores",
                params=[("kernel", 1), ("kernel", 2), ("net_pcap", 2), ("net_af_packet", 2)])
def appliance(request, lab, cabling, target):
    kind, cores = request.param
    # A NIC would finish the world's checksums and segments. On a veth nothing does, and DPDK's
    # drivers are not told of them.
    lab.world.run("ethtool", "-K", "edge0", "tx", "on" if kind == "kernel" else "off")
    wide = policy_file(f"allow = ({allowing(*target.addresses, NEXT_HOP_IPV4, NEXT_HOP_IPV6)});")
    narrow = policy_file('on_deny = "reject"; allow = ({ hosts = ["ok.test"]; });')
    gateway = lab.gateway(
        f"cores = {cores};\n" +
        uplink_config(PORTS[kind].format(name="uplink0", number=0), UPLINK_MTU) +
        f"""inside = {{ {PORTS[kind].format(name="inside0", number=1)}; trusted_source = true;
            sandboxes = ({{ name = "wide"; vlan = 10; policy = "{wide}"; }},
                         {{ name = "narrow"; vlan = 21; policy = "{narrow}"; }},
                         {{ name = "rack"; prefixes = ["192.168.127.64/26"]; policy = "{wide}"; }});
        }};""")
    gateway.kind = kind
    for station in cabling.stations:
        station.env["CURL_CA_BUNDLE"] = gateway.ca
        station.ip("neigh flush all", "route flush cache")
        station.run("ip -6 route flush cache")
    lab.world.ip("neigh flush dev edge0")
    yield gateway
    lab.gateways.remove(gateway)
    gateway.close()


def test_each_vlan_has_its_own_policy(appliance, cabling, target, web, lab):
    wide, narrow, stranger, *_ = cabling.stations
    with listening_on_uplink(lab) as heard:
        assert narrow.curl("https://ok.test/").stdout == web.PAGE
        assert wide.curl("https://ok.test/").stdout != web.PAGE
        for address in target.addresses:
            with pytest.raises(ConnectionRefusedError):
                narrow.connect(address, 7)
            stranger.connect(address, 80).close()
            appliance.events.wait(sandbox="narrow", dest_ip=address, verdict="reject")
            appliance.events.wait(sandbox="strangers", dest_ip=address, verdict="decoy")
    assert not heard and len(web.requests) == 1

    with listening_on_uplink(lab) as heard:
        for address, outer in zip(target.addresses, (UPLINK_IPV4, UPLINK_IPV6)):
            with wide.connect(address, 7) as connection:
                assert connection.recv(100).decode() == outer
            appliance.events.wait(sandbox="wide", dest_ip=address, verdict="allow")
    assert heard


def test_a_source_prefix_tells_hosts_on_one_vlan_apart(appliance, cabling, target):
    *_, inside_prefix, outside_prefix = cabling.stations
    with inside_prefix.connect(target.ipv4, 7) as connection:
        assert connection.recv(100).decode() == UPLINK_IPV4
    appliance.events.wait(sandbox="rack", src_ip="192.168.127.66", verdict="allow")
    outside_prefix.connect(target.ipv4, 80).close()
    appliance.events.wait(sandbox="strangers", src_ip="192.168.127.130", verdict="decoy")


def test_a_second_tag_hops_nowhere(appliance, cabling, target, lab):
    stranger = cabling.stations[2]
    header = bytes.fromhex("ffffffffffff 020000000007 8100 001e 8100 000a 0800")
    with listening_on_uplink(lab) as heard, \
            stranger.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.sendto(header + bytes(60), ("eth0", 0))
        appliance.events.wait(sandbox="strangers", reason="unexpected_vlan")
    # The end of an earlier test's connection may still be on its way.
    assert not [packet for packet in heard if packet[9] != socket.IPPROTO_TCP]


def test_iperf3_passes_through_the_nat(appliance, cabling, target, world):
    size = scale(4, 200) << 20
    for port, address in enumerate(target.addresses, 5201):
        with world.spawn("iperf3", "-s", "-B", address, "-p", port) as server:
            server.wait_until(lambda: world.listening(port), "iperf3 to listen")
            for direction in ([], ["-R"]):
                wait_until(lambda: world.listening(port), "iperf3 to listen again")
                result = cabling.stations[0].run("iperf3", "-c", address, "-p", port, "-J",
                                                 "-n", size, "-w", "256K", *direction, timeout=200)
                assert result.json()["end"]["sum_received"]["bytes"] > size / 2


def test_icmp_and_the_mtu(appliance, cabling, target):
    wide = cabling.stations[0]
    options = ((socket.IPPROTO_IP, IP_MTU), (socket.IPPROTO_IPV6, IPV6_MTU))
    for address, mtu_option in zip(target.addresses, options):
        wide.run("ping", "-c1", "-W10", address)
        assert "exceeded" in wide.run("ping", "-c1", "-W10", "-t1", address, check=False).stdout

        with wide.connect(address, 9, udp=True) as closed, pytest.raises(ConnectionRefusedError):
            closed.send(b"anybody?")
            closed.recv(100)

        if appliance.kind == "net_af_packet" and address == target.ipv4:
            continue  # this driver has the kernel join IPv4 fragments, and then cuts them short
        with wide.connect(address, 7, udp=True) as echo:
            for size in (20000, 1):
                echo.send(bytes(size))
                assert len(echo.recv(65535)) == size
            echo.send(bytes(1420))
            with pytest.raises(OSError) as too_big:
                echo.recv(65535)
            assert too_big.value.errno == errno.EMSGSIZE
            assert echo.getsockopt(*mtu_option) == UPLINK_MTU
            echo.send(bytes(1420))
            assert len(echo.recv(65535)) == 1420


def test_nothing_unsolicited_comes_in(appliance, cabling, target, world):
    wide = cabling.stations[0]
    for family, address, other in ((socket.AF_INET, target.ipv4, NEXT_HOP_IPV4),
                                   (socket.AF_INET6, target.ipv6, NEXT_HOP_IPV6)):
        with world.socket(family, socket.SOCK_DGRAM) as server, \
                world.socket(family, socket.SOCK_DGRAM) as other_port, \
                world.socket(family, socket.SOCK_DGRAM) as other_host, \
                wide.socket(family, socket.SOCK_DGRAM) as client:
            server.bind((address, 8000))
            other_port.bind((address, 8001))
            other_host.bind((other, 8000))
            client.sendto(b"hello", (address, 8000))
            mapping = server.recvfrom(100)[1]
            other_port.sendto(b"unsolicited", mapping)
            other_host.sendto(b"unsolicited", mapping)
            server.sendto(b"answer", mapping)
            assert client.recv(100) == b"answer"


def test_a_namespace_sandbox_uses_the_uplink_with_large_frames(appliance, world):
    host = world.add_host()
    body = bytes(range(256)) * scale(8000, 400000)

    def echo_length(connection):
        connection.sendall(body if connection.makefile("rb").read() == body else b"damaged")

    world.listen(host, 80, echo_length)
    box = appliance.sandbox(f"allow = ({allowing(*host.addresses)});")
    for address in host.addresses:
        with box.connect(address, 80) as connection:
            connection.sendall(body)
            connection.shutdown(socket.SHUT_WR)
            assert connection.makefile("rb").read() == body
    box.detach()
    assert len(box.events(flow__state="closed", flow__bytes_toclient=lambda n: n > len(body))) == 2
