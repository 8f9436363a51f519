// SPDX-License-Identifier: BSD-3-Clause
// Frames from the services and the uplink, none of which is trusted. One reaches a sandbox only as
// the answer to that sandbox's own flow.
#include "fastpath/delay.h"
#include "fastpath/engine.h"
#include "fastpath/lifetime.h"
#include "fastpath/link.h"
#include "fastpath/rewrite.h"
#include "fastpath/uplink.h"

static void deliver(struct engine *engine, struct flow *flow, struct frame *frame,
                    const struct packet *packet)
{
    struct engine_sandbox *sandbox = flow_sandbox(engine, flow);
    struct link_address where = flow_link_address(flow);
    struct tuple inner = flow_tuple(flow);
    struct tuple back = tuple_answered(&inner);

    if (proto_is_icmp(back.proto))
        back.src_port = inner.src_port;
    if (packet->tcp_flags & FLAG_SYN) {
        size_t mtu = sandbox->config.gateway.mtu;

        if (flow->path == PATH_UPLINK)
            mtu = size_min(mtu, engine->config.uplink->station.mtu);
        clamp_segment_size(frame, packet, (uint16_t)mtu);
    }
    rewrite(frame, packet, &back);
    flow_see(engine, flow, packet, TO_SANDBOX);
    journal_packet(engine, flow, packet);
    address_to_sandbox(frame, packet, sandbox, &where);
}

// Whether this is the shard that owns a ticket or a NAT port. If not, the frame goes there.
static bool owns(const struct engine *engine, struct frame *frame, uint32_t number)
{
    unsigned shard = engine->config.shards == 1 ? 0 : number % engine->config.shards;

    if (shard == engine->config.shard)
        return true;
    frame->to = GATE_SHARD;
    frame->shard = (uint8_t)shard;
    return false;
}

static bool answers(const struct flow *flow, const struct packet *packet)
{
    const struct tuple *tuple = &packet->tuple;
    struct addr service = service_address(packet->v4);

    return tuple->proto == flow->key.proto && packet->v4 == addr_is_v4(&flow->key.dest) &&
           tuple->dest_port == flow->outer_port && tuple->src_port == flow_service_port(flow) &&
           addr_equal(&tuple->src, &service);
}

static void from_service(struct engine *engine, enum service service, enum gate gate,
                         struct frame *frame)
{
    struct packet packet;
    uint32_t ticket;

    if (frame_parse(frame, 0, &packet) != REASON_NONE || packet.has_options || packet.is_fragment ||
        !ticket_index(&packet.tuple.dest, &ticket) || !owns(engine, frame, ticket))
        return;

    struct flow *flow = flow_of_ticket(engine, service, ticket);
    // An instance that has been taken over must not speak in the flows of another's sandboxes.
    if (!flow || flow_gate(engine, flow) != gate || !answers(flow, &packet)) {
        struct draft draft;

        if (packet.tuple.proto == IPPROTO_TCP && !(packet.tcp_flags & FLAG_RST)) {
            draft_refusal(&draft, &packet);
            send_to_service(engine, gate, &draft);
        }
    } else if (flow->mac[0] & 1) {
        // A forwarded flow whose sandbox has not yet said where it is.
        link_send_arp(engine, flow_sandbox(engine, flow), &flow->key.src, flow->vlan);
    } else {
        deliver(engine, flow, frame, &packet);
        if (service == SERVICE_RESOLVER && packet.tuple.proto == IPPROTO_UDP)
            flow_close(engine, flow);
        else if (service == SERVICE_HONEYNET && (packet.tcp_flags & FLAG_SYN))
            delay_frame(engine, frame, &flow->key.dest);
    }
}

void engine_from_service(struct engine *engine, enum gate gate, struct frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        frames[i].to = GATE_NONE;
        from_service(engine, gate % SERVICE_COUNT, gate, &frames[i]);
    }
}

