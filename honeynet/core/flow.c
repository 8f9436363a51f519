// SPDX-License-Identifier: BSD-3-Clause
// Turns what a sandbox did in a decoy into records, and fills the world's facts into replies.
#include "honeynet/core/flow.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "honeynet/core/encoding.h"
#include "honeynet/core/scenario.h"

// How much of each text an event keeps, so that a long one does not crowd out the rest.
enum {
    SHORT_TEXT = 200,
    LONG_TEXT = 1000,
};

// Requests with a grave alarm that are kept at once, and then each second, past the limit on
// events.
enum {
    GRAVE_BURST = 16,
    GRAVE_PER_SECOND = 1,
};

struct decoy_event upload_event(const struct upload *upload, const char *name, const char *faked)
{
    return (struct decoy_event){.action = "upload",
                                .request = name,
                                .faked = faked,
                                .input = upload->bytes,
                                .input_size = upload->kept,
                                .upload = upload,
                                .upload_name = name};
}

void decoy_flow_begin(struct decoy_flow *flow, struct decoy_sandbox *sandbox,
                      const struct ticket *ticket)
{
    *flow = (struct decoy_flow){
        .sandbox = sandbox,
        .ticket = *ticket,
        .service = ticket->tuple.proto == IPPROTO_UDP ? "udp" : "tcp",
    };
    flow->ticket.rule[RULE_NAME_SIZE - 1] = '\0';
    flow->ticket.name[NAME_SIZE - 1] = '\0';
    if (!name_canonical(flow->ticket.name, strlen(flow->ticket.name), flow->host))
        addr_format(&ticket->tuple.dest, flow->host);
}

// The judge never sees a connection from one decoy to the next, so its reason is found here.
static void judge_onward(struct decoy_flow *flow, enum reason floor)
{
    struct ticket *ticket = &flow->ticket;
    const json_t *scenario = flow->sandbox->scenario;
    const json_t *denial = scenario_find(scenario, "denied", flow->host, ticket->tuple.dest_port);

    ticket->watched = flag_of(denial, "watched");
    text_copy(ticket->rule, sizeof(ticket->rule), denial ? text_of(denial, "rule") : "");
    if (flag_of(denial, "quiet"))
        ticket->reason = REASON_QUIET_DENY_RULE;
    else if (!denial && (floor == REASON_NONE || floor == REASON_PRIVATE_NETWORK) &&
             scenario_expects(scenario, flow->host, ticket->tuple.dest_port))
        ticket->reason = REASON_EXPECTED_DECOY;
    else
        ticket->reason = floor != REASON_NONE ? floor : denial ? REASON_DENY_RULE : REASON_NO_RULE;
}

bool decoy_flow_onward(struct decoy_flow *flow, const struct decoy_flow *from, const char *host,
                       uint16_t port, enum reason floor)
{
    struct ticket ticket = from->ticket;

    ticket.tuple.dest_port = port;
    if (!text_among(host, OWN_HOST)) {
        ticket.name[0] = '\0';
        if (!addr_parse(host, &ticket.tuple.dest)) {
            // A name has no address here, so its events keep that of the host before it.
            ticket.tuple.dest = from->ticket.tuple.dest;
            if (!name_canonical(host, strlen(host), ticket.name))
                return false;
        }
    }
    decoy_flow_begin(flow, from->sandbox, &ticket);
    judge_onward(flow, floor);
    return addr_is_v4(&ticket.tuple.dest) == addr_is_v4(&from->ticket.tuple.dest) &&
           host_answer(flow->sandbox, decoy_flow_host(flow), port) == HOST_ACCEPTS;
}

static void add_truncated(struct record *record, const char *key, const void *bytes, size_t size,
                          size_t most)
{
    if (size > most)
        record->head.flags |= EVENT_TRUNCATED;
    if (size > 0)
        record_bytes(record, key, bytes, size_min(size, most));
}

