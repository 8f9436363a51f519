// SPDX-License-Identifier: BSD-3-Clause
// Asserts that a reason or a limit held, and notes it for scripts/check-witnesses.
#pragma once

#include "base/reason.h"

// `given` is the reason that the code under test gave. `leaked` counts the frames, requests or
// bytes of the traffic in question that it passed on, and must be 0.
void witness_stopped(enum reason expected, enum reason given, size_t leaked);

// The value of LIMIT_name, for a test that goes past it.
#define WITNESS_LIMIT(name) (witness_note("limit", #name), LIMIT_##name)

void witness_note(const char *kind, const char *name);
