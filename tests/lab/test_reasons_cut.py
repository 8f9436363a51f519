# SPDX-License-Identifier: BSD-3-Clause
"""Each reason for ending what was allowed. The server must get nothing more of it."""

import contextlib
import queue
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import h2.errors
import pytest
from control_tools import frozen
from inspection import SWITCH, Client, allow, ask, read_to_end, serve_http2

from lab import unique, wait_until, witness

ENDED, DETAIL = "sallyport.ended", "sallyport.detail"
CHUNKED = b"Transfer-Encoding: chunked"
UPLOAD = b"PUT / HTTP/1.1\r\nHost: sink.test\r\n%b\r\n\r\n" % CHUNKED
BEFORE, AFTER = b"6\r\nbefore\r\n", b"5\r\nafter\r\n0\r\n\r\n"
SITE = 'hosts = ["sink.test"];'


class Sink:
    """sink.test, which hands its connections to the test."""

    def __init__(self, world):
        self.host = world.add_host("sink.test")
        self._accepted = queue.Queue()
        for port in (80, 443):
            world.listen(self.host, port, lambda connection: self._accepted.put(connection.dup()))
        self.datagrams = world.echo_udp(self.host, 7)

    def accept(self, until=b""):
        """The next connection, once it has delivered these bytes."""
        connection, heard = self._accepted.get(timeout=30), b""
        connection.settimeout(30)
        while until not in heard:
            heard += (piece := connection.recv(1))
            assert piece, f"it ended after {heard}"
        return connection

    def others(self):
        return [self._accepted.get() for _ in range(self._accepted.qsize())]


@pytest.fixture(scope="module")
def shared_sink(world):
    return Sink(world)


@pytest.fixture
def sink(shared_sink):
    shared_sink.others()
    shared_sink.datagrams.clear()
    return shared_sink


@pytest.fixture(scope="module")
def patient(lab):
    """A gateway that does not replace a frozen worker."""
    return lab.gateway("worker_timeout = 600;")


def rest_of(server, sink):
    """All that the sink gets from now on: on this connection, which must end, or on a new one."""
    def heard():
        with server:
            return read_to_end(server) or sink.others()
    return heard


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


ORDERS = {
    "quarantined": lambda gateway, box: gateway.api("POST", f"{box.route}/halt", {}),
    "revoked": lambda gateway, box: box.set_policy(""),
}


@pytest.mark.parametrize("reason", ORDERS)
def test_the_inspector_ends_every_kind_of_flow_without_the_fast_path(patient, world, sink, reason):
    """The fast path is frozen, or its resets could do the inspector's work for it."""
    box = patient.sandbox(allow(SITE, 'hosts = ["raw.sink.test"]; mode = "raw"; ports = [80];',
                                f'{SITE} mode = "raw"; protocol = "udp"; ports = [7];'))
    world.dns.add("raw.sink.test", sink.host.ipv4)
    with contextlib.ExitStack() as held:
        def begin(name, port, first, **options):
            connection = held.enter_context(box.connect(name, port, **options))
            connection.sendall(first)
            return connection

        greeting = begin("sink.test", 80, UPLOAD[:2])
        upload, uploaded = begin("sink.test", 80, UPLOAD + BEFORE), sink.accept(BEFORE)
        relay, relayed = begin("raw.sink.test", 80, BEFORE), sink.accept(BEFORE)
        datagrams = begin("sink.test", 7, BEFORE, udp=True)
        assert datagrams.recv(100) == BEFORE
        waiting = held.enter_context(Client(box, "sink.test"))
        waiting.start("/", "POST", more=True)
        shaking_hands = sink.accept(b"\x16")
        shaking_hands.recv(int.from_bytes(shaking_hands.recv(4, socket.MSG_WAITALL)[2:], "big"),
                           socket.MSG_WAITALL)
        flows = [(greeting, sink.others), (upload, rest_of(uploaded, sink)),
                 (relay, rest_of(relayed, sink)), (datagrams, lambda: sink.datagrams[1:]),
                 (waiting.socket, rest_of(shaking_hands, sink))]

        with ThreadPoolExecutor() as aside, frozen([patient.workers()["fastpath"]]):
            greeting.sendall(UPLOAD[2:])
            for client, _ in flows:
                client.sendall(AFTER)
            order = aside.submit(ORDERS[reason], patient, box)
            for client, heard in flows:
                witness.stopped(box, reason, heard, src_port=client.getsockname()[1],
                                proto="UDP" if client is datagrams else "TCP")
        order.result()
    box.detach()
    assert not sink.others() and sink.datagrams == [BEFORE]


