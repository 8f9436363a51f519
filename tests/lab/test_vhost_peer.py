# SPDX-License-Identifier: BSD-3-Clause
"""A vhost-user peer that misbehaves harms only its own guest."""

import contextlib
import mmap
import os
import socket
import struct

import pytest

from lab import wait_until

GET_FEATURES, SET_FEATURES, SET_MEM_TABLE = 1, 2, 5
SET_VRING_NUM, SET_VRING_ADDR, SET_VRING_BASE, SET_VRING_KICK, SET_VRING_CALL = 8, 9, 10, 12, 13
MEMORY, BASE, RING_SIZE = 8 << 20, 1 << 32, 256
TRANSMIT, AVAILABLE, USED = 0x10000, 0x2000, 0x4000
ALLOW = 'allow = ({ hosts = ["ok.test"]; });'


class Peer:
    def __init__(self, gateway, path):
        self.port = gateway.attach("--vhost-user", path)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(str(path))

    def send(self, request, body=b"", *fds):
        socket.send_fds(self.socket, [struct.pack("<III", request, 1, len(body)) + body], fds)

    def start_device(self):
        self.file = os.memfd_create("guest")
        os.ftruncate(self.file, MEMORY)
        self.memory = mmap.mmap(self.file, MEMORY)
        self.send(SET_FEATURES, struct.pack("<Q", 1 << 32))
        self.send(SET_MEM_TABLE, struct.pack("<IIQQQQ", 1, 0, 0, MEMORY, BASE, 0), self.file)
        for ring in (0, 1):
            at = BASE + ring * TRANSMIT
            self.kick = os.eventfd(0)
            self.send(SET_VRING_NUM, struct.pack("<II", ring, RING_SIZE))
            self.send(SET_VRING_BASE, struct.pack("<II", ring, 0))
            self.send(SET_VRING_ADDR,
                      struct.pack("<IIQQQQ", ring, 0, at, at + USED, at + AVAILABLE, 0))
            self.send(SET_VRING_CALL, struct.pack("<Q", ring), os.eventfd(0))
            self.send(SET_VRING_KICK, struct.pack("<Q", ring), self.kick)
        self.send(GET_FEATURES)
        assert len(self.socket.recv(20, socket.MSG_WAITALL)) == 20

    def transmit_a_ringful(self, size):
        for i in range(RING_SIZE):
            struct.pack_into("<QIHH", self.memory, TRANSMIT + 16 * i, 1 << 20, size, 0, 0)
            struct.pack_into("<H", self.memory, TRANSMIT + AVAILABLE + 4 + 2 * i, i)
        struct.pack_into("<H", self.memory, TRANSMIT + AVAILABLE + 2, RING_SIZE)
        os.eventfd_write(self.kick, 1)
        used = TRANSMIT + USED + 2
        wait_until(lambda: struct.unpack_from("<H", self.memory, used)[0] == RING_SIZE,
                   "the gateway to take every frame")


@pytest.fixture
def peer(gateway, folder, sandbox, web):
    """The lab fails any test in which the fast path dies; here a neighbour must work on, too."""
    neighbour = sandbox(ALLOW)
    made = Peer(gateway, folder / "vhost")
    yield made
    assert neighbour.curl("https://ok.test/").stdout == web.PAGE
    made.socket.close()


@pytest.mark.parametrize("request_and_body", [(28, b""), (31, struct.pack("<QQHH4x", 0, 0, 1, 8)),
                                              (GET_FEATURES, bytes(2000))],
                         ids=["post-copy", "in-flight", "too long"])
def test_a_request_that_was_never_offered_ends_the_connection(peer, request_and_body):
    peer.send(*request_and_body)
    with contextlib.suppress(ConnectionResetError):
        assert peer.socket.recv(100) == b""


def test_memory_that_shrinks(peer):
    peer.start_device()
    peer.transmit_a_ringful(100)
    peer.port.wait_event(reason="not_for_gateway")
    os.ftruncate(peer.file, 0)
    os.eventfd_write(peer.kick, 1)


def test_frames_of_megabytes(peer):
    peer.start_device()
    peer.transmit_a_ringful(1_900_000)
    peer.port.wait_event(reason="packet_truncated")
