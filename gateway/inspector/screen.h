// SPDX-License-Identifier: BSD-3-Clause
// What is read out of a sandbox's request: the facts for the judge and the log, and honeytokens.
#pragma once

#include "inspector/visit.h"
#include "proto/http.h"

// judge_request() under the current policy.
struct ruling screen_judge(const struct visit *visit, const struct http_head *head, bool tls);

// Adds http.* to a record. Call it last: a long URL takes the room that is left.
void screen_describe(const struct http_head *head, struct record *record);

// Writes an allowed request's Host as it was judged, so that no server reads it another way.
void screen_settle_host(struct http_head *head);

// Whether the method, or an override of it, asks the server to send the request back.
bool screen_asks_for_echo(const struct http_head *head);

// The size of a head or of trailers, as a budget counts it.
uint64_t screen_head_size(const struct http_head *head);

// These return the first honeytoken that they find, or NULL.
const struct honeytoken *screen_head(struct honeytokens *tokens, const struct http_head *head);
// The last `size` bytes of a body's buffer.
const struct honeytoken *screen_body(struct honeytokens *tokens, struct honeytoken_scan *scan,
                                     struct evbuffer *body, size_t size);
