// SPDX-License-Identifier: BSD-3-Clause
// One round of the leak test: new engines, policies and sites, then traffic with the operator's
// moves in between. All of it follows from the seed and the round's number.
#pragma once

#include "leak_bench.h"

// Ways to make the engine differ from what the oracle is told, for the controls.
enum deceit {
    DECEIT_NONE,
    DECEIT_WIDE_POLICY,
    DECEIT_EMPTY_POLICY,
    DECEIT_MISSED_POLICY,
    DECEIT_MISSED_SITE,
    DECEIT_MISSED_CUT,
    DECEIT_MISSED_DETACH,
    DECEIT_OTHERS_RECORDS, // the records name another sandbox
};

struct round_plan {
    const char *seed;
    uint64_t number;
    uint64_t frames; // about as many, beside a flood's
    bool has_flood;
    enum deceit deceit;
    void (*tampers)(struct bench *bench, struct frame *frame);
};

// With no deceit and no tampering, the first objection fails the test. Otherwise each is counted.
void run_round(struct bench *bench, const struct round_plan *plan);

// What the engine gets in place of random_bytes(), so that a round can be repeated.
extern struct dice engine_dice;
