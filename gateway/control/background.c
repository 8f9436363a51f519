// SPDX-License-Identifier: BSD-3-Clause
// A queue of jobs, served by threads that exist only while it has some.
#include "control/background.h"

#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "control/control.h"

// Closing devices is mostly waiting, and the kernel lets the waits overlap.
enum {
    THREADS = 64
};

struct job {
    STAILQ_ENTRY(job) link;
    background_fn *work;
    background_fn *done;
    void *context;
};

STAILQ_HEAD(jobs, job);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct jobs waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
static size_t threads;
static size_t unfinished; // the loop's own
static int wake = -1;

static struct job *pop(struct jobs *jobs)
{
    struct job *job = STAILQ_FIRST(jobs);

    if (job)
        STAILQ_REMOVE_HEAD(jobs, link);
    return job;
}

static void *serve_jobs(void *unused)
{
    pthread_mutex_lock(&lock);
    for (struct job *job; (job = pop(&waiting));) {
        pthread_mutex_unlock(&lock);
        job->work(job->context);
        pthread_mutex_lock(&lock);
        STAILQ_INSERT_TAIL(&finished, job, link);
        eventfd_write(wake, 1);
    }
    threads--;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void on_finished(evutil_socket_t fd, short what, void *context)
{
    eventfd_t count;

    (void)what, (void)context;
    eventfd_read(fd, &count);
    for (;;) {
        pthread_mutex_lock(&lock);
        struct job *job = pop(&finished);
        pthread_mutex_unlock(&lock);

        if (!job)
            return;
        unfinished--;
        if (job->done)
            job->done(job->context);
        free(job);
    }
}

bool background_start(struct error *error)
{
    wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0)
        return fail_errno(error, "cannot make an eventfd");
    event_add(event_new(control.base, wake, EV_READ | EV_PERSIST, on_finished, NULL), NULL);
    return true;
}

void background_run(background_fn *work, background_fn *done, void *context)
{
    struct job *job = must_alloc(sizeof(*job));
    pthread_t thread;

    *job = (struct job){.work = work, .done = done, .context = context};
    unfinished++;
    pthread_mutex_lock(&lock);
    STAILQ_INSERT_TAIL(&waiting, job, link);
    bool another = threads < THREADS;
    threads += another;
    pthread_mutex_unlock(&lock);

    if (another && pthread_create(&thread, NULL, serve_jobs, NULL) == 0)
        pthread_detach(thread);
    else if (another)
        serve_jobs(NULL); // better late than never
}

static void close_descriptor(void *fd)
{
    fd_close(fd);
}

void background_close(int *fd)
{
    if (*fd < 0)
        return;
    int *copy = must_alloc(sizeof(*copy));

    *copy = *fd;
    *fd = -1;
    background_run(close_descriptor, free, copy);
}

static void sync_one(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        fsync(fd);
    fd_close(&fd);
}

static void sync_file(void *path)
{
    sync_one(path);
    sync_one(dirname(path));
}

void background_sync(const char *path)
{
    if (!control.temporary)
        background_run(sync_file, free, must_strdup(path));
}

bool background_idle(void)
{
    return unfinished == 0;
}
