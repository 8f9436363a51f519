// SPDX-License-Identifier: BSD-3-Clause
// Each sandbox has a time until which it has paid for its work. A turn moves that on by its own
// length and by a rest, and the next turn may begin once that time is near.
//
// The rest is as long as the turn while another sandbox is at work too, so one takes at most half
// of the loop. Alone it rests for an eighth, which is how the loop gets to notice the others.
//
// Without rests a sandbox has an allowance of time. When that is spent its work waits for the next
// round of the loop, which renews it.
#include "base/turns.h"

#include <string.h>

#include "base/clock.h"
#include "base/limit.h"
#include "base/sandbox_id.h"

enum {
    SLICE_MICROSECONDS = 1000,
    ROUND_MICROSECONDS = 2000, // for a sandbox that does not rest; less would split its batches
    SHORT_QUEUE = 64,
    LONE_REST_DIVISOR = 8,
    COMPANY_MICROSECONDS = 1000000,        // for which a sandbox counts as being at work
    LONGEST_CHARGE_MICROSECONDS = 1000000, // any more, and the whole process was stopped
};

struct turn_account {
    uint64_t paid_until;
    uint32_t spent; // of its allowance, if there are no rests
    uint32_t waiting_count;
    struct event *timer; // made when something first waits
    TAILQ_HEAD(, turn_wait) waiting;
};

static struct event_base *loop;
static bool has_rests;
static struct turn_account accounts[LIMIT_SANDBOXES];
static struct turn_account *running, *latest;
static uint64_t began, latest_ended, other_ended; // `other` is the last one before `latest`

void turns_start(struct event_base *base)
{
    loop = base;
    has_rests = true;
}

void turns_start_without_rest(struct event_base *base)
{
    loop = base;
    has_rests = false;
}

void turns_stop(void)
{
    for (size_t i = 0; i < COUNT_OF(accounts); i++)
        if (accounts[i].timer)
            event_free(accounts[i].timer);
    memset(accounts, 0, sizeof(accounts));
    loop = NULL;
}

static bool is_due(const struct turn_account *account, uint64_t now)
{
    return has_rests ? account->paid_until <= now + SLICE_MICROSECONDS
                     : account->spent < ROUND_MICROSECONDS;
}

static void wake_when_due(struct turn_account *account, uint64_t now)
{
    uint64_t delay =
        !has_rests || is_due(account, now) ? 0 : account->paid_until - SLICE_MICROSECONDS - now;

    event_base_update_cache_time(loop);
    event_add(account->timer, &(struct timeval){(time_t)(delay / SECOND), (long)(delay % SECOND)});
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct turn_account *account = context;

    (void)fd, (void)what;
    account->spent = 0;
    for (struct turn_wait *wait; (wait = TAILQ_FIRST(&account->waiting));) {
        began = clock_steady();
        if (!is_due(account, began)) {
            wake_when_due(account, began);
            return;
        }
        turn_cancel(wait);
        running = account;
        wait->resume(wait);
        turn_end();
    }
}

static void enqueue(struct turn_account *account, struct turn_wait *wait, uint64_t now)
{
    if (!account->timer) {
        INVARIANT((account->timer = evtimer_new(loop, on_due, account)));
        TAILQ_INIT(&account->waiting);
    }
    if (TAILQ_EMPTY(&account->waiting))
        wake_when_due(account, now);
    if (wait->account)
        return;
    TAILQ_INSERT_TAIL(&account->waiting, wait, link);
    account->waiting_count++;
    wait->account = account;
}

bool turn_begin(uint64_t sandbox, struct turn_wait *wait)
{
    if (!loop || !sandbox)
        return true;

    struct turn_account *account = &accounts[sandbox_slot(sandbox)];

    INVARIANT(!running);
    began = clock_steady();
    if (!wait || (TAILQ_EMPTY(&account->waiting) && is_due(account, began))) {
        running = account;
        return true;
    }
    enqueue(account, wait, began);
    return false;
}

void turn_end(void)
{
    if (!running)
        return;

    uint64_t now = clock_steady(), length = size_min(now - began, LONGEST_CHARGE_MICROSECONDS);

    running->spent = (uint32_t)size_min(running->spent + length, ROUND_MICROSECONDS);
    if (latest != running)
        other_ended = latest_ended;

    bool has_company = other_ended && began - other_ended < COMPANY_MICROSECONDS;

    running->paid_until = (running->paid_until > began ? running->paid_until : began) + length +
                          (has_company ? length : length / LONE_REST_DIVISOR);
    latest = running;
    latest_ended = now;
    running = NULL;
}

void turn_cancel(struct turn_wait *wait)
{
    if (!wait->account)
        return;
    TAILQ_REMOVE(&wait->account->waiting, wait, link);
    wait->account->waiting_count--;
    wait->account = NULL;
}

bool turn_is_near(const struct turn_wait *wait)
{
    return !has_rests && wait->account->waiting_count <= SHORT_QUEUE;
}

void turn_run(uint64_t sandbox, struct turn_wait *wait)
{
    if (turn_is_over()) {
        enqueue(running, wait, clock_steady());
    } else if (running) {
        wait->resume(wait);
    } else if (turn_begin(sandbox, wait)) {
        wait->resume(wait);
        turn_end();
    }
}

bool turn_is_over(void)
{
    return running && clock_steady() - began >= SLICE_MICROSECONDS;
}

void turn_keep(struct turn_wait *wait)
{
    enqueue(running, wait, clock_steady());
    TAILQ_REMOVE(&running->waiting, wait, link);
    TAILQ_INSERT_HEAD(&running->waiting, wait, link);
}
