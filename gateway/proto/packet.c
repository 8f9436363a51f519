// SPDX-License-Identifier: BSD-3-Clause
// Reads IP and transport headers from sandboxes, the uplink and captures.
#include "proto/packet.h"

#include "base/cursor.h"
#include "base/limit.h"

enum {
    IPV4_MORE_FRAGMENTS = 0x2000,
    IPV4_OFFSET_MASK = 0x1fff,
    ICMP4_ECHO_REPLY = 0,
    ICMP4_ECHO_REQUEST = 8,
    ICMP6_ECHO_REQUEST = 128,
    ICMP6_ECHO_REPLY = 129,
};

static inline enum reason parse_ipv4(struct packet *packet, struct cursor *cursor)
{
    const uint8_t *header = cursor_take(cursor, IPV4_HEADER);

    if (!header)
        return REASON_PACKET_TRUNCATED;
    size_t size = (size_t)(header[0] & 0x0f) * 4;
    uint16_t fragment = load_be16(header + 6);

    packet->v4 = true;
    packet->length = load_be16(header + 2);
    packet->tuple.proto = header[9];
    packet->tuple.src = addr_from_v4(header + 12);
    packet->tuple.dest = addr_from_v4(header + 16);
    if (size < IPV4_HEADER)
        return REASON_BAD_IP_HEADER;
    packet->has_options = size > IPV4_HEADER;
    if (fragment & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET_MASK)) {
        packet->is_fragment = true;
        packet->more_fragments = fragment & IPV4_MORE_FRAGMENTS;
        packet->fragment_offset = (uint16_t)((fragment & IPV4_OFFSET_MASK) * 8);
        packet->fragment_id = load_be16(header + 4);
    }
    return cursor_skip(cursor, size - IPV4_HEADER) ? REASON_NONE : REASON_PACKET_TRUNCATED;
}

static ASIDE enum reason parse_extensions(struct packet *packet, struct cursor *cursor)
{
    for (size_t count = 0; count <= LIMIT_EXTENSION_HEADERS; count++) {
        uint8_t kind = packet->tuple.proto;

        if (packet->is_fragment || (kind != IPPROTO_HOPOPTS && kind != IPPROTO_ROUTING &&
                                    kind != IPPROTO_DSTOPTS && kind != IPPROTO_FRAGMENT))
            return REASON_NONE;
        packet->tuple.proto = cursor_u8(cursor);

        size_t size = cursor_u8(cursor);
        if (kind == IPPROTO_FRAGMENT) {
            uint16_t fragment = cursor_be16(cursor);

            packet->is_fragment = true;
            packet->more_fragments = fragment & 1;
            packet->fragment_offset = fragment & 0xfff8;
            packet->fragment_id = cursor_be32(cursor);
        } else {
            packet->has_options = true;
            cursor_skip(cursor, size * 8 + 6);
        }
        if (cursor->failed)
            return REASON_PACKET_TRUNCATED;
    }
    return REASON_BAD_IP_HEADER;
}

static inline enum reason parse_ipv6(struct packet *packet, struct cursor *cursor)
{
    const uint8_t *header = cursor_take(cursor, IPV6_HEADER);

    if (!header)
        return REASON_PACKET_TRUNCATED;
    packet->length = IPV6_HEADER + (uint32_t)load_be16(header + 4);
    packet->tuple.proto = header[6];
    packet->tuple.src = addr_from_v6(header + 8);
    packet->tuple.dest = addr_from_v6(header + 24);
    // From here on these would pass for IPv4 addresses.
    if (addr_is_v4(&packet->tuple.src) || addr_is_v4(&packet->tuple.dest))
        return REASON_BAD_ADDRESS;
    return parse_extensions(packet, cursor);
}

static inline enum reason parse_ip(struct packet *packet, struct cursor *cursor)
{
    *packet = (struct packet){.ip = cursor->at};
    if (cursor->left == 0)
        return REASON_PACKET_TRUNCATED;
    if (cursor->at[0] >> 4 == 4)
        return parse_ipv4(packet, cursor);
    return cursor->at[0] >> 4 == 6 ? parse_ipv6(packet, cursor) : REASON_BAD_IP_HEADER;
}

// The first 8 bytes, which all three protocols have and which an ICMP error quotes.
static inline const uint8_t *parse_ports(struct tuple *tuple, struct cursor *cursor)
{
    const uint8_t *header = cursor_take(cursor, 8);

    if (header && proto_is_icmp(tuple->proto)) {
        tuple->dest_port = load_be16(header);

        enum icmp_kind kind = packet_icmp_kind(tuple);
        if (kind == ICMP_KIND_ECHO_REQUEST || kind == ICMP_KIND_ECHO_REPLY)
            tuple->src_port = load_be16(header + 4);
    } else if (header) {
        tuple->src_port = load_be16(header);
        tuple->dest_port = load_be16(header + 2);
    }
    return header;
}

