# SPDX-License-Identifier: BSD-3-Clause
"""Tests that wait for minutes on the real clock at the full scale. They use no processor meanwhile,
so scripts/run-tests runs this file beside the others."""

import contextlib
import os
import queue
import signal
import socket
import time

import pytest
from inspection import Client, allow, ask, read_to_end

from lab import Reply, scale

SITES = allow('hosts = ["origin.test"];')


def test_each_server_sent_event_arrives_at_once(sandbox, origin):
    """Both versions share one silence, which is long at the full scale."""
    events = {version: queue.Queue() for version in ("http/1.1", "h2")}

    def stream(request):
        time.sleep(scale(0, 305))  # the silence is the input
        return Reply(iter(events[request.path[1:]].get, None),
                     headers={"Content-Type": "text/event-stream"})

    origin.default = stream
    box = sandbox(SITES)
    clients = {version: Client(box, "origin.test", version) for version in events}
    for version, client in clients.items():
        client.start(f"/{version}")
        client.socket.settimeout(client.socket.gettimeout() + scale(0, 305))
    for version, client in clients.items():
        with client:
            assert client.head().status == 200
            for number in range(3):
                events[version].put(b"data: %d\n\n" % number)
                assert client.piece() == b"data: %d\n\n" % number
            events[version].put(None)
            assert client.piece() == b""


if scale(False, True):  # these wait for the real limits
    def test_slow_clients_are_sent_away(sandbox, origin, canaries):
        box = sandbox(SITES)
        hello, head = box.connect("origin.test", 443), box.connect("origin.test", 80)
        hello.sendall(b"\x16\x03\x01")
        head.sendall(b"GET / HTTP/1.1\r\nHost: origin.test\r\n")
        for connection in (hello, head):
            connection.settimeout(120)
            assert b" 200 " not in read_to_end(connection)
        box.wait_event(reason="client_silent", sallyport__detail="timed out")
        canaries.assert_world_silent()

    def test_a_frozen_signer_means_no_connection(private_gateway, origin, canaries):
        gateway = private_gateway("worker_timeout = 60;")  # or a new signer could answer in time
        box = gateway.sandbox(allow('hosts = ["origin.test"];'))
        signer = gateway.workers()["signer"]
        gateway.expect_death("signer")
        os.kill(signer, signal.SIGSTOP)
        with pytest.raises(OSError):
            Client(box, "origin.test")
        with contextlib.suppress(ProcessLookupError):
            os.kill(signer, signal.SIGCONT)
        box.wait_event(type="tls", reason="no_certificate")
        canaries.assert_world_silent()

    def test_a_server_that_never_shakes_hands_times_out(sandbox, world):
        world.listen(world.add_host("mute.test"), 443,
                     lambda peer: peer.recv(1 << 20, socket.MSG_WAITALL))
        assert ask(sandbox(allow('hosts = ["mute.test"];')), "mute.test").outcome == (
            502, "upstream_timeout")
