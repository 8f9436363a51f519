// SPDX-License-Identifier: BSD-3-Clause
// Runs the HTTP decoys over a sandbox's connection: collects each request, and sends the reply.
#include <stdlib.h>

#include "honeynet/core/call.h"
#include "honeynet/core/responder.h"
#include "honeynet/decoys/table.h"
#include "honeynet/io/connection.h"
#include "honeynet/io/fetch.h"
#include "honeynet/io/tunnel.h"
#include "proto/http/link.h"

#define CONNECTION_ENDED "the connection was ended"

struct request {
    TAILQ_ENTRY(request) link;
    struct http_exchange *exchange;
    struct call *call;
    struct work work;    // once it is whole
    const char *failure; // if its client left while that was pending
    struct fetch *fetch; // while a backend works on it
    struct tunnel *tunnel;
    bool answered;
    size_t reserved; // for a reply that waits to be sent
};

struct server {
    struct http_link *link;
    TAILQ_HEAD(, request) requests;
    bool has_ended; // and is closed once no work is pending
    enum reason end_reason;
};

static struct connection *connection_of(const struct request *request)
{
    return CONTAINER_OF(request->call->flow, struct connection, flow);
}

static struct request *request_new(struct connection *connection, struct http_exchange *exchange)
{
    struct server *server = connection->server;
    struct request *request = must_alloc(sizeof(*request));

    request->exchange = exchange;
    request->call = call_new(&connection->flow, http_received_head(exchange));
    connection->flow.sandbox->requests++;
    TAILQ_INSERT_TAIL(&server->requests, request, link);
    http_set_context(exchange, request);
    return request;
}

static void request_free(struct request *request)
{
    struct decoy_sandbox *sandbox = request->call->flow->sandbox;
    struct server *server = connection_of(request)->server;

    fetch_cancel(request->fetch);
    tunnel_free(request->tunnel);
    decoy_sandbox_release(sandbox, request->reserved);
    sandbox->requests--;
    TAILQ_REMOVE(&server->requests, request, link);
    call_free(request->call);
    http_close(request->exchange);
    free(request);
}

static void send_some(struct request *request)
{
    struct evbuffer *body = request->call->reply_body;
    size_t size = size_min(evbuffer_get_length(body), http_room(request->exchange));
    struct stream *stream = connection_of(request)->stream;

    // The rest of a download need not be made for a client that has left, and has asked no more.
    if (stream_peer_is_gone(stream) && stream_ended(stream) != STREAM_OPEN &&
        evbuffer_get_length(stream_input(stream)) == 0) {
        request_free(request);
        return;
    }
    if (size > 0)
        http_send(request->exchange, body, size);
    if (evbuffer_get_length(body) > 0)
        return;
    http_send_end(request->exchange, NULL);
    request_free(request);
}

static void respond(struct request *request)
{
    struct call *call = request->call;
    size_t size = call->is_lent ? 0 : evbuffer_get_length(call->reply_body);

    request->answered = true;
    // A short reply needs no reservation, since the number of requests is bounded.
    if (decoy_sandbox_reserve(call->flow->sandbox, size)) {
        request->reserved = size;
    } else if (size > LIMIT_DECOY_MESSAGE_BYTES) {
        call_drop_reply(call);
        call->published = NULL;
        call_fail(call, 503, "too many replies are waiting to be read");
    }
    if (call->reply.status == 101 && call->tunnel) {
        call->reply.websocket = true;
        http_respond(request->exchange, &call->reply);
        request->tunnel =
            tunnel_new(connection_of(request)->honeynet->base, call, request->exchange);
        return;
    }
    if (!call->reply.has_length)
        call->reply.length = evbuffer_get_length(call->reply_body);
    call->reply.has_length = true;
    call->reply.has_body = !call->is_head && evbuffer_get_length(call->reply_body) > 0;
    http_respond(request->exchange, &call->reply);
    if (call->reply.has_body)
        send_some(request);
    else
        request_free(request);
}

static bool is_for_responder(const struct call *call)
{
    return text_is(text_of(call->backend, "kind"), "responder");
}

