// SPDX-License-Identifier: BSD-3-Clause
// One channel of an SSH connection, joined to a socket that the sandbox's honeynet serves.
#pragma once

#include <event2/event.h>
#include <libssh/callbacks.h>
#include <libssh/server.h>

#include "honeynet/core/flow.h"

// What the channels of one connection share. It must outlive them.
struct ssh_login {
    ssh_session session;
    struct decoy_flow flow;
    char user[64];       // once logged in
    int honeynet;        // the link to the sandbox's own
    struct event *watch; // is made active when ssh_job_run() has work
};

struct ssh_job;

// NULL if libssh gives no channel.
struct ssh_job *ssh_job_new(struct ssh_login *login);
ssh_channel ssh_job_channel(const struct ssh_job *job); // NULL for NULL
// Before its session is freed, and never from a callback of libssh's.
void ssh_job_free(struct ssh_job *job);

// Accepts a request for a direct-tcpip channel, which leads to this host. False if it cannot.
bool ssh_job_forward(struct ssh_job *job, ssh_message request, const char *host, uint16_t port,
                     enum reason floor);

// Moves what it can both ways, and returns false once the client has closed the channel.
bool ssh_job_run(struct ssh_job *job);
