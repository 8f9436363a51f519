# SPDX-License-Identifier: BSD-3-Clause
"""Checks a harness with CBMC: its claims, and that they are not vacuous."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.mutations.planting import ROOT

from .proof import Refuted, Undecided, run_tool

CBMC = ROOT / "build/cbmc/cbmc"
REFUTED_STATUS = 10
# Without __NO_CTYPE, <ctype.h> reads a table of glibc's that CBMC does not have.
LANGUAGE = ["--c11", "-D_GNU_SOURCE", "-D__NO_CTYPE", "-Igateway", "-I."]
CHECKS = ["--bounds-check", "--pointer-check", "--div-by-zero-check", "--signed-overflow-check",
          "--undefined-shift-check", "--unwinding-assertions", "--no-pointer-primitive-check"]
# An array size below 16 makes CBMC 6.6 lose the tie between the two members of a struct addr.
TUNING = ["--drop-unused-functions", "--slice-formula", "--max-field-sensitivity-array-size", "32",
          "--object-bits", "14", "--verbosity", "6"]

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
    options: Sequence[str] = ()
    stand_ins: bool = True  # whether the headers in stand_ins/ come before the real ones

    def command(self, bounds: Bounds) -> list[str | Path]:
        loops = dict(self.loops(**bounds))
        return [CBMC, f"tests/proofs/{self.file}", "--function", self.function,
                *["-Itests/proofs/stand_ins"] * self.stand_ins,
                *LANGUAGE, *CHECKS, *TUNING, *self.options,
                *(f"-DMOST_{name.upper()}={value}" for name, value in bounds.items()),
                "--unwind", str(loops.pop("*")),
                *(word for loop in loops for word in ("--unwindset", f"{loop}:{loops[loop]}"))]

    def look_for_refutation(self, tree: Path, bounds: Bounds) -> None:
        done = run_tool([*self.command(bounds), "--stop-on-fail", "--compact-trace"], tree)
        if done.returncode == 0:
            return
        violated = re.search(r"^Violated property:\n +file (\S+) .*line (\d+).*\n +(.*)",
                             done.stdout, re.M)
        if done.returncode != REFUTED_STATUS or not violated:
            raise Undecided(f"CBMC ended with status {done.returncode}\n{done.stdout[-2000:]}")
        file, line, text = violated.groups()
        # These two show a gap in the harness, and no fault in the code.
        failure = Undecided if text.startswith(("unwinding assertion", "no body")) else Refuted
        raise failure(f"{text} ({Path(file).name}:{line})\n{done.stdout}")

    def prove(self, bounds: Bounds) -> str:
        """One run checks that every assertion holds, but for those of COVER(), which must fail."""
        output = run_tool([*self.command(bounds), "-DCOVERING"], ROOT).stdout
        results = re.findall(r"^\[\S+\] (?:file \S+ )?(?:line \d+ )?(.*): ([A-Z]+)$", output, re.M)
        covers = [(text, status) for text, status in results if text.startswith("never ")]
        checks = [status for text, status in results if not text.startswith("never ")]
        if set(checks) != {"SUCCESS"}:
            self.look_for_refutation(ROOT, bounds)
            raise Undecided(f"CBMC left some checks open\n{output[-2000:]}")
        missed = [text for text, status in covers if status != "FAILURE"]
        if missed or not covers:
            raise Undecided("\n".join(["it may be vacuous:", *(missed or ["it has no COVER()"])]))
        return ", ".join([f"{len(checks)} checks", f"{len(covers)} cases occur",
                          *(f"{name} <= {value}" for name, value in bounds.items())])

    def __call__(self, tree: Path, work: Path, quick: bool) -> str:
        bounds = self.quick if quick else {**self.quick, **self.full}
        if tree == ROOT:
            return self.prove(bounds)
        # A scratch tree has a planted bug, and stopping at the first failure is much quicker.
        self.look_for_refutation(tree, bounds)
        return "no assertion fails"
