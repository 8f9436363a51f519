// SPDX-License-Identifier: BSD-3-Clause
// The life of a stream: its events, its callbacks and its end. stream_io.c moves the bytes.
//
//   connecting -> handshaking -> open -> closing -> freed
//
// The first two are optional. While it is open each direction ends by itself: `end` says that the
// peer has finished, and `shut_down` that we have. A failure at any point stops all reading and is
// reported once. A closing stream has no owner, and frees itself when both directions have ended.
//
// The owner's calls only note what is wanted and activate the work event. Every event first moves
// bytes, which sets the *_pending flags, and then makes the callbacks in dispatch(). A stream that
// is freed in a callback is destroyed when dispatch() returns to it.
//
// The read event stays added until it fires with nowhere to put the bytes, and the write event is
// added only when the socket is full, so a request and its reply cost no epoll_ctl().
//
// Reading and work are done in the turns of the sandbox that the tag names (base/turns.h).
#include "base/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/limit.h"
#include "base/os/tcp.h"
#include "base/stream_closing.h"

static void schedule(struct stream *stream)
{
    if (stream->work_due)
        return;
    stream->work_due = true;
    event_active(stream->work_event, EV_TIMEOUT, 0);
}

static void watch(struct stream *stream, struct event *event, bool *watching, bool wanted)
{
    if (*watching == wanted)
        return;
    *watching = wanted;
    if (!wanted) {
        event_del(event);
    } else if (event_add(event, NULL) != 0) {
        stream_fail(stream, STREAM_FAULT_SOCKET, "the socket cannot be watched");
        schedule(stream);
    }
}

static bool may_read(const struct stream *stream)
{
    return !stream->connecting && !stream->failure && stream->end == STREAM_OPEN &&
           evbuffer_get_length(stream->input) < LIMIT_STREAM_BUFFER_BYTES;
}

static void resume_reading(struct stream *stream)
{
    if (!stream->reading && may_read(stream))
        watch(stream, stream->read_event, &stream->reading, true);
}

static void arm(struct event *timer, uint64_t delay)
{
    event_add(timer, &(struct timeval){(time_t)(delay / SECOND), (long)(delay % SECOND)});
}

static void transmit(struct stream *stream)
{
    uint64_t now = stream->send_after && !stream->peer_is_gone ? clock_steady() : UINT64_MAX;

    stream->drained_pending |= stream->peer_is_gone && stream_backlog(stream) > 0;
    if (now < stream->send_after) {
        watch(stream, stream->write_event, &stream->blocked, false);
        arm(stream->latency_timer, stream->send_after - now);
        return;
    }
    stream->send_after = 0;

    bool done = stream_transmit(stream);

    watch(stream, stream->write_event, &stream->blocked, !done && !stream->failure);
}

static void notify(struct stream *stream, bool *pending, void (*callback)(void *))
{
    if (!*pending || stream->released || stream->closing)
        return;
    *pending = false;
    if (callback)
        callback(stream->context);
}

// The kernel keeps what came before a reset, and reports the reset only once.
static void outlast_peer(struct stream *stream)
{
    if (stream->peer_is_gone)
        stream->end = STREAM_END_CUT;
    free(stream->failure);
    stream->failure = NULL;
    stream->peer_is_gone = stream->shut_down = stream->readable_pending = true;
    resume_reading(stream);
    schedule(stream);
}

// Ends every event: makes the pending callbacks, and frees a stream that is released or closed.
static void dispatch(struct stream *stream)
{
    if (stream->failure_reported && !stream->closing)
        return;
    if (stream->outlasts_peer && stream->failure && stream->fault == STREAM_FAULT_SOCKET &&
        !stream->closing)
        outlast_peer(stream);
    stream->in_callback = true;
    notify(stream, &stream->ready_pending, stream->handler->ready);
    notify(stream, &stream->readable_pending, stream->handler->readable);
    if (!stream->failure) {
        notify(stream, &stream->drained_pending, stream->handler->drained);
    } else if (!stream->released && !stream->closing) {
        watch(stream, stream->read_event, &stream->reading, false);
        watch(stream, stream->write_event, &stream->blocked, false);
        stream->failure_reported = true;
        stream->handler->failed(stream->context, stream->fault, stream->failure);
    }
    stream->in_callback = false;
    if (stream->released) {
        stream_destroy(stream);
    } else if (stream->closing) {
        evbuffer_drain(stream->input, evbuffer_get_length(stream->input));
        if (stream->failure || (stream->shut_down && stream->end != STREAM_OPEN))
            stream_free(stream);
    }
}

