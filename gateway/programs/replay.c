// SPDX-License-Identifier: BSD-3-Clause
// The entry point of the program to which `sallyport` hands `replay` and `learn`.
#include <string.h>

#include "base/os/program.h"
#include "cli/command.h"

int main(int argc, char **argv)
{
    // A cross build's emulator cannot follow `sallyport` here, so it asks for the help by hand.
    bool asks_help = argc > 1 && strcmp(argv[1], "help") == 0;

    return asks_help || program_enter("sallyport") ? command_dispatch(argc, argv) : EXIT_USAGE;
}
