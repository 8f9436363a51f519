// SPDX-License-Identifier: BSD-3-Clause
// What every flow has in common: its ticket, its place in the sandbox's list, its timeouts and the
// start of its records. It reads no traffic.
#include "inspector/flow.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

static enum reason refusal_of_flow(const struct inspector_sandbox *sandbox)
{
    if (sandbox->entry.cut)
        return REASON_QUARANTINED;
    if (sandbox->flow_count >= LIMIT_INSPECTED_FLOWS)
        return REASON_TOO_MANY_CONNECTIONS;
    return share_has_room(&sandbox->connections) ? REASON_NONE : REASON_CONNECTIONS_FULL;
}

struct inspector_flow *flow_new(struct inspector *inspector, const union peer *peer)
{
    struct ticket ticket;
    struct inspector_sandbox *sandbox;

    if (!tickets_find(inspector->tickets, &peer->any, &ticket) ||
        !(sandbox = sandbox_table_find(inspector->sandboxes, ticket.sandbox)))
        return NULL;

    enum reason refusal = refusal_of_flow(sandbox);
    struct inspector_flow *flow = must_alloc(sizeof(*flow));
    flow->sandbox = sandbox;
    flow->peer = *peer;
    flow->ticket = ticket;
    flow->to = (struct destination){.proto = ticket.tuple.proto,
                                    .port = ticket.tuple.dest_port,
                                    .addr = ticket.tuple.dest,
                                    .name = ticket.name[0] ? flow->ticket.name : NULL};
    LIST_INSERT_HEAD(&sandbox->flows, flow, link);
    sandbox->flow_count++;
    share_take(&sandbox->connections);
    inspector_sandbox_wake(sandbox);
    if (refusal == REASON_NONE)
        return flow;

    struct ruling fault = ruling_of_fault(refusal);
    flow_note(flow, &fault, NULL);
    flow_free(flow);
    return NULL;
}

struct inspector_flow *flow_new_lookup(const struct inspector_flow *cause,
                                       const struct destination *to, bool tls)
{
    struct inspector_flow *flow = must_alloc(sizeof(*flow));

    flow->sandbox = cause->sandbox;
    flow->peer = cause->peer;
    flow->ticket = cause->ticket;
    flow->is_lookup = true;
    flow->is_tls = tls;
    flow->to = *to;
    text_copy(flow->ticket.name, sizeof(flow->ticket.name), to->name ? to->name : "");
    flow->to.name = to->name ? flow->ticket.name : NULL;
    LIST_INSERT_HEAD(&flow->sandbox->flows, flow, link);
    flow->sandbox->flow_count++;
    share_take(&flow->sandbox->connections);
    return flow;
}

void flow_enter(struct inspector_flow *flow, const struct flow_stage *stage, void *state,
                unsigned idle_limit)
{
    flow->stage = stage;
    flow->state = state;
    flow->idle_limit = idle_limit;
    flow->idle_seconds = 0;
}

void flow_free(struct inspector_flow *flow)
{
    if (!flow)
        return;
    LIST_REMOVE(flow, link);
    flow->sandbox->flow_count--;
    share_give_back(&flow->sandbox->connections);
    if (flow->is_diverted)
        share_give_back(&flow->sandbox->streams);
    free(flow);
}

bool flow_has_ticket(const struct inspector_flow *flow)
{
    struct ticket now;

    return tickets_find(flow->sandbox->inspector->tickets, &flow->peer.any, &now) &&
           now.flow_id == flow->ticket.flow_id && now.sandbox == flow->ticket.sandbox;
}

struct ruling flow_check_app(const struct inspector_flow *flow, struct ruling ruling)
{
    if (ruling.verdict != VERDICT_ALLOW || !rule_app(ruling.rule) ||
        strcmp(rule_app(ruling.rule), flow->app) == 0)
        return ruling;
    return judge_refusal(flow->sandbox->policy, ruling.rule,
                         flow->app[0] ? REASON_APP_MISMATCH : REASON_APP_UNKNOWN);
}

struct ruling flow_judge(const struct inspector_flow *flow)
{
    return judge_flow(flow->sandbox->policy, flow->sandbox->inspector->site, &flow->to);
}

struct ruling flow_judge_hello(const struct inspector_flow *flow, const struct hello *hello)
{
    const struct inspector_sandbox *sandbox = flow->sandbox;
    struct hello_facts facts = {.sni = hello->name[0] ? hello->name : NULL,
                                .sni_size = strlen(hello->name),
                                .ech = hello->ech};

    return flow_check_app(
        flow, judge_hello(sandbox->policy, sandbox->inspector->site, &flow->to, &facts));
}

const char *flow_host(const struct inspector_flow *flow, char scratch[ADDR_TEXT_SIZE])
{
    return flow->to.name ? flow->to.name : addr_format(&flow->to.addr, scratch);
}

// A flow that is not read can have held a honeytoken only in its name.
static void describe_token(const struct inspector_flow *flow, struct record *record)
{
    const struct honeytoken *token =
        honeytoken_scan_name(flow->sandbox->honeytokens, flow->to.name);

    if (token)
        honeytoken_describe(token, record);
}

void flow_record(const struct inspector_flow *flow, struct record *record, enum event_type type,
                 const struct ruling *ruling, const char *detail)
{
    record_begin(record, type, clock_wall(), ruling->verdict, ruling->reason);
    record_flow(record, flow->ticket.flow_id, &flow->ticket.tuple);
    record_rule(record, ruling->rule);
    record_text(record, "sallyport.name", flow->to.name);
    record_text(record, "sallyport.detail", detail);
    if (type == EVENT_FLOW && ruling->reason == REASON_HONEYTOKEN)
        describe_token(flow, record);
    if (type == EVENT_FLOW) {
        record_text(record, "flow.state", "relayed");
        record_text(record, "app_proto", flow->app);
    }
}

void flow_record_totals(struct record *record, uint64_t bytes_out, uint64_t bytes_in)
{
    record_number(record, "flow.bytes_toserver", bytes_out);
    record_number(record, "flow.bytes_toclient", bytes_in);
}

void flow_note(const struct inspector_flow *flow, const struct ruling *ruling, const char *detail)
{
    struct record record;

    flow_record(flow, &record, EVENT_FLOW, ruling, detail);
    recorder_note(flow->sandbox->entry.recorder, &record);
}

void flows_tick(struct inspector_sandbox *sandbox)
{
    size_t room = LIMIT_BUFFERED_BYTES;

    for (struct inspector_flow *flow = LIST_FIRST(&sandbox->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, link);
        flow->idle_seconds++;
        if (flow->stage->tick && !flow->stage->tick(flow))
            continue;
        size_t buffered = flow->stage->buffered(flow);
        if (buffered > room) {
            flow->stage->abort(flow, REASON_TOO_MUCH_BUFFERED);
            continue;
        }
        room -= buffered;
        // A flow that the sandbox has closed may still have an upload to deliver, hence the wait.
        if (flow->idle_seconds > LIMIT_ORPHAN_SECONDS && !flow_has_ticket(flow))
            flow->stage->abort(flow, REASON_CONNECTION_LOST);
        else if (flow->idle_seconds > flow->idle_limit)
            flow->stage->abort(flow, REASON_IDLE);
    }
}
