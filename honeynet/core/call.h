// SPDX-License-Identifier: BSD-3-Clause
// One HTTP request to a decoy, and its reply. It does no I/O: a decoy sees a whole request.
#pragma once

#include "honeynet/core/flow.h"

#define TYPE_JSON "application/json"
#define TYPE_TEXT "text/plain"
#define TYPE_HTML "text/html"
#define TYPE_BYTES "application/octet-stream"

enum tunnel_state {
    TUNNEL_WAITS, // for input
    TUNNEL_HAS_MORE,
    TUNNEL_ENDED,
};

// A decoy's end of a WebSocket. A step does a little work on the frames in each direction.
struct call_tunnel {
    enum tunnel_state (*step)(struct call_tunnel *tunnel, struct evbuffer *in,
                              struct evbuffer *out);
    void (*destroy)(struct call_tunnel *tunnel);
};

struct call {
    struct decoy_flow *flow;
    const struct http_head *request;
    const struct http_head *trailers; // or NULL
    const char *method;               // a HEAD appears as GET
    bool is_head;
    const char *host;  // canonical, with no port
    const char *path;  // decoded
    const char *query; // as sent, without the question mark
    struct upload *body;

    struct http_head reply;
    struct evbuffer *reply_body;
    bool is_lent;        // the body is part of a mapped file, and takes no memory
    const char *missing; // why an archive could not answer, or NULL

    struct call_tunnel *tunnel; // set by a decoy, with a 101; the call owns it

    json_t *backend; // set by a decoy: whom to ask for a reply in place of the decoys' (io/fetch.h)
    const char *backend_faked;

    const char *summary, *service, *faked, *published, *user, *password;
    struct honeytoken_scan scan;
    bool token_seen;
    json_t *json;
    char **owned;
    size_t owned_count;
};

struct web_decoy {
    const char *name;
    // Answers a request of its own shape; false, having changed nothing, for any other.
    bool (*serve)(struct call *call);
};

// The request must outlive the call.
struct call *call_new(struct decoy_flow *flow, const struct http_head *request);
void call_free(struct call *call);
void call_add_body(struct call *call, const void *bytes, size_t size);
void call_add_trailers(struct call *call, const struct http_head *trailers); // accepts NULL
// Once the body is complete: offers it to each decoy until one answers, and records it. The last of
// `decoys` must take anything.
void call_answer(struct call *call, const struct web_decoy *const *decoys);
// Its two halves, between which a backend's reply may replace the decoys'. That takes the body.
void call_offer(struct call *call, const struct web_decoy *const *decoys);
void call_replace_reply(struct call *call, const struct http_head *reply, struct evbuffer *body);
void call_complete(struct call *call);
// Forgets the reply, and what it would have faked.
void call_drop_reply(struct call *call);
// In place of call_answer(): records why no decoy answers. With status 0 no reply is sent.
void call_fail(struct call *call, unsigned status, const char *detail);

// For decoys. Every string that these return lives as long as the call.
bool call_is(const struct call *call, const char *method);
bool call_writes(const struct call *call); // POST, PUT or PATCH
bool call_to_metadata(const struct call *call);
const char *call_header(const struct call *call, const char *name); // "" if absent
const char *call_parameter(struct call *call, const char *name);    // query or form; or NULL
const json_t *call_json(struct call *call);                         // the body, or NULL
const char *call_origin(struct call *call);                         // "https://host:port"
const char *call_escape(struct call *call, const char *text);       // for HTML and XML
const char *call_date(struct call *call, time_t when, const char *format);
char *call_own(struct call *call, char *text); // frees it with the call
// As decoy_flow_print().
char *call_format(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
void call_print(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3); // adds to the reply

// These return true, so that a decoy can write `return call_reply(...)`. `type` may be NULL.
bool call_status(struct call *call, unsigned status, const char *type);
bool call_reply(struct call *call, unsigned status, const char *type, const char *format, ...)
    PRINTF_LIKE(4, 5);
bool call_reply_bytes(struct call *call, const char *type, const void *bytes, size_t size);
bool call_reply_json(struct call *call, unsigned status, json_t *value); // takes it
bool call_error_page(struct call *call, unsigned status);                // a web server's own
void call_set(struct call *call, const char *name, const char *value);   // a header of the reply

// Says what the client now believes, in decoy.faked.
void call_faked(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
// Stores the body and raises `publish`; and remembers it, for the sandbox to read back.
void call_publish(struct call *call, const char *name);
// call_publish() for a PUT or a form with parts, and says whether it was one. A plain POST is as
// often a question as a publication.
bool call_publish_file(struct call *call);
void call_store(struct call *call, const char *space, const char *key);
