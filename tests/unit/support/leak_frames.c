// SPDX-License-Identifier: BSD-3-Clause
// Writes headers, and the mutations that a parser is most likely to misread.
#include "leak_frames.h"

#include "frames.h"

static bool is_v4(const struct wire *wire)
{
    return wire->bytes[LINK_HEADER] / 16 == 4;
}

// Where the transport header of a packet without options is.
static size_t transport_of(const struct wire *wire)
{
    return LINK_HEADER + (is_v4(wire) ? 20 : 40);
}

static void set_size(struct wire *wire, size_t size)
{
    wire->size = size;
    if (is_v4(wire))
        write16(wire->bytes + LINK_HEADER + 2, size - LINK_HEADER);
    else
        write16(wire->bytes + LINK_HEADER + 4, size - LINK_HEADER - 40);
}

static void write_link_header(struct wire *wire, uint16_t type)
{
    wire->beside = (struct frame){0};
    memcpy(wire->bytes, GATEWAY_MAC, 6);
    memcpy(wire->bytes + 6, SANDBOX_MAC, 6);
    write16(wire->bytes + 12, type);
}

static void write_ip_header(uint8_t *ip, const struct ends *ends, struct dice *dice)
{
    uint64_t bits = roll_bits(dice);
    uint8_t hops = bits % 128 == 0 ? (bits >> 8) % 3 : 64;

    if (ends->v4) {
        write32(ip, 0x45000000);
        write32(ip + 4, bits >> 16 & 0x4000);
        write32(ip + 8, (uint32_t)hops << 24 | (uint32_t)ends->proto << 16);
        write_address(ip + 12, ends->src, true);
        write_address(ip + 16, ends->dest, true);
    } else {
        write32(ip, 0x60000000);
        write32(ip + 4, (uint32_t)ends->proto << 8 | hops);
        write_address(ip + 8, ends->src, false);
        write_address(ip + 24, ends->dest, false);
    }
}

// Returns the header's size.
static size_t write_transport(uint8_t *at, const struct outline *outline, struct dice *dice)
{
    const struct ends *ends = &outline->ends;
    uint64_t bits = roll_bits(dice);

    if (ends_are_icmp(ends)) {
        write32(at, (uint32_t)outline->icmp_type << 24 | (uint16_t)bits);
        write32(at + 4, (uint32_t)(ends->src_port | ends->dest_port) << 16 | bits >> 48);
        return 8;
    }
    write32(at, (uint32_t)ends->src_port << 16 | ends->dest_port);
    if (ends->proto != IPPROTO_TCP) {
        write32(at + 4, (uint32_t)(8 + outline->size) << 16 | (bits % 8 ? bits >> 48 : 0));
        return 8;
    }
    bool has_segment_size = outline->tcp_flags & FLAG_SYN;

    memcpy(at + 4, &bits, sizeof(bits));
    write32(at + 12, (has_segment_size ? 0x6000ffffU : 0x5000ffffU) | outline->tcp_flags << 16);
    write32(at + 16, (uint32_t)bits << 16);
    if (has_segment_size)
        write32(at + 20, 0x02040000 | bits >> 52);
    return has_segment_size ? 24 : 20;
}

void wire_packet(struct wire *wire, const struct outline *outline, struct dice *dice)
{
    write_link_header(wire, outline->ends.v4 ? 0x0800 : 0x86dd);
    write_ip_header(wire->bytes + LINK_HEADER, &outline->ends, dice);

    uint8_t *transport = wire->bytes + transport_of(wire);

    for (size_t at = 8; at < 24 + outline->size; at += 8)
        memcpy(transport + at, &outline->filling, 8);
    set_size(wire, transport_of(wire) + write_transport(transport, outline, dice) + outline->size);
}

void wire_fragment(struct wire *wire, const struct wire *whole, size_t offset, size_t size,
                   uint32_t id)
{
    size_t headers = transport_of(whole);
    bool more = headers + offset + size < whole->size;
    uint8_t *ip = (uint8_t *)memcpy(wire->bytes, whole->bytes, headers) + LINK_HEADER;
    uint8_t *data = wire->bytes + headers;

    wire->beside = (struct frame){0};
    if (is_v4(whole)) {
        write16(ip + 6, offset / 8 | (more ? 0x2000 : 0));
    } else {
        write32(data, (uint32_t)ip[6] << 24 | (uint32_t)offset | more);
        write32(data + 4, id);
        ip[6] = IPPROTO_FRAGMENT;
        data += 8;
    }
    memcpy(data, whole->bytes + headers + offset, size);
    set_size(wire, (size_t)(data - wire->bytes) + size);
}

