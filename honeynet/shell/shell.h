// SPDX-License-Identifier: BSD-3-Clause
// The shell of a simulated host. It executes nothing and does no I/O: its commands are functions
// over the host's files (files/files.h), and its bytes come from one buffer and go to two others.
//
// The caller adds input and calls shell_step() until that returns false, and again when more input
// has come or the output has drained. Each command line is recorded as an event of the flow.
#pragma once

#include "honeynet/core/flow.h"

struct shell;

// The flow and the buffers stay the caller's, and must outlive the shell. The caller searches the
// command and the input for honeytokens.
struct shell_setup {
    struct decoy_flow *flow; // names the sandbox and the host
    const char *user;
    const char *command;             // as for `bash -c`; with NULL, commands come from the input
    struct evbuffer *in, *out, *err; // the last two may be one buffer
    bool terminal;                   // it echoes, prompts, and ends lines with CRLF
    unsigned width;                  // of the terminal, or 0
    // Optional, and called with each whole command line before it runs. After true, the shell waits
    // for shell_answer() or shell_resume().
    bool (*ask)(void *context, const char *command);
    void *context;
};

struct shell *shell_new(const struct shell_setup *setup);
// Accepts NULL. Ends and records a command that is still running.
void shell_free(struct shell *shell);

// Works for about a millisecond at most. False if it has exited, or waits for input, for an answer,
// or for its output to drain.
bool shell_step(struct shell *shell);
// No more input will come than the buffer holds.
void shell_end_input(struct shell *shell);
// If it has, *status is its exit status.
bool shell_exited(const struct shell *shell, int *status);

// Gives the result of the line that was asked about, which the shell then neither runs nor records.
void shell_answer(struct shell *shell, const void *out, size_t out_size, const void *err,
                  size_t err_size, int status);
// Lets the shell run that line itself.
void shell_resume(struct shell *shell);

// Quotes a program and its arguments, which end with NULL, as a command. Returns a string to free.
char *shell_quote(const char *const *words);
