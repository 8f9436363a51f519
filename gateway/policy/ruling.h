// SPDX-License-Identifier: BSD-3-Clause
// What the judge is asked about, and what it answers.
#pragma once

#include "policy/rule.h"

enum mode {
    MODE_INSPECT,
    MODE_SNI,
    MODE_RAW
};

// Why a denial that would meet a decoy is a rejection.
enum missing {
    MISSING_NOTHING,
    MISSING_HOST,
    MISSING_SERVICE
};

// The zero value drops. At 16 bytes with no padding it stays in registers, which tells in a flood.
struct ruling {
    const struct rule *rule; // the rule that decided, or NULL; lives as long as its policy
    uint16_t verdict;        // enum verdict
    uint16_t reason;         // enum reason
    uint8_t mode;            // enum mode, of an allow
    uint8_t missing;         // enum missing
    // An allow that only the inspector can carry: by name, or with `app` or a budget to enforce.
    // The fast path may send any other through the uplink.
    bool needs_inspector;
    bool by_wildcard; // an allow by a wildcard: the name counts against rule->budget.names
};

// Where a flow is going.
struct destination {
    uint8_t proto; // TCP, UDP, or either ICMP for an echo request
    uint16_t port;
    struct addr addr;
    const char *name; // the canonical name pinned to addr, or NULL
};
