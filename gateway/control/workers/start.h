// SPDX-License-Identifier: BSD-3-Clause
// What each worker is given when it starts (docs/internals.md), and what follows its death. Control
// makes all of it once and keeps it, so a worker's successor gets the same.
#pragma once

#include "control/config.h"
#include "control/workers/supervisor.h"

// It forks a child that goes on to allocate, which a lock held by another thread would hang. So it
// must come before background_start().
bool workers_open_authority(struct error *error);
bool workers_prepare(struct error *error);

// Reads the hosts file, the trust store and the files for TLS that `config` names, for the workers'
// next start. Adds a file's START_ bit to *changed if it differs from the one read last.
bool workers_read_files(const struct config *config, unsigned *changed, struct error *error);

// The supervisor's hooks.
void workers_on_start(struct worker_id worker, struct batch *batch);
void workers_on_death(struct worker_id worker, const char *outcome);

// The PEM text that sandboxes must trust, to free; or NULL.
char *workers_certificates(struct error *error);
