// SPDX-License-Identifier: BSD-3-Clause
// One call to all of a command's gateways at once, for `list`, `halt` and `release`.
#pragma once

#include "base/json.h"

// Prints, for people, the answers of the gateways that did it. Each has "gateway" and "reply".
typedef void fleet_printer(const json_t *answers, const char *sandbox);

struct fleet_call {
    const char *method;
    const char *sandbox; // or NULL. It is no failure that only some of the gateways have it
    const char *path;    // what follows the sandbox's name, or else all of it
    json_t *body;        // consumed; may be NULL
    bool json;
    fleet_printer *print;
};

// Whether the command names more than one gateway.
bool fleet_is_named(void);

// Prints the answers, names each gateway that failed, and returns the exit status.
int fleet_ask(const struct fleet_call *call);
