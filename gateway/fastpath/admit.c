// SPDX-License-Identifier: BSD-3-Clause
// Turns the judge's ruling on a new flow into a path. Whatever goes wrong here ends in a denial.
#include "fastpath/admit.h"

#include "fastpath/delay.h"
#include "fastpath/shortcut.h"
#include "fastpath/triage.h"
#include "fastpath/uplink.h"

static enum path path_of_allow(const struct engine *engine, const struct tuple *tuple,
                               struct ruling *ruling)
{
    if (!ruling->needs_inspector && uplink_carries(engine, addr_is_v4(&tuple->dest)))
        return PATH_UPLINK;
    if (!proto_is_icmp(tuple->proto))
        return (enum path)SERVICE_INSPECTOR;
    ruling->verdict = VERDICT_REJECT;
    ruling->reason = REASON_NEEDS_UPLINK;
    return PATH_NONE;
}

struct ruling admit_judge(const struct engine *engine, const struct engine_sandbox *sandbox,
                          const struct tuple *tuple, char name[NAME_SIZE], enum path *path)
{
    bool icmp = proto_is_icmp(tuple->proto);
    struct destination to = {
        .proto = tuple->proto,
        .port = icmp ? 0 : tuple->dest_port,
        .addr = tuple->dest,
        .name = pins_name(sandbox->config.pins, &tuple->dest, name) ? name : NULL,
    };
    struct ruling ruling = judge_flow(sandbox->config.policy, engine->config.site, &to);

    *path = PATH_NONE;
    if (addr_is_group(&tuple->dest) || addr_is_unspecified(&tuple->dest))
        ruling.verdict = VERDICT_DROP; // nothing could answer from there
    else if (ruling.verdict == VERDICT_ALLOW)
        *path = path_of_allow(engine, tuple, &ruling);
    else if (ruling.verdict == VERDICT_DECOY)
        *path = icmp ? PATH_ECHO : (enum path)SERVICE_HONEYNET;
    return ruling;
}

// Cuts the sandbox off here, before the event is recorded, so that no packet passes while control
// reacts.
static bool cut_if_alarming(struct engine *engine, struct engine_sandbox *sandbox,
                            enum reason reason, enum verdict verdict, const struct rule *rule)
{
    uint32_t cutting = rule && rule->watched ? policy_cutting_alarms(sandbox->config.policy, rule)
                                             : sandbox->cutting_alarms;

    if (cutting == 0 || !(reason_alarms(reason, verdict) & cutting))
        return false;
    flows_cut(engine, sandbox);
    recorder_mark_cut(sandbox->config.recorder);
    return true;
}

void admit_fault(struct engine *engine, struct engine_sandbox *sandbox, const struct tuple *tuple,
                 enum reason reason)
{
    cut_if_alarming(engine, sandbox, reason, VERDICT_DROP, NULL);
    journal_fault(engine, sandbox, tuple, reason);
}

ASIDE void admit_reject(struct engine *engine, struct engine_sandbox *sandbox,
                        const struct frame *frame, const struct packet *packet)
{
    struct link_address where = sender_of(frame);
    struct draft draft;

    if ((packet->tcp_flags & FLAG_RST) || addr_is_group(&packet->tuple.dest) ||
        !rate_take(&sandbox->replies, engine->now))
        return;

    // A refused flow does not keep why, and the rate above bounds the cost of asking again.
    char name[NAME_SIZE];
    enum path path;
    enum missing missing = admit_judge(engine, sandbox, &packet->tuple, name, &path).missing;
    const struct prefix *own = station_prefix(&sandbox->config.gateway, packet->v4);

    if (missing == MISSING_HOST && !sandbox->config.cut)
        draft_icmp_error(&draft, packet, own->bits ? &own->addr : &packet->tuple.dest,
                         ICMP_ERROR_HOST_UNREACHABLE, 0);
    else if (packet->tuple.proto == IPPROTO_TCP)
        draft_refusal(&draft, packet);
    else
        draft_icmp_error(&draft, packet, &packet->tuple.dest,
                         packet->tuple.proto == IPPROTO_UDP ? ICMP_ERROR_PORT_UNREACHABLE
                                                            : ICMP_ERROR_PROHIBITED,
                         0);
    address_to_sandbox(&draft.frame, &draft.packet, sandbox, &where);
    if (missing == MISSING_SERVICE && !sandbox->config.cut)
        delay_frame(engine, &draft.frame, &packet->tuple.dest);
    if (draft.frame.to != GATE_NONE)
        engine->config.emit(engine->config.context, &draft.frame);
}

