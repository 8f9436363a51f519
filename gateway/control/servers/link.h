// SPDX-License-Identifier: BSD-3-Clause
// A server's link. It is a struct sandbox that is not in the table of sandboxes, and that only the
// fast path knows. There it has its owner's pins and quarantine, and its owner's policy less every
// allow rule. Its tickets and records carry the owner's id, so to every other process its traffic
// is the owner's.
#pragma once

#include "control/sandboxes/sandbox.h"
#include "control/workers/batch.h"

// `request` is the launcher's, with the keys of an attach request that name a port. Sets *link even
// if it fails; if not, `attached` gets the fast path's answer.
bool server_link_open(struct sandbox **link, struct sandbox *owner, const char *name,
                      const json_t *request, batch_fn *attached, void *context,
                      struct error *error);
// After that answer.
void server_link_start(struct sandbox *link);
// Frees it, keeping a reference to its owner for as long as that takes. Accepts NULL.
void server_link_close(struct sandbox *link);

// Gets a connected socket, which stays the caller's; or -1 and why. It always comes from the loop.
typedef void server_dialled_fn(void *context, int fd, const char *failure);
// The link may be closed meanwhile.
void server_link_dial(const struct sandbox *link, uint16_t port, server_dialled_fn *dialled,
                      void *context);