def test_a_detach_ends_an_upload(sandbox, sink):
    box = sandbox(allow(SITE))
    with box.connect("sink.test", 80) as client:
        client.sendall(UPLOAD + BEFORE)
        server = sink.accept(BEFORE)
        box.detach()
        client.sendall(AFTER)
        witness.stopped(box, "detached", rest_of(server, sink), field="flow.reason")


def test_a_restart_of_the_fast_path_ends_an_upload(patient, sink):
    box = patient.sandbox(allow(SITE))
    with box.connect("sink.test", 80) as client:
        client.sendall(UPLOAD + BEFORE)
        server = sink.accept(BEFORE)
        patient.kill_worker("fastpath")
        client.sendall(AFTER)
        witness.stopped(box, "interrupted", rest_of(server, sink))


@pytest.mark.parametrize("reason, mode, leave", [
    ("http_cut", "inspect", socket.socket.close), ("http_cut", "inspect", reset),
    ("connection_lost", "raw", reset),
    ("http_bad_chunk", "inspect", lambda client: client.sendall(b"zz\r\n" + AFTER))],
    ids=["close", "reset", "raw-reset", "bad-chunk"])
def test_an_upload_that_breaks_off_never_looks_whole(sandbox, sink, reason, mode, leave):
    box = sandbox(allow(f'{SITE} ports = [80]; mode = "{mode}";'))
    with box.connect("sink.test", 80) as client:
        client.sendall(UPLOAD + BEFORE)
        server = sink.accept(BEFORE)
        leave(client)
        with pytest.raises(ConnectionResetError):  # a close would say that this was all
            server.recv(1)
        witness.stopped(box, reason, rest_of(server, sink), field=ENDED)


def test_an_upload_whose_stream_is_reset_never_looks_whole(sandbox, origin):
    box = sandbox(allow('hosts = ["origin.test"];'))
    with Client(box, "origin.test", "h2") as client:
        stream = client.start("/cancelled", "PUT", more=True)
        client.send(b"before")
        wait_until(lambda: origin.requests and origin.requests[0].size)
        client.h2.reset_stream(stream)
        assert client.ask("/next").status == 200
    wait_until(lambda: origin.requests[0].connection.fileno() < 0, "the origin to see the end")
    witness.stopped(box, "http_reset", lambda: origin.requests[0].complete, field=ENDED)


@pytest.mark.parametrize("reason, cause, reply", [
    ("upstream_bad_reply", "http_unasked_switch", SWITCH),
    ("upstream_bad_reply", "http_unasked_reply", b"HTTP/1.1 103 Early Hints\r\n\r\n" * 100),
    ("upstream_reset", "http_unanswered", b"")], ids=["switch", "hints", "nothing"])
