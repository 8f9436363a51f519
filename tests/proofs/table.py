# SPDX-License-Identifier: BSD-3-Clause
"""The proofs that CBMC checks, with their bounds and their planted bugs. The slowest come first,
so that the others fill the gaps at the end."""

from tests.mutations.planting import Bug

from .cbmc import Harness
from .proof import Proof

ADDR = "gateway/base/addr.c"
CURSOR = "gateway/base/cursor.h"
DECOY = "gateway/policy/judge_decoy.c"
INDEX = "gateway/policy/index.c"
JUDGE = "gateway/policy/judge.c"
MATCH = "gateway/policy/match.c"
PATH = "gateway/proto/path.c"
RELATIVE = "gateway/base/relative.h"
REQUEST = "gateway/policy/judge_request.c"
SITE = "gateway/policy/site.c"


def floor_loops(prefixes):
    return {"*": max(prefixes, 3) + 1, "holds.0": prefixes + 1, "built_in_floor.0": 17,
            "lacks_private.0": 2, "lacks_private.1": 2, "rows_of.0": 10, "name_is_metadata.0": 6,
            "strcmp.0": 28}


def deny_loops(rules):
    return {"*": rules + 1, "lacks_private.0": 2, "find_deny.0": 4, "judge_address.0": 4}


def request_loops(rules, methods):
    lists = ("filter_has_method_by.0", "denies.0", "any_filter.0", "has_method.0")
    return {"*": rules + 1, "overrides_to.0": 8, **dict.fromkeys(lists, methods + 1)}


def match_loops(rules, ranges):
    return {"*": rules + 1, "service_covers.0": ranges + 1, "any_service.0": ranges + 1}


def index_loops(buckets=3, letters=0):
    texts = ("strlen.0", "strcmp.0", "strchrnul.0", "XXH64.0")
    return {"*": max(buckets, letters) + 1, "prove_index_name.0": (letters + 1) // 2 + 3,
            **dict.fromkeys(texts, letters + 1)}


def read_loops(bytes, symbols):
    in_path = ("path_read.0", "find_quirks.0", "starts_dot_segment.0", "find_early_end.0",
               "contains.0", "skip_host.0", "skip_host.1")
    return {"*": bytes + 1, "hex_decode.0": 2, "strlen.0": 3, **dict.fromkeys(in_path, symbols + 1)}


def automaton_loops(symbols, pattern):
    in_path = ("matches.0", "matches.1", "skip_host.0", "skip_host.1")
    return {"*": max(symbols, pattern) + 2, "spread.0": pattern + 1, "advance.0": pattern + 1,
            **dict.fromkeys(in_path, symbols + 1)}


FLOOR = [
    Proof("floor_dialled",
          Harness("floor.c", "prove_floor_dialled", floor_loops, quick={"prefixes": 1}),
          [Bug(JUDGE, "allow->rule && allow->rule->is_private", "allow->rule")], quick=False),
    Proof("floor_resolved",
          Harness("floor.c", "prove_floor_resolved", floor_loops, quick={"prefixes": 1}),
          [Bug(JUDGE, " && addr_equal(address, &rule->connect_addr)", "")], quick=False),
    Proof("floor",
          Harness("floor.c", "prove_floor", floor_loops,
                  quick={"prefixes": 1}, full={"prefixes": 2}),
          [Bug(SITE, "~addr->words[3]", "addr->words[3]"),
           Bug(SITE, "default:\n        return 3;", "default:\n        return 2;")]),
    Proof("floor_site",
          Harness("floor.c", "prove_floor_site", floor_loops, quick={"prefixes": 1}),
          [Bug(SITE, "V4(172, 16, 0, 0, 12)", "V4(172, 16, 0, 0, 13)"),
           Bug(SITE, "if (holds(&site->sandboxes,", "if (!reason && holds(&site->sandboxes,")],
          quick=False),
]

