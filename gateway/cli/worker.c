// SPDX-License-Identifier: BSD-3-Clause
// `sallyport worker ROLE`: how control starts the gateway's other processes.
#include "base/worker.h"
#include "cli/command.h"

static int run(int argc, char **argv)
{
    return argc == 2 ? worker_main(argv[1]) : usage_error("name one role");
}

static const struct command worker_command = {.name = "worker", .usage = "ROLE", .run = run};
COMMAND(worker_command);
