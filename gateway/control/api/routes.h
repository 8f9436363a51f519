// SPDX-License-Identifier: BSD-3-Clause
// The API's routes (docs/openapi.json), and the handlers that have files of their own.
#pragma once

#include "control/api/server.h"
#include "control/sandboxes/sandbox.h"

// What a handler gets, checked against its route. Only `call` outlasts the handler.
struct request_view {
    struct api_call *call;
    struct reply reply;      // answers the call with JSON
    const char *name;        // from the path, or NULL
    struct sandbox *sandbox; // live, if the route needs one
    const char *query;       // or NULL
    json_t *body;            // an object, perhaps empty
    // For a route that takes a policy: the one in the body, or else NULL and what is wrong with it.
    struct loaded_policy *loaded;
    struct fault policy_fault;
};

typedef void api_handler(const struct request_view *request);

void api_route(struct api_call *call);

api_handler api_status, api_ready, api_metrics, api_openapi, api_ca, api_receipt_key, api_events;
api_handler api_list, api_get, api_attach, api_join, api_detach, api_set_policy;
api_handler api_halt, api_halt_all, api_release, api_alarm;
api_handler api_verify, api_capture, api_connect, api_runs, api_export, api_warc, api_receipt;

// Asks the fast path for its counters, and logs them if they have changed.
void metrics_log_stats(void);
