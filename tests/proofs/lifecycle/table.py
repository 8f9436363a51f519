# SPDX-License-Identifier: BSD-3-Clause
"""The proof of a sandbox's life: the sizes of its search, and the bugs that it must catch."""

from pathlib import Path

from tests.mutations.planting import Bug

from ..proof import Proof
from . import tie
from .search import ALL, EACH, Model, Size

QUICK = [Size(at_once=2, services=EACH)]
FULL = [Size(3, EACH), Size(2, "inspector honeynet"), Size(1, ALL)]

STATE_C, ROLES_C = "gateway/control/sandboxes/state.c", "gateway/control/workers/roles.c"
CONTROL, WORKERS = f"{tie.HERE}/control.pml", f"{tie.HERE}/workers.pml"

BUGS = [
    # A cut does not wait for the dialer.
    Bug(ROLES_C, ".tell = TELL_POLICY,\n            .cut_waits = true,", ".tell = TELL_POLICY,"),
    # A release undoes the halt that overtook it.
    Bug(STATE_C, "QUARANTINE_CUT}, {0}}", "QUARANTINE_CUT}, {.quarantine = QUARANTINE_FREE}}"),
    # A release ends in quarantine.
    Bug(STATE_C, "{.quarantine = QUARANTINE_FREE}", "{.quarantine = QUARANTINE_QUARANTINED}"),
    # The code loses a step that the model has.
    Bug("gateway/control/alarms/release.c", "    spools_drain();\n", ""),
    # A refusal counts as an acknowledgement.
    Bug(WORKERS, "(settled == NO_BATCH || batches[settled].binding)", "settled == NO_BATCH"),
    # A change of policy waits for nobody.
    Bug(CONTROL, "(request != CUT || !sandbox_is_cut || is_among(at, ROLES_CUT_WAITS))",
        "(request == CUT && (!sandbox_is_cut || is_among(at, ROLES_CUT_WAITS)))"),
    # A cut does not wait for a worker whose detach is still on the way.
    Bug(CONTROL, "send(at, PING, 0, is_awaited_in(request))", "skip"),
    # An approval releases a later halt.
    Bug(CONTROL, ":: !answer.overtaken ->", ":: true ->"),
    # A halt of all passes over a sandbox that is being detached.
    Bug(CONTROL, ":: life != LIFE_CLOSING ->", ":: !(life & LIFE_ENDING) ->"),
    # An attach that waited for room brings a release forward.
    Bug(CONTROL, "workers[w].attach_cut || sandbox_is_cut", "sandbox_is_cut"),
    # A sandbox stays though a restarted worker has refused it.
    Bug(CONTROL, ":: answer.refused && is_among(answer.worker, known_to) ->", ":: false ->"),
    # A detach leaves sshd out.
    Bug(CONTROL, "send_detach(1 << ROLE_SSHD,", "send_detach(0,"),
    # The fast path's spool is not drained with the others.
    Bug(CONTROL, "for (source : 0 ..", "for (source : 1 .."),
    # An approval waits for a state that never comes.
    Bug(CONTROL, ":: quarantine == QUARANTINE_CUTTING &&", ":: sandbox_is_cut &&"),
    # A closed port is not noticed.
    Bug(CONTROL, "references == 0 && on_unreferenced == FINISH_DETACH", "false"),
]


def check(tree: Path, work: Path, quick: bool) -> str:
    tie.compare_calls(tree)
    model = Model(tree, work)
    states = sum(model.search(size) for size in (QUICK if quick else FULL))
    model.require_every_branch()
    return f"{states:,} states, which take all {len(model.branches)} branches"


PROOFS = [Proof("lifecycle", check, BUGS)]
