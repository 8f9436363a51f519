// SPDX-License-Identifier: BSD-3-Clause
// Turns words as they were typed into what a command is given. After an error, which has been
// printed, the scope is leaving the command line.
#pragma once

#include "honeynet/shell/language/process.h"

// Every expansion, into any number of fields.
void expand_fields(struct process *p, const char *word, struct words *fields);
// With no braces, splitting or patterns.
char *expand_text(struct process *p, const char *word);
// The same, with a backslash before each special character that was quoted.
char *expand_pattern(struct process *p, const char *word);
// As in a here-document, where quotes are plain characters.
char *expand_document(struct process *p, const char *text);
long long expand_arithmetic(struct process *p, const char *text);
