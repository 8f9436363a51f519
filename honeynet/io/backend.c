// SPDX-License-Identifier: BSD-3-Clause
// Sends control requests for connections to backends, and matches its answers. It reads no traffic.
#include "honeynet/io/backend.h"

#include <stdlib.h>

#include "base/clock.h"

struct backend_wait {
    TAILQ_ENTRY(backend_wait) entry;
    struct backends *backends;
    uint64_t serial;
    json_t *unsent;
    backend_ready *ready;
    void *context;
};

struct backends {
    struct event *readable, *writable;
    uint64_t serial;
    TAILQ_HEAD(, backend_wait) waits;
};

void backend_cancel(struct backend_wait *wait)
{
    if (!wait)
        return;
    TAILQ_REMOVE(&wait->backends->waits, wait, entry);
    json_decref(wait->unsent);
    free(wait);
}

static void on_readable(evutil_socket_t link, short what, void *context)
{
    struct backends *backends = context;
    struct backend_wait *wait;
    struct message answer;

    (void)what;
    if (channel_receive(link, &answer) != CHANNEL_OK)
        return;
    TAILQ_FOREACH (wait, &backends->waits, entry)
        if (wait->serial == message_number(&answer, "serial"))
            break;
    if (wait) {
        struct backend_wait ended = *wait;
        const char *failure = message_text(&answer, "error");

        backend_cancel(wait);
        ended.ready(ended.context, message_take_fd(&answer, "socket"),
                    failure ? failure : "the honeynet has no descriptor left");
    }
    message_clear(&answer);
}

static void on_writable(evutil_socket_t link, short what, void *context)
{
    struct backends *backends = context;
    struct backend_wait *wait;

    (void)what;
    TAILQ_FOREACH (wait, &backends->waits, entry) {
        if (wait->unsent && channel_send(link, wait->unsent, NULL, 0) == CHANNEL_AGAIN) {
            event_add(backends->writable, NULL);
            return;
        }
        json_decref(wait->unsent);
        wait->unsent = NULL;
    }
}

struct backend_wait *backend_connect(struct honeynet *honeynet, const struct decoy_flow *flow,
                                     const json_t *ask, backend_ready *ready, void *context)
{
    struct backends *backends = honeynet->backends;
    struct backend_wait *wait = must_alloc(sizeof(*wait));

    *wait = (struct backend_wait){.backends = backends,
                                  .serial = ++backends->serial,
                                  .unsent = json_deep_copy(ask),
                                  .ready = ready,
                                  .context = context};
    json_set_number(wait->unsent, "id", flow->sandbox->entry.id);
    json_set_number(wait->unsent, "serial", wait->serial);
    TAILQ_INSERT_TAIL(&backends->waits, wait, entry);
    event_add(backends->writable, NULL);
    return wait;
}

struct backends *backends_new(struct event_base *base, int link)
{
    struct backends *backends = must_alloc(sizeof(*backends));

    // The link outlives a honeynet, whose successor must match none of the answers that it left.
    backends->serial = clock_steady();
    TAILQ_INIT(&backends->waits);
    backends->readable = event_new(base, link, EV_READ | EV_PERSIST, on_readable, backends);
    backends->writable = event_new(base, link, EV_WRITE, on_writable, backends);
    INVARIANT(backends->readable && backends->writable && event_add(backends->readable, NULL) == 0);
    return backends;
}

void backends_free(struct backends *backends)
{
    event_free(backends->readable);
    event_free(backends->writable);
    free(backends);
}
