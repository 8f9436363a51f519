// SPDX-License-Identifier: BSD-3-Clause
// The life of a sandbox's HTTP request: searched for honeytokens, offered to each decoy, recorded.
#include "honeynet/core/call.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/json.h"
#include "honeynet/core/encoding.h"

// A request raises one alarm, however many tokens it holds.
static void raise_honeytoken_once(struct call *call, const struct honeytoken *token)
{
    struct decoy_event context = {.request = call->summary, .http = call->request};

    if (call->token_seen)
        return;
    call->flow->service = "http";
    call->token_seen = decoy_flow_raise_honeytoken(call->flow, token, &context);
}

static void read_credentials(struct call *call)
{
    const char *encoded = text_after(call_header(call, "Authorization"), "Basic ");
    size_t size;
    char *pair = encoded ? base64_decode(encoded, &size) : NULL, *colon;

    if (!pair)
        return;
    call->user = call_own(call, pair);
    if ((colon = strchr(pair, ':'))) {
        *colon = '\0';
        call->password = colon + 1;
    }
}

struct call *call_new(struct decoy_flow *flow, const struct http_head *request)
{
    struct call *call = must_alloc(sizeof(*call));
    size_t path_size = strcspn(request->target, "?");
    struct http_host host;

    *call = (struct call){
        .flow = flow,
        .request = request,
        .is_head = text_is(request->method, "HEAD"),
        .query = request->target + path_size + (request->target[path_size] == '?'),
        .body = upload_new(flow->sandbox),
        .reply_body = buffer_create(),
        .service = "http",
    };
    call->method = call->is_head ? "GET" : request->method;
    call->path = call_own(call, percent_decode(request->target, path_size, false));
    call->host = http_host_parse(request->authority, &host) ? call_own(call, must_strdup(host.name))
                                                            : flow->host;
    flow->app_proto = request->version == HTTP_2 ? "http2" : "http";
    call->summary = call_format(call, "%.32s %.300s", request->method, request->target);
    read_credentials(call);
    raise_honeytoken_once(call, honeytoken_scan_head(flow->sandbox->tokens, request));
    return call;
}

void call_free(struct call *call)
{
    if (!call)
        return;
    if (call->tunnel)
        call->tunnel->destroy(call->tunnel);
    upload_free(call->body);
    http_head_clear(&call->reply);
    buffer_destroy(call->reply_body);
    json_decref(call->json);
    json_decref(call->backend);
    for (size_t i = 0; i < call->owned_count; i++)
        free(call->owned[i]);
    free(call->owned);
    free(call);
}

void call_add_body(struct call *call, const void *bytes, size_t size)
{
    raise_honeytoken_once(call,
                          honeytoken_scan(call->flow->sandbox->tokens, &call->scan, bytes, size));
    upload_add(call->body, bytes, size);
}

void call_add_trailers(struct call *call, const struct http_head *trailers)
{
    call->trailers = trailers;
    if (trailers)
        raise_honeytoken_once(call, honeytoken_scan_head(call->flow->sandbox->tokens, trailers));
}

static enum alarm alarm_of(const struct call *call)
{
    enum alarm alarm = reason_alarm(call->token_seen  ? REASON_HONEYTOKEN
                                    : call->published ? REASON_PUBLISH
                                                      : call->flow->ticket.reason);

    return alarm == ALARM_NONE ? ALARM_DENIED : alarm;
}

static struct recording *recording_of(const struct call *call, bool is_whole)
{
    const struct decoy_flow *flow = call->flow;

    if (!flow->sandbox->warc)
        return NULL;
    // The inspector knows the rule of a request that it has read, which may say `record = false`.
    bool is_asked = flow->ticket.is_recorded ||
                    (!flow->ticket.is_scanned && flag_of(flow->sandbox->scenario, "record"));
    struct recording *recording =
        recording_new(flow->sandbox->warc, call->request, flow->is_tls || flow->ticket.is_tls,
                      flow->host, is_asked, alarm_of(call));
    struct warc_message *request = &recording->exchange.request;
    struct http_head reply = call->reply;
    size_t size = evbuffer_get_length(call->reply_body);

    recording_add_bytes(recording, request, call->body->bytes, call->body->kept);
    recording_add_trailers(recording, request, call->trailers);
    if (!upload_whole(call->body))
        recording_truncate(request, "length");
    if (!is_whole && call->request->has_body)
        recording_truncate(request, "disconnect");
    if (!reply.status)
        return recording;
    reply.length = reply.has_length ? reply.length : size;
    reply.has_length = true;
    recording_add_response(recording, &reply);
    recording_add_buffer(recording, &recording->exchange.response, call->reply_body, 0,
                         call->is_head ? 0 : size);
    return recording;
}

static void record_call(struct call *call, const char *detail)
{
    struct decoy_event event = {
        .action = "request", .request = call->summary, .http = call->request};

    if (detail)
        event.action = "error";
    else if (call->missing)
        event.action = "missing";
    event.detail = detail ? detail : call->missing;
    event.status = call->reply.status;
    if (event.status)
        event.response = call_format(call, "%u %s", event.status, http_status_phrase(event.status));
    event.faked = call->faked;
    event.user = call->user;
    event.password = call->password;
    event.input = call->body->bytes;
    event.input_size = call->body->kept;
    event.bytes = call->body->size;
    if (call->published) {
        event.action = "upload";
        event.upload = call->body;
        event.upload_name = call->published;
    }
    call->flow->service = call->service;
    event.recording = recording_of(call, !detail);
    decoy_flow_log(call->flow, &event);
    recording_free(event.recording);
}

void call_offer(struct call *call, const struct web_decoy *const *decoys)
{
    const struct web_decoy *const *decoy = decoys;

    while (!(*decoy)->serve(call))
        decoy++;
    call->service = (*decoy)->name;
}

void call_drop_reply(struct call *call)
{
    evbuffer_drain(call->reply_body, SIZE_MAX);
    http_head_clear(&call->reply);
    call->faked = NULL;
}

void call_replace_reply(struct call *call, const struct http_head *reply, struct evbuffer *body)
{
    const char *faked = call->published ? call->faked : NULL;

    call_drop_reply(call);
    http_head_copy(&call->reply, reply);
    evbuffer_add_buffer(call->reply_body, body);
    call->service = text_of(call->backend, "kind");
    if (call->backend_faked)
        call->faked = call->backend_faked;
    else if (reply->status < 300)
        call->faked = faked ? faked : call_format(call, "%s at %s", call->summary, call->host);
}

void call_complete(struct call *call)
{
    if (!http_head_get(&call->reply, "Server"))
        call_set(call, "Server", decoy_flow_fact(call->flow, "http_server"));
    call_set(call, "Date", call_date(call, time(NULL), DATE_HTTP));
    record_call(call, NULL);
}

void call_answer(struct call *call, const struct web_decoy *const *decoys)
{
    call_offer(call, decoys);
    call_complete(call);
}

void call_fail(struct call *call, unsigned status, const char *detail)
{
    if (status)
        call_error_page(call, status);
    record_call(call, detail);
}
