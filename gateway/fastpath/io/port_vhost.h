// SPDX-License-Identifier: BSD-3-Clause
// Ports for guests that share their virtio rings with us, over vhost-user.
#pragma once

#include <event2/event.h>

#include "fastpath/io/core.h"

// Before confinement: starts the library's thread.
void vhost_prepare(void);

// A port with no VMM yet. `slot` is its sandbox's.
struct port *port_vhost(struct core *core, size_t slot);

bool port_is_vhost(const struct port *port);

// Takes a connected socket and serves its VMM until it leaves. These three are for the main thread.
bool vhost_connect(struct port *port, struct event_base *base, int socket, struct error *error);
void vhost_disconnect(struct port *port);
bool vhost_is_connected(const struct port *port);
