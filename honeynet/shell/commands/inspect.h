// SPDX-License-Identifier: BSD-3-Clause
// Describes a file, for stat and find.
#pragma once

#include "honeynet/shell/language/io.h"

// Prints a format of `stat -c`. `letters` gives pairs: a letter of the format, and stat's for it.
void print_file_format(struct process *p, const char *format, const char *path,
                       const struct file_info *info, const char *letters);
