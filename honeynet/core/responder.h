// SPDX-License-Identifier: BSD-3-Clause
// Version 1 of the protocol between the honeynet and a responder, which docs/responders.md gives:
// HTTP/1.1, with headers of the gateway's own.
#pragma once

#include "honeynet/core/call.h"

// What to ask control for, as a new object; or NULL if no responder covers the flow's host and
// port.
json_t *responder_for(const struct decoy_flow *flow);

// Replaces whatever could pass for the gateway's headers with the true ones. `user` is NULL for a
// sandbox's HTTP request, and otherwise makes it the head for a shell command.
void responder_label(struct http_head *head, const struct decoy_flow *flow, const char *user);

// Records that a responder failed, which is a fault of the operator's.
void responder_log_failure(struct decoy_flow *flow, const char *request, const char *cause);

// Acts on the gateway's headers in a reply to an HTTP request, and removes them. False if the
// built-in decoy is to answer after all.
bool responder_accept(struct call *call, struct http_head *reply);

// The reply to a command, as a new object with "stdout", "stderr" and "status", which are all
// optional. NULL if the built-in shell is to run it; and then *failure is set, unless the responder
// declined.
json_t *responder_read_output(const struct http_head *reply, struct evbuffer *body,
                              const char **failure);
