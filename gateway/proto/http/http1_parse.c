// SPDX-License-Identifier: BSD-3-Clause
// Parses HTTP/1 heads and chunk lines (RFC 9112), a sandbox's or a server's. A request's lines end
// in CRLF and are never folded. A reply may be sloppier, but like a request it must leave no doubt
// about where it ends.
//
// A complete head is copied once, and the copy is cut into terminated strings where it lies.
#include "proto/http/http1_parse.h"

#include <strings.h>

#include "base/cursor.h"
#include "base/limit.h"
#include "base/text.h"
#include "base/util.h"
#include "proto/http/tidy.h"

enum {
    CONNECTION_FIELDS = 8,
    CHUNK_DIGITS = 16,
};

// What a message's hop-by-hop fields said.
struct hop {
    const char *connection[CONNECTION_FIELDS];
    size_t connection_count;
    const char *upgrade;
    bool offers_websocket; // in any Upgrade field
    const char *encoding;
    bool was_tidied; // a reply's framing was sloppy, so its connection is not used again
};

// Takes a line and gives its size without its end. False if none is complete, or with
// `at->failed` if it ends in a bare LF and is not a reply's.
static bool take_line(struct cursor *at, bool of_reply, size_t *size)
{
    const uint8_t *end = at->left > 0 ? memchr(at->at, '\n', at->left) : NULL;

    if (!end)
        return false;
    bool has_cr = end > at->at && end[-1] == '\r';

    if (!has_cr && !of_reply) {
        at->failed = true;
        return false;
    }
    *size = (size_t)(end - at->at) - has_cr;
    return cursor_skip(at, *size + has_cr + 1);
}

// Finds the empty line, and makes *text the head's own copy of everything up to it. If the head is
// refused, that is of the lines so far, so that the caller can still say which request it was.
static enum reason find_head(const void *bytes, size_t size, size_t skip, bool of_reply,
                             struct http_head *out, char **text, size_t *used)
{
    struct cursor at = cursor_of(bytes, size_min(size, LIMIT_HTTP_HEAD_BYTES));
    enum reason reason = REASON_NONE;
    size_t line = 1;
    size_t lines = 0;

    *used = 0;
    *text = NULL;
    cursor_skip(&at, skip);
    const uint8_t *start = at.at;

    while (line > 0 && lines <= LIMIT_HTTP_FIELDS + 1 && take_line(&at, of_reply, &line))
        lines++;
    if (at.failed)
        reason = REASON_HTTP_MALFORMED;
    else if (line > 0 && (size >= LIMIT_HTTP_HEAD_BYTES || lines > LIMIT_HTTP_FIELDS + 1))
        reason = REASON_HTTP_HEAD_TOO_LARGE;
    else if (line > 0)
        return REASON_NONE;
    size_t found = (size_t)(at.at - start);

    *text = http_head_keep(out, start, found);
    if (reason == REASON_NONE && strlen(*text) != found)
        reason = REASON_HTTP_MALFORMED;
    if (reason == REASON_NONE)
        *used = skip + found;
    return reason;
}

// Cuts the next line off. A stray CR stays in it, and fails whichever check comes next.
static char *next_line(char **text)
{
    char *line = *text;
    char *end = strchr(line, '\n');

    if (!end) {
        *text += strlen(line);
        return line;
    }
    *(end > line && end[-1] == '\r' ? end - 1 : end) = '\0';
    *text = end + 1;
    return line;
}

static bool split_field(char *line, struct http_field *out)
{
    char *value = strchr(line, ':');

    if (!value || !http_is_token(line, (size_t)(value - line)))
        return false;
    out->name = line;
    out->name_size = (uint32_t)(value - line);
    *value++ = '\0';
    while (*value == ' ' || *value == '\t')
        value++;
    size_t size = strlen(value);

    while (size > 0 && (value[size - 1] == ' ' || value[size - 1] == '\t'))
        size--;
    value[size] = '\0';
    out->value = value;
    out->value_size = (uint32_t)size;
    return http_is_value(value, size);
}

static enum reason take_field(struct http_head *head, struct hop *hop, struct http_field field)
{
    enum http_field_kind kind = http_field_kind(field.name, field.name_size);

