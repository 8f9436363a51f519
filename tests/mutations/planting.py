# SPDX-License-Identifier: BSD-3-Clause
"""Plants a bug in a scratch copy of the source, to show that a check can fail."""

import contextlib
import fcntl
import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Bug(NamedTuple):
    """A file, text that stands in it once, and what replaces that text."""

    file: str
    sound: str
    broken: str

    def misfit(self, tree: Path = ROOT) -> str | None:
        """Why the bug cannot be planted in today's source, if it cannot."""
        if not (tree / self.file).is_file():
            return f"there is no {self.file}"
        if self.broken == self.sound:
            return "the replacement changes nothing"
        count = (tree / self.file).read_text().count(self.sound)
        return None if count == 1 else f"{self.file} has {self.sound!r} {count} times, not once"

    @contextlib.contextmanager
    def planted(self, tree: Path) -> Iterator[None]:
        """The bug is in the scratch tree until the block ends. Both writes make `make` rebuild."""
        if tree.resolve() == ROOT:
            raise ValueError("a bug is planted only in a scratch tree")
        if misfit := self.misfit(tree):
            raise ValueError(misfit)
        text = (tree / self.file).read_text()
        try:
            (tree / self.file).write_text(text.replace(self.sound, self.broken))
            yield
        finally:
            (tree / self.file).write_text(text)


def sources(tree: Path) -> set[Path]:
    found = set()
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders
                      if name not in ("build", "__pycache__") and not name.startswith(".")]
        found |= {Path(folder, name).relative_to(tree) for name in files if name != ".git"}
    return found


@contextlib.contextmanager
def scratch_tree(folder: Path) -> Iterator[Path]:
    """Gives `folder`/tree, made equal to the source. A second user of the folder waits.

    The tree's own build/ stays from one use to the next, so only what changed is built again. A
    new copy keeps its file's time, so objects that are copied from the real build are up to date.
    """
    tree = folder / "tree"
    tree.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = sources(ROOT)
        for name in sources(tree) - wanted:
            (tree / name).unlink()
        for name in wanted:
            if not (tree / name).exists():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, tree / name)
            elif not filecmp.cmp(ROOT / name, tree / name, shallow=False):
                shutil.copy(ROOT / name, tree / name)
        yield tree
