// SPDX-License-Identifier: BSD-3-Clause
// The event log: every record becomes a line of events.jsonl, is chained to its sandbox's last,
// counted, and passed to the API's readers.
#pragma once

#include "control/ledger.h"

#define JOURNAL_FILE "events.jsonl"

struct sandbox;

// After the sandboxes have been loaded: brings their ledgers up to the end of the log. `written` is
// called whenever all that was appended has reached the file.
bool journal_start(void (*written)(void), struct error *error);

// Starts one of control's own records, with this `control.action`.
void journal_begin(struct record *record, const char *action);

// sandbox may be NULL. The line reaches the file before the loop next sleeps.
void journal_append(struct sandbox *sandbox, struct record *record);
// The same, and gives the line, which lasts until the journal's next call.
const char *journal_append_line(struct sandbox *sandbox, struct record *record, size_t *size);

// Takes the value of a `stats` event's "stats".
void journal_stats(json_t *stats);

bool journal_flush(void);
bool journal_writable(void);

// Saves the ledgers, so that the next start need not read the log.
void journal_checkpoint(void);
void journal_reopen(void);

const struct totals *journal_totals(void);
// Of control's own lines, those that found no room in memory while the disk was full.
uint64_t journal_lines_lost(void);
