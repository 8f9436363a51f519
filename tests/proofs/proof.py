# SPDX-License-Identifier: BSD-3-Clause
"""What the runner asks of a proof, whichever tool checks it."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.mutations.planting import Bug

PROCESSOR_SECONDS = 600
WALL_SECONDS = 3 * PROCESSOR_SECONDS
MEMORY_BYTES = 4 << 30


class Refuted(Exception):
    """The tool found a case in which the claim is false. Only this catches a planted bug.

    The first line names the assertion, and the rest may show the case."""


class Undecided(Exception):
    """The tool gave no answer that counts: a compile error, a limit, or a vacuous proof."""


class Proof(NamedTuple):
    """`check(tree, work, quick)` checks the source in `tree`, at the quick size or the full one.

    It may write in the empty folder `work`. It returns a few words on the size of what it proved,
    or raises Refuted or Undecided. Each of `bugs` must be refuted at the quick size."""

    name: str
    check: Callable[[Path, Path, bool], str]
    bugs: Sequence[Bug]
    quick: bool = True  # whether it belongs to the quick set


def run_tool(command: Sequence[str | Path], folder: Path) -> subprocess.CompletedProcess[str]:
    """Runs a command in a folder within the limits above. Its stdout holds its stderr too."""
    done = subprocess.run(
        ["timeout", "--foreground", str(WALL_SECONDS),
         "prlimit", f"--cpu={PROCESSOR_SECONDS}", f"--as={MEMORY_BYTES}", "--core=0", *command],
        cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        text=True, errors="replace")
    if not 0 <= done.returncode < 124:
        raise Undecided(f"{command[0]} could not start, crashed or passed a limit "
                        f"(status {done.returncode})\n{done.stdout[-2000:]}")
    return done