static void receive(struct stream *stream)
{
    if (!may_read(stream)) {
        watch(stream, stream->read_event, &stream->reading, false);
        return;
    }
    if (stream->latency && !stream->send_after)
        stream->send_after = clock_steady() + stream->latency;
    if (stream->early)
        stream_begin_handshake(stream);
    else
        stream_receive(stream);
    if (stream->end != STREAM_OPEN)
        watch(stream, stream->read_event, &stream->reading, false);
    if (stream->ssl && !stream->blocked && stream_backlog(stream) > 0) {
        if (stream->failure)
            stream_transmit(stream); // the alert
        else
            schedule(stream);
    }
    dispatch(stream);
}

static void work(struct stream *stream)
{
    if (!stream->failure && !stream->connecting) {
        if (stream->early)
            stream_begin_handshake(stream);
        transmit(stream);
    }
    dispatch(stream);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;

    (void)fd, (void)what;
    if (turn_begin(stream->tag, &stream->turn)) {
        receive(stream);
        turn_end();
    } else {
        stream->read_put_off = true;
        // Hearing of the socket a few more times costs less than two calls of epoll_ctl().
        if (!turn_is_near(&stream->turn))
            watch(stream, stream->read_event, &stream->reading, false);
    }
}

static void work_in_turn(struct stream *stream)
{
    if (turn_begin(stream->tag, &stream->turn)) {
        work(stream);
        turn_end();
    } else {
        stream->work_put_off = true;
        watch(stream, stream->write_event, &stream->blocked, stream->connecting);
    }
}

// Either part may free the stream, so the work follows the reading as an event of its own.
static void on_turn(struct turn_wait *turn)
{
    struct stream *stream = CONTAINER_OF(turn, struct stream, turn);
    bool reads = stream->read_put_off && may_read(stream);

    if (reads && stream->work_put_off)
        schedule(stream);
    stream->read_put_off = stream->work_put_off = false;
    resume_reading(stream);
    (reads ? receive : work)(stream);
}

static void on_work(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;

    (void)fd, (void)what;
    stream->work_due = false;
    work_in_turn(stream);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    int cause = 0;
    socklen_t size = sizeof(cause);

    (void)what;
    if (stream->connecting) {
        if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size) != 0)
            cause = errno;
        if (cause)
            stream_fail(stream, STREAM_FAULT_CONNECT, strerror(cause));
        stream->connecting = false;
        stream->ready_pending = !cause && !stream->ssl;
        resume_reading(stream);
    }
    work_in_turn(stream);
}

// Moving the timer on every read would cost more than checking the time when it fires.
static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    uint64_t idle = clock_steady() - stream->last_progress;

    (void)fd, (void)what;
    if (idle < stream->timeout) {
        arm(stream->timer, stream->timeout - idle);
        return;
    }
    stream_fail(stream, STREAM_FAULT_TIMEOUT, "timed out");
    dispatch(stream);
}

static void on_input_change(struct evbuffer *buffer, const struct evbuffer_cb_info *change,
                            void *context)
{
    (void)buffer;
    if (change->n_deleted > 0)
        resume_reading(context);
}

static void on_output_change(struct evbuffer *buffer, const struct evbuffer_cb_info *change,
                             void *context)
{
    struct stream *stream = context;

    (void)buffer;
    if (change->n_added > 0 && !stream->blocked)
        schedule(stream);
}

static struct stream *allocate(struct event_base *base, int fd,
                               const struct stream_handler *handler, void *context)
{
    struct stream *stream = must_alloc(sizeof(*stream));

    stream_keep_freed_blocks();
    stream->fd = fd;
    stream->handler = handler;
    stream->context = context;
    stream->turn.resume = on_turn;
    stream->input = evbuffer_new();
    stream->output = evbuffer_new();
    stream->read_event = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, stream);
    stream->write_event = event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, stream);
    stream->work_event = event_new(base, -1, 0, on_work, stream);
    INVARIANT(stream->input && stream->output && stream->read_event && stream->write_event &&
              stream->work_event);
    INVARIANT(evbuffer_add_cb(stream->input, on_input_change, stream));
    INVARIANT(evbuffer_add_cb(stream->output, on_output_change, stream));
    return stream;
}

struct stream *stream_new(struct event_base *base, int fd, const struct stream_handler *handler,
                          void *context)
{
    struct stream *stream = allocate(base, fd, handler, context);

    resume_reading(stream);
    return stream;
}

struct stream *stream_connect(struct event_base *base, const struct addr *addr, uint16_t port,
                              const struct stream_handler *handler, void *context)
{
    struct sockaddr_storage peer;
    socklen_t size = addr_to_socket(addr, port, &peer);
    int fd = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;
    bool started =
        fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
        (sendto(fd, "", 0, MSG_FASTOPEN | MSG_NOSIGNAL, (struct sockaddr *)&peer, size) == 0 ||
         errno == EINPROGRESS);
    int cause = errno;
    struct stream *stream = allocate(base, fd, handler, context);

    stream->connecting = true;
    if (started) {
        watch(stream, stream->write_event, &stream->blocked, true);
    } else {
        stream_fail(stream, STREAM_FAULT_CONNECT, strerror(cause));
        schedule(stream);
    }
    return stream;
}

