// SPDX-License-Identifier: BSD-3-Clause
// The values of $name, and what the operators of ${name...} do to text.
#pragma once

#include "honeynet/shell/language/process.h"

// Of a variable, an argument's number, or a sign such as "?". Empty if it is unset.
struct words *parameter_values(struct process *p, const char *name);

// `sign` is one of # ## % %%.
char *parameter_trim(struct process *p, const char *value, const char *sign, const char *pattern);
// `how` is '/' for every match, '#' or '%' for one at an end, or else 0.
char *parameter_replace(struct process *p, const char *value, char how, const char *pattern,
                        const char *replacement);
// `sign` is one of ^ ^^ , ,,.
char *parameter_recase(struct process *p, const char *value, const char *sign);
