# SPDX-License-Identifier: BSD-3-Clause
"""Checks the proofs, and then that each of them is refuted once a bug is planted for it.

Usage, after one `make prove`: python3 -m tests.proofs.run [OPTION...] [PROOF...]"""

import argparse
import contextlib
import os
import queue
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.mutations.planting import ROOT, Bug, scratch_tree

from . import table
from .lifecycle import table as lifecycle
from .proof import Proof, Refuted, Undecided

PROOFS = {proof.name: proof for proof in [*table.PROOFS, *lifecycle.PROOFS]}
BUILD = ROOT / "build/proofs"
SUMMARY = ROOT / "build/test-summary"
LINES_SHOWN = 20


def check(proof: Proof, tree: Path, quick: bool) -> str:
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        return proof.check(tree, Path(work), quick)


def prove(proof: Proof, quick: bool) -> str:
    return "holds: " + check(proof, ROOT, quick)


def refute(proof: Proof, bug: Bug, trees: queue.SimpleQueue[Path]) -> str:
    if misfit := bug.misfit():
        raise Undecided(f"the bug cannot be planted: {misfit}")
    tree = trees.get()
    try:
        with bug.planted(tree):
            check(proof, tree, quick=True)
    except Refuted as refutation:
        return "caught: " + str(refutation).partition("\n")[0]
    finally:
        trees.put(tree)
    raise Undecided(f"it still holds with {bug.broken!r} for {bug.sound!r} in {bug.file}")


def report(name: str, step: Callable[[], str]) -> bool:
    """Takes one step, prints its line, and says whether it passed."""
    began = time.monotonic()
    log = BUILD / f"{name.replace(' ', '-')}.log"
    log.unlink(missing_ok=True)
    try:
        passed, text = True, step()
    except (Refuted, Undecided) as failure:
        log.write_text(f"{failure}\n")
        lines = f"{type(failure).__name__.lower()}: {failure}".splitlines()[:LINES_SHOWN]
        passed, text = False, "\n     ".join([*lines, f"All of it is in {log}"])
    print(f"{'ok  ' if passed else 'FAIL'} {name:<24} {time.monotonic() - began:5.1f} s  {text}\n",
          end="", flush=True)
    return passed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("proofs", nargs="*", metavar="PROOF", help=", ".join(PROOFS))
    parser.add_argument("--quick", action="store_true",
                        help="the quick set, at its smaller bounds and with one bug each")
    parser.add_argument("--no-bugs", action="store_true", help="plant no bugs")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.proofs if name not in PROOFS]:
        parser.error(f"there is no proof {unknown[0]}; choose from {', '.join(PROOFS)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    proofs = [PROOFS[name] for name in dict.fromkeys(arguments.proofs)] or [
        proof for proof in PROOFS.values() if proof.quick or not arguments.quick]
    trees: queue.SimpleQueue[Path] = queue.SimpleQueue()
    steps = {proof.name: partial(prove, proof, arguments.quick) for proof in proofs}
    BUILD.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if not arguments.no_bugs:
            for job in range(arguments.jobs):
                trees.put(stack.enter_context(scratch_tree(BUILD / f"scratch-{job}")))
            # A bug that is passed over still fails the run once it no longer fits the source.
            steps |= {f"{proof.name} bug {number}": partial(refute, proof, bug, trees)
                      for proof in proofs for number, bug in enumerate(proof.bugs, 1)
                      if number == 1 or not arguments.quick or bug.misfit()}
        pool = ThreadPoolExecutor(arguments.jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        results = list(pool.map(report, steps, steps.values()))
    passed, failed = results.count(True), results.count(False)
    SUMMARY.write_text(f"{passed} {failed} 0\n")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
