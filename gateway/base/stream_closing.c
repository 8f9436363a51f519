// SPDX-License-Identifier: BSD-3-Clause
// Counts closing streams by sandbox, so that one which leaves many open cannot cut off another's.
#include "base/stream_closing.h"

#include "base/limit.h"
#include "base/sandbox_id.h"

static TAILQ_HEAD(, stream) streams = TAILQ_HEAD_INITIALIZER(streams);
static size_t count;
static uint16_t counts[LIMIT_SANDBOXES];

static uint16_t *count_of(const struct stream *stream)
{
    return &counts[sandbox_slot(stream->tag)];
}

void closing_add(struct stream *stream)
{
    TAILQ_INSERT_TAIL(&streams, stream, closing_link);
    stream->closing = true;
    count++;
    ++*count_of(stream);
}

void closing_remove(struct stream *stream)
{
    TAILQ_REMOVE(&streams, stream, closing_link);
    stream->closing = false;
    count--;
    --*count_of(stream);
}

struct stream *closing_surplus(void)
{
    struct stream *chosen = TAILQ_FIRST(&streams), *stream;

    if (count < LIMIT_STREAMS_CLOSING)
        return NULL;
    TAILQ_FOREACH (stream, &streams, closing_link)
        if (*count_of(stream) > *count_of(chosen))
            chosen = stream;
    return chosen;
}

struct stream *closing_next(const struct stream *previous, uint64_t tag)
{
    struct stream *stream = previous ? TAILQ_NEXT(previous, closing_link) : TAILQ_FIRST(&streams);

    while (stream && tag != 0 && stream->tag != tag)
        stream = TAILQ_NEXT(stream, closing_link);
    return stream;
}
