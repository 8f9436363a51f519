// SPDX-License-Identifier: BSD-3-Clause
// Moves a sandbox's HTTP request through the states of request/state.h. It scans the bodies that
// the session has read.
#include "inspector/request.h"

#include <stdlib.h>

#include "inspector/refusal.h"
#include "inspector/reply/secret.h"
#include "inspector/reply/tokens.h"
#include "inspector/request/refuse.h"
#include "policy/judge_head.h"

enum {
    LONG_REPLY_BYTES = 16384 // a shorter one leaves with the first write
};

// ---- Judging ----

// What is left of an allow, given any honeytoken that has been found so far.
static struct ruling judge_token(struct request *request, const struct ruling *allowed)
{
    request->on_token = allowed->rule->records_honeytokens ? TOKEN_RECORDED : TOKEN_RAISES;
    if (!request->screening.token_origin)
        return *allowed;
    return judge_honeytoken(request->owner->flow->sandbox->policy, allowed);
}

static struct ruling judge(struct request *request)
{
    struct ruling ruling =
        screen_judge(request->owner->flow, request->head, request->owner->flow->is_tls);

    package_guard_read(&request->packages, ruling.rule);
    if (ruling.verdict == VERDICT_ALLOW)
        ruling = judge_token(request, &ruling);
    // A fault names no rule, but an alarm may watch this one for a token that comes afterwards.
    request->denial.rule = ruling.rule;
    return ruling;
}

// Scans and counts what has come of the body since the last call, and its trailers.
static struct ruling judge_body(struct request *request)
{
    uint64_t size = request_screen_more(request);
    struct ruling ruling = judge_token(request, &request->permit.ruling);
    struct http_head *trailers = http_trailers(request->exchange);

    if (ruling.verdict != VERDICT_ALLOW)
        return ruling;
    if (trailers && request->screening.end_is_seen && rule_secret_header(ruling.rule)) {
        remove_every_spelling(trailers, rule_secret_header(ruling.rule));
        model_remove_keys(ruling.rule, trailers);
    }
    return permit_spend(&request->permit, size);
}

static struct ruling admit(struct request *request)
{
    struct http_head *head = request->head;
    struct ruling ruling = judge(request);

    if (ruling.verdict == VERDICT_ALLOW)
        ruling = hold_read_head(&request->hold, &ruling);
    if (ruling.verdict != VERDICT_ALLOW)
        return ruling;
    uint64_t size = screen_head_size(head), promised = screen_promised_size(head);

    screen_settle_host(head);
    request_record_allowed(&request->record, ruling.rule);
    return permit_open(&request->permit, &ruling, size, promised);
}

// ---- Carrying ----

static void acquire(struct request *request, bool must_be_new)
{
    request_enter(request, CONNECTING);
    forward_release(&request->forward);
    pool_acquire(&request->forward.lease, must_be_new);
}

static void on_looked_up(struct index_lookup *lookup)
{
    struct request *request = CONTAINER_OF(lookup, struct request, packages.lookup);
    const char *detail;
    struct ruling ruling =
        package_guard_judge(&request->packages, &request->permit.ruling, &detail);

    if (ruling.verdict == VERDICT_ALLOW)
        acquire(request, false);
    else
        request_refuse(request, ruling, detail);
}

static void look_up(struct request *request)
{
    if (package_guard_look_up(&request->packages, request->permit.ruling.rule))
        request_enter(request, LOOKING_UP);
    else
        on_looked_up(&request->packages.lookup);
}

static void on_screened(struct hold *hold)
{
    struct request *request = CONTAINER_OF(hold, struct request, hold);
    struct ruling ruling =
        judge_screened(hold->sandbox->policy, &request->permit.ruling, hold->answer.reason);

    // Or a sandbox could begin many requests, and finish each once the last has spent the budget.
    if (ruling.verdict == VERDICT_ALLOW)
        ruling = budget_check_tokens(request->permit.rule_state->spending, &ruling);
    if (ruling.verdict == VERDICT_ALLOW)
        look_up(request);
    else
        request_refuse(request, ruling, hold_detail(hold));
}

static void gather(struct request *request)
{
    if (!hold_gather(&request->hold, &request->permit.ruling))
        on_screened(&request->hold);
    else if (request->hold.wait)
        request_enter(request, SCREENING);
}

