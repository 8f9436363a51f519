// SPDX-License-Identifier: BSD-3-Clause
// Control's child processes. Each has its own session, a bare environment and no stray descriptor.
#pragma once

#include "base/os/program.h"
#include "control/credentials.h"

struct child;

// Called from the loop with its wait status. The child is freed afterwards.
typedef void child_exit_fn(void *context, int status);

// Runs one of our programs (base/os/program.h), with `input` as CHILD_INPUT_FD.
struct child *child_of_program(const char *program, const char *const *arguments, int input,
                               child_exit_fn *exited, void *context, struct error *error);

// Runs arguments[0] as `user`, with `input` as its standard input and no way to gain privilege.
// Its status is 127 if it cannot be run.
struct child *child_of_user(const char *const *arguments, const struct credentials *user, int input,
                            child_exit_fn *exited, void *context, struct error *error);

// Kills it and its process group after this many seconds.
void child_limit(struct child *child, unsigned seconds);
void child_signal(const struct child *child, int signal);
pid_t child_pid(const struct child *child);

// "exited with status 1", or "was killed by SIGSYS".
char *child_outcome(int status, char out[48]);
