# SPDX-License-Identifier: BSD-3-Clause
"""Runs Sallyport and each peer in turn in one lab, and prints medians and ratios.

Arguments name the rows to run. Every run goes to build/bench/results.json.
docs/performance.md has the method, and the settings for shorter runs and for profiles.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lab"))
# This process is a client too, and OpenSSL reads its settings when it is first imported.
os.environ["OPENSSL_CONF"] = str(Path(__file__).resolve().with_name("openssl.cnf"))

import lab  # noqa: E402
import rows_churn  # noqa: E402
import rows_events  # noqa: E402
import rows_handshakes  # noqa: E402
import rows_https  # noqa: E402
import rows_packets  # noqa: E402
import rows_streams  # noqa: E402
from stage import Stage, rounds  # noqa: E402

ROWS = [*rows_packets.ROWS, *rows_streams.ROWS, *rows_https.ROWS, *rows_handshakes.ROWS,
        *rows_churn.ROWS, *rows_events.ROWS]
SIDES = ("ours", "theirs")
ONLY_SIDE = os.environ.get("BENCH_SIDE")
PROFILE = os.environ.get("BENCH_PROFILE")
FOLDER = lab.REPOSITORY / "build/bench"
COLUMNS = ["Work", "Unit", "Sallyport", "Peer", "The peer", "Ratio", "For each CPU-second", "Aim"]


def play(stage, row, side):
    stage.profile = FOLDER / f"{row.key}-{side}.perf" if PROFILE else None
    result = stage.play(getattr(row, side))
    return {"result": result, "cores_busy": stage.busy, "programs_busy": stage.programs}


def measure(stage, row):
    """The two sides take turns, so that a slow minute of the machine falls on both."""
    runs, start = {side: [] for side in SIDES}, time.monotonic()
    for order in rounds():
        for side in (SIDES[number] for number in order):
            if ONLY_SIDE in (None, side):
                runs[side].append(play(stage, row, side))
    pairs = list(zip(runs["ours"], runs["theirs"]))
    return {"row": row.key, "work": row.work, "peer": row.peer, "unit": row.unit,
            "target": row.target, "seconds": round(time.monotonic() - start), **runs,
            "ratios": [row.ratio(ours["result"], theirs["result"]) for ours, theirs in pairs],
            "cpu_ratios": [per_cpu(ours) / per_cpu(theirs) for ours, theirs in pairs
                           if row.per_cpu]}


def per_cpu(run):
    """All time in which the measured core was not idle counts, whoever took it."""
    return run["result"] / run["cores_busy"][0]


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values, form=figure):
    """The median, and then the lowest and the highest."""
    if not values:
        return ""
    return f"{form(statistics.median(values))} ({form(min(values))}–{form(max(values))})"


def print_line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def chosen_rows(keys):
    unknown = set(keys) - {row.key for row in ROWS}
    if unknown:
        raise SystemExit(f"No row is called {', '.join(sorted(unknown))}. "
                         f"The rows: {' '.join(row.key for row in ROWS)}")
    return [row for row in ROWS if row.key in keys or not keys]


def main(keys):
    rows = chosen_rows(keys)
    if ONLY_SIDE not in (None, *SIDES):
        raise SystemExit(f"BENCH_SIDE is {' or '.join(SIDES)}, not {ONLY_SIDE}.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    lab.isolate()
    stage, results = Stage(), []
    print_line(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    for row in rows:
        result = measure(stage, row)
        ours, theirs = (summary([run["result"] for run in result[side]]) for side in SIDES)
        print_line(row.work, row.unit, ours, row.peer, theirs,
                   *(summary(result[key], "{:.2f}".format) for key in ("ratios", "cpu_ratios")),
                   row.target)
        results.append(result)
        (FOLDER / "results.json").write_text(json.dumps({"version": 2, "rows": results}) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
