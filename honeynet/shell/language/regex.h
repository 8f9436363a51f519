// SPDX-License-Identifier: BSD-3-Clause
// Regular expressions whose matching counts against the budget, and can pause.
#pragma once

#include "honeynet/shell/language/process.h"

enum regex_flag {
    REGEX_BASIC = 0,
    REGEX_EXTENDED = 1,
    REGEX_FIXED = 2,
    REGEX_PERL = 4,
    REGEX_ANY_CASE = 8,
    REGEX_WORD = 16,
    REGEX_LINE = 32,
};

struct regex;

// It lives in the task's pool. NULL, with a complaint, if the pattern is wrong.
struct regex *regex_new(struct process *p, const char *pattern, unsigned flags);
// Looks for the first match that starts at `from` or later.
bool regex_find(struct regex *regex, const char *text, size_t size, size_t from);

// These describe the last match. Group 0 is all of it, and a group that took no part is empty.
size_t regex_start(const struct regex *regex, unsigned group);
size_t regex_end(const struct regex *regex, unsigned group);
unsigned regex_groups(const struct regex *regex);

// Adds the text to `out` with matches replaced: the `first` one, counted from 1, and with `all`
// every later one. In the replacement, & and \1 stand for what matched. Returns how many were.
size_t regex_replace(struct regex *regex, const char *text, size_t size, const char *replacement,
                     size_t first, bool all, struct string *out);
