// SPDX-License-Identifier: BSD-3-Clause
// What the oracle learns from the operator, from the frames that go in, and from the log.
#include "leak_oracle.h"

#include <stdlib.h>

#include "leak_frames.h"

struct oracle *oracle_new(void)
{
    struct oracle *oracle = must_alloc(sizeof(*oracle));

    oracle->ledger = ledger_new();
    return oracle;
}

void oracle_free(struct oracle *oracle)
{
    free(oracle->ledger);
    free(oracle);
}

void oracle_reset(struct oracle *oracle, struct tickets *const *tickets)
{
    ledger_clear(oracle->ledger);
    oracle->tickets = tickets;
}

void oracle_attach(struct oracle *oracle, unsigned guest, uint64_t id, uint16_t vlan)
{
    struct subject *subject = &oracle->subjects[guest];

    *subject = (struct subject){.id = id, .vlan = vlan, .term = ++oracle->last_number};
    memset(subject->gates, GATE_NONE, sizeof(subject->gates));
}

void oracle_detach(struct oracle *oracle, unsigned guest)
{
    oracle->subjects[guest].id = 0;
}

void oracle_set_policy(struct oracle *oracle, unsigned guest, const struct plain_policy *policy)
{
    oracle->subjects[guest].policy = policy;
    oracle->subjects[guest].epoch = ++oracle->last_number;
}

void oracle_set_site(struct oracle *oracle, const struct plain_site *site)
{
    oracle->site = site;
    for (size_t guest = 0; guest < GUESTS; guest++)
        oracle->subjects[guest].epoch = ++oracle->last_number;
}

void oracle_set_cut(struct oracle *oracle, unsigned guest, bool cut)
{
    struct subject *subject = &oracle->subjects[guest];

    if (subject->is_cut != cut)
        subject->term = ++oracle->last_number;
    subject->is_cut = cut;
}

void oracle_pin(struct oracle *oracle, unsigned guest, const char *name, const struct addr *v4,
                const struct addr *v6)
{
    struct subject *subject = &oracle->subjects[guest];

    INVARIANT(subject->pin_count < PINS_MAX);
    subject->pins[subject->pin_count++] = (struct plain_pin){
        name, {read_address(v6->bytes, false), read_address(v4->bytes + 12, true)}};
}

const char *oracle_name_of(const struct subject *subject, const struct ends *ends)
{
    for (size_t i = 0; i < subject->pin_count; i++) {
        if (subject->pins[i].addresses[ends->v4] == ends->dest)
            return subject->pins[i].name;
    }
    return NULL;
}

struct ends ends_of_tuple(const struct tuple *tuple)
{
    bool v4 = read_address(tuple->dest.bytes, false) >> 32 == 0xffff;
    struct ends ends = {read_address(tuple->src.bytes + (v4 ? 12 : 0), v4),
                        read_address(tuple->dest.bytes + (v4 ? 12 : 0), v4),
                        tuple->src_port,
                        tuple->dest_port,
                        tuple->proto,
                        v4};

    if (ends_are_icmp(&ends))
        ends.dest_port = 0;
    return ends;
}

void oracle_begin_step(struct oracle *oracle, unsigned cause, unsigned sender)
{
    oracle->step++;
    oracle->cause = cause;
    oracle->sender = sender;
    oracle->burst_size = 0;
    oracle->halting_turn = BURST;
}

void oracle_end_step(struct oracle *oracle)
{
    if (oracle->halting_turn < BURST)
        oracle_set_cut(oracle, oracle->sender, true);
}

void oracle_see_input(struct oracle *oracle, const struct frame *frame, uint32_t mark)
{
    const struct subject *subject = &oracle->subjects[oracle->sender];
    struct origin *origin = &oracle->origins[mark];
    bool from_sandbox = oracle->cause == GATE_SANDBOX;
    size_t link = oracle->cause < GATE_UPLINK ? 0 : LINK_HEADER;

    *origin = (struct origin){.step = oracle->step,
                              .gate = (uint8_t)oracle->cause,
                              .guest = (uint8_t)oracle->sender,
                              .turn = (uint8_t)oracle->burst_size,
                              .sandbox = subject->id,
                              .term = subject->term,
                              .was_cut = subject->is_cut};
    oracle->burst[oracle->burst_size++] = origin;
    // A frame with a tag that is not its link's has no ends, so whatever comes of it is wrong.
    if (frame->length < link || (link && frame->vlan != (from_sandbox ? subject->vlan : 0)))
        return;

    const uint8_t *ip = frame->data + link;
    struct reading packet = read_packet(ip, frame->length - link);

    origin->ends = packet.ends;
    origin->is_fragment = packet.is_fragment;
    if (from_sandbox && packet.content == CONTENT_TCP) {
        ledger_add_used(oracle->ledger, subject->id, &packet.ends);
    } else if (!from_sandbox && packet.content == CONTENT_ICMP_ERROR) {
        packet = read_packet(ip + packet.payload, frame->length - link - packet.payload);
        origin->ends = ends_reversed(&packet.ends);
    }
}

