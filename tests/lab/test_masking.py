# SPDX-License-Identifier: BSD-3-Clause
"""A server that echoes a rule's secret does not show it to the sandbox."""

import contextlib
import gzip
import json
import os
import subprocess
import threading
import urllib.parse
import zlib

import pytest

from inspection import (SWITCH, Client, Cut, allow, ask, both_versions, read_to_end, serve_http2,
                        with_files)
from lab import Reply, witness

KEY = b"sk-lab-0123456789/abcdef+ghijklmn"
STARS = b"*" * len(KEY)
SECRET = 'secret = { header = "Authorization"; prefix = "Bearer "; file = "key"; };'


def with_key(key=KEY):
    hosts = 'hosts = ["origin.test", "ok.test", "trailers.test", "grpc.test", "bombs.test"];'
    return with_files(allow(f"{hosts} websocket = true; {SECRET}"), key=key.decode())


@pytest.fixture
def box(sandbox):
    return sandbox(with_key())


def packed_by(program):
    return lambda data: subprocess.run([program, "-c"], input=data, capture_output=True,
                                       check=True).stdout


def test_the_secret_is_masked_in_headers_and_in_each_coding(box, origin):
    key = KEY.decode()
    forms = [key, json.dumps(key).replace("/", r"\/")[1:-1], urllib.parse.quote(key, safe="")]
    filler = os.urandom(200_000).hex()
    plain = filler.join(forms).encode()
    masked = filler.join("*" * len(form) for form in forms).encode()
    codings = {"identity": bytes, "deflate": zlib.compress, "br": packed_by("brotli"),
               "gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
               "zstd": packed_by("zstd")}
    for coding, pack in codings.items():
        packed = pack(plain)
        origin.routes["/"] = lambda request: Reply(packed, headers={
            "Content-Encoding": coding, "X-Seen": request.headers["Authorization"]})
        for version in ["http/1.1", "h2"]:
            answer = ask(box, "origin.test", version,
                         headers=[("accept-encoding", f"dcz, {coding}")])
            offered = origin.requests[-1].headers["Accept-Encoding"]
            assert offered == ("gzip" if coding == "gzip" else "identity")
            assert answer.headers["x-seen"] == "Bearer " + STARS.decode()
            assert answer.headers.get("content-encoding", "identity") == "identity"
            assert answer.body == masked
    box.detach()
    assert len(box.events(sallyport__secret_masked=4)) == 2 * len(codings)


def test_a_gzip_file_keeps_its_bytes_unless_it_holds_the_secret(box, origin):
    def fetch(packed):
        origin.routes["/"] = Reply(packed, headers={"Content-Encoding": "gzip"})
        return ask(box, "origin.test")

    most = witness.limit("UNASKED_GZIP_BYTES")
    for plain in (os.urandom(500_000), bytes(2 * most)):
        packed = gzip.compress(plain, 1)
        answer = fetch(packed)
        assert answer.body == packed and answer.headers["content-encoding"] == "gzip"
    assert fetch(gzip.compress(b"key: " + KEY)).body == b"key: " + STARS
    assert fetch(gzip.compress(bytes(2 * most) + KEY, 1)).outcome == (502, "upstream_unreadable")
    stored = gzip.compress(bytes(most), 0)
    witness.enforced("UNASKED_GZIP_BYTES", len(stored), fetch(stored).body == bytes(most))


def test_many_small_replies_cannot_fill_the_memory_by_decoding(box, world):
    window, count = 1 << 24, 40
    bomb = subprocess.run(["brotli", "-c", "-q", "2", "-w", "24"], input=bytes(2 * window),
                          capture_output=True, check=True).stdout
    waiting = []

    def answer(server, stream):
        waiting.append(stream)
        for each in waiting if len(waiting) == count else []:
            server.send_headers(each, [(":status", "200"), ("content-encoding", "br")])
            server.send_data(each, bomb, end_stream=True)

    serve_http2(world, "bombs.test", answer)
    with Client(box, "bombs.test", "h2") as client:
        begun = 0
        for client.stream in [client.start() for _ in range(count)]:
            with contextlib.suppress(Cut):
                begun += client.head().status == 200
    assert 0 < begun <= witness.limit("BUFFERED_BYTES") // window
    box.wait_event(reason="too_much_buffered")


