// SPDX-License-Identifier: BSD-3-Clause
// Messages for people: an error that travels up to whoever can show it, and diagnostics.
#pragma once

#include "base/util.h"

struct error {
    char text[1024];
};

// Both return false, so that a caller can write `return fail(error, ...)`.
bool fail(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool fail_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3); // adds ": cause"

// Prints "sallyport: TEXT" on standard error, with control characters escaped.
void diagnose(const char *format, ...) PRINTF_LIKE(1, 2);

// Adds the process's role to every later diagnostic.
void diagnose_as(const char *role);
