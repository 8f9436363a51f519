// SPDX-License-Identifier: BSD-3-Clause
// Stores an HTTP head, and fills it from the fields that a sandbox or a server has sent.
#include "proto/http/head.h"

#include <stdlib.h>
#include <strings.h>

#include "base/limit.h"
#include "base/text.h"

enum {
    TEXT_BLOCK_BYTES = 960, // with its header, small enough for malloc's per-thread cache
    FIRST_FIELDS = 16,
};

// Strings never move, so they are kept in a list of blocks.
struct http_text {
    struct http_text *next;
    size_t used;
    size_t room;
    char bytes[];
};

void http_head_clear(struct http_head *head)
{
    while (head->text) {
        struct http_text *next = head->text->next;

        free(head->text);
        head->text = next;
    }
    free(head->fields);
    *head = (struct http_head){0};
}

char *http_head_keep(struct http_head *head, const void *bytes, size_t size)
{
    struct http_text *text = head->text;

    if (!text || text->room - text->used <= size) {
        size_t room = size < TEXT_BLOCK_BYTES ? TEXT_BLOCK_BYTES : size + 1;

        text = must_resize(NULL, 1, sizeof(*text) + room);
        *text = (struct http_text){.next = head->text, .room = room};
        head->text = text;
    }
    char *copy = text->bytes + text->used;

    if (size > 0)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    text->used += size + 1;
    return copy;
}

void http_head_append(struct http_head *head, struct http_field field)
{
    if (head->field_count == head->field_room) {
        head->field_room = head->field_room ? 2 * head->field_room : FIRST_FIELDS;
        head->fields = must_resize(head->fields, head->field_room, sizeof(field));
    }
    head->fields[head->field_count++] = field;
}

static void append_copy(struct http_head *head, struct http_field field)
{
    field.name = http_head_keep(head, field.name, field.name_size);
    field.value = http_head_keep(head, field.value, field.value_size);
    http_head_append(head, field);
}

static const char *keep_text(struct http_head *head, const char *text)
{
    return text ? http_head_keep(head, text, strlen(text)) : NULL;
}

void http_head_copy(struct http_head *out, const struct http_head *head)
{
    *out = *head;
    out->fields = NULL;
    out->field_count = out->field_room = 0;
    out->text = NULL;
    out->method = keep_text(out, head->method);
    out->target = keep_text(out, head->target);
    out->authority = keep_text(out, head->authority);
    out->phrase = keep_text(out, head->phrase);
    for (size_t i = 0; i < head->field_count; i++)
        append_copy(out, head->fields[i]);
}

void http_head_drop_fields(struct http_head *head)
{
    struct http_head bare = *head, copy;

    bare.field_count = 0;
    http_head_copy(&copy, &bare);
    http_head_clear(head);
    *head = copy;
}

const char *http_head_get(const struct http_head *head, const char *name)
{
    size_t size = strlen(name);

    for (size_t i = 0; i < head->field_count; i++) {
        if (http_field_is(&head->fields[i], name, size))
            return head->fields[i].value;
    }
    return NULL;
}

void http_head_remove(struct http_head *head, const char *name)
{
    size_t size = strlen(name);
    size_t kept = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        if (!http_field_is(&head->fields[i], name, size))
            head->fields[kept++] = head->fields[i];
    }
    head->field_count = kept;
}

static bool put(struct http_head *head, const char *name, const char *value, bool replace)
{
    struct http_field field = {name, value, (uint32_t)strlen(name), (uint32_t)strlen(value)};

    if (!http_is_token(name, field.name_size) || !http_is_value(value, field.value_size) ||
        http_field_kind(name, field.name_size) >= HTTP_FIELD_HOST)
        return false;
    if (replace)
        http_head_remove(head, name);
    append_copy(head, field);
    return true;
}

bool http_head_add(struct http_head *head, const char *name, const char *value)
{
    return put(head, name, value, false);
}

