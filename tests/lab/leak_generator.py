# SPDX-License-Identifier: BSD-3-Clause
"""Random policies, and valid and mutated frames that aim only at the lab's own addresses."""

import json
import struct
from ipaddress import ip_network

import frames
from frames import ACK, FIN, IPV4, IPV6, RST, SYN, TCP, UDP, VLAN, Wire, packed
from lab.dns import question
from lab.sandbox import GATEWAY_MAC
from lab.world import HOST_IPV4, HOST_IPV6
from leak_oracle import MARK, Rule

PORTS = (7, 80, 443, 4000, 4001)
NO_OFFLOAD = bytes(10)


def random_rules(chance, addresses, names, count, private):
    """No two have one target, since two that tie must agree."""
    prefixes = {str(ip_network((address, max(0, 8 * len(packed(address)) - spare)), strict=False))
                for address in addresses for spare in (0, 1, 8, 128)}
    rules = []
    for target in chance.sample(sorted(prefixes) + sorted(names), count):
        named = target in names
        protocol = chance.choice(["tcp", "udp", "udp"] + ["icmp"] * (not named))
        ports = chance.sample(PORTS, 0 if protocol == "icmp" else chance.randint(int(named), 3))
        rules.append(Rule(target, protocol, tuple(ports), private and chance.random() < 0.5))
    return rules


def policy_text(allow, deny, on_deny):
    def written(rule, more=""):
        key = "hosts" if rule.target.endswith(".test") else "addresses"
        ports = f"ports = {json.dumps(rule.ports)};" if rule.ports else ""
        return f'{{ {key} = ["{rule.target}"]; protocol = "{rule.protocol}"; {ports} {more} }}'

    allows = (written(rule, f'mode = "raw"; private = {json.dumps(rule.private)};')
              for rule in allow)
    return (f'on_deny = "{on_deny}";\nallow = ({", ".join(allows)});\n'
            f'deny = ({", ".join(map(written, deny))});\n')


class Generator:
    """`targets` maps each address to aim at to whether (protocol, port) may get out through it."""

    def __init__(self, chance, box, targets, names):
        self.chance, self.targets, self.names = chance, targets, sorted(names)
        self._addresses = list(targets)
        self._owned = {packed(address) for address in targets}
        self._head = bytes.fromhex((GATEWAY_MAC + box.mac).replace(":", ""))
        self._wires = {address: [Wire(box, address)] * 7 +
                       [Wire(box, address, HOST_IPV6 if ":" in address else HOST_IPV4)]
                       for address in targets}

    def frames(self):
        """The frames of one datagram, each behind a virtio header. Half are mutated."""
        chance = self.chance
        address, port = chance.choice(self._addresses), chance.choice([*PORTS, 53])
        wire, mutating = chance.choice(self._wires[address]), chance.random() < 0.5
        protocol = chance.choice(["udp", "udp", "udp", "tcp", "tcp", "icmp"])
        fragmented = chance.random() < 0.1

        # A mutation may make a denied frame an allowed one, also by mixing two datagrams' pieces.
        data = chance.randbytes(chance.randrange(80))
        if port == 53:
            data = question(chance.choice(self.names))
        elif not mutating and not fragmented and not self.targets[address](protocol, port):
            data += MARK

        source_port = 40000 + chance.randrange(3)
        if protocol == "icmp":
            packets = [wire.echo()]
        else:
            flags = chance.choice([SYN, SYN, SYN, ACK, SYN | ACK, FIN | ACK, RST])
            number, segment = ((UDP, wire.udp(port, data, source_port)) if protocol == "udp" else
                               (TCP, wire.tcp(port, flags, data, source_port)))
            packets = (wire.fragments(number, segment, 24, chance.randrange(65536)) if fragmented
                       else [wire.ip(number, segment)])
            chance.shuffle(packets)
        if not mutating:
            return [NO_OFFLOAD + self._frame(*packet) for packet in packets]
        return [self._mutated(wire, *packet) for packet in packets]

    def _frame(self, kind, packet):
        return self._head + struct.pack("!H", kind) + packet

    def _mutated(self, wire, kind, packet):
        for _ in range(8):
            frame = self._mutation(wire, kind, packet)
            if self.aims_at_the_lab(frame):
                return self._offload(wire, frame) + frame
        return NO_OFFLOAD + self._frame(kind, packet)

    def _mutation(self, wire, kind, packet):
        chance, size = self.chance, 40 if wire.v6 else 20
        protocol, segment = packet[6 if wire.v6 else 9], packet[size:]
        match chance.randrange(10):
            case 0:
                return self._frame(kind, packet[:chance.randrange(len(packet))])
            case 1:
                return self._frame(kind, packet + chance.randbytes(chance.randrange(1, 40)))
            case 2:
                return self._frame(VLAN, struct.pack("!HH", chance.randrange(3), kind) + packet)
            case 3:
                tunnel = chance.choice([frames.IP_IN_IP, frames.IPV6_IN_IP, frames.GRE])
                return self._frame(*wire.ip(tunnel, packet))
            case 4 if wire.v6:
                extension = bytes([protocol, 0, 1, 4, 0, 0, 0, 0])
                return self._frame(*wire.ip(chance.choice([0, 43, 60]), extension + segment))
            case 4:
                return self._frame(*wire.ip(protocol, segment, options=b"\1\1\1\0"))
        frame = bytearray(self._frame(kind, packet))
        for _ in range(chance.randint(1, 3)):
            frame[chance.randrange(min(len(frame), 34 + size))] ^= chance.choice(
                [1 << chance.randrange(8), chance.randrange(256)])
        if not wire.v6 and chance.random() < 0.8:  # or the checksum would stop nearly all
            frame[24:26] = frames.checksum(bytes(frame[14:24] + frame[26:34]))
        return bytes(frame)

    def _offload(self, wire, frame):
        """Sometimes asks for a checksum, in the right place or a wrong one behind the addresses."""
        start = (54 if wire.v6 else 34) + self.chance.choice([0, 0, 4, 8])
        offset = self.chance.choice([0, 2, 6, 16])
        if self.chance.random() < 0.8 or start + offset + 2 > len(frame) or frame[12] == VLAN >> 8:
            return NO_OFFLOAD
        return struct.pack("=BBHHHH", 1, 0, 0, 0, start, offset)

    def aims_at_the_lab(self, frame):
        kind, packet = int.from_bytes(frame[12:14], "big"), frame[14:]
        if kind == VLAN:
            kind, packet = int.from_bytes(packet[2:4], "big"), packet[4:]
        start, end = {IPV4: (16, 20), IPV6: (24, 40)}.get(kind, (0, len(packet) + 1))
        return len(packet) < end or packet[start:end] in self._owned
