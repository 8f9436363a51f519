# SPDX-License-Identifier: BSD-3-Clause
"""The fuzz targets' planted bugs and dictionaries still fit the source (docs/fuzzing.md)."""

import re

from tests.fuzz.planted import BUGS
from tests.fuzz.seeds import ROOT, seeds
from tests.fuzz.words import SOURCES
from tests.mutations.planting import Bug


def targets():
    """Targets of one family are declared by a macro, which may put a prefix to their names."""
    prefixes = {"FUZZ": "", "FILE": "", "STREAM": "decoy_"}
    return {prefixes[family] + name for path in ROOT.glob("tests/fuzz/targets/*.c")
            for family, name in re.findall(r"^(\w+)_TARGET\((\w+)", path.read_text(), re.M)}


def test_every_target_has_a_bug_and_the_input_that_found_it():
    assert set(BUGS) == targets()
    assert {path.parent.name for path in ROOT.glob("tests/fuzz/findings/*/planted")} == targets()


def test_every_bug_can_be_planted():
    assert {target: misfit for target, bug in BUGS.items() if (misfit := Bug(*bug).misfit())} == {}


def test_every_dictionary_has_its_sources():
    assert [pattern for patterns in SOURCES.values() for pattern in patterns
            if not any(ROOT.glob(pattern))] == []


def test_dictionaries_and_seeds_are_for_targets_that_exist():
    assert {*SOURCES, *seeds()} <= targets()
