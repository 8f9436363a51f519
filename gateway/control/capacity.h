// SPDX-License-Identifier: BSD-3-Clause
// How many sandboxes and streams the gateway is sized for, and the descriptors that they take in
// each of its processes. A stream is a request or a relay in progress, with its two connections.
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "control/workers/roles.h"

struct capacity {
    size_t descriptors; // that each process may have
    size_t sandboxes;   // with the links of their servers
    // The rest are for each inspector (base/ipc/share.h).
    size_t places;
    size_t assured_streams;
    size_t shared_streams;

    // Attaches that were refused, for the metrics.
    uint64_t refused_as_full;
    uint64_t refused_for_descriptors;
};

extern struct capacity capacity;

// Call it after roles_configure(). It fails if the configuration states sizes that this many
// descriptors cannot hold. If it states none, the defaults are fitted to the descriptors.
bool capacity_configure(const json_t *config, size_t descriptors, struct error *error);

// The most that one inspector can have open.
size_t capacity_streams(void);

// The `shares` of a role's "start" request, or NULL.
json_t *capacity_shares(enum role role);

// How many sandboxes have streams set aside for them.
size_t capacity_assured_sandboxes(void);
// Says so, once, if that is fewer than these.
void capacity_warn(size_t sandboxes);
// Whether every worker can at least be told of so many, and keep `spare` descriptors free.
bool capacity_workers_hold(size_t sandboxes, size_t spare);
