// SPDX-License-Identifier: BSD-3-Clause
// The subcommands. Each is a file that defines one struct command and registers it.
#pragma once

#include <getopt.h>

#include "base/json.h"
#include "base/tls.h"
#include "base/util.h"

enum {
    EXIT_DENIED = 1, // denied, or a check failed
    EXIT_USAGE = 2,  // bad usage or input
};

struct command {
    const char *name;
    const char *summary; // one line; NULL hides the command
    const char *usage;   // what follows "sallyport NAME"
    const char *help;    // "Options:" and "Examples:" sections, wrapped at 80 columns
    // argv[0] is the command's name. main() has already answered --help.
    int (*run)(int argc, char **argv);
    // Optional. Whether a call with no arguments is meant for this command.
    bool (*implied)(void);
    const char *program; // if another program has its `run` and its help (base/os/program.h)
    bool remote;         // it takes --gateway and the --tls options
    bool fleet;          // it takes several gateways, and --timeout (cli/fleet/fleet.h)
    int usage_status;    // the exit status for bad usage, if not EXIT_USAGE
};

// After a command's definition: COMMAND(check_command);
#define COMMAND(command) REGISTRY_ADD(commands, command)

// getopt_long() with this project's messages: an unknown option or a missing value is reported and
// exits. Every command accepts --state, which this handles. Returns -1 at the end.
int command_option(int argc, char **argv, const char *short_options, const struct option *options);

// Reports bad usage of the running command, and returns the status to exit with.
int usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

// --state, else SALLYPORT_STATE, else NULL.
const char *command_state_named(void);

// That, else /var/lib/sallyport for root and
// $XDG_STATE_HOME/sallyport (~/.local/state/sallyport) for other users.
const char *command_state(void);

// The URL of --gateway or SALLYPORT_GATEWAY, or NULL if the command is for a gateway on this host.
const char *command_url(void);
// That, else command_state(): where cli/client.h finds the API.
const char *command_gateway(void);
// For a `fleet` command: every folder and URL that it is for, each once. There is at least one.
const json_t *command_gateways(void);
// The seconds that each of several has to answer.
unsigned command_timeout(void);
// From the --tls options or their variables. A file that neither names is NULL.
struct tls_files command_tls_files(void);

// For main(), with its own arguments.
int command_dispatch(int argc, char **argv);
