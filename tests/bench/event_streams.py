# SPDX-License-Identifier: BSD-3-Clause
"""Starts the two ends of events.c, and asks the readers what they have seen."""

import json
import os
import signal

from lab import REPOSITORY

PROGRAM = REPOSITORY / "build/bench/events"
OPENING_SECONDS = 600


def serve(world, name, milliseconds):
    """A server on a host of its own, which sends each stream an event so often."""
    host, certificate = world.add_host(name), world.ca.issue(name)
    server = world.serve(PROGRAM, "serve", host.ipv4, certificate.path, certificate.key_path,
                         milliseconds, port=443, host=host)
    return host, server


def start_reader(name, ca, each, namespaces):
    """It uses the first namespace's resolver file in all of them."""
    return namespaces[0].spawn(PROGRAM, "read", name, ca, each,
                               *(namespace.path for namespace in namespaces))


def await_open(readers):
    for reader in readers:
        reader.wait_for_output("^open\n", OPENING_SECONDS)


def report(reader):
    """What it has read since the last report. No stream may have broken, or missed an event."""
    known = reader.output.count("\n")
    os.kill(reader.pid, signal.SIGUSR1)
    lines = reader.wait_until(lambda: reader.output.split("\n")[known:-1], "a report")
    seen = json.loads(lines[0])
    assert seen["broken"] == seen["gaps"] == 0, seen
    return seen
