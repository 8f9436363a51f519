// SPDX-License-Identifier: BSD-3-Clause
// Takes the connections that other workers hand over, each with a ticket: inspectors to a honeynet,
// honeynets to sshd, and sshd's channels back to a honeynet.
#pragma once

#include "base/ipc/ticket.h"
#include "base/ipc/worker.h"

struct handovers;

// Takes fd. The ticket's sandbox is one of the sender's own, and may no longer be attached.
typedef void handover_taken(void *context, int fd, const struct ticket *ticket);

// Watches the descriptors of this name in the "start" message, one for each sender.
struct handovers *handovers_new(struct event_base *base, struct message *start, const char *name,
                                handover_taken *taken, void *context);
// The link to the sender that serves this sandbox, on which to hand it a connection in turn.
int handovers_link(const struct handovers *handovers, uint64_t sandbox);
// Takes now whatever has been sent, without waiting for the loop.
void handovers_take_waiting(const struct handovers *handovers);
void handovers_free(struct handovers *handovers);
