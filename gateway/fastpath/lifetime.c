// SPDX-License-Identifier: BSD-3-Clause
// Starts and ends flows.
//
// A flow is opened with the path that its verdict chose, and holds a ticket or a NAT port until it
// is discarded. flow_track() follows its state from packet to packet. While open it is on its
// sandbox's live list. Once closed or denied it is on the spare list, where it only catches late
// packets and is evicted when room is needed. It ends by expiry, eviction, revocation or a cut.
//
// No sandbox can starve another: once a shared table is three quarters full, the rest is kept for
// sandboxes that hold less than an even share of that quarter.
#include "fastpath/lifetime.h"

#include "base/text.h"
#include "fastpath/delay.h"
#include "fastpath/uplink.h"
#include "policy/judge_decoy.h"

enum {
    NAT_FIRST_PORT = 1024,
    NAT_TRIES = 128,
    SHARE_MIN = 16,
};

static struct flow_list *list_of(struct engine_sandbox *sandbox, const struct flow *flow)
{
    return flow->spare ? &sandbox->spare : &sandbox->live;
}

static void list_append(struct flow_table *table, struct flow_list *list, struct flow *flow)
{
    uint32_t number = flow_number(table, flow);

    flow->previous = list->last;
    flow->next = 0;
    *(list->last ? &flow_at(table, list->last)->next : &list->first) = number;
    list->last = number;
}

static void list_remove(struct flow_table *table, struct flow_list *list, const struct flow *flow)
{
    *(flow->previous ? &flow_at(table, flow->previous)->next : &list->first) = flow->next;
    *(flow->next ? &flow_at(table, flow->next)->previous : &list->last) = flow->previous;
}

ASIDE void flow_move_to_list(struct engine *engine, struct flow *flow)
{
    struct engine_sandbox *sandbox = flow_sandbox(engine, flow);

    list_remove(engine->flows, list_of(sandbox, flow), flow);
    flow->spare = flow->state == FLOW_CLOSED;
    list_append(engine->flows, list_of(sandbox, flow), flow);
}

static bool within_fair_share(const struct engine *engine, const struct engine_sandbox *sandbox,
                              uint32_t used, uint32_t capacity)
{
    return used < capacity - capacity / 4 ||
           (used < capacity && (sandbox->traffic.flows < SHARE_MIN ||
                                sandbox->traffic.flows < capacity / 4 / engine->sandbox_count));
}

static enum reason check_room(const struct engine *engine, const struct engine_sandbox *sandbox,
                              enum path path)
{
    if (sandbox->traffic.flows >= sandbox->config.max_flows)
        return REASON_FLOW_LIMIT;
    if (!within_fair_share(engine, sandbox, flow_table_count(engine->flows),
                           engine->config.max_flows))
        return REASON_FLOW_TABLE_FULL;
    if (path >= PATH_UPLINK)
        return REASON_NONE;

    const struct ticket_pool *pool = &engine->tickets[path];
    return within_fair_share(engine, sandbox, pool->never_used - pool->free_count, pool->capacity)
               ? REASON_NONE
               : REASON_FLOW_TABLE_FULL;
}

static enum reason make_room(struct engine *engine, struct engine_sandbox *sandbox, enum path path)
{
    enum reason fault = check_room(engine, sandbox, path);

    for (int tries = 0; fault != REASON_NONE && sandbox->spare.first && tries < 4; tries++) {
        flow_end(engine, flow_at(engine->flows, sandbox->spare.first), REASON_NONE);
        fault = check_room(engine, sandbox, path);
    }
    return fault;
}

static void issue_ticket(struct engine *engine, struct flow *flow, const struct flow_start *start)
{
    struct ticket_pool *pool = &engine->tickets[flow->path];
    uint32_t place = pool->free_count ? pool->free[--pool->free_count] : pool->never_used++;
    const char *rule = rule_name(start->ruling->rule);
    struct ticket ticket = {.sandbox = engine_owner(flow_sandbox(engine, flow)),
                            .flow_id = flow->id,
                            .tuple = *start->tuple,
                            .verdict = flow->verdict,
                            .reason = flow->reason,
                            .watched = rule_name_if_watched(start->ruling->rule) != NULL};

    if (flow->path == (enum path)SERVICE_HONEYNET)
        ticket.distance =
            judge_decoy_distance(flow_sandbox(engine, flow)->config.policy, engine->config.site,
                                 &(struct destination){.addr = start->tuple->dest,
                                                       .name = *start->name ? start->name : NULL});
    text_copy(ticket.rule, sizeof(ticket.rule), rule ? rule : "");
    memcpy(ticket.server, flow_sandbox(engine, flow)->config.server, sizeof(ticket.server));
    text_copy(ticket.name, sizeof(ticket.name), start->name);
    pool->flows[place] = flow_number(engine->flows, flow);
    flow->ticket = place * engine->config.shards + engine->config.shard;
    flow->outer_port =
        tickets_issue(engine->config.tickets[flow_gate(engine, flow)], flow->ticket, &ticket);
}

struct flow *flow_of_ticket(const struct engine *engine, enum service service, uint32_t ticket)
{
    const struct ticket_pool *pool = &engine->tickets[service];
    uint32_t place = ticket / engine->config.shards;

    return place < pool->never_used ? flow_at(engine->flows, pool->flows[place]) : NULL;
}

