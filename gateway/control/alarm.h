// SPDX-License-Identifier: BSD-3-Clause
// Turns the reasons in a sandbox's records into alerts, and takes the actions of its policy. When
// one is a quarantine, the alert is written only after the workers have acknowledged the cut.
#pragma once

#include "control/sandbox.h"

// For each of its records, once that is in the journal.
void alarms_see(struct sandbox *sandbox, const struct record *record);

// An alarm that no worker saw. `source` and `caller` may be NULL. Replies with the sandbox.
void alarms_post(struct sandbox *sandbox, enum reason reason, const char *message,
                 const char *source, const struct caller *caller, struct reply reply);

// Every second or so: writes the repeats that have been folded.
void alarms_tick(void);

// Logs the totals of a scan that has ended by `now`.
void alarms_end_sweep(struct sandbox *sandbox, uint64_t now);

// Writes what has been folded, and starts every count again.
void alarms_forget(struct sandbox *sandbox);
