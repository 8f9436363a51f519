// SPDX-License-Identifier: BSD-3-Clause
// Next hops on the uplink. Only an allowed packet causes an ARP request or a neighbour
// solicitation, and only the answers to those are remembered.
#include "fastpath/uplink.h"

#include <stdlib.h>

#include "fastpath/rewrite.h"

enum {
    WAYS = 4,
    WAITING_BYTES = 2048,
    FRESH_SECONDS = 30,
    WAIT_SECONDS = 3,
};

struct neighbour {
    struct addr addr;
    uint8_t mac[MAC_SIZE];
    bool known;
    uint64_t ask_at; // the next packet after this time brings a question
};

struct waiting {
    const struct engine_sandbox *sandbox; // NULL in a free place
    struct addr next_hop;
    uint64_t deadline;
    struct frame frame;
    uint8_t bytes[WAITING_BYTES];
};

struct uplink {
    struct neighbour routers[2]; // by whether it is IPv4
    struct neighbour hosts[LIMIT_NEIGHBOURS];
    struct waiting waiting[LIMIT_WAITING_PACKETS];
    size_t turn;
};

struct uplink *uplink_new(void)
{
    return must_alloc(sizeof(struct uplink));
}

void uplink_free(struct uplink *uplink)
{
    free(uplink);
}

static const struct addr *router_of(const struct uplink_config *config, bool v4)
{
    return v4 ? &config->gateway4 : &config->gateway6;
}

// The address's entry, or else the one that it should replace.
static struct neighbour *entry_for(struct engine *engine, const struct addr *addr, bool v4)
{
    struct uplink *uplink = engine->uplink;

    if (addr_equal(addr, router_of(engine->config.uplink, v4)))
        return &uplink->routers[v4];

    uint32_t set = ntohl(addr->words[3]) * 2654435761U >> 16;
    struct neighbour *ways = &uplink->hosts[(size_t)set * WAYS % LIMIT_NEIGHBOURS];
    struct neighbour *stalest = ways;

    for (size_t i = 0; i < WAYS; i++) {
        if (addr_equal(&ways[i].addr, addr))
            return &ways[i];
        if (ways[i].ask_at < stalest->ask_at)
            stalest = &ways[i];
    }
    return stalest;
}

static ASIDE void ask(struct engine *engine, struct neighbour *neighbour)
{
    struct draft draft;

    neighbour->ask_at = engine->now + SECOND / 2;
    neighbour_ask(&draft, &neighbour->addr, &engine->config.uplink->station);
    draft.frame.to = GATE_UPLINK;
    engine->config.emit(engine->config.context, &draft.frame);
}

static ASIDE void keep(struct engine *engine, const struct engine_sandbox *sandbox,
                       const struct frame *frame, const struct addr *next_hop)
{
    struct uplink *uplink = engine->uplink;
    struct waiting *waiting = &uplink->waiting[uplink->turn % LIMIT_WAITING_PACKETS];

    if (frame->length > sizeof(waiting->bytes))
        return;
    uplink->turn++;
    waiting->sandbox = sandbox;
    waiting->next_hop = *next_hop;
    waiting->deadline = engine->now + WAIT_SECONDS * SECOND;
    waiting->frame = *frame;
    waiting->frame.data = memcpy(waiting->bytes, frame->data, frame->length);
    waiting->frame.to = GATE_UPLINK;
}

void uplink_route(struct engine *engine, const struct engine_sandbox *sandbox, struct frame *frame,
                  const struct packet *packet)
{
    const struct uplink_config *config = engine->config.uplink;
    const struct addr *next_hop = &packet->tuple.dest;

    if (!prefix_contains(station_prefix(&config->station, packet->v4), next_hop))
        next_hop = router_of(config, packet->v4);

    struct neighbour *neighbour = entry_for(engine, next_hop, packet->v4);
    if (!addr_equal(&neighbour->addr, next_hop))
        *neighbour = (struct neighbour){.addr = *next_hop};
    if (engine->now >= neighbour->ask_at)
        ask(engine, neighbour);

    frame_hold(frame, packet, ETHERNET_HEADER);
    write_ethernet(frame->data, neighbour->mac, config->station.mac,
                   packet->v4 ? ETHER_IPV4 : ETHER_IPV6);
    frame->vlan = 0;
    if (neighbour->known)
        frame->to = GATE_UPLINK;
    else
        keep(engine, sandbox, frame, next_hop);
}

const uint8_t *uplink_router4(const struct engine *engine)
{
    const struct neighbour *router = &engine->uplink->routers[true];

    return router->known && engine->now < router->ask_at ? router->mac : NULL;
}

static void learn(struct engine *engine, const struct neighbour_message *message)
{
    struct uplink *uplink = engine->uplink;
    struct neighbour *neighbour = entry_for(engine, &message->sender, addr_is_v4(&message->sender));

    if (!addr_equal(&neighbour->addr, &message->sender) || addr_is_unspecified(&message->sender))
        return;
    memcpy(neighbour->mac, message->mac, MAC_SIZE);
    neighbour->known = true;
    neighbour->ask_at = engine->now + FRESH_SECONDS * SECOND;

    for (size_t i = 0; i < LIMIT_WAITING_PACKETS; i++) {
        struct waiting *waiting = &uplink->waiting[(uplink->turn + i) % LIMIT_WAITING_PACKETS];

        if (!waiting->sandbox || !addr_equal(&waiting->next_hop, &message->sender))
            continue;
        waiting->sandbox = NULL;
        memcpy(waiting->bytes, message->mac, MAC_SIZE);
        if (engine->now < waiting->deadline)
            engine->config.emit(engine->config.context, &waiting->frame);
    }
}

void uplink_take_neighbour(struct engine *engine, const struct frame *frame,
                           const struct neighbour_message *message)
{
    const struct station *self = &engine->config.uplink->station;
    const struct prefix *own = station_prefix(self, addr_is_v4(&message->target));

    learn(engine, message);
    if (frame->flags & FRAME_HANDED_OVER)
        return;
    // Each shard has neighbours of its own.
    for (unsigned shard = 0; shard < engine->config.shards; shard++) {
        struct frame copy = *frame;

        copy.to = GATE_SHARD;
        copy.shard = (uint8_t)shard;
        if (shard != engine->config.shard)
            engine->config.emit(engine->config.context, &copy);
    }
    if (message->question && own->bits != 0 && addr_equal(&message->target, &own->addr)) {
        struct draft draft;

        neighbour_answer(&draft, message, self->mac, false);
        draft.frame.to = GATE_UPLINK;
        engine->config.emit(engine->config.context, &draft.frame);
    }
}

void uplink_forget(struct engine *engine, const struct engine_sandbox *sandbox)
{
    for (size_t i = 0; engine->uplink && i < LIMIT_WAITING_PACKETS; i++) {
        if (engine->uplink->waiting[i].sandbox == sandbox)
            engine->uplink->waiting[i].sandbox = NULL;
    }
}
