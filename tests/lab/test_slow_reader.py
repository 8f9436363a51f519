# SPDX-License-Identifier: BSD-3-Clause
"""A client that reads slowly gets the end of its reply, wherever in the gateway that is waiting."""

import os
import socket

import pytest
from inspection import Client, Cut, allow
from rigged import clocked_gateway

from lab import witness

STEP = 256 << 10
BODY = os.urandom(24 * STEP + STEP // 2)  # more than the inspector and its kernel hold together
PAUSE = 100  # seconds: longer than a connection may be unused, and then take to close


@pytest.fixture(scope="module")
def gateway(lab):
    return clocked_gateway(lab, "inspector")


def read_slowly(gateway, client, between=lambda: None):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
    assert client.head().status == 200
    body, pauses = bytearray(), 0
    while piece := client.piece():
        body += piece
        if len(body) // STEP > pauses:
            pauses += 1
            gateway.clocks["inspector"].advance(PAUSE)
            between()
    return body


@pytest.mark.parametrize("mode, tls, connection", [
    ("inspect", True, "keep-alive"), ("inspect", True, "close"), ("inspect", False, "close"),
    ("raw", False, "close")])
def test_over_http1(gateway, origin, mode, tls, connection):
    origin.default = BODY
    box = gateway.sandbox(allow(f'hosts = ["origin.test"]; ports = [80, 443]; mode = "{mode}";'))
    with Client(box, "origin.test", tls=tls) as client:
        client.start(headers=[("connection", connection)])
        assert read_slowly(gateway, client) == BODY


@pytest.mark.parametrize("held_by", ["tcp", "connection window", "stream window"])
def test_over_http2(gateway, origin, held_by):
    origin.default = BODY
    with Client(gateway.sandbox(allow('hosts = ["origin.test"];')), "origin.test", "h2") as client:
        stream = client.start()
        if held_by != "connection window":
            client.h2.increment_flow_control_window(len(BODY))
        if held_by != "stream window":
            client.h2.increment_flow_control_window(len(BODY), stream)
        client.flush()
        # A socket that has been closed would answer the ping with a reset.
        assert read_slowly(gateway, client, lambda: client.h2.ping(b"still on")) == BODY


def test_a_client_that_never_reads_is_not_kept_for_ever(gateway, origin):
    origin.default = BODY[:200_000]  # the inspector takes it all, and the client's kernel does not
    box = gateway.sandbox(allow('hosts = ["origin.test"];'))
    with Client(box, "origin.test", tls=False) as client:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
        client.start()
        box.wait_event(type="http", http__status=200)
        gateway.clocks["inspector"].advance(witness.limit("SILENCE_SECONDS") + PAUSE)
        with pytest.raises(Cut):
            client.answer()