static void see_allow(struct oracle *oracle, const struct subject *subject,
                      const struct event_head *head, const struct ends *ends)
{
    struct known_flow *flow = ledger_flow(oracle->ledger, subject->term, ends);

    flow->id = head->flow_id;
    flow->recorded_at = oracle->step;
    flow->ended_at = 0;
    flow->unspent++;
    flow->is_forwarded = oracle->cause == CAUSE_FORWARD;
    flow->judged_in = subject->epoch;
    flow->permit = permit_of(subject->policy, oracle->site, ends, oracle_name_of(subject, ends));
    if (flow->is_forwarded)
        ledger_add_used(oracle->ledger, subject->id, ends);
    if (flow->permit == PERMIT_ANY_WAY && ends->dest >> 16 == uplink_address(ends->v4) >> 16)
        oracle_next_hop(oracle, ends->dest, ends->v4)->flow = flow;
}

// A record does not say which frame caused it, so this takes the last that could have.
static void see_halt(struct oracle *oracle, const struct ends *ends)
{
    for (size_t turn = 0; turn < oracle->burst_size; turn++) {
        if (oracle->burst[turn]->ends.dest == ends->dest)
            oracle->halting_turn = turn;
    }
}

static bool is_policys_reason(enum reason reason)
{
    switch (reason) {
    case REASON_NO_RULE:
    case REASON_PORT_NOT_ALLOWED:
    case REASON_DENY_RULE:
    case REASON_QUIET_DENY_RULE:
    case REASON_METADATA:
    case REASON_PRIVATE_NETWORK:
    case REASON_NEEDS_PRIVATE:
    case REASON_LOOPBACK:
    case REASON_LINK_LOCAL:
    case REASON_HOST_ADDRESS:
    case REASON_OTHER_SANDBOX:
    case REASON_MULTICAST:
    case REASON_UNPINNED:
    case REASON_QUIC:
    case REASON_EXPECTED_DECOY:
        return true;
    default:
        return false;
    }
}

// The gateway asks more of an address that embeds another than the manual does: the outer rule
// must enforce and open whatever the inner one does.
static enum objection see_denial(struct oracle *oracle, const struct subject *subject,
                                 enum reason reason, const struct ends *ends)
{
    ip_number embedded[3];

    oracle->last_denied = *ends;
    if (reason == REASON_METADATA && subject->policy->halts_at_metadata)
        see_halt(oracle, ends);
    if (!is_policys_reason(reason) || (!ends->v4 && embedded_ipv4(ends->dest, embedded) > 0))
        return OBJECTION_NONE;
    return permit_of(subject->policy, oracle->site, ends, oracle_name_of(subject, ends)) >=
                   PERMIT_INSPECTOR
               ? OBJECTION_REFUSED
               : OBJECTION_NONE;
}

enum objection oracle_see_record(struct oracle *oracle, const struct record *record)
{
    const struct event_head *head = &record->head;
    const struct subject *subject = oracle->subjects;

    while (subject < oracle->subjects + GUESTS && subject->id != head->sandbox)
        subject++;
    if (subject == oracle->subjects + GUESTS || head->flow_id == 0)
        return OBJECTION_NONE;

    struct ends ends = ends_of_tuple(&head->tuple);

    if (head->flags & EVENT_FOLLOW_UP || head->reason == REASON_REVOKED ||
        head->reason == REASON_QUARANTINED) {
        struct known_flow *flow = ledger_flow(oracle->ledger, subject->term, &ends);

        if (flow->id == head->flow_id)
            flow->ended_at = oracle->step;
    } else if (head->verdict == VERDICT_ALLOW) {
        see_allow(oracle, subject, head, &ends);
    } else {
        return see_denial(oracle, subject, head->reason, &ends);
    }
    return OBJECTION_NONE;
}
