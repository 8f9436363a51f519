// SPDX-License-Identifier: BSD-3-Clause
// One HTTP request to a backend, on a connection of its own, and the whole reply.
#pragma once

#include "honeynet/io/connection.h"

struct fetch;

// The reply and its body are the callee's to change or empty. Both are NULL after a failure.
typedef void fetch_done(void *context, struct http_head *reply, struct evbuffer *body,
                        const char *failure);

// `ask` is as for backend_connect(), with the "seconds" that all of it may take. With "queued", it
// is one of LIMIT_RESPONDER_REQUESTS at a time for its sandbox. The head is copied, and the body
// must outlive the fetch. The callback comes from the loop, and ends the fetch.
struct fetch *fetch_start(struct connection *connection, json_t *ask, const struct http_head *head,
                          const char *body, size_t size, fetch_done *done, void *context);
void fetch_cancel(struct fetch *fetch); // accepts NULL
