// SPDX-License-Identifier: BSD-3-Clause
// Starts the `sallyport run` or `sallyport vm` that holds a server (cli/session_server.c).
#pragma once

#include "control/child.h"
#include "control/sandboxes/sandbox.h"

enum {
    LAUNCHER_SAID_BYTES = 600
};

struct launcher {
    struct child *child;
    // It asks here for its link, and starts the server when it gets a reply. It ends the server
    // when this closes, and so also when control dies.
    int channel;
    int output;                         // what it and server-init print
    char said[LAUNCHER_SAID_BYTES + 1]; // the end of that, as one line
    char last;                          // the last byte read
};

bool launcher_start(struct launcher *launcher, const struct sandbox *sandbox, const json_t *entry,
                    child_exit_fn *exited, void *context, struct error *error);
// Adds some of the output to `said`. Returns as read() does.
ssize_t launcher_read(struct launcher *launcher);
