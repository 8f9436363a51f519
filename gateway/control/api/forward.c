// SPDX-License-Identifier: BSD-3-Clause
// Forwards an API connection to a sandbox's TCP port. The sandbox's bytes are copied, and never
// parsed.
#include "control/api/forward.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "control/api/routes.h"
#include "control/log/event_log.h"
#include "control/ports/port.h"
#include "control/workers/service_net.h"
#include "control/workers/supervisor.h"

enum {
    BACKLOG_BYTES = 256 << 10,
    CONNECT_SECONDS = 10,
};

enum side {
    CLIENT,
    SANDBOX
};

struct forward {
    LIST_ENTRY(forward) link;
    struct sandbox *sandbox;
    struct api_call *call; // until it is answered
    struct credentials user;
    uint16_t port;
    int socket;
    struct bufferevent *ends[2];
    uint64_t bytes[2]; // from each side
    bool ended[2];     // it has sent its last
};

static LIST_HEAD(, forward) forwards;

static void log_forward(const struct forward *forward, const char *action, const char *detail)
{
    struct record record;

    event_log_begin(&record, action);
    credentials_record(&record, &forward->user);
    record_number(&record, "control.port", forward->port);
    record_number(&record, "control.bytes_in", forward->bytes[CLIENT]);
    record_number(&record, "control.bytes_out", forward->bytes[SANDBOX]);
    record_text(&record, "sallyport.detail", detail);
    event_log_append(forward->sandbox, &record);
}

static void forward_end(struct forward *forward, int status, const char *why)
{
    log_forward(forward, forward->call ? "forward_failed" : "forward_closed", why);
    if (forward->call)
        reply_fail(api_call_reply(forward->call), status, "cannot connect to port %u: %s",
                   forward->port, why);
    if (forward->ends[CLIENT])
        server_hang_up(forward->ends[CLIENT], false);
    if (forward->ends[SANDBOX]) {
        if (why)
            setsockopt(forward->socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                       sizeof(struct linger));
        bufferevent_free(forward->ends[SANDBOX]);
    } else {
        fd_close(&forward->socket);
    }
    LIST_REMOVE(forward, link);
    free(forward);
}

void forwards_cut(struct sandbox *sandbox)
{
    for (struct forward *at = LIST_FIRST(&forwards), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        if (at->sandbox == sandbox)
            forward_end(at, 409,
                        sandbox_is_cut(sandbox) ? "the sandbox is in quarantine"
                                                : "its flows were ended");
    }
}

// Returns whether this direction is over.
static bool pass(struct forward *forward, enum side from)
{
    struct evbuffer *input = bufferevent_get_input(forward->ends[from]);
    struct evbuffer *output = bufferevent_get_output(forward->ends[!from]);

    forward->bytes[from] += evbuffer_get_length(input);
    evbuffer_add_buffer(output, input);
    if (forward->ended[from] || evbuffer_get_length(output) >= BACKLOG_BYTES)
        bufferevent_disable(forward->ends[from], EV_READ);
    else
        bufferevent_enable(forward->ends[from], EV_READ);
    if (!forward->ended[from] || evbuffer_get_length(output) > 0)
        return false;
    shutdown(bufferevent_getfd(forward->ends[!from]), SHUT_WR);
    return true;
}

static void on_progress(struct bufferevent *end, void *forward)
{
    bool inward_over = pass(forward, CLIENT);

    (void)end;
    if (pass(forward, SANDBOX) && inward_over)
        forward_end(forward, 0, NULL);
}

static void on_change(struct bufferevent *end, short what, void *context)
{
    struct forward *forward = context;

    if (what & (BEV_EVENT_ERROR | BEV_EVENT_TIMEOUT)) {
        forward_end(forward, 409,
                    what & BEV_EVENT_TIMEOUT ? "the guest did not answer" : strerror(errno));
        return;
    }
    if (what & BEV_EVENT_CONNECTED) {
        log_forward(forward, "forward", NULL);
        forward->ends[CLIENT] = api_call_stream(forward->call, "application/octet-stream");
        forward->call = NULL;
        bufferevent_set_timeouts(end, NULL, NULL);
        for (enum side side = CLIENT; side <= SANDBOX; side++)
            bufferevent_setcb(forward->ends[side], on_progress, on_progress, on_change, forward);
    } else {
        forward->ended[end == forward->ends[SANDBOX]] = true;
    }
    on_progress(end, forward);
}

static void on_flow(void *context, const struct answer *answer)
{
    struct forward *forward = context;
    struct sandbox *sandbox = forward->sandbox;
    struct error error;

    LIST_INSERT_HEAD(&forwards, forward, link);
    if (sandbox_is_cut(sandbox) || !sandbox_is_live(sandbox)) {
        forwards_cut(sandbox);
    } else if ((forward->socket = service_net_dial(sandbox->id, answer, &error)) < 0) {
        forward_end(forward, answer->lost ? 503 : 409, error.text);
    } else {
        struct bufferevent *inner =
            bufferevent_socket_new(control.base, forward->socket, BEV_OPT_CLOSE_ON_FREE);

        INVARIANT(inner);
        forward->ends[SANDBOX] = inner;
        bufferevent_setcb(inner, NULL, NULL, on_change, forward);
        bufferevent_set_timeouts(inner, NULL, &(struct timeval){.tv_sec = CONNECT_SECONDS});
        bufferevent_socket_connect(inner, NULL, 0);
    }
    sandbox_unref(sandbox);
}

void api_connect(const struct request_view *request)
{
    if (!event_log_writable()) {
        reply_fail(request->reply, 503, "a way in must be logged, and the log cannot be written");
        return;
    }
    struct forward *forward = must_alloc(sizeof(*forward));
    struct order order = order_new("forward", sandbox_keys(request->sandbox));

    forward->sandbox = sandbox_ref(request->sandbox);
    forward->call = request->call;
    forward->user = request->call->credentials;
    forward->port = (uint16_t)number_of(request->body, "port");
    forward->socket = -1;
    json_object_update(order.body, request->body);
    // The fast path learns a sandbox's address from its traffic, and a namespace may have sent
    // none.
    struct addr own = addr_plus(request->sandbox->spec->gateway4.addr, 1);
    char text[ADDR_TEXT_SIZE];

    if (request->sandbox->kind == &netns_port && !text_of(request->body, "address"))
        json_object_set_new(order.body, "address", json_string(addr_format(&own, text)));
    supervisor_ask(ROLE_FASTPATH, &order, on_flow, forward);
}
