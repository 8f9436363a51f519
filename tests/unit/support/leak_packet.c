// SPDX-License-Identifier: BSD-3-Clause
// Reads IP, TCP, UDP and ICMP headers, by RFCs 791, 8200, 9293, 768, 792 and 4443.
#include "leak_packet.h"

uint16_t ones_sum(uint64_t sum, const uint8_t *bytes, size_t size)
{
    size_t at = 0;

    for (; at + 4 <= size; at += 4)
        sum += read32(bytes + at);
    for (; at < size; at++)
        sum += at % 2 ? bytes[at] : bytes[at] << 8;
    while (sum > 0xffff)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

// Each of these two returns the offset of a fragment's data in its datagram.
static size_t read_ipv4(struct reading *out, const uint8_t *ip, size_t size)
{
    out->ends = (struct ends){read32(ip + 12), read32(ip + 16), .proto = ip[9], .v4 = true};
    out->mark = (uint32_t)read16(ip + 4) << 8 | ip[1];
    out->transport = (size_t)(ip[0] % 16) * 4;
    out->is_fragment = read16(ip + 6) & 0x3fff;
    out->is_sound = ip[0] == 0x45 && read16(ip + 2) == size && ones_sum(0, ip, 20) == 0xffff;
    return (size_t)(read16(ip + 6) & 0x1fff) * 8;
}

static size_t read_ipv6(struct reading *out, const uint8_t *ip, size_t size)
{
    out->ends =
        (struct ends){read_address(ip + 8, false), read_address(ip + 24, false), .proto = ip[6]};
    out->mark = read32(ip) & 0xffffff;
    out->transport = 40;
    out->is_sound = read16(ip + 4) + 40U == size;
    while (out->transport + 8 <= size) {
        const uint8_t *header = ip + out->transport;
        uint8_t kind = out->ends.proto;

        if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_ROUTING && kind != IPPROTO_DSTOPTS &&
            kind != IPPROTO_FRAGMENT)
            break;
        out->ends.proto = header[0];
        if (kind == IPPROTO_FRAGMENT) {
            out->transport += 8;
            out->is_fragment = true;
            return read16(header + 2) & 0xfff8;
        }
        out->transport += 8 + (size_t)header[1] * 8;
        out->is_sound = false;
    }
    return 0;
}

static void read_icmp(struct reading *out, const uint8_t *icmp)
{
    bool v4 = out->ends.v4;
    uint8_t type = icmp[0];

    if (type == (v4 ? 8 : 128) && icmp[1] == 0) {
        out->content = CONTENT_PING;
        out->ends.src_port = read16(icmp + 4);
    } else if (type == (v4 ? 0 : 129) && icmp[1] == 0) {
        out->content = CONTENT_PONG;
        out->ends.dest_port = read16(icmp + 4);
    } else if (v4 ? type == 3 || type == 11 || type == 12 : type >= 1 && type <= 4) {
        out->content = CONTENT_ICMP_ERROR;
    } else {
        out->content = CONTENT_ICMP_OTHER;
    }
}

// There are at least 8 bytes.
static void read_transport(struct reading *out, const uint8_t *header, size_t size)
{
    size_t header_size = 8;

    if (ends_are_icmp(&out->ends)) {
        read_icmp(out, header);
    } else if (out->ends.proto == IPPROTO_UDP) {
        out->content = CONTENT_UDP;
        out->is_sound &= out->is_fragment || read16(header + 4) == size;
    } else if (out->ends.proto == IPPROTO_TCP) {
        out->content = CONTENT_TCP;
        header_size = size >= 20 ? (size_t)(header[12] / 16) * 4 : 0;
        out->is_sound &= header_size >= 20 && header_size <= size;
    }
    if (out->content == CONTENT_TCP || out->content == CONTENT_UDP) {
        out->ends.src_port = read16(header);
        out->ends.dest_port = read16(header + 2);
    }
    out->payload = out->transport + header_size;
}

struct reading read_packet(const uint8_t *ip, size_t size)
{
    struct reading out = {.content = CONTENT_UNKNOWN};
    size_t offset;

    if (size >= 20 && ip[0] / 16 == 4)
        offset = read_ipv4(&out, ip, size);
    else if (size >= 40 && ip[0] / 16 == 6)
        offset = read_ipv6(&out, ip, size);
    else
        return out;

    if (offset > 0)
        out.content = CONTENT_LATER_FRAGMENT;
    else if (out.transport + 8 <= size)
        read_transport(&out, ip + out.transport, size - out.transport);
    out.is_sound &= out.content != CONTENT_UNKNOWN;
    return out;
}
