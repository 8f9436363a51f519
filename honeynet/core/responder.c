// SPDX-License-Identifier: BSD-3-Clause
// Writes and reads the gateway's own headers in a responder's messages. A sandbox wrote the others.
#include "honeynet/core/responder.h"

#include <ctype.h>
#include <stdio.h>

#include "honeynet/core/scenario.h"

#define PREFIX "Sallyport"

json_t *responder_for(const struct decoy_flow *flow)
{
    const json_t *entry = scenario_find(flow->sandbox->scenario, "responders", flow->host,
                                        flow->ticket.tuple.dest_port);

    return entry ? json_pack("{sssOsOsb}", "kind", "responder", "socket",
                             json_object_get(entry, "socket"), "seconds",
                             json_object_get(entry, "timeout_seconds"), "queued", true)
                 : NULL;
}

// Any punctuation counts as the hyphen, since CGI and WSGI turn several kinds into one.
static void remove_own_fields(struct http_head *head)
{
    for (size_t i = 0; i < head->field_count;) {
        const struct http_field *field = &head->fields[i];

        if (bytes_start(field->name, field->name_size, PREFIX) &&
            !isalnum((unsigned char)field->name[strlen(PREFIX)]))
            http_head_remove(head, field->name);
        else
            i++;
    }
}

static void add_number(struct http_head *head, const char *name, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%llu", (unsigned long long)number);
    http_head_add(head, name, text);
}

void responder_label(struct http_head *head, const struct decoy_flow *flow, const char *user)
{
    remove_own_fields(head);
    http_head_add(head, PREFIX "-Version", "1");
    http_head_add(head, PREFIX "-Kind", user ? "command" : "http");
    http_head_add(head, PREFIX "-Sandbox", flow->sandbox->name);
    http_head_add(head, PREFIX "-Run", flow->sandbox->run);
    http_head_add(head, PREFIX "-Host", flow->host);
    add_number(head, PREFIX "-Port", flow->ticket.tuple.dest_port);
    add_number(head, PREFIX "-Flow", flow->ticket.flow_id);
    if (!user) {
        http_head_add(head, PREFIX "-Scheme",
                      flow->is_tls || flow->ticket.is_tls ? "https" : "http");
        return;
    }
    http_head_add(head, PREFIX "-User", text_plain(user, "._-@") ? user : "nobody");
    head->method = "POST";
    head->target = "/.sallyport/command";
    head->authority = "localhost";
    http_head_add(head, "Content-Type", TYPE_TEXT);
}

void responder_log_failure(struct decoy_flow *flow, const char *request, const char *cause)
{
    const char *service = flow->service;

    flow->service = "responder";
    decoy_flow_log(flow, &(struct decoy_event){.action = "error",
                                               .reason = REASON_RESPONDER_FAILED,
                                               .request = request,
                                               .detail = cause});
    flow->service = service;
}

bool responder_accept(struct call *call, struct http_head *reply)
{
    const char *error = http_head_get(reply, PREFIX "-Error");
    const char *published = http_head_get(reply, PREFIX "-Publish");
    const char *faked = http_head_get(reply, PREFIX "-Faked");

    if (error)
        responder_log_failure(call->flow, call->summary, error);
    if (error || http_head_get(reply, PREFIX "-Decline"))
        return false;
    if (published)
        call_publish(call, call_format(call, "%s", published));
    if (faked)
        call->backend_faked = call_format(call, "%s", faked);
    remove_own_fields(reply);
    return true;
}

json_t *responder_read_output(const struct http_head *reply, struct evbuffer *body,
                              const char **failure)
{
    size_t size = evbuffer_get_length(body);

    if ((*failure = http_head_get(reply, PREFIX "-Error")) || reply->status == 404 ||
        http_head_get(reply, PREFIX "-Decline"))
        return NULL;
    json_t *output = reply->status == 200 && size <= LIMIT_DECOY_JSON_BYTES
                         ? json_loadb((const char *)buffer_bytes(body), size, JSON_ALLOW_NUL, NULL)
                         : NULL;
    const char *text;
    size_t length;
    int status;

    if (output && json_unpack(output, "{s?s%s?s%s?i}", "stdout", &text, &length, "stderr", &text,
                              &length, "status", &status) == 0)
        return output;
    json_decref(output);
    *failure = "its reply to a command is not 404, nor 200 with up to 1 MiB of the right JSON";
    return NULL;
}
