// SPDX-License-Identifier: BSD-3-Clause
// A backend is a program that answers in a decoy's place. A honeynet has no file system and no
// network, so it asks control for each connection to one (honeynet/io/backend.h).
#pragma once

#include "control/sandboxes/sandbox.h"

// Where the answer to one request goes.
struct backend_reply {
    unsigned instance;
    uint64_t serial;
};

// Makes a link for each honeynet.
bool backends_start(struct error *error);
int backends_link(unsigned instance);

// Answers, at once or later, with a connected non-blocking socket that stays the caller's; or with
// -1 and the cause.
void backend_reply_send(struct backend_reply reply, int fd, const char *failure);
