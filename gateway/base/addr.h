// SPDX-License-Identifier: BSD-3-Clause
// IP addresses, prefixes and flow tuples. One type holds both families.
#pragma once

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"

enum {
    ADDR_TEXT_SIZE = 64, // holds an address, a prefix or [address]:port
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

// Network byte order. An IPv4 address is stored as ::ffff:a.b.c.d.
struct addr {
    union {
        uint8_t bytes[16];
        uint32_t words[4];
    };
};

// `bits` counts in the 128-bit form, so 10.0.0.0/8 has 104.
struct prefix {
    struct addr addr;
    uint8_t bits;
};

// A flow as the sandbox sees it, with ports in host byte order. For ICMP, src_port is the echo
// identifier and dest_port is type << 8 | code.
struct tuple {
    struct addr src;
    struct addr dest;
    uint16_t src_port;
    uint16_t dest_port;
    uint8_t proto; // IPPROTO_*
};

// The first or the last 8 bytes, as they lie in memory.
static inline uint64_t addr_half(const struct addr *addr, size_t which)
{
    uint64_t half;

    memcpy(&half, addr->bytes + which * sizeof(half), sizeof(half));
    return half;
}

static inline bool addr_is_v4(const struct addr *addr)
{
    return addr_half(addr, 0) == 0 && addr->words[2] == htonl(0xffff);
}

static inline bool addr_equal(const struct addr *a, const struct addr *b)
{
    return addr_half(a, 1) == addr_half(b, 1) && addr_half(a, 0) == addr_half(b, 0);
}

static inline struct addr addr_from_v4(const void *four_bytes)
{
    struct addr addr = {.words = {0, 0, htonl(0xffff), 0}};

    memcpy(&addr.words[3], four_bytes, 4);
    return addr;
}

static inline struct addr addr_from_v6(const void *sixteen_bytes)
{
    struct addr addr;

    memcpy(&addr, sixteen_bytes, 16);
    return addr;
}

// Adds to the last 32 bits.
static inline struct addr addr_plus(struct addr addr, uint32_t offset)
{
    addr.words[3] = htonl(ntohl(addr.words[3]) + offset);
    return addr;
}

// 0.0.0.0 or ::
bool addr_is_unspecified(const struct addr *addr);

// Only the standard forms: no octal, short or zoned addresses.
bool addr_parse(const char *text, struct addr *out);
char *addr_format(const struct addr *addr, char out[ADDR_TEXT_SIZE]);

// ADDRESS:PORT, or [ADDRESS]:PORT for IPv6.
bool endpoint_parse(const char *text, struct addr *addr, uint16_t *port);
char *endpoint_format(const struct addr *addr, uint16_t port, char out[ADDR_TEXT_SIZE]);

socklen_t addr_to_socket(const struct addr *addr, uint16_t port, struct sockaddr_storage *out);
bool addr_from_socket(const struct sockaddr *socket, struct addr *addr, uint16_t *port);

// ADDRESS or ADDRESS/BITS. Host bits are kept: compare with prefix_network() to refuse them.
bool prefix_parse(const char *text, struct prefix *out);
char *prefix_format(const struct prefix *prefix, char out[ADDR_TEXT_SIZE]);
struct addr prefix_network(const struct prefix *prefix);

// A prefix holds addresses of its own family only: ::/0 holds no IPv4 address.
bool prefix_contains(const struct prefix *prefix, const struct addr *addr);

// "TCP", "UDP", "ICMP", "IPv6-ICMP", or the number.
const char *proto_name(uint8_t proto, char scratch[4]);