def test_hints_and_trailers_are_masked(box, world):
    def answer(server, stream):
        server.send_headers(stream, [(":status", "103"), ("link", KEY)])
        server.send_headers(stream, [(":status", "200")])
        server.send_headers(stream, [("grpc-message", KEY)], end_stream=True)

    serve_http2(world, "trailers.test", answer)
    shown = box.curl("-i", "--http2", "https://trailers.test/").stdout
    assert f"link: {STARS.decode()}" in shown.lower() and f"grpc-message: {STARS.decode()}" in shown


@both_versions
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_stream_is_masked_across_pieces_and_not_held_up(box, origin, version, is_compressed):
    pieces = [b"data: ends in s", b"\n\ndata: " + KEY[:20], KEY[20:] + b"\n\n"]
    expected = [b"data: ends in s", b"\n\ndata: ", STARS + b"\n\n"]
    was_read = threading.Semaphore(0)

    def stream():
        packer = zlib.compressobj(wbits=31)
        for piece in pieces:
            packed = packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH)
            yield packed if is_compressed else piece
            assert was_read.acquire(timeout=30)
        yield packer.flush() if is_compressed else b""

    coding = "gzip" if is_compressed else "identity"
    origin.routes["/"] = Reply(stream(), headers={"Content-Encoding": coding})
    with Client(box, "origin.test", version) as client:
        client.start()
        client.head()
        for piece in expected:
            assert client.piece() == piece
            was_read.release()
        assert client.piece() == b""


def test_ranges_work_and_cannot_fetch_the_secret_in_parts(box, web):
    before, after = os.urandom(100), os.urandom(100)
    (web.root / "leaked").write_bytes(before + KEY + after)
    whole = before + STARS + after
    ranges = {f"{at}-{at + 6}": (at, min(at + 7, len(whole))) for at in range(0, len(whole), 7)}
    ranges |= {"110-": (110, len(whole)), "-110": (len(whole) - 110, len(whole)),
               "-999": (0, len(whole))}
    with Client(box, "ok.test") as client:
        for asked, (start, end) in ranges.items():
            answer = client.ask("/leaked", headers=[("range", f"bytes={asked}")])
            assert (answer.status, answer.body) == (206, whole[start:end])
            assert answer.headers["content-range"] == f"bytes {start}-{end - 1}/{len(whole)}"
        assert client.ask("/leaked", headers=[("range", f"bytes={len(whole)}-")]).status == 416
        several = client.ask("/leaked", headers=[("range", "bytes=100-110,111-140")])
        assert (several.status, several.body) == (200, whole)


def test_ranges_that_are_not_a_read_of_bytes_pass_as_they_are(box, origin):
    origin.routes["/rows"] = Reply(gzip.compress(b"[" + KEY + b"]"), 206,
                                   {"Content-Range": "0-9/57", "Content-Encoding": "gzip"})
    origin.routes["/file"] = "stored"
    with Client(box, "origin.test") as client:
        for asked in ([("range", "0-9")], [("range", "items=0-9")], []):
            answer = client.ask("/rows", headers=[*asked, ("accept-encoding", "gzip")])
            assert (answer.status, answer.body) == (206, b"[" + STARS + b"]")
        client.ask("/file", "PUT", [("range", "bytes=512-515")], b"data")
    assert [request.headers.get("Range") for request in origin.requests] == [
        "0-9", "items=0-9", None, "bytes=512-515"]


def test_a_range_under_azures_name_is_served_and_masked(box, origin):
    def serve(request):
        first, last = map(int, request.headers["x-ms-range"].removeprefix("bytes=").split("-"))
        return Reply((bytes(200) + KEY + bytes(200))[first:last + 1], 206,
                     {"Content-Range": f"bytes {first}-{last}/{400 + len(KEY)}"})

    origin.routes["/"] = serve
    answer = ask(box, "origin.test", headers=[("x-ms-range", "bytes=198-203")])
    assert (answer.status, answer.body) == (206, b"\0\0****")


