// SPDX-License-Identifier: BSD-3-Clause
// The command line's side of the control API (docs/openapi.json). Every call blocks, makes its own
// connection to `state`, and never raises SIGPIPE. That is a state folder, or command_url().
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/json.h"

// Whether a gateway is listening there.
bool client_reachable(const char *state);

// Loads the files for remote gateways. Only the first call does it, or asks for a passphrase.
bool client_prepare_tls(struct error *error);

// Sends `body`, which may be NULL and is consumed. Returns a 2xx reply's JSON, or NULL with the
// server's message. If given, *status is the HTTP status, or 0 when no reply came.
json_t *client_call(const char *state, const char *method, const char *path, json_t *body,
                    int *status, struct error *error);

// The same for a reply that is not JSON. Returns a blocking, close-on-exec socket from which the
// body can be read, unframed, until it ends; or -1.
int client_open(const char *state, const char *method, const char *path, json_t *body, int *status,
                struct error *error);

// The PEM text that sandboxes must trust, to free; or NULL.
char *client_ca(const char *state, struct error *error);

// "/v1/sandboxes/NAME" and then `rest`, with the name escaped. The caller frees it.
char *client_sandbox_path(const char *name, const char *rest);

// Sets "policy" and "policy_path" in a request from a file. A NULL path sets nothing.
bool client_add_policy(json_t *request, const char *path, struct error *error);

// Adds KEY=VALUE to the request's "labels".
bool client_add_label(json_t *request, const char *pair, struct error *error);

// Prints a failed call's message, and returns the command's exit status.
int client_failure(int status, const struct error *error);

// Prints one line of JSON.
void client_print(const json_t *json);

// For commands: client_call() on a route of one sandbox, at the command's gateway. Reports a
// failure, and returns the exit status. *reply is NULL after a failure.
int client_ask(const char *method, const char *name, const char *rest, json_t *body,
               json_t **reply);

// The same for a GET whose body is copied to `file`, or to standard output if that is NULL. If
// given, *lines grows by the number of lines copied.
int client_download(const char *name, const char *rest, const char *file, uint64_t *lines);
// The copying alone, from what client_open() gave. On failure errno says why.
bool client_copy(int from, int to, uint64_t *lines);