static void on_fetched(void *context, struct http_head *reply, struct evbuffer *body,
                       const char *failure)
{
    struct request *request = context;
    struct call *call = request->call;

    request->fetch = NULL;
    decoy_sandbox_release(call->flow->sandbox, request->reserved);
    request->reserved = 0;
    if (failure && !is_for_responder(call)) {
        call_drop_reply(call);
        call->service = text_of(call->backend, "kind");
        call_fail(call, 502, failure);
    } else {
        if (failure)
            responder_log_failure(call->flow, call->summary, failure);
        else if (!is_for_responder(call) || responder_accept(call, reply))
            call_replace_reply(call, reply, body);
        call_complete(call);
    }
    respond(request);
}

// The decoys' own reply waits meanwhile, in case it is needed.
static void ask_backend(struct connection *connection, struct request *request)
{
    struct call *call = request->call;
    size_t size = evbuffer_get_length(call->reply_body);
    struct http_head head;

    if (!upload_whole(call->body) || !decoy_sandbox_reserve(call->flow->sandbox, size)) {
        on_fetched(request, NULL, NULL, "the request is too large to pass on");
        return;
    }
    request->reserved = size;
    http_head_copy(&head, call->request);
    if (!*head.authority)
        head.authority = "localhost";
    if (is_for_responder(call))
        responder_label(&head, call->flow, NULL);
    request->fetch = fetch_start(connection, call->backend, &head, call->body->bytes,
                                 call->body->kept, on_fetched, request);
    http_head_clear(&head);
}

static void take_body(struct request *request)
{
    struct evbuffer *body = http_body(request->exchange);
    size_t size;

    while ((size = evbuffer_get_contiguous_space(body)) > 0 ||
           (size = evbuffer_get_length(body)) > 0) {
        call_add_body(request->call, evbuffer_pullup(body, (ssize_t)size), size);
        evbuffer_drain(body, size);
    }
}

// It is answered all the same, since HTTP/1 reads no further request until then.
static void abandon(struct request *request, const char *detail)
{
    if (!request->answered) {
        take_body(request);
        call_drop_reply(request->call);
        call_fail(request->call, 0, detail);
        if (stream_peer_is_gone(connection_of(request)->stream) ||
            request->call->flow->sandbox->ending_since)
            http_respond(request->exchange, &(struct http_head){.status = 503});
    }
    request_free(request);
}

static void close_if_over(struct connection *connection)
{
    struct server *server = connection->server;

    // At a halt or a detach, closing is left to whoever ends the connections.
    if (!server->has_ended || connection->open.sandbox->ending_since)
        return;
    for (struct request *at = TAILQ_FIRST(&server->requests); at; at = TAILQ_NEXT(at, link))
        if (work_is_pending(&at->work))
            return;
    if (server->end_reason != REASON_NONE && connection->flow.event_count == 0)
        connection_fail(connection, "no whole request came", reason_meaning(server->end_reason));
    else
        connection_close(connection, false);
}

static void offer(struct work *work)
{
    call_offer(CONTAINER_OF(work, struct request, work)->call, web_decoys);
}

static void answer(struct work *work)
{
    struct request *request = CONTAINER_OF(work, struct request, work);
    struct connection *connection = connection_of(request);

    if (request->failure || work->sandbox->ending_since) {
        abandon(request, request->failure ? request->failure : CONNECTION_ENDED);
        close_if_over(connection);
    } else if (request->call->backend) {
        ask_backend(connection, request);
    } else {
        call_complete(request->call);
        respond(request);
    }
}

static void on_progress(void *context, struct http_exchange *exchange)
{
    const struct connection *connection = context;
    struct request *request = http_context(exchange);

    if (request->fetch || work_is_pending(&request->work))
        return;
    if (request->tunnel) {
        if (!tunnel_run(request->tunnel))
            request_free(request);
        return;
    }
    if (request->answered) {
        send_some(request);
        return;
    }
    take_body(request);
    // A request for a WebSocket does not end until it is answered.
    if (http_received_all(exchange) || request->call->request->websocket) {
        call_add_trailers(request->call, http_trailers(exchange));
        request->work =
            (struct work){.sandbox = connection->flow.sandbox, .run = offer, .done = answer};
        work_start(&request->work);
    }
}