static void relay(struct request *request)
{
    struct http_head *delivering = &request->owner->delivering;
    const struct reply_chain *chain = &request->forward.chain;
    bool is_complete = forward_relay(&request->forward);

    request->status = request->forward.status;
    if (reply_chain_is_refused(chain))
        request_refuse(request, chain->denial, chain->detail[0] ? chain->detail : NULL);
    if (!is_complete)
        return;
    if (request->state == REPLYING && http_bytes_sent(request->exchange) > LONG_REPLY_BYTES) {
        http_head_clear(delivering);
        http_head_copy(delivering, request->head);
    }
    permit_close(&request->permit, REASON_NONE);
    request_finish(request);
}

void request_advance(struct request *request)
{
    struct ruling ruling;

    request->owner->flow->idle_seconds = 0;
    switch (request->state) {
    case HOLDING:
    case SCREENING:
    case LOOKING_UP:
    case CONNECTING:
    case SENT:
    case REPLYING:
        ruling = judge_body(request);
        if (ruling.verdict != VERDICT_ALLOW)
            request_refuse(request, ruling, NULL);
        else if (request->state == HOLDING)
            gather(request);
        else if (request->state == SENT || request->state == REPLYING)
            relay(request);
        break;
    case DIVERTED:
        request_screen_refused(request);
        relay(request);
        break;
    default:
        INVARIANT(request->state == DISCARDING);
        request_discard(request);
    }
}

// ---- Events of the lease ----

static struct request *request_of(struct lease *lease)
{
    return CONTAINER_OF(lease, struct request, forward.lease);
}

static void on_chain_woken(struct reply_chain *chain)
{
    request_advance(CONTAINER_OF(chain, struct request, forward.chain));
}

// Each attempt chooses anew, since the rule may have changed while the request waited.
static void add_reply_filters(struct request *request)
{
    struct reply_chain *chain = &request->forward.chain;

    chain->base = request->owner->flow->sandbox->inspector->base;
    chain->wake = on_chain_woken;
    chain->total = &request->owner->flow->sandbox->filtered_bytes;
    secret_filter_add(chain, request->permit.rule_state);
    package_guard_add_filter(&request->packages, request->permit.ruling.rule, chain);
    token_filter_add(chain, request->permit.rule_state, &request->hold.job.call,
                     request->hold.answer.amount);
}

static void on_connected(struct lease *lease, const struct reached *reached)
{
    struct request *request = request_of(lease);

    request_enter(request, reached ? SENT : DIVERTED);
    if (reached) {
        permit_use(&request->permit, reached);
        add_reply_filters(request);
        forward_send(&request->forward);
    } else {
        request_record_drop(&request->record);
        forward_send_to_decoy(&request->forward);
    }
    request_advance(request);
}

static void on_connect_failed(struct lease *lease, const struct ruling *denial, const char *detail)
{
    struct request *request = request_of(lease);
    enum retry retry = forward_retry_connect(&request->forward, denial->reason);

    if (retry != RETRY_NONE)
        acquire(request, retry == RETRY_ON_NEW);
    else
        request_refuse(request, *denial, detail);
}

static void on_reply(struct lease *lease, struct http_head *head)
{
    struct request *request = request_of(lease);

    if (request->state != DIVERTED)
        package_guard_note_reply(&request->packages, head);
    forward_reply(&request->forward, head);
    request->status = request->forward.status;
    if ((head->status >= 200 || head->status == 101) && request->state != DIVERTED)
        request_enter(request, REPLYING);
    request_advance(request);
}

static void on_progress(struct lease *lease)
{
    request_advance(request_of(lease));
}

static void on_server_failed(struct lease *lease, enum reason reason, const char *detail)
{
    struct request *request = request_of(lease);
    struct ruling fault = ruling_of_fault(refusal_server_fault(reason));
    enum retry retry =
        request->state == SENT ? forward_retry_exchange(&request->forward, reason) : RETRY_NONE;

    if (request->state == DIVERTED) {
        request_discard(request);
    } else if (retry != RETRY_NONE) {
        acquire(request, retry == RETRY_ON_NEW);
    } else {
        // The client still has the body that the gateway did not keep, and can send it again.
        if (reason == REASON_HTTP_1_1_REQUIRED && request->head->version == HTTP_2) {
            http_require_http1(request->exchange);
            fault.verdict = VERDICT_DROP;
        }
        request_refuse(request, fault, detail);
    }
}

// ---- Events of the client ----

