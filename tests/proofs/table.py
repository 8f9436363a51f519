# SPDX-License-Identifier: BSD-3-Clause
"""The proofs that CBMC checks, with their bounds and their planted bugs."""

from tests.mutations.planting import Bug

from .cbmc import Harness
from .proof import Proof

CURSOR = "gateway/base/cursor.h"

PROOFS = [
    Proof("cursor",
          Harness("cursor.c", "prove_cursor", lambda copied: {"*": copied + 1},
                  quick={"copied": 8}, full={"copied": 32}),
          [Bug(CURSOR, "cursor_take(cursor, 3)", "cursor_take(cursor, 2)"),
           Bug(CURSOR, "size > cursor->left", "size > cursor->left + 1"),
           Bug(CURSOR, "cursor->failed ? 0 : size", "size")]),
]
