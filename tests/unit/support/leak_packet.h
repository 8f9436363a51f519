// SPDX-License-Identifier: BSD-3-Clause
// How the leak test's oracle reads an IP packet, as a host would and with none of the gateway's
// code.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An address as a number. One of IPv4 has only the low 32 bits.
typedef unsigned __int128 ip_number;

#define IPV4(a, b, c, d) ((ip_number)((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d)))
#define IPV6(high, low) ((ip_number)UINT64_C(high) << 64 | UINT64_C(low))

// The two ends of a packet. A ping's identifier counts as the port of the host that asks.
struct ends {
    ip_number src;
    ip_number dest;
    uint16_t src_port;
    uint16_t dest_port;
    uint8_t proto;
    bool v4;
};

enum content {
    CONTENT_UNKNOWN,
    CONTENT_TCP,
    CONTENT_UDP,
    CONTENT_PING,
    CONTENT_PONG,
    CONTENT_ICMP_ERROR,
    CONTENT_ICMP_OTHER,
    CONTENT_LATER_FRAGMENT,
};

struct reading {
    struct ends ends;
    enum content content;
    // The test numbers each packet that it makes, in fields that a router leaves alone: IPv4's type
    // of service and identifier, or IPv6's traffic class and flow label. The gateway's own have 0.
    uint32_t mark;
    size_t transport; // offsets from the IP header
    size_t payload;
    bool is_fragment;
    // It has no options, its lengths are those of the bytes, and its IP checksum is right.
    bool is_sound;
};

// Reads as much as is there, so that it also serves for what an ICMP error quotes.
struct reading read_packet(const uint8_t *ip, size_t size);

// The one's complement sum of the bytes and `sum`.
uint16_t ones_sum(uint64_t sum, const uint8_t *bytes, size_t size);

static inline uint16_t read16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t read32(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static inline ip_number read_address(const uint8_t *at, bool v4)
{
    if (v4)
        return read32(at);
    return (ip_number)((uint64_t)read32(at) << 32 | read32(at + 4)) << 64 |
           (uint64_t)read32(at + 8) << 32 | read32(at + 12);
}

static inline struct ends ends_reversed(const struct ends *ends)
{
    return (struct ends){ends->dest,     ends->src,   ends->dest_port,
                         ends->src_port, ends->proto, ends->v4};
}

static inline bool ends_equal(const struct ends *a, const struct ends *b)
{
    return a->src == b->src && a->dest == b->dest && a->src_port == b->src_port &&
           a->dest_port == b->dest_port && a->proto == b->proto && a->v4 == b->v4;
}

static inline bool ends_are_icmp(const struct ends *ends)
{
    return ends->proto == (ends->v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}
