// SPDX-License-Identifier: BSD-3-Clause
// Makes, finds and changes the switch of a sandbox's containers. It reads no traffic.
#include "control/ports/bridge.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/netlink_bridge.h"
#include "base/os/netns.h"
#include "base/os/pathname.h"
#include "control/ports/packet_socket.h"

struct bridge {
    int netns;
    struct netlink *netlink;
    int index;
    unsigned mtu;
    LIST_ENTRY(bridge) entry; // not of a copy
};

struct opening {
    struct bridge *bridge;
    const char *path;
    int port_fd;
};

struct netlink_opening {
    unsigned groups;
    struct netlink *netlink;
};

static LIST_HEAD(, bridge) bridges;

static bool open_netlink(void *context, struct error *error)
{
    struct netlink_opening *opening = context;

    opening->netlink = netlink_open(NETLINK_ROUTE, opening->groups, error);
    return opening->netlink != NULL;
}

struct netlink *bridge_netlink_open(const struct bridge *bridge, unsigned groups,
                                    struct error *error)
{
    struct netlink_opening opening = {.groups = groups};

    netns_run(bridge->netns, open_netlink, &opening, error);
    return opening.netlink;
}

struct netlink *bridge_netlink(const struct bridge *bridge)
{
    return bridge->netlink;
}

static bool find_bridge(struct bridge *bridge, struct error *error)
{
    struct link_info link;

    if (!netlink_link(bridge->netlink, BRIDGE, &link, error))
        return false;
    bridge->index = link.index;
    return true;
}

static bool open_gateway_port(struct opening *opening, struct error *error)
{
    struct netlink *netlink = opening->bridge->netlink;
    struct link_info link;

    return netlink_link(netlink, GATEWAY_PORT, &link, error) &&
           netlink_link_up(netlink, link.index, 0, NULL, error) &&
           (opening->port_fd = packet_socket_open(link.index, error)) >= 0;
}

static bool take_up(void *context, struct error *error)
{
    struct opening *opening = context;

    opening->bridge->netlink = netlink_open(NETLINK_ROUTE, 0, error);
    return opening->bridge->netlink && find_bridge(opening->bridge, error) &&
           open_gateway_port(opening, error);
}

static bool mount_own_netns(const char *path, struct error *error)
{
    char *folder = path_folder(path);
    bool mounted = folder_make(folder, 0700, error) && netns_mount_current(path, error);

    free(folder);
    return mounted;
}

// It is mounted last, so that a later start never finds half of one.
static bool build(void *context, struct error *error)
{
    struct opening *opening = context;
    struct bridge *bridge = opening->bridge;

    // Otherwise each link would get an address, on which the namespace's own stack would answer.
    interface_sysctl("default", "ipv6", "disable_ipv6", "1");
    bridge->netlink = netlink_open(NETLINK_ROUTE, 0, error);
    return bridge->netlink && netlink_add_bridge(bridge->netlink, BRIDGE, error) &&
           find_bridge(bridge, error) &&
           netlink_add_veth(bridge->netlink, bridge->index, GATEWAY_LEG, GATEWAY_PORT, -1,
                            bridge->mtu, error) &&
           open_gateway_port(opening, error) &&
           (!opening->path || mount_own_netns(opening->path, error));
}

struct bridge *bridge_open(const char *path, unsigned mtu, int *port_fd, struct error *error)
{
    struct bridge *bridge = must_alloc(sizeof(*bridge));
    struct opening opening = {bridge, path, -1};
    struct error absent;
    bool opened;

    bridge->mtu = mtu;
    bridge->netns = path ? netns_open(path, &absent) : -1;
    if (bridge->netns >= 0) {
        opened = netns_run(bridge->netns, take_up, &opening, error);
    } else {
        if (path)
            unlink(path);
        bridge->netns = netns_new(build, &opening, error);
        opened = bridge->netns >= 0;
    }
    if (bridge->netns >= 0)
        LIST_INSERT_HEAD(&bridges, bridge, entry);
    if (opened) {
        *port_fd = opening.port_fd;
        return bridge;
    }
    fd_close(&opening.port_fd);
    bridge_close(bridge);
    return NULL;
}

struct bridge *bridge_copy(const struct bridge *bridge, struct error *error)
{
    struct netlink *netlink = bridge_netlink_open(bridge, 0, error);

    if (!netlink)
        return NULL;
    struct bridge *copy = must_alloc(sizeof(*copy));

