// SPDX-License-Identifier: BSD-3-Clause
// Writes the packets that the engine makes itself.
#include "fastpath/craft.h"

#include "fastpath/rewrite.h"

enum {
    USUAL_HOPS = 64,
    IPV4_QUOTE_MAX = 576 - IPV4_HEADER - ICMP_HEADER, // RFC 1812, 4.3.2.3
};

static uint8_t *write_ip(uint8_t *body, const struct tuple *tuple, size_t size, uint8_t hops)
{
    bool v4 = addr_is_v4(&tuple->dest);
    size_t header = v4 ? IPV4_HEADER : IPV6_HEADER;
    uint8_t *ip = memset(body - header, 0, header);

    if (v4) {
        ip[0] = 0x45;
        store_be16(ip + 2, (uint16_t)(header + size));
        ip[6] = 0x40; // do not fragment, so the identifier may be 0
        ip[8] = hops;
        ip[9] = tuple->proto;
        memcpy(ip + 12, &tuple->src.words[3], 4);
        memcpy(ip + 16, &tuple->dest.words[3], 4);
        sum_seal_ipv4(ip, header);
    } else {
        ip[0] = 0x60;
        store_be16(ip + 4, (uint16_t)size);
        ip[6] = tuple->proto;
        ip[7] = hops;
        memcpy(ip + 8, &tuple->src, sizeof(tuple->src));
        memcpy(ip + 24, &tuple->dest, sizeof(tuple->dest));
    }
    return ip;
}

void draft_finish(struct draft *draft, const struct tuple *tuple, size_t size, uint8_t hops)
{
    uint8_t *body = (uint8_t *)draft + offsetof(struct draft, body);
    uint8_t *checksum = body + proto_checksum_offset(tuple->proto);

    INVARIANT(size <= DRAFT_BODY_MAX);
    if (!proto_is_icmp(tuple->proto)) {
        store_be16(body, tuple->src_port);
        store_be16(body + 2, tuple->dest_port);
    }
    if (tuple->proto == IPPROTO_UDP)
        store_be16(body + 4, (uint16_t)size);
    sum_store(checksum, 0);

    uint16_t sum = (uint16_t)~sum_fold(sum_pseudo(&tuple->src, &tuple->dest, tuple->proto, size) +
                                       sum_bytes(body, size));
    sum_store(checksum, sum == 0 && tuple->proto == IPPROTO_UDP ? 0xffff : sum);

    uint8_t *ip = write_ip(body, tuple, size, hops);
    uint16_t header = (uint16_t)(body - ip);
    draft->packet = (struct packet){.tuple = *tuple,
                                    .ip = ip,
                                    .length = (uint32_t)(header + size),
                                    .transport = header,
                                    .payload = (uint16_t)(header + size),
                                    .v4 = header == IPV4_HEADER};
    draft->frame = (struct frame){.to = GATE_NONE};
    frame_hold(&draft->frame, &draft->packet, 0);
}

void draft_reset(struct draft *draft, const struct tuple *tuple, uint32_t seq, const uint32_t *ack)
{
    memset(draft->body, 0, TCP_HEADER);
    store_be32(draft->body + 4, seq);
    store_be32(draft->body + 8, ack ? *ack : 0);
    draft->body[12] = TCP_HEADER / 4 << 4;
    draft->body[13] = FLAG_RST | (ack ? FLAG_ACK : 0);
    draft_finish(draft, tuple, TCP_HEADER, USUAL_HOPS);
}

void draft_refusal(struct draft *draft, const struct packet *segment)
{
    struct tuple back = tuple_answered(&segment->tuple);
    uint32_t end = segment->seq + (uint32_t)packet_payload_size(segment) +
                   (segment->tcp_flags & (FLAG_SYN | FLAG_FIN) ? 1 : 0);

    if (segment->tcp_flags & FLAG_ACK)
        draft_reset(draft, &back, segment->ack, NULL);
    else
        draft_reset(draft, &back, 0, &end);
}

void draft_icmp_error(struct draft *draft, const struct packet *packet, const struct addr *from,
                      enum icmp_error icmp_error, uint16_t mtu)
{
    // Type and code, in IPv6 and in IPv4.
    static const uint8_t codes[][2][2] = {
        [ICMP_ERROR_PORT_UNREACHABLE] = {{1, 4}, {3, 3}},
        [ICMP_ERROR_HOST_UNREACHABLE] = {{1, 3}, {3, 1}},
        [ICMP_ERROR_PROHIBITED] = {{1, 1}, {3, 13}},
        [ICMP_ERROR_OUT_OF_HOPS] = {{3, 0}, {11, 0}},
        [ICMP_ERROR_TOO_BIG] = {{2, 0}, {3, 4}},
    };
    struct tuple tuple = {.src = *from,
                          .dest = packet->tuple.src,
                          .proto = packet->v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6};
    size_t quoted =
        size_min(packet->length, packet->v4 ? IPV4_QUOTE_MAX : DRAFT_BODY_MAX - ICMP_HEADER);

    memcpy(draft->body, codes[icmp_error][packet->v4], 2);
    store_be32(draft->body + 4, icmp_error == ICMP_ERROR_TOO_BIG ? mtu : 0);
    memcpy(draft->body + ICMP_HEADER, packet->ip, quoted);
    draft_finish(draft, &tuple, ICMP_HEADER + quoted, USUAL_HOPS);
}

void address_to_sandbox(struct frame *frame, const struct packet *packet,
                        struct engine_sandbox *sandbox, const struct link_address *where)
{
    frame_hold(frame, packet, ETHERNET_HEADER);
    write_ethernet(frame->data, where->mac, sandbox->config.gateway.mac,
                   packet->v4 ? ETHER_IPV4 : ETHER_IPV6);
    frame->vlan = where->vlan;
    frame->sandbox = sandbox;
    frame->to = GATE_SANDBOX;
    sandbox->traffic.packets_out++;
    sandbox->traffic.bytes_out += frame->length;
}

void send_to_sandbox(struct engine *engine, struct engine_sandbox *sandbox,
                     const struct link_address *where, struct draft *draft)
{
    address_to_sandbox(&draft->frame, &draft->packet, sandbox, where);
    engine->config.emit(engine->config.context, &draft->frame);
}

void send_to_service(struct engine *engine, enum gate gate, struct draft *draft)
{
    draft->frame.to = (uint8_t)gate;
    engine->config.emit(engine->config.context, &draft->frame);
}
