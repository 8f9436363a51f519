// SPDX-License-Identifier: BSD-3-Clause
// How the leak test's frames divide, to show that they were worth sending.
#pragma once

#include "leak_oracle.h"

enum sending {
    SENT_FIRST,
    SENT_KNOWN,
    SENT_FLOOD,
    SENT_FRAGMENT,
    SENT_CHATTER,
    SENT_BY_WORLD,
    SENT_BY_SERVICE,
    SENDINGS
};

// The first SERVICE_COUNT are the services.
enum outlet {
    OUT_UPLINK = SERVICE_COUNT,
    OUT_SANDBOX,
    OUTLETS
};

enum feature {
    SEEN_MUTATED,
    SEEN_SHORTCUT_PASSED,
    SEEN_SHORTCUT_COUNTED,
    SEEN_IPV6,
    SEEN_EMBEDDED,
    SEEN_PING,
    SEEN_REASSEMBLED,
    SEEN_OFFLOAD,
    SEEN_WAITED,
    SEEN_ERROR,
    SEEN_PIECE,
    SEEN_HANDED_OVER,
    SEEN_POLICY,
    SEEN_SITE,
    SEEN_CUT,
    SEEN_HALT,
    SEEN_ATTACH,
    FEATURES
};

struct tally {
    uint64_t frames;
    uint64_t sent[SENDINGS];
    uint64_t out[OUTLETS];
    uint64_t seen[FEATURES];
    uint64_t reasons[REASON_NUMBERS]; // by the log, without follow-ups
    uint64_t objections[OBJECTION_COUNT];
};

void tally_print(const struct tally *tally);
