// SPDX-License-Identifier: BSD-3-Clause
// What the Docker driver and the API need of a sandbox whose containers share a bridge.
#pragma once

#include "control/ports/bridge.h"
#include "control/sandboxes/sandbox.h"

const struct bridge *bridge_port_bridge(const struct sandbox *sandbox);

// Gives a namespace the link and the addresses of the spec's container with this index.
bool bridge_port_join(struct sandbox *sandbox, size_t index, int netns, const char *ifname,
                      struct fault *fault);
