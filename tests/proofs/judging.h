// SPDX-License-Identifier: BSD-3-Clause
// The shipped judge, with up to MOST_RULES allow rules and as many deny rules. A rule may hold
// anything, except that its `on_deny` denies. Three things stand in for shipped code, and each is
// proved apart:
// - matches_next() gives the rules that match a destination, in any order (match.c, index.c);
// - prefix_contains(), prefix_network() and addr_is_v4() are their plain forms (prefix.c);
// - judge_decoy_flow() leaves an allow alone, and turns a denial into any denial (decoy.c).
#pragma once

#include "plain_addr.h"

// As a function it would be given a pointer to either of a site's pools, and CBMC would take the
// whole site apart to follow that.
#define prefix_contains(prefix, addr) plain_contains(prefix, number_at(addr))
#define prefix_network plain_network
#define addr_is_v4 plain_is_v4

#include "policy/judge.c"

#define matches_begin shipped_matches_begin
#define matches_next shipped_matches_next
#include "policy/match.c"
#undef matches_begin
#undef matches_next

#ifndef MOST_RULES
#define MOST_RULES 3
#endif

static struct policy the_policy;
static struct acl_entry *allow_rules[MOST_RULES], *deny_rules[MOST_RULES];

// The harness says which rules of an index match a destination, as a bit for each.
static unsigned matching(const struct index *index, const struct destination *to);

struct matches matches_begin(const struct index *index, const struct destination *to)
{
    static struct target exact_name = {.kind = TARGET_EXACT}, prefix = {.kind = TARGET_PREFIX};

    // The judge reads the prefix only to choose between two denials, and both can still occur.
    prefix.prefix.addr = addr_of(any_number());
    prefix.prefix.bits = 127;
    return (struct matches){.walk = {.index = index, .step = (int)matching(index, to)},
                            .target = to->name ? &exact_name : &prefix,
                            .host_known = nondet_bool()};
}

const struct acl_entry *matches_next(struct matches *matches)
{
    for (int i = 0; i < MOST_RULES; i++) {
        if (matches->walk.step & 1 << i) {
            matches->walk.step &= ~(1 << i);
            return matches->walk.index == &the_policy.deny_index ? deny_rules[i] : allow_rules[i];
        }
    }
    return NULL;
}

// The judge walks by itself only to find the `on_deny` of a host that it has seen to be listed.
const struct bucket *walk_next(struct index_walk *walk)
{
    static struct bucket bucket;
    static struct bucket_item item;

    REL_SET(item.entry, allow_rules[0]);
    REL_SET(bucket.items, &item);
    return &bucket;
}

// It too only chooses between two denials.
enum alarm reason_alarm(enum reason reason)
{
    return any_up_to(ALARM_COUNT - 1);
}

static enum verdict any_denial(void)
{
    enum verdict verdict = any_up_to(VERDICT_COUNT - 1);

    ASSUME(verdict != VERDICT_ALLOW);
    return verdict;
}

struct ruling judge_decoy_flow(const struct policy *policy, const struct destination *to,
                               struct ruling ruling)
{
    if (ruling.verdict == VERDICT_ALLOW)
        return ruling;
    return (struct ruling){.verdict = any_denial(), .reason = nondet_u8()};
}

static struct acl_entry *any_entry(void)
{
    struct acl_entry *entry = ANY(struct acl_entry);

    entry->rule.on_deny = any_denial();
    return entry;
}

static void any_policy(void)
{
    the_policy.on_deny = any_denial();
    the_policy.decoys.has_expected = nondet_bool();
    for (size_t i = 0; i < MOST_RULES; i++) {
        allow_rules[i] = any_entry();
        deny_rules[i] = any_entry();
    }
}
