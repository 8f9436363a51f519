// SPDX-License-Identifier: BSD-3-Clause
// Hands bodies to the screener, one at a time for each sandbox and lane, and takes its answers. The
// screener parses hostile bytes, so those are checked.
#include "inspector/screener_link.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/text.h"

enum {
    PIECES = 32,         // of the input, in one call
    READ_BYTES = 262144, // of the output, likewise
};

struct screener_wait {
    TAILQ_ENTRY(screener_wait) link;
    struct screener_queue *queue; // only its first is with the screener
    struct inspector_sandbox *sandbox;
    struct screener_ask ask;
    struct screener_job job;
    struct event *deadline;
    struct event *ready; // for the step that comes next
    int socket;
    struct evbuffer_ptr unsent;
    struct screener_answer answer;
    size_t answer_bytes; // so far
    struct evbuffer *output;
};

static void begin(struct screener_wait *wait);

static void wait_free(struct screener_wait *wait)
{
    struct screener_wait *next = wait == TAILQ_FIRST(wait->queue) ? TAILQ_NEXT(wait, link) : NULL;

    TAILQ_REMOVE(wait->queue, wait, link);
    event_free(wait->deadline);
    event_free(wait->ready);
    fd_close(&wait->socket);
    if (wait->output)
        evbuffer_free(wait->output);
    free(wait);
    if (next)
        begin(next);
}

static void finish(struct screener_wait *wait)
{
    struct screener_ask ask = wait->ask;
    struct screener_answer answer = wait->answer;
    struct evbuffer *output = wait->output;

    text_make_printable(answer.detail, sizeof(answer.detail));
    text_make_printable(answer.subject, sizeof(answer.subject));
    wait->output = NULL;
    wait_free(wait);
    if (ask.done)
        ask.done(ask.context, &answer, output);
    evbuffer_free(output);
}

// A job is never sent twice: if it killed the screener, it would kill the next one.
static void give_up(struct screener_wait *wait, enum reason reason, const char *detail)
{
    wait->answer = (struct screener_answer){.reason = reason};
    text_copy(wait->answer.detail, sizeof(wait->answer.detail), detail);
    evbuffer_drain(wait->output, evbuffer_get_length(wait->output));
    finish(wait);
}

static void await(struct screener_wait *wait, int fd, short what, event_callback_fn step)
{
    event_assign(wait->ready, wait->sandbox->inspector->base, fd, what, step, wait);
    event_add(wait->ready, NULL);
}

static ssize_t receive_some(struct screener_wait *wait)
{
    size_t missing = sizeof(wait->answer) - wait->answer_bytes;
    struct evbuffer_iovec room;

    if (missing > 0) {
        ssize_t got =
            recv(wait->socket, (char *)&wait->answer + wait->answer_bytes, missing, MSG_DONTWAIT);

        wait->answer_bytes += got > 0 ? (size_t)got : 0;
        return got;
    }
    missing = size_min(wait->answer.size - evbuffer_get_length(wait->output), READ_BYTES);
    INVARIANT(evbuffer_reserve_space(wait->output, (ev_ssize_t)missing, &room, 1) == 1);
    ssize_t got = recv(wait->socket, room.iov_base, missing, MSG_DONTWAIT);

    room.iov_len = got > 0 ? (size_t)got : 0;
    evbuffer_commit_space(wait->output, &room, 1);
    return got;
}

static void receive_answer(evutil_socket_t socket, short what, void *context)
{
    struct screener_wait *wait = context;
    const struct screener_answer *answer = &wait->answer;
    ssize_t got = receive_some(wait);
    bool has_answer = wait->answer_bytes == sizeof(*answer);

    (void)what;
    if (got == 0 || (got < 0 && errno != EAGAIN))
        give_up(wait, REASON_NO_SCREENER, "the screener ended before it answered");
    else if (has_answer && (answer->size > LIMIT_SCREENER_BODY_BYTES ||
                            answer->reason >= REASON_NUMBERS || !reason_name(answer->reason)))
        give_up(wait, REASON_NO_SCREENER, "the screener's answer is malformed");
    else if (has_answer && evbuffer_get_length(wait->output) == answer->size)
        finish(wait);
    else
        await(wait, socket, EV_READ, receive_answer);
}

