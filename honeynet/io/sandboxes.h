// SPDX-License-Identifier: BSD-3-Clause
// What the `honeynet` and `sshd` roles share: the hooks of their table of sandboxes, and each
// sandbox's open connections.
#pragma once

#include "base/ipc/leaf.h"
#include "base/ipc/worker.h"
#include "honeynet/io/ending.h"

extern const struct sandbox_hooks decoy_sandbox_hooks;

// Before a sandbox's connections are ended, `take` is to open those that still wait in queues.
void decoy_sandboxes_start(void (*take)(void *context), void *context);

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
