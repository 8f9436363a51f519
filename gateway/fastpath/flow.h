// SPDX-License-Identifier: BSD-3-Clause
// The flow table: a keyed hash over a fixed array, with TCP state and expiry on the caller's clock.
// It needs no ports or privilege, allocates nothing after it is made, and belongs to one thread.
#pragma once

#include <stdalign.h>

#include "proto/packet.h"

enum direction {
    FROM_SANDBOX,
    TO_SANDBOX
};

enum flow_state {
    FLOW_FREE,
    FLOW_UNANSWERED, // UDP and ICMP
    FLOW_ANSWERED,
    FLOW_OPENING, // TCP
    FLOW_OPEN,
    FLOW_HALF_CLOSED,
    FLOW_CLOSED, // any protocol: it is kept only for stragglers
    FLOW_STATE_COUNT
};

// A tuple and its sandbox, with no padding, so that it hashes and compares as bytes.
struct flow_key {
    struct addr src;
    struct addr dest;
    uint16_t src_port;
    uint16_t dest_port;
    uint16_t proto;
    uint16_t sandbox; // its slot
};

// All that can differ between the keys of IPv4 flows, in a form that stays in two registers.
struct flow_key4 {
    uint64_t addresses;
    uint64_t rest;
};

// The table keeps the fields down to `started`. The rest are zero in a new flow, for its user.
struct flow {
    alignas(64) struct flow_key key;
    uint8_t state;
    uint8_t finished : 2; // bits by direction: a FIN was seen
    uint8_t reset : 2;    // the same: the last segment was a reset
    uint16_t outer_port;  // the source port after the rewrite: a ticket's tag, or the uplink's
    uint32_t last_seen;   // in ticks
    uint32_t acked[2];    // by direction: the last acknowledgement number
    uint64_t bytes[2];
    uint64_t packets[2];
    uint32_t started;

    uint8_t path;
    uint8_t verdict;
    uint8_t reason;
    uint8_t samples;
    uint64_t id;
    uint32_t ticket;
    uint32_t previous; // in its sandbox's list
    uint32_t next;
    uint8_t mac[MAC_SIZE];
    uint16_t vlan;
    bool spare;
    bool forwarded;
    bool has_outer; // it is in the index of answers
};

struct flow_table;

struct flow_table *flow_table_new(uint32_t capacity);
void flow_table_free(struct flow_table *table);
uint32_t flow_table_count(const struct flow_table *table);

static inline struct flow_key flow_key_of(const struct tuple *tuple, size_t sandbox)
{
    return (struct flow_key){tuple->src,       tuple->dest,  tuple->src_port,
                             tuple->dest_port, tuple->proto, (uint16_t)sandbox};
}

// The addresses are in network byte order, and the ports in the host's.
static inline struct flow_key4 flow_key4_of(uint32_t src, uint32_t dest, uint16_t src_port,
                                            uint16_t dest_port, uint16_t proto, uint16_t sandbox)
{
    return (struct flow_key4){(uint64_t)dest << 32 | src, (uint64_t)sandbox << 48 |
                                                              (uint64_t)proto << 32 |
                                                              (uint64_t)dest_port << 16 | src_port};
}

static inline struct tuple flow_tuple(const struct flow *flow)
{
    const struct flow_key *key = &flow->key;

    return (struct tuple){key->src, key->dest, key->src_port, key->dest_port, (uint8_t)key->proto};
}

// A look-up in steps, so that a burst can overlap its cache misses: hash every key, prefetch them
// all, then find each.
uint32_t flow_hash(const struct flow_table *table, const struct flow_key *key);
void flow_prefetch(const struct flow_table *table, const uint32_t *hashes, size_t count);
struct flow *flow_find(const struct flow_table *table, const struct flow_key *key, uint32_t hash);
uint32_t flow_hash4(const struct flow_table *table, struct flow_key4 key);
struct flow *flow_find4(const struct flow_table *table, struct flow_key4 key, uint32_t hash);

// The key must be absent. NULL when the table is full.
struct flow *flow_add(struct flow_table *table, const struct flow_key *key, uint32_t hash,
                      uint64_t now);
void flow_remove(struct flow_table *table, struct flow *flow);

// Flows never move. A flow's number is from 1 to the capacity, and is reused after it is removed.
uint32_t flow_number(const struct flow_table *table, const struct flow *flow);
struct flow *flow_at(const struct flow_table *table, uint32_t number); // NULL for 0

// Counts a packet and follows the flow's state. `now` is in microseconds, on any clock.
void flow_track(struct flow *flow, const struct packet *packet, enum direction direction,
                uint64_t now);
// From its first packet to its last.
uint64_t flow_duration(const struct flow *flow);

// Looks at the next `budget` places of the table, round and round, and calls `expired` for each
// flow that has been idle too long; it must remove the flow. With now = UINT64_MAX all have
// expired.
typedef void flow_visit(void *context, struct flow *flow);
void flow_table_expire(struct flow_table *table, uint64_t now, uint32_t budget, flow_visit *expired,
                       void *context);
// The budget that looks at every place in use.
uint32_t flow_table_extent(const struct flow_table *table);

// A second index, for NAT: finds a flow by its key as the world sees it, in which src and sandbox
// are zero and src_port is the flow's outer_port. Claiming fails if another flow has that key.
bool flow_claim_outer(struct flow_table *table, struct flow *flow, uint16_t port);
struct flow *flow_find_outer(const struct flow_table *table, const struct tuple *outbound);
