# SPDX-License-Identifier: BSD-3-Clause
"""What idle sandboxes cost, and how soon an alarm cuts one off, beside a ping to the gateway.

Usage: control.py [SANDBOXES [TRIALS]]
"""

import json
import socket
import statistics
import struct
import sys
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))

import lab  # noqa: E402
from control_tools import ALLOW_OK, fetch, memory  # noqa: E402

IDLE_SECONDS = 10
REST_SECONDS = 0.05  # so that each trial finds the fast path asleep
STRICT = 'alarms = ({ on = ["metadata"]; do = ["quarantine"]; });'


def cpu_seconds(gateway):
    return sum(int((task / "schedstat").read_text().split()[0]) for pid in gateway.pids()
               for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def idle(stage, count):
    web = lab.Nginx(stage.world, "ok.test")
    gateway = stage.gateway()
    assert fetch(gateway.sandbox(ALLOW_OK)) == web.PAGE
    before = memory(gateway)
    boxes = [gateway.sandbox(ALLOW_OK) for _ in range(count)]
    assert all(fetch(box) == web.PAGE for box in boxes)
    time.sleep(IDLE_SECONDS / 2)
    spent, start = cpu_seconds(gateway), time.monotonic()
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(gateway) - spent) / (time.monotonic() - start)
    each = (memory(gateway) - before) / count
    gateway.close()
    return {"sandboxes": count, "idle_percent_of_a_core": 100 * share,
            "kilobytes_each": each / 1024}


def ping(box):
    with box.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as raw:
        time.sleep(REST_SECONDS)
        start = time.time()
        raw.sendto(struct.pack("!BBHI", 8, 0, 0xF7FF, 0), (box.nameserver, 0))
        assert raw.recv(99)[20] == 0
        return time.time() - start


def cut(box):
    """The cut resets the sandbox's open connections, so it is timed from outside, as a ping is."""
    with box.socket(kind=socket.SOCK_DGRAM) as sender, \
            box.connect(lab.Canaries.public.ipv4, 443) as bystander:
        time.sleep(REST_SECONDS)
        start = time.time()
        sender.sendto(b"x", (lab.Canaries.metadata.ipv4, 80))
        try:
            bystander.recv(1)
        except ConnectionResetError:
            made = time.time() - start
    time.sleep(REST_SECONDS)
    alert = box.wait_event(type="alert", alarm="metadata")
    return made, datetime.fromisoformat(alert["timestamp"]).timestamp() - start


def alarms(stage, trials):
    gateway = stage.gateway()
    samples = []
    for _ in range(trials):
        box = gateway.sandbox(STRICT)
        ping(box)
        samples.append((ping(box), *cut(box)))
        gateway.discard()
    gateway.close()
    round_trip, made, acknowledged = (1e6 * statistics.median(row) for row in zip(*samples))
    return {"ping_microseconds": round_trip, "cut_microseconds": made,
            "cut_in_pings": made / round_trip, "alert_microseconds": acknowledged,
            "alert_in_pings": acknowledged / round_trip}


def main(count=1000, trials=50):
    lab.isolate()
    stage = lab.Lab()
    results = alarms(stage, trials) | idle(stage, count)
    print(json.dumps({key: round(value, 2) for key, value in results.items()}, indent=2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
