// SPDX-License-Identifier: BSD-3-Clause
// Runs the shell's commands. Each of these gives an exit status.
#pragma once

#include "honeynet/shell/language/parse.h"

int run_list(struct process *p, const struct syntax *list);
// Parses and runs one line after another, as for a script or `eval`.
int run_text(struct process *p, const char *text);
// The same in a copy of the scope.
int run_subshell(struct process *p, const char *text);
// For words that have been expanded: a builtin, or else a program.
int run_builtin_or_program(struct process *p, char **words);
// Runs any trap on EXIT, as a shell does when it ends with this status.
int run_exit_trap(struct process *p, int status);
