// SPDX-License-Identifier: BSD-3-Clause
// What the commands that judge without a gateway share.
#pragma once

#include "base/json.h"
#include "policy/site.h"

// The site of a gateway with this configuration file. With NULL it is the built-in one, so that an
// answer does not depend on the machine. The host's own addresses are never part of it.
struct site *offline_site(const char *config_path, struct error *error);

// Prints one line of JSON, and takes the reference.
void offline_print(json_t *document);

// Flushes standard output. Returns `status`, or reports a failure to write and returns EXIT_USAGE.
int offline_finish(int status);

enum {
    MOST_SANDBOX_PREFIXES = 64
};

struct sandbox_prefixes {
    struct prefix items[MOST_SANDBOX_PREFIXES];
    size_t count;
};

// Takes one value of --sandbox.
bool offline_add_sandbox(struct sandbox_prefixes *prefixes, const char *text, struct error *error);
