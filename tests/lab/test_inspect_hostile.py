# SPDX-License-Identifier: BSD-3-Clause
"""Peers that try to crash the inspector, fill its memory, or be read in two ways."""

import contextlib
import re
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest
from control_tools import frozen
from inspection import Client, Cut, allow, ask, hello_of, read_to_end, serve_http2

from lab import SANITIZED, wait_until

FILLER = [("x-filler", "f" * 3900)] * 15  # each is one byte of HPACK


def resident_megabytes(gateway, box):
    status = Path(f"/proc/{gateway.workers(box)['inspector']}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def test_a_server_that_speaks_with_its_handshake_gets_a_502(sandbox, world):
    context = world.ca.issue("eager.test").server_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # where the server has the last word

    def greet(peer):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(incoming, outgoing, server_side=True)
        while not tls.version():
            peer.sendall(outgoing.read())
            incoming.write(peer.recv(65536))
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
        tls.write(b"220 hello\r\n")
        peer.sendall(outgoing.read())
        read_to_end(peer)

    world.listen(world.add_host("eager.test"), 443, greet)
    box = sandbox(allow('hosts = ["eager.test"];'))
    assert ask(box, "eager.test").outcome == (502, "upstream_bad_reply")


@pytest.mark.parametrize("value", [" DELETE", "DELETE\t"])
def test_blanks_around_an_http2_value_hide_nothing_from_a_deny_rule(sandbox, origin, value):
    box = sandbox(allow('hosts = ["origin.test"];',
                        more='deny = ({ hosts = ["origin.test"]; methods = ["DELETE"]; });'))
    with Client(box, "origin.test", "h2") as client:
        client.h2.config.normalize_outbound_headers = False
        client.h2.config.validate_outbound_headers = False
        answer = client.ask("/", "POST", [("x-http-method-override", value)], b"")
    assert answer.outcome == (403, "deny_rule")


def test_answered_streams_that_stay_open_do_not_keep_their_headers(private_gateway, origin):
    gateway = private_gateway()
    box = gateway.sandbox(allow('hosts = ["origin.test"]; methods = ["GET"];'))
    assert ask(box, "origin.test", "h2").status == 200
    before = resident_megabytes(gateway, box)
    with contextlib.ExitStack() as clients:
        for _ in range(8):
            client = clients.enter_context(Client(box, "origin.test", "h2"))
            for _ in range(99):
                client.start("/", "POST", FILLER, more=True)
                assert client.answer().status == 403
        assert SANITIZED or resident_megabytes(gateway, box) - before < 15


def test_single_bytes_for_a_server_that_does_not_read_take_little_memory(private_gateway, world):
    done = threading.Event()
    world.listen(world.add_host("deaf.test"), 9, lambda peer: done.wait(120))
    gateway = private_gateway()
    box = gateway.sandbox(allow('hosts = ["deaf.test"]; mode = "raw"; ports = [9];'))

    def queued():
        """What the kernel holds on its way to the server."""
        rows = [line.split() for table in ("tcp", "tcp6")
                for line in Path(f"/proc/net/{table}").read_text().splitlines()]
        return sum(int(row[4].split(":")[0], 16) for row in rows if row[2].endswith(":0009"))

    with box.connect("deaf.test", 9) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sizes = []  # The pauses shape the traffic. If they fail to, less memory is used, not more.
        while len(sizes) < 3 or not 0 < sizes[-3] == sizes[-1]:
            connection.sendall(bytes(30000))
            time.sleep(0.01)
            sizes.append(queued())
        before = resident_megabytes(gateway, box)
        for _ in range(10000):
            connection.send(b"x")
            time.sleep(0.0001)
        grown = resident_megabytes(gateway, box) - before
        done.set()
    assert SANITIZED or grown < 1


def test_interim_replies_do_not_pile_up_for_a_client_that_does_not_read(private_gateway, world):
    def hint(server, stream):
        for _ in range(30):
            server.send_headers(stream, [(":status", "103"), *FILLER])
        server.send_headers(stream, [(":status", "204")], end_stream=True)

    serve_http2(world, "hints.test", hint)
    gateway = private_gateway()
    box = gateway.sandbox(allow('hosts = ["hints.test"];'))
    before = resident_megabytes(gateway, box)
    with Client(box, "hints.test", "h2") as client:
        for _ in range(50):
            client.start()
        wait_until(lambda: len(box.events(type="http", http__status=204)) == 50)
        assert SANITIZED or resident_megabytes(gateway, box) - before < 30


def test_a_client_that_reads_no_replies_cannot_queue_their_headers_without_end(sandbox, world):
    large = [("x-filler", "f" * 5000)] * 12  # each is too large for HPACK's table
    serve_http2(world, "heads.test", lambda server, stream: server.send_headers(
        stream, [(":status", "204"), *large], end_stream=True))
    box = sandbox(allow('hosts = ["heads.test"];'))

    def flooded():
        return box.events(reason="http2_flood")

    with Client(box, "heads.test", "h2") as client, contextlib.suppress(Cut):
        for sent in range(10, 300, 10):  # 13 MB of headers, which is more than the sockets hold
            streams = [client.start() for _ in range(10)]
            wait_until(lambda: flooded() or len(box.events(http__status=204)) == sent)
            for stream in streams:
                client.h2.reset_stream(stream)
    assert wait_until(flooded)


def test_a_flood_of_handshakes_does_not_go_before_another_sandboxs(private_gateway, origin):
    """Each client sends a hello and ends, which is logged once the inspector has answered it."""
    gateway, flood, fin_wait2 = private_gateway("inspectors = 1;"), 300, b"\x05"
    greedy, modest = (gateway.sandbox(allow('hosts = ["origin.test"];'),
                                      limits={"events_per_second": 0}) for _ in range(2))
    for box in (greedy, modest):
        assert ask(box, "origin.test").status == 200  # so that the signer plays no part
    hello, addresses = hello_of(modest, "origin.test"), {
        box: box.resolve("origin.test") for box in (greedy, modest)}

    with contextlib.ExitStack() as stack:
        with frozen(gateway.pids("inspector")):
            for box in [greedy] * flood + [modest]:
                last = stack.enter_context(box.connect(addresses[box], 443))
                last.sendall(hello)
                last.shutdown(socket.SHUT_WR)
            wait_until(lambda: last.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == fin_wait2)
        wait_until(lambda: len(gateway.events.find(reason="client_handshake")) == flood + 1)
    order = [event["sandbox"] for event in gateway.events.find(reason="client_handshake")]
    assert order.index(modest.name) < flood / 2
