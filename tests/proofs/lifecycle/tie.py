# SPDX-License-Identifier: BSD-3-Clause
"""Holds the model to the shipped C: its tables are printed from it, and its calls are compared."""

import re
from pathlib import Path

from ..proof import Refuted, Undecided, run_tool

HERE = Path("tests/proofs/lifecycle")
CONTROL = Path("gateway/control")
STATES, ROLES = CONTROL / "sandboxes/state", CONTROL / "workers/roles"
# Each inline of control.pml is compared with the function of its name in one of these.
MODELLED = [CONTROL / name for name in (
    "sandboxes/lifecycle.c", "alarms/quarantine.c", "alarms/release.c", "workers/requests.c",
    "api/sandboxes.c")]
# These stand for functions of other files. Only the calls to them are compared.
CALLED = {"sandbox_ref", "sandbox_unref", "spools_drain"}
# These stand for a part of a function, or for several.
HELPERS = {"begin_life", "build_attach", "overtake_approvals", "read_spool", "report_refusal",
           "send_to_those_who_know"}
# A server's link takes the same table through a shorter life, which the model does not have.
LEFT_OUT = {CONTROL / "servers/link.c", STATES.with_suffix(".c")}


def code_of(path: Path) -> str:
    return re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", path.read_text())


def constants(header: Path, prefix: str) -> list[str]:
    return re.findall(rf"^    ((?:{prefix})_[A-Z_]+)\b", code_of(header), re.MULTILINE)


def print_tables(tree: Path, work: Path) -> str:
    """The text of tables.pml."""
    names = (constants(tree / STATES.with_suffix(".h"), "LIFE|QUARANTINE|SANDBOX")
             + constants(tree / ROLES.with_suffix(".h"), "ROLE"))
    # Only the tables are wanted, so the linker drops the functions and what they need.
    built = run_tool(["cc", "-std=c11", "-D_GNU_SOURCE", f"-I{tree}/gateway", "-ffunction-sections",
                      "-Wl,--gc-sections", "-DNAMES=" + " ".join(f"NAME({name})" for name in names),
                      "-o", "tables", tree / HERE / "tables.c", tree / STATES.with_suffix(".c"),
                      tree / ROLES.with_suffix(".c")], work)
    if built.returncode:
        raise Undecided(f"the C tables do not compile\n{built.stdout}")
    return run_tool(["./tables"], work).stdout


def words_by_function(path: Path) -> dict[str, set[str]]:
    """The words in each function or inline, but for members. Both have braces in column one."""
    found = re.findall(r"^\w[^(\n]*?(\w+)\([^;{}]*\)\n\{\n(.*?)^\}", code_of(path), re.M | re.S)
    return {name: set(re.findall(r"(?<![.>])\b\w+", body)) for name, body in found}


def compare_calls(tree: Path) -> None:
    """Each function must raise the same events as its inline, and name the same functions."""
    events = set(constants(tree / STATES.with_suffix(".h"), "SANDBOX"))
    model = words_by_function(tree / HERE / "control.pml")
    functions = model.keys() - HELPERS
    known = functions | events | {"state_step"}
    unseen, faults = functions - CALLED, []
    for path in sorted(each.relative_to(tree) for each in (tree / CONTROL).rglob("*.c")):
        for name, words in words_by_function(tree / path).items():
            if path in MODELLED and name in unseen:
                unseen.remove(name)
                theirs = {word.lower() if word.lower() in functions else word
                          for word in model[name]}
                faults += [f"{name}() has {word} only in {path if word in words else 'the model'}"
                           for word in sorted((words ^ theirs) & known)]
            elif path not in LEFT_OUT and words & (events | {"state_step"}):
                faults.append(f"{name}() in {path} raises an event, and is not in the model")
    faults += [f"{name}() is only in the model" for name in sorted(unseen)]
    if faults:
        raise Refuted("the_model_follows_the_code: " + "\n".join(faults))
