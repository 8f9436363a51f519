// SPDX-License-Identifier: BSD-3-Clause
// What the leak test's oracle remembers of a round's flows. It forgets nothing until the round
// ends.
#pragma once

#include "leak_rules.h"

enum {
    LEDGER_ENTRIES = 1 << 17,
};

struct ledger_key {
    struct ends ends;
    uint32_t scope;
};

// A flow as its sandbox sees it. The scope is the sandbox's term.
struct known_flow {
    struct ledger_key key;
    uint64_t id;          // in its last allow's record
    uint32_t recorded_at; // the step of that record, or 0
    uint32_t ended_at;    // the step of the record of its end, or 0
    uint32_t unspent;     // allows whose port or ticket has not been seen yet
    uint32_t judged_in;   // the epoch for which `permit` holds
    enum permit permit;
    bool has_passed;
    bool is_forwarded;
};

// A flow as a service or the world sees it. The scope is the gate.
struct outer_flow {
    struct ledger_key key;
    struct known_flow *flow;
};

struct ledger;

struct ledger *ledger_new(void);
void ledger_clear(struct ledger *ledger);

// Each finds an entry, or adds one that is zero but for its key.
struct known_flow *ledger_flow(struct ledger *ledger, uint32_t term, const struct ends *ends);
struct outer_flow *ledger_outer(struct ledger *ledger, unsigned gate, const struct ends *ends);

// A set that may hold, by chance, a few in a hundred of the ends that were never added.
void ledger_add_used(struct ledger *ledger, uint64_t sandbox, const struct ends *ends);
bool ledger_was_used(const struct ledger *ledger, uint64_t sandbox, const struct ends *ends);
