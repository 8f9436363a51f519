// SPDX-License-Identifier: BSD-3-Clause
// Moving a peer's bytes from one evbuffer to another.
#pragma once

#include <event2/buffer.h>

#include "base/util.h"

enum {
    BUFFER_COPY_BELOW = 4096
};

// `from` must hold `size` bytes. Whole blocks change hands uncopied, but a few bytes that join
// others are copied: with a block for each, a peer that trickles could hold a thousand times the
// memory that the buffer's length shows.
static inline void buffer_move(struct evbuffer *from, struct evbuffer *to, size_t size)
{
    if (size > 0 && size < BUFFER_COPY_BELOW && evbuffer_get_length(to) > 0) {
        INVARIANT(evbuffer_add(to, evbuffer_pullup(from, (ev_ssize_t)size), size) == 0);
        evbuffer_drain(from, size);
    } else {
        INVARIANT(evbuffer_remove_buffer(from, to, size) >= 0);
    }
}
