// SPDX-License-Identifier: BSD-3-Clause
// Compares the links of a bridge and its containers with those that the driver makes. A container
// may have chosen their names.
#include "control/ports/stray_links.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/netlink_bridge.h"
#include "base/text.h"

enum {
    SEARCHES = 8,
    HAS_CARRIER = 1 << 16, // IFF_LOWER_UP, which <net/if.h> lacks
};

struct legs {
    struct link_info *links;
    size_t count;
};

static bool is_leg(const struct legs *legs, int netns_id, const struct link_info *link)
{
    for (const struct link_info *leg = legs->links; leg < legs->links + legs->count; leg++) {
        if (leg->peer_netns == netns_id && leg->peer == link->index)
            return true;
    }
    return false;
}

static bool search_container(struct bridge *bridge, int netns_id, const struct legs *legs,
                             int64_t *finding, struct error *detail)
{
    size_t count = 0;
    struct link_info *links = netlink_links_in(bridge_netlink(bridge), netns_id, &count, detail);

    if (!links)
        return errno == EINVAL; // it has just ended
    for (const struct link_info *link = links; link < links + count; link++) {
        if (link_is_in_every_namespace(link) || is_leg(legs, netns_id, link))
            continue;
        if (*finding == 0)
            fail(detail, "a container has another link, %s", link->name);
        *finding += (int64_t)netns_id << 32 | link->index;
    }
    free(links);
    return true;
}

// Whatever can make links here can also choose their names. So a leg must lead where one of the
// driver's does: to the host while it waits, down, and then to a container that has no other.
static bool is_proper_leg(const struct link_info *leg, const struct link_info *links, size_t count,
                          int host)
{
    if (!text_after(leg->name, LEG_PREFIX) || strlen(leg->name) != IF_NAMESIZE - 1)
        return false;
    if (host != NETNS_ID_OWN && leg->peer_netns == host)
        return !(leg->flags & HAS_CARRIER);
    // A namespace that is ending has no id either, so only a peer that is found here counts.
    for (const struct link_info *other = links; other < links + count; other++) {
        if (other != leg && other->peer_netns == leg->peer_netns &&
            (leg->peer_netns != NETNS_ID_OWN ||
             (other->index == leg->peer && other->peer == leg->index)))
            return false;
    }
    return true;
}

static bool is_ours(const struct link_info *link, const struct link_info *links, size_t count,
                    int host)
{
    if (strcmp(link->kind, "veth") != 0)
        return link_is_in_every_namespace(link) ||
               (strcmp(link->name, BRIDGE) == 0 && strcmp(link->kind, "bridge") == 0);
    if (strcmp(link->name, GATEWAY_PORT) == 0)
        return link->peer_netns == NETNS_ID_OWN && link->master == 0;
    if (strcmp(link->name, GATEWAY_LEG) == 0)
        return link->peer_netns == NETNS_ID_OWN;
    return is_proper_leg(link, links, count, host);
}

static bool search_bridge(struct bridge *bridge, int64_t *finding, struct error *detail)
{
    size_t count = 0;
    struct link_info *links = netlink_links(bridge_netlink(bridge), &count, detail);
    int host = netlink_netns_id_of(bridge_netlink(bridge), gettid());

    if (!links)
        return false;
    for (const struct link_info *link = links; link < links + count; link++) {
        if (is_ours(link, links, count, host))
            continue;
        if (*finding == 0)
            fail(detail, "the bridge's namespace has a link that is not the driver's, %s",
                 link->name);
        *finding += (int64_t)link->index << 16;
    }
    free(links);
    return true;
}

static bool search(struct bridge *bridge, int64_t *finding, struct error *detail)
{
    struct legs legs;
    size_t count = 0;

    *finding = 0;
    legs.links = bridge_legs(bridge, &legs.count, detail);
    int *ids = legs.links ? bridge_neighbours(bridge, &count, detail) : NULL;
    bool seen = ids && search_bridge(bridge, finding, detail);

    for (size_t i = 0; seen && i < count; i++)
        seen = search_container(bridge, ids[i], &legs, finding, detail);
    free(ids);
    free(legs.links);
    return seen;
}

// A leg that arrives in the middle of a search looks like a stranger, but only in that search. So a
// finding counts when it repeats, or when the links never stop changing.
bool stray_links_find(struct bridge *bridge, int64_t *finding, struct error *detail)
{
    int64_t last = 0;

    for (int i = 0; i < SEARCHES; i++) {
        if (!search(bridge, finding, detail))
            return false;
        if (*finding == 0 || *finding == last)
            break;
        last = *finding;
    }
    return true;
}
