// SPDX-License-Identifier: BSD-3-Clause
// Judges a sandbox's request, then joins it to an exchange with a server or a decoy and streams
// both bodies. No byte of it is passed to a server before it has been scanned and counted.
#include "inspector/request.h"

#include <stdlib.h>

#include "inspector/refusal.h"
#include "inspector/resend.h"
#include "inspector/screen.h"

enum {
    LONG_REPLY_BYTES = 16384 // a shorter one leaves with the first write
};

struct request {
    LIST_ENTRY(request) link;
    struct caller *caller;
    struct http_exchange *exchange;
    struct http_head *head;
    struct permit permit; // not open towards a decoy
    struct rider rider;
    struct resend resend;
    unsigned status; // of the final reply, once it is sent
    bool has_secret;
    bool end_is_screened;
    uint64_t screened; // bytes of the body
    struct honeytoken_scan scan;
    const struct honeytoken *token;
};

static void describe(const struct permit *permit, struct record *record)
{
    const struct request *request = CONTAINER_OF(permit, struct request, permit);

    if (request->status) {
        record_number(record, "http.status", request->status);
        record_number(record, "http.length", http_bytes_sent(request->exchange));
    }
    if (request->screened)
        record_number(record, "http.request_length", request->screened);
    if (request->has_secret)
        record_flag(record, "sallyport.secret_added", true);
    if (record->head.reason == REASON_HONEYTOKEN)
        honeytoken_describe(request->token, record);
    screen_describe(request->head, record);
}

static void request_free(struct request *request)
{
    INVARIANT(!request->permit.is_open);
    upstream_leave(&request->rider);
    http_close(request->exchange);
    resend_clear(&request->resend);
    LIST_REMOVE(request, link);
    request->caller->request_count--;
    request->caller->visit->quiet = 0;
    free(request);
}

// Nothing has been answered, and none of the body has been given away.
static bool can_start_over(const struct request *request)
{
    return request->status == 0 && evbuffer_get_length(http_body(request->exchange)) ==
                                       http_bytes_received(request->exchange);
}

static void refuse(struct request *request, struct ruling denial, const char *detail)
{
    char scratch[ADDR_TEXT_SIZE];
    bool answers = denial.verdict == VERDICT_REJECT && request->status == 0;

    if (denial.verdict == VERDICT_DECOY && !can_start_over(request))
        denial.verdict = VERDICT_DROP;
    if (answers)
        request->status = refusal_status(denial.reason);
    permit_deny(&request->permit, &denial, detail);
    upstream_leave(&request->rider);
    if (denial.verdict == VERDICT_DECOY && upstream_board_decoy(&request->rider, &denial))
        return;
    if (answers)
        refusal_send(request->exchange, denial.reason, visit_host(request->caller->visit, scratch));
    request_free(request);
}

static struct ruling refusal_for_token(const struct request *request, const struct rule *rule)
{
    return judge_refusal(request->caller->visit->tenant->policy, rule, REASON_HONEYTOKEN);
}

// Scans and counts what has come of the body since the last call, and its trailers.
static struct ruling screen_rest(struct request *request)
{
    struct honeytokens *tokens = request->caller->visit->tenant->honeytokens;
    const struct rule *rule = request->permit.ruling.rule;
    uint64_t size = http_bytes_received(request->exchange) - request->screened;
    struct http_head *trailers = NULL;

    if (size > 0)
        request->token = screen_body(tokens, &request->scan, http_body(request->exchange), size);
    request->screened += size;
    if (!request->end_is_screened && http_received_all(request->exchange)) {
        request->end_is_screened = true;
        trailers = http_trailers(request->exchange);
    }
    if (trailers && !request->token) {
        request->token = screen_head(tokens, trailers);
        if (rule->secret_header)
            http_head_remove(trailers, rule->secret_header);
        size += screen_head_size(trailers);
    }
    return request->token ? refusal_for_token(request, rule) : permit_spend(&request->permit, size);
}

static void complete(struct request *request)
{
    struct caller *caller = request->caller;

    if (request->permit.is_open && http_bytes_sent(request->exchange) > LONG_REPLY_BYTES) {
        http_head_clear(&caller->delivering);
        http_head_copy(&caller->delivering, request->head);
    }
    permit_close(&request->permit, REASON_NONE);
    request_free(request);
}

