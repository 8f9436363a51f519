// SPDX-License-Identifier: BSD-3-Clause
// Finds a command by the name that a sandbox typed.
#include "honeynet/shell/commands/table.h"

const struct command *command_find(const char *name)
{
    static const struct command *const lists[] = {
        builtin_commands,   variable_commands, printf_commands,  lines_commands,  ls_commands,
        grep_commands,      change_commands,   inspect_commands, launch_commands, system_commands,
        translate_commands, sort_commands,     sed_commands,     awk_commands,    find_commands,
        bytes_commands,     diff_commands,     tar_commands,     scp_commands};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct command *command = lists[i]; command->name; command++)
            if (*command->name == *name && text_is(command->name, name))
                return command;
    return script_find(name);
}
