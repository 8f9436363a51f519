// SPDX-License-Identifier: BSD-3-Clause
// The event log: every record becomes a line of events.jsonl, is chained to its sandbox's last,
// counted, and passed to the API's readers. Whatever does not stay there becomes a `lost` event.
#pragma once

#include "control/log/hash_chain.h"
#include "control/log/log_file.h"

// The listener sees each line before it is written. `sandbox` is a name, or NULL.
typedef void line_listener(const char *sandbox, const char *line, size_t size);
void event_log_set_listener(line_listener *given);

// After the sandboxes have been loaded: brings their hash chains up to the end of the log, and logs
// what is missing from it. `written` is called whenever all that was appended has reached the file.
bool event_log_start(void (*written)(void), struct error *error);
// After the workers' spools have been read: logs control's own records that the last run could not.
void event_log_finish_start(void);
// After the last record.
void event_log_stop(void);

// Starts one of control's own records, with this `control.action`.
void event_log_begin(struct record *record, const char *action);

// sandbox may be NULL. The line reaches the file before the loop next sleeps. Until then the record
// is in control's own spool, so a crash or a stop on a full disk does not lose it.
void event_log_append(struct sandbox *sandbox, struct record *record);
// The same, and gives the line, which lasts until the event log's next call.
const char *event_log_append_line(struct sandbox *sandbox, struct record *record, size_t *size);
// The same, for a record that stays in its worker's spool until `written` is called. Returns
// the line's size.
size_t event_log_append_spooled(struct sandbox *sandbox, struct record *record);

// Appends a `lost` event.
loss_fn event_log_lost;
// One for each sandbox, when it is not known whose records they were.
void event_log_lost_by_all(enum loss cause, const char *detail);

// Takes the value of a `stats` event's "stats".
void event_log_stats(json_t *stats);

bool event_log_flush(void);
bool event_log_writable(void);

void event_log_reopen(void);

const struct totals *event_log_totals(void);
// The sum of the counts of all `lost` events with this cause, since the start.
uint64_t event_log_records_lost(enum loss cause);
// The `lost` events themselves, since some do not know how many records they stand for.
uint64_t event_log_losses(enum loss cause);
// Of control's own lines, those that found no room in memory while the disk was full.
uint64_t event_log_lines_lost(void);
