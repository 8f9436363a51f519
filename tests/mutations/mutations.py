# SPDX-License-Identifier: BSD-3-Clause
"""Reads the table of mutations in table/, and finds entries that no longer fit the source."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from .planting import ROOT, Bug

TABLE = Path(__file__).parent / "table"


class Check(NamedTuple):
    """One unit test or lab test, which the table writes as FILE::TEST."""

    file: str
    test: str

    def __str__(self) -> str:
        return f"{self.file}::{self.test}"

    @property
    def is_unit(self) -> bool:
        return self.file.endswith(".c")

    def exists(self) -> bool:
        name = re.escape(self.test.partition("[")[0])
        pattern = rf"cmocka_unit_test\w*\(\s*{name}\b" if self.is_unit else rf"^def {name}\("
        return (ROOT / self.file).is_file() and bool(
            re.search(pattern, (ROOT / self.file).read_text(), re.M))


class Mutation(NamedTuple):
    name: str
    bug: Bug
    check: Check | None
    harmless: str | None  # why no behaviour can differ

    def misfit(self) -> str | None:
        if bool(self.check) == bool(self.harmless):
            return "it needs either `caught_by` or `harmless`"
        if self.check and not self.check.exists():
            return f"there is no test {self.check}"
        return self.bug.misfit()


def mutation_of(name: str, file: str, sound: str, broken: str, caught_by: str | None = None,
                harmless: str | None = None) -> Mutation:
    check = Check(*caught_by.partition("::")[::2]) if caught_by else None
    return Mutation(name, Bug(file, sound, broken), check, harmless)


def read_table() -> dict[str, Mutation]:
    # The files are read as one, so that a name which is used twice is an error.
    text = "".join(path.read_text() for path in sorted(TABLE.glob("*.toml")))
    return {name: mutation_of(name, **keys) for name, keys in tomllib.loads(text).items()}
