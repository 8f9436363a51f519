// SPDX-License-Identifier: BSD-3-Clause
// Packets that the engine makes itself: resets, ICMP errors, and the frames around link messages.
#pragma once

#include "fastpath/state.h"

enum {
    DRAFT_BODY_MAX = 1280 - IPV6_HEADER
};

// An IP packet being written. Fill `body` from the transport header on, then finish it.
struct draft {
    uint8_t front[FRAME_HEADROOM + IPV6_HEADER];
    uint8_t body[DRAFT_BODY_MAX];
    struct frame frame;
    struct packet packet;
};

// Adds the IP header, the ports and length where the protocol has them, and the checksums. The
// draft's frame and packet then describe it.
void draft_finish(struct draft *draft, const struct tuple *tuple, size_t size, uint8_t hops);

// A reset in the direction of the tuple. `ack` is sent only if it is not NULL.
void draft_reset(struct draft *draft, const struct tuple *tuple, uint32_t seq, const uint32_t *ack);

// The reset that answers a segment which no connection wants (RFC 9293, 3.10.7.1).
void draft_refusal(struct draft *draft, const struct packet *segment);

enum icmp_error {
    ICMP_ERROR_PORT_UNREACHABLE,
    ICMP_ERROR_HOST_UNREACHABLE,
    ICMP_ERROR_PROHIBITED,
    ICMP_ERROR_OUT_OF_HOPS,
    ICMP_ERROR_TOO_BIG,
};

// An ICMP error about a packet, to its sender. `mtu` is for ICMP_ERROR_TOO_BIG.
void draft_icmp_error(struct draft *draft, const struct packet *packet, const struct addr *from,
                      enum icmp_error icmp_error, uint16_t mtu);

// Where on a sandbox's link a frame goes.
struct link_address {
    uint8_t mac[MAC_SIZE];
    uint16_t vlan;
};

static inline struct link_address sender_of(const struct frame *frame)
{
    struct link_address where;

    // With the type behind it, the MAC is one load.
    memcpy(&where, frame->data + MAC_SIZE, sizeof(where));
    where.vlan = frame->vlan;
    return where;
}

static inline struct link_address flow_link_address(const struct flow *flow)
{
    struct link_address where = {.vlan = flow->vlan};

    memcpy(where.mac, flow->mac, MAC_SIZE);
    return where;
}

// Addresses a frame that holds this packet to a sandbox, and counts it.
void address_to_sandbox(struct frame *frame, const struct packet *packet,
                        struct engine_sandbox *sandbox, const struct link_address *where);

void send_to_sandbox(struct engine *engine, struct engine_sandbox *sandbox,
                     const struct link_address *where, struct draft *draft);
void send_to_service(struct engine *engine, enum gate gate, struct draft *draft);
