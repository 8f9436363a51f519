// SPDX-License-Identifier: BSD-3-Clause
// Makes a far decoy host take time, by holding back its answer to a ping or a SYN. Only frames on
// their way to a sandbox are ever held.
#pragma once

#include "fastpath/state.h"

// Takes a copy of a frame that is addressed to the sandbox, and sets its `to` to GATE_NONE. It
// leaves the frame alone if the host at `from` is near, or if there is no room.
void delay_frame(struct engine *engine, struct frame *frame, const struct addr *from);

// Sends what is due, and sets engine->next_delayed.
void delay_tick(struct engine *engine);

// Drops what is held for the sandbox.
void delay_forget(struct engine_sandbox *sandbox);
