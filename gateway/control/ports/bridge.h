// SPDX-License-Identifier: BSD-3-Clause
// The switch of a sandbox's containers: a bridge in a namespace of its own, with no address and no
// route. Each container has a leg on it, and so has the gateway.
//
//   container: eth0 == spXXXX --+
//                               +-- bridge0 -- leg0 == port0 <-- the fast path's packet socket
//   container: eth0 == spYYYY --+
//
// All of its state is the kernel's, so containers go on reaching each other while the gateway is
// down, and nothing else.
#pragma once

#include "base/os/netlink.h"

#define BRIDGES_FOLDER "/run/sallyport-docker"
#define BRIDGE "bridge0"
#define GATEWAY_LEG "leg0"
#define GATEWAY_PORT "port0"
#define LEG_PREFIX "sp" // an endpoint's id or a container's index fills the rest of the name

struct bridge;

// Takes up the one whose namespace is mounted at `path`, or else makes it and mounts it there. With
// no path it makes one that ends with the gateway. Gives the packet socket too.
struct bridge *bridge_open(const char *path, unsigned mtu, int *port_fd, struct error *error);
// Another handle, for use on another thread.
struct bridge *bridge_copy(const struct bridge *bridge, struct error *error);
// When no handle, socket or mount is left, the kernel removes it with both ends of every leg.
void bridge_close(struct bridge *bridge);

// A further netlink handle in its namespace, as from netlink_open(); and its own, to borrow.
struct netlink *bridge_netlink_open(const struct bridge *bridge, unsigned groups,
                                    struct error *error);
struct netlink *bridge_netlink(const struct bridge *bridge);

// The leg's other end is made in the namespace `netns`, and is down.
bool bridge_add_leg(struct bridge *bridge, const char *name, const char *peer_name, int netns,
                    struct error *error);
void bridge_remove_leg(struct bridge *bridge, const char *name);
// Every port of the bridge but the gateway's: an array to free, or NULL.
struct link_info *bridge_legs(struct bridge *bridge, size_t *count, struct error *error);

// The ids of the namespaces that its legs have led to, but for the gateway's: an array to free, or
// NULL. Not for a copy, and only on control's thread.
int *bridge_neighbours(struct bridge *bridge, size_t *count, struct error *error);

// While they are isolated, containers reach the gateway and not each other. It changes only the
// legs that need it, so a second call causes no notification.
bool bridge_isolate(struct bridge *bridge, bool isolated, struct error *error);
