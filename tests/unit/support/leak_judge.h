// SPDX-License-Identifier: BSD-3-Clause
// The oracle's verdict on each frame that comes out of an engine.
#pragma once

#include "leak_oracle.h"

// What a frame was found to be.
struct finding {
    struct reading packet; // unknown for ARP
    bool asks_neighbour;
    ip_number neighbour;
};

// `receiver` is the guest at GATE_SANDBOX, or GUESTS if no attached sandbox is the frame's.
enum objection judge_output(struct oracle *oracle, const struct frame *frame, unsigned receiver,
                            struct finding *finding);

// A frame as it is put on a link with this MTU, once the offloads that the link lacks have been
// done to `whole`.
enum objection judge_piece(const struct frame *piece, const struct reading *whole, size_t mtu);

const char *objection_meaning(enum objection objection);