// Gives the sandbox the error with its own packet quoted, as far as the ports and sequence number.
static void deliver_error(struct engine *engine, const struct flow *flow,
                          const struct packet *error)
{
    struct engine_sandbox *sandbox = flow_sandbox(engine, flow);
    struct link_address where = flow_link_address(flow);
    struct tuple tuple = {
        .src = error->tuple.src, .dest = flow->key.src, .proto = error->tuple.proto};
    size_t header = error->v4 ? IPV4_HEADER : IPV6_HEADER;
    size_t size = size_min(error->length - error->transport, DRAFT_BODY_MAX);
    struct draft draft;
    uint8_t *quoted =
        (uint8_t *)memcpy(draft.body, error->ip + error->transport, size) + ICMP_HEADER;

    // Only the first of a fragmented packet gets this far, and in IPv6 has one more header.
    if (!error->v4 && error->ip[error->payload + 6] == IPPROTO_FRAGMENT)
        header += FRAGMENT_HEADER;
    if (error->v4) {
        memcpy(quoted + 12, &flow->key.src.words[3], 4);
        sum_seal_ipv4(quoted, header);
    } else {
        memcpy(quoted + 8, &flow->key.src, sizeof(flow->key.src));
    }
    store_be16(quoted + header + (proto_is_icmp((uint8_t)flow->key.proto) ? 4 : 0),
               flow->key.src_port);
    draft_finish(&draft, &tuple, size, 64);
    send_to_sandbox(engine, sandbox, &where, &draft);
}

static bool has_good_checksum(const struct packet *packet)
{
    const struct tuple *tuple = &packet->tuple;
    size_t size = packet->length - packet->transport;

    return sum_fold(sum_pseudo(&tuple->src, &tuple->dest, tuple->proto, size) +
                    sum_bytes(packet->ip + packet->transport, size)) == 0xffff;
}

// Each of these returns whether the packet was wanted.
static bool take_answer(struct engine *engine, struct frame *frame, const struct packet *packet)
{
    bool is_error = packet_icmp_kind(&packet->tuple) == ICMP_KIND_ERROR;
    struct tuple outbound = tuple_answered(&packet->tuple);

    if (is_error && (!has_good_checksum(packet) || !packet_quoted(packet, &outbound) ||
                     !addr_equal(&outbound.src, &packet->tuple.dest)))
        return false;
    if (!owns(engine, frame, outbound.src_port))
        return true;

    struct flow *flow = flow_find_outer(engine->flows, &outbound);
    if (!flow || packet_opens_tcp(packet))
        return false;
    if (is_error)
        deliver_error(engine, flow, packet);
    else if (decrement_hop_limit(packet))
        deliver(engine, flow, frame, packet);
    return true;
}

static bool take_fragment(struct engine *engine, struct frame *frame, const struct packet *fragment)
{
    if (!owns(engine, frame, fragment->fragment_id))
        return true;

    struct frame whole = {.from = GATE_UPLINK, .to = GATE_NONE};
    struct packet packet;

    if (!engine_reassemble(engine, UPLINK_OWNER, frame, fragment, &whole))
        return true;
    if (frame_parse(&whole, ETHERNET_HEADER, &packet) != REASON_NONE || packet.has_options ||
        packet.is_fragment || !take_answer(engine, &whole, &packet))
        return false;
    if (whole.to != GATE_NONE)
        engine->config.emit(engine->config.context, &whole);
    return true;
}

static bool from_uplink(struct engine *engine, struct frame *frame)
{
    const struct station *self = &engine->config.uplink->station;
    struct neighbour_message message;
    struct packet packet;

    if (frame->length < ETHERNET_HEADER || frame->vlan ||
        (!(frame->data[0] & 1) && memcmp(frame->data, self->mac, MAC_SIZE) != 0))
        return false;

    uint16_t type = load_be16(frame->data + 12);
    if (type == ETHER_ARP && neighbour_read_arp(frame, &message)) {
        uplink_take_neighbour(engine, frame, &message);
        return true;
    }
    if ((type != ETHER_IPV4 && type != ETHER_IPV6) ||
        frame_parse(frame, ETHERNET_HEADER, &packet) != REASON_NONE || packet.has_options)
        return false;

    unsigned icmp6_type = packet.tuple.proto == IPPROTO_ICMPV6 ? packet.tuple.dest_port >> 8 : 0;
    if ((icmp6_type == ICMP6_NEIGHBOUR_SOLICIT || icmp6_type == ICMP6_NEIGHBOUR_ADVERT) &&
        neighbour_read_icmp(frame, &packet, &message)) {
        uplink_take_neighbour(engine, frame, &message);
        return true;
    }
    if (!addr_equal(&packet.tuple.dest, &station_prefix(self, packet.v4)->addr))
        return false;
    return packet.is_fragment ? take_fragment(engine, frame, &packet)
                              : take_answer(engine, frame, &packet);
}

void engine_from_uplink(struct engine *engine, struct frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        frames[i].to = GATE_NONE;
        engine->past.unsolicited += !from_uplink(engine, &frames[i]);
    }
}
