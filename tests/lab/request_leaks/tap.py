# SPDX-License-Identifier: BSD-3-Clause
"""Hears every connection and look-up that enters the world, with the kernel's time of arrival."""

import contextlib
import ctypes
import socket
import struct
from typing import NamedTuple

from lab.appliance import ALL_PROTOCOLS
from lab.world import DNS_IPV4

SO_ATTACH_FILTER, SO_RCVBUFFORCE, SO_TIMESTAMPNS = 26, 33, 35
SOL_PACKET, PACKET_STATISTICS = 263, 6
LOAD_BYTE, SHIFT_RIGHT, JUMP, IF_EQUAL, IF_ANY_BIT, RETURN = 0x30, 0x74, 0x05, 0x15, 0x45, 0x06
# Classic BPF, which keeps UDP and each TCP segment with SYN. Servers report the rest of TCP, and
# test_leaks.py judges other protocols. A row is an operation, two jumps and an operand.
FILTER = [
    (LOAD_BYTE, 0, 0, 0), (SHIFT_RIGHT, 0, 0, 4), (IF_EQUAL, 0, 5, 4),
    (LOAD_BYTE, 0, 0, 9), (IF_EQUAL, 9, 0, socket.IPPROTO_UDP),
    (IF_EQUAL, 0, 9, socket.IPPROTO_TCP), (LOAD_BYTE, 0, 0, 20 + 13), (JUMP, 0, 0, 5),
    (IF_EQUAL, 0, 6, 6),
    (LOAD_BYTE, 0, 0, 6), (IF_EQUAL, 3, 0, socket.IPPROTO_UDP),
    (IF_EQUAL, 0, 3, socket.IPPROTO_TCP), (LOAD_BYTE, 0, 0, 40 + 13),
    (IF_ANY_BIT, 0, 1, 0x02), (RETURN, 0, 0, 2048), (RETURN, 0, 0, 0),
]


class Arrival(NamedTuple):
    time: int
    address: str
    port: int
    peer: int
    name: str  # of a look-up; None for a connection


def asked_name(query):
    labels, at = [], 12
    while size := query[at]:
        labels.append(query[at + 1:at + 1 + size].decode("latin-1"))
        at += 1 + size
    return ".".join(labels).lower()


def parse(packet, time):
    if packet[0] >> 4 == 4:
        protocol, address, rest = packet[9], socket.inet_ntoa(packet[16:20]), packet[20:]
    else:
        protocol, rest = packet[6], packet[40:]
        address = socket.inet_ntop(socket.AF_INET6, packet[24:40])
    peer, port = struct.unpack_from("!HH", rest)
    if protocol == socket.IPPROTO_TCP:
        return Arrival(time, address, port, peer, None)
    assert (address, port) == (DNS_IPV4, 53), f"no rule allows UDP, and this left: {packet}"
    return Arrival(time, address, port, peer, asked_name(rest[8:]))


class Tap:
    def __init__(self, world):
        self.socket = world.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in FILTER))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                               struct.pack("HP", len(FILTER), ctypes.addressof(program)))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.socket.bind(("host0", ALL_PROTOCOLS))
        self.socket.setblocking(False)

    def read(self):
        arrivals = []
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, [(_, _, stamp)], _, (_, _, direction, *_) = self.socket.recvmsg(2048, 64)
                if direction != socket.PACKET_OUTGOING:
                    seconds, nanoseconds = struct.unpack("ll", stamp)
                    arrivals.append(parse(packet, seconds * 10**9 + nanoseconds))
        _, missed = struct.unpack("II", self.socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert not missed
        return arrivals

    def close(self):
        self.socket.close()
