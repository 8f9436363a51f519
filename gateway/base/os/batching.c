// SPDX-License-Identifier: BSD-3-Clause
// Switches the calling thread's scheduling policy by its load. It reads no traffic.
#include "base/os/batching.h"

#include <sched.h>

static void set_policy(struct batching *batching, bool on)
{
    if (sched_setscheduler(0, on ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0}) == 0)
        batching->on = on;
    else
        batching->usable = false;
}

void batching_init(struct batching *batching)
{
    // It begins as if on, so that a filter which lacks the call shows at once and not under load.
    *batching = (struct batching){.usable = sched_getscheduler(0) == SCHED_OTHER, .on = true};
}

uint64_t batching_tick(struct batching *batching, uint64_t now)
{
    uint64_t elapsed = now - batching->window_start;

    if (!batching->usable)
        return UINT64_MAX;
    if (elapsed >= BATCHING_WINDOW) {
        bool heavy = batching->work * BATCHING_WINDOW >= BATCHING_WORK * elapsed;

        if (batching->on && heavy) {
            batching->rest_until = 0;
        } else if (batching->on) {
            set_policy(batching, false);
        } else if (heavy && now >= batching->rest_until) {
            set_policy(batching, true);
            batching->rest_until = now + BATCHING_REST;
        }
        batching->work = 0;
        batching->window_start = now;
    }
    return batching->on ? batching->window_start + BATCHING_WINDOW : UINT64_MAX;
}
