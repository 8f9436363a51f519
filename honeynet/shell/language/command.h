// SPDX-License-Identifier: BSD-3-Clause
// Finds the command that a name stands for, reads its options, and calls it.
#pragma once

#include "honeynet/shell/language/io.h"

struct command {
    const char *name;
    int (*run)(struct process *p); // returns the exit status
    // As for getopt(), where a first + means that the first operand ends the options. With NULL,
    // every argument is an operand.
    const char *letters;
    // Such as "all=a color=C:: lines=n:". The letter need not be a short option.
    const char *long_names;
    unsigned least;   // operands
    int usage_status; // for a wrong option, if not 1
    bool is_builtin;  // part of the shell; any other is found through PATH
};

// The argument of an option, "" if it takes none, or NULL if it was not given.
static inline const char *option(const struct process *p, char letter)
{
    return p->options->value[letter & 127];
}

// Moves the options out of p->args. False, with a complaint, if one is wrong.
bool options_parse(struct process *p, const char *letters, const char *long_names);
// Complains, and points to --help.
int bad_usage(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);

// The path of a program, or NULL.
char *program_find(struct process *p, const char *name);
// These take a command's words, which end with NULL, and give its exit status.
int command_call(struct process *p, const struct command *command, char **words);
// Only a file will do. A caller such as `env` is named in an error, unless it is the shell.
int program_run(struct process *p, char **words);