void stream_set_handler(struct stream *stream, const struct stream_handler *handler, void *context)
{
    stream->handler = handler;
    stream->context = context;
    stream->failure_reported = false;
    stream->readable_pending = evbuffer_get_length(stream->input) > 0 || stream->end != STREAM_OPEN;
    if (stream->readable_pending || stream->failure)
        schedule(stream);
}

void stream_start_tls(struct stream *stream, SSL *ssl)
{
    INVARIANT(ssl && !stream->ssl);
    stream->early = evbuffer_new();
    stream->unsent = evbuffer_new();
    INVARIANT(stream->early && stream->unsent);
    evbuffer_add_buffer(stream->early, stream->input);
    evbuffer_add_buffer(stream->unsent, stream->output);
    stream_attach_ssl(stream, ssl);
    stream->handshaking = true;
    stream->readable_pending = false;
    if (stream->end != STREAM_OPEN)
        stream->end = STREAM_END_CUT;
    schedule(stream);
}

void stream_set_timeout(struct stream *stream, uint64_t microseconds)
{
    stream->timeout = microseconds;
    if (microseconds == 0) {
        if (stream->timer)
            evtimer_del(stream->timer);
        return;
    }
    if (!stream->timer)
        stream->timer = evtimer_new(stream_base(stream), on_timer, stream);
    INVARIANT(stream->timer);
    stream->last_progress = clock_steady();
    arm(stream->timer, microseconds);
}

void stream_set_latency(struct stream *stream, uint32_t microseconds)
{
    stream->latency = microseconds;
    if (microseconds && !stream->latency_timer)
        INVARIANT((stream->latency_timer = evtimer_new(stream_base(stream), on_work, stream)));
}

void stream_outlast_peer(struct stream *stream)
{
    stream->outlasts_peer = true;
}

bool stream_catch_up(struct stream *stream)
{
    size_t before = evbuffer_get_length(stream->input);
    bool had_work = stream->readable_pending || stream_backlog(stream) > 0;

    stream->peer_is_gone = stream->shut_down = stream->readable_pending = true;
    if (may_read(stream) && !stream->early)
        stream_receive(stream);
    had_work |= evbuffer_get_length(stream->input) > before;
    work(stream);
    return had_work;
}

void stream_call_again(struct stream *stream)
{
    stream->readable_pending = true;
    schedule(stream);
}

void stream_shutdown(struct stream *stream)
{
    if (stream->wants_shutdown)
        return;
    stream->wants_shutdown = true;
    schedule(stream);
}

void stream_yield(struct stream *stream)
{
    if (!stream->work_due)
        return;
    event_del(stream->work_event);
    event_active(stream->work_event, EV_TIMEOUT, 0);
}

bool stream_relay(struct stream *from, struct stream *to, uint64_t *moved)
{
    size_t size = evbuffer_get_length(from->input);

    // All or nothing, since moving whole blocks copies nothing.
    if (size > 0 && stream_room(to) > 0) {
        buffer_move(from->input, to->output, size);
        if (moved)
            *moved += size;
    }
    if (from->end != STREAM_OPEN && evbuffer_get_length(from->input) == 0) {
        to->omit_close_notify |= from->end == STREAM_END_CUT;
        stream_shutdown(to);
    }
    return to->shut_down;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->failure ||
        ((stream->connecting || stream->handshaking) && stream_backlog(stream) == 0)) {
        stream_free(stream);
        return;
    }
    stream_free(closing_surplus());
    closing_add(stream);
    stream->wants_shutdown = true;
    // Closing with input unread would send a reset, and the peer could lose what it was sent.
    resume_reading(stream);
    stream_set_timeout(stream, LIMIT_STREAM_LINGER_SECONDS * SECOND);
    schedule(stream);
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->closing)
        closing_remove(stream);
    if (stream->in_callback)
        stream->released = true;
    else
        stream_destroy(stream);
}

void stream_abort(struct stream *stream)
{
    if (!stream)
        return;
    socket_close_resets(stream->fd, true);
    stream->aborts_at_death = false;
    stream_free(stream);
}

void stream_abort_at_death(struct stream *stream)
{
    socket_close_resets(stream->fd, true);
    stream->aborts_at_death = true;
}

void stream_set_tag(struct stream *stream, uint64_t tag)
{
    stream->tag = tag;
}

void streams_abort_closing(uint64_t tag)
{
    for (struct stream *stream = closing_next(NULL, tag), *next; stream; stream = next) {
        next = closing_next(stream, tag);
        stream_abort(stream);
    }
}
