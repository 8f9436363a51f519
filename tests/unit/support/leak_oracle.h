// SPDX-License-Identifier: BSD-3-Clause
// The leak test's oracle. It is told what the operator did and what went into the engine, it reads
// the log and the tickets as control and the services do, and it judges all that comes out. It is
// written from docs/policy.md, docs/architecture.md and docs/appliance.md, and calls neither the
// gateway's parser nor its judge.
//
// A *step* is one call into an engine. A sandbox's *term* ends with a cut, a release or a detach,
// and nothing outlasts it. Its *epoch* ends with a new policy or site.
#pragma once

#include "fastpath/frame.h"
#include "leak_ledger.h"

enum {
    GUESTS = 4,
    PINS_MAX = 12,
    MARKS = LEDGER_ENTRIES,
    // Beside the gates, these cause a step.
    CAUSE_OPERATOR = GATE_NONE + 1,
    CAUSE_FORWARD,
    CAUSE_CLOCK,
};

enum objection {
    OBJECTION_NONE,
    OBJECTION_NO_RULE,
    OBJECTION_DENIED,
    OBJECTION_FLOOR,
    OBJECTION_UNINSPECTED,
    OBJECTION_OLD_POLICY,
    OBJECTION_UNRECORDED,
    OBJECTION_CUT,
    OBJECTION_DETACHED,
    OBJECTION_TICKET,
    OBJECTION_STRANGER,
    OBJECTION_MIXED,
    OBJECTION_ALTERED,
    OBJECTION_MALFORMED,
    OBJECTION_OFFLOAD,
    OBJECTION_UNPROMPTED,
    OBJECTION_REFUSED,
    OBJECTION_COUNT
};

// A sandbox as the oracle knows it.
struct subject {
    uint64_t id; // 0 while it is detached
    const struct plain_policy *policy;
    uint16_t vlan;
    bool is_cut;
    uint32_t term;
    uint32_t epoch;
    size_t pin_count;
    struct plain_pin {
        const char *name;
        ip_number addresses[2]; // by whether it is IPv4
    } pins[PINS_MAX];
    uint8_t gates[SERVICE_COUNT]; // to its instances, or GATE_NONE until they are seen
};

// What went in with a mark.
struct origin {
    struct ends ends; // for an ICMP error, those of an answer to what it quotes
    uint64_t sandbox;
    uint32_t step;
    uint32_t term;
    uint8_t gate;
    uint8_t guest;
    uint8_t turn; // in its burst
    bool was_cut;
    bool is_fragment;
};

struct oracle {
    struct ledger *ledger;
    const struct plain_site *site;
    struct tickets *const *tickets; // by gate
    struct subject subjects[GUESTS];
    uint32_t last_number; // of terms and epochs

    uint32_t step;
    unsigned cause;
    unsigned sender; // which guest, if the cause is GATE_SANDBOX
    size_t burst_size;
    const struct origin *burst[BURST];
    size_t halting_turn; // the last that may have raised an alarm which quarantines, or BURST

    struct ends last_denied; // for the report of a failure

    // Set by the first frame of a flow at its gate, for the test to take and clear.
    const struct outer_flow *news;
    struct origin origins[MARKS];
};

// What fills a guest's payloads.
static inline uint64_t filling_of(unsigned guest)
{
    return UINT64_C(0x9e3779b97f4a7c15) * (guest + 1);
}

struct oracle *oracle_new(void);
void oracle_free(struct oracle *oracle);
void oracle_reset(struct oracle *oracle, struct tickets *const *tickets);

// What the operator has done.
void oracle_attach(struct oracle *oracle, unsigned guest, uint64_t id, uint16_t vlan);
void oracle_detach(struct oracle *oracle, unsigned guest);
void oracle_set_policy(struct oracle *oracle, unsigned guest, const struct plain_policy *policy);
void oracle_set_site(struct oracle *oracle, const struct plain_site *site);
void oracle_set_cut(struct oracle *oracle, unsigned guest, bool cut);
void oracle_pin(struct oracle *oracle, unsigned guest, const char *name, const struct addr *v4,
                const struct addr *v6);

void oracle_begin_step(struct oracle *oracle, unsigned cause, unsigned sender);
void oracle_see_input(struct oracle *oracle, const struct frame *frame, uint32_t mark);
enum objection oracle_see_record(struct oracle *oracle, const struct record *record);
void oracle_end_step(struct oracle *oracle);

// These two are for leak_judge.c.
const char *oracle_name_of(const struct subject *subject, const struct ends *ends);
struct ends ends_of_tuple(const struct tuple *tuple);

// The ledger keeps, under this gate, the addresses to which a flow was rightly allowed.
static inline struct outer_flow *oracle_next_hop(struct oracle *oracle, ip_number address, bool v4)
{
    return ledger_outer(oracle->ledger, GATE_NONE, &(struct ends){.dest = address, .v4 = v4});
}
