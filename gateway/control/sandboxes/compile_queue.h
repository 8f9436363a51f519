// SPDX-License-Identifier: BSD-3-Clause
// Runs the work of taking a policy off control's loop, which must go on emptying the spools and
// serving halts.
#pragma once

#include "control/background.h"

// The largest policy takes a core and some 100 MB while it compiles. More than one runs at a time
// so that a small policy need not wait for it.
enum {
    COMPILE_THREADS = 4
};

// As background_run(). Jobs with the same key, unless it is 0, run and finish one at a time in
// the order of their arrival. Each job holds an API connection or is the one reload, and that
// bounds how many wait.
void compile_queue_run(uint64_t key, bool may_repeat, background_fn *work, background_fn *done,
                       void *context);

// For work that would have to wait for another job's. Unless this returns false, the work is to
// give up, and is run again from its start once a job that called the second has ended. It holds no
// thread meanwhile.
bool compile_queue_put_off(void);
void compile_queue_wake_others(void); // only within a job
bool compile_queue_is_own_thread(void);
