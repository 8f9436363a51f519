// SPDX-License-Identifier: BSD-3-Clause
// What the `honeynet` and `sshd` roles share: the hooks of their table of sandboxes, and each
// sandbox's open connections.
#pragma once

#include "base/ipc/leaf.h"
#include "base/ipc/worker.h"
#include "honeynet/core/flow.h"

// A connection, as part of the struct that serves it.
struct open_connection {
    LIST_ENTRY(open_connection) link;
    struct decoy_sandbox *sandbox;
    // Ends it at once, and must call open_connection_remove().
    void (*force_close)(struct open_connection *open);
};

extern const struct sandbox_hooks decoy_sandbox_hooks;

// Takes the link to control that stores uploads.
void decoy_uploads_start(struct message *start);

// Sends a descriptor over a link that all sandboxes share. False, with errno, if the link is full,
// or is crowded and this sandbox has had its share.
bool decoy_hand_over(struct decoy_sandbox *sandbox, int link, const void *bytes, size_t size,
                     int fd);

// Counts a new connection; or, past `most` or the process's limit, records that and refuses it.
bool open_connection_add(struct open_connection *open, struct decoy_sandbox *sandbox,
                         const struct ticket *ticket, size_t most);
void open_connection_remove(struct open_connection *open);