static inline enum reason parse_tcp(struct packet *packet, const uint8_t *header,
                                    struct cursor *cursor)
{
    if (!cursor_skip(cursor, TCP_HEADER - 8))
        return REASON_PACKET_TRUNCATED;
    size_t size = (size_t)(header[12] >> 4) * 4;
    uint8_t flags = header[13];

    packet->seq = load_be32(header + 4);
    packet->ack = load_be32(header + 8);
    packet->tcp_flags = flags;
    if (size < TCP_HEADER || size > packet->length - packet->transport ||
        !(flags & (FLAG_SYN | FLAG_ACK | FLAG_RST)) ||
        ((flags & FLAG_SYN) && (flags & (FLAG_FIN | FLAG_RST))))
        return REASON_BAD_TRANSPORT_HEADER;
    packet->payload = (uint16_t)(packet->transport + size);
    return REASON_NONE;
}

static inline enum reason parse_transport(struct packet *packet, struct cursor *cursor)
{
    uint8_t proto = packet->tuple.proto;

    if (proto != IPPROTO_TCP && proto != IPPROTO_UDP && !proto_is_icmp(proto))
        return REASON_NONE;
    if (proto == (packet->v4 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
        return REASON_BAD_TRANSPORT_HEADER;

    const uint8_t *header = parse_ports(&packet->tuple, cursor);
    if (!header)
        return REASON_PACKET_TRUNCATED;
    packet->payload = packet->transport + 8;
    if (proto_is_icmp(proto))
        return REASON_NONE;
    if (packet->tuple.dest_port == 0)
        return REASON_BAD_TRANSPORT_HEADER;
    if (proto == IPPROTO_TCP)
        return parse_tcp(packet, header, cursor);
    return load_be16(header + 4) == packet->length - packet->transport
               ? REASON_NONE
               : REASON_BAD_TRANSPORT_HEADER;
}

enum reason packet_parse(struct packet *packet, const uint8_t *ip, size_t held, size_t on_wire)
{
    struct cursor cursor = cursor_of(ip, held);
    enum reason fault = parse_ip(packet, &cursor);

    if (fault != REASON_NONE)
        return fault;
    size_t headers = held - cursor.left;

    // A packet that awaits segmentation may leave its length at 0.
    if (packet->tuple.proto == IPPROTO_TCP && packet->length == (packet->v4 ? 0 : IPV6_HEADER))
        packet->length = (uint32_t)on_wire;
    if (packet->length < headers)
        return REASON_BAD_IP_HEADER;
    if (packet->length > on_wire)
        return REASON_PACKET_TRUNCATED;
    packet->held = (uint32_t)size_min(held, packet->length);
    packet->transport = (uint16_t)headers;
    packet->payload = (uint16_t)headers;
    cursor.left = packet->held - headers;
    return packet->is_fragment ? REASON_NONE : parse_transport(packet, &cursor);
}

bool packet_quoted(const struct packet *error, struct tuple *out)
{
    struct cursor cursor = cursor_of(error->ip + error->payload, error->held - error->payload);
    struct packet quoted;

    if (parse_ip(&quoted, &cursor) != REASON_NONE || quoted.v4 != error->v4 || quoted.has_options ||
        quoted.fragment_offset != 0 || !parse_ports(&quoted.tuple, &cursor))
        return false;
    *out = quoted.tuple;
    return true;
}

enum icmp_kind packet_icmp_kind(const struct tuple *tuple)
{
    bool v4 = tuple->proto == IPPROTO_ICMP;
    uint8_t type = (uint8_t)(tuple->dest_port >> 8);

    if (!proto_is_icmp(tuple->proto))
        return ICMP_KIND_OTHER;
    if (tuple->dest_port == (v4 ? ICMP4_ECHO_REQUEST : ICMP6_ECHO_REQUEST) << 8)
        return ICMP_KIND_ECHO_REQUEST;
    if (tuple->dest_port == (v4 ? ICMP4_ECHO_REPLY : ICMP6_ECHO_REPLY) << 8)
        return ICMP_KIND_ECHO_REPLY;
    // Unreachable, time exceeded and parameter problem; in IPv6, packet too big as well.
    if (v4 ? type == 3 || type == 11 || type == 12 : type >= 1 && type <= 4)
        return ICMP_KIND_ERROR;
    return ICMP_KIND_OTHER;
}

struct tuple tuple_answered(const struct tuple *tuple)
{
    struct tuple answered = {.src = tuple->dest, .dest = tuple->src, .proto = tuple->proto};

    if (!proto_is_icmp(tuple->proto)) {
        answered.src_port = tuple->dest_port;
        answered.dest_port = tuple->src_port;
    } else if (packet_icmp_kind(tuple) == ICMP_KIND_ECHO_REPLY) {
        answered.src_port = tuple->src_port;
        answered.dest_port =
            (tuple->proto == IPPROTO_ICMP ? ICMP4_ECHO_REQUEST : ICMP6_ECHO_REQUEST) << 8;
    } else {
        answered.dest_port = UINT16_MAX; // no flow has this type
    }
    return answered;
}