void wire_neighbour(struct wire *wire, const struct ends *ends, bool is_question, struct dice *dice)
{
    uint8_t *body = wire->bytes + LINK_HEADER;

    if (ends->v4) {
        write_link_header(wire, 0x0806);
        write32(body, 0x00010800);
        write32(body + 4, is_question ? 0x06040001 : 0x06040002);
        memcpy(body + 8, SANDBOX_MAC, 6);
        write_address(body + 14, ends->src, true);
        memset(body + 18, 0, 6);
        write_address(body + 24, ends->dest, true);
        wire->size = LINK_HEADER + 28;
        return;
    }
    struct outline outline = {.ends = {ends->src, ends->dest, .proto = IPPROTO_ICMPV6},
                              .icmp_type = is_question ? 135 : 136,
                              .size = 24};

    wire_packet(wire, &outline, dice);
    body[7] = 255;
    write_address(body + 48, is_question ? ends->dest : ends->src, false);
    write16(body + 64, is_question ? 0x0101 : 0x0201);
    memcpy(body + 66, SANDBOX_MAC, 6);
}

void wire_error(struct wire *wire, const struct ends *ends, const struct ends *quoted,
                struct dice *dice)
{
    static const uint8_t types[2][3] = {{1, 2, 3}, {3, 11, 12}};
    size_t header = ends->v4 ? 20 : 40;
    struct outline error = {.ends = {ends->src, ends->dest, .v4 = ends->v4,
                                     .proto = ends->v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6},
                            .icmp_type = PICK(dice, types[ends->v4])};
    struct outline packet = {*quoted, FLAG_ACK, ends->v4 ? 8 : 128, .size = 0};

    error.size = header + 8 + roll(dice, 40);
    wire_packet(wire, &error, dice);

    uint8_t *quote = wire->bytes + transport_of(wire) + 8;

    write_ip_header(quote, quoted, dice);
    write_transport(quote + header, &packet, dice);
}

void wire_offload(struct wire *wire, struct dice *dice)
{
    static const uint16_t segment_sizes[] = {0, 0, 536, 1220, 1460, 9000};
    bool is_tcp = wire->bytes[LINK_HEADER + (is_v4(wire) ? 9 : 6)] == IPPROTO_TCP;

    wire->beside.segment_size = is_tcp ? PICK(dice, segment_sizes) : 0;
    wire->beside.flags = wire->beside.segment_size && one_in(dice, 8) ? 0 : FRAME_PARTIAL;
    wire->beside.transport = (uint16_t)transport_of(wire);
    wire->beside.checksum = is_tcp ? 16 : 6;
}

// A checksum that is aimed at an address or a port would change it after the verdict.
static void mutate_offload(struct wire *wire, struct dice *dice)
{
    wire_offload(wire, dice);
    if (one_in(dice, 2))
        wire->beside.transport = (uint16_t)(2 * roll(dice, 40));
    if (one_in(dice, 2))
        wire->beside.checksum = (uint16_t)(2 * roll(dice, 10));
    if (one_in(dice, 4))
        wire->beside.segment_size = (uint16_t)roll(dice, 64);
    if (one_in(dice, 4))
        wire->beside.flags = (uint8_t)roll(dice, 4);
}

// The option has the look of a transport header for an allowed port, or is a source route.
static void add_option(struct wire *wire, struct dice *dice)
{
    static const uint8_t kinds[] = {IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS,
                                    IPPROTO_FRAGMENT, IPPROTO_AH};
    uint8_t *ip = wire->bytes + LINK_HEADER, *option = wire->bytes + transport_of(wire);

    if (wire->size < transport_of(wire))
        return;
    memmove(option + 8, option, wire->size - transport_of(wire));
    if (is_v4(wire)) {
        ip[0] = (uint8_t)(0x40 | (ip[0] + 2) % 16);
        if (one_in(dice, 2))
            memcpy(option, (const uint8_t[]){131, 7, 4, 169, 254, 169, 254, 0}, 8);
    } else {
        memset(option, 0, 8);
        option[0] = ip[6];
        ip[6] = PICK(dice, kinds);
    }
    set_size(wire, wire->size + 8);
}

