// SPDX-License-Identifier: BSD-3-Clause
// Puts one direction of a captured TCP connection in order. Where segments overlap, the bytes that
// were put in order first count.
#pragma once

#include "base/util.h"

// Takes the stream's next bytes. NULL stands for `size` bytes that the capture lacks.
typedef void reassembly_fn(void *context, const uint8_t *bytes, size_t size);

// Starts zeroed.
struct reassembly {
    bool started;
    uint32_t next; // sequence number
    uint32_t early_bytes;
    uint32_t early_count;
    struct early_segment *early; // in order
};

// The sequence number of the first byte. Without this call, the stream starts at its first segment.
void reassembly_start(struct reassembly *stream, uint32_t seq);

// A segment of `length` bytes, of which the first `held` were captured.
void reassembly_add(struct reassembly *stream, uint32_t seq, const uint8_t *bytes, size_t held,
                    size_t length, reassembly_fn *deliver, void *context);

// Gives up on every missing segment, delivers what waited for them, and frees it.
void reassembly_finish(struct reassembly *stream, reassembly_fn *deliver, void *context);
