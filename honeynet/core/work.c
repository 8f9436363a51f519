// SPDX-License-Identifier: BSD-3-Clause
// Runs work on coroutines. One is kept for reuse, since most work never pauses. It reads no input.
#include "honeynet/core/work.h"

#include "base/clock.h"
#include "honeynet/core/coroutine.h"

#define LAST_TIME (LIMIT_DECOY_LAST_MILLISECONDS * MILLISECOND)

enum {
    STACK_BYTES = 8 << 20 // as much as SQLite is used to, of which it touches little
};

static struct work *current;
static bool may_pause;
static struct coroutine *spare;

static uint64_t cpu_time(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void serve_works(void *unused)
{
    (void)unused;
    for (;;) {
        struct work *work = current;
        struct coroutine *own = work->coroutine;

        work->run(work);
        work->coroutine = NULL;
        coroutine_pause(own);
    }
}

// True if `run` has returned. One work may end another, as when it closes a connection.
static bool advance(struct work *work, bool pauses)
{
    struct work *outer = current;
    bool outer_may_pause = may_pause;

    if (!work->coroutine) {
        work->coroutine = spare ? spare : coroutine_new(serve_works, NULL, STACK_BYTES);
        spare = NULL;
    } else {
        work->sandbox->paused = NULL;
    }
    struct coroutine *coroutine = work->coroutine;

    INVARIANT(coroutine);
    current = work;
    may_pause = pauses && !outer;
    coroutine_resume(coroutine);
    current = outer;
    may_pause = outer_may_pause;
    if (work->coroutine)
        return false;
    coroutine_free(spare);
    spare = coroutine;
    return true;
}

static void take_turn(struct turn_wait *turn)
{
    struct work *work = CONTAINER_OF(turn, struct work, turn);

    if (advance(work, !work->sandbox->ending_since)) {
        work->done(work);
    } else {
        work->sandbox->paused = work;
        turn_keep(turn);
    }
}

bool work_is_pending(const struct work *work)
{
    return work->coroutine || work->turn.account;
}

void work_start(struct work *work)
{
    work->turn.resume = take_turn;
    if (work->sandbox->ending_since) {
        turn_cancel(&work->turn);
        take_turn(&work->turn);
    } else if (!work_is_pending(work)) {
        turn_run(work->sandbox->entry.id, &work->turn);
    }
}

void work_cancel(struct work *work)
{
    turn_cancel(&work->turn);
    work->is_cancelled = true;
    if (work->coroutine)
        advance(work, false);
}

void work_complete(struct decoy_sandbox *sandbox)
{
    struct work *work = sandbox->paused;

    if (!work)
        return;
    turn_cancel(&work->turn);
    advance(work, false);
    work->done(work);
}

void work_begin_ending(struct decoy_sandbox *sandbox)
{
    sandbox->ending_since = cpu_time();
    work_complete(sandbox);
}

bool work_has_time_left(const struct decoy_sandbox *sandbox)
{
    return cpu_time() - sandbox->ending_since < LAST_TIME;
}

void work_finish_ending(struct decoy_sandbox *sandbox)
{
    sandbox->ending_since = 0;
}

void work_yield(void)
{
    if (!may_pause || !turn_is_over())
        return;
    struct work *work = current;
    uint64_t before = cpu_time();

    coroutine_pause(work->coroutine);
    work->paused_for += cpu_time() - before;
}

bool work_is_hurried(void)
{
    uint64_t since = current ? current->sandbox->ending_since : 0;

    return current && (current->is_cancelled || (since && cpu_time() - since >= LAST_TIME / 4));
}

uint64_t work_clock(void)
{
    return cpu_time() - (current ? current->paused_for : 0);
}

void work_in_slices(const void *bytes, size_t size,
                    void (*take)(void *context, const void *slice, size_t size), void *context)
{
    for (size_t at = 0; at < size; at += WORK_SLICE_BYTES) {
        take(context, (const uint8_t *)bytes + at, size_min(size - at, WORK_SLICE_BYTES));
        work_yield();
    }
}
