// SPDX-License-Identifier: BSD-3-Clause
// The made-up company that one sandbox finds: named facts, all derived from its seed.
#pragma once

#include "proto/seed.h"

struct world;

struct world *world_new(const struct seed *seed);
void world_free(struct world *world);

// world.c lists the names. The text is printable ASCII with no quote, backslash, percent sign or
// angle bracket, so it can stand in any format. An unknown name aborts.
const char *world_fact(const struct world *world, const char *name);
