# SPDX-License-Identifier: BSD-3-Clause
"""Floods of TLS handshakes. The load repeats one ClientHello, so it costs less than the answers."""

import contextlib
import functools
import selectors
import socket
import ssl
import time

from inspection import hello_of
from lab.namespace import connect
from lab.settings import PATIENCE
from rows_https import behind_haproxy, fetch_small, warm_sandbox
from stage import SECONDS, Row

NAME = "bench.test"
FLOOD = 1000
IN_FLIGHT = 32  # for each sandbox


def is_answered(connection):
    start = connection.recv(6, socket.MSG_WAITALL)
    return start[0] == 22 and start[5] == 2  # a handshake record that begins with a ServerHello


def beside_flood(stage, flooder, other):
    """Each of the two is a sandbox, and the address at which it finds the proxy."""
    context, hello = ssl.create_default_context(cafile=other[0].ca), hello_of(flooder[0], NAME)
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(connect(*flooder, 443)) for _ in range(FLOOD)]
        with stage.working():
            for connection in flood:
                connection.sendall(hello)
            start = time.monotonic()
            fetch_small(stage, context, connect(*other, 443), NAME)
            delay = time.monotonic() - start
        assert all(map(is_answered, flood))
    return 1000 * delay


def two_clients(stage, gateway):
    boxes = [warm_sandbox(stage, gateway) for _ in range(2)]
    return [(box, box.resolve(NAME)) for box in boxes]


def beside_flood_in_gateway(stage):
    return beside_flood(stage, *two_clients(stage, stage.gateway("inspectors = 1;")))


def beside_flood_in_haproxy(stage):
    client = behind_haproxy(stage)[0], "10.99.0.1"
    return beside_flood(stage, client, client)


def send_hellos(clients, hello):
    """Returns how many were answered in a second."""
    selector, count, start = selectors.DefaultSelector(), 0, time.monotonic()

    def begin(box, address):
        connection = box.socket()
        connection.setblocking(False)
        connection.connect_ex((address, 443))
        selector.register(connection, selectors.EVENT_WRITE, (box, address))

    for client in clients * IN_FLIGHT:
        begin(*client)
    while selector.get_map():
        ready = selector.select(PATIENCE)
        assert ready, "a hello was not answered"
        for (connection, _, awaited, client), _ in ready:
            if awaited == selectors.EVENT_WRITE:
                connection.sendall(hello)
                selector.modify(connection, selectors.EVENT_READ, client)
                continue
            selector.unregister(connection)
            with connection:
                assert is_answered(connection)
            count += 1
            if time.monotonic() < start + SECONDS:
                begin(*client)
    return count / (time.monotonic() - start)


def answered_hellos(stage, inspectors):
    both_cores = {stage.measured_core, stage.load_core}
    gateway = stage.gateway(f"inspectors = {inspectors};", both_cores)
    clients, hello = two_clients(stage, gateway), hello_of(gateway, NAME)
    with stage.measured(both_cores), stage.working():
        return send_hellos(clients, hello)


ROWS = [
    Row("neighbour", f"A first request beside another sandbox's {FLOOD:,} handshakes", "ms",
        "HAProxy", 1, beside_flood_in_gateway, beside_flood_in_haproxy, is_delay=True),
    Row("inspectors", "ClientHellos of two sandboxes, answered by two inspectors on both cores",
        "hellos/s", "Itself, with one", 1, functools.partial(answered_hellos, inspectors=2),
        functools.partial(answered_hellos, inspectors=1)),
]
