// SPDX-License-Identifier: BSD-3-Clause
// What the engine's files share. Nothing outside gateway/fastpath/ includes this.
#pragma once

#include <sys/queue.h>

#include "base/rate.h"
#include "fastpath/config.h"
#include "fastpath/flow.h"
#include "fastpath/fragments.h"

// Where a flow's packets go. The first SERVICE_COUNT are the services, by enum service.
enum path {
    PATH_UPLINK = SERVICE_COUNT,
    PATH_ECHO, // the engine answers its pings
    PATH_NONE, // rejected or dropped
};

enum {
    UPLINK_OWNER = LIMIT_SANDBOXES, // of fragments; a sandbox's is its slot
    DENIAL_BITS = 10,
};

// Why a destination was denied, for as long as the sandbox has this epoch.
struct denial {
    uint64_t epoch;
    uint64_t destination;
    enum reason reason;
};

struct flow_list {
    uint32_t first;
    uint32_t last;
};

struct engine_sandbox {
    struct sandbox_config config;
    struct traffic traffic;
    struct rate packets;
    struct rate refusals; // denied flows that get a decoy or a rejection
    struct rate replies;
    struct rate samples;
    struct rate queries;
    struct rate datagrams; // to decoys
    uint64_t epoch;        // its own, and new with each policy and site
    uint32_t cutting_alarms;
    uint8_t gates[SERVICE_COUNT]; // to its own instance of each service
    // Its flows, oldest first. Spare ones are closed or denied, and give way to new ones.
    struct flow_list live;
    struct flow_list spare;
    struct leases *leases;
    struct delays *delays;
    struct addr last_address; // IPv4, as it told us by ARP or DHCP
    uint32_t forwards;
    bool wants_adverts;
    bool missed_shortcut; // with the first frame of its last burst
};

// One service's tickets that belong to this shard: place p is ticket p * shards + shard. The
// instances share the numbers, but a ticket is written only into its own instance's table.
struct ticket_pool {
    uint32_t *flows; // by place: the number of the flow that holds it
    uint32_t *free;
    uint32_t free_count;
    uint32_t never_used;
    uint32_t capacity;
};

struct engine {
    struct engine_config config;
    uint64_t now;
    uint64_t wall;
    struct flow_table *flows;
    struct fragments *fragments;
    struct uplink *uplink; // or NULL
    struct ticket_pool tickets[SERVICE_COUNT];
    struct traffic past; // of sandboxes that have gone, and of the uplink
    uint64_t next_flow_id;
    uint64_t next_sweep;
    uint64_t next_advert;
    uint64_t next_delayed;
    LIST_HEAD(, delays) delays;
    bool has_fragments;
    uint64_t last_epoch;
    struct denial denials[1 << DENIAL_BITS];
    uint32_t sandbox_count;
    struct engine_sandbox *sandboxes[LIMIT_SANDBOXES]; // by slot
};

// Takes a fragment. If that completes its datagram, sets the data and length of `whole` to it.
static inline bool engine_reassemble(struct engine *engine, uint32_t owner,
                                     const struct frame *frame, const struct packet *fragment,
                                     struct frame *whole)
{
    size_t size;
    uint8_t *ip = fragments_add(engine->fragments, owner, fragment, engine->now, &size);

    engine->has_fragments = true;
    if (!ip)
        return false;
    whole->data = memcpy(ip - ETHERNET_HEADER, frame->data, ETHERNET_HEADER);
    whole->length = (uint32_t)(ETHERNET_HEADER + size);
    return true;
}

// The id by which the services know its flows.
static inline uint64_t engine_owner(const struct engine_sandbox *sandbox)
{
    return sandbox->config.owner ? sandbox->config.owner : sandbox->config.id;
}

static inline size_t engine_slot(const struct engine_sandbox *sandbox)
{
    return sandbox_slot(sandbox->config.id);
}

static inline struct engine_sandbox *flow_sandbox(const struct engine *engine,
                                                  const struct flow *flow)
{
    return engine->sandboxes[flow->key.sandbox];
}

// The gate of a flow whose path is a service.
static inline uint8_t flow_gate(const struct engine *engine, const struct flow *flow)
{
    return flow_sandbox(engine, flow)->gates[flow->path];
}

static inline const struct prefix *station_prefix(const struct station *station, bool v4)
{
    return v4 ? &station->ipv4 : &station->ipv6;
}

// The service's end of a flow, as the service sees it.
static inline uint16_t flow_service_port(const struct flow *flow)
{
    return flow->forwarded ? SERVICE_FORWARD_PORT : SERVICE_PORT;
}
