// SPDX-License-Identifier: BSD-3-Clause
// Turns events, live or replayed, into the smallest sensible policy that allows what they show.
#pragma once

#include <stdio.h>

#include "policy/site.h"

// The policy under which to replay a capture for learning: it reads every named flow.
extern const char learning_policy[];

struct entry;
struct observations;

// The site must outlive it.
struct observations *observations_new(const struct site *site);
void observations_free(struct observations *observations);

void observations_add(struct observations *observations, const struct entry *entry);

bool observations_write(const struct observations *observations, FILE *out, struct error *error);