static void send_input(evutil_socket_t socket, short what, void *context)
{
    struct screener_wait *wait = context;
    struct iovec pieces[PIECES];
    int count = evbuffer_peek(wait->ask.input, -1, &wait->unsent, pieces, PIECES);
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = size_min((size_t)count, PIECES)};
    ssize_t sent = count > 0 ? sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;

    (void)what;
    if (sent < 0 && errno != EAGAIN) {
        give_up(wait, REASON_NO_SCREENER, "the screener ended before it had read the body");
        return;
    }
    if (sent > 0)
        evbuffer_ptr_set(wait->ask.input, &wait->unsent, (size_t)sent, EVBUFFER_PTR_ADD);
    if ((uint64_t)wait->unsent.pos < wait->job.size)
        await(wait, socket, EV_WRITE, send_input);
    else
        await(wait, socket, EV_READ, receive_answer);
}

static void send_job(evutil_socket_t link, short what, void *context)
{
    struct screener_wait *wait = context;
    int ends[2];

    if (wait->job.size > LIMIT_SCREENER_BODY_BYTES) {
        give_up(wait, REASON_SCREENER_LIMIT, "");
        return;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        give_up(wait, REASON_NO_SCREENER, strerror(errno));
        return;
    }
    int fds[] = {wait->sandbox->policy_fd, ends[1]};
    int failure = send_with_fds(link, &wait->job, sizeof(wait->job), fds, 2) < 0 ? errno : 0;

    fd_close(&ends[1]);
    wait->socket = ends[0];
    if (failure == EAGAIN) {
        fd_close(&wait->socket);
        await(wait, link, EV_WRITE, send_job);
    } else if (failure) {
        give_up(wait, REASON_NO_SCREENER, strerror(failure));
    } else {
        evbuffer_ptr_set(wait->ask.input, &wait->unsent, 0, EVBUFFER_PTR_SET);
        send_input(wait->socket, what, wait);
    }
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    give_up(context, REASON_NO_SCREENER, "the screener did not answer in time");
}

static void on_abandoned_end(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    wait_free(context);
}

// A job that the screener has keeps its turn until the screener is done with it. Or a sandbox could
// fill every thread, and the queue before them, with requests that it resets at once.
void screener_cancel(struct screener_wait *wait)
{
    if (!wait)
        return;
    if (wait->socket < 0) {
        wait_free(wait);
        return;
    }
    wait->ask = (struct screener_ask){0};
    shutdown(wait->socket, SHUT_WR);
    event_del(wait->ready);
    await(wait, wait->socket, EV_READ, on_abandoned_end);
}

void screener_forget(struct inspector_sandbox *sandbox)
{
    for (size_t i = 0; i < LANE_COUNT; i++)
        if (!TAILQ_EMPTY(&sandbox->screener_queues[i]))
            wait_free(TAILQ_FIRST(&sandbox->screener_queues[i]));
}

static void begin(struct screener_wait *wait)
{
    evtimer_add(wait->deadline, &(struct timeval){.tv_sec = LIMIT_SCREENER_SECONDS});
    await(wait, wait->sandbox->inspector->screener, EV_WRITE, send_job);
}

struct screener_wait *screener_ask(struct inspector_sandbox *sandbox,
                                   const struct screener_ask *ask)
{
    struct screener_wait *wait = must_alloc(sizeof(*wait));
    struct event_base *base = sandbox->inspector->base;

    INVARIANT(ask->params_size <= sizeof(wait->job.params));
    wait->sandbox = sandbox;
    wait->ask = *ask;
    wait->job.size = evbuffer_get_length(ask->input);
    wait->job.kind = ask->kind;
    wait->job.rule =
        ask->rule ? (uint32_t)policy_allow_index(sandbox->policy, ask->rule) : SCREENER_NO_RULE;
    memcpy(wait->job.params, ask->params, ask->params_size);
    wait->socket = -1;
    wait->deadline = evtimer_new(base, on_deadline, wait);
    wait->ready = event_new(base, -1, 0, send_job, wait);
    wait->output = evbuffer_new();
    INVARIANT(wait->deadline && wait->ready && wait->output);
    wait->queue = &sandbox->screener_queues[screener_lane_of(&wait->job)];
    TAILQ_INSERT_TAIL(wait->queue, wait, link);
    if (wait == TAILQ_FIRST(wait->queue))
        begin(wait);
    return wait;
}
