# SPDX-License-Identifier: BSD-3-Clause
"""Checks a harness with CBMC: first its claims, and then that they are not vacuous."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tests.mutations.planting import ROOT

from .proof import Refuted, Undecided, run_tool

CBMC = ROOT / "build/cbmc/cbmc"
REFUTED_STATUS = 10
# Without __NO_CTYPE, <ctype.h> reads a table of glibc's that CBMC does not have.
COMMON = ["--c11", "-D_GNU_SOURCE", "-D__NO_CTYPE", "-Igateway", "-I.", "--drop-unused-functions",
          "--slice-formula", "--object-bits", "14", "--verbosity", "6"]
CLAIMS = ["--bounds-check", "--pointer-check", "--pointer-overflow-check", "--div-by-zero-check",
          "--signed-overflow-check", "--undefined-shift-check", "--unwinding-assertions",
          "--stop-on-fail", "--compact-trace", "--external-sat-solver", "cadical"]
COVERS = ["-DCOVERING", "--no-standard-checks", "--cover", "cover"]

Bounds = Mapping[str, int]


@dataclass(frozen=True)
class Harness:
    """A function of a file in this folder, with the bounds that it takes as macros.

    `loops(**bounds)` says how far to unwind loops, by CBMC's names for them, and under "*" all
    others. A number that is too small fails the proof, so none of them is an assumption."""

    file: str
    function: str
    loops: Callable[..., Mapping[str, int]]
    quick: Bounds = field(default_factory=dict)
    full: Bounds = field(default_factory=dict)
    stand_ins: bool = True  # whether the headers in stand_ins/ come before the real ones

    def command(self, bounds: Bounds) -> list[str | Path]:
        loops = dict(self.loops(**bounds))
        return [CBMC, f"tests/proofs/{self.file}", "--function", self.function,
                *["-Itests/proofs/stand_ins"] * self.stand_ins, *COMMON,
                *(f"-DMOST_{name.upper()}={value}" for name, value in bounds.items()),
                "--unwind", str(loops.pop("*")),
                *(word for loop in loops for word in ("--unwindset", f"{loop}:{loops[loop]}"))]

    def check_claims(self, tree: Path, bounds: Bounds) -> None:
        done = run_tool([*self.command(bounds), *CLAIMS], tree)
        if done.returncode == 0 and "VERIFICATION SUCCESSFUL" in done.stdout:
            return
        violated = re.search(r"^Violated property:\n +file (\S+) .*line (\d+).*\n +(.*)",
                             done.stdout, re.M)
        if done.returncode != REFUTED_STATUS or not violated:
            raise Undecided(f"CBMC ended with status {done.returncode}\n{done.stdout[-2000:]}")
        file, line, text = violated.groups()
        # These two show a gap in the harness, and no fault in the code.
        failure = Undecided if text.startswith(("unwinding assertion", "no body")) else Refuted
        raise failure(f"{text} ({Path(file).name}:{line})\n{done.stdout}")

    def count_covers(self, tree: Path) -> int:
        """What can happen within the quick bounds can happen within the full ones."""
        done = run_tool([*self.command(self.quick), *COVERS], tree)
        goals = re.findall(r"^\[\S+\.coverage\.\d+\] (.*): (\w+)$", done.stdout, re.M)
        if done.returncode != 0 or not goals:
            raise Undecided(f"CBMC checked no COVER()\n{done.stdout[-2000:]}")
        if missed := [goal for goal, status in goals if status != "SATISFIED"]:
            raise Undecided("\n".join(["these cases never occur:", *missed]))
        return len(goals)

    def __call__(self, tree: Path, work: Path, quick: bool) -> str:
        bounds = self.quick if quick else {**self.quick, **self.full}
        self.check_claims(tree, bounds)
        return ", ".join([*(f"{name} <= {value}" for name, value in bounds.items()),
                          f"{self.count_covers(tree)} cases occur"])