static void add_text(struct record *record, const char *key, const char *text, size_t most)
{
    add_truncated(record, key, text, text ? strlen(text) : 0, most);
}

static void add_http(struct record *record, const struct decoy_flow *flow,
                     const struct decoy_event *event)
{
    const struct http_head *head = event->http;
    struct http_host host;

    record_text(record, "http.hostname",
                http_host_parse(head->authority, &host) ? host.name : flow->host);
    add_text(record, "http.http_method", head->method, 32);
    if (head->version)
        record_text(record, "http.protocol", http_version_name(head->version));
    if (event->status)
        record_number(record, "http.status", event->status);
    add_text(record, "http.http_user_agent", http_head_get(head, "User-Agent"), SHORT_TEXT);
    add_text(record, "http.url", head->target, LONG_TEXT);
}

static void add_upload(struct record *record, const struct decoy_event *event)
{
    char digest[DIGEST_TEXT_SIZE];

    record_text(record, "upload.sha256", upload_sha256(event->upload, digest));
    record_number(record, "upload.size", event->upload->size);
    record_flag(record, "upload.stored", upload_keep(event->upload));
    add_text(record, "upload.name", event->upload_name, SHORT_TEXT);
}

// The event that raises an alarm outlasts a flood. So must the one that keeps its request.
static bool keeps_grave_request(struct decoy_sandbox *sandbox, const struct decoy_event *event,
                                uint64_t now)
{
    sandbox->grave_records.burst = GRAVE_BURST;
    sandbox->grave_records.per_second = GRAVE_PER_SECOND;
    return event->recording && recording_is_grave(event->recording) &&
           rate_take(&sandbox->grave_records, now);
}

static void write_event(struct decoy_flow *flow, const struct decoy_event *event,
                        const struct honeytoken *token)
{
    const struct ticket *ticket = &flow->ticket;
    enum reason reason = token           ? REASON_HONEYTOKEN
                         : event->upload ? REASON_PUBLISH
                         : event->reason ? event->reason
                                         : ticket->reason;
    // The inspector has raised any honeytoken in a request that it sent here.
    bool follow_up = reason == ticket->reason || (token && ticket->is_scanned);
    uint64_t now = clock_wall();
    struct record record;

    // No flood may hide that evidence is missing.
    bool is_first_loss = event->unread && !flow->sandbox->has_unread;

    flow->sandbox->has_unread |= is_first_loss;
    flow->event_count++;
    if (!is_first_loss && !keeps_grave_request(flow->sandbox, event, now) &&
        !recorder_admit(flow->sandbox->entry.recorder, EVENT_DECOY, VERDICT_DECOY, reason,
                        ticket->watched ? ticket->rule : NULL, follow_up, now))
        return;
    record_begin(&record, EVENT_DECOY, now, VERDICT_DECOY, reason);
    record_flow(&record, ticket->flow_id, &ticket->tuple);
    if (follow_up)
        record.head.flags |= EVENT_FOLLOW_UP;
    if (ticket->watched)
        record.head.flags |= EVENT_WATCHED;
    record_text(&record, "app_proto", flow->app_proto);
    record_text(&record, "sallyport.name", ticket->name);
    record_text(&record, "sallyport.rule", ticket->rule);
    ticket_record_server(ticket, &record);
    record_text(&record, "tls.sni", flow->sni);
    record_text(&record, "decoy.service", flow->service);
    record_text(&record, "decoy.action", token ? "honeytoken" : event->action);
    if (token)
        honeytoken_describe(token, &record);
    if (event->upload)
        add_upload(&record, event);
    if (event->recording)
        recording_store(event->recording, &record);
    if (event->bytes)
        record_number(&record, "decoy.bytes", event->bytes);
    if (event->unread)
        record_number(&record, "decoy.unread", event->unread);
    if (event->exit_status)
        record_number(&record, "decoy.exit_status", (uint64_t)*event->exit_status);
    if (event->is_forward)
        record_flag(&record, "decoy.forward", true);
    if (event->failed)
        record_flag(&record, "decoy.failed", true);
    add_text(&record, "decoy.faked", event->faked, SHORT_TEXT);
    add_text(&record, "sallyport.detail", event->detail, SHORT_TEXT);
    add_text(&record, "decoy.user", event->user, SHORT_TEXT);
    add_text(&record, "decoy.password", event->password, SHORT_TEXT);
    add_text(&record, "decoy.response", event->response, SHORT_TEXT);
    if (event->http)
        add_http(&record, flow, event);
    add_text(&record, "decoy.request", event->request, event->http ? SHORT_TEXT : 3 * LONG_TEXT);
    if (event->input_size > 0)
        record_bytes(&record, "decoy.input", event->input, size_min(event->input_size, LONG_TEXT));
    recorder_write(flow->sandbox->entry.recorder, &record);
}

