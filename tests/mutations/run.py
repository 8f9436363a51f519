# SPDX-License-Identifier: BSD-3-Clause
"""Plants each mutation of the table in a scratch copy, and requires its test to fail there."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .mutations import Check, Mutation, read_table
from .planting import ROOT, Bug, scratch_tree

FOLDER = ROOT / "build/mutations"
MAKE = ["make", "-s", "SANITIZE=0", "CFLAGS=-O1 -g1", "LTO=", "WERROR="]
# It holds a digest of all the source. Left as it is, it lets old and new programs work together.
KEEP_VERSION = "--old-file=build/obj/gateway/base/os/program.o"
# Programs in build/ that a lab test runs only if its file has this word.
SPECIAL_PROGRAMS = {"rig": "rigged", "confined": "confined"}
PATIENCE_SECONDS = "8"
HANG_SECONDS = "300"


class Outcome(NamedTuple):
    """A test that did not run, or was skipped, has neither passed nor failed."""

    passed: bool
    failed: bool
    output: str


class BuildError(Exception):
    pass


class Workbench:
    """Builds and tests in the scratch tree, and links only the programs that a test needs."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.mutated: set[str] = set()  # the lab's programs that were last linked with a bug

    def run(self, *command: str, **settings: str) -> subprocess.CompletedProcess[str]:
        inherited = {key: value for key, value in os.environ.items()
                     if not key.startswith(("MAKE", "SALLYPORT_", "CMOCKA_"))}
        return subprocess.run(command, cwd=self.tree, env=inherited | settings, text=True,
                              errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT)

    def make(self, *arguments: str) -> None:
        done = self.run(*MAKE, *arguments)
        if done.returncode != 0:
            raise BuildError(done.stdout)

    def programs_of(self, check: Check) -> set[str]:
        if check.is_unit:
            return {f"build/unit/{Path(check.file).stem}"}
        source, build = (self.tree / check.file).read_text(), self.tree / "build"
        names = ["sallyport", "libexec", *(name for name, word in SPECIAL_PROGRAMS.items()
                                           if word in source)]
        return {str(path.relative_to(self.tree)) for name in names
                for path in (build / name, *(build / name).rglob("*")) if path.is_file()}

    def build_sound(self, checks: list[Check]) -> None:
        units = [program for check in checks if check.is_unit
                 for program in self.programs_of(check)]
        lab = ["all", "lab-programs"] if len(units) < len(checks) else []
        self.make("build/libsallyport.a", *lab, *units)

    def build_mutant(self, bug: Bug, check: Check | None) -> None:
        programs = self.programs_of(check) if check else set()
        if check and not check.is_unit:
            # A program's debugging information names each .c file that went into it.
            changed = {program for program in programs if not bug.file.endswith(".c")
                       or bug.file.encode() in (self.tree / program).read_bytes()}
            programs &= changed | self.mutated
            self.mutated = (self.mutated - programs) | changed
        self.make(KEEP_VERSION, "build/libsallyport.a", *programs)

    def test(self, check: Check) -> Outcome:
        limit = ["timeout", "--foreground", "--signal=KILL", HANG_SECONDS]
        if check.is_unit:
            done = self.run(*limit, *self.programs_of(check), CMOCKA_TEST_FILTER=check.test)
            passed = f"OK ] {check.test}\n" in done.stdout
            failed = f"[ RUN      ] {check.test}\n" in done.stdout
        else:
            done = self.run(*limit, "/usr/bin/python3", "-B", "-m", "pytest", "-qx", "--color=no",
                            str(check), SALLYPORT_NO_SKIPS="1",
                            SALLYPORT_PATIENCE=os.environ.get("SALLYPORT_PATIENCE")
                            or PATIENCE_SECONDS)
            passed = bool(re.search(r"^\d+ passed", done.stdout, re.M))
            failed = bool(re.search(r"^(FAILED|ERROR) \S+::", done.stdout, re.M))
        return Outcome(passed and done.returncode == 0, failed and done.returncode != 0,
                       done.stdout)


def try_mutation(bench: Workbench, mutation: Mutation) -> tuple[bool, str, str]:
    """Whether all is as the table says, what happened, and the output that shows it."""
    with mutation.bug.planted(bench.tree):
        try:
            bench.build_mutant(mutation.bug, mutation.check)
        except BuildError as error:
            return False, "does not build", str(error)
        if not mutation.check:
            return True, "is harmless", ""
        outcome = bench.test(mutation.check)
    verb = "is caught by" if outcome.failed else "survives" if outcome.passed else "did not run"
    return outcome.failed, f"{verb} {mutation.check}", outcome.output


def run_all(bench: Workbench, mutations: list[Mutation]) -> int:
    """Returns how many are as the table says."""
    checks = sorted({mutation.check for mutation in mutations if mutation.check})
    print(f"Building {bench.tree.relative_to(ROOT)}", flush=True)
    bench.build_sound(checks)
    sound = {check: bench.test(check) for check in checks}
    print(f"{sum(outcome.passed for outcome in sound.values())} of {len(checks)} tests pass on "
          "the sound code", flush=True)
    passed = 0
    for mutation in mutations:
        if mutation.check and not sound[mutation.check].passed:
            good, output = False, sound[mutation.check].output
            result = f"was not tried: {mutation.check} does not pass on the sound code"
        else:
            good, result, output = try_mutation(bench, mutation)
        (FOLDER / f"{mutation.name}.log").write_text(output)
        print(f"{'ok  ' if good else 'FAIL'} {mutation.name} {result}", flush=True)
        passed += good
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all of the table by default")
    table = read_table()
    names = parser.parse_args().names or list(table)
    fitting = []
    for name in names:
        if name not in table:
            parser.error(f"tests/mutations/table/ has no mutation {name}")
        if misfit := table[name].misfit():
            print(f"FAIL {name} is out of date: {misfit}")
        else:
            fitting.append(table[name])
    try:
        with scratch_tree(FOLDER) as tree:
            passed = run_all(Workbench(tree), fitting)
    except BuildError as error:
        print(f"{error}The sound code does not build.")
        passed = 0
    print(f"Each test's output is in {FOLDER.relative_to(ROOT)}/NAME.log")
    print(f"{passed} passed, {len(names) - passed} failed")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