    switch (kind) {
    case HTTP_FIELD_CONNECTION:
        if (hop->connection_count == CONNECTION_FIELDS)
            return REASON_HTTP_HEAD_TOO_LARGE;
        hop->connection[hop->connection_count++] = field.value;
        return REASON_NONE;
    case HTTP_FIELD_UPGRADE:
        hop->upgrade = hop->upgrade ? "several" : field.value;
        hop->offers_websocket |= http_list_has(field.value, "websocket");
        return REASON_NONE;
    case HTTP_FIELD_ENCODING:
        hop->encoding = hop->encoding ? "several" : field.value;
        return REASON_NONE;
    case HTTP_FIELD_HOST:
        return head->status ? REASON_NONE : http_head_take(head, field, kind);
    default:
        return http_head_take(head, field, kind);
    }
}

static bool connection_has(const struct hop *hop, const char *option)
{
    for (size_t i = 0; i < hop->connection_count; i++) {
        if (http_list_has(hop->connection[i], option))
            return true;
    }
    return false;
}

// RFC 9110, 7.6.1. It happens before anybody judges the fields or adds to them.
static void drop_named_fields(struct http_head *head, const struct hop *hop)
{
    size_t kept = 0;

    if (hop->connection_count == 0 ||
        (hop->connection_count == 1 && strcasecmp(hop->connection[0], "keep-alive") == 0))
        return;
    for (size_t i = 0; i < head->field_count; i++) {
        if (!connection_has(hop, head->fields[i].name))
            head->fields[kept++] = head->fields[i];
    }
    head->field_count = kept;
}

static enum reason take_request_field(struct http_head *head, struct hop *hop, char *line)
{
    struct http_field field;

    return split_field(line, &field) ? take_field(head, hop, field) : REASON_HTTP_MALFORMED;
}

static enum http_tidy split_reply_field(char *line, struct http_field *out)
{
    char *name = strsep(&line, ":");

    if (line)
        return http_tidy_field(name, line, out);
    return strchr(name, '\r') ? HTTP_TIDY_REFUSE : HTTP_TIDY_DROP;
}

static enum reason take_reply_field(struct http_head *head, struct hop *hop, char *line)
{
    size_t colon = (size_t)(strchrnul(line, ':') - line);
    struct http_field field;
    enum http_tidy tidy = split_reply_field(line, &field);

    if (tidy != HTTP_TIDY_KEEP)
        return tidy == HTTP_TIDY_DROP ? REASON_NONE : REASON_HTTP_MALFORMED;
    bool has_gap = field.name_size != colon;

    switch (http_field_kind(field.name, field.name_size)) {
    case HTTP_FIELD_LENGTH:
        hop->was_tidied |= has_gap;
        break;
    case HTTP_FIELD_ENCODING:
        // Most clients overlook this field, and take the chunks' sizes for part of the body.
        if (has_gap)
            return REASON_HTTP_BAD_ENCODING;
        if (strcasecmp(field.value, "identity") == 0 ||
            (hop->encoding && strcasecmp(hop->encoding, field.value) == 0)) {
            hop->was_tidied = true;
            return REASON_NONE;
        }
        break;
    default:
        break;
    }
    return take_field(head, hop, field);
}

// Goes on after a fault, so that a refused request still has its Host.
static enum reason parse_fields(char *text, struct http_head *head, struct hop *hop)
{
    enum reason first = REASON_NONE;

    for (char *line = next_line(&text); *line; line = next_line(&text)) {
        enum reason reason =
            head->status ? take_reply_field(head, hop, line) : take_request_field(head, hop, line);

        if (first == REASON_NONE)
            first = reason;
    }
    if (first != REASON_NONE)
        return first;
    for (size_t i = 0; i < hop->connection_count; i++) {
        // Each Connection option is compared with each field, so their size needs a bound.
        if (strlen(hop->connection[i]) > LIMIT_HTTP_FIELDS)
            return REASON_HTTP_HEAD_TOO_LARGE;
    }
    if (hop->encoding && head->has_length)
        return REASON_HTTP_LENGTH_AND_CHUNKED;
    if (hop->encoding && (head->version != HTTP_1_1 || strcasecmp(hop->encoding, "chunked") != 0))
        return REASON_HTTP_BAD_ENCODING;
    head->close = hop->was_tidied || connection_has(hop, "close") ||
                  (head->version == HTTP_1_0 && !connection_has(hop, "keep-alive"));
    drop_named_fields(head, hop);
    return REASON_NONE;
}

static enum reason parse_version(const char *text, struct http_head *head)
{
    if (strcmp(text, "HTTP/1.1") == 0)
        head->version = HTTP_1_1;
    else if (strcmp(text, "HTTP/1.0") == 0)
        head->version = HTTP_1_0;
    else if (strlen(text) == strlen("HTTP/1.1") && strncmp(text, "HTTP/", 5) == 0)
        return REASON_HTTP_VERSION;
    else
        return REASON_HTTP_MALFORMED;
    return REASON_NONE;
}

