# SPDX-License-Identifier: BSD-3-Clause
"""Stands in for an inspector that was taken over: it stops a real one, and uses its descriptors."""

import contextlib
import ctypes
import fcntl
import hashlib
import itertools
import json
import os
import select
import signal
import socket
import stat
import struct
import termios
from pathlib import Path

from control_tools import frozen, state_of
from lab import wait_until

PORT = 4000
INSPECTOR_STARTED = 3
CONNECTED, DENIED, FAILED = 1, 2, 3
CONTROL_CHANNEL = 3
PIDFD_GETFD = 438


class Request(ctypes.Structure):
    """As in base/ipc/dial_wire.h."""
    _fields_ = [("serial", ctypes.c_uint64), ("sandbox", ctypes.c_uint64),
                ("policy_digest", ctypes.c_uint8 * 32), ("site_digest", ctypes.c_uint8 * 32),
                ("addr", ctypes.c_uint8 * 16), ("port", ctypes.c_uint16),
                ("proto", ctypes.c_uint8), ("op", ctypes.c_uint8),
                ("rule", ctypes.c_char * 64), ("name", ctypes.c_char * 254)]


class Reply(ctypes.Structure):
    _fields_ = [("serial", ctypes.c_uint64), ("addr", ctypes.c_uint8 * 16),
                ("port", ctypes.c_uint16), ("has_addr", ctypes.c_uint8),
                ("outcome", ctypes.c_uint8), ("reason", ctypes.c_uint8),
                ("detail", ctypes.c_char * 512)]


def sockets_of(pid, numbers=None):
    """Copies of a process's sockets: by default all but its channel to control."""
    libc, pidfd, copies = ctypes.CDLL(None), os.pidfd_open(pid), []
    for number in numbers or (int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir()
                              if int(path.name) > CONTROL_CHANNEL):
        copy = libc.syscall(PIDFD_GETFD, pidfd, number, 0)
        if copy >= 0 and stat.S_ISSOCK(os.fstat(copy).st_mode):
            copies.append(socket.socket(fileno=copy))
            copies[-1].setblocking(False)
        elif copy >= 0:
            os.close(copy)
    os.close(pidfd)
    return copies


def link_with(sockets, queue):
    """The one socket pair that has bytes in this queue, once there is one."""
    return wait_until(lambda: [each for each in sockets if each.type == socket.SOCK_SEQPACKET
                               and any(fcntl.ioctl(each, queue, bytes(4)))], "a request")[0]


def await_request(dialer):
    """The next request that this stopped dialer will read."""
    with contextlib.ExitStack() as stack:
        ends = [stack.enter_context(end) for end in sockets_of(dialer)]
        return link_with(ends, termios.FIONREAD).recv(4096, socket.MSG_PEEK)


@contextlib.contextmanager
def frozen_between_orders(gateway, worker):
    """It stops with no order half done, so that another can answer the next."""
    with contextlib.ExitStack() as stack:
        with frozen([gateway.process.pid]):
            await_answers(worker, [termios.FIONREAD])
            stack.enter_context(frozen([worker]))
        yield


def answer_control_until(worker, is_left):
    """Acknowledges control's orders for a stopped worker, up to the first that is_left() for it."""
    with sockets_of(worker, [CONTROL_CHANNEL])[0] as channel:
        while True:
            link_with([channel], termios.FIONREAD)
            order = json.loads(channel.recv(1 << 16, socket.MSG_PEEK))
            if is_left(order):
                break
            channel.recv(1 << 16)
            channel.send(json.dumps({"re": order["seq"]}).encode())
    await_answers(worker, [termios.TIOCOUTQ])


def await_answers(worker, queues=(termios.FIONREAD, termios.TIOCOUTQ)):
    """Returns once the worker has read control's orders, and control its answers."""
    with sockets_of(worker, [CONTROL_CHANNEL])[0] as channel:
        for queue in queues:
            wait_until(lambda: not any(fcntl.ioctl(channel, queue, bytes(4)))
                       and state_of(worker) in "ST", "the channel to be empty")


def reset_when_spoken_to(connection):
    connection.recv(1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Inspector:
    """Its sandbox `box` may reach `server` by address, and any name below wild.test."""

    def __init__(self, lab, world):
        self.server = world.add_host()
        self.listener = world.listen(self.server, PORT, reset_when_spoken_to)
        self.datagrams = world.echo_udp(self.server, PORT)
        addresses = f'addresses = ["{self.server.ipv4}", "{self.server.ipv6}"];'
        self.policy = f"""allow = (
            {{ name = "tcp"; {addresses} ports = [{PORT}]; }},
            {{ name = "udp"; {addresses} protocol = "udp"; }},
            {{ name = "wild"; hosts = ["*.wild.test"]; ports = [{PORT}]; mode = "raw"; }},
            {{ name = "private"; hosts = ["inside.test"]; private = true; }});"""
        self.gateway = lab.gateway("inspectors = 2; worker_timeout = 600;")
        self.box, self.neighbour = (self.gateway.sandbox(self.policy) for _ in range(2))
        self.pids = self.gateway.workers(self.box)
        self._serials = itertools.count(1)

        # A real request shows which socket is the link, and what the dialer expects.
        self.sockets = sockets_of(self.pids["inspector"])
        self.descriptors = [each.fileno() for each in self.sockets]
        with self.box.connect(self.server.ipv4, PORT, udp=True) as client:
            with frozen([self.pids["dialer"]]):
                client.send(b"first")
                self._genuine = await_request(self.pids["dialer"])
                self.link = link_with(self.sockets, termios.TIOCOUTQ)
            assert client.recv(100) == b"first" and len(self._genuine) == ctypes.sizeof(Request)

    def request(self, address="::", port=PORT, proto=socket.IPPROTO_TCP, policy=None, **fields):
        request = Request.from_buffer_copy(self._genuine)
        request.addr[:] = socket.inet_pton(socket.AF_INET6,
                                           address if ":" in address else f"::ffff:{address}")
        if policy is not None:
            request.policy_digest[:] = hashlib.sha256(policy.encode()).digest()
        rule = b"udp" if proto == socket.IPPROTO_UDP else b"tcp"
        usual = {"serial": next(self._serials), "port": port, "proto": proto, "rule": rule}
        for key, value in (usual | fields).items():
            setattr(request, key, value)
        return request

    def send(self, *arguments, **fields):
        request = self.request(*arguments, **fields)
        self._wait(select.POLLOUT)
        self.link.send(request)
        return request.serial

    def receive(self):
        """The next reply, with its `socket` if it has one."""
        self._wait(select.POLLIN)
        message, fds, _, _ = socket.recv_fds(self.link, 4096, 1)
        reply = Reply.from_buffer_copy(message)
        reply.socket = socket.socket(fileno=fds[0]) if fds else None
        return reply

    def ask(self, *arguments, **fields):
        """Its reply must come next, so all that was sent before has been read and not answered."""
        serial = self.send(*arguments, **fields)
        reply = self.receive()
        assert reply.serial == serial
        return reply

    def thaw(self):
        os.kill(self.pids["inspector"], signal.SIGCONT)

    def _wait(self, event):
        watch = select.poll()
        watch.register(self.link, event)
        assert watch.poll(20_000), "the dialer is silent"


@contextlib.contextmanager
def taken_over(lab, world):
    inspector = Inspector(lab, world)
    with frozen([inspector.pids["inspector"]]):
        yield inspector
    for each in inspector.sockets:
        each.close()
    lab.gateways.remove(inspector.gateway)
    inspector.gateway.close()
