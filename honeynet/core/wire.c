// SPDX-License-Identifier: BSD-3-Clause
// Reads strings from a sandbox's messages, and builds the replies.
#include "honeynet/core/wire.h"

#include <string.h>

#include "base/util.h"

const char *cursor_string(struct cursor *message)
{
    size_t size = message->left ? strnlen((const char *)message->at, message->left) : 0;
    const uint8_t *text = cursor_take(message, size + 1);

    return text ? (const char *)text : "";
}

void buffer_text(struct evbuffer *out, const char *text)
{
    evbuffer_add(out, text, strlen(text));
}

void buffer_le(struct evbuffer *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        evbuffer_add(out, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

void buffer_be(struct evbuffer *out, uint64_t value, size_t size)
{
    while (size-- > 0)
        evbuffer_add(out, &(uint8_t){(uint8_t)(value >> 8 * size)}, 1);
}

void buffer_string(struct evbuffer *out, const void *bytes, size_t size)
{
    buffer_be(out, size, 4);
    evbuffer_add(out, bytes, size);
}

const uint8_t *buffer_bytes(struct evbuffer *buffer)
{
    const uint8_t *bytes = evbuffer_pullup(buffer, -1);

    INVARIANT(bytes || evbuffer_get_length(buffer) == 0);
    return bytes ? bytes : (const uint8_t *)"";
}

struct evbuffer *buffer_create(void)
{
    struct evbuffer *buffer = evbuffer_new();

    INVARIANT(buffer);
    return buffer;
}

void buffer_destroy(struct evbuffer *buffer)
{
    if (buffer)
        evbuffer_free(buffer);
}
