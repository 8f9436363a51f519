// SPDX-License-Identifier: BSD-3-Clause
// Takes command lines from the client. Each runs in a task with a budget of its own, and is
// recorded.
#pragma once

#include "honeynet/shell/language/process.h"

// That of the host's system.
const char *bash_version(struct process *p);
// Sets what bash sets when it starts. `name` is its $0.
void reader_begin(struct process *p, const char *name, bool is_interactive);

// Runs one command that came with the connection. Gives the exit status.
int reader_run_one(struct process *p, const char *command);
// Reads the standard input, which is the client's, until it ends or the shell exits.
int reader_run_input(struct process *p);
