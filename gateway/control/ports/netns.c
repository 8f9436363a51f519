// SPDX-License-Identifier: BSD-3-Clause
// A sandbox that is a network namespace: it gets a TAP, and is watched for any other link. Whoever
// is root inside chooses the names and the number of those.
#include <errno.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/netlink.h"
#include "base/os/netns.h"
#include "base/os/tun.h"
#include "control/background.h"
#include "control/ports/guest_link.h"
#include "control/ports/link_watch.h"
#include "control/ports/port.h"

#define REMOVAL_DEADLINE (2 * SECOND)

struct netns_port {
    struct sandbox *sandbox;
    struct fault *fault; // while it is being opened
    int index;
    struct netlink *queries; // only while it is being verified or closed
    struct link_watch watch;
    uint64_t deadline;
};

static bool open_queries_here(void *context, struct error *error)
{
    struct netns_port *port = context;

    return (port->queries = netlink_open(NETLINK_ROUTE, 0, error)) != NULL;
}

// The TAP's descriptor leads to the namespace in which it was opened, even if the link has left.
// Asking from outside will not do: the kernel then ends the list, silently, at a very large link.
static void open_queries(struct netns_port *port, struct error *error)
{
    int netns = ioctl(port->sandbox->port_fd, SIOCGSKNS);

    if (netns < 0)
        fail_errno(error, "cannot open the namespace");
    else
        netns_run(netns, open_queries_here, port, error);
    fd_close(&netns);
}

// Finds the newest link that is not ours (index 0 if none), and whether ours is there.
static bool scan_links(struct netns_port *port, struct link_info *stray, bool *present,
                       struct error *error)
{
    size_t count = 0;
    struct link_info *links = port->queries ? netlink_links(port->queries, &count, error) : NULL;

    *stray = (struct link_info){0};
    *present = false;
    if (!links)
        return false;
    for (const struct link_info *link = links; link < links + count; link++) {
        if (link->index == port->index && strcmp(link->kind, "tun") == 0)
            *present = true;
        else if (!link_is_in_every_namespace(link) && link->index > stray->index)
            *stray = *link;
    }
    free(links);
    return true;
}

// The TAP outlives the gateway, so the sandbox keeps its addresses and only loses its carrier. Its
// last fast path may need a moment yet to die.
static bool reopen_tap(struct netns_port *port, const char *name, struct error *error)
{
    for (int attempt = 0; attempt < 200; attempt++) {
        port->sandbox->port_fd = tun_reopen_tap(name, error);
        if (port->sandbox->port_fd >= 0 || errno != EBUSY)
            break;
        usleep(10000);
    }
    return port->sandbox->port_fd >= 0;
}

static bool make_tap(struct netns_port *port, struct netlink *netlink, struct error *error)
{
    const char *name = port->sandbox->spec->ifname;

    if (port->sandbox->failure || (port->sandbox->state.life != LIFE_RESTORING &&
                                   !guest_link_has_no_rival(netlink, port->fault)))
        return false;
    port->sandbox->port_fd = tun_new(name, true, error);
    if (port->sandbox->port_fd >= 0)
        port->index = guest_link_configure(netlink, name, port->sandbox->spec, 0, error);
    return port->index != 0 && (port->sandbox->spec->transient ||
                                ioctl(port->sandbox->port_fd, TUNSETPERSIST, 1) == 0 ||
                                fail_errno(error, "cannot make the TAP persistent"));
}

// The TAP is the one descriptor that control keeps, and it keeps the namespace alive.
static bool set_up_tap(void *context, struct error *error)
{
    struct netns_port *port = context;
    const char *name = port->sandbox->spec->ifname;

    // A link that came while the gateway was away is an alarm, which start() will raise. Asking
    // netlink for the index would make the kernel act on the lost carrier first, and then search
    // all links that await the same when the carrier returns.
    if (port->sandbox->state.life == LIFE_RESTORING && (port->index = (int)if_nametoindex(name)))
        return reopen_tap(port, name, error);
    struct netlink *netlink = netlink_open(NETLINK_ROUTE, 0, error);
    bool made = netlink && make_tap(port, netlink, error);

    netlink_close(netlink);
    return made;
}

