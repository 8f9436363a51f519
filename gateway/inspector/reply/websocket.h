// SPDX-License-Identifier: BSD-3-Clause
// Masks a secret in a stream of WebSocket messages. The frames stay as they are, a secret
// is found across a message's fragments, and the end of a message is never kept back.
#pragma once

#include "inspector/reply/mask.h"

struct websocket;

struct websocket *websocket_new(struct mask *mask);
void websocket_free(struct websocket *websocket);

// Leaves only an unfinished header in `in`. Returns NULL, or why the stream cannot be read.
const char *websocket_mask(struct websocket *websocket, struct evbuffer *in, struct evbuffer *out);
// Passes on what was kept back of a message that the server never finished.
void websocket_end(struct websocket *websocket, struct evbuffer *out);

size_t websocket_buffered(const struct websocket *websocket);
