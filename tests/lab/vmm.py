# SPDX-License-Identifier: BSD-3-Clause
"""The least of a vhost-user front end: its guest sends frames, and never takes one."""

import mmap
import os
import socket
import struct

from lab import wait_until
from lab.sandbox import GATEWAY_MAC
from lab.settings import PATIENCE

GET_FEATURES, SET_FEATURES, SET_OWNER, SET_MEM_TABLE = 1, 2, 3, 5
SET_VRING_NUM, SET_VRING_ADDR, SET_VRING_BASE, SET_VRING_KICK, SET_VRING_CALL = 8, 9, 10, 12, 13
VIRTIO_VERSION_1 = 1 << 32
SLOTS, SLOT_BYTES, HEADER_BYTES, NET_HEADER_BYTES = 256, 2048, 12, 12

# Offsets in the guest's memory. The other rings have the same layout, each RING_BYTES higher.
DESCRIPTORS, AVAILABLE, USED, RING_BYTES = 0, 0x1000, 0x2000, 0x4000
BUFFERS = 3 * RING_BYTES
MEMORY_BYTES, MAPPED_AT = 4 << 20, 1 << 30


def message(request, body=b""):
    return struct.pack("<III", request, 1, len(body)) + body


class Vmm:
    ipv4, mac = "192.168.127.2", "02:00:00:00:00:02"

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.memory_file = os.memfd_create("guest")
        os.ftruncate(self.memory_file, MEMORY_BYTES)
        self._memory = mmap.mmap(self.memory_file, MEMORY_BYTES)
        self._bells = [os.eventfd(0, os.EFD_NONBLOCK) for _ in range(6)]
        self._offered = 0

    def _tell(self, request, layout="", *values, fds=()):
        socket.send_fds(self.socket, [message(request, struct.pack(f"<{layout}", *values))], fds)

    def start(self, pair=0):
        """It sends on that pair of queues. The first pair must exist in any case."""
        self._tell(SET_OWNER)
        self._tell(SET_FEATURES, "Q", VIRTIO_VERSION_1)
        self._tell(SET_MEM_TABLE, "5Q", 1, 0, MEMORY_BYTES, MAPPED_AT, 0, fds=[self.memory_file])
        for ring, place in {0: 1, 1: 2, 2 * pair + 1: 0}.items():
            at = MAPPED_AT + place * RING_BYTES
            self._tell(SET_VRING_NUM, "II", ring, SLOTS)
            self._tell(SET_VRING_BASE, "II", ring, 0)
            self._tell(SET_VRING_ADDR, "II4Q", ring, 0, at + DESCRIPTORS, at + USED,
                       at + AVAILABLE, 0)
            self._tell(SET_VRING_CALL, "Q", ring, fds=[self._bells[3 + place]])
            self._tell(SET_VRING_KICK, "Q", ring, fds=[self._bells[place]])
        self._tell(GET_FEATURES)
        assert len(self.socket.recv(20, socket.MSG_WAITALL)) == 20
        return self

    def offer(self, packets, claimed_size=0):
        """Puts up to SLOTS packets, as frames.Wire builds them, into the empty ring."""
        head = bytes(NET_HEADER_BYTES) + bytes.fromhex((GATEWAY_MAC + self.mac).replace(":", ""))
        for kind, packet in packets:
            slot, frame = self._offered % SLOTS, head + struct.pack("!H", kind) + packet
            at = BUFFERS + slot * SLOT_BYTES
            self._memory[at:at + len(frame)] = frame
            struct.pack_into("<QIHH", self._memory, DESCRIPTORS + 16 * slot, at,
                             claimed_size or len(frame), 0, 0)
            struct.pack_into("<H", self._memory, AVAILABLE + 4 + 2 * slot, slot)
            self._offered = (self._offered + 1) % 65536
        # One store: pack_into() would clear the index first, under the reader's eyes.
        with memoryview(self._memory) as memory, memory.cast("H") as words:
            words[AVAILABLE // 2 + 1] = self._offered
        self.kick()

    def kick(self):
        os.eventfd_write(self._bells[0], 1)

    def send(self, packets, claimed_size=0):
        self.offer(packets, claimed_size)
        wait_until(lambda: struct.unpack_from("<H", self._memory, USED + 2)[0] == self._offered,
                   "the gateway to empty the ring")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        self._memory.close()
        for fd in (self.memory_file, *self._bells):
            os.close(fd)
