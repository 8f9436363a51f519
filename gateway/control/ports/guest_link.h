// SPDX-License-Identifier: BSD-3-Clause
// The link that control makes in a sandbox's namespace. `index` tells the containers of one sandbox
// apart, and is 0 for a sandbox that is one namespace.
#pragma once

#include "base/os/netlink.h"
#include "control/sandboxes/spec.h"

// Fails with 409 if the handle's namespace has a link of its own already.
bool guest_link_has_no_rival(struct netlink *netlink, struct fault *fault);

// Gives it its addresses and default routes. The calling thread must be in its namespace. Returns
// the link's own index, or 0.
int guest_link_configure(struct netlink *netlink, const char *name, const struct spec *spec,
                         size_t index, struct error *error);

// The API's Guest object.
json_t *guest_link_describe(const struct spec *spec, size_t index);
