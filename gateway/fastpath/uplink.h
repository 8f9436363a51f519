// SPDX-License-Identifier: BSD-3-Clause
// The gateway as a station on the uplink: it finds next hops, and answers for its own addresses.
#pragma once

#include "fastpath/neighbour.h"

struct uplink;

struct uplink *uplink_new(void);
void uplink_free(struct uplink *uplink);

// Whether the engine has an uplink for this family.
static inline bool uplink_carries(const struct engine *engine, bool v4)
{
    return engine->uplink && station_prefix(&engine->config.uplink->station, v4)->bits != 0;
}

// Addresses a frame that holds this rewritten packet to its next hop. If that is not known yet,
// asks for it and keeps a copy of the frame, and the frame's gate stays GATE_NONE.
void uplink_route(struct engine *engine, const struct engine_sandbox *sandbox, struct frame *frame,
                  const struct packet *packet);

// The MAC of the IPv4 router, or NULL if it is time to ask for it.
const uint8_t *uplink_router4(const struct engine *engine);

// Learns from a message, and answers it if it asks for the uplink's address.
void uplink_take_neighbour(struct engine *engine, const struct frame *frame,
                           const struct neighbour_message *message);

// Drops the copies kept for a sandbox, whose flows are no longer what they were.
void uplink_forget(struct engine *engine, const struct engine_sandbox *sandbox);
