// SPDX-License-Identifier: BSD-3-Clause
// The shell's commands. Each file has a list of them, which ends with a row of zeroes. A program
// also needs its name in contents_programs (files/contents.c).
#pragma once

#include "honeynet/shell/language/command.h"

// A row gives the fields of a struct command in order, as far as it needs.
#define PROGRAM(word, ...)        \
    {                             \
        .name = word, __VA_ARGS__ \
    }
#define BUILTIN(word, ...)                            \
    {                                                 \
        .is_builtin = true, .name = word, __VA_ARGS__ \
    }

extern const struct command awk_commands[], builtin_commands[], bytes_commands[], change_commands[],
    diff_commands[], find_commands[], grep_commands[], inspect_commands[], launch_commands[],
    lines_commands[], ls_commands[], printf_commands[], scp_commands[], sed_commands[],
    sort_commands[], system_commands[], tar_commands[], translate_commands[], variable_commands[];

// NULL if there is none.
const struct command *command_find(const char *name);
// The command that stands for any function of scripts.sh, if that has one of this name.
const struct command *script_find(const char *name);