PATHS = [
    Proof("path_automaton",
          Harness("path.c", "prove_path_automaton", automaton_loops,
                  quick={"symbols": 4, "pattern": 3}, full={"symbols": 6, "pattern": 5}),
          [Bug(PATH, "(wanted == STAR && symbol != '/')", "wanted == STAR"),
           Bug(PATH, "i + 2 < pattern->size &&", "i + 3 < pattern->size &&")]),
    Proof("path_read",
          Harness("path.c", "prove_path_read", read_loops,
                  quick={"bytes": 6, "symbols": 4}, full={"bytes": 9, "symbols": 7}),
          [Bug(PATH, "out->quirks |= QUIRK_EMPTY_SEGMENT", "out->quirks |= 0"),
           Bug(PATH, " || symbol == 0x7f", ""),
           Bug(PATH, "early_quirks | QUIRK_EARLY_END", "QUIRK_EARLY_END"),
           Bug(PATH, "!is_separator(path->symbols[1])", "path->symbols[1] != '/'"),
           Bug(PATH, "out->size == LIMIT_JUDGED", "out->size > LIMIT_JUDGED")]),
    Proof("path_pattern",
          Harness("path.c", "prove_path_pattern",
                  lambda pattern: {"*": pattern + 3, "hex_decode.0": 2},
                  quick={"pattern": 4}, full={"pattern": 7}),
          [Bug(PATH, "text += symbol == TWO_STARS ? 2 : 1", "text++")], quick=False),
    Proof("path_rules",
          Harness("path_rules.c", "prove_path_rules",
                  lambda patterns: {"*": 65, "some_reading.0": patterns + 1},
                  quick={"patterns": 2}, full={"patterns": 3}),
          [Bug(PATH, "quirks <= path->quirks", "quirks < path->quirks")]),
]

DENY = [
    Proof("deny_request",
          Harness("deny_request.c", "prove_deny_request", request_loops,
                  quick={"rules": 2, "methods": 1}, full={"methods": 2}),
          [Bug(REQUEST, "by_method |= ", "by_method = ")]),
    Proof("deny_address",
          Harness("deny.c", "prove_deny_address", deny_loops,
                  quick={"rules": 2}, full={"rules": 4}),
          [Bug(JUDGE, "entry || to->name ? 0 :", "entry || !to->name ? 0 :")]),
    Proof("deny_resolved",
          Harness("deny.c", "prove_deny_resolved", deny_loops,
                  quick={"rules": 2}, full={"rules": 4}),
          [Bug(JUDGE, "published ? rule->connect_port : to->port", "to->port")]),
    Proof("deny_name",
          Harness("deny.c", "prove_deny_name", deny_loops, quick={"rules": 2}, full={"rules": 4}),
          [Bug(JUDGE, "entry_reads_requests(entry))\n        continue;",
               "entry_reads_requests(entry))\n        return NULL;")]),
]

# What the proofs above assume of the parts that they replace.
PARTS = [
    Proof("match",
          Harness("match.c", "prove_match", match_loops,
                  quick={"rules": 2, "ranges": 1}, full={"ranges": 2}),
          [Bug(MATCH, "to->port <= REL", "to->port < REL")], quick=False),
    Proof("index_name",
          Harness("index.c", "prove_index_name", index_loops,
                  quick={"letters": 3}, full={"letters": 7}),
          [Bug(INDEX, "if (out->kind != TARGET_ONE_LABEL) {", "{")], quick=False),
    Proof("index_address", Harness("index.c", "prove_index_address", index_loops),
          [Bug(INDEX, "walk->step / 64 * 64 - 1", "walk->step / 64 * 64 - 2")], quick=False),
    Proof("index_probe",
          Harness("index.c", "prove_index_probe", index_loops, quick={"buckets": 4, "letters": 2}),
          [Bug(INDEX, "a->prefix.bits == b->prefix.bits && ", "")], quick=False),
    Proof("index_hash", Harness("index.c", "prove_index_hash", index_loops, quick={"letters": 3}),
          [Bug(INDEX, "index->seed + (", "index->seed + (uintptr_t)target % 251 + (")],
          quick=False),
    Proof("decoy", Harness("decoy.c", "prove_decoy", lambda: {"*": 3, "memcmp.0": 17}),
          [Bug(DECOY, "{.verdict = VERDICT_DECOY,", "{.verdict = VERDICT_ALLOW,")], quick=False),
    Proof("prefix", Harness("prefix.c", "prove_prefix", lambda: {"*": 5}),
          [Bug(ADDR, "64 + __builtin_clzll(low)", "63 + __builtin_clzll(low)")]),
    Proof("relative", Harness("relative.c", "prove_relative", lambda: {"*": 1}, stand_ins=False),
          [Bug(RELATIVE, "return *offset ?", "return *offset > 0 ?")]),
]

PROOFS = [
    *FLOOR, *PATHS, *DENY,
    Proof("cursor",
          Harness("cursor.c", "prove_cursor", lambda copied: {"*": copied + 1},
                  quick={"copied": 8}, full={"copied": 16}, options=["--pointer-overflow-check"]),
          [Bug(CURSOR, "cursor_take(cursor, 3)", "cursor_take(cursor, 2)"),
           Bug(CURSOR, "size > cursor->left", "size > cursor->left + 1"),
           Bug(CURSOR, "cursor->failed ? 0 : size", "size")]),
    *PARTS,
]
