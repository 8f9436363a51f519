# SPDX-License-Identifier: BSD-3-Clause
"""Builds packets and capture files, byte for byte the same on every run."""

import struct
import sys
from ipaddress import ip_address

TCP, UDP = 6, 17
FIN, SYN, RST, PUSH, ACK = 1, 2, 4, 8, 16
CLIENT = {4: "192.168.127.2", 6: "fd5a:11::2"}
RESOLVER = "192.168.127.1"
START = 1_700_000_000_000_000  # microseconds


def checksum(data: bytes) -> bytes:
    remainder = int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xffff
    return struct.pack("!H", -remainder % 0xffff)


def sized(width: int, data: bytes) -> bytes:
    return len(data).to_bytes(width, "big") + data


def ip(source: str, dest: str, proto: int, payload: bytes,
       fragment: tuple[int, int, bool] | None = None) -> bytes:
    """A fragment is its datagram's id, its offset in bytes, and whether more follow."""
    addresses = ip_address(source).packed + ip_address(dest).packed
    number, offset, more = fragment or (0, 0, False)
    if len(addresses) == 32:
        if fragment:
            proto, payload = 44, struct.pack("!BxHI", proto, offset | more, number) + payload
        return struct.pack("!IHBB", 6 << 28, len(payload), proto, 64) + addresses + payload
    start = struct.pack("!BxHHHBB", 0x45, 20 + len(payload), number, more << 13 | offset // 8, 64,
                        proto)
    return start + checksum(start + addresses) + addresses + payload


def _summed(source: str, dest: str, proto: int, before: bytes, after: bytes) -> bytes:
    pseudo = ip_address(source).packed + ip_address(dest).packed
    pseudo += struct.pack("!HH", proto, len(before) + 2 + len(after))
    return before + checksum(pseudo + before + after) + after


def udp(source: str, dest: str, ports: tuple[int, int], data: bytes) -> bytes:
    return _summed(source, dest, UDP, struct.pack("!HHH", *ports, 8 + len(data)), data)


def ethernet(packet: bytes, vlans: tuple[int, ...] = ()) -> bytes:
    tags = b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans)
    kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
    return bytes.fromhex("020000000001 020000000002") + tags + kind + packet


def dns_name(name: str) -> bytes:
    return b"".join(sized(1, label.encode()) for label in name.split(".")) + b"\0"


def dns_query(name: str, kind: int = 1) -> bytes:
    return struct.pack("!HHH6x", 7, 0x0100, 1) + dns_name(name) + struct.pack("!HH", kind, 1)


def dns_answer(name: str, kind: int, answers: tuple[str, ...]) -> bytes:
    """An answer that ends with a dot is a CNAME, to which the later ones belong."""
    message = struct.pack("!HHHH4x", 7, 0x8180, 1, len(answers)) + dns_query(name, kind)[12:]
    for answer in answers:
        alias = answer.endswith(".")
        data = dns_name(answer[:-1]) if alias else ip_address(answer).packed
        message += dns_name(name) + struct.pack("!HHI", 5 if alias else kind, 1, 60)
        message += sized(2, data)
        name = answer[:-1] if alias else name
    return message


def hello(name: str | None, size: int = 0, ech: bool = False) -> bytes:
    """A ClientHello as a handshake message, padded to `size` bytes."""
    def extension(kind: int, data: bytes) -> bytes:
        return struct.pack("!H", kind) + sized(2, data)

    start = b"\x03\x03" + bytes(range(32)) + b"\0" + sized(2, b"\x13\x01\xc0\x2f") + b"\x01\0"
    rest = extension(43, b"\x02\x03\x04") + extension(16, sized(2, sized(1, b"http/1.1")))
    if ech:
        rest += extension(0xfe0d, b"\0\0\x01\0\x01\0" + sized(2, bytes(32)) + sized(2, bytes(64)))
    if name:
        rest += extension(0, sized(2, b"\0" + sized(2, name.encode())))
    padding = extension(21, bytes(max(0, size - len(start) - len(rest) - 10)))
    return b"\x01" + sized(3, start + sized(2, padding + rest))


def records(message: bytes, most: int = 16384, kind: int = 22) -> bytes:
    return b"".join(bytes([kind, 3, 3]) + sized(2, message[at:at + most])
                    for at in range(0, len(message), most))


