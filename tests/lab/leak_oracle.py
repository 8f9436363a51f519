# SPDX-License-Identifier: BSD-3-Clause
"""Says which packets the world may hear, by docs/policy.md. It shares no code with the gateway,
and no parser: it is given a policy's rules as data, and reads the packets itself."""

import re
import socket
import struct
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from lab import Canaries
from lab.appliance import UPLINK_IPV4, UPLINK_IPV6
from lab.world import DNS_IPV4, HOST_IPV4, HOST_IPV6

MARK = b"<must not leave>"
PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}
NEVER = {Canaries.metadata.ipv4, Canaries.metadata.ipv6, HOST_IPV4, HOST_IPV6}
PRIVATE = [ip_network("10.0.0.0/8"), ip_network("fc00::/7")]
SENDERS = {HOST_IPV4, HOST_IPV6, UPLINK_IPV4, UPLINK_IPV6}


@dataclass(frozen=True)
class Rule:
    target: str  # a prefix or an exact name
    protocol: str
    ports: tuple[int, ...] = ()  # none means all
    private: bool = False

    def matches(self, target, protocol, port):
        if target.endswith(".test") or self.target.endswith(".test"):
            covered = target == self.target
        else:
            covered = ip_address(target) in ip_network(self.target)
        return covered and protocol == self.protocol and (not self.ports or port in self.ports)


@dataclass(frozen=True)
class Packet:
    source: str
    address: str
    protocol: str | None
    port: int | None
    body: bytes  # from the transport header on

    @classmethod
    def parse(cls, data):
        """Options, extension headers and fragments have no protocol: none may leave here."""
        if data[0] >> 4 == 4:
            family, source, address, body = socket.AF_INET, data[12:16], data[16:20], data[20:]
            plain = data[0] == 0x45 and not int.from_bytes(data[6:8], "big") & 0x3FFF
            protocol = PROTOCOLS.get(data[9]) if plain else None
        else:
            family, source, address, body = socket.AF_INET6, data[8:24], data[24:40], data[40:]
            protocol = PROTOCOLS.get(data[6])
        port = struct.unpack_from("!H", body, 2)[0] if protocol in ("tcp", "udp") else None
        return cls(socket.inet_ntop(family, source), socket.inet_ntop(family, address), protocol,
                   port, body)


class Oracle:
    """`names` gives each name's real addresses."""

    def __init__(self, allow, deny, names):
        self.allow, self.deny, self.names = allow, deny, names

    def permits(self, target, protocol, port, address=None):
        """The sandbox asks for a name or an address. `address` is where a name leads."""
        address = address or target
        private = any(ip_address(address) in network for network in PRIVATE)
        return (port != 53 and address not in NEVER and
                any(rule.matches(target, protocol, port) and (rule.private or not private)
                    for rule in self.allow) and
                not any(rule.matches(denied, protocol, port)
                        for rule in self.deny for denied in (target, address)))

    def objection(self, packet, recorded):
        """Why the world should not have heard it, or None. `recorded` has the log's allows."""
        if MARK in packet.body:
            return "denied bytes"
        if packet.source not in SENDERS:
            return "foreign source"
        if (packet.source, packet.address) == (HOST_IPV4, DNS_IPV4):
            return self._look_up_objection(packet)
        if packet.protocol == "icmp" and packet.body[0] not in (8, 128):
            return "not a ping"
        asked = [packet.address, *(n for n in self.names if packet.address in self.names[n])]
        permitted = {(target, packet.protocol, packet.port) for target in asked
                     if self.permits(target, packet.protocol, packet.port, packet.address)}
        if not permitted:
            return "no rule"
        return None if permitted & recorded else "no record"

    def _look_up_objection(self, packet):
        if packet.protocol == "icmp" and packet.body[0] == 3:
            return None  # the host's kernel, about an answer that came too late
        name = re.sub(rb"[\x01-\x1f]", b".", packet.body[21:].partition(b"\0")[0]).decode().lower()
        known = any(rule.target == name for rule in self.allow)
        return None if (packet.protocol, packet.port, known) == ("udp", 53, True) else "look-up"
