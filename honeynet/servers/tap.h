// SPDX-License-Identifier: BSD-3-Clause
// Records what a sandbox sends to a server, as the bytes pass. A tap only listens: it changes and
// answers nothing, and what it cannot read it records as data.
#pragma once

#include "honeynet/core/channel.h"

struct tap;

// The flow must outlive them. The first records the channel's command.
struct tap *tap_for_channel(const struct channel *channel);
struct tap *tap_for_stream(struct decoy_flow *flow, bool is_postgres);
void tap_feed(struct tap *tap, const void *bytes, size_t size);
// These two record that a command or a query has failed. The first takes what the server answers on
// a stream, and the second the status of a channel's command.
void tap_feed_reply(struct tap *tap, struct evbuffer *reply, size_t offset);
void tap_exit(struct tap *tap, int status);
// Records what is unfinished. Accepts NULL.
void tap_free(struct tap *tap);
