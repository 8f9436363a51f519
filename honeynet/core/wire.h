// SPDX-License-Identifier: BSD-3-Clause
// The pieces of binary messages, read from a cursor and written to a buffer.
#pragma once

#include <event2/buffer.h>

#include "base/cursor.h"

// Takes a string with its NUL; or gives "", with the cursor failed.
const char *cursor_string(struct cursor *message);

void buffer_text(struct evbuffer *out, const char *text);
void buffer_le(struct evbuffer *out, uint64_t value, size_t size);
void buffer_be(struct evbuffer *out, uint64_t value, size_t size);
void buffer_string(struct evbuffer *out, const void *bytes, size_t size); // as SSH has them
// Everything in the buffer, in one piece that lives until the buffer changes. Never NULL.
const uint8_t *buffer_bytes(struct evbuffer *buffer);
struct evbuffer *buffer_create(void);
void buffer_destroy(struct evbuffer *buffer); // accepts NULL
