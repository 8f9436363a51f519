// SPDX-License-Identifier: BSD-3-Clause
// A decoy's work on what a sandbox has sent. It is done in that sandbox's turns, on a stack of its
// own, so a long step such as a query can pause and let other sandboxes be served.
//
// Paused work keeps its sandbox's turn: nothing else of that sandbox is read or run until it is
// over. So its buffers, the sandbox's databases and its repositories are as it left them.
#pragma once

#include "base/turns.h"
#include "honeynet/core/sandbox.h"

// Part of whatever it works for. Zero it and set the first three.
struct work {
    struct decoy_sandbox *sandbox;
    void (*run)(struct work *work);
    void (*done)(struct work *work); // follows on the loop's own stack, and may free the work

    struct turn_wait turn;
    struct coroutine *coroutine; // while `run` has begun and not returned
    uint64_t paused_for;         // in CPU time
    bool is_cancelled;
};

// Does it now or in a later turn. It is not begun a second time while it is pending.
void work_start(struct work *work);
bool work_is_pending(const struct work *work);
// Hurries a `run` that has begun to its end. `done` does not follow.
void work_cancel(struct work *work);
// Completes the sandbox's paused work, if it has any, without another pause.
void work_complete(struct decoy_sandbox *sandbox);

// From a halt's or a detach's start to its end, work is done at once and never pauses. All of it
// together has LIMIT_DECOY_LAST_MILLISECONDS, which its caller must look at.
void work_begin_ending(struct decoy_sandbox *sandbox);
bool work_has_time_left(const struct decoy_sandbox *sandbox);
void work_finish_ending(struct decoy_sandbox *sandbox);

// For long steps, which may also be run outside any work.
//
// Pauses if the turn is over.
void work_yield(void);
// Whether to give up whatever is costly, and only record what was asked.
bool work_is_hurried(void);
// The thread's CPU time, less what others have used while this work was paused.
uint64_t work_clock(void);

enum {
    WORK_SLICE_BYTES = 1 << 18 // to hash, copy or unpack between two calls of work_yield()
};

// Gives the bytes to `take` in such slices.
void work_in_slices(const void *bytes, size_t size,
                    void (*take)(void *context, const void *slice, size_t size), void *context);
