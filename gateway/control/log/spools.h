// SPDX-License-Identifier: BSD-3-Clause
// Moves the workers' records from their spools to the event log and the alarms. A record keeps its
// room in the spool until its line is in the log, so a full disk stops every allow, but no alarm.
#pragma once

#include "control/sandboxes/sandbox.h"
#include "control/workers/supervisor.h"

// Also starts the event log, and logs what the last run left behind: `recover` runs before the
// first spool is read. `see` gets each record of an attached sandbox, once that is in the log.
typedef void record_observer(struct sandbox *sandbox, const struct record *record);
bool spools_start(bool (*recover)(struct error *error), record_observer *see, struct error *error);

void spools_add_fds(struct worker_id worker, struct order *order);

// Takes all that is waiting now.
void spools_drain(void);

// Before a sandbox's last event: logs what is still only counted, or may have been lost.
void spools_settle(struct sandbox *sandbox);

// spools_drain() for a dead worker, with the records that it had not finished.
void spools_salvage(struct worker_id worker);

// The requests and relays in progress, each of which holds an open record.
size_t spools_held(void);
