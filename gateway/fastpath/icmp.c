// SPDX-License-Identifier: BSD-3-Clause
// Answers a sandbox in ICMP. Both answers quote its bytes, and go only back to it.
#include "fastpath/icmp.h"

#include "fastpath/rewrite.h"
#include "fastpath/uplink.h"

ASIDE void answer_echo(struct engine_sandbox *sandbox, struct frame *frame,
                       const struct packet *packet)
{
    struct link_address where = sender_of(frame);
    struct tuple back = packet->tuple;
    uint8_t *type = packet_bytes(packet) + packet->transport;
    uint16_t before = sum_load(type);

    back.src = packet->tuple.dest;
    back.dest = packet->tuple.src;
    rewrite(frame, packet, &back);
    *type = packet->v4 ? 0 : 129;
    amend_transport(packet, before, sum_load(type));
    address_to_sandbox(frame, packet, sandbox, &where);
}

ASIDE void send_icmp_error(struct engine *engine, struct engine_sandbox *sandbox,
                           const struct frame *frame, const struct packet *packet,
                           enum icmp_error icmp_error)
{
    const struct prefix *own = station_prefix(&sandbox->config.gateway, packet->v4);
    struct link_address where = sender_of(frame);
    struct draft draft;

    if (!rate_take(&sandbox->replies, engine->now))
        return;
    draft_icmp_error(&draft, packet, own->bits ? &own->addr : &packet->tuple.dest, icmp_error,
                     engine->config.uplink->station.mtu);
    send_to_sandbox(engine, sandbox, &where, &draft);
}
