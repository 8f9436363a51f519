// SPDX-License-Identifier: BSD-3-Clause
// Asks control for a connection to a backend: a program that answers in a decoy's place.
#pragma once

#include "honeynet/io/connection.h"

struct backend_wait;

// Takes fd, a connected non-blocking socket; or that is -1, and `failure` says why.
typedef void backend_ready(void *context, int fd, const char *failure);

struct backends *backends_new(struct event_base *base, int link); // takes the link to control
void backends_free(struct backends *backends);

// `ask` has the "kind" of backend, and the keys that control's row for that kind reads
// (control/workers/backends.c). The callback comes from the loop, and ends the wait.
struct backend_wait *backend_connect(struct honeynet *honeynet, const struct decoy_flow *flow,
                                     const json_t *ask, backend_ready *ready, void *context);
void backend_cancel(struct backend_wait *wait); // accepts NULL
