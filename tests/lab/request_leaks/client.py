# SPDX-License-Identifier: BSD-3-Clause
"""The sandbox's connections, which send prepared bytes side by side and only count the replies.

No verdict rests on a reply. Counting them keeps the client from running ahead of the gateway.
"""

import collections
import contextlib
import functools
import re
import select
import socket
import ssl
import time
from dataclasses import dataclass

from lab.namespace import family_of

from . import make_http2 as http2

STATUS_LINE = re.compile(rb"HTTP/1\.[01] (101|[2-5]\d\d) ")


@dataclass
class Flight:
    """Bytes that are sent together, once the replies to all earlier flights have come."""

    text: str
    replies: int
    then_hang_up: bool = False
    time: int = None  # just before it was sent


@functools.cache
def tls_context(protocol, newest):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = newest
    context.set_alpn_protocols(["h2" if protocol == "http2" else "http/1.1"])
    return context


class Connection:
    """`protocol` is http1, http2, or hello for bytes whose every answer counts as a reply."""

    def __init__(self, box, address, port, protocol):
        self.protocol = protocol
        self.socket = box.socket(family_of(address))
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect_ex((address, port))
        # The server's SETTINGS count as a reply, so their ACK never lands inside a later frame.
        self.flights = collections.deque([Flight(http2.PREFACE, 1)] if protocol == "http2" else [])
        self.awaited = True
        self.open, self.connected, self.hanging_up = True, False, False
        self.tls, self.handshaking = None, False
        self.replies = self.expected = 0
        self.unsent = self.unread = b""
        self.ended_streams = set()

    def start_tls(self, sni, newest):
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = tls_context(self.protocol, newest).wrap_bio(self.incoming, self.outgoing,
                                                               server_hostname=sni)
        self.handshaking = True

    @property
    def busy(self):
        return self.open and bool(self.flights or self.unsent or self.hanging_up or
                                  self.replies < self.expected)

    def close(self):
        self.open = False
        self.socket.close()

    def advance(self, readable):
        try:
            if readable:
                self.receive()
            self.transmit()
        except (OSError, EOFError):
            self.close()

    def receive(self):
        if not (data := self.socket.recv(1 << 16)):
            raise EOFError
        if self.tls:
            self.incoming.write(data)
            data = b""
            with contextlib.suppress(ssl.SSLWantReadError):
                while not self.handshaking and (piece := self.tls.read(1 << 16)):
                    data += piece
        getattr(self, f"count_{self.protocol}")(self.unread + data)

    def count_hello(self, _data):
        self.replies = self.expected

    def count_http1(self, data):
        statuses = STATUS_LINE.findall(data)
        if b"101" in statuses:
            raise EOFError
        self.replies += len(statuses)
        self.unread = data[-12:]  # too short to hold a whole match

    def count_http2(self, data):
        at = 0
        while at + 9 <= len(data) and (
                end := at + 9 + int.from_bytes(data[at:at + 3], "big")) <= len(data):
            kind, flags = data[at + 3:at + 5]
            if kind == http2.GOAWAY:
                raise EOFError
            if kind == http2.SETTINGS and not flags & http2.ACK:
                self.write(http2.frame(http2.SETTINGS, http2.ACK, 0))
                self.ended_streams.add(0)
            elif kind == http2.RST_STREAM or (kind <= http2.HEADERS and flags & http2.END_STREAM):
                self.ended_streams.add(data[at + 5:at + 9])
            at = end
        self.replies, self.unread = len(self.ended_streams), data[at:]

    def write(self, text):
        if self.tls:
            self.tls.write(text.encode("latin-1"))
        else:
            self.unsent += text.encode("latin-1")

    def transmit(self):
        if self.handshaking:
            with contextlib.suppress(ssl.SSLWantReadError):
                self.tls.do_handshake()
                self.handshaking = False
                if self.protocol == "http2" and self.tls.selected_alpn_protocol() != "h2":
                    raise EOFError
        while self.flights and not self.handshaking and self.replies >= self.expected:
            flight = self.flights.popleft()
            flight.time = time.time_ns()
            self.write(flight.text)
            self.expected += flight.replies
            self.hanging_up = flight.then_hang_up
        if self.tls:
            self.unsent += self.outgoing.read()
        if self.unsent:
            with contextlib.suppress(BlockingIOError):
                self.unsent = self.unsent[self.socket.send(self.unsent):]
        if self.hanging_up and not self.unsent and self.replies >= self.expected:
            self.socket.shutdown(socket.SHUT_WR)


def run(connections, seconds):
    """Until no awaited connection has work left. It closes and returns those that stall."""
    for connection in connections:
        if connection.open and connection.connected:
            connection.advance(False)
    while True:
        waiting = [each for each in connections if each.awaited and each.busy]
        by_descriptor = {each.socket.fileno(): each for each in connections if each.open}
        poll = select.poll()
        for descriptor, each in by_descriptor.items():
            poll.register(descriptor, select.POLLIN | (
                select.POLLOUT if each.unsent or not each.connected else 0))
        ready = poll.poll(1000 * seconds if waiting else 0)
        for descriptor, events in ready:
            by_descriptor[descriptor].connected = True
            by_descriptor[descriptor].advance(events != select.POLLOUT)
        if not ready:
            for each in waiting:
                each.close()
            return waiting
