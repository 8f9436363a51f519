// SPDX-License-Identifier: BSD-3-Clause
// Finds the entry of `servers` that a flow leads to. A server's port 22 takes nothing but the
// channels of an SSH login, since what reaches it is run with no further question.
#pragma once

#include "honeynet/core/flow.h"

// Both give the request for backend_connect(), to release; or NULL if the flow leads to no server.
json_t *server_for_bytes(const struct decoy_flow *flow);
json_t *server_for_channel(const struct decoy_flow *flow);

bool server_takes_bytes(const struct decoy_flow *flow);

// False only if the flow leads to a server whose `logins` refuse it. `password` is NULL for a key.
bool server_admits(const struct decoy_flow *flow, const char *user, const char *password);