static enum reason parse_request_line(char *line, struct http_head *head)
{
    if (!http_is_value(line, strlen(line)))
        return REASON_HTTP_MALFORMED;
    head->method = strsep(&line, " ");
    head->target = strsep(&line, " ");
    return line ? parse_version(line, head) : REASON_HTTP_MALFORMED;
}

// RFC 9112 lets a full URL override Host. Since not every server does, they must agree.
static enum reason reduce_url(struct http_head *head)
{
    const char *rest = head->target;

    if (strncasecmp(rest, "http://", strlen("http://")) == 0)
        rest += strlen("http://");
    else if (strncasecmp(rest, "https://", strlen("https://")) == 0)
        rest += strlen("https://");
    else
        return REASON_NONE;
    size_t size = strcspn(rest, "/?");
    const char *authority = http_head_keep(head, rest, size);

    if (head->authority && strcasecmp(head->authority, authority) != 0)
        return REASON_HTTP_BAD_HOST;
    if (head->authority || head->version == HTTP_1_0)
        head->authority = authority;
    rest += size;
    if (*rest != '/') {
        char *target = http_head_keep(head, rest - 1, strlen(rest) + 1);

        target[0] = '/';
        rest = target;
    }
    head->target = rest;
    return REASON_NONE;
}

static bool upgrades_to_websocket(const struct http_head *head, const struct hop *hop)
{
    return hop->upgrade && strcasecmp(hop->upgrade, "websocket") == 0 &&
           connection_has(hop, "upgrade") && head->version == HTTP_1_1;
}

static enum reason parse_request(char *text, struct http_head *head)
{
    struct hop hop = {0};
    enum reason line_fault = parse_request_line(next_line(&text), head);
    enum reason reason = parse_fields(text, head, &hop);

    if (line_fault != REASON_NONE)
        return line_fault;
    if (reason == REASON_NONE)
        reason = reduce_url(head);
    if (reason == REASON_NONE)
        reason = http_check_request(head);
    if (reason != REASON_NONE)
        return reason;
    head->has_body = hop.encoding || head->length > 0;
    // RFC 9110, 7.8: an offer may be ignored. The server never sees one such as h2c or TLS/1.2, so
    // it cannot open a tunnel, and the client goes on in HTTP/1.1.
    if (!hop.offers_websocket)
        return REASON_NONE;
    head->websocket =
        upgrades_to_websocket(head, &hop) && strcmp(head->method, "GET") == 0 && !head->has_body;
    return head->websocket ? REASON_NONE : REASON_HTTP_UPGRADE;
}

// RFC 9112, 2.2: old programs end a body with a CRLF too many.
static size_t stray_line_end(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\r\n", 2) == 0 ? 2 : 0;
}

enum reason http1_parse_request(const void *bytes, size_t size, struct http_head *out, size_t *used)
{
    char *text;
    enum reason reason =
        find_head(bytes, size, stray_line_end(bytes, size), false, out, &text, used);

    if (!text)
        return REASON_NONE;
    enum reason parsed = parse_request(text, out);

    http_fill_request(out);
    return reason != REASON_NONE ? reason : parsed;
}

static enum reason parse_status_line(char *line, struct http_head *head)
{
    const char *version = strsep(&line, " ");
    enum reason reason = parse_version(version, head);
    uint64_t status;

    // RFC 9110, 2.5: a higher minor version is read as the highest that is known.
    if (reason == REASON_HTTP_VERSION && strncmp(version, "HTTP/1.", strlen("HTTP/1.")) == 0)
        head->version = HTTP_1_1;
    else if (reason != REASON_NONE)
        return reason;
    if (!line || strchr(line, '\r'))
        return REASON_HTTP_MALFORMED;
    line += strspn(line, " ");
    const char *code = strsep(&line, " \t");

    if (strlen(code) != 3 || !number_parse(code, 999, &status) || status < 100)
        return REASON_HTTP_MALFORMED;
    head->status = (unsigned)status;
    head->phrase = line && http_is_value(line, strlen(line)) ? line : "";
    return REASON_NONE;
}

static bool may_be_reply(const char *bytes, size_t size)
{
    return size == 0 || (size == 1 && bytes[0] == '\r') ||
           memcmp(bytes, "HTTP/", size_min(size, strlen("HTTP/"))) == 0;
}

