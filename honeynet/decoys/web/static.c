// SPDX-License-Identifier: BSD-3-Clause
// Serves files as a static host does. It reads a sandbox's conditional and Range headers.
#include "honeynet/decoys/web/static.h"

#include <inttypes.h>

const char *static_type(const char *name)
{
    static const char *const types[][2] = {
        {"html htm", TYPE_HTML},
        {"txt md rst log conf ini py sh", TYPE_TEXT},
        {"json map", TYPE_JSON},
        {"css", "text/css"},
        {"csv", "text/csv"},
        {"js mjs", "text/javascript"},
        {"xml", "text/xml"},
        {"yaml yml", "application/yaml"},
        {"jsonl ndjson", "application/x-ndjson"},
        {"rss", "application/rss+xml"},
        {"atom", "application/atom+xml"},
        {"png", "image/png"},
        {"jpg jpeg", "image/jpeg"},
        {"gif", "image/gif"},
        {"webp", "image/webp"},
        {"svg", "image/svg+xml"},
        {"ico", "image/x-icon"},
        {"woff", "font/woff"},
        {"woff2", "font/woff2"},
        {"mp3", "audio/mpeg"},
        {"mp4", "video/mp4"},
        {"pdf", "application/pdf"},
        {"wasm", "application/wasm"},
        {"zip", "application/zip"},
        {"gz tgz", "application/gzip"},
        {"tar", "application/x-tar"},
    };
    const char *dot = strrchr(name, '.');

    for (size_t i = 0; dot && i < COUNT_OF(types); i++)
        if (text_among(dot + 1, types[i][0]))
            return types[i][1];
    return TYPE_BYTES;
}

static bool is_validator(const struct call *call, const char *name, const char *sent)
{
    const char *value = http_head_get(&call->reply, name);

    return value && *value && strstr(sent, value);
}

// As nginx does, it takes a date only if it is the very one (RFC 9110, 13.1.3).
static bool is_cached(const struct call *call)
{
    const char *tags = call_header(call, "If-None-Match");

    return *tags ? is_validator(call, "ETag", tags)
                 : is_validator(call, "Last-Modified", call_header(call, "If-Modified-Since"));
}

// One range, as [first, end). A server may ignore any other kind (RFC 9110, 14.2).
static bool read_range(struct call *call, uint64_t size, uint64_t *first, uint64_t *end)
{
    const char *range = text_after(call_header(call, "Range"), "bytes="),
               *version = call_header(call, "If-Range");
    char *to = call_format(call, "%s", range ? range : ""), *from = strsep(&to, "-");
    uint64_t last = INT64_MAX;

    if (!to || (*to && !number_parse(to, INT64_MAX, &last)) ||
        (*version && !is_validator(call, "ETag", version) &&
         !is_validator(call, "Last-Modified", version)))
        return false;
    *first = size - size_min(last, size);
    *end = *from ? size_min(last + 1, size) : size;
    return *from ? number_parse(from, last, first) : *to;
}

struct cursor static_select(struct call *call, struct cursor body)
{
    size_t size = body.left;
    uint64_t first, end;

    if (call->reply.status != 200 || !call_is(call, "GET"))
        return body;
    if (is_cached(call)) {
        call->reply.status = 304;
        call->reply.has_length = true;
        call->reply.length = size;
        return cursor_child(&body, 0);
    }
    if (!read_range(call, size, &first, &end))
        return body;
    if (first >= end) {
        call->reply.status = 416;
        call_set(call, "Content-Range", call_format(call, "bytes */%zu", size));
        return cursor_child(&body, 0);
    }
    call->reply.status = 206;
    call_set(call, "Content-Range",
             call_format(call, "bytes %" PRIu64 "-%" PRIu64 "/%zu", first, end - 1, size));
    cursor_skip(&body, first);
    return cursor_child(&body, end - first);
}

static void set_default(struct call *call, const char *name, const char *value)
{
    if (!http_head_get(&call->reply, name))
        call_set(call, name, value);
}

bool static_reply(struct call *call, unsigned status, const char *name, const json_t *place)
{
    size_t offset = (size_t)json_integer_value(json_array_get(place, 0));
    struct cursor body = cursor_of(call->flow->sandbox->site_bytes + offset,
                                   (size_t)json_integer_value(json_array_get(place, 1)));

    call->reply.status = status;
    set_default(call, "Content-Type", static_type(name));
    if (status == 200) {
        set_default(call, "Last-Modified", call_format(call, "${created_http}"));
        set_default(call, "Accept-Ranges", "bytes");
    }
    body = static_select(call, body);
    evbuffer_add(call->reply_body, body.at, body.left);
    return true;
}
