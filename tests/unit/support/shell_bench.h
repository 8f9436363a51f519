// SPDX-License-Identifier: BSD-3-Clause
// Runs the decoy shell on bytes in memory: for unit tests and fuzzers.
#pragma once

#include "tests/unit/support/decoy_bench.h"

struct shell_run {
    const char *host, *user; // app.test and deploy, if NULL
    const char *command;     // or NULL
    const char *input;
    size_t input_size; // if it is not a string
    bool terminal;
    bool stays_open; // the input does not end
    unsigned steps;  // if not 0, the client leaves after that many calls of shell_step()
};

// The output replaces bench->said, and the errors are added to it unless `errors` is given.
// Returns the exit status, or -1 if the shell was still running.
int shell_bench_run(struct decoy_bench *bench, struct shell_run run, struct evbuffer *errors);

// Commands that real bash and the decoy must answer alike, one to a line. The first makes the files
// that the others use. A line that starts with a bar goes on from the one before. After a first ~,
// the wording of errors may differ.
extern const char *const shell_cases;
// Returns the next one to free, without its bars; or NULL.
char *shell_case_next(const char **at);
