// SPDX-License-Identifier: BSD-3-Clause
// Orders the segments of a capture, within bounds. It only listens, so it needs no TCP stack.
#include "replay/reassembly.h"

#include <stdlib.h>
#include <string.h>

#include "base/limit.h"

struct early_segment {
    struct early_segment *next;
    uint32_t seq;
    uint32_t held;
    uint32_t length;
    uint8_t bytes[];
};

void reassembly_start(struct reassembly *stream, uint32_t seq)
{
    if (!stream->started)
        stream->next = seq;
    stream->started = true;
}

static bool is_after(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

// The segment starts at or before the next byte.
static void deliver_new(struct reassembly *stream, uint32_t seq, const uint8_t *bytes, size_t held,
                        size_t length, reassembly_fn *deliver, void *context)
{
    size_t seen = stream->next - seq;

    if (seen >= length)
        return;
    stream->next += (uint32_t)(length - seen);
    if (held > seen) {
        deliver(context, bytes + seen, held - seen);
        seen = held;
    }
    if (length > seen)
        deliver(context, NULL, length - seen);
}

static void deliver_first_early(struct reassembly *stream, reassembly_fn *deliver, void *context)
{
    struct early_segment *first = stream->early;

    stream->early = first->next;
    stream->early_bytes -= first->held;
    stream->early_count--;
    if (is_after(first->seq, stream->next)) {
        deliver(context, NULL, first->seq - stream->next);
        stream->next = first->seq;
    }
    deliver_new(stream, first->seq, first->bytes, first->held, first->length, deliver, context);
    free(first);
}

static void keep_early(struct reassembly *stream, uint32_t seq, const uint8_t *bytes, size_t held,
                       size_t length)
{
    struct early_segment *segment = must_alloc(sizeof(*segment) + held), **place = &stream->early;

    while (*place && !is_after((*place)->seq, seq))
        place = &(*place)->next;
    *segment = (struct early_segment){*place, seq, (uint32_t)held, (uint32_t)length};
    if (held > 0)
        memcpy(segment->bytes, bytes, held);
    *place = segment;
    stream->early_bytes += segment->held;
    stream->early_count++;
}

void reassembly_add(struct reassembly *stream, uint32_t seq, const uint8_t *bytes, size_t held,
                    size_t length, reassembly_fn *deliver, void *context)
{
    reassembly_start(stream, seq);
    if (is_after(seq, stream->next))
        keep_early(stream, seq, bytes, held, length);
    else
        deliver_new(stream, seq, bytes, held, length, deliver, context);
    while (stream->early && (!is_after(stream->early->seq, stream->next) ||
                             stream->early_bytes > LIMIT_REPLAY_EARLY_BYTES ||
                             stream->early_count > LIMIT_REPLAY_EARLY_SEGMENTS))
        deliver_first_early(stream, deliver, context);
}

void reassembly_finish(struct reassembly *stream, reassembly_fn *deliver, void *context)
{
    while (stream->early)
        deliver_first_early(stream, deliver, context);
}