def test_a_server_that_fails_a_request_gets_no_more_of_it(sandbox, sink, reason, cause, reply):
    box = sandbox(allow(SITE))
    with box.connect("sink.test", 80) as client:
        client.sendall(UPLOAD + BEFORE)
        server = sink.accept(BEFORE)
        server.sendall(reply) if reply else server.shutdown(socket.SHUT_WR)
        box.wait_event(reason=reason, http__status=502)
        client.sendall(AFTER)
        client.shutdown(socket.SHUT_WR)
        assert b"HTTP/1.1 502 " in read_to_end(client)
    rest = rest_of(server, sink)()
    witness.stopped(box, reason, lambda: rest)
    witness.stopped(box, cause, lambda: rest, field=DETAIL)


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_the_end_of_an_upload_that_was_answered_early_is_no_request(sandbox, sink, framing):
    inside = b"GET /inside HTTP/1.1\r\nHost: sink.test\r\n\r\n"
    opening, closing = UPLOAD + b"%x\r\n" % (6 + len(inside)), b"\r\n0\r\n\r\n"
    if framing == "length":
        opening, closing = UPLOAD.replace(CHUNKED, b"Content-Length: %d" % (6 + len(inside))), b""
    box = sandbox(allow(SITE))
    with box.connect("sink.test", 80) as client:
        client.sendall(opening + b"before")
        with sink.accept(b"before") as server:
            server.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
            assert client.recv(13, socket.MSG_WAITALL) == b"HTTP/1.1 413 "
            box.wait_event(type="http", http__status=413)
            client.sendall(inside + closing)
            client.shutdown(socket.SHUT_WR)
            assert b"HTTP/1.1 " not in read_to_end(client)
            assert read_to_end(server).strip() == b""  # but for the end of the first chunk
    box.detach()
    assert [event["http.url"] for event in box.events(type="http")] == ["/"] and not sink.others()


def test_a_request_that_is_always_turned_away_is_given_up(sandbox, world):
    streams, name = [], f"{unique('busy')}.test"
    serve_http2(world, name, lambda server, stream: (
        streams.append(stream), server.reset_stream(stream, h2.errors.ErrorCodes.REFUSED_STREAM)))
    box = sandbox(allow(f'hosts = ["{name}"];'))
    assert ask(box, name, "h2").outcome == (502, "upstream_reset")
    tries = 1 + witness.limit("RESENDS")
    witness.stopped(box, "http_turned_away", lambda: streams[tries:], field=DETAIL)
    assert len(streams) == tries


def test_a_server_that_cannot_be_had_gets_no_request_and_no_other_does(sandbox, world, sink,
                                                                       canaries):
    box = sandbox(allow('hosts = ["*.test"]; ports = [81, 443];'))
    assert ask(box, "nowhere.test").outcome == (502, "upstream_unknown")
    witness.stopped(box, "upstream_unknown", lambda: set(world.dns.queries()) - {"nowhere.test"}
                    or canaries.world_packets() > len(world.dns.queries()))

    assert ask(box, "sink.test", port=81, tls=False).outcome == (502, "upstream_unreachable")
    witness.stopped(box, "upstream_unreachable", sink.others)

    with Client(box, "sink.test") as client:
        client.start("/secret")
        tries = []
        for _ in ("HTTP/1.1 alone", "either version"):
            tries.append(sink.accept(b"\x16"))
            tries[-1].sendall(b"HTTP/1.1 400 This port takes no TLS\r\n\r\n")
        assert client.answer().outcome == (502, "upstream_handshake")
    witness.stopped(box, "upstream_handshake",
                    lambda: b"secret" in b"".join(map(read_to_end, tries)) or sink.others())


def test_the_inspector_allows_nothing_that_it_cannot_record(patient, world, web, sink):
    box = patient.sandbox(allow('hosts = ["ok.test"];', f'{SITE} mode = "raw"; ports = [80];',
                                f'{SITE} mode = "raw"; protocol = "udp"; ports = [7];'))
    address = box.resolve("sink.test")
    with Client(box, "ok.test", tls=False) as client, frozen([patient.process.pid]):
        def fill(path):
            for served in range(50_000):
                if (outcome := client.ask(path).outcome) != (200, None):
                    assert outcome == (503, "log_full")
                    return served
            raise AssertionError("the spool never filled")

        served = fill("/?" + "x" * 1900) + fill("/")
        with box.connect(address, 7, udp=True) as datagrams:
            datagrams.send(b"secret")
        with pytest.raises(ConnectionError), box.connect(address, 80) as relay:
            relay.sendall(b"secret")
            relay.recv(1)
    wait_until(lambda: len(web.requests) >= served)
    witness.stopped(box, "log_full",
                    lambda: web.requests[served:] or sink.others() or sink.datagrams)
    wait_until(lambda: ask(box, "ok.test").status == 200, "room again")
    box.detach()
    assert len(box.events(type="http", verdict="allow")) == served + 1
