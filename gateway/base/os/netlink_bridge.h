// SPDX-License-Identifier: BSD-3-Clause
// Bridges, the veth pairs that are plugged into them, and the namespaces that those lead to.
#pragma once

#include <sys/types.h>

#include "base/os/netlink.h"

bool netlink_add_bridge(struct netlink *netlink, const char *name, struct error *error);

// One end is called `name`, and is up and on the bridge. The other is down, and in the open
// namespace `peer_netns`, or in this one if that is -1.
bool netlink_add_veth(struct netlink *netlink, int bridge, const char *name, const char *peer_name,
                      int peer_netns, unsigned mtu, struct error *error);

// An isolated port of a bridge exchanges frames only with ports that are not isolated.
bool netlink_isolate(struct netlink *netlink, int index, bool isolated, struct error *error);

// The ids of all the namespaces that this one has numbered: an array to free, or NULL.
int *netlink_netns_ids(struct netlink *netlink, size_t *count, struct error *error);
// That of a process's namespace, or NETNS_ID_OWN if it has none.
int netlink_netns_id_of(struct netlink *netlink, pid_t pid);
// The same for an open namespace, as the namespace with the id `viewer` has numbered it.
int netlink_netns_id_of_fd(struct netlink *netlink, int viewer, int netns);
// Fails if the namespace has an id already.
bool netlink_set_netns_id(struct netlink *netlink, int netns, int id, struct error *error);
// Makes a handle for notifications hear those namespaces too, or no longer.
bool netlink_hear_all_netns(struct netlink *netlink, bool hear, struct error *error);
// Discards one notification, and gives the id of its namespace. If there is none, errno is EAGAIN,
// or ENOBUFS when some have been lost.
bool netlink_next_notification(struct netlink *netlink, int *netns_id);
