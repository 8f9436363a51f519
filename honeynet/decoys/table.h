// SPDX-License-Identifier: BSD-3-Clause
// The decoys of table.def, and how one is chosen.
#pragma once

#include "honeynet/core/call.h"
#include "honeynet/core/channel.h"
#include "honeynet/core/session.h"

struct datagram_decoy {
    const char *name;
    // Records a datagram of its own shape, and may add a reply; false for any other.
    bool (*serve)(struct decoy_flow *flow, const uint8_t *bytes, size_t size,
                  struct evbuffer *reply);
};

#define WEB(name) extern const struct web_decoy name##_decoy;
#define STREAM(name) extern const struct stream_decoy name##_decoy;
#define CHANNEL(name) extern const struct channel_decoy name##_channel_decoy;
#define DATAGRAM(name) extern const struct datagram_decoy name##_decoy;
#include "honeynet/decoys/table.def"
#undef WEB
#undef STREAM
#undef CHANNEL
#undef DATAGRAM

// Each ends with NULL.
extern const struct web_decoy *const web_decoys[];
extern const struct stream_decoy *const stream_decoys[];
extern const struct channel_decoy *const channel_decoys[];

// Both give NULL if no decoy claims it.
const struct stream_decoy *decoy_for_bytes(const uint8_t *bytes, size_t size);
const struct stream_decoy *decoy_for_port(uint16_t port);

void datagram_answer(struct decoy_flow *flow, const uint8_t *bytes, size_t size,
                     struct evbuffer *reply);