    *copy = (struct bridge){
        .netns = -1, .netlink = netlink, .index = bridge->index, .mtu = bridge->mtu};
    return copy;
}

void bridge_close(struct bridge *bridge)
{
    if (!bridge)
        return;
    if (bridge->netns >= 0)
        LIST_REMOVE(bridge, entry);
    netlink_close(bridge->netlink);
    fd_close(&bridge->netns);
    free(bridge);
}

bool bridge_add_leg(struct bridge *bridge, const char *name, const char *peer_name, int netns,
                    struct error *error)
{
    return netlink_add_veth(bridge->netlink, bridge->index, name, peer_name, netns, bridge->mtu,
                            error);
}

// It is gone already if the container's namespace took it along.
void bridge_remove_leg(struct bridge *bridge, const char *name)
{
    struct link_info link;
    struct error ignored;

    if (netlink_link(bridge->netlink, name, &link, &ignored))
        netlink_link_delete(bridge->netlink, link.index, &ignored);
}

struct link_info *bridge_legs(struct bridge *bridge, size_t *count, struct error *error)
{
    size_t all = 0;
    struct link_info *links = netlink_links(bridge->netlink, &all, error);

    *count = 0;
    for (size_t i = 0; i < all; i++) {
        if (links[i].master == bridge->index && strcmp(links[i].name, GATEWAY_LEG) != 0)
            links[(*count)++] = links[i];
    }
    return links;
}

// The mounts include other gateways' bridges, and those that this one has yet to take up.
static bool is_bridge(const struct bridge *viewer, int id)
{
    glob_t mounts = {0};
    struct error ignored;
    bool found = false;

    for (struct bridge *other = LIST_FIRST(&bridges); other; other = LIST_NEXT(other, entry)) {
        if (netlink_netns_id_of_fd(viewer->netlink, NETNS_ID_OWN, other->netns) == id)
            return true;
    }
    (void)glob(BRIDGES_FOLDER "/*", GLOB_NOSORT, NULL, &mounts); // then it has found nothing
    for (size_t i = 0; !found && i < mounts.gl_pathc; i++) {
        int netns = netns_open(mounts.gl_pathv[i], &ignored);

        found = netns >= 0 && netlink_netns_id_of_fd(viewer->netlink, NETNS_ID_OWN, netns) == id;
        fd_close(&netns);
    }
    globfree(&mounts);
    return found;
}

// Listing a container's links numbers the namespaces that those lead to as well, such as the switch
// of a second network. Of those, only another sandbox's bridge numbers this one in turn.
static bool has_held_leg(const struct bridge *bridge, int id, const struct link_info *legs,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (legs[i].peer_netns == id)
            return true;
    }
    return netlink_netns_id_of_fd(bridge->netlink, id, bridge->netns) != NETNS_ID_OWN &&
           !is_bridge(bridge, id);
}

int *bridge_neighbours(struct bridge *bridge, size_t *count, struct error *error)
{
    size_t all = 0;
    size_t leg_count = 0;
    // Listing the legs makes sure that the namespaces which they lead to are numbered.
    struct link_info *legs = bridge_legs(bridge, &leg_count, error);
    int *ids = legs ? netlink_netns_ids(bridge->netlink, &all, error) : NULL;
    int host = netlink_netns_id_of(bridge->netlink, gettid());
    int own = netlink_netns_id_of_fd(bridge->netlink, NETNS_ID_OWN, bridge->netns);

    *count = 0;
    for (size_t i = 0; i < all; i++) {
        if (ids[i] != host && ids[i] != own && has_held_leg(bridge, ids[i], legs, leg_count))
            ids[(*count)++] = ids[i];
    }
    free(legs);
    return ids;
}

// A leg may vanish meanwhile, with its container. After any other failure the bridge goes down.
bool bridge_isolate(struct bridge *bridge, bool isolated, struct error *error)
{
    size_t count = 0;
    struct link_info *legs = bridge_legs(bridge, &count, error);
    bool done = legs != NULL;

    for (size_t i = 0; done && i < count; i++)
        done = legs[i].isolated == isolated ||
               netlink_isolate(bridge->netlink, legs[i].index, isolated, error) || errno == ENODEV;
    free(legs);
    if (done)
        return netlink_link_up(bridge->netlink, bridge->index, 0, NULL, error);
    netlink_link_down(bridge->netlink, bridge->index, error);
    return false;
}
