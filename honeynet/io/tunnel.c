// SPDX-License-Identifier: BSD-3-Clause
// Runs a decoy's end of a WebSocket in its sandbox's turns, and no faster than the sandbox reads.
#include "honeynet/io/tunnel.h"

#include <stdlib.h>

#include "base/turns.h"

struct tunnel {
    struct call *call;
    struct http_exchange *exchange;
    struct evbuffer *out;
    struct event *again;
    struct turn_wait turn;
    bool has_ended;
};

bool tunnel_run(struct tunnel *tunnel)
{
    struct call_tunnel *decoy = tunnel->call->tunnel;
    struct evbuffer *in = http_body(tunnel->exchange);

    while (http_send_some(tunnel->exchange, tunnel->out) && !tunnel->has_ended) {
        enum tunnel_state state = decoy->step(decoy, in, tunnel->out);

        tunnel->has_ended =
            state == TUNNEL_ENDED || (state == TUNNEL_WAITS && http_received_all(tunnel->exchange));
        if (tunnel->has_ended)
            continue;
        if (state == TUNNEL_WAITS && evbuffer_get_length(tunnel->out) == 0)
            break;
        if (turn_is_over()) {
            evtimer_add(tunnel->again, &(struct timeval){0});
            break;
        }
    }
    if (!tunnel->has_ended || evbuffer_get_length(tunnel->out) > 0)
        return true;
    // Closing before the client does could reset the connection, and lose the last of the output.
    evbuffer_drain(in, SIZE_MAX);
    if (!http_sent_all(tunnel->exchange))
        http_send_end(tunnel->exchange, NULL);
    return !http_received_all(tunnel->exchange);
}

static void resume(struct turn_wait *turn)
{
    tunnel_run(CONTAINER_OF(turn, struct tunnel, turn));
}

static void on_again(evutil_socket_t fd, short what, void *context)
{
    struct tunnel *tunnel = context;

    (void)fd, (void)what;
    if (turn_begin(tunnel->call->flow->ticket.sandbox, &tunnel->turn)) {
        tunnel_run(tunnel);
        turn_end();
    }
}

struct tunnel *tunnel_new(struct event_base *base, struct call *call,
                          struct http_exchange *exchange)
{
    struct tunnel *tunnel = must_alloc(sizeof(*tunnel));

    *tunnel = (struct tunnel){.call = call,
                              .exchange = exchange,
                              .out = buffer_create(),
                              .again = evtimer_new(base, on_again, tunnel),
                              .turn.resume = resume};
    INVARIANT(tunnel->again);
    evtimer_add(tunnel->again, &(struct timeval){0});
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    turn_cancel(&tunnel->turn);
    event_free(tunnel->again);
    buffer_destroy(tunnel->out);
    free(tunnel);
}
