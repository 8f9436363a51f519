// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's servers: the real programs of its policy's `servers`, started at first contact.
#pragma once

#include "control/servers/link.h"

// Answers a honeynet's request for a connection, which has a server's "name" and a "port". The
// answer may come at once.
void server_connect(struct sandbox *sandbox, const json_t *ask, server_dialled_fn *dialled,
                    void *context);

// Stops those that the policy now in force lacks, or defines in another way.
void servers_follow_policy(struct sandbox *sandbox);
// Stops those that are still starting, in which nothing has been done yet.
void servers_stop_starting(struct sandbox *sandbox, const char *cause);
// Stops all. The sandbox has a reference until their processes and links are gone.
void servers_stop(struct sandbox *sandbox, const char *cause);
