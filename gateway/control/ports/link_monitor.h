// SPDX-License-Identifier: BSD-3-Clause
// Hears of changes to the links of any number of namespaces, through one socket. A socket for each
// would cost descriptors, and would slow the whole host: the kernel offers every notification to
// every such socket, whatever its namespace.
#pragma once

#include <sys/queue.h>

#include "base/os/netlink.h"

struct monitored {
    LIST_ENTRY(monitored) link;
    int netns_id;
    // Its links may have changed. It must not add or remove anything here.
    void (*changed)(struct monitored *monitored);
};

// The caller keeps the namespace alive, since this does not.
bool link_monitor_add(struct monitored *monitored, int netns, void (*changed)(struct monitored *),
                      struct error *error);
// No change is heard until this is turned on. Each costs the kernel a search of all the ids, which
// a start or a stop, when every link's carrier changes, is better without.
void link_monitor_listen(bool listens);
// It accepts one that is zeroed, or that could not be added.
void link_monitor_remove(struct monitored *monitored);
