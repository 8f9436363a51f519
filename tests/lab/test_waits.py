# SPDX-License-Identifier: BSD-3-Clause
"""Tests that wait for minutes on the real clock at the full scale. They use no processor meanwhile,
so scripts/run-tests runs this file beside the others."""

import queue
import time

from inspection import Client, allow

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