static bool open_changes_here(void *watch, struct error *error)
{
    struct netlink **changes = &((struct link_watch *)watch)->changes;

    return (*changes = netlink_open(NETLINK_ROUTE, RTMGRP_LINK, error)) != NULL;
}

// The shared socket takes CAP_NET_BROADCAST, which a container does not have unless it is given.
static bool watch_links(struct netns_port *port, int netns, struct error *error)
{
    return link_watch_monitor(&port->watch, netns, error) ||
           netns_run(netns, open_changes_here, &port->watch, error);
}

static bool open_port(struct sandbox *sandbox, struct fault *fault)
{
    int netns = port_open_netns(sandbox->spec->netns, &sandbox->owner, &sandbox->identity, fault);

    if (netns < 0)
        return false;
    struct netns_port *port = must_alloc(sizeof(*port));

    *port = (struct netns_port){.sandbox = sandbox, .fault = fault};
    sandbox->port = port;
    bool opened = netns_is_current(netns)
                      ? fail_status(fault, 400, "that namespace is the gateway's own")
                      : watch_links(port, netns, &fault->error) &&
                            netns_run(netns, set_up_tap, port, &fault->error);

    close(netns);
    return opened;
}

// A sandbox that has hidden its links, or moved ours, fails the check, since it may have a way out.
static bool verify(struct sandbox *sandbox, struct error *detail)
{
    struct netns_port *port = sandbox->port;
    struct link_info stray;
    bool present;

    open_queries(port, detail);
    // That is the gateway's own fault, such as a lack of descriptors, and so raises no alarm.
    if (!port->queries) {
        link_watch_look_again(&port->watch);
        return false;
    }
    bool seen = scan_links(port, &stray, &present, detail);

    netlink_close(port->queries);
    port->queries = NULL;
    if (stray.index != 0)
        fail(detail, "the namespace has another link, %s", stray.name);
    else if (seen)
        fail(detail, present ? "the namespace has no other link"
                             : "the gateway's link has left the namespace");
    return link_watch_judge(sandbox, &port->watch, stray.index != 0 ? stray.index : -!present,
                            detail);
}

static void start(struct sandbox *sandbox)
{
    struct netns_port *port = sandbox->port;

    link_watch_start(sandbox, &port->watch);
}

// The link is gone from the namespace long before the TAP's close() returns.
static void on_removal(evutil_socket_t fd, short what, void *context)
{
    struct netns_port *port = context;
    struct sandbox *sandbox = port->sandbox;
    struct link_info stray;
    struct error ignored;
    bool present = false;

    (void)fd, (void)what;
    link_watch_drain(&port->watch);
    if (clock_steady() < port->deadline && scan_links(port, &stray, &present, &ignored) &&
        present) {
        link_watch_await(&port->watch, EV_READ, on_removal, port, REMOVAL_DEADLINE);
        return;
    }
    link_watch_close(&port->watch);
    netlink_close(port->queries);
    free(port);
    sandbox->port = NULL;
    sandbox_unref(sandbox);
}

static void close_port(struct sandbox *sandbox)
{
    struct netns_port *port = sandbox->port;

    sandbox_ref(sandbox);
    if (port->sandbox->port_fd >= 0) {
        open_queries(port, &(struct error){0});
        ioctl(port->sandbox->port_fd, TUNSETPERSIST, 0);
        background_close(&port->sandbox->port_fd);
        port->deadline = clock_steady() + REMOVAL_DEADLINE;
    }
    on_removal(-1, 0, port);
}

static void describe(const struct sandbox *sandbox, json_t *json)
{
    json_object_set_new(json, "guest", guest_link_describe(sandbox->spec, 0));
}

const struct port_kind netns_port = {.name = "netns",
                                     .open = open_port,
                                     .fastpath_name = "tap",
                                     .close = close_port,
                                     .start = start,
                                     .verify = verify,
                                     .describe = describe};