def request(method: str, host: str, path: str = "/", body: bytes = b"") -> bytes:
    length = f"Content-Length: {len(body)}\r\n" if body else ""
    return f"{method} {path} HTTP/1.1\r\nHost: {host}\r\n{length}\r\n".encode() + body


def pcap(frames: list[bytes], link_type: int = 1, order: str = "<", nanoseconds: bool = False,
         snap: int = 262144) -> bytes:
    """The frames, a millisecond apart."""
    parts = [struct.pack(order + "IHH8xII", 0xa1b23c4d if nanoseconds else 0xa1b2c3d4, 2, 4, snap,
                         link_type)]
    for number, frame in enumerate(frames):
        seconds, fraction = divmod(START + 1000 * number, 1_000_000)
        parts += [struct.pack(order + "IIII", seconds, fraction * (1000 if nanoseconds else 1),
                              len(frame[:snap]), len(frame)), frame[:snap]]
    return b"".join(parts)


class Connection:
    """A TCP connection from the sandbox. It adds its packets to a story."""

    def __init__(self, story: "Story", server: str, port: int) -> None:
        self.story = story
        self.hosts = (CLIENT[ip_address(server).version], server)
        self.ports = (story.new_port(), port)
        self.next = [0xffffff00, 5000]  # the client's numbers soon wrap round

    def segment(self, side: int, flags: int, data: bytes = b"") -> bytes:
        """The next segment of the client (0) or the server (1), with no IP header."""
        acknowledged = self.next[1 - side] if flags & ACK else 0
        start = struct.pack("!HHIIBBH", self.ports[side], self.ports[1 - side],
                            self.next[side] % 2**32, acknowledged % 2**32, 5 << 4, flags, 65535)
        self.next[side] += len(data) + bool(flags & (SYN | FIN))
        return _summed(self.hosts[side], self.hosts[1 - side], TCP, start, b"\0\0" + data)

    def packet(self, side: int, flags: int, data: bytes = b"") -> bytes:
        return ip(self.hosts[side], self.hosts[1 - side], TCP, self.segment(side, flags, data))

    def cut(self, side: int, data: bytes, most: int = 1448) -> list[bytes]:
        return [self.packet(side, ACK | PUSH, data[at:at + most])
                for at in range(0, len(data), most)]

    def exchange(self, sent: bytes, reply: bytes = b"") -> "Connection":
        self.story.packets += self.cut(0, sent) + self.cut(1, reply)
        return self

    def http(self, method: str, host: str, path: str = "/", body: bytes = b"") -> "Connection":
        return self.exchange(request(method, host, path, body),
                             b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    def tls(self, name: str | None, ech: bool = False) -> "Connection":
        return self.exchange(records(hello(name, ech=ech)), records(bytes(200), kind=23))

    def close(self) -> None:
        self.story.packets += [self.packet(0, FIN | ACK), self.packet(1, FIN | ACK),
                               self.packet(0, ACK)]


class Story:
    """What one sandbox and its servers say to each other, as IP packets."""

    def __init__(self) -> None:
        self.packets: list[bytes] = []
        self.connections = 0

    def new_port(self) -> int:
        self.connections += 1
        return 32768 + self.connections % 28000

    def datagram(self, server: str, port: int, sent: bytes, reply: bytes = b"") -> None:
        client, own = CLIENT[ip_address(server).version], self.new_port()
        self.packets.append(ip(client, server, UDP, udp(client, server, (own, port), sent)))
        if reply:
            self.packets.append(ip(server, client, UDP, udp(server, client, (port, own), reply)))

    def resolve(self, name: str, *answers: str) -> None:
        kind = 16 if not answers else 28 if ":" in answers[-1] else 1
        self.datagram(RESOLVER, 53, dns_query(name, kind), dns_answer(name, kind, answers))

    def connect(self, server: str, port: int) -> Connection:
        made = Connection(self, server, port)
        self.packets += [made.packet(0, SYN), made.packet(1, SYN | ACK), made.packet(0, ACK)]
        return made

    def knock(self, server: str, port: int) -> None:
        """A connection that is refused."""
        made = Connection(self, server, port)
        self.packets += [made.packet(0, SYN), made.packet(1, RST | ACK)]

    def capture(self) -> bytes:
        return pcap([ethernet(packet) for packet in self.packets])

    def write(self) -> None:
        sys.stdout.buffer.write(self.capture())
