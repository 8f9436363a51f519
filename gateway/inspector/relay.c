// SPDX-License-Identifier: BSD-3-Clause
// Carries bytes both ways between a sandbox and a server or a decoy, with back-pressure and
// half-close. Either may speak first. It counts them and reads none.
//
// A relay dials, then pumps until both directions have ended, and then waits for its last byte to
// leave. A denial before the server is reached may divert it to a decoy; a later one resets it.
#include "inspector/relay.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "inspector/decoy_link.h"
#include "inspector/dial.h"
#include "inspector/hello_watch.h"
#include "inspector/sockets.h"

struct relay {
    struct permit permit; // not open towards a decoy
    struct dial *dial;
    struct stream *client;
    struct stream *server;
    uint64_t bytes_out;
    uint64_t bytes_in;
    bool is_over;   // both ways; it lasts, and can be revoked, until the last byte has left
    bool is_broken; // the server is gone: the reset follows its last bytes
    bool has_hello;
    struct hello hello;
    struct hello_watch watch;
};

static void describe(const struct permit *permit, struct record *record)
{
    const struct relay *relay = CONTAINER_OF(permit, struct relay, permit);

    record_text(record, "sallyport.mode", mode_name(relay->has_hello ? MODE_SNI : MODE_RAW));
    flow_record_totals(record, relay->bytes_out, relay->bytes_in);
}

static void relay_free(struct relay *relay)
{
    dial_cancel(relay->dial);
    stream_abort(relay->client);
    stream_abort(relay->server);
    flow_free(relay->permit.flow);
    free(relay);
}

static void stop(struct relay *relay, const struct ruling *denial, const char *detail)
{
    if (relay->permit.is_open)
        permit_deny(&relay->permit, denial, detail);
    relay_free(relay);
}

// Returns whether it has ended the relay.
static bool finish_if_sent(struct relay *relay)
{
    if (!relay->is_over || (relay->permit.is_open && socket_has_unsent(relay->server)))
        return false;
    permit_close(&relay->permit, REASON_NONE);
    stream_close(relay->client);
    stream_close(relay->server);
    relay->client = relay->server = NULL;
    relay_free(relay);
    return true;
}

static struct ruling judge_second_hello(struct relay *relay, struct evbuffer *input)
{
    const struct inspector_flow *flow = relay->permit.flow;
    struct hello second;
    enum hello_result result = hello_watch_client(&relay->watch, input, &second);

    if (result == HELLO_BAD)
        return judge_refusal(flow->sandbox->policy, relay->permit.ruling.rule, second.reason);
    return result == HELLO_DONE ? flow_judge_hello(flow, &second) : relay->permit.ruling;
}

// Like stream_relay(), but within the budget and as far as hello_watch allows. False if it has
// stopped the relay.
static bool pass_out(struct relay *relay, bool *over)
{
    struct evbuffer *input = stream_input(relay->client);
    size_t size;

    do {
        struct ruling ruling = judge_second_hello(relay, input);

        size = size_min(evbuffer_get_length(input), stream_room(relay->server));
        size = hello_watch_take(&relay->watch, size);
        if (ruling.verdict == VERDICT_ALLOW)
            ruling = permit_spend(&relay->permit, size);
        if (ruling.verdict != VERDICT_ALLOW) {
            ruling.verdict = VERDICT_REJECT; // it is too late for a decoy
            stop(relay, &ruling, NULL);
            return false;
        }
        buffer_move(input, stream_output(relay->server), size);
        relay->bytes_out += size;
    } while (size > 0);
    *over = stream_ended(relay->client) != STREAM_OPEN && evbuffer_get_length(input) == 0;
    if (*over)
        stream_shutdown(relay->server);
    return true;
}

static void pump(void *context)
{
    struct relay *relay = context;
    bool in_over = false, out_over = false;

    if (relay->is_broken && evbuffer_get_length(stream_output(relay->client)) == 0) {
        relay_free(relay);
        return;
    }
    if (!relay->server)
        return;
    relay->permit.flow->idle_seconds = 0;
    if (hello_watch_server(&relay->watch, stream_input(relay->server),
                           stream_ended(relay->server) != STREAM_OPEN))
        in_over = stream_relay(relay->server, relay->client, &relay->bytes_in);
    if (!relay->permit.is_open)
        out_over = stream_relay(relay->client, relay->server, &relay->bytes_out);
    else if (!pass_out(relay, &out_over))
        return;
    relay->is_over = in_over && out_over;
    finish_if_sent(relay);
}

static void on_client_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct relay *relay = context;

    (void)fault, (void)detail;
    permit_close(&relay->permit, REASON_CONNECTION_LOST);
    relay_free(relay);
}

