// SPDX-License-Identifier: BSD-3-Clause
// A sandbox of containers on a bridge, which are watched for any other link. It is a Docker
// network, whose legs the driver adds, or was attached with `containers`, which then join through
// the API.
#include "control/ports/bridge_port.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/netlink_bridge.h"
#include "base/os/netns.h"
#include "control/alarms/quarantine.h"
#include "control/background.h"
#include "control/ports/containers.h"
#include "control/ports/guest_link.h"
#include "control/ports/link_watch.h"
#include "control/ports/port.h"
#include "control/ports/stray_links.h"

struct bridge_port {
    char *path; // where the bridge's namespace is mounted; NULL for a transient sandbox
    struct bridge *bridge;
    struct link_watch watch;
    json_t *arrived; // in quarantine: the names of the legs that are in containers, as keys
};

const struct bridge *bridge_port_bridge(const struct sandbox *sandbox)
{
    const struct bridge_port *port = sandbox->port;

    return port->bridge;
}

struct joining {
    struct sandbox *sandbox;
    size_t index;
    int netns;
    const char *ifname;
    struct fault *fault;
};

// The leg is made straight into the namespace, so the bridge's never gets an id for the host's.
static bool join_inside(void *context, struct error *error)
{
    const struct joining *joining = context;
    const struct spec *spec = joining->sandbox->spec;
    struct bridge_port *port = joining->sandbox->port;
    struct link_info taken;
    char leg[IF_NAMESIZE];

    snprintf(leg, sizeof(leg), LEG_PREFIX "%013u", (unsigned)joining->index);
    if (netlink_link(bridge_netlink(port->bridge), leg, &taken, error))
        return fail_status(joining->fault, 409, "another namespace has joined as '%s'",
                           json_string_value(json_array_get(spec->containers, joining->index)));
    struct netlink *netlink = netlink_open(NETLINK_ROUTE, 0, error);
    bool added = netlink && guest_link_has_no_rival(netlink, joining->fault) &&
                 bridge_add_leg(port->bridge, leg, joining->ifname, joining->netns, error);
    bool done =
        added && guest_link_configure(netlink, joining->ifname, spec, joining->index, error);

    if (added && !done)
        bridge_remove_leg(port->bridge, leg);
    netlink_close(netlink);
    return done;
}

bool bridge_port_join(struct sandbox *sandbox, size_t index, int netns, const char *ifname,
                      struct fault *fault)
{
    struct joining joining = {sandbox, index, netns, ifname, fault};

    if (netns_is_current(netns))
        return fail_status(fault, 400, "that namespace is the gateway's own");
    fault->status = 500;
    return netns_run(netns, join_inside, &joining, &fault->error);
}

// Returns whether a leg has reached its container since the last call.
static bool note_arrivals(struct bridge_port *port)
{
    struct error ignored;
    size_t count = 0;
    size_t before = json_object_size(port->arrived);
    struct link_info *legs = bridge_legs(port->bridge, &count, &ignored);
    int host_id = netlink_netns_id_of(bridge_netlink(port->bridge), gettid());

    for (size_t i = 0; i < count; i++) {
        if (legs[i].peer_netns != host_id)
            json_object_set_new(port->arrived, legs[i].name, json_true());
    }
    free(legs);
    return json_object_size(port->arrived) > before;
}

static void isolate(struct sandbox *sandbox)
{
    struct bridge_port *port = sandbox->port;
    struct error error;

    if (!bridge_isolate(port->bridge, sandbox_is_cut(sandbox), &error))
        diagnose("the containers of '%s' are cut off from each other: %s", sandbox->name,
                 error.text);
}

static void follow_quarantine(struct sandbox *sandbox)
{
    struct bridge_port *port = sandbox->port;

    if (!port->bridge)
        return;
    isolate(sandbox);
    if (sandbox_is_cut(sandbox))
        note_arrivals(port);
    else
        json_object_clear(port->arrived);
}

// After a reboot the bridge is simply made again.
static bool open_port(struct sandbox *sandbox, struct fault *fault)
{
    struct bridge_port *port = must_alloc(sizeof(*port));

    sandbox->port = port;
    port->arrived = json_object();
    if (!sandbox->spec->transient)
        port->path = must_format(BRIDGES_FOLDER "/%s", sandbox->spec->bridge_id);
    fault->status = 500;
    port->bridge = bridge_open(port->path, sandbox->spec->mtu, &sandbox->port_fd, &fault->error);
    if (!port->bridge)
        return false;
    if (sandbox->state.life == LIFE_RESTORING)
        follow_quarantine(sandbox);
    port->watch.changes = bridge_netlink_open(port->bridge, RTMGRP_LINK, &fault->error);
    return port->watch.changes && netlink_hear_all_netns(port->watch.changes, true, &fault->error);
}

static void close_port(struct sandbox *sandbox)
{
    struct bridge_port *port = sandbox->port;

    link_watch_close(&port->watch);
    if (port->path)
        netns_unmount(port->path);
    bridge_close(port->bridge);
    background_close(&sandbox->port_fd);
    json_decref(port->arrived);
    free(port->path);
    free(port);
    sandbox->port = NULL;
}

static bool verify(struct sandbox *sandbox, struct error *detail)
{
    struct bridge_port *port = sandbox->port;
    int64_t finding = 0;

    // A port may have been made since a halt, and a container that had joined before a pause or a
    // kill may have started only after it.
    if (sandbox_is_cut(sandbox))
        isolate(sandbox);
    if (sandbox_is_cut(sandbox) && note_arrivals(port))
        quarantine_redo_actions(sandbox);
    if (!stray_links_find(port->bridge, &finding, detail))
        finding = -1;
    else if (finding == 0)
        fail(detail, "no container has another link");
    return link_watch_judge(sandbox, &port->watch, finding, detail);
}

static void start(struct sandbox *sandbox)
{
    struct bridge_port *port = sandbox->port;

    link_watch_start(sandbox, &port->watch);
}

static struct containers *open_containers(const struct sandbox *sandbox, struct error *error)
{
    const struct bridge_port *port = sandbox->port;

    if (port && port->bridge)
        return containers_open(port->bridge, !sandbox->spec->docker_network, error);
    fail(error, "its network is not open");
    return NULL;
}

#define BRIDGE_KIND(word)                                                                  \
    {                                                                                      \
        .name = (word), .fastpath_name = "packet", .open = open_port, .close = close_port, \
        .start = start, .verify = verify, .follow_quarantine = follow_quarantine,          \
        .open_containers = open_containers                                                 \
    }

const struct port_kind docker_port = BRIDGE_KIND("docker");
const struct port_kind containers_port = BRIDGE_KIND("containers");
