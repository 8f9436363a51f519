// SPDX-License-Identifier: BSD-3-Clause
// The judge: every verdict of the live gateway, `explain` and `replay` comes from these functions.
// They do no I/O, allocate nothing, and may be called from any thread.
#pragma once

#include "base/addr.h"
#include "base/reason.h"
#include "policy/policy.h"
#include "policy/site.h"

enum mode {
    MODE_INSPECT,
    MODE_SNI,
    MODE_RAW
};

// The zero value drops.
struct ruling {
    enum verdict verdict;
    enum reason reason;
    const struct rule *rule; // the rule that decided, or NULL; lives as long as its policy
    enum mode mode;          // of an allow
    // An allow that only the inspector can carry: by name, or with `app` or a budget to enforce.
    // The fast path may send any other through the uplink.
    bool needs_inspector;
};

// Where a flow is going.
struct destination {
    uint8_t proto; // TCP, UDP, or either ICMP for an echo request
    uint16_t port;
    struct addr addr;
    const char *name; // the canonical name pinned to addr, or NULL
};

// The first packet of a flow. DNS (port 53) never comes here: the resolver takes it.
struct ruling judge_flow(const struct policy *policy, const struct site *site,
                         const struct destination *to);
