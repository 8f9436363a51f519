// SPDX-License-Identifier: BSD-3-Clause
// Finds a host in the lists of the `decoys` document, such as "sites".
#pragma once

#include <jansson.h>

#include "base/util.h"

// Whether the entry's "hosts" cover a canonical name or address, and its "ports" the port. Port 0
// stands for any.
bool scenario_covers(const json_t *entry, const char *host, uint16_t port);

// The first entry of that list to do so, or NULL. It lives until the scenario changes.
const json_t *scenario_find(const json_t *scenario, const char *list, const char *host,
                            uint16_t port);

// Whether an entry of any list marks TCP to that host and port as `expected`.
bool scenario_expects(const json_t *scenario, const char *host, uint16_t port);