static ASIDE enum reason open_for(struct engine *engine, struct engine_sandbox *sandbox,
                                  const struct flow_start *start, enum path path,
                                  const struct frame *frame, struct flow **out)
{
    struct link_address where = sender_of(frame);

    return flow_open(engine, sandbox, start, path, &where, out);
}

static ASIDE struct flow *start_allowed(struct engine *engine, struct engine_sandbox *sandbox,
                                        const struct flow_start *start, enum path path,
                                        const struct frame *frame, enum reason *fault)
{
    struct flow *flow;

    *fault = open_for(engine, sandbox, start, path, frame, &flow);
    if (flow && !journal_allow(engine, sandbox, start)) {
        flow_discard(engine, flow);
        *fault = REASON_LOG_FULL;
        return NULL;
    }
    return flow;
}

// A denial keeps its own reason whatever limit it meets, so that no flood can hide an alarm.
static struct flow *start_denied(struct engine *engine, struct engine_sandbox *sandbox,
                                 const struct flow_start *start, struct ruling *ruling,
                                 enum path path, const struct frame *frame)
{
    struct flow *flow = NULL;

    if (cut_if_alarming(engine, sandbox, ruling->reason, ruling->verdict, ruling->rule) ||
        (ruling->verdict != VERDICT_DROP && !rate_take(&sandbox->refusals, engine->now)) ||
        (ruling->verdict == VERDICT_DECOY &&
         open_for(engine, sandbox, start, path, frame, &flow) != REASON_NONE))
        ruling->verdict = VERDICT_DROP;

    bool recorded = journal_denial(engine, sandbox, start);

    if (flow || sandbox->config.cut)
        return flow;
    // A refused flow is remembered only so that its repeats make no more events.
    if (recorded)
        open_for(engine, sandbox, start, PATH_NONE, frame, &flow);
    else if (ruling->verdict == VERDICT_DROP)
        shortcut_note_denial(engine, sandbox, start->tuple, ruling);
    return flow;
}

struct flow *admit(struct engine *engine, struct engine_sandbox *sandbox, const struct frame *frame,
                   const struct packet *packet)
{
    char name[NAME_SIZE];
    enum path path;
    struct ruling ruling = admit_judge(engine, sandbox, &packet->tuple, name, &path);
    struct flow_start start = {&packet->tuple, &ruling, name, next_flow_id(engine)};
    struct flow *flow;

    if (ruling.verdict == VERDICT_ALLOW) {
        enum reason fault;

        flow = start_allowed(engine, sandbox, &start, path, frame, &fault);
        if (!flow) {
            ruling.verdict = VERDICT_REJECT;
            ruling.reason = fault;
            journal_denial(engine, sandbox, &start);
        }
    } else {
        flow = start_denied(engine, sandbox, &start, &ruling, path, frame);
    }
    if (!flow && ruling.verdict == VERDICT_REJECT)
        admit_reject(engine, sandbox, frame, packet);
    // A label for a server's flow would not name the server, and the honeynet names the protocol.
    if (flow && engine->config.sample && !sandbox->config.owner &&
        !proto_is_icmp(packet->tuple.proto) && rate_take(&sandbox->samples, engine->now))
        flow->samples = SAMPLES_PER_FLOW;
    return flow;
}

ASIDE struct flow *admit_dns(struct engine *engine, struct engine_sandbox *sandbox,
                             const struct frame *frame, const struct packet *packet)
{
    static const struct ruling to_resolver = {.verdict = VERDICT_ALLOW, .reason = REASON_ALLOWED};
    struct flow_start start = {&packet->tuple, &to_resolver, "", next_flow_id(engine)};
    struct flow *flow;
    enum reason fault =
        open_for(engine, sandbox, &start, (enum path)SERVICE_RESOLVER, frame, &flow);

    if (fault != REASON_NONE)
        journal_fault(engine, sandbox, &packet->tuple, fault);
    return flow;
}