void request_begin(struct requests *requests, struct http_exchange *exchange, enum reason fault)
{
    static const struct lease_handler handler = {.connected = on_connected,
                                                 .connect_failed = on_connect_failed,
                                                 .head = on_reply,
                                                 .progress = on_progress,
                                                 .failed = on_server_failed};
    struct request *request = must_alloc(sizeof(*request));
    struct inspector_flow *flow = requests->flow;

    request->owner = requests;
    request->exchange = request->forward.from = exchange;
    request->head = http_received_head(exchange);
    request->permit =
        (struct permit){.flow = flow, .type = EVENT_HTTP, .describe = request_describe};
    request->forward.lease =
        (struct lease){.handler = &handler, .permit = &request->permit, .pool = &requests->pool};
    request->packages.lookup = (struct index_lookup){flow, request->head, requests->flow->is_tls,
                                                     requests->serve, .done = on_looked_up};
    request->hold =
        (struct hold){.sandbox = flow->sandbox, .exchange = exchange, .done = on_screened};
    request->record.forward = &request->forward;
    http_set_context(exchange, request);
    LIST_INSERT_HEAD(&requests->open, request, link);
    requests->count++;
    flow->idle_seconds = 0;
    flow->is_scanned = true;
    screen_head(&request->screening, flow->sandbox->honeytokens, request->head);
    if (fault != REASON_NONE) {
        request_refuse_malformed(request, fault);
        return;
    }
    struct ruling ruling = admit(request);
    if (ruling.verdict != VERDICT_ALLOW) {
        request_refuse(request, ruling, hold_detail(&request->hold));
        return;
    }
    forward_choose_transport(&request->forward, flow->is_tls);
    if (request->hold.job.kind != SCREENER_NO_JOB) {
        request_enter(request, HOLDING);
        request_advance(request);
        return;
    }
    look_up(request);
}

void request_client_failed(struct request *request, enum reason reason)
{
    // client.c records these once, for the whole connection.
    bool ends_all = reason == REASON_HTTP2_FLOOD || reason == REASON_HTTP2_TOO_MANY_STREAMS;

    if (reason_alarm(reason) != ALARM_NONE && !ends_all) {
        request_refuse_malformed(request, reason);
        return;
    }
    // The last bytes may have come together with the reset.
    request_screen_more(request);
    permit_close(&request->permit, reason);
    request_screen_refused(request);
    request_finish(request);
}

bool requests_review(struct requests *requests)
{
    struct request *request, *next;

    LIST_FOREACH (request, &requests->open, link) {
        request->denial.rule = NULL;
        if (!request_has_permit(request))
            continue;
        struct ruling ruling = judge(request);
        // Its dial went by the old rule. All such dials end before any starts, as they are shared.
        if (request->state == CONNECTING)
            forward_release(&request->forward);
        if (request->state == SCREENING) {
            hold_stop_asking(&request->hold);
            request_enter(request, HOLDING);
        }
        if (!permit_renew(&request->permit, &ruling) ||
            !package_guard_holds(&request->packages, ruling.rule))
            return false;
        if (request->state != HOLDING && !hold_stands(&request->hold, ruling.rule))
            return false;
    }
    for (request = LIST_FIRST(&requests->open); request; request = next) {
        next = LIST_NEXT(request, link);
        if (request->state == CONNECTING)
            acquire(request, false);
        else if (request->state == HOLDING)
            request_advance(request);
        else if (request->state == LOOKING_UP)
            look_up(request);
    }
    return true;
}

size_t requests_buffered(const struct requests *requests)
{
    const struct request *request;
    size_t size = 0;

    LIST_FOREACH (request, &requests->open, link) {
        size += screen_head_size(request->head) + request->forward.kept_size;
        size += evbuffer_get_length(http_body(request->exchange));
        size += request->hold.body ? evbuffer_get_length(request->hold.body) : 0;
        size += reply_chain_buffered(&request->forward.chain);
        if (request->forward.lease.exchange)
            size += evbuffer_get_length(http_body(request->forward.lease.exchange));
    }
    return size;
}

void requests_abort(struct requests *requests, enum reason reason)
{
    struct ruling fault = ruling_of_fault(reason);

    for (struct request *request = LIST_FIRST(&requests->open), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        if (request_has_permit(request))
            permit_deny(&request->permit, &fault, NULL);
        request_finish(request);
    }
}
