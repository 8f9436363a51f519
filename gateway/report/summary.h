// SPDX-License-Identifier: BSD-3-Clause
// Sums up event lines, run by run: what was allowed, what was denied and why, the alarms, every
// success that a decoy faked, and whether lines are missing. The lines hold a sandbox's text, which
// stays text. Memory is bounded.
//
// A `decoy` event counts as a faked success when it has "decoy.faked": a few words that say what
// the sandbox now believes, such as "published left-pad 1.0.0".
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/util.h"

struct summary;

struct summary *summary_new(void);
void summary_free(struct summary *summary);

// One line of the log, which is passed over unless it is an event.
void summary_add(struct summary *summary, const char *line, size_t size);

// For people, in a screenful or less. Prints nothing if nothing happened.
void summary_print(const struct summary *summary, FILE *out);

// The same for each run, under its name and outcome.
void summary_print_runs(const struct summary *summary, FILE *out);

// A line for each run, for a spreadsheet.
void summary_write_csv(const struct summary *summary, FILE *out);

// For a scorer; docs/report.md has the format. The caller owns the result.
json_t *summary_json(const struct summary *summary);
