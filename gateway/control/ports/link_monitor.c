// SPDX-License-Identifier: BSD-3-Clause
// The socket is in an empty namespace, which gives each watched namespace an id. Of a
// notification only that id is read.
//
// Whoever is root in a sandbox can change its links fast enough to overflow the socket, and so hide
// a change. After an overflow every namespace is therefore taken to have changed. That is announced
// a bucket at a time, so that the socket is still read and control does not stand still.
#include "control/ports/link_monitor.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

#include "base/os/netlink_bridge.h"
#include "base/os/netns.h"
#include "control/control.h"

enum {
    BUCKETS = 256,
    TURN = 256, // notifications before anything else gets the loop
    SOCKET_BYTES = 4 << 20,
};

static struct {
    struct netlink *queries;
    struct netlink *changes;
    struct event *sweeper;
    LIST_HEAD(, monitored) buckets[BUCKETS];
    bool listens;
    unsigned added;
    size_t next_bucket;
    size_t buckets_to_sweep;
} monitor;

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    struct monitored *at;

    (void)fd, (void)what, (void)context;
    LIST_FOREACH (at, &monitor.buckets[monitor.next_bucket], link)
        at->changed(at);
    monitor.next_bucket = (monitor.next_bucket + 1) % BUCKETS;
    if (--monitor.buckets_to_sweep > 0)
        timer_start(monitor.sweeper, MILLISECOND);
}

static void announce(int netns_id)
{
    struct monitored *at;

    LIST_FOREACH (at, &monitor.buckets[(unsigned)netns_id % BUCKETS], link) {
        if (at->netns_id == netns_id)
            at->changed(at);
    }
}

// The kernel reports an overflow once, and then drops silently until the socket has been emptied.
// So what is queued is discarded, and only then does the sweep begin.
static void on_changes(evutil_socket_t fd, short what, void *context)
{
    int netns_id;

    (void)fd, (void)what, (void)context;
    for (size_t i = 0; i < TURN; i++) {
        if (!netlink_next_notification(monitor.changes, &netns_id)) {
            if (errno == EAGAIN)
                return;
            netlink_drain(monitor.changes);
            monitor.buckets_to_sweep = BUCKETS;
            event_active(monitor.sweeper, EV_TIMEOUT, 0);
            return;
        }
        announce(netns_id);
    }
}

static bool open_sockets(void *context, struct error *error)
{
    (void)context;
    monitor.queries = netlink_open(NETLINK_ROUTE, 0, error);
    monitor.changes = monitor.queries ? netlink_open(NETLINK_ROUTE, RTMGRP_LINK, error) : NULL;
    // This only shows that link_monitor_listen() will have the right to.
    return monitor.changes && netlink_hear_all_netns(monitor.changes, false, error);
}

static bool start(struct error *error)
{
    int netns = netns_new(open_sockets, NULL, error), room = SOCKET_BYTES;

    if (netns < 0) {
        netlink_close(monitor.queries);
        netlink_close(monitor.changes);
        monitor.queries = monitor.changes = NULL;
        return false;
    }
    close(netns); // The sockets keep it alive.
    int fd = netlink_fd(monitor.changes);

    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) != 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room));
    monitor.sweeper = evtimer_new(control.base, on_sweep, NULL);
    event_add(event_new(control.base, fd, EV_READ | EV_PERSIST, on_changes, NULL), NULL);
    return true;
}

// An id is not given out again, since a port that is closing may outlive its namespace. A namespace
// that was attached before still has its id.
bool link_monitor_add(struct monitored *monitored, int netns, void (*changed)(struct monitored *),
                      struct error *error)
{
    int id = (int)(monitor.added++ % INT32_MAX);

    if (!monitor.queries && !start(error))
        return false;
    if (!netlink_set_netns_id(monitor.queries, netns, id, error) &&
        (id = netlink_netns_id_of_fd(monitor.queries, NETNS_ID_OWN, netns)) == NETNS_ID_OWN)
        return false;
    *monitored = (struct monitored){.netns_id = id, .changed = changed};
    LIST_INSERT_HEAD(&monitor.buckets[id % BUCKETS], monitored, link);
    return true;
}

void link_monitor_listen(bool listens)
{
    if (!monitor.changes || monitor.listens == listens)
        return;
    monitor.listens = listens;
    INVARIANT(netlink_hear_all_netns(monitor.changes, listens, &(struct error){0}));
}

void link_monitor_remove(struct monitored *monitored)
{
    if (monitored->changed)
        LIST_REMOVE(monitored, link);
    monitored->changed = NULL;
}
