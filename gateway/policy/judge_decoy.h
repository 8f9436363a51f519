// SPDX-License-Identifier: BSD-3-Clause
// What the made-up world has where a denied flow or look-up goes. It only ever turns one denial
// into another.
#pragma once

#include "policy/policy.h"
#include "policy/ruling.h"
#include "policy/site.h"

// For judge.c. A ruling that is no decoy's, and that no `expected` excuses, stays as it is.
struct ruling judge_decoy_flow(const struct policy *policy, const struct destination *to,
                               struct ruling ruling);
bool judge_decoy_name_exists(const struct policy *policy, const char *name);
bool judge_decoy_name_is_expected(const struct policy *policy, const char *name);

// The round trip to a decoy's host, in microseconds: 0 for a private address or an internal name.
uint32_t judge_decoy_distance(const struct policy *policy, const struct site *site,
                              const struct destination *to);

// For people. NULL for MISSING_NOTHING.
const char *missing_meaning(enum missing missing);
