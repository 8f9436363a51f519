// SPDX-License-Identifier: BSD-3-Clause
// The two expansions that make several words of one: braces, and patterns for files' names.
#pragma once

#include "honeynet/shell/language/process.h"

// Adds the words that {a,b} and {1..3} give, or else the word itself. Quotes stay as they are.
void braces_expand(struct process *p, const char *word, struct words *out);

// In a pattern, a backslash makes the next character plain.
char *pattern_plain(struct process *p, const char *pattern);
// Adds the paths that match in order, or else the pattern as plain text.
void pattern_expand(struct process *p, const char *pattern, struct words *out);

// The names in a folder, in order. NULL with errno set if it cannot be read.
struct words *folder_names(struct process *p, const char *path);
char *path_below(struct process *p, const char *folder, const char *name);