static void on_server_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct relay *relay = context;

    (void)fault, (void)detail;
    relay->bytes_in += evbuffer_get_length(stream_input(relay->server));
    evbuffer_add_buffer(stream_output(relay->client), stream_input(relay->server));
    permit_close(&relay->permit, REASON_UPSTREAM_RESET);
    stream_abort(relay->server);
    relay->server = NULL;
    relay->is_over = false;
    relay->is_broken = true;
    relay->permit.flow->idle_limit = LIMIT_STREAM_LINGER_SECONDS;
    pump(relay);
}

static const struct stream_handler client_handler = {
    .readable = pump, .drained = pump, .failed = on_client_failed};
static const struct stream_handler server_handler = {
    .readable = pump, .drained = pump, .failed = on_server_failed};

static void divert(struct relay *relay, const struct ruling *denial)
{
    // A TLS client would report a reset as a network fault, and try again.
    static const uint8_t access_denied[] = {21, 3, 3, 0, 2, 2, 49};
    bool alerts = denial->verdict == VERDICT_REJECT && relay->has_hello;
    struct inspector_flow *flow = relay->permit.flow;

    relay->watch = (struct hello_watch){0};
    if (denial->verdict == VERDICT_DECOY && share_has_room(&flow->sandbox->streams))
        relay->server = decoy_link_open(flow, denial, &server_handler, relay);
    if (relay->server) {
        flow->is_diverted = true;
        share_take(&flow->sandbox->streams);
        pump(relay);
        return;
    }
    if (alerts)
        evbuffer_add(stream_output(relay->client), access_denied, sizeof(access_denied));
    // The connection is already accepted, so the nearest thing to a drop is a plain close.
    if (alerts || denial->verdict == VERDICT_DROP) {
        stream_close(relay->client);
        relay->client = NULL;
    }
    relay_free(relay);
}

static void on_dialled(void *context, const struct dial_result *result)
{
    struct relay *relay = context;

    relay->dial = NULL;
    if (result->ruling.verdict != VERDICT_ALLOW) {
        permit_deny(&relay->permit, &result->ruling, result->detail);
        divert(relay, &result->ruling);
        return;
    }
    permit_use(&relay->permit, &result->reached);
    relay->server = result->stream;
    stream_set_handler(relay->server, &server_handler, relay);
    pump(relay);
}

static void abort_relay(struct inspector_flow *flow, enum reason reason)
{
    struct ruling fault = ruling_of_fault(reason);

    stop(flow->state, &fault, NULL);
}

static void review(struct inspector_flow *flow)
{
    struct relay *relay = flow->state;

    if (!relay->permit.is_open)
        return;
    struct ruling ruling = relay->has_hello ? flow_judge_hello(flow, &relay->hello)
                                            : flow_check_app(flow, flow_judge(flow));
    bool unread_will_do = ruling.mode == MODE_RAW || (ruling.mode == MODE_SNI && relay->has_hello);
    if (!unread_will_do || !permit_renew(&relay->permit, &ruling)) {
        abort_relay(flow, REASON_REVOKED);
    } else if (relay->dial) {
        dial_cancel(relay->dial);
        relay->dial = dial_start(&relay->permit, on_dialled, relay);
    }
}

static bool tick(struct inspector_flow *flow)
{
    return !finish_if_sent(flow->state);
}

static size_t buffered(const struct inspector_flow *flow)
{
    const struct relay *relay = flow->state;

    return socket_buffered(relay->client) + socket_buffered(relay->server);
}

static struct relay *relay_new(struct inspector_flow *flow, struct stream *client)
{
    static const struct flow_stage stage = {
        .review = review, .abort = abort_relay, .tick = tick, .buffered = buffered};
    struct relay *relay = must_alloc(sizeof(*relay));

    relay->permit = (struct permit){.flow = flow, .type = EVENT_FLOW, .describe = describe};
    relay->client = client;
    stream_set_handler(client, &client_handler, relay);
    flow_enter(flow, &stage, relay, LIMIT_SILENCE_SECONDS);
    return relay;
}

void relay_start(struct inspector_flow *flow, struct stream *client, const struct ruling *allowed,
                 const struct hello *hello)
{
    struct relay *relay = relay_new(flow, client);

    if (hello) {
        relay->has_hello = true;
        relay->hello = *hello;
        hello_watch_begin(&relay->watch, hello);
    }
    struct ruling ruling = permit_open_relay(&relay->permit, allowed);
    if (ruling.verdict == VERDICT_ALLOW)
        relay->dial = dial_start(&relay->permit, on_dialled, relay);
    else
        on_dialled(relay, &(struct dial_result){.ruling = ruling});
}

void relay_refused(struct inspector_flow *flow, struct stream *client, const struct ruling *denial,
                   bool has_hello)
{
    struct relay *relay = relay_new(flow, client);

    relay->has_hello = has_hello;
    divert(relay, denial);
}