enum reason http1_parse_response(const void *bytes, size_t size, bool to_head_request,
                                 struct http_head *out, bool *chunked, size_t *used)
{
    struct hop hop = {0};
    size_t skip = stray_line_end(bytes, size);
    char *text;
    enum reason reason = find_head(bytes, size, skip, true, out, &text, used);

    *chunked = false;
    // A server of another protocol may send a banner and then wait.
    if (size > 0 && !may_be_reply((const char *)bytes + skip, size - skip))
        return REASON_HTTP_MALFORMED;
    if (!text || reason != REASON_NONE)
        return reason;
    reason = parse_status_line(next_line(&text), out);
    http_tidy_folds(text);
    if (reason == REASON_NONE)
        reason = parse_fields(text, out, &hop);
    if (reason != REASON_NONE)
        return reason;
    if (out->status == 101) {
        out->websocket = upgrades_to_websocket(out, &hop);
        if (!out->websocket)
            return REASON_HTTP_UNASKED_SWITCH;
    }
    out->has_body = !to_head_request && http_status_has_body(out->status) &&
                    (!out->has_length || out->length > 0);
    *chunked = out->has_body && hop.encoding;
    out->close |= out->has_body && !out->has_length && !*chunked;
    return REASON_NONE;
}

enum reason http1_parse_trailers(const void *bytes, size_t size, struct http_head *out,
                                 size_t *used)
{
    struct http_field field;
    char *text;
    enum reason reason = find_head(bytes, size, 0, false, out, &text, used);

    if (!text || reason != REASON_NONE)
        return reason;
    for (char *line = next_line(&text); *line; line = next_line(&text)) {
        // A server that merged these into the head would see another message than we did.
        if (!split_field(line, &field) ||
            http_field_kind(field.name, field.name_size) != HTTP_FIELD_PLAIN)
            return REASON_HTTP_MALFORMED;
        http_head_append(out, field);
    }
    return REASON_NONE;
}

enum reason http1_parse_reply_trailers(const void *bytes, size_t size, struct http_head *out,
                                       size_t *used)
{
    struct http_field field;
    char *text;
    enum reason reason = find_head(bytes, size, 0, true, out, &text, used);

    if (!text || reason != REASON_NONE)
        return reason;
    http_tidy_folds(text);
    for (char *line = next_line(&text); *line; line = next_line(&text)) {
        enum http_tidy tidy = split_reply_field(line, &field);

        if (tidy == HTTP_TIDY_REFUSE)
            return REASON_HTTP_MALFORMED;
        if (tidy == HTTP_TIDY_KEEP &&
            http_field_kind(field.name, field.name_size) == HTTP_FIELD_PLAIN)
            http_head_append(out, field);
    }
    return REASON_NONE;
}

static enum reason parse_chunk(const void *bytes, size_t size, bool of_reply, uint64_t *chunk_size,
                               size_t *used)
{
    struct cursor at = cursor_of(bytes, size_min(size, LIMIT_HTTP_CHUNK_LINE_BYTES));
    size_t length;
    size_t digits = 0;

    *used = 0;
    *chunk_size = 0;
    if (!take_line(&at, of_reply, &length))
        return at.failed || size >= LIMIT_HTTP_CHUNK_LINE_BYTES ? REASON_HTTP_BAD_CHUNK
                                                                : REASON_NONE;
    struct cursor line = cursor_of(bytes, length);

    for (; line.left > 0 && hex_digit(line.at[0]) >= 0; digits++)
        *chunk_size = *chunk_size << 4 | (uint64_t)hex_digit(cursor_u8(&line));
    // Some servers pad the size with spaces.
    while (line.left > 0 && (line.at[0] == ' ' || line.at[0] == '\t'))
        cursor_skip(&line, 1);
    if (digits == 0 || digits > CHUNK_DIGITS || *chunk_size > INT64_MAX ||
        (line.left > 0 && line.at[0] != ';') || !http_is_value((const char *)line.at, line.left))
        return REASON_HTTP_BAD_CHUNK;
    size_t taken = (size_t)(at.at - (const uint8_t *)bytes);

    // Clients disagree on whether a bare LF ends an extension.
    if (line.left > 0 && taken == length + 1)
        return REASON_HTTP_BAD_CHUNK;
    *used = taken;
    return REASON_NONE;
}

enum reason http1_parse_chunk(const void *bytes, size_t size, uint64_t *chunk_size, size_t *used)
{
    return parse_chunk(bytes, size, false, chunk_size, used);
}

enum reason http1_parse_reply_chunk(const void *bytes, size_t size, uint64_t *chunk_size,
                                    size_t *used)
{
    return parse_chunk(bytes, size, true, chunk_size, used);
}
