# SPDX-License-Identifier: BSD-3-Clause
"""Holds many namespace sandboxes, each with two open HTTPS streams, on one gateway.

A tenth of them is held first, for a short time, to compare the memory.
It fails if a stream breaks or misses an event, if anything is refused or a record is lost, or if a
sandbox does not come back after a restart. It prints times, descriptors and memory as it goes.
"""

import argparse
import contextlib
import json
import math
import os
import re
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))
os.environ.setdefault("SALLYPORT_PATIENCE", "120")
os.environ["OPENSSL_CONF"] = str(Path(__file__).resolve().with_name("openssl.cnf"))

import event_streams  # noqa: E402
import lab  # noqa: E402
from control_tools import descriptors, limit_files, metrics  # noqa: E402
from inspection import ask  # noqa: E402
from stage import Stage  # noqa: E402

DESCRIPTORS = 20000
STREAMS_EACH = 2
SERVERS = 4  # each has a reader of its own, so that no process of the load needs more descriptors
EVENT_SECONDS = 5
POLICY = 'allow = ({ hosts = ["*.events.test", "ok.test"]; });'
NEWCOMERS = 5


def show(**figures):
    print(json.dumps({key: round(value, 2) for key, value in figures.items()}), flush=True)


@contextlib.contextmanager
def timed(name):
    start = time.monotonic()
    yield
    show(**{f"{name}_seconds": time.monotonic() - start})


def memory(gateway):
    """Bytes in all its processes, with shared pages counted once. The programs' own files are left
    out, since a process's part of those depends on what else runs on the machine."""
    text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in gateway.pids())
    return 1024 * sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+)", text, re.M)))


def start_gateway(stage, count):
    room = count + 2 * NEWCOMERS
    gateway = stage.gateway(f"""max_sandboxes = {room}; shared_streams = 2048;
        inspectors = {math.ceil(room / 1750)}; honeynets = {math.ceil(room / 5500)};""",
                            start=False)
    return limit_files(gateway, DESCRIPTORS).start()


def open_streams(gateway):
    boxes = gateway.attachments
    readers = [event_streams.start_reader(f"s{number}.events.test", gateway.ca, STREAMS_EACH,
                                          boxes[number::SERVERS]) for number in range(SERVERS)]
    event_streams.await_open(readers)
    assert metrics(gateway)["sallyport_streams_open"] >= STREAMS_EACH * len(boxes)
    return readers


def newcomer_milliseconds(gateway, web):
    """From making its namespace to the last byte of a page, which is fetched over HTTPS."""
    start = time.monotonic()
    box = gateway.sandbox(POLICY)
    assert ask(box, web.name).body.decode() == web.PAGE
    took = time.monotonic() - start
    gateway.discard(keep=len(gateway.attachments) - 1)
    return 1000 * took


def hold(gateway, readers, web, seconds):
    for reader in readers:
        event_streams.report(reader)
    start, newcomers = time.monotonic(), []
    for number in range(1, NEWCOMERS + 1):
        time.sleep(max(0, start + seconds * number / NEWCOMERS - time.monotonic()))
        newcomers.append(newcomer_milliseconds(gateway, web))
        assert gateway.api("GET", "/v1/ready")["ready"]
    seen = [event_streams.report(reader) for reader in readers]
    fewest = min(each["fewest"] for each in seen)
    assert fewest >= seconds / EVENT_SECONDS // 2, seen
    show(held_seconds=time.monotonic() - start, streams=sum(each["streams"] for each in seen),
         events=sum(each["events"] for each in seen), fewest_events_of_a_stream=fewest,
         p99_event_milliseconds=max(each["p99"] for each in seen) / 1000,
         median_newcomer_milliseconds=sorted(newcomers)[NEWCOMERS // 2],
         slowest_newcomer_milliseconds=max(newcomers),
         most_descriptors_of_a_process=max(descriptors(gateway)))


def assert_no_failure(gateway, *permitted):
    counts = metrics(gateway)
    for reason in ("allowed", *permitted):
        del counts[f'sallyport_reasons_total{{reason="{reason}"}}']
    failures = {name: count for name, count in counts.items()
                if count and re.search("(reasons|losses|restarts|refused)_total", name)}
    assert not failures, failures


def restart(gateway, crash):
    """A sandbox is back when the gateway answers a question that it sends over its link."""
    with timed("all_back"):
        with timed("stop"):
            gateway.kill() if crash else gateway.stop()
        with timed("start"):
            gateway.start()
        for box in gateway.attachments:
            box.resolve("ok.test")
    assert gateway.api("GET", "/v1/status")["sandboxes"] == len(gateway.attachments)


def fill(stage, web, count, seconds):
    """Returns the gateway, its readers, and the bytes that a sandbox and a stream have cost it."""
    gateway = start_gateway(stage, count)
    newcomer_milliseconds(gateway, web)
    show(sandboxes=count, inspectors=len(gateway.pids("inspector")))
    empty = memory(gateway)
    with timed("attach"):
        for _ in range(count):
            gateway.sandbox(POLICY)
    attached = memory(gateway)
    with timed("open"):
        readers = open_streams(gateway)
    hold(gateway, readers, web, seconds)
    full = memory(gateway)
    costs = (attached - empty) / count, (full - attached) / count / STREAMS_EACH
    show(kilobytes_for_a_sandbox=costs[0] / 1024, kilobytes_for_a_stream=costs[1] / 1024,
         megabytes_in_all=full / 2**20)
    assert_no_failure(gateway)
    return gateway, readers, costs


def stop_all(readers):
    for reader in readers:
        reader.stop(signal.SIGKILL)


def run(stage, web, options):
    gateway, readers, small = fill(stage, web, options.sandboxes // 10,
                                   min(options.seconds, 2 * EVENT_SECONDS))
    stop_all(readers)
    gateway.close()
    gateway, readers, large = fill(stage, web, options.sandboxes, options.seconds)
    show(memory_for_a_sandbox_to_a_tenth=large[0] / small[0],
         memory_for_a_stream_to_a_tenth=large[1] / small[1])
    if options.pause:
        print(f"The restart waits for {options.pause} to exist.", flush=True)
        lab.wait_until(options.pause.exists, str(options.pause), 1800)
    restart(gateway, options.crash)
    stop_all(readers)
    with timed("reopen"):
        open_streams(gateway)
    # The new gateway does not know the connections that the old readers have closed.
    assert_no_failure(gateway, "no_flow")
    gateway.check()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandboxes", type=int, default=10000)
    parser.add_argument("--seconds", type=int, default=300, help="how long the streams are held")
    parser.add_argument("--crash", action="store_true", help="restart by SIGKILL, not SIGTERM")
    parser.add_argument("--pause", type=Path, metavar="FILE",
                        help="wait for this file before the restart, as to start a profiler")
    options = parser.parse_args()
    if options.sandboxes < 10 * SERVERS:
        parser.error(f"it takes at least {10 * SERVERS} sandboxes")
    lab.isolate()
    cores, stage = os.sched_getaffinity(0), Stage().lab
    os.sched_setaffinity(0, cores)  # Nothing is compared with a peer, so all share every core.
    for number in range(SERVERS):
        event_streams.serve(stage.world, f"s{number}.events.test", 1000 * EVENT_SECONDS)
    run(stage, lab.Nginx(stage.world, "ok.test"), options)


if __name__ == "__main__":
    main()