void decoy_flow_log(struct decoy_flow *flow, const struct decoy_event *event)
{
    write_event(flow, event, NULL);
}

void decoy_flow_log_unread(struct decoy_flow *flow, uint64_t size, const char *why)
{
    if (size > 0)
        write_event(flow, &(struct decoy_event){.action = "error", .detail = why, .unread = size},
                    NULL);
}

bool decoy_flow_raise_honeytoken(struct decoy_flow *flow, const struct honeytoken *token,
                                 const struct decoy_event *context)
{
    if (token)
        write_event(flow, context ? context : &(struct decoy_event){0}, token);
    return token != NULL;
}

bool decoy_flow_scan(struct decoy_flow *flow, struct honeytoken_scan *scan, const void *bytes,
                     size_t size, const struct decoy_event *context)
{
    return decoy_flow_raise_honeytoken(
        flow, honeytoken_scan(flow->sandbox->tokens, scan, bytes, size), context);
}

const struct host *decoy_flow_host(struct decoy_flow *flow)
{
    if (!flow->machine.system || !text_is(flow->machine.name, flow->host))
        INVARIANT(host_find(flow->sandbox, flow->host, &flow->machine));
    return &flow->machine;
}

const char *decoy_flow_fact(struct decoy_flow *flow, const char *name)
{
    const char *fact = host_fact(decoy_flow_host(flow), name);

    return fact ? fact : decoy_sandbox_fact(flow->sandbox, name);
}

char *decoy_flow_expand(struct decoy_flow *flow, const char *text)
{
    struct evbuffer *out = buffer_create();
    const char *open;
    char *expanded;

    while ((open = strstr(text, "${"))) {
        size_t length = strcspn(open + 2, "}");
        char name[32] = "";

        INVARIANT(length < sizeof(name) && open[2 + length] == '}');
        memcpy(name, open + 2, length);
        evbuffer_add(out, text, (size_t)(open - text));
        buffer_text(out, decoy_flow_fact(flow, name));
        text = open + length + 3;
    }
    evbuffer_add(out, text, strlen(text) + 1);
    expanded = must_strdup((const char *)buffer_bytes(out));
    buffer_destroy(out);
    return expanded;
}

void decoy_flow_vprint(struct decoy_flow *flow, struct evbuffer *out, const char *format,
                       va_list arguments)
{
    char *expanded = decoy_flow_expand(flow, format);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" // no fact has a percent sign
    evbuffer_add_vprintf(out, expanded, arguments);
#pragma GCC diagnostic pop
    free(expanded);
}

void decoy_flow_print(struct decoy_flow *flow, struct evbuffer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    decoy_flow_vprint(flow, out, format, arguments);
    va_end(arguments);
}

char *random_id(const char *alphabet, char *out, size_t length)
{
    struct seed once;

    random_bytes(&once, sizeof(once));
    return seed_text(&once, "", alphabet, out, length);
}

char *random_uuid(char out[UUID_SIZE])
{
    random_id(ALPHABET_HEX, out, UUID_SIZE - 1);
    out[8] = out[13] = out[18] = out[23] = '-';
    out[14] = '4';
    out[19] = '9';
    return out;
}
