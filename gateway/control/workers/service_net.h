// SPDX-License-Identifier: BSD-3-Clause
// The private namespace in which a service accepts the fast path's flows (base/ipc/ticket.h).
#pragma once

#include "base/ipc/ticket.h"
#include "control/workers/batch.h"

struct service_net {
    int netns;
    int tun;
    int tickets;
    int tickets_read_only;
    int tcp4;
    int tcp6;
    int udp4;
    int udp6;
};

// It lasts as long as the process.
bool service_net_make(enum service service, unsigned instance, struct error *error);
const struct service_net *service_net(enum service service, unsigned instance);

// Begins to connect through the flow that the fast path has opened into a sandbox, given its answer
// to "forward". Returns a non-blocking socket, or -1.
int service_net_dial(uint64_t sandbox, const struct answer *answer, struct error *error);

// Closes the TUN devices, off the loop.
void service_nets_close(void);