def test_a_grpc_message_that_ends_like_the_secret_is_not_held_up(box, world):
    def message(text):
        return bytes(4) + bytes([len(text)]) + text

    def answer(server, stream):
        server.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
        server.send_data(stream, message(KEY) + message(b"task-list"))

    serve_http2(world, "grpc.test", answer)
    with Client(box, "grpc.test", "h2") as client:
        client.start("/", "POST", more=True)
        client.head()
        assert client.piece() == message(STARS) + message(b"task-list")


def frame(first, payload):
    return bytes([first, len(payload)]) + payload


def test_a_websocket_is_masked_across_fragments(box, origin):
    def frames(key):
        return (frame(0x01, key[:10]) + frame(0x89, key) + frame(0x80, key[10:]) +
                frame(0x81, KEY[:10]))

    def serve(request):
        request.connection.sendall(SWITCH + frames(KEY))
        request.reader.read(1)
        request.connection.sendall(frame(0xc1, b"compressed"))
        read_to_end(request.connection)

    origin.routes["/"] = serve
    with Client(box, "origin.test") as client:
        client.start(headers=[("connection", "upgrade"), ("upgrade", "websocket"),
                              ("sec-websocket-extensions", "permessage-deflate")])
        reader = client.socket.makefile("rb")
        while reader.readline().strip():
            pass
        assert reader.read(len(frames(KEY))) == frames(STARS)
        client.socket.sendall(b"x")
        assert read_to_end(client.socket) == b""
    assert "Sec-WebSocket-Extensions" not in origin.requests[0].headers
    box.wait_event(reason="upstream_unreadable")


@pytest.mark.parametrize("last", [frame(0x88, b"\x03\xe8"), frame(0x89, b"")],
                         ids=["close", "ping"])
def test_a_websocket_that_ends_within_a_message_loses_nothing(box, origin, last):
    frames = frame(0x01, KEY[:10]) + last
    origin.routes["/"] = lambda request: request.connection.sendall(SWITCH + frames)
    with Client(box, "origin.test") as client:
        client.start(headers=[("connection", "upgrade"), ("upgrade", "websocket")])
        assert read_to_end(client.socket).partition(b"\r\n\r\n")[2] == frames


def test_a_reply_that_cannot_be_searched_is_not_passed_on(box, origin):
    bodies = []
    for status, headers in [(200, {"Content-Encoding": "compress"}),
                            (200, {"Content-Encoding": "gzip, gzip"}),
                            (200, {"grpc-encoding": "gzip"}),
                            (206, {"Content-Range": "bytes 5-9/99"})]:
        origin.routes["/"] = Reply(b"hidden", status, headers)
        answer = ask(box, "origin.test")
        assert answer.outcome == (502, "upstream_unreadable")
        bodies.append(answer.body)
    witness.stopped(box, "upstream_unreadable",
                    lambda: [body for body in bodies if b"hidden" in body])

    origin.routes["/"] = Reply(gzip.compress(bytes(1 << 20))[:-4],
                               headers={"Content-Encoding": "gzip"})
    with pytest.raises(Cut):
        ask(box, "origin.test", headers=[("accept-encoding", "gzip")])


def test_a_short_secret_is_left_alone_with_a_warning(lab, sandbox, origin):
    for size in (witness.limit("SHORT_SECRET_BYTES"), witness.limit("SHORT_SECRET_BYTES") + 1):
        origin.routes["/"] = KEY[:size]
        policy = with_key(KEY[:size])
        is_masked = ask(sandbox(policy), "origin.test").body == STARS[:size]
        witness.enforced("SHORT_SECRET_BYTES", size, is_masked)
        assert ("too short to be masked" in lab.sallyport("check", policy).stderr) != is_masked
