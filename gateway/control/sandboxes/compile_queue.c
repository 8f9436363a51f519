// SPDX-License-Identifier: BSD-3-Clause
// A queue in front of the background threads. It is touched only on the loop, but for a running
// job's own flags.
#include "control/sandboxes/compile_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

struct job {
    TAILQ_ENTRY(job) link;
    uint64_t key;
    background_fn *work;
    background_fn *done;
    void *context;
    bool is_running;
    bool may_repeat, is_put_off, wakes_others;
    uint64_t wakings; // as they were when it last began
};

static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static size_t running;
static uint64_t wakings;
static _Thread_local struct job *own_job;

static void start_jobs(void);

static void do_work(void *context)
{
    own_job = context;
    own_job->work(own_job->context);
    own_job = NULL;
}

static void on_done(void *context)
{
    struct job *job = context;

    wakings += job->wakes_others;
    if (job->is_put_off) {
        job->is_running = false;
    } else {
        job->done(job->context);
        TAILQ_REMOVE(&jobs, job, link);
        free(job);
    }
    running--;
    start_jobs();
}

static void start_jobs(void)
{
    for (struct job *job = TAILQ_FIRST(&jobs); job && running < COMPILE_THREADS;
         job = TAILQ_NEXT(job, link)) {
        const struct job *first = job->key ? TAILQ_FIRST(&jobs) : job;

        while (first->key != job->key)
            first = TAILQ_NEXT(first, link);
        if (job->is_running || first != job || (job->is_put_off && job->wakings == wakings))
            continue;
        job->is_running = true;
        job->is_put_off = job->wakes_others = false;
        job->wakings = wakings;
        running++;
        background_run(do_work, on_done, job);
    }
}

void compile_queue_run(uint64_t key, bool may_repeat, background_fn *work, background_fn *done,
                       void *context)
{
    struct job *job = must_alloc(sizeof(*job));

    *job = (struct job){
        .key = key, .work = work, .done = done, .context = context, .may_repeat = may_repeat};
    TAILQ_INSERT_TAIL(&jobs, job, link);
    start_jobs();
}

bool compile_queue_put_off(void)
{
    return own_job && (own_job->is_put_off = own_job->may_repeat);
}

void compile_queue_wake_others(void)
{
    own_job->wakes_others = true;
}

bool compile_queue_is_own_thread(void)
{
    return own_job != NULL;
}