bool http_head_set(struct http_head *head, const char *name, const char *value)
{
    return put(head, name, value, true);
}

// A reply may repeat the same number (RFC 9110, 8.6).
static enum reason take_reply_length(struct http_head *head, const char *value)
{
    for (char *rest = http_head_keep(head, value, strlen(value)); rest;) {
        char *item = strsep(&rest, ",");
        uint64_t length;

        http_trim_end(item);
        if (!number_parse(item + strspn(item, " \t"), INT64_MAX, &length))
            return REASON_HTTP_BAD_LENGTH;
        if (head->has_length && length != head->length)
            return REASON_HTTP_TWO_LENGTHS;
        head->has_length = true;
        head->length = length;
    }
    return REASON_NONE;
}

enum reason http_head_take(struct http_head *head, struct http_field field,
                           enum http_field_kind kind)
{
    switch (kind) {
    case HTTP_FIELD_HOST:
        if (head->authority)
            return REASON_HTTP_BAD_HOST;
        head->authority = field.value;
        return REASON_NONE;
    case HTTP_FIELD_LENGTH:
        if (head->status)
            return take_reply_length(head, field.value);
        if (head->has_length || strchr(field.value, ','))
            return REASON_HTTP_TWO_LENGTHS;
        head->has_length = number_parse(field.value, INT64_MAX, &head->length);
        return head->has_length ? REASON_NONE : REASON_HTTP_BAD_LENGTH;
    case HTTP_FIELD_TE:
        head->accepts_trailers |= http_list_has(field.value, "trailers");
        return REASON_NONE;
    case HTTP_FIELD_EXPECT:
        head->expects_continue |= http_list_has(field.value, "100-continue");
        break;
    case HTTP_FIELD_PLAIN:
        break;
    default:
        return REASON_NONE;
    }
    if (head->field_count >= LIMIT_HTTP_FIELDS)
        return REASON_HTTP_HEAD_TOO_LARGE;
    http_head_append(head, field);
    return REASON_NONE;
}

enum reason http_check_request(const struct http_head *head)
{
    struct http_host host;

    if (!head->method || !http_is_token(head->method, strlen(head->method)))
        return REASON_HTTP_MALFORMED;
    if (strcasecmp(head->method, "CONNECT") == 0)
        return REASON_HTTP_CONNECT;
    if (!head->target || !http_is_target(head->target, strlen(head->target)))
        return REASON_HTTP_MALFORMED;
    if (head->target[0] != '/' &&
        (strcmp(head->target, "*") != 0 || strcmp(head->method, "OPTIONS") != 0))
        return REASON_HTTP_MALFORMED;
    if (!head->authority)
        return head->version == HTTP_1_0 ? REASON_NONE : REASON_HTTP_BAD_HOST;
    return http_host_parse(head->authority, &host) ? REASON_NONE : REASON_HTTP_BAD_HOST;
}

void http_fill_request(struct http_head *head)
{
    if (!head->method)
        head->method = "";
    if (!head->target)
        head->target = "";
    if (!head->authority)
        head->authority = "";
}

bool http_host_parse(const char *authority, struct http_host *out)
{
    bool bracketed = authority[0] == '[';
    const char *host = authority + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + size;
    char text[ADDR_TEXT_SIZE] = "";
    uint64_t port = 0;

    out->name[0] = '\0';
    out->is_address = false;
    out->addr = (struct addr){0};
    out->port = 0;
    if (bracketed && *rest++ != ']')
        return false;
    if (*rest && (*rest != ':' || !number_parse(rest + 1, UINT16_MAX, &port) || port == 0))
        return false;
    out->port = (uint16_t)port;
    if (!bracketed && name_canonical(host, size, out->name))
        return true;
    if (size >= sizeof(text))
        return false;
    memcpy(text, host, size);
    if (bracketed != (strchr(text, ':') != NULL) || !addr_parse(text, &out->addr))
        return false;
    out->is_address = true;
    addr_format(&out->addr, out->name);
    return true;
}
