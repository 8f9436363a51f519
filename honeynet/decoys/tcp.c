// SPDX-License-Identifier: BSD-3-Clause
// The recorder for a stream whose protocol no other decoy knows. It reads, and says nothing.
#include "honeynet/decoys/table.h"

struct tally {
    uint64_t first, total;
};

static bool step(struct talk *talk)
{
    struct tally *tally = talk->state;
    size_t size = evbuffer_get_length(talk->in);

    if (size > 0 && tally->total == 0) {
        talk_note(talk, (struct note){.action = "data",
                                      .input = buffer_bytes(talk->in),
                                      .input_size = size,
                                      .bytes = size});
        tally->first = size;
    }
    tally->total += size;
    evbuffer_drain(talk->in, size);
    talk->done = tally->total >= LIMIT_DECOY_UNKNOWN_BYTES;
    return false;
}

static void finish(struct talk *talk)
{
    const struct tally *tally = talk->state;

    if (tally->total > tally->first)
        talk_note(talk, (struct note){.action = "data", .bytes = tally->total - tally->first});
}

// It soon hangs up, for the sake of a client that reads until the end.
const struct stream_decoy tcp_decoy = {.name = "tcp",
                                       .state_size = sizeof(struct tally),
                                       .patience = 2,
                                       .step = step,
                                       .finish = finish};
