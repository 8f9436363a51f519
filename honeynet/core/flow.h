// SPDX-License-Identifier: BSD-3-Clause
// One flow to a decoy: whose it is, what its world says, and how what happens in it is recorded.
#pragma once

#include <stdarg.h>

#include "base/ipc/ticket.h"
#include "honeynet/core/host.h"
#include "honeynet/core/upload.h"
#include "honeynet/core/wire.h"
#include "proto/warc/recording.h"

#define OWN_HOST "localhost 127.0.0.1 ::1" // what a forward calls the host that it goes through

struct decoy_flow {
    struct decoy_sandbox *sandbox;
    struct ticket ticket;
    char host[NAME_SIZE]; // the name that was dialled, or else the address
    struct host machine;  // made on first use, by decoy_flow_host()
    char sni[NAME_SIZE];
    bool is_tls;
    const char *service;   // decoy.service
    const char *app_proto; // or NULL
    size_t event_count;    // a connection that ends with none is recorded as empty
};

// One `decoy` event. Everything but the action is optional.
struct decoy_event {
    const char *action;     // such as "request", "login" or "command": see docs/events.md
    const char *request;    // what the client asked, in a line
    const char *response;   // what it was told, in a line
    const char *faked;      // if it was told that something worked: what it now believes
    const char *detail;     // the cause of an error
    const int *exit_status; // of a shell's command line
    bool failed;            // a command that was answered with an error
    bool is_forward;        // so it counts towards a scan
    enum reason reason;     // if it has one of its own, and is no follow-up of the ticket's
    const char *user, *password;
    const void *input; // the first bytes of its data
    size_t input_size;
    uint64_t bytes;  // the size of all of it
    uint64_t unread; // see decoy_flow_log_unread()
    const struct http_head *http;
    unsigned status;
    struct recording *recording; // stored if the event is written
    // Stores it and raises `publish`. The name is the sandbox's, and is only recorded.
    const struct upload *upload;
    const char *upload_name;
};

// The event for an upload, whose name is also its request. `faked` may be NULL.
struct decoy_event upload_event(const struct upload *upload, const char *name, const char *faked);

void decoy_flow_begin(struct decoy_flow *flow, struct decoy_sandbox *sandbox,
                      const struct ticket *ticket);
// Begins the flow that `from`'s host would open to a name or an address. False if nothing is there.
// `floor` is where that stands against the floor, as site_floor() says it.
bool decoy_flow_onward(struct decoy_flow *flow, const struct decoy_flow *from, const char *host,
                       uint16_t port, enum reason floor);
void decoy_flow_log(struct decoy_flow *flow, const struct decoy_event *event);
// Records, if `size` is not 0, that so many bytes came but were not looked at. Control takes that
// for a loss of records.
void decoy_flow_log_unread(struct decoy_flow *flow, uint64_t size, const char *why);

// Raises `honeytoken` if the bytes hold one, and says whether they did. `scan` may be NULL; so may
// `context`, which says what the client was doing.
bool decoy_flow_scan(struct decoy_flow *flow, struct honeytoken_scan *scan, const void *bytes,
                     size_t size, const struct decoy_event *context);
// The same for the result of another kind of scan, which may be NULL.
bool decoy_flow_raise_honeytoken(struct decoy_flow *flow, const struct honeytoken *token,
                                 const struct decoy_event *context);

// The machine that the flow goes to.
const struct host *decoy_flow_host(struct decoy_flow *flow);

// A fact of that machine (core/host.c) or of the world (core/world.c).
const char *decoy_flow_fact(struct decoy_flow *flow, const char *name);

// As printf(), after each ${name} in the format is replaced by that fact. Arguments stay as they
// are, so a sandbox's text is never expanded.
void decoy_flow_print(struct decoy_flow *flow, struct evbuffer *out, const char *format, ...)
    PRINTF_LIKE(3, 4);
void decoy_flow_vprint(struct decoy_flow *flow, struct evbuffer *out, const char *format,
                       va_list arguments) PRINTF_LIKE(3, 0);

// The same replacement alone, for our own text out of a table. Returns a string to free.
char *decoy_flow_expand(struct decoy_flow *flow, const char *text);

// Writes `length` random characters and a terminator, as the id of a request, say. Returns out.
char *random_id(const char *alphabet, char *out, size_t length);

enum {
    UUID_SIZE = 37
};

char *random_uuid(char out[UUID_SIZE]);