void request_advance(struct request *request)
{
    struct http_exchange *onward = request->rider.exchange;

    request->caller->visit->quiet = 0;
    if (request->permit.is_open) {
        struct ruling ruling = screen_rest(request);

        if (ruling.verdict != VERDICT_ALLOW) {
            refuse(request, ruling, NULL);
            return;
        }
    }
    if (!onward)
        return;
    resend_keep(&request->resend, request->exchange);
    bool asked = http_relay(request->exchange, onward);
    bool answered = request->status && http_relay(onward, request->exchange);
    // A whole reply ends the exchange, but each half of a WebSocket ends by itself.
    if (answered && (asked || request->status != 101))
        complete(request);
}

// The secret goes into a copy, so the head that a decoy or the log may get never holds it.
static void send_with_secret(struct request *request, const char *header, const char *secret)
{
    struct http_head copy;

    http_head_copy(&copy, request->head);
    http_head_remove(&copy, header);
    request->has_secret =
        secret && !screen_asks_for_echo(&copy) && http_head_add(&copy, header, secret);
    upstream_send(&request->rider, &copy);
    http_head_clear(&copy);
}

static void on_seated(struct rider *rider, const struct reached *reached)
{
    struct request *request = CONTAINER_OF(rider, struct request, rider);
    struct permit *permit = &request->permit;

    if (reached)
        permit_use(permit, reached);
    if (reached && permit->ruling.rule->secret_header && request->caller->is_tls)
        send_with_secret(request, permit->ruling.rule->secret_header, permit->terms->secret);
    else
        upstream_send(rider, request->head);
    if (reached)
        resend_body(&request->resend, request->exchange, rider->exchange);
    // Most HTTP/2 servers never send it, and an HTTP/1 client would wait.
    if (request->head->expects_continue && request->head->version != HTTP_2 &&
        upstream_is_http2(rider))
        http_respond(request->exchange, &(struct http_head){.status = 100});
    request_advance(request);
}

// A server that has only HTTP/2 fails the handshake, or ignores ALPN and then fails the request.
static bool try_either_version(struct rider *rider)
{
    if (rider->transport != TRANSPORT_TLS_HTTP1_FIRST)
        return false;
    upstream_leave(rider);
    rider->transport = TRANSPORT_TLS;
    upstream_board(rider, true);
    return true;
}

static void on_stranded(struct rider *rider, const struct ruling *denial, const char *detail)
{
    bool may_be_version =
        denial->reason == REASON_UPSTREAM_HANDSHAKE || denial->reason == REASON_UPSTREAM_BAD_REPLY;

    if (!may_be_version || !try_either_version(rider))
        refuse(CONTAINER_OF(rider, struct request, rider), *denial, detail);
}

static void on_reply(struct rider *rider, struct http_head *head)
{
    struct request *request = CONTAINER_OF(rider, struct request, rider);

    http_respond(request->exchange, head);
    if (head->status >= 200 || head->status == 101)
        request->status = head->status;
    request_advance(request);
}

static void on_progress(struct rider *rider)
{
    request_advance(CONTAINER_OF(rider, struct request, rider));
}

static void on_server_failed(struct rider *rider, enum reason reason, const char *detail)
{
    struct request *request = CONTAINER_OF(rider, struct request, rider);
    bool was_cut = reason == REASON_HTTP_UNANSWERED || reason == REASON_HTTP_TURNED_AWAY ||
                   reason == REASON_HTTP_CUT || reason == REASON_HTTP_RESET ||
                   reason == REASON_HTTP_ABANDONED;

    if (!request->permit.is_open) {
        request_free(request);
    } else if (request->status == 0 &&
               resend_allowed(&request->resend, request->exchange, reason, rider->on_reused)) {
        upstream_leave(rider);
        upstream_board(rider, reason == REASON_HTTP_UNANSWERED);
    } else if (request->status || upstream_version_is_sure(rider) || !try_either_version(rider)) {
        refuse(request,
               ruling_of_fault(was_cut ? REASON_UPSTREAM_RESET : REASON_UPSTREAM_BAD_REPLY),
               detail);
    }
}

static enum transport transport_for(const struct caller *caller, const struct http_head *head)
{
    if (head->websocket)
        return caller->is_tls ? TRANSPORT_TLS_HTTP1 : TRANSPORT_PLAIN_HTTP1;
    if (caller->version == HTTP_2)
        return caller->is_tls ? TRANSPORT_TLS : TRANSPORT_PLAIN_HTTP2;
    if (!caller->is_tls)
        return TRANSPORT_PLAIN_HTTP1;
    return resend_is_harmless(head) ? TRANSPORT_TLS_HTTP1_FIRST : TRANSPORT_TLS;
}

