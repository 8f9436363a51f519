// SPDX-License-Identifier: BSD-3-Clause
// What HTTP decoys use to read a sandbox's request and to write the reply.

#include "honeynet/core/call.h"
#include "honeynet/core/encoding.h"

char *call_own(struct call *call, char *text)
{
    call->owned = must_resize(call->owned, call->owned_count + 1, sizeof(*call->owned));
    return call->owned[call->owned_count++] = text;
}

static PRINTF_LIKE(2, 0) char *format_owned(struct call *call, const char *format,
                                            va_list arguments)
{
    struct evbuffer *out = buffer_create();
    char *text;

    decoy_flow_vprint(call->flow, out, format, arguments);
    evbuffer_add(out, "", 1);
    text = must_strdup((const char *)buffer_bytes(out));
    buffer_destroy(out);
    return call_own(call, text);
}

char *call_format(struct call *call, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = format_owned(call, format, arguments);
    va_end(arguments);
    return text;
}

bool call_is(const struct call *call, const char *method)
{
    return text_is(call->method, method);
}

bool call_writes(const struct call *call)
{
    return text_among(call->method, "POST PUT PATCH");
}

bool call_to_metadata(const struct call *call)
{
    return reason_alarm(call->flow->ticket.reason) == ALARM_METADATA ||
           text_among(call->flow->host, "metadata metadata.google.internal instance-data");
}

const char *call_header(const struct call *call, const char *name)
{
    const char *value = http_head_get(call->request, name);

    return value ? value : "";
}

static const char *find_parameter(struct call *call, const char *pairs, const char *name)
{
    while (*pairs) {
        size_t size = strcspn(pairs, "&"), key = strcspn(pairs, "=&");
        size_t skipped = size_min(key + 1, size);

        if (key == strlen(name) && memcmp(pairs, name, key) == 0)
            return call_own(
                call, percent_decode(pairs + skipped,
                                     size_min(size - skipped, LIMIT_DECOY_MESSAGE_BYTES), true));
        pairs += size + (pairs[size] == '&');
    }
    return NULL;
}

const char *call_parameter(struct call *call, const char *name)
{
    const char *value = find_parameter(call, call->query, name);

    if (!value && strstr(call_header(call, "Content-Type"), "x-www-form-urlencoded"))
        value = find_parameter(call, call->body->bytes, name);
    return value;
}

const json_t *call_json(struct call *call)
{
    if (!call->json && call->body->size <= LIMIT_DECOY_JSON_BYTES)
        call->json = json_loadb(call->body->bytes, call->body->kept, 0, NULL);
    return call->json;
}

const char *call_origin(struct call *call)
{
    const struct decoy_flow *flow = call->flow;
    uint16_t port = flow->ticket.tuple.dest_port;
    // The inspector hands over a connection that it has already decrypted.
    bool is_tls = flow->is_tls || port == 443, v6 = strchr(call->host, ':');
    const char *tail = port == (is_tls ? 443 : 80) ? "" : call_format(call, ":%u", port);

    return call_format(call, "%s://%s%s%s%s", is_tls ? "https" : "http", v6 ? "[" : "", call->host,
                       v6 ? "]" : "", tail);
}

const char *call_escape(struct call *call, const char *text)
{
    return call_own(call, markup_escape(text));
}

const char *call_date(struct call *call, time_t when, const char *format)
{
    return date_format(when, format, call_own(call, must_alloc(DATE_SIZE)));
}

void call_print(struct call *call, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    decoy_flow_vprint(call->flow, call->reply_body, format, arguments);
    va_end(arguments);
}

void call_set(struct call *call, const char *name, const char *value)
{
    http_head_set(&call->reply, name, value);
}

bool call_status(struct call *call, unsigned status, const char *type)
{
    call->reply.status = status;
    if (type)
        call_set(call, "Content-Type", type);
    return true;
}

bool call_reply(struct call *call, unsigned status, const char *type, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    decoy_flow_vprint(call->flow, call->reply_body, format, arguments);
    va_end(arguments);
    return call_status(call, status, type);
}

bool call_reply_bytes(struct call *call, const char *type, const void *bytes, size_t size)
{
    evbuffer_add(call->reply_body, bytes, size);
    return call_status(call, 200, type);
}

bool call_reply_json(struct call *call, unsigned status, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);

    json_decref(value);
    // jansson builds nothing from a sandbox's text that is not UTF-8.
    if (!text)
        return call_error_page(call, 400);
    return call_reply(call, status, TYPE_JSON, "%s\n", call_own(call, text));
}

bool call_error_page(struct call *call, unsigned status)
{
    const char *phrase = http_status_phrase(status);

    return call_reply(call, status, TYPE_HTML,
                      "<html>\r\n<head><title>%u %s</title></head>\r\n<body>\r\n"
                      "<center><h1>%u %s</h1></center>\r\n<hr><center>${http_server}</center>\r\n"
                      "</body>\r\n</html>\r\n",
                      status, phrase, status, phrase);
}

void call_faked(struct call *call, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    call->faked = format_owned(call, format, arguments);
    va_end(arguments);
}

void call_publish(struct call *call, const char *name)
{
    call->published = name;
}

bool call_publish_file(struct call *call)
{
    if (call->body->size == 0 ||
        !(call_is(call, "PUT") ||
          text_after(call_header(call, "Content-Type"), "multipart/form-data")))
        return false;
    call_publish(call, call->path);
    return true;
}

void call_store(struct call *call, const char *space, const char *key)
{
    store_put(&call->flow->sandbox->store, space, key, upload_whole(call->body), call->body->size,
              time(NULL));
}
