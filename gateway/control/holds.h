// SPDX-License-Identifier: BSD-3-Clause
// A hold is a file, holds/NAME.json, so quarantine belongs to the name: it outlasts a restart, a
// change of policy, and a detach. Only a release removes one.
#pragma once

#include "control/reply.h"

json_t *hold_new(const char *cause);
json_t *hold_describe(const json_t *hold);

// The hold on a name, or NULL. One that cannot be read is still a hold.
json_t *hold_load(const char *name);
// Gives a stand-in for `reply` that waits for the disk.
struct reply hold_save(const char *name, json_t *hold, struct reply reply);
void hold_erase(const char *name);

// Whether this name may be attached. A halt is never refused and a hold never dropped, so it is new
// names that LIMIT_HOLDS stops.
bool holds_admit(const char *name, struct fault *fault);
