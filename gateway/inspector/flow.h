// SPDX-License-Identifier: BSD-3-Clause
// One flow of a sandbox, TCP or UDP, from its ticket to its end.
//
// One stage has it at a time. TCP begins in sniff.c, which hands it to client.c or relay.c, and UDP
// stays in datagram.c. The stage owns the sockets and frees the flow.
#pragma once

#include "inspector/sandbox.h"
#include "proto/hello.h"

struct inspector_flow;

struct flow_stage {
    // The policy or the site has changed: judge again, and abort if denied.
    void (*review)(struct inspector_flow *flow);
    // Resets its sockets, finishes its records, and frees the stage and the flow.
    void (*abort)(struct inspector_flow *flow, enum reason reason);
    // Optional, once a second. Returns false if it has ended the flow.
    bool (*tick)(struct inspector_flow *flow);
    // The bytes that wait in its buffers.
    size_t (*buffered)(const struct inspector_flow *flow);
};

union peer {
    struct sockaddr any;
    struct sockaddr_in6 longest;
};

struct inspector_flow {
    struct inspector_sandbox *sandbox;
    LIST_ENTRY(inspector_flow) link;
    const struct flow_stage *stage;
    void *state;           // the stage's own
    unsigned idle_seconds; // the stage zeroes it when anything happens
    unsigned idle_limit;   // when idle_seconds passes it, the flow is aborted as idle
    bool is_scanned;       // its requests are read, and so are searched for honeytokens
    bool is_tls;           // they come under TLS
    // The gateway opened it to fetch a package's index. Its stream is plain, even if its requests
    // are to leave over TLS.
    bool is_lookup;
    bool is_diverted; // it is relayed to a decoy, which counts as one of the sandbox's streams
    union peer peer;
    struct destination to;
    char app[APP_LABEL_SIZE]; // the classifier's label, if a rule asked for one
    struct ticket ticket;
};

// NULL, after recording why, if there is no such ticket or its sandbox may open nothing now.
// Give it a stage, or free it, before returning to the event loop.
struct inspector_flow *flow_new(struct inspector *inspector, const union peer *peer);
// A flow of the gateway's own on behalf of `cause`, whose ticket it shares. It copies `to`.
struct inspector_flow *flow_new_lookup(const struct inspector_flow *cause,
                                       const struct destination *to, bool tls);
void flow_enter(struct inspector_flow *flow, const struct flow_stage *stage, void *state,
                unsigned idle_limit);
void flow_free(struct inspector_flow *flow);

// Whether the fast path still has the flow.
bool flow_has_ticket(const struct inspector_flow *flow);

// judge_flow() under the current policy.
struct ruling flow_judge(const struct inspector_flow *flow);
// judge_hello() likewise, and then the check below.
struct ruling flow_judge_hello(const struct inspector_flow *flow, const struct hello *hello);
// Turns an allow into a refusal unless the flow has the label that its rule asks for.
struct ruling flow_check_app(const struct inspector_flow *flow, struct ruling ruling);

// The name that was dialled, or else the address.
const char *flow_host(const struct inspector_flow *flow, char scratch[ADDR_TEXT_SIZE]);

// Starts a record about the flow. detail, a cause in words, may be NULL.
void flow_record(const struct inspector_flow *flow, struct record *record, enum event_type type,
                 const struct ruling *ruling, const char *detail);
// Adds a relay's totals.
void flow_record_totals(struct record *record, uint64_t bytes_out, uint64_t bytes_in);
// Records a refusal of bytes that were not read as TLS or HTTP.
void flow_note(const struct inspector_flow *flow, const struct ruling *ruling, const char *detail);

void flows_tick(struct inspector_sandbox *sandbox);
