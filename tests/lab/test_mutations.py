# SPDX-License-Identifier: BSD-3-Clause
"""The table of `make mutations` still fits the source and the tests."""

import sys

import pytest

from lab import REPOSITORY

sys.path.append(str(REPOSITORY))
from tests.mutations.mutations import mutation_of, read_table  # noqa: E402


def test_every_mutation_fits_its_file_and_names_a_test():
    misfits = {name: mutation.misfit() for name, mutation in read_table().items()}
    assert misfits and {name: misfit for name, misfit in misfits.items() if misfit} == {}


@pytest.mark.parametrize("change, fault", [
    ({"sound": "BSD-4-Clause"}, "0 times"), ({"sound": "e"}, "not once"),
    ({"file": "gone.c"}, "no gone.c"), ({"broken": "SPDX"}, "changes nothing"),
    ({"caught_by": "tests/lab/test_mutations.py::test_every"}, "no test"),
    ({"caught_by": "tests/unit/test_judge.c::main"}, "no test"), ({"caught_by": None}, "either")])
def test_an_entry_that_does_not_fit_is_named(change, fault):
    keys = {"file": "Makefile", "sound": "SPDX", "broken": "",
            "caught_by": "tests/lab/test_mutations.py::test_an_entry_that_does_not_fit_is_named"}
    assert mutation_of("sound", **keys).misfit() is None
    assert fault in mutation_of("stale", **keys | change).misfit()