void wire_mutate(struct wire *wire, struct dice *dice)
{
    static const uint8_t bytes[] = {0, 1, 2, 6, 8, 17, 41, 44, 47, 53, 58, 0x45, 0x60, 128, 255};
    size_t headers = transport_of(wire) + 24;
    uint8_t *at = wire->bytes + roll(dice, (uint32_t)(one_in(dice, 8) ? headers + 48 : headers));

    switch (roll(dice, 12)) {
    case 0:
        wire->size = roll(dice, (uint32_t)wire->size + 1);
        break;
    case 1: // padding, which is outside the packet
        memset(wire->bytes + wire->size, 0xee, 16);
        wire->size += 1 + roll(dice, 16);
        break;
    case 2:
        set_size(wire, transport_of(wire) + roll(dice, 25));
        break;
    case 3:
        add_option(wire, dice);
        break;
    case 4:
        mutate_offload(wire, dice);
        break;
    case 5:
        wire->bytes[LINK_HEADER + (is_v4(wire) ? 9 : 6)] = PICK(dice, bytes);
        break;
    case 6:
        *at = PICK(dice, bytes);
        break;
    case 7:
        *at += one_in(dice, 2) ? 1 : -1;
        break;
    case 8:
        write16(at, one_in(dice, 2) ? 0 : roll(dice, 65536));
        break;
    default:
        *at ^= 1 << roll(dice, 8);
    }
}

// False if there is no IP header.
static bool write_mark(uint8_t *ip, size_t size, uint32_t mark)
{
    if (size >= 20 && ip[0] / 16 == 4) {
        ip[1] = (uint8_t)mark;
        write16(ip + 4, mark >> 8);
        write16(ip + 10, 0);
        return true;
    }
    if (size >= 40 && ip[0] / 16 == 6) {
        write32(ip, (uint32_t)ip[0] << 24 | mark);
        return true;
    }
    return false;
}

// The gateway passes on only the quote of an error, so that needs the mark too.
static void seal_error(uint8_t *ip, size_t size, uint32_t mark)
{
    struct reading error = read_packet(ip, size);

    if (error.content != CONTENT_ICMP_ERROR)
        return;

    uint8_t *icmp = ip + error.transport;
    size_t icmp_size = size - error.transport;
    uint64_t pseudo = error.ends.v4 ? 0 : ones_sum(IPPROTO_ICMPV6 + icmp_size, ip + 8, 32);

    write_mark(icmp + 8, icmp_size - 8, mark);
    write16(icmp + 2, 0);
    write16(icmp + 2, (uint16_t)~ones_sum(pseudo, icmp, icmp_size));
}

void wire_seal(struct wire *wire, uint32_t mark)
{
    uint8_t *ip = wire->bytes + LINK_HEADER;

    wire->mark = mark;
    if (wire->size < LINK_HEADER || !write_mark(ip, wire->size - LINK_HEADER, mark))
        return;

    uint8_t proto = ip[is_v4(wire) ? 9 : 6];

    if (proto != IPPROTO_TCP && proto != IPPROTO_UDP)
        seal_error(ip, wire->size - LINK_HEADER, mark);
    if (is_v4(wire))
        write16(ip + 10, (uint16_t)~ones_sum(0, ip, (size_t)(ip[0] % 16) * 4));
}

void wire_damage(struct wire *wire, struct dice *dice)
{
    if (one_in(dice, 3)) {
        wire->beside.vlan = (uint16_t)(VLAN_TAGGED | roll(dice, 16));
    } else if (one_in(dice, 2) && wire->size >= LINK_HEADER) {
        memmove(wire->bytes + 16, wire->bytes + 12, wire->size - 12);
        write32(wire->bytes + 12, (one_in(dice, 2) ? 0x81000000 : 0x88a80000) | roll(dice, 16));
        wire->size += 4;
    } else if (is_v4(wire)) {
        wire->bytes[LINK_HEADER + 10] ^= 1;
    }
}
