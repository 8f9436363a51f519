// SPDX-License-Identifier: BSD-3-Clause
// Prints replay's rows and totals for people.
#pragma once

#include <stdio.h>

#include "replay/replay.h"

struct table;

struct table *table_new(FILE *out);
// Prints the rows that still wait.
void table_free(struct table *table);

// `before` is the same flow under another policy, to show the change, or NULL.
void table_add(struct table *table, const struct replay_row *row, const struct replay_row *before);

void totals_print(const struct replay_totals *totals, const struct policy *policy, FILE *out);
// The `stats` event, as a line of the log.
void totals_print_event(const struct replay_totals *totals, const struct policy *policy, FILE *out);

// One event, as a line of the log.
void event_print(const struct record *record, FILE *out);
