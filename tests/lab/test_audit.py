# SPDX-License-Identifier: BSD-3-Clause
"""The threat model gives a command for each promise, and the command still names real tests."""

import re
import subprocess

from lab import REPOSITORY

PAGE = (REPOSITORY / "docs/threat-model.md").read_text().partition("## Checking the promises")[2]


def test_each_promise_has_a_row():
    promises = (REPOSITORY / "docs/architecture.md").read_text().split("## Promises")[1]
    titles = re.findall(r"^(\d+\.) \*\*(.*?)[.,:]?\*\*", promises.partition("\n## ")[0], re.M)
    rows = re.findall(r"^\| (\d+\.) (.*?) \| `make ", PAGE, re.M)
    assert rows and rows == [(number, re.sub(r"\[(.*?)\]\(.*?\)", r"\1", title))
                             for number, title in titles]


def test_each_word_of_a_command_names_a_test_file():
    words = " ".join(re.findall(r'TESTS="(.*?)"', PAGE)).split()
    files = " ".join(path.name for path in REPOSITORY.glob("tests/*/test_*.*"))
    assert words and [word for word in words if word not in files] == []


def test_a_word_that_names_no_test_runs_none():
    done = subprocess.run([REPOSITORY / "scripts/run-tests", "test_floor", "no_such_test"],
                          capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "'no_such_test'" in done.stderr
