// SPDX-License-Identifier: BSD-3-Clause
// The conditions of `test` and of [[ ... ]].
#pragma once

#include "honeynet/shell/language/process.h"

// Gives the exit status. For [[, the words are as they were typed.
int condition_status(struct process *p, char **words, size_t count, bool is_double);
