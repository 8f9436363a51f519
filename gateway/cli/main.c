// SPDX-License-Identifier: BSD-3-Clause
// The entry point.
#include "cli/command.h"

int main(int argc, char **argv)
{
    return command_dispatch(argc - 1, argv + 1);
}
