// SPDX-License-Identifier: BSD-3-Clause
// Whether the configuration lets a sandbox have the servers that its policy lists.
#pragma once

#include "control/sandboxes/sandbox.h"

// For one entry of the policy's `servers`.
bool server_permitted(const struct sandbox *sandbox, const json_t *entry, struct error *error);
// For a policy that is to come into force.
bool servers_permitted(const struct sandbox *sandbox, const struct loaded_policy *loaded,
                       struct fault *fault);

// The configuration's `servers`, and the entry of its `guests` that a server boots, or NULL.
const json_t *servers_settings(void);
const json_t *server_guest(const json_t *entry);
