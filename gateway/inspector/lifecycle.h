// SPDX-License-Identifier: BSD-3-Clause
// What is done to a whole sandbox in the inspector: control's requests, and the timeouts.
#pragma once

#include "inspector/sandbox.h"

extern const struct sandbox_hooks inspector_sandbox_hooks;

// Judges every open flow again, and resets those that are now denied.
void inspector_sandbox_review(struct inspector_sandbox *sandbox);
