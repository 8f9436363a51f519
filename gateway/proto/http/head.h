// SPDX-License-Identifier: BSD-3-Clause
// The head of a request or a response, or a set of trailers, in one form for every HTTP version.
//
// Whatever says how a message is framed or concerns one hop is never among the fields: Host,
// Content-Length, Transfer-Encoding, Connection and what it names, Keep-Alive, TE, Upgrade,
// Proxy-Connection, Proxy-Authorization. The members stand for them, and sessions write them anew.
// No string from a parser holds NUL, CR or LF.
#pragma once

#include <strings.h>

#include "base/addr.h"
#include "base/name.h"
#include "base/reason.h"
#include "proto/http/syntax.h"

enum http_version {
    HTTP_1_0 = 10,
    HTTP_1_1 = 11,
    HTTP_2 = 20,
};

struct http_field {
    const char *name; // in the sender's case
    const char *value;
    uint32_t name_size;
    uint32_t value_size;
};

static inline bool http_field_is(const struct http_field *field, const char *name, size_t size)
{
    return field->name_size == size && strncasecmp(field->name, name, size) == 0;
}

// Zeroes are an empty head with no body. The strings of a head that you build may be your own.
struct http_head {
    enum http_version version; // as received; ignored when sending

    const char *method;
    const char *target;    // "/path?query" exactly as sent, or "*". A full URL is cut down to this
    const char *authority; // Host or :authority as sent; "" for HTTP/1.0 without one

    unsigned status;
    const char *phrase; // NULL for the usual one

    bool has_body;   // bytes or trailers may follow
    bool has_length; // without it a body is chunked, or ends with its stream or connection
    uint64_t length; // for HEAD and 304, of the body that is not sent

    bool websocket;        // a request for that upgrade, or the 101 that grants it
    bool accepts_trailers; // TE: trailers
    bool expects_continue; // Expect: 100-continue, which stays among the fields too
    bool close; // HTTP/1: the connection ends after this; as received, ignored when sending

    struct http_field *fields;
    size_t field_count;

    size_t field_room;
    struct http_text *text;
};

// Frees what the head owns, and leaves it empty.
void http_head_clear(struct http_head *head);

// `out` is overwritten, and owns all of its strings.
void http_head_copy(struct http_head *out, const struct http_head *head);

// Frees the fields and their strings, and keeps the rest.
void http_head_drop_fields(struct http_head *head);

// The first field of that name, in any case, or NULL.
const char *http_head_get(const struct http_head *head, const char *name);

// Both copy their strings. They return false, and change nothing, for a name that is no token or
// is one of those listed above, or a value with a control character. Setting replaces all others.
bool http_head_add(struct http_head *head, const char *name, const char *value);
bool http_head_set(struct http_head *head, const char *name, const char *value);
void http_head_remove(struct http_head *head, const char *name);

// Gives standard names the capitals that they have in HTTP/1, such as Content-Type.
void http_head_capitalize(struct http_head *head);

// A terminated copy that lives until the head is cleared.
char *http_head_keep(struct http_head *head, const void *bytes, size_t size);

struct http_host {
    char name[NAME_SIZE]; // canonical; or the address in its standard form, without brackets
    bool is_address;
    struct addr addr;
    uint16_t port; // 0 if none is given
};

// False unless it is a well-formed name or address, with an optional port.
bool http_host_parse(const char *authority, struct http_host *out);

const char *http_status_phrase(unsigned status);          // "" if unknown
const char *http_version_name(enum http_version version); // "HTTP/1.1"

// The status with which to answer a request that a session refused: 400, 431, 501 and so on.
unsigned http_refusal_status(enum reason reason);

// ---- For the parsers of both versions ----

// Adds a checked field whose strings outlive the head, or are its own.
void http_head_append(struct http_head *head, struct http_field field);

// Takes a field off the wire, with terminated strings that the head owns. It is added, or becomes
// a member, or if it is for this hop alone is dropped.
enum reason http_head_take(struct http_head *head, struct http_field field,
                           enum http_field_kind kind);

// Checks the method, target and authority of a request whose fields have all been taken.
enum reason http_check_request(const struct http_head *head);

// Gives "" to whatever a refused request lacks.
void http_fill_request(struct http_head *head);
