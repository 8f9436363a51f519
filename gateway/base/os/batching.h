// SPDX-License-Identifier: BSD-3-Clause
// Keeps a busy thread from interrupting the process that it works with.
//
// Two threads that share a processor and wake each other for every packet spend much of it on
// switching. Under SCHED_BATCH a thread that is woken waits until the running one sleeps or has had
// its slice, and then finds many packets. It would wait as long for any stranger on that processor,
// so it has that policy only while work arrives quickly in spite of the waiting.
#pragma once

#include "base/clock.h"
#include "base/util.h"

enum {
    BATCHING_WINDOW = 10 * MILLISECOND,
    BATCHING_WORK = 64,                // in a window
    BATCHING_REST = 100 * MILLISECOND, // before another try, if its first window was light
};

struct batching {
    uint64_t work; // the caller adds to it
    uint64_t window_start;
    uint64_t rest_until;
    bool usable;
    bool on;
};

// Call it on the thread, before it is confined. A policy that the operator chose is left alone.
void batching_init(struct batching *batching);

// Returns when to call it again at the latest, or UINT64_MAX. It needs "sched_setscheduler:batch".
uint64_t batching_tick(struct batching *batching, uint64_t now);
