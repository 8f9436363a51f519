// SPDX-License-Identifier: BSD-3-Clause
// Answers one DNS query from the policy and the pins alone, and records it.
#pragma once

#include <sys/queue.h>

#include "base/ipc/pins.h"
#include "base/ipc/sandbox_table.h"
#include "base/ipc/ticket.h"
#include "policy/judge.h"
#include "proto/honeytoken.h"
#include "resolver/tunnel.h"

// What the resolver knows of one sandbox.
struct resolver_sandbox {
    struct sandbox_entry entry;
    struct policy *policy;
    struct policy *server_policy; // for its servers' queries, or NULL
    struct pins *pins;
    json_t *containers; // {NAME: [IPV4, IPV6]} of those on its own bridge, or NULL
    struct tunnel_watch *tunnels;
    struct honeytokens *honeytokens;
    TAILQ_HEAD(, dns_connection) connections; // over TCP, oldest first
    size_t connection_count;
};

// Returns the size of the reply, or 0 if the bytes get none. `time` is clock_wall().
size_t answer_query(struct resolver_sandbox *sandbox, const struct site *site,
                    const struct ticket *ticket, const void *query, size_t size, uint64_t time,
                    uint8_t out[DNS_REPLY_SIZE]);

// Records a connection that gave no query to answer.
void answer_record_no_query(const struct resolver_sandbox *sandbox, const struct ticket *ticket,
                            const char *cause, uint64_t time);

// The honeytoken in a query's name that should raise an alarm, or NULL. `tokens` may be NULL.
const struct honeytoken *answer_find_honeytoken(struct honeytokens *tokens,
                                                const struct dns_question *question,
                                                const struct ruling *ruling);

// Adds app_proto and dns.* to a record. The question may be NULL.
void answer_describe_question(const struct dns_question *question, struct record *record);
