// SPDX-License-Identifier: BSD-3-Clause
// Carries a WebSocket between a sandbox and the decoy that accepted it.
#pragma once

#include "honeynet/core/call.h"
#include "proto/http/http.h"

struct tunnel;

// After the 101. The call and the exchange must outlive it.
struct tunnel *tunnel_new(struct event_base *base, struct call *call,
                          struct http_exchange *exchange);
void tunnel_free(struct tunnel *tunnel); // accepts NULL

// Call it on each `progress`. False once both sides have ended.
bool tunnel_run(struct tunnel *tunnel);
