// SPDX-License-Identifier: BSD-3-Clause
// Turns events, live or replayed, into the smallest sensible policy that allows what they show.
#pragma once

#include <stdio.h>

#include "policy/site.h"

// The policy under which to replay a capture for learning: it reads every named flow.
extern const char learning_policy[];

struct lessons;

// The site must outlive it.
struct lessons *lessons_new(const struct site *site);
void lessons_free(struct lessons *lessons);

void lessons_add(struct lessons *lessons, const json_t *event);

bool lessons_write(const struct lessons *lessons, FILE *out, struct error *error);
