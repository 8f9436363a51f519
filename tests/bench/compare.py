# SPDX-License-Identifier: BSD-3-Clause
"""Runs each row for this tree's program and for another in turns, with no peers.

Usage: compare.py PROGRAM [ROW...]. The figures also go to build/bench/comparison.json.
"""

import json
import statistics
import sys
from pathlib import Path

from bench import FOLDER, chosen_rows, print_line, summary
from lab import BINARY, isolate
from stage import Stage, rounds


def compare(stage, row, programs):
    runs = [], []
    for order in rounds():
        for side in order:
            stage.program = programs[side]
            runs[side].append(stage.play(row.ours))
    return runs


def main(other, keys):
    rows = chosen_rows(keys)
    isolate()
    stage, results = Stage(), []
    print_line("Row", "Unit", "Rounds", "This tree", "The other", "Ratio")
    print("|---" * 6 + "|")
    for row in rows:
        ours, theirs = compare(stage, row, (BINARY, other))
        ratios = list(map(row.ratio, ours, theirs))
        results.append({"row": row.key, "runs": ours, "other_runs": theirs,
                        "ratio": statistics.median(ratios)})
        print_line(row.key, row.unit, len(ours), summary(ours), summary(theirs),
                   summary(ratios, "{:.2f}".format))
        (FOLDER / "comparison.json").write_text(
            json.dumps({"version": 1, "other": str(other), "rows": results}) + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