// A request that cannot be parsed cannot be written out again for a decoy, so it gets its 4xx.
static struct ruling refusal_for_fault(const struct request *request, enum reason fault)
{
    struct ruling denial = judge_refusal(request->caller->visit->tenant->policy, NULL, fault);

    if (denial.verdict == VERDICT_DECOY)
        denial.verdict = VERDICT_REJECT;
    return denial;
}

static struct ruling admit(struct request *request)
{
    const struct visit *visit = request->caller->visit;
    struct http_head *head = request->head;
    struct ruling ruling = screen_judge(visit, head, request->caller->is_tls);

    if (ruling.verdict == VERDICT_DECOY)
        return ruling; // the honeynet looks for tokens itself
    request->token = screen_head(visit->tenant->honeytokens, head);
    if (request->token && ruling.verdict == VERDICT_ALLOW)
        return refusal_for_token(request, ruling.rule);
    if (request->token) // each of the two reasons has its alarm
        permit_deny(&request->permit,
                    &(struct ruling){.verdict = ruling.verdict, .reason = REASON_HONEYTOKEN}, NULL);
    if (ruling.verdict != VERDICT_ALLOW)
        return ruling;

    uint64_t size = screen_head_size(head);
    uint64_t body = head->has_length ? size_min(head->length, UINT64_MAX - size) : 0;
    screen_settle_host(head);
    return permit_open(&request->permit, &ruling, size, size + body);
}

void request_begin(struct caller *caller, struct http_exchange *exchange, enum reason fault)
{
    static const struct rider_handler handler = {.seated = on_seated,
                                                 .stranded = on_stranded,
                                                 .head = on_reply,
                                                 .progress = on_progress,
                                                 .failed = on_server_failed};
    struct request *request = must_alloc(sizeof(*request));

    request->caller = caller;
    request->exchange = exchange;
    request->head = http_received_head(exchange);
    request->permit =
        (struct permit){.visit = caller->visit, .type = EVENT_HTTP, .describe = describe};
    request->rider = (struct rider){.handler = &handler,
                                    .permit = &request->permit,
                                    .fleet = &caller->fleet,
                                    .transport = transport_for(caller, request->head)};
    request->rider.needs_no_http2 =
        caller->is_tls && !request->head->websocket &&
        (caller->version != HTTP_2 || resend_is_harmless(request->head));
    http_set_context(exchange, request);
    LIST_INSERT_HEAD(&caller->requests, request, link);
    caller->request_count++;
    caller->visit->quiet = 0;

    struct ruling ruling =
        fault == REASON_NONE ? admit(request) : refusal_for_fault(request, fault);
    if (ruling.verdict == VERDICT_ALLOW)
        upstream_board(&request->rider, false);
    else
        refuse(request, ruling, NULL);
}

void request_client_failed(struct request *request, enum reason reason)
{
    // The caller records these once, for the whole connection.
    bool ends_all = reason == REASON_HTTP2_FLOOD || reason == REASON_HTTP2_TOO_MANY_STREAMS;

    if (reason_alarm(reason) != ALARM_NONE && !ends_all) {
        refuse(request, refusal_for_fault(request, reason), NULL);
        return;
    }
    permit_close(&request->permit, reason);
    request_free(request);
}

static bool is_waiting(const struct request *request)
{
    return request->permit.is_open && !request->rider.exchange;
}

bool requests_review(struct caller *caller)
{
    struct request *request, *next;

    LIST_FOREACH (request, &caller->requests, link) {
        if (!request->permit.is_open)
            continue;
        struct ruling ruling = screen_judge(caller->visit, request->head, caller->is_tls);
        if (is_waiting(request))
            upstream_leave(&request->rider); // its dial went by the old rule
        if (!permit_renew(&request->permit, &ruling))
            return false;
    }
    for (request = LIST_FIRST(&caller->requests); request; request = next) {
        next = LIST_NEXT(request, link);
        if (is_waiting(request))
            upstream_board(&request->rider, false);
    }
    return true;
}

size_t requests_buffered(const struct caller *caller)
{
    const struct request *request;
    size_t size = 0;

    LIST_FOREACH (request, &caller->requests, link) {
        size += screen_head_size(request->head) + request->resend.size;
        size += evbuffer_get_length(http_body(request->exchange));
        if (request->rider.exchange)
            size += evbuffer_get_length(http_body(request->rider.exchange));
    }
    return size;
}

void requests_abort(struct caller *caller, enum reason reason)
{
    struct ruling fault = ruling_of_fault(reason);

    for (struct request *request = LIST_FIRST(&caller->requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        if (request->permit.is_open)
            permit_deny(&request->permit, &fault, NULL);
        request_free(request);
    }
}
