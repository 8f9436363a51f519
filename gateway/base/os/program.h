// SPDX-License-Identifier: BSD-3-Clause
// The programs that `sallyport` starts: the workers, the webhook sender, the indexer and `replay`.
// They are in libexec/ beside it in a build tree, and in ../libexec/sallyport/ once installed.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// What a program is given to work on: its channel, or a file.
#define CHILD_INPUT_FD 3

// Control runs a program through this descriptor, which the program then closes.
#define PROGRAM_FD 4
#define PROGRAM_PATH "/proc/self/fd/4"

// The folder, for the caller to free; or NULL.
char *programs_folder(struct error *error);

// Opens all that the gateway starts, so that it goes on running these files after an upgrade.
bool programs_open(struct error *error);

// A descriptor above PROGRAM_FD, or -1. The file is opened only once, and stays open. "sallyport"
// is the caller's own program.
int program_open(const char *name, struct error *error);

// Starts it in a session of its own, with a bare environment and no other descriptors than these.
// An `output` of -1 is discarded. Returns the process id, or -1.
pid_t program_spawn(const char *name, const char *const *arguments, int input, int output,
                    int diagnostics, struct error *error);

// Replaces this process with the program. It returns only if that fails.
void program_exec(const char *name, char **argv, struct error *error);

// The first call of such a program, which gives the process its name. Returns false, with a
// message, unless a `sallyport` of the same version started it.
bool program_enter(const char *title);