// A port's remainder names its shard. The keyed hash makes the choice unguessable (RFC 6056).
static bool claim_port(struct engine *engine, struct flow *flow, uint32_t hash)
{
    unsigned shards = engine->config.shards;
    uint32_t first = NAT_FIRST_PORT / shards + 1;
    uint32_t count = UINT16_MAX / shards - first;

    if (flow_sandbox(engine, flow)->traffic.flows > LIMIT_NAT_LIGHT_FLOWS)
        count -= count / 4;
    for (size_t tries = 0; tries < NAT_TRIES; tries++, hash = hash * 747796405U + 2891336453U) {
        uint32_t port = (first + (hash >> 8) % count) * shards + engine->config.shard;

        if (flow_claim_outer(engine->flows, flow, (uint16_t)port))
            return true;
    }
    return false;
}

enum reason flow_open(struct engine *engine, struct engine_sandbox *sandbox,
                      const struct flow_start *start, enum path path,
                      const struct link_address *where, struct flow **out)
{
    enum reason fault = make_room(engine, sandbox, path);

    *out = NULL;
    if (fault != REASON_NONE)
        return fault;

    struct flow_key key = flow_key_of(start->tuple, engine_slot(sandbox));
    uint32_t hash = flow_hash(engine->flows, &key);
    struct flow *flow = flow_add(engine->flows, &key, hash, engine->now);

    flow->id = start->id;
    flow->path = (uint8_t)path;
    flow->verdict = (uint8_t)start->ruling->verdict;
    flow->reason = (uint8_t)start->ruling->reason;
    flow->vlan = where->vlan;
    memcpy(flow->mac, where->mac, MAC_SIZE);
    list_append(engine->flows, &sandbox->live, flow);
    sandbox->traffic.flows++;
    sandbox->traffic.flows_total++;

    if (path < PATH_UPLINK) {
        issue_ticket(engine, flow, start);
    } else if (path != PATH_UPLINK) {
        flow_close(engine, flow);
    } else if (!claim_port(engine, flow, hash)) {
        flow_discard(engine, flow);
        return REASON_NAT_EXHAUSTED;
    }
    *out = flow;
    return REASON_NONE;
}

void flow_discard(struct engine *engine, struct flow *flow)
{
    struct engine_sandbox *sandbox = flow_sandbox(engine, flow);

    if (flow->path < PATH_UPLINK) {
        struct ticket_pool *pool = &engine->tickets[flow->path];
        uint32_t place = flow->ticket / engine->config.shards;

        tickets_void(engine->config.tickets[flow_gate(engine, flow)], flow->ticket);
        pool->flows[place] = 0;
        pool->free[pool->free_count++] = place;
    }
    sandbox->forwards -= flow->forwarded;
    sandbox->traffic.flows--;
    list_remove(engine->flows, list_of(sandbox, flow), flow);
    flow_remove(engine->flows, flow);
}

// A host accepts a reset at the sequence number that it last acknowledged. That number is taken
// from the far end's own segments, so the sandbox cannot make the reset miss.
static void reset_far_end(struct engine *engine, struct flow *flow)
{
    struct tuple outer = flow_outer_tuple(engine, flow);
    struct draft draft;

    draft_reset(&draft, &outer, flow->acked[TO_SANDBOX], NULL);
    if (flow->path != PATH_UPLINK) {
        send_to_service(engine, flow_gate(engine, flow), &draft);
        return;
    }
    uplink_route(engine, flow_sandbox(engine, flow), &draft.frame, &draft.packet);
    if (draft.frame.to == GATE_UPLINK)
        engine->config.emit(engine->config.context, &draft.frame);
}

static void reset_sandbox(struct engine *engine, struct flow *flow)
{
    struct tuple inner = flow_tuple(flow);
    struct tuple back = tuple_answered(&inner);
    struct link_address where = flow_link_address(flow);
    struct draft draft;

    draft_reset(&draft, &back, flow->acked[FROM_SANDBOX], NULL);
    send_to_sandbox(engine, flow_sandbox(engine, flow), &where, &draft);
}

ASIDE void flow_end(struct engine *engine, struct flow *flow, enum reason cause)
{
    if (flow->verdict == VERDICT_ALLOW && flow->path != (enum path)SERVICE_RESOLVER &&
        !(flow->forwarded && flow_sandbox(engine, flow)->config.owner))
        journal_end(engine, flow, cause);
    if (flow->key.proto == IPPROTO_TCP && flow->packets[TO_SANDBOX] > 0) {
        bool open = flow->state != FLOW_CLOSED;

        // A sandbox's own reset may have been one that the service ignored.
        if (open || (flow->path < PATH_UPLINK && flow->finished != 3))
            reset_far_end(engine, flow);
        if (open && cause != REASON_DETACHED)
            reset_sandbox(engine, flow);
    }
    flow_discard(engine, flow);
}

void flows_end(struct engine *engine, struct engine_sandbox *sandbox, enum reason cause,
               flow_test *keep)
{
    const struct flow_list *lists[] = {&sandbox->spare, &sandbox->live};

    uplink_forget(engine, sandbox);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct flow *next;

        for (struct flow *flow = flow_at(engine->flows, lists[i]->first); flow; flow = next) {
            next = flow_at(engine->flows, flow->next);
            if (!keep || !keep(engine, sandbox, flow))
                flow_end(engine, flow, cause);
        }
    }
}

ASIDE void flows_cut(struct engine *engine, struct engine_sandbox *sandbox)
{
    sandbox->config.cut = true;
    delay_forget(sandbox);
    flows_end(engine, sandbox, REASON_QUARANTINED, NULL);
    fragments_forget(engine->fragments, (uint32_t)engine_slot(sandbox));
}
