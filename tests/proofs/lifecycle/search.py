# SPDX-License-Identifier: BSD-3-Clause
"""Has Spin search all states of the model, and notes which of its branches were taken."""

import re
from pathlib import Path
from typing import NamedTuple

from ..proof import Refuted, Undecided, run_tool
from . import tie

FILES = ("model.pml", "control.pml", "workers.pml")
DEPTH = 500_000
MEMORY_MEGABYTES = 3500
# A counterexample is as long as the search was deep, so a shorter one is looked for.
SHORT_DEPTHS = (20, 30, 45, 70)
TAKEN = r"taken (\d+)\n"
INCOMPLETE = "max search depth too small|Search not completed|out of memory|MEMLIM"

# The start of an inline's body, or an option up to the end of its guard.
BRANCH = re.compile(r"^\{$|^ *:: .*?(->|$)")
COUNTERS = r"""c_decl {
\#include <stdio.h>
static char taken[%d];
__attribute__((destructor)) static void print_taken(void)
{ for (unsigned i = 0; i < sizeof(taken); i++) if (taken[i]) fprintf(stderr, "taken %%u\n", i); }
}
"""


class Size(NamedTuple):
    at_once: int
    # The roles beside the fast path, or EACH: one service, of each kind in turn; or ALL of them.
    services: str


EACH, ALL = "each", "all"


class Model:
    """A copy in `work` whose branches note that they were taken, and whose steps print."""

    def __init__(self, tree: Path, work: Path) -> None:
        self.work = work
        self.branches: list[str] = []
        self.taken: set[int] = set()
        tables = tie.print_tables(tree, work)
        self.values = {name: int(value)
                       for name, value in re.findall(r"^#define (\w+) (\d+)$", tables, re.M)}
        texts = {"tables.pml": tables} | {name: (tree / tie.HERE / name).read_text()
                                          for name in FILES}
        for name, text in texts.items():
            (work / name).write_text("\n".join(self.marked(name, text.splitlines())) + "\n")

    def marked(self, name: str, lines: list[str]) -> list[str]:
        for number, line in enumerate(lines):
            found = BRANCH.match(line)
            if not found or (line == "{" and not lines[number - 1].startswith("inline")):
                continue
            mark = f" c_code {{ taken[{len(self.branches)}] = 1; }};"
            self.branches.append(f"{name}:{number + 1}: {line.strip()}")
            if "d_step" in line:
                action = line[found.end():].partition("}")[0].strip()
                mark += (f' printf("step: role %d: {action}\\n", roles[W]);' if "(W" in action
                         else f' printf("step: {action}\\n");')
            lines[number] = (found[0] + (" ->" if found[1] == "" else "") + mark
                             + line[found.end():])
        return lines

    def casts(self, wanted: str) -> list[list[int]]:
        """The choices of roles that the search begins with."""
        def has(role: int, name: str) -> bool:
            return bool(self.values[f"ROLES_{name}"] >> role & 1)

        fastpath = self.values["ROLE_FASTPATH"]
        services = [role for role in range(self.values["ROLE_COUNT"])
                    if role != fastpath and has(role, "TOLD")]
        if wanted == ALL:
            return [[fastpath, *services]]
        if wanted != EACH:
            return [[fastpath, *(self.values[f"ROLE_{name.upper()}"] for name in wanted.split())]]
        # Of those that the model cannot otherwise tell apart, one that records events does most.
        kinds = {(has(role, "CUT_WAITS"), has(role, "CUTS"), has(role, "TO_WORLD"),
                  role == self.values["ROLE_HONEYNET"], role == self.values["ROLE_SSHD"]): role
                 for role in sorted(services, key=lambda role: has(role, "EVENTS"))}
        return [[fastpath, role] for role in kinds.values()]

    def run(self, *command: str) -> str:
        done = run_tool(command, self.work)
        if done.returncode:
            raise Undecided(f"{command[0]} failed\n{done.stdout[-2000:]}")
        return done.stdout

    def search(self, size: Size) -> int:
        """The number of states."""
        casts = self.casts(size.services)
        options = " ".join(":: " + "; ".join(f"roles[{w}] = {role}" for w, role in enumerate(cast))
                           for cast in casts)
        terms = " + ".join(f"f({w})" for w in range(len(casts[0])))
        (self.work / "sized.pml").write_text(
            f"#define WORKERS {len(casts[0])}\n#define AT_ONCE {size.at_once}\n"
            f"#define CASTS {options}\n#define SUM(f) ({terms})\n"
            + COUNTERS % len(self.branches) + '#include "model.pml"\n')
        self.run("spin", "-a", "sized.pml")
        self.run("cc", "-w", "-Og", "-DNOREDUCE", "-DNOFAIR",
                 f"-DMEMLIM={MEMORY_MEGABYTES}", "-o", "pan", "pan.c")
        report = self.pan(DEPTH)
        if fault := fault_in(report):
            raise Refuted(f"{fault}\n{self.steps_to(fault)}")
        states = re.search(r"(\S+) states, stored", report)
        if not states or "errors: 0" not in report or re.search(INCOMPLETE, report):
            raise Undecided(f"the search did not finish\n{report[:2000]}")
        return int(float(states[1]))

    def pan(self, depth: int) -> str:
        report = run_tool(["./pan", "-a", "-n", "-w23", f"-m{depth}"], self.work).stdout
        self.taken |= {int(number) for number in re.findall(TAKEN, report)}
        return re.sub(TAKEN, "", report)

    def steps_to(self, fault: str) -> str:
        for depth in (*SHORT_DEPTHS, DEPTH):
            if fault_in(self.pan(depth)) == fault:
                break
        shown = run_tool(["./pan", "-S"], self.work).stdout
        return "\n".join(re.findall(r"^step: (.*)", shown, re.M))

    def require_every_branch(self) -> None:
        missed = [text for number, text in enumerate(self.branches) if number not in self.taken]
        if missed:
            raise Undecided("no state reaches these:\n" + "\n".join(missed))


def fault_in(report: str) -> str | None:
    """The claim that a verifier has refuted, if any."""
    if "pan:1: acceptance cycle" in report:
        return "every_operation_ends: there is an endless cycle"
    found = re.search(r"^pan:1: assertion violated (\w+)", report, re.M)
    return found[1] if found and found[1] != "the_model_has_room" else None
