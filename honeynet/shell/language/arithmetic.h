// SPDX-License-Identifier: BSD-3-Clause
// The shell's integer arithmetic, as in $((...)).
#pragma once

#include "honeynet/shell/language/process.h"

// The text has been expanded. An error is printed, and abandons the command line.
long long arithmetic(struct process *p, const char *text);
