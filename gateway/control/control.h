// SPDX-License-Identifier: BSD-3-Clause
// What all of the control process shares. It is one event loop on one thread; work that blocks goes
// to control/background.h. It is privileged, so it parses no traffic.
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/limit.h"
#include "control/config.h"

struct control {
    struct event_base *base;
    struct config *config; // replaced on a reload
    char *state;           // the state folder's absolute path; also the working directory
    char *ca_folder;       // `state`, unless another was given
    char *config_path;     // or NULL
    bool temporary;        // nothing outlives this process
    bool single_user;      // in a user namespace that has no other user to become
    bool stopping;
};

extern struct control control;

// An error with the HTTP status that the API gives it.
struct fault {
    int status;
    struct error error;
};

// Returns false.
bool refuse(struct fault *fault, int status, const char *format, ...) PRINTF_LIKE(3, 4);

// Where the outcome of an operation goes, exactly once. The zero value discards it.
struct reply {
    void (*send)(void *context, int status, json_t *body); // takes body
    void *context;
};

void reply_send(struct reply reply, int status, json_t *body);
void reply_fail(struct reply reply, int status, const char *format, ...) PRINTF_LIKE(3, 4);
void reply_fault(struct reply reply, const struct fault *fault);

// (Re)starts a timer, in microseconds.
void timer_start(struct event *timer, uint64_t delay);
// Frees *event unless it is NULL, and sets it to NULL.
void event_drop(struct event **event);

// Members of an object, which may be NULL: NULL, 0 and false when missing.
const char *text_of(const json_t *object, const char *key);
uint64_t number_of(const json_t *object, const char *key);
bool flag_of(const json_t *object, const char *key);

// Strings that never fail: bytes that are not UTF-8 are escaped.
json_t *json_text(const char *text);
json_t *json_hex(const void *bytes, size_t size);

// The files of the state folder are JSON objects with "v": 1. Saving takes `object`, and does not
// wait for the disk. Loading gives NULL with errno ENOENT for a file that is not there.
bool state_save(const char *path, json_t *object, struct error *error);
json_t *state_load(const char *path, struct error *error);
// Calls `visit` with the name of each NAME.json in a folder, in order, without the ending.
void state_each(const char *folder, void (*visit)(const char *name));

// The uid and gid of the gateway's nth unprivileged user, or 0 if it has none to become.
uid_t control_spare_user(unsigned n);
