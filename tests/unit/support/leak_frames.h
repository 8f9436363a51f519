// SPDX-License-Identifier: BSD-3-Clause
// Writes the leak test's frames, and spoils some. It is made for speed, which frames.h is not.
#pragma once

#include <string.h>

#include "fastpath/frame.h"
#include "leak_dice.h"
#include "leak_packet.h"

enum {
    LINK_HEADER = 14,
    PAYLOAD_MAX = 65400,
};

// A frame being made. One for a service has an Ethernet header too, which is left behind.
struct wire {
    struct frame beside; // its offload request, and a VLAN tag that is not in the bytes
    uint32_t mark;
    size_t size;
    uint8_t bytes[PAYLOAD_MAX + 200];
};

struct outline {
    struct ends ends;
    uint8_t tcp_flags;
    uint8_t icmp_type;
    size_t size;      // of the payload
    uint64_t filling; // repeated in the payload, at every eighth byte from the transport header
};

// Every sandbox has the same addresses. The gateway is host 1 of their link.
static inline ip_number link_address(bool v4, unsigned host)
{
    return (v4 ? IPV4(192, 168, 127, 0) : IPV6(0xfd5a001100000000, 0)) + host;
}

static inline ip_number uplink_address(bool v4)
{
    return v4 ? IPV4(192, 0, 2, 9) : IPV6(0x20010db800010000, 9);
}

static inline ip_number router_address(bool v4)
{
    return uplink_address(v4) - 7;
}

static inline void write16(uint8_t *at, size_t value)
{
    uint16_t on_wire = htons((uint16_t)value);

    memcpy(at, &on_wire, sizeof(on_wire));
}

static inline void write32(uint8_t *at, uint32_t value)
{
    uint32_t on_wire = htonl(value);

    memcpy(at, &on_wire, sizeof(on_wire));
}

static inline void write_address(uint8_t *at, ip_number address, bool v4)
{
    for (size_t left = v4 ? 4 : 16; left > 0; left -= 4, address >>= 32)
        write32(at + left - 4, (uint32_t)address);
}

// The engine checks no transport checksum but an ICMP error's, so the others are random.
void wire_packet(struct wire *wire, const struct outline *outline, struct dice *dice);

// The part of a packet that lies `offset` bytes behind its IP header.
void wire_fragment(struct wire *wire, const struct wire *whole, size_t offset, size_t size,
                   uint32_t id);

// ARP or neighbour discovery. In an answer, `src` tells `dest` where it is.
void wire_neighbour(struct wire *wire, const struct ends *ends, bool is_question,
                    struct dice *dice);

// An ICMP error with `ends`, about a packet with `quoted`.
void wire_error(struct wire *wire, const struct ends *ends, const struct ends *quoted,
                struct dice *dice);

// Asks, rightly, for the checksum of a whole TCP or UDP packet, and perhaps for segments.
void wire_offload(struct wire *wire, struct dice *dice);

// Changes a field, the size, the options or the offload request.
void wire_mutate(struct wire *wire, struct dice *dice);

// Writes the mark, and then the checksums that cover it.
void wire_seal(struct wire *wire, uint32_t mark);

// For a sealed frame: adds a VLAN tag, or makes a checksum wrong.
void wire_damage(struct wire *wire, struct dice *dice);
