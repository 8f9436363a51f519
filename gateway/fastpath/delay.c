// SPDX-License-Identifier: BSD-3-Clause
// Each sandbox's frames that wait. It copies them, and reads none of their bytes.
#include "fastpath/delay.h"

#include <stdlib.h>

#include "policy/judge_decoy.h"

enum {
    LONGEST_FRAME = ETHERNET_HEADER + 1500
};

struct delayed {
    uint64_t due; // 0 if the place is free
    struct frame frame;
    uint8_t bytes[LONGEST_FRAME];
};

// Made when a sandbox first meets a far host. It is in the engine's list while it holds a frame.
struct delays {
    LIST_ENTRY(delays) link;
    size_t count;
    struct delayed places[LIMIT_DELAYED_PACKETS];
};

ASIDE void delay_frame(struct engine *engine, struct frame *frame, const struct addr *from)
{
    struct engine_sandbox *sandbox = frame->sandbox;
    char name[NAME_SIZE];
    struct destination host = {.addr = *from,
                               .name = pins_name(sandbox->config.pins, from, name) ? name : NULL};
    uint32_t distance = judge_decoy_distance(sandbox->config.policy, engine->config.site, &host);

    if (distance == 0 || frame->length > LONGEST_FRAME)
        return;
    if (!sandbox->delays)
        sandbox->delays = must_alloc(sizeof(*sandbox->delays));

    struct delays *delays = sandbox->delays;
    struct delayed *place = delays->places;

    if (delays->count == LIMIT_DELAYED_PACKETS)
        return;
    while (place->due)
        place++;
    if (delays->count++ == 0)
        LIST_INSERT_HEAD(&engine->delays, delays, link);
    place->due = engine->now + distance;
    place->frame = *frame;
    place->frame.data = memcpy(place->bytes, frame->data, frame->length);
    engine->next_delayed = size_min(engine->next_delayed, place->due);
    frame->to = GATE_NONE;
}

ASIDE void delay_tick(struct engine *engine)
{
    engine->next_delayed = UINT64_MAX;
    for (struct delays *delays = LIST_FIRST(&engine->delays), *next; delays; delays = next) {
        next = LIST_NEXT(delays, link);
        for (size_t i = 0; i < LIMIT_DELAYED_PACKETS; i++) {
            struct delayed *place = &delays->places[i];

            if (place->due > engine->now) {
                engine->next_delayed = size_min(engine->next_delayed, place->due);
            } else if (place->due) {
                engine->config.emit(engine->config.context, &place->frame);
                place->due = 0;
                delays->count--;
            }
        }
        if (delays->count == 0)
            LIST_REMOVE(delays, link);
    }
}

void delay_forget(struct engine_sandbox *sandbox)
{
    if (sandbox->delays && sandbox->delays->count > 0)
        LIST_REMOVE(sandbox->delays, link);
    free(sandbox->delays);
    sandbox->delays = NULL;
}
