// SPDX-License-Identifier: BSD-3-Clause
// Sends a backend a request, and reads its reply into memory that is charged to the sandbox.
//
// A fetch waits for its sandbox's turn, then for control's socket, and then for the reply. One
// timer covers all three. Every path ends in finish() or fetch_cancel().
#include "honeynet/io/fetch.h"

#include <stdlib.h>

#include "honeynet/io/backend.h"
#include "proto/http/link.h"

struct fetch {
    LIST_ENTRY(fetch) entry; // among its sandbox's that are "queued", newest first
    struct connection *connection;
    json_t *ask;
    struct http_head head;
    struct cursor unsent;
    bool started;
    struct event *timer;
    struct backend_wait *wait;
    struct http_link *link;
    struct http_exchange *exchange;
    struct evbuffer *body;
    size_t reserved;
    fetch_done *done;
    void *context;
};

static void on_socket(void *context, int fd, const char *failure);

static void start(struct fetch *fetch)
{
    fetch->started = true;
    fetch->wait = backend_connect(fetch->connection->honeynet, &fetch->connection->flow, fetch->ask,
                                  on_socket, fetch);
}

static void start_next(struct decoy_sandbox *sandbox)
{
    struct fetch *fetch, *oldest = NULL;
    size_t running = 0;

    LIST_FOREACH (fetch, &sandbox->fetches, entry) {
        running += fetch->started;
        oldest = fetch->started ? oldest : fetch;
    }
    if (oldest && running < LIMIT_RESPONDER_REQUESTS)
        start(oldest);
}

// Gives back all that the sandbox was charged, and keeps the reply.
static void stop(struct fetch *fetch)
{
    struct decoy_sandbox *sandbox = fetch->connection->flow.sandbox;

    backend_cancel(fetch->wait);
    http_link_abort(fetch->link);
    event_free(fetch->timer);
    decoy_sandbox_release(sandbox, fetch->reserved);
    if (flag_of(fetch->ask, "queued")) {
        LIST_REMOVE(fetch, entry);
        start_next(sandbox);
    }
}

static void destroy(struct fetch *fetch)
{
    http_close(fetch->exchange);
    http_head_clear(&fetch->head);
    buffer_destroy(fetch->body);
    json_decref(fetch->ask);
    free(fetch);
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    stop(fetch);
    destroy(fetch);
}

static void finish(struct fetch *fetch, const char *failure)
{
    stop(fetch);
    if (failure)
        fetch->done(fetch->context, NULL, NULL, failure);
    else
        fetch->done(fetch->context, http_received_head(fetch->exchange), fetch->body, NULL);
    destroy(fetch);
}

static void send_some(struct fetch *fetch)
{
    size_t size = size_min(fetch->unsent.left, http_room(fetch->exchange));

    if (size == 0)
        return;
    http_send_bytes(fetch->exchange, cursor_take(&fetch->unsent, size), size);
    if (fetch->unsent.left == 0)
        http_send_end(fetch->exchange, NULL);
}

static void on_progress(void *context, struct http_exchange *exchange)
{
    struct fetch *fetch = context;
    size_t size = evbuffer_get_length(http_body(exchange));

    send_some(fetch);
    if (fetch->reserved + size > LIMIT_BACKEND_REPLY_BYTES) {
        finish(fetch, "its reply is too large");
    } else if (!decoy_sandbox_reserve(fetch->connection->flow.sandbox, size)) {
        finish(fetch, "too many replies are waiting to be read");
    } else {
        fetch->reserved += size;
        evbuffer_add_buffer(fetch->body, http_body(exchange));
        if (http_received_all(exchange))
            finish(fetch, NULL);
    }
}

static void on_head(void *context, struct http_exchange *exchange, struct http_head *head)
{
    (void)head;
    on_progress(context, exchange);
}

static void on_ended(void *context, enum reason reason)
{
    finish(context, reason == REASON_NONE ? "it closed the connection" : reason_meaning(reason));
}

static void on_failed(void *context, struct http_exchange *exchange, enum reason reason)
{
    (void)exchange;
    on_ended(context, reason);
}

static void on_socket(void *context, int fd, const char *failure)
{
    static const struct http_handler handler = {
        .head = on_head, .progress = on_progress, .failed = on_failed, .ended = on_ended};
    static const struct stream_handler until_linked = {0};
    struct fetch *fetch = context;

    fetch->wait = NULL;
    if (fd < 0) {
        finish(fetch, failure);
        return;
    }
    struct stream *stream = stream_new(fetch->connection->honeynet->base, fd, &until_linked, NULL);

    stream_set_tag(stream, fetch->connection->flow.ticket.sandbox);
    fetch->link = http_link_new(stream, HTTP_CLIENT, HTTP_1_1, &handler, fetch);
    fetch->exchange = http_request(http_link_session(fetch->link), &fetch->head, fetch);
    INVARIANT(fetch->exchange);
    send_some(fetch);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    struct fetch *fetch = context;
    char failure[64];

    (void)fd, (void)what;
    snprintf(failure, sizeof(failure), "%s within %u s",
             fetch->started ? "it did not answer" : "it was not free for this sandbox",
             (unsigned)number_of(fetch->ask, "seconds"));
    finish(fetch, failure);
}

struct fetch *fetch_start(struct connection *connection, json_t *ask, const struct http_head *head,
                          const char *body, size_t size, fetch_done *done, void *context)
{
    struct fetch *fetch = must_alloc(sizeof(*fetch));

    *fetch = (struct fetch){.connection = connection,
                            .ask = json_incref(ask),
                            .unsent = cursor_of(body, size),
                            .timer = evtimer_new(connection->honeynet->base, on_timeout, fetch),
                            .body = buffer_create(),
                            .done = done,
                            .context = context};
    INVARIANT(fetch->timer);
    evtimer_add(fetch->timer, &(struct timeval){.tv_sec = (time_t)number_of(ask, "seconds")});
    http_head_copy(&fetch->head, head);
    http_head_remove(&fetch->head, "Expect");
    fetch->head.expects_continue = fetch->head.websocket = fetch->head.accepts_trailers = false;
    fetch->head.close = true;
    fetch->head.has_length |= head->has_body || size > 0;
    fetch->head.has_body = size > 0;
    fetch->head.length = size;
    if (flag_of(ask, "queued")) {
        LIST_INSERT_HEAD(&connection->flow.sandbox->fetches, fetch, entry);
        start_next(connection->flow.sandbox);
    } else {
        start(fetch);
    }
    return fetch;
}
