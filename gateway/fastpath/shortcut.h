// SPDX-License-Identifier: BSD-3-Clause
// A short way for the frames that come by the million: TCP and UDP over IPv4, either of a flow that
// already leaves by the uplink, or of a flood whose denials are only being counted.
#pragma once

#include "fastpath/state.h"

// Takes frames from the start of a burst, for as long as it can do just what outbound.c would do
// with them, and returns how many. It has not touched the others.
size_t shortcut_take(struct engine *engine, struct engine_sandbox *sandbox, struct frame *frames,
                     size_t count);

// Notes a denial that was dropped, cut nothing and was only counted, so that the next flow to that
// destination need not be judged.
void shortcut_note_denial(struct engine *engine, const struct engine_sandbox *sandbox,
                          const struct tuple *tuple, const struct ruling *ruling);

// Call it whenever the sandbox's policy or the site is set.
static inline void shortcut_forget_denials(struct engine *engine, struct engine_sandbox *sandbox)
{
    sandbox->epoch = ++engine->last_epoch;
}
