// SPDX-License-Identifier: BSD-3-Clause
// The one checked reader of untrusted bytes. A read past the end yields zeroes, empties the cursor
// and sets `failed` for good, so a parser may read a run of fields and check once.
#pragma once

#include <string.h>

#include "base/util.h"

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_of(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

// Returns the next size bytes, or NULL.
static inline const uint8_t *cursor_take(struct cursor *cursor, size_t size)
{
    const uint8_t *taken = cursor->at;

    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        cursor->left = 0;
        return NULL;
    }
    if (size > 0)
        cursor->at += size;
    cursor->left -= size;
    return taken;
}

static inline bool cursor_skip(struct cursor *cursor, size_t size)
{
    cursor_take(cursor, size);
    return !cursor->failed;
}

static inline bool cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);

    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
    return !cursor->failed;
}

// A cursor over the next size bytes, for a nested length. It has failed if they are not there.
static inline struct cursor cursor_child(struct cursor *cursor, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);

    return (struct cursor){
        .at = bytes, .left = cursor->failed ? 0 : size, .failed = cursor->failed};
}

static inline uint16_t load_be16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static inline uint32_t load_be32(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static inline void store_be16(uint8_t *bytes, uint16_t value)
{
    bytes[0] = (uint8_t)(value >> 8);
    bytes[1] = (uint8_t)value;
}

static inline void store_be32(uint8_t *bytes, uint32_t value)
{
    store_be16(bytes, (uint16_t)(value >> 16));
    store_be16(bytes + 2, (uint16_t)value);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    const uint8_t *bytes = cursor_take(cursor, 1);

    return bytes ? bytes[0] : 0;
}

static inline uint16_t cursor_be16(struct cursor *cursor)
{
    const uint8_t *bytes = cursor_take(cursor, 2);

    return bytes ? load_be16(bytes) : 0;
}

static inline uint32_t cursor_be24(struct cursor *cursor)
{
    const uint8_t *bytes = cursor_take(cursor, 3);

    return bytes ? (uint32_t)bytes[0] << 16 | load_be16(bytes + 1) : 0;
}

static inline uint32_t cursor_be32(struct cursor *cursor)
{
    const uint8_t *bytes = cursor_take(cursor, 4);

    return bytes ? load_be32(bytes) : 0;
}

// Little-endian, of 1 to 8 bytes.
static inline uint64_t cursor_le(struct cursor *cursor, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    uint64_t value = 0;

    while (bytes && size > 0)
        value = value << 8 | bytes[--size];
    return value;
}
