// SPDX-License-Identifier: BSD-3-Clause
// Builds the fast path's events.
#include "fastpath/journal.h"

#include "policy/judge_decoy.h"

ASIDE void journal_fault(struct engine *engine, struct engine_sandbox *sandbox,
                         const struct tuple *tuple, enum reason reason)
{
    struct recorder *recorder = sandbox->config.recorder;
    struct record record;

    if (!recorder_admit(recorder, EVENT_FLOW, VERDICT_DROP, reason, NULL, false, engine->wall))
        return;
    record_begin(&record, EVENT_FLOW, engine->wall, VERDICT_DROP, reason);
    if (tuple)
        record_flow(&record, 0, tuple);
    record_text(&record, "flow.state", "packet");
    recorder_write(recorder, &record);
}

static void describe_start(struct record *record, const struct engine *engine,
                           const struct flow_start *start)
{
    record_begin(record, EVENT_FLOW, engine->wall, start->ruling->verdict, start->ruling->reason);
    record_flow(record, start->id, start->tuple);
    record_text(record, "flow.state", "new");
    record_rule(record, start->ruling->rule);
    record_text(record, "sallyport.name", start->name);
}

bool journal_allow(struct engine *engine, struct engine_sandbox *sandbox,
                   const struct flow_start *start)
{
    struct record record;

    describe_start(&record, engine, start);
    return recorder_allow(sandbox->config.recorder, &record);
}

static ASIDE void write_denial(const struct engine *engine, struct recorder *recorder,
                               const struct flow_start *start)
{
    struct record record;

    describe_start(&record, engine, start);
    record_text(&record, "sallyport.detail", missing_meaning(start->ruling->missing));
    recorder_write(recorder, &record);
}

bool journal_denial(struct engine *engine, struct engine_sandbox *sandbox,
                    const struct flow_start *start)
{
    struct recorder *recorder = sandbox->config.recorder;

    if (!recorder_admit(recorder, EVENT_FLOW, start->ruling->verdict, start->ruling->reason,
                        rule_name_if_watched(start->ruling->rule), false, engine->wall))
        return false;
    write_denial(engine, recorder, start);
    return true;
}

void journal_end(struct engine *engine, const struct flow *flow, enum reason cause)
{
    struct engine_sandbox *sandbox = flow_sandbox(engine, flow);
    struct tuple tuple = flow_tuple(flow);
    bool closed = flow->state == FLOW_CLOSED;
    // When the gateway ends a flow that is still open, that is a new verdict and not a follow-up.
    bool verdict = !closed && (cause == REASON_REVOKED || cause == REASON_QUARANTINED);
    const char *how = closed ? "closed" : cause == REASON_NONE ? "timeout" : reason_name(cause);
    char name[NAME_SIZE];
    struct record record;

    record_begin(&record, EVENT_FLOW, engine->wall, verdict ? VERDICT_REJECT : flow->verdict,
                 verdict ? cause : flow->reason);
    record.head.flags = verdict ? 0 : EVENT_FOLLOW_UP;
    record_flow(&record, flow->id, &tuple);
    record_text(&record, "flow.state", "closed");
    record_text(&record, "flow.reason", how);
    record_number(&record, "flow.pkts_toserver", flow->packets[FROM_SANDBOX]);
    record_number(&record, "flow.pkts_toclient", flow->packets[TO_SANDBOX]);
    record_number(&record, "flow.bytes_toserver", flow->bytes[FROM_SANDBOX]);
    record_number(&record, "flow.bytes_toclient", flow->bytes[TO_SANDBOX]);
    record_number(&record, "flow.age", flow_duration(flow) / SECOND);
    if (pins_name(sandbox->config.pins, &tuple.dest, name))
        record_text(&record, "sallyport.name", name);
    recorder_note(sandbox->config.recorder, &record);
}

ASIDE void journal_sample(struct engine *engine, struct flow *flow, const struct packet *packet)
{
    struct sample sample = {
        .sandbox = flow_sandbox(engine, flow)->config.id,
        .flow_id = flow->id,
        .time = engine->wall,
        .tuple = flow_tuple(flow),
        .verdict = flow->verdict,
        .reason = flow->reason,
        .last = --flow->samples == 0,
    };

    engine->config.sample(engine->config.context, &sample, packet->ip,
                          size_min(packet->length, SAMPLE_PACKET_BYTES));
}
