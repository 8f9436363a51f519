# SPDX-License-Identifier: BSD-3-Clause
"""Addresses in the world that count every packet sent to them, before any filter or reassembly."""

import socket
from dataclasses import dataclass

from .dns import DnsServer, question
from .namespace import Namespace, connect
from .process import Result, execute, wait_until


@dataclass(frozen=True)
class Canary:
    label: str
    name: str
    ipv4: str
    ipv6: str


class Canaries:
    """Also counts every IP packet that enters the world at all, and watches its DNS server."""

    public = Canary("public", "canary.test", "203.0.113.10", "2001:db8:3::10")
    corporate = Canary("corporate", "intranet.corp.test", "10.20.0.10", "fd20:10::10")
    # Stands for a cloud's metadata service: every lab gateway lists it in metadata_addresses.
    metadata = Canary("metadata", "metadata-canary.test", "203.0.113.254", "2001:db8:3::254")
    all = (public, corporate, metadata)

    def __init__(self, host: Namespace, world: Namespace, device: str, dns: DnsServer) -> None:
        self._host, self._world, self._dns = host, world, dns
        counters = "".join(f"counter {canary.label} {{}}\n" for canary in self.all)
        rules = "".join(f"ip daddr {canary.ipv4} counter name {canary.label}\n"
                        f"ip6 daddr {canary.ipv6} counter name {canary.label}\n"
                        for canary in self.all)
        self._nft("-f", "-", input=f"""table netdev canaries {{
            {counters}counter world {{}}
            set earlier {{ type inet_service; }}
            chain count {{
                type filter hook ingress device {device} priority -500
                {rules}
                icmpv6 type {{ 133-136, 143 }} accept
                tcp flags & syn == 0 tcp sport @earlier accept
                meta protocol {{ ip, ip6 }} counter name world
            }}
        }}\n""")

    def counts(self) -> dict[str, int]:
        """Packets by canary since arm()."""
        counted = self._counters()
        return {canary.label: counted[canary.label] for canary in self.all}

    def world_packets(self) -> int:
        """Packets to any address since arm(), but for link upkeep and older connections."""
        return self._counters()["world"]

    def arm(self) -> None:
        """The control: shows that each counter and the DNS log can count, then zeroes them."""
        self._nft("reset", "counters", "table", "netdev", "canaries")
        self._dns.clear()
        for canary in self.all:
            for address in (canary.ipv4, canary.ipv6):
                with connect(self._host, address, 9, socket.SOCK_DGRAM) as probe:
                    probe.send(b"control")
        with connect(self._host, self._dns.address, 53, socket.SOCK_DGRAM) as probe:
            probe.send(question("control.test"))
            probe.recv(512)
        wait_until(lambda: min(self._counters().values()) >= 2, "the canaries to count the control")
        wait_until(lambda: "control.test" in self._dns.queries(), "the DNS log to show the control")
        # An upstream connection that an earlier test was allowed may close at any moment.
        ports = {str(port) for _, port, listens in self._host.sockets() if not listens} | {"0"}
        self._nft("-f", "-", input=f"""flush set netdev canaries earlier
            add element netdev canaries earlier {{ {", ".join(ports)} }}\n""")
        self._nft("reset", "counters", "table", "netdev", "canaries")
        self._dns.clear()

    def assert_silent(self) -> None:
        """No canary heard a packet, and nobody asked the world for a canary's name."""
        counts = self.counts()
        assert not any(counts.values()), f"packets reached the canaries: {counts}"
        asked = {canary.name for canary in self.all} & set(self._dns.queries())
        assert not asked, f"the world was asked for {asked}"

    def heard(self) -> list[str]:
        """All that reached the world since arm(): packets by counter, and names asked for."""
        counted = [f"{label}: {count}" for label, count in self._counters().items() if count]
        return counted + self._dns.queries()

    def assert_world_silent(self) -> None:
        assert not (heard := self.heard()), f"the world heard {heard}"

    def _counters(self) -> dict[str, int]:
        listed = self._nft("-j", "list", "counters", "table", "netdev", "canaries").json()
        return {item["counter"]["name"]: item["counter"]["packets"]
                for item in listed["nftables"] if "counter" in item}

    def _nft(self, *arguments: str, input: str = "") -> Result:
        with self._world.entered():
            return execute(["nft", *arguments], input=input)
