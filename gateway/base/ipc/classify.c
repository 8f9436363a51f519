// SPDX-License-Identifier: BSD-3-Clause
// The classifier's client. The classifier runs nDPI on hostile bytes, so its answers are checked.
#include "base/ipc/classify.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/limit.h"

struct classify_wait {
    TAILQ_ENTRY(classify_wait) entry;
    struct classify_link *link;
    struct event *timeout;
    classify_done *done;
    void *context;
    bool sent;
    size_t size;
    struct classify_query query;
};

struct classify_link {
    struct event_base *base;
    int fd;
    struct event *readable;
    struct event *writable;
    uint64_t serial;
    TAILQ_HEAD(, classify_wait) waits;
};

void classify_cancel(struct classify_wait *wait)
{
    if (!wait)
        return;
    TAILQ_REMOVE(&wait->link->waits, wait, entry);
    event_free(wait->timeout);
    free(wait);
}

static void finish(struct classify_wait *wait, enum classify_result result, const char *label)
{
    classify_done *done = wait->done;
    void *context = wait->context;

    classify_cancel(wait);
    done(context, result, result == CLASSIFY_LABELLED ? label : "");
}

// A query is never sent twice: if it killed the classifier, it would kill the next one.
static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct classify_link *link = context;
    struct classify_wait *wait;

    (void)what;
    TAILQ_FOREACH (wait, &link->waits, entry) {
        if (wait->sent)
            continue;
        if (send(fd, &wait->query, wait->size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
            errno == EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        wait->sent = true;
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct classify_link *link = context;
    struct classify_answer answer;
    struct classify_wait *wait;
    ssize_t size = recv(fd, &answer, sizeof(answer), MSG_DONTWAIT);

    (void)what;
    if (size == 0)
        event_del(link->readable);
    if (size != sizeof(answer) || answer.result > CLASSIFY_LABELLED)
        return;
    answer.label[APP_LABEL_SIZE - 1] = '\0';
    // A flow with no label is asked about again, which would then never end.
    if (answer.result == CLASSIFY_LABELLED && !answer.label[0])
        answer.result = CLASSIFY_UNKNOWN;
    TAILQ_FOREACH (wait, &link->waits, entry) {
        if (wait->query.serial != answer.serial)
            continue;
        if (answer.result == CLASSIFY_NEED_MORE &&
            wait->size == offsetof(struct classify_query, bytes) + CLASSIFY_BYTES)
            answer.result = CLASSIFY_UNKNOWN;
        finish(wait, answer.result, answer.label);
        return;
    }
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    finish(context, CLASSIFY_FAILED, "");
}

struct classify_link *classify_link_new(struct event_base *base, int fd)
{
    struct classify_link *link = must_alloc(sizeof(*link));

    link->base = base;
    link->fd = fd;
    TAILQ_INIT(&link->waits);
    // The socket may still hold answers to the process before this one.
    random_bytes(&link->serial, sizeof(link->serial));
    link->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(base, fd, EV_WRITE, on_writable, link);
    INVARIANT(link->readable && link->writable);
    if (fd >= 0)
        event_add(link->readable, NULL);
    return link;
}

void classify_link_free(struct classify_link *link)
{
    if (!link)
        return;
    for (struct classify_wait *wait = TAILQ_FIRST(&link->waits), *next; wait; wait = next) {
        next = TAILQ_NEXT(wait, entry);
        classify_cancel(wait);
    }
    event_free(link->readable);
    event_free(link->writable);
    fd_close(&link->fd);
    free(link);
}

struct classify_wait *classify_ask(struct classify_link *link, const struct tuple *tuple,
                                   const void *bytes, size_t size, classify_done *done,
                                   void *context)
{
    const struct timeval reply_timeout = {.tv_sec = LIMIT_CLASSIFY_SECONDS};
    struct classify_wait *wait = must_alloc(sizeof(*wait));

    size = size_min(size, CLASSIFY_BYTES);
    wait->link = link;
    wait->done = done;
    wait->context = context;
    wait->size = offsetof(struct classify_query, bytes) + size;
    wait->query.serial = ++link->serial;
    wait->query.tuple = *tuple;
    if (size > 0)
        memcpy(wait->query.bytes, bytes, size);
    wait->timeout = evtimer_new(link->base, on_timeout, wait);
    INVARIANT(wait->timeout);
    evtimer_add(wait->timeout, &reply_timeout);
    TAILQ_INSERT_TAIL(&link->waits, wait, entry);
    on_writable(link->fd, EV_WRITE, link);
    return wait;
}
