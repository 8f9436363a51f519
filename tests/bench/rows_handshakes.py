# SPDX-License-Identifier: BSD-3-Clause
"""Floods of TLS handshakes. The load repeats one ClientHello, and so costs less than its answers."""

import collections
import contextlib
import functools
import socket
import ssl
import time

from inspection import hello_of
from lab.namespace import connect
from rows_https import behind_haproxy, fetch_small, warm_sandbox
from stage import SECONDS, Row

NAME = "bench.test"
FLOOD = 1000
IN_FLIGHT = 16  # for each sandbox


def is_answered(connection):
    start = connection.recv(6, socket.MSG_WAITALL)
    return start[0] == 22 and start[5] == 2  # a handshake record that begins with a ServerHello


def diallers(stage, gateway):
    """For each of two sandboxes, a function that connects from it."""
    boxes = [warm_sandbox(stage, gateway) for _ in range(2)]
    return [functools.partial(connect, box, box.resolve(NAME), 443) for box in boxes]


def beside_flood(stage, flooder, other, issuer):
    context, hello = ssl.create_default_context(cafile=issuer.ca), hello_of(issuer, NAME)
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(flooder()) for _ in range(FLOOD)]
        with stage.working():
            for connection in flood:
                connection.sendall(hello)
            start = time.monotonic()
            fetch_small(stage, context, other(), NAME)
            delay = time.monotonic() - start
        assert all(map(is_answered, flood))
    return 1000 * delay


def beside_flood_in_gateway(stage):
    gateway = stage.gateway("inspectors = 1;")
    return beside_flood(stage, *diallers(stage, gateway), gateway)


def beside_flood_in_haproxy(stage):
    box, _ = behind_haproxy(stage)
    dial = functools.partial(connect, box, "10.99.0.1", 443)
    return beside_flood(stage, dial, dial, box)


def answered_hellos(stage, inspectors):
    both_cores = {stage.measured_core, stage.load_core}
    gateway = stage.gateway(f"inspectors = {inspectors};", both_cores)
    waiting, count, hello = collections.deque(), 0, hello_of(gateway, NAME)

    def begin(dial):
        connection = dial()
        connection.sendall(hello)
        waiting.append((dial, connection))

    dials = diallers(stage, gateway)
    with stage.measured(both_cores), stage.working():
        start = time.monotonic()
        for dial in dials * IN_FLIGHT:
            begin(dial)
        while waiting:
            dial, connection = waiting.popleft()
            with connection:
                assert is_answered(connection)
            count += 1
            if time.monotonic() < start + SECONDS:
                begin(dial)
        return count / (time.monotonic() - start)


ROWS = [
    Row("neighbour", f"A first request beside another sandbox's {FLOOD:,} handshakes", "ms",
        "HAProxy", 10, beside_flood_in_gateway, beside_flood_in_haproxy, is_delay=True),
    Row("inspectors", "ClientHellos of two sandboxes, answered by two inspectors on both cores",
        "hellos/s", "Itself, with one", 1.1, functools.partial(answered_hellos, inspectors=2),
        functools.partial(answered_hellos, inspectors=1)),
]
