// SPDX-License-Identifier: BSD-3-Clause
// Prints replay's rows for people.
#pragma once

#include <stdio.h>

#include "replay/replay.h"

struct table;

struct table *table_new(FILE *out);
// Prints the rows that still wait.
void table_free(struct table *table);

// `before` is the same flow under another policy, to show the change, or NULL.
void table_add(struct table *table, const struct replay_row *row, const struct replay_row *before);
