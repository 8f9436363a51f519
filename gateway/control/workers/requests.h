// SPDX-License-Identifier: BSD-3-Clause
// Tells workers about sandboxes (docs/internals.md). Control's own state changes first, so a worker
// that dies before a request reaches it is replaced by one that is told the new state.
#pragma once

#include "control/sandboxes/sandbox.h"
#include "control/workers/supervisor.h"

enum {
    ROLES_FASTPATH = 1 << ROLE_FASTPATH,
    ROLES_SERVICES = (1 << ROLE_COUNT) - 1 - ROLES_FASTPATH,
};

void workers_attach(struct sandbox *sandbox, unsigned which, struct batch *batch);
void workers_detach(struct sandbox *sandbox, unsigned which, struct batch *batch);
// Has one worker end the sandbox's flows, as at a halt.
void workers_cut_for_detach(const struct sandbox *sandbox, enum role role, struct batch *batch);

// Both send the sandbox's state as it is now, in a binding batch of their own.
void workers_policy(struct sandbox *sandbox, batch_fn *done, void *context);
void workers_cut(struct sandbox *sandbox, batch_fn *done, void *context);
// When it is done, all that the workers had counted for the sandbox is in the spools.
void workers_flush(struct sandbox *sandbox, batch_fn *done, void *context);

// Tells a worker that has just started about all of its sandboxes. `refused` hears of each that it
// does not take, or whose server's link it does not take.
typedef void refusal_fn(struct sandbox *sandbox, const struct error *refusal);
void workers_attach_all(struct worker_id worker, struct batch *batch, refusal_fn *refused);
