// SPDX-License-Identifier: BSD-3-Clause
// Does in software what a port cannot: finishes checksums, cuts TCP into segments, and fragments
// other packets. The frames are the engine's own output, with their offsets set.
#pragma once

#include "fastpath/frame.h"

enum offload {
    OFFLOAD_CHECKSUM = 1,
    OFFLOAD_TCP4 = 2,
    OFFLOAD_TCP6 = 4,
    OFFLOAD_ALL = 7,
};

struct fitting {
    unsigned offloads;
    size_t mtu;
    // Gives room for a piece of this length, or NULL. The piece is written before the next call.
    uint8_t *(*room)(void *context, const struct frame *piece);
    void *context;
};

// Whether the frame needs nothing done: the common case.
static inline bool fits_as_it_is(const struct frame *frame, size_t mtu)
{
    return !(frame->flags & FRAME_PARTIAL) && frame->length - frame->network <= mtu;
}

// True if the frame, perhaps changed in place, can be sent. Otherwise its pieces have been made.
bool fit(struct frame *frame, const struct fitting *fitting);
