// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's life: attach, changes of policy, and detach. Each answers as the API does.
#pragma once

#include "control/sandbox.h"

// Takes `spec`, from spec_from_request(), and `charter`.
void lifecycle_attach(json_t *spec, struct charter *charter, struct reply reply);

// Opens the port of a sandbox from store_load() and tells the workers, or else detaches it.
void lifecycle_restore(struct sandbox *sandbox, struct reply reply);

// Takes `charter`. The sandbox must be live, or waiting to be restored.
void lifecycle_set_policy(struct sandbox *sandbox, struct charter *charter, struct reply reply);

// The sandbox must be live. `cause` is a word for the log, and must be a constant.
void lifecycle_detach(struct sandbox *sandbox, const char *cause, struct reply reply);
