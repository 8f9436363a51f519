// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's life: attach, changes of policy, and detach. Each answers as the API does.
#pragma once

#include "control/sandboxes/sandbox.h"

// The spec of a request that has passed attach_schema, if the gateway can take it now; or NULL.
struct spec *lifecycle_admit(const json_t *request, const struct credentials *credentials,
                             struct fault *fault);

// Takes `spec` and `loaded`.
void lifecycle_attach(struct spec *spec, struct loaded_policy *loaded, struct reply reply);

// For a sandbox from sandbox_store_load(). The first opens its port, and is false only if the
// gateway is at fault and must not start. The second tells the workers, or detaches one that cannot
// come back.
bool lifecycle_reopen(struct sandbox *sandbox, struct error *error);
void lifecycle_restore(struct sandbox *sandbox, struct reply reply);

// Takes `loaded`. The sandbox must be live, or waiting to be restored. False if it keeps its
// policy.
bool lifecycle_set_policy(struct sandbox *sandbox, struct loaded_policy *loaded,
                          struct reply reply);

// The sandbox must be live. `cause` is a word for the log, and must be a constant.
void lifecycle_detach(struct sandbox *sandbox, const char *cause, struct reply reply);

// Detaches a sandbox that a restarted worker has refused, since it would have no service.
void lifecycle_give_up(struct sandbox *sandbox, const struct error *refusal);
