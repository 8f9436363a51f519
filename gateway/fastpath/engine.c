// SPDX-License-Identifier: BSD-3-Clause
// An engine's life, its clock, and its counts.
#include "fastpath/engine.h"

#include <stdlib.h>

#include "fastpath/delay.h"
#include "fastpath/lifetime.h"
#include "fastpath/link.h"
#include "fastpath/uplink.h"

enum {
    // A large table is swept a part at a time, so that no sweep holds up packets for long.
    SWEEP_AT_ONCE = 4096,
    SWEEP_PARTS = 32,
};

static void on_datagram_lost(void *context, uint32_t owner, const struct tuple *tuple,
                             enum reason reason)
{
    struct engine *engine = context;

    if (owner == UPLINK_OWNER)
        engine->past.unsolicited++;
    else
        journal_fault(engine, engine->sandboxes[owner], tuple, reason);
}

struct engine *engine_new(const struct engine_config *config)
{
    struct engine *engine = must_alloc(sizeof(*engine));
    uint64_t start;

    engine->config = *config;
    engine->flows = flow_table_new(config->max_flows);
    engine->fragments = fragments_new(on_datagram_lost, engine);
    engine->uplink = config->uplink ? uplink_new() : NULL;
    engine->next_advert = engine->next_delayed = UINT64_MAX;
    for (size_t service = 0; service < SERVICE_COUNT; service++) {
        struct ticket_pool *pool = &engine->tickets[service];

        pool->capacity = LIMIT_TICKETS / config->shards;
        pool->flows = must_alloc(pool->capacity * sizeof(*pool->flows));
        pool->free = must_alloc(pool->capacity * sizeof(*pool->free));
    }
    // Flow ids stay below 2^53, which JSON readers keep exact, and differ between shards.
    random_bytes(&start, sizeof(start));
    engine->next_flow_id = (start >> 17) * config->shards + config->shard;
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    INVARIANT(engine->sandbox_count == 0);
    for (size_t service = 0; service < SERVICE_COUNT; service++) {
        free(engine->tickets[service].flows);
        free(engine->tickets[service].free);
    }
    uplink_free(engine->uplink);
    fragments_free(engine->fragments);
    flow_table_free(engine->flows);
    free(engine);
}

void engine_set_time(struct engine *engine, uint64_t steady, uint64_t wall)
{
    engine->now = steady;
    engine->wall = wall;
}

static void on_expired(void *context, struct flow *flow)
{
    flow_end(context, flow, REASON_NONE);
}

static void sweep(struct engine *engine)
{
    uint32_t extent = flow_table_extent(engine->flows);
    uint32_t parts = extent > SWEEP_AT_ONCE ? SWEEP_PARTS : 1;

    flow_table_expire(engine->flows, engine->now, extent / parts + 1, on_expired, engine);
    engine->has_fragments = fragments_expire(engine->fragments, engine->now);
    engine->next_sweep = engine->now + SECOND / parts;
}

static void renew_adverts(struct engine *engine)
{
    engine->next_advert = UINT64_MAX;
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++) {
        struct engine_sandbox *sandbox = engine->sandboxes[slot];

        if (sandbox && sandbox->wants_adverts)
            link_advertise(engine, sandbox);
    }
}

uint64_t engine_tick(struct engine *engine)
{
    if (engine->now >= engine->next_sweep)
        sweep(engine);
    if (engine->now >= engine->next_advert)
        renew_adverts(engine);
    if (engine->now >= engine->next_delayed)
        delay_tick(engine);

    uint64_t due = size_min(engine->next_advert, engine->next_delayed);

    if (engine->has_fragments || flow_table_count(engine->flows) > 0)
        return size_min(engine->next_sweep, due);
    return due;
}

static void add_traffic(struct traffic *sum, const struct traffic *part)
{
    sum->packets_in += part->packets_in;
    sum->bytes_in += part->bytes_in;
    sum->packets_out += part->packets_out;
    sum->bytes_out += part->bytes_out;
    sum->housekeeping += part->housekeeping;
    sum->unsolicited += part->unsolicited;
    sum->flows += part->flows;
    sum->flows_total += part->flows_total;
}

void engine_count(const struct engine *engine, const struct engine_sandbox *sandbox,
                  struct traffic *sum)
{
    add_traffic(sum, sandbox ? &sandbox->traffic : &engine->past);
    for (size_t slot = 0; !sandbox && slot < LIMIT_SANDBOXES; slot++) {
        if (engine->sandboxes[slot])
            add_traffic(sum, &engine->sandboxes[slot]->traffic);
    }
}
