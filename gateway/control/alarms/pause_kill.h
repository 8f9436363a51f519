// SPDX-License-Identifier: BSD-3-Clause
// What `pause` and `kill` act on: a sandbox's process, its containers, or its VMM's API; and
// its servers.
#pragma once

#include "control/sandboxes/sandbox.h"

enum process_action {
    PROCESS_PAUSE,
    PROCESS_RESUME,
    PROCESS_KILL,
    PROCESS_THAW, // pause_kill_close()'s own
};

// Opens a pidfd for the spec's `pid`, if it has one and the owner may signal it.
bool pause_kill_open(struct sandbox *sandbox, struct fault *fault);

// At a detach, after which nothing could release it: takes what is paused out of the freezer, and
// leaves it stopped by signal. It keeps a reference until that is done.
void pause_kill_close(struct sandbox *sandbox);

// The actions that it has no process, containers or VMM for, as bits.
uint32_t pause_kill_lacks(const struct sandbox *sandbox);

// Fails if a policy or a request asks for any of those.
bool pause_kill_suits(const struct sandbox *sandbox, uint32_t actions, struct fault *fault);

// Does it off the loop, after any earlier action, and logs the outcome. Replies with the sandbox.
void pause_kill_act(struct sandbox *sandbox, enum process_action action, struct reply reply);
