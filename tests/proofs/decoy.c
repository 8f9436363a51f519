// SPDX-License-Identifier: BSD-3-Clause
// Claim: whatever a scenario holds, judge_decoy_flow() leaves an allow alone and never makes one of
// a denial. judging.h assumes this.
//
// Bounds: each look-up in the scenario finds up to two entries.
//
// Assumptions: an allow names its rule. The scenario, its index and the made-up hosts may say
// anything.
#include "proof.h"

#include "policy/judge_decoy.c"

struct host_kind nondet_kind(void);

static struct decoy_entry entries[2];

struct matches matches_begin(const struct index *index, const struct destination *to)
{
    return (struct matches){0};
}

const struct acl_entry *matches_next(struct matches *matches)
{
    size_t found = matches->walk.step++;

    return found < COUNT_OF(entries) && nondet_bool() ? &entries[found].entry : NULL;
}

const struct bucket *walk_next(struct index_walk *walk)
{
    return nondet_bool() ? NEW(struct bucket) : NULL;
}

uint64_t host_hash(uint64_t seed, const char *name, const struct addr *addr)
{
    return nondet_u64();
}

struct host_kind host_kind_of(enum host_role chosen, const char *name, uint64_t hash)
{
    return nondet_kind();
}

bool host_kind_has_port(struct host_kind kind, enum open_ports open, uint16_t port)
{
    return nondet_bool();
}

void prove_decoy(void)
{
    struct policy policy;
    struct destination to;
    struct ruling given;

    __CPROVER_havoc_object(entries);
    __CPROVER_havoc_object(&policy);
    __CPROVER_havoc_object(&to);
    __CPROVER_havoc_object(&given);
    ASSUME(implies(given.verdict == VERDICT_ALLOW, given.rule));

    struct ruling ruling = judge_decoy_flow(&policy, &to, given);

    CLAIM((ruling.verdict == VERDICT_ALLOW) == (given.verdict == VERDICT_ALLOW),
          "a scenario neither gives an allow nor takes one away");
    CLAIM(implies(given.verdict == VERDICT_ALLOW, memcmp(&ruling, &given, sizeof(given)) == 0),
          "an allow is left as it was");

    COVER(ruling.verdict == VERDICT_ALLOW);
    COVER(given.verdict == VERDICT_DROP && ruling.verdict == VERDICT_DECOY);
    COVER(given.verdict == VERDICT_DECOY && ruling.missing == MISSING_SERVICE);
}
