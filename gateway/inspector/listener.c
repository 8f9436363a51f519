// SPDX-License-Identifier: BSD-3-Clause
// Accepts connections and receives datagrams from sandboxes, and passes them on unread.
#include "inspector/listener.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os/tcp.h"
#include "inspector/datagram.h"
#include "inspector/sniff.h"

enum {
    // After so many, open connections have their turn. Connections wait in one queue for all
    // sandboxes, and each sandbox has turns only once they are accepted, so many are taken at once.
    CONNECTION_BURST = 256,
    DATAGRAM_BURST = 32,
    REST_US = 100000,
};

static const struct {
    const char *name;
    bool is_tcp;
} doors[] = {{"tcp4", true}, {"tcp6", true}, {"udp4", false}, {"udp6", false}};

struct listener {
    struct inspector *inspector;
    struct event *watches[COUNT_OF(doors)];
    struct event *rest;
};

static void watch_listeners(struct listener *listener, bool on)
{
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        if (doors[i].is_tcp && on)
            event_add(listener->watches[i], NULL);
        else if (doors[i].is_tcp)
            event_del(listener->watches[i]);
    }
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    watch_listeners(context, true);
}

static void on_connections(evutil_socket_t listening, short what, void *context)
{
    struct listener *listener = context;

    (void)what;
    for (size_t i = 0; i < CONNECTION_BURST; i++) {
        union peer peer;
        socklen_t size = sizeof(peer);
        int fd = accept4(listening, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0) {
            // Out of descriptors or memory, the listener stays readable: do not spin on it.
            if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
                watch_listeners(listener, false);
                evtimer_add(listener->rest, &(struct timeval){.tv_usec = REST_US});
            }
            return;
        }
        struct inspector_flow *flow = flow_new(listener->inspector, &peer);
        if (flow)
            sniff_start(flow, fd);
        else
            socket_reset(fd);
    }
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
    static uint8_t bytes[UINT16_MAX];
    struct listener *listener = context;

    (void)what;
    for (size_t i = 0; i < DATAGRAM_BURST; i++) {
        union peer peer = {0};
        socklen_t peer_size = sizeof(peer);
        ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, &peer.any, &peer_size);

        if (size < 0)
            return;
        datagram_take(listener->inspector, fd, &peer, bytes, (size_t)size);
    }
}

struct listener *listener_new(struct inspector *inspector, struct message *start,
                              struct error *error)
{
    struct listener *listener = must_alloc(sizeof(*listener));

    listener->inspector = inspector;
    listener->rest = evtimer_new(inspector->base, on_rested, listener);
    INVARIANT(listener->rest);
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        int fd = message_take_fd(start, doors[i].name);

        if (fd < 0) {
            fail(error, "the socket %s is missing", doors[i].name);
            listener_free(listener);
            return NULL;
        }
        if (doors[i].is_tcp)
            socket_tune(fd);
        listener->watches[i] = event_new(inspector->base, fd, EV_READ | EV_PERSIST,
                                         doors[i].is_tcp ? on_connections : on_datagrams, listener);
        INVARIANT(listener->watches[i]);
        event_add(listener->watches[i], NULL);
    }
    return listener;
}

void listener_clear(struct listener *listener)
{
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        int listening = event_get_fd(listener->watches[i]), fd;

        while (doors[i].is_tcp && (fd = accept4(listening, NULL, NULL, SOCK_CLOEXEC)) >= 0)
            socket_reset(fd);
    }
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    for (size_t i = 0; i < COUNT_OF(doors) && listener->watches[i]; i++) {
        int fd = event_get_fd(listener->watches[i]);

        event_free(listener->watches[i]);
        fd_close(&fd);
    }
    event_free(listener->rest);
    free(listener);
}
