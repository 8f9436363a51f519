# SPDX-License-Identifier: BSD-3-Clause
"""The delay that a proxy adds to a streamed event, while it holds many such streams open.

Opening the streams takes far longer than measuring them. So each side is set up once, and all of
its processes are stopped except during its own turns.
"""

import functools
import signal
import statistics
import time
from dataclasses import dataclass

import event_streams
from control_tools import signal_each
from lab import Authority, new_folder, unique
from lab.process import Process
from stage import SECONDS, Row

STREAMS, SANDBOXES = 5000, 100
DIRECT_STREAMS = 100
EVENT_MILLISECONDS = 1000  # between two events of a stream
WARM_SECONDS = 0.3

HAPROXY_CONF = """
global
    nbthread 1
    maxconn 6000
    log stdout format raw local0
defaults
    mode http
    log global
    option httplog
    option http-no-delay
    timeout client 1h
    timeout server 1h
    timeout connect 5s
frontend inside
    bind 10.99.0.1:443 ssl crt {folder}/front.pem
    http-request deny unless {{ hdr(host) -i {name} }}
    default_backend world
backend world
    server origin {origin}:443 ssl verify required ca-file {ca} sni str({name})
"""


@dataclass
class Side:
    reader: Process
    direct: Process  # reads from the same server, with no proxy between
    pids: list[int]


def open_side(stage, server, name, reader, proxy_pids):
    event_streams.await_open([reader])
    direct = event_streams.start_reader(name, stage.world.ca.path, DIRECT_STREAMS, [stage.host])
    event_streams.await_open([direct])
    return Side(reader, direct, [server.pid, reader.pid, direct.pid, *proxy_pids])


@functools.cache
def behind_gateway(stage, program):
    name = f"{unique('events')}.test"
    _, server = event_streams.serve(stage.world, name, EVENT_MILLISECONDS)
    with stage.measured():
        gateway = stage.lab.gateway(f"max_sandboxes = {SANDBOXES}; shared_streams = 7000;",
                                    program=program)
    boxes = [gateway.sandbox(f'allow = ({{ hosts = ["{name}"]; }});') for _ in range(SANDBOXES)]
    reader = event_streams.start_reader(name, gateway.ca, STREAMS // SANDBOXES, boxes)
    return open_side(stage, server, name, reader, gateway.pids())


@functools.cache
def behind_haproxy(stage):
    name = f"{unique('events')}.test"
    origin, server = event_streams.serve(stage.world, name, EVENT_MILLISECONDS)
    box, folder, authority = stage.plain_sandbox, new_folder("haproxy"), Authority()
    front = authority.issue(name)
    (folder / "front.pem").write_text(front.path.read_text() + front.key_path.read_text())
    (folder / "conf").write_text(HAPROXY_CONF.format(folder=folder, origin=origin.ipv4, name=name,
                                                     ca=stage.world.ca.path))
    with stage.measured():
        proxy = stage.host.spawn("haproxy", "-db", "-f", folder / "conf")
    proxy.wait_until(lambda: stage.host.listening(443), "HAProxy to listen")
    box.hosts.write_text(f"10.99.0.1 {name}\n")
    reader = event_streams.start_reader(name, authority.path, STREAMS, [box])
    return open_side(stage, server, name, reader, [proxy.pid])


def added_in_a_second(side):
    """The 99th percentile through the proxy, less the median without one."""
    for reader in (side.direct, side.reader):
        event_streams.report(reader)
    time.sleep(1)
    proxied, direct = event_streams.report(side.reader), event_streams.report(side.direct)
    assert proxied["streams"] == STREAMS and proxied["events"] > STREAMS / 2, proxied
    return proxied["p99"] - direct["median"]


def added_delay(stage, side):
    """If the machine pauses for 10 ms, that decides a second, so this is the median of several."""
    signal_each(side.pids, signal.SIGCONT)
    time.sleep(WARM_SECONDS)
    with stage.working():
        delays = [added_in_a_second(side) for _ in range(3 * SECONDS)]
    signal_each(side.pids, signal.SIGSTOP)
    return statistics.median(delays)


ROWS = [
    Row("events", f"Added delay of a streamed event at the 99th percentile, {STREAMS:,} streams",
        "µs", "HAProxy", 1.0,
        lambda stage: added_delay(stage, behind_gateway(stage, stage.program)),
        lambda stage: added_delay(stage, behind_haproxy(stage)), is_delay=True),
]