static void on_head(void *context, struct http_exchange *exchange, struct http_head *head)
{
    struct connection *connection = context;
    struct request *request = request_new(connection, exchange);

    if (connection->flow.sandbox->requests > LIMIT_DECOY_REQUESTS) {
        call_fail(request->call, 503, "too many requests are open");
        evbuffer_drain(request->call->reply_body, SIZE_MAX);
        respond(request);
        return;
    }
    if (head->expects_continue && head->has_body)
        http_respond(exchange, &(struct http_head){.status = 100});
    on_progress(context, exchange);
}

static void on_refused(void *context, struct http_exchange *exchange, enum reason reason)
{
    struct request *request = request_new(context, exchange);

    call_fail(request->call, http_refusal_status(reason), reason_meaning(reason));
    respond(request);
}

// A whole request is an attempt even if its client leaves before its turn, and only the decoys know
// every kind of upload.
static void on_failed(void *context, struct http_exchange *exchange, enum reason reason)
{
    struct request *request = http_context(exchange);

    (void)context;
    if (work_is_pending(&request->work))
        request->failure = reason_meaning(reason);
    else
        abandon(request, reason_meaning(reason));
}

static void on_ended(void *context, enum reason reason)
{
    struct server *server = ((struct connection *)context)->server;

    server->has_ended = true;
    server->end_reason = reason;
    close_if_over(context);
}

static bool catch_up(struct connection *connection)
{
    struct server *server = connection->server;
    bool has_moved = false;

    for (struct request *request = TAILQ_FIRST(&server->requests), *next;
         request && !turn_is_over(); request = next) {
        size_t waiting = evbuffer_get_length(http_body(request->exchange));

        next = TAILQ_NEXT(request, link);
        has_moved |= work_is_pending(&request->work) || request->fetch;
        if (work_is_pending(&request->work))
            work_start(&request->work);
        else if (request->fetch)
            abandon(request, CONNECTION_ENDED);
        else if (request->tunnel && waiting > 0 && tunnel_run(request->tunnel))
            has_moved |= evbuffer_get_length(http_body(request->exchange)) < waiting;
    }
    return has_moved || turn_is_over();
}

// There is no time to offer a request to the decoys, but the plainest uploads are still seen.
static void give_up(struct request *request)
{
    struct call *call = request->call;
    bool was_waiting = work_is_pending(&request->work) && !request->work.coroutine;

    work_cancel(&request->work);
    if (request->tunnel)
        decoy_flow_log_unread(call->flow, evbuffer_get_length(http_body(request->exchange)),
                              UNREAD_AT_END);
    else if (!request->answered)
        take_body(request);
    if (!request->answered && !call->published && call->body->size > 0)
        call_publish_file(call);
    if (was_waiting)
        decoy_flow_log_unread(call->flow, call->body->size, UNREAD_AT_END);
    abandon(request, CONNECTION_ENDED);
}

static void release(struct connection *connection, bool abort)
{
    struct server *server = connection->server;

    for (struct request *request = TAILQ_FIRST(&server->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        give_up(request);
    }
    if (!server->has_ended || server->end_reason == REASON_HTTP_CUT)
        connection_log_fragment(connection);
    (abort ? http_link_abort : http_link_close)(server->link);
    connection->stream = NULL; // the HTTP link owned it, and has closed it
    free(server);
}

void serve_http(struct connection *connection, enum http_version version)
{
    static const struct http_handler handler = {.head = on_head,
                                                .refused = on_refused,
                                                .progress = on_progress,
                                                .failed = on_failed,
                                                .ended = on_ended};
    struct server *server = must_alloc(sizeof(*server));

    connection->flow.service = connection->flow.app_proto = "http";
    connection->server = server;
    connection->release = release;
    connection->catch_up = catch_up;
    TAILQ_INIT(&server->requests);
    server->link = http_link_new(connection->stream, HTTP_SERVER, version, &handler, connection);
}
