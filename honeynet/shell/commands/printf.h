// SPDX-License-Identifier: BSD-3-Clause
// The formats of printf, for the shell and for awk.
#pragma once

#include "honeynet/shell/language/process.h"

// Starts an argument of awk's that is a number.
#define NUMBER_MARK "\1"

// Goes through the format once, and returns the arguments that are left. For awk, escapes have
// already been decoded and any text counts as a number.
char **printf_format(struct process *p, struct string *out, const char *format, char **arguments,
                     bool is_awk);
