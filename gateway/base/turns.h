// SPDX-License-Identifier: BSD-3-Clause
// Shares one event loop's time among sandboxes. Work for a sandbox is done in turns, which are
// timed. One that has had more than its share waits, in a queue of its own, while the others go on.
//
// Until turns_start() is called, and for sandbox 0, every turn begins at once and never ends.
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/util.h"

// Part of whatever may have to wait. Zero it and set `resume`.
struct turn_wait {
    TAILQ_ENTRY(turn_wait) link;
    struct turn_account *account; // while it waits
    // Called from the event loop, within a turn that has begun and will be ended for it.
    void (*resume)(struct turn_wait *wait);
};

// A sandbox rests after its turns, which suits steps that may be long.
void turns_start(struct event_base *base);
// It waits only until the loop has gone round, so the loop never idles while there is work.
void turns_start_without_rest(struct event_base *base);
void turns_stop(void); // once nothing waits

// True if the sandbox may work now, and turn_end() must then follow. Otherwise `wait` is queued,
// if it was not yet. Work that cannot be put off passes NULL, and is only charged.
bool turn_begin(uint64_t sandbox, struct turn_wait *wait);
void turn_end(void);
void turn_cancel(struct turn_wait *wait);

// Whether a queued `wait` will be resumed within a few rounds of the loop, none of which sleeps.
bool turn_is_near(const struct turn_wait *wait);

// Resumes `wait` at once if the sandbox has time left, and otherwise queues it. It may be called
// within one of that sandbox's turns, or outside any.
void turn_run(uint64_t sandbox, struct turn_wait *wait);

// Whether work that can be split should stop here, and go on in a later turn.
bool turn_is_over(void);
// Within a turn: queues `wait` ahead of all that the sandbox has waiting.
void turn_keep(struct turn_wait *wait);
