# SPDX-License-Identifier: BSD-3-Clause
"""Builds Ethernet frames by hand, right or wrong, and sends them from a sandbox."""

import ipaddress
import socket
import struct

from lab.sandbox import GATEWAY_MAC

IPV4, ARP, VLAN, IPV6 = 0x0800, 0x0806, 0x8100, 0x86DD
ICMP, IP_IN_IP, TCP, UDP, IPV6_IN_IP = 1, 4, 6, 17, 41
ROUTING, FRAGMENT, GRE, ICMPV6, SCTP = 43, 44, 47, 58, 132
FIN, SYN, RST, ACK = 1, 2, 4, 16


def packed(address):
    return ipaddress.ip_address(address).packed


def checksum(data):
    total = int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xFFFF
    return struct.pack("!H", 0xFFFF - total)


class Wire:
    """Frames from the sandbox to one address. The builders return (EtherType, bytes)."""

    def __init__(self, box, destination, source=None):
        self.v6 = ":" in destination
        self.source = packed(source or (box.ipv6 if self.v6 else box.ipv4))
        self.destination = packed(destination)
        self._box = box

    def send(self, *packets):
        head = bytes.fromhex((GATEWAY_MAC + self._box.mac).replace(":", ""))
        with self._box.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            raw.bind(("eth0", 0))
            for kind, packet in packets:
                raw.send(head + struct.pack("!H", kind) + packet)

    def ip(self, proto, payload, *, length=None, options=b"", identity=0, fragment=0):
        if self.v6:
            length = len(payload) if length is None else length
            head = struct.pack("!IHBB", 6 << 28, length, proto, 64)
            return IPV6, head + self.source + self.destination + payload
        size = 20 + len(options)
        length = size + len(payload) if length is None else length
        start = struct.pack("!BBHHHBB", 0x40 | size // 4, 0, length, identity, fragment, 64, proto)
        end = self.source + self.destination + options
        return IPV4, start + checksum(start + end) + end + payload

    def fragment(self, proto, data, offset, more, identity):
        if self.v6:
            return self.ip(FRAGMENT, struct.pack("!BBHI", proto, 0, offset | more, identity) + data)
        return self.ip(proto, data, identity=identity, fragment=more << 13 | offset // 8)

    def fragments(self, proto, payload, size, identity=1):
        return [self.fragment(proto, payload[at:at + size], at, at + size < len(payload), identity)
                for at in range(0, len(payload), size)]

    def _summed(self, proto, before, after):
        size = len(before) + 2 + len(after)
        pseudo = self.source + self.destination + struct.pack("!HH", proto, size)
        return before + checksum(pseudo + before + after) + after

    def udp(self, port, data, source_port=40000):
        return self._summed(UDP, struct.pack("!HHH", source_port, port, 8 + len(data)), data)

    def tcp(self, port, flags, data=b"", source_port=40000, words=5):
        head = struct.pack("!HHIIBBH", source_port, port, 1, 0, words << 4, flags, 65535)
        return self._summed(TCP, head, b"\0\0" + data)

    def echo(self):
        rest = b"\0\1\0\1ping"
        if self.v6:
            return self.ip(ICMPV6, self._summed(ICMPV6, b"\x80\0", rest))
        return self.ip(ICMP, b"\x08\0" + checksum(b"\x08\0" + rest) + rest)
