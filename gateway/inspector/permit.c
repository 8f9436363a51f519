// SPDX-License-Identifier: BSD-3-Clause
// Checks budgets and holds records, in the same way for requests, relays and UDP flows. It reads no
// traffic.
#include "inspector/permit.h"

#include "base/clock.h"

static void build(const struct permit *permit, struct record *record, const struct ruling *ruling,
                  enum reason ended, const char *detail)
{
    char text[ADDR_TEXT_SIZE];

    flow_record(permit->flow, record, permit->type, ruling, detail);
    if (ended != REASON_NONE)
        record_text(record, "sallyport.ended", reason_name(ended));
    if (permit->is_used && permit->reached.has_addr)
        record_text(record, "sallyport.upstream",
                    endpoint_format(&permit->reached.addr, permit->reached.port, text));
    permit->describe(permit, record);
}

struct ruling permit_open(struct permit *permit, const struct ruling *allowed, uint64_t bytes,
                          uint64_t promised)
{
    struct inspector_sandbox *sandbox = permit->flow->sandbox;
    const char *name = permit->flow->to.name;
    struct record record;

    INVARIANT(allowed->verdict == VERDICT_ALLOW && !permit->is_open);
    permit->ruling = *allowed;
    permit->rule_state = rule_state_of(sandbox, allowed->rule);

    struct ruling ruling = budget_check(permit->rule_state->spending, allowed, name, promised);

    if (ruling.verdict != VERDICT_ALLOW)
        return ruling;
    if (sandbox->holds >= LIMIT_OPEN_REQUESTS)
        return ruling_of_fault(REASON_TOO_MANY_REQUESTS);
    if (!share_has_room(&sandbox->streams))
        return ruling_of_fault(REASON_STREAMS_FULL);
    build(permit, &record, allowed, REASON_NONE, NULL);
    permit->hold = recorder_hold(sandbox->entry.recorder, &record);
    if (permit->hold < 0)
        return ruling_of_fault(REASON_LOG_FULL);

    permit->is_open = true;
    sandbox->holds++;
    share_take(&sandbox->streams);
    ruling = budget_count_request(permit->rule_state->spending, allowed, name);
    return ruling.verdict == VERDICT_ALLOW ? permit_spend(permit, bytes) : ruling;
}

struct ruling permit_open_relay(struct permit *permit, const struct ruling *allowed)
{
    const struct inspector_flow *flow = permit->flow;

    if (allowed->by_wildcard && honeytoken_scan_name(flow->sandbox->honeytokens, flow->to.name))
        return judge_refusal(flow->sandbox->policy, allowed->rule, REASON_HONEYTOKEN);
    return permit_open(permit, allowed, 0, 0);
}

struct ruling permit_spend(struct permit *permit, uint64_t bytes)
{
    return budget_count_bytes(permit->rule_state->spending, &permit->ruling, bytes);
}

bool permit_covers(const struct permit *permit, const struct reached *reached)
{
    const struct inspector_sandbox *sandbox = permit->flow->sandbox;

    return trust_equal(&permit->rule_state->trust, &reached->trust) &&
           (!reached->has_addr || judge_resolved(sandbox->policy, sandbox->inspector->site,
                                                 &permit->flow->to, &permit->ruling, &reached->addr)
                                          .verdict == VERDICT_ALLOW);
}

void permit_use(struct permit *permit, const struct reached *reached)
{
    INVARIANT(permit->is_open);
    permit->is_used = true;
    permit->reached = *reached;
}

bool permit_renew(struct permit *permit, const struct ruling *ruling)
{
    const char *name = permit->flow->to.name;
    struct permit renewed = *permit;

    if (ruling->verdict != VERDICT_ALLOW)
        return false;
    renewed.ruling = *ruling;
    renewed.rule_state = rule_state_of(permit->flow->sandbox, ruling->rule);
    if (permit->is_used && !permit_covers(&renewed, &permit->reached))
        return false;
    if (renewed.rule_state != permit->rule_state &&
        (budget_check(renewed.rule_state->spending, ruling, name, 0).verdict != VERDICT_ALLOW ||
         budget_count_request(renewed.rule_state->spending, ruling, name).verdict != VERDICT_ALLOW))
        return false;
    *permit = renewed;
    return true;
}

static void release(struct permit *permit, struct record *record)
{
    struct inspector_sandbox *sandbox = permit->flow->sandbox;

    recorder_finish(sandbox->entry.recorder, permit->hold, record);
    permit->is_open = false;
    sandbox->holds--;
    share_give_back(&sandbox->streams);
}

void permit_close(struct permit *permit, enum reason ended)
{
    struct record record;

    if (!permit->is_open)
        return;
    build(permit, &record, &permit->ruling, ended, NULL);
    release(permit, &record);
}

void permit_deny(struct permit *permit, const struct ruling *denial, const char *detail)
{
    struct recorder *recorder = permit->flow->sandbox->entry.recorder;
    struct ruling ruling = *denial;
    struct record record;

    if (!ruling.rule && permit->is_open)
        ruling.rule = permit->ruling.rule;
    if (permit->is_used)
        permit_close(permit, denial->reason);
    // Describing a request stores its WARC records, so one that is only counted is not described.
    if (!permit->is_open && !recorder_admit(recorder, permit->type, ruling.verdict, ruling.reason,
                                            rule_name_if_watched(ruling.rule), false, clock_wall()))
        return;
    build(permit, &record, &ruling, REASON_NONE, detail);
    if (permit->is_open)
        release(permit, &record);
    else
        recorder_write(recorder, &record);
}

void permit_follow_up(const struct permit *permit, const struct ruling *denial)
{
    struct record record;

    build(permit, &record, denial, REASON_NONE, NULL);
    record.head.flags |= EVENT_FOLLOW_UP;
    recorder_write(permit->flow->sandbox->entry.recorder, &record);
}
