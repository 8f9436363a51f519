#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Times `report` and `events` on a log that a gateway writes first, beside the last release and jq.

Usage: log_reading.py [EVENTS], after `scripts/build-release --optimised`. The default is a million.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))

from lab import BINARY, REPOSITORY, Lab, Nginx, isolate, new_folder  # noqa: E402

RELEASE = REPOSITORY / "build/release-optimised/build/sallyport"
POLICY = 'allow = ({ hosts = ["bench.test"]; });'
BUSY_SANDBOXES = 8
# One request in 32 ends its connection, so the log has handshakes and flows too.
LOAD = """count = 0
function request()
    count = count + 1
    return wrk.format(nil, "/page?n=" .. count, count % 32 == 0 and {Connection = "close"} or {})
end"""
JQ_COUNT = 'reduce (inputs | .sallyport.verdict // empty) as $verdict ({}; .[$verdict] += 1)'
JQ_PRINT = '[.timestamp, .sallyport.sandbox, .sallyport.verdict, .event_type, .http.url] | @tsv'
JQ_ONE = 'select(.sallyport.sandbox == "quiet")'


def write_log(lab, events):
    """Busy sandboxes take turns, and between them the sandbox `quiet` fetches a page."""
    (Nginx(lab.world, "bench.test").root / "page").write_text("page")
    script = new_folder("load") / "load.lua"
    script.write_text(LOAD)
    gateway = lab.gateway("log = { max_megabytes = 0; };")
    quiet = gateway.sandbox(POLICY, name="quiet")
    busy = [gateway.sandbox(POLICY, labels={"batch": "bench"}) for _ in range(BUSY_SANDBOXES)]
    written = 0
    with (gateway.state / "events.jsonl").open("rb") as log:
        for turn in range(events // 500 + 1):
            quiet.curl("https://bench.test/page")
            busy[turn % len(busy)].run("wrk", "-t1", "-c32", "-d1s", "-s", script,
                                       "https://bench.test/")
            written += log.read().count(b"\n")
            if written >= events:
                break
        gateway.stop()
        written += log.read().count(b"\n")
    assert written >= events, f"the gateway wrote only {written} events"
    return gateway.state, written


def measure(command, output, runs):
    """The seconds of the fastest run, by the clock and of all processors together."""
    timings = []
    for _ in range(runs):
        with output.open("wb") as file:
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
            subprocess.run(command, stdout=file, check=True)
            elapsed, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        timings.append((elapsed, sum(after[:2]) - sum(before[:2])))
    return min(timings)


def totals(output):
    summary = json.loads(output.read_bytes())
    assert summary["events"] > 0 and summary["unreadable"] == 0
    return summary["events"], summary["verdicts"]


def main(events):
    if not RELEASE.exists() or not shutil.which("jq") or not shutil.which("wrk"):
        sys.exit("Install packages/bench.txt, and run scripts/build-release --optimised.")
    isolate()
    state, events = write_log(Lab(), events)
    log, output = state / "events.jsonl", new_folder("reading") / "output"
    print(f"{events:,} events, {log.stat().st_size / 1e6:.0f} MB, "
          f"{len(os.sched_getaffinity(0))} processors\n")
    peers = {name: measure(["jq", *arguments, log], output, 1)[0] for name, arguments in [
        ("count", ["-n", JQ_COUNT]), ("print", ["-r", JQ_PRINT]), ("one", ["-c", JQ_ONE])]}
    one = ["report", "--json", "--sandbox", "quiet"]
    print("| Command | Seconds | CPU-seconds | Times as fast as the release | As jq |")
    print("|---" * 5 + "|")
    for arguments, place, peer in [(["report", "--json"], state, "count"),
                                   (["report"], state, "count"), (["events"], state, "print"),
                                   (one, state, "one"), (["report", "--json"], log, "count"),
                                   (one, log, "one")]:
        ours, used = measure([BINARY, *arguments, place], output, 3)
        found = "--json" in arguments and totals(output)
        theirs, _ = measure([RELEASE, *arguments, place], output, 1)
        assert not found or found == totals(output), "the release counts otherwise"
        print(f"| {' '.join(arguments)} {'FILE' if place == log else 'STATE'} | {ours:.3f} | "
              f"{used:.3f} | {theirs / ours:.1f} | {peers[peer] / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
