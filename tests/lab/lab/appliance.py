# SPDX-License-Identifier: BSD-3-Clause
"""The cabling of an appliance: hosts on a VLAN switch, a trunk, and an uplink to the world.

    hosts --TAP-- vde_switch --TAP inside0-- gateway --veth uplink0-- world
"""

import contextlib
import socket
import subprocess
from collections.abc import Iterator

from . import dns
from .isolation import new_folder
from .lab import Lab
from .namespace import Namespace, connect
from .process import wait_until
from .sandbox import GATEWAY_IPV4, GATEWAY_IPV6

UPLINK_IPV4, UPLINK_IPV6 = "192.0.2.130", "2001:db8:5::130"
NEXT_HOP_IPV4, NEXT_HOP_IPV6 = "192.0.2.129", "2001:db8:5::1"
ALL_PROTOCOLS = 3


def uplink_config(port: str, mtu: int = 1500) -> str:
    return f"""uplink = {{ {port}; mtu = {mtu};
        ipv4 = "{UPLINK_IPV4}/28"; gateway4 = "{NEXT_HOP_IPV4}";
        ipv6 = "{UPLINK_IPV6}/64"; gateway6 = "{NEXT_HOP_IPV6}"; }};\n"""


def add_uplink(lab: Lab, mtu: int = 1500) -> None:
    """uplink0 on the host, with no address, and its peer edge0 in the world."""
    lab.host.link("uplink0", lab.world, "edge0")
    lab.host.sysctl("net.ipv6.conf.uplink0.disable_ipv6", 1)
    lab.host.ip(f"link set uplink0 mtu {mtu}")
    lab.world.ip(f"link set edge0 mtu {mtu}", f"address add {NEXT_HOP_IPV4}/28 dev edge0",
                 f"address add {NEXT_HOP_IPV6}/64 dev edge0 nodad")


@contextlib.contextmanager
def listening_on_uplink(lab: Lab) -> Iterator[list[bytes]]:
    """Afterwards the list holds the IP packets that entered the world, but for IPv6's upkeep."""
    heard: list[bytes] = []
    with lab.world.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
        tap.bind(("edge0", ALL_PROTOCOLS))
        yield heard
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, (_, protocol, kind, *_) = tap.recvfrom(70000)
                upkeep = protocol == 0x0806 or (protocol == 0x86dd and packet[6] == 58 and
                                                packet[40] in (135, 136))
                if kind != socket.PACKET_OUTGOING and not upkeep:
                    heard.append(packet)


class Station(Namespace):
    """A host on an access port. Those on different VLANs may have the same addresses."""

    def plug(self, host: Namespace, tap: str, number: int) -> None:
        host.ip(f"link set {tap} netns {self.path}")
        self.ip(f"link set {tap} name eth0", "link set lo up", "link set eth0 up",
                f"address add 192.168.127.{number}/24 dev eth0",
                f"address add fd5a:11::{number}/64 dev eth0 nodad",
                f"route add default via {GATEWAY_IPV4}", f"route add default via {GATEWAY_IPV6}")
        self.resolv_conf.write_text(f"nameserver {GATEWAY_IPV4}\n")

    def resolve(self, name: str) -> str:
        return dns.resolve(self, GATEWAY_IPV4, name, False)

    def connect(self, address: str, port: int, udp: bool = False) -> socket.socket:
        return connect(self, address, port, socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)


class Switch:
    """`stations` are on the given VLANs, with the given host numbers; inside0 is the trunk."""

    def __init__(self, host: Namespace, *stations: tuple[int, int]) -> None:
        folder = new_folder("switch")
        taps = ["inside0", *(f"access{i}" for i in range(len(stations)))]
        script = [f"vlan/create {vlan}\nvlan/addport {vlan} 1"
                  for vlan in {vlan for vlan, _ in stations}]
        script += [f"port/setvlan {port} {vlan}" for port, (vlan, _) in enumerate(stations, 2)]
        (folder / "setup").write_text("\n".join(script) + "\n")
        self.process = host.spawn("vde_switch", "--sock", folder / "control",
                                  "--rcfile", folder / "setup",
                                  *(word for tap in taps for word in ("--tap", tap)),
                                  stdin=subprocess.PIPE)  # it ends with its input
        wait_until(lambda: all(tap in host.ip("link show") for tap in taps), "the switch's ports")
        host.sysctl("net.ipv6.conf.inside0.disable_ipv6", 1)
        host.ip("link set inside0 up")
        self.stations = [Station("station") for _ in stations]
        for station, tap, (_, number) in zip(self.stations, taps[1:], stations):
            station.plug(host, tap, number)
