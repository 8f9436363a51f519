// SPDX-License-Identifier: BSD-3-Clause
// The ICMP that the engine sends in a far host's place.
#pragma once

#include "fastpath/craft.h"

// Turns an echo request into its reply, in the same frame.
void answer_echo(struct engine_sandbox *sandbox, struct frame *frame, const struct packet *packet);

// Says why a packet cannot go on to the uplink, within the sandbox's rate of replies.
void send_icmp_error(struct engine *engine, struct engine_sandbox *sandbox,
                     const struct frame *frame, const struct packet *packet,
                     enum icmp_error icmp_error);
