// SPDX-License-Identifier: BSD-3-Clause
// IP addresses and prefixes, to and from text and socket addresses.
#include "base/addr.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdio.h>

#include "base/text.h"

enum {
    V4_OFFSET_BITS = 96
};

bool addr_is_unspecified(const struct addr *addr)
{
    static const struct addr zero;

    return addr_is_v4(addr) ? addr->words[3] == 0 : addr_equal(addr, &zero);
}

bool addr_parse(const char *text, struct addr *out)
{
    struct in_addr v4;

    if (!text)
        return false;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *out = addr_from_v4(&v4);
        return true;
    }
    return inet_pton(AF_INET6, text, out->bytes) == 1;
}

static char *put_octet(char *out, unsigned value)
{
    if (value >= 100)
        *out++ = (char)('0' + value / 100);
    if (value >= 10)
        *out++ = (char)('0' + value / 10 % 10);
    *out++ = (char)('0' + value % 10);
    return out;
}

char *addr_format(const struct addr *addr, char out[ADDR_TEXT_SIZE])
{
    if (!addr_is_v4(addr)) {
        inet_ntop(AF_INET6, addr->bytes, out, ADDR_TEXT_SIZE);
        return out;
    }
    // Every event has two of these, and inet_ntop() goes through sprintf().
    char *at = out;
    for (size_t i = 12; i < 16; i++) {
        at = put_octet(at, addr->bytes[i]);
        *at++ = i < 15 ? '.' : '\0';
    }
    return out;
}

bool endpoint_parse(const char *text, struct addr *addr, uint16_t *port)
{
    char host[ADDR_TEXT_SIZE];
    uint64_t number;

    if (!text || !text_copy(host, sizeof(host), text))
        return false;
    char *colon = strrchr(host, ':');
    if (!colon || colon == host || !number_parse(colon + 1, UINT16_MAX, &number) || number == 0)
        return false;
    *colon = '\0';
    *port = (uint16_t)number;
    if (host[0] != '[')
        return !strchr(host, ':') && addr_parse(host, addr);
    if (colon[-1] != ']')
        return false;
    colon[-1] = '\0';
    return strchr(host, ':') && addr_parse(host + 1, addr);
}

char *endpoint_format(const struct addr *addr, uint16_t port, char out[ADDR_TEXT_SIZE])
{
    char host[ADDR_TEXT_SIZE];

    snprintf(out, ADDR_TEXT_SIZE, addr_is_v4(addr) ? "%.45s:%u" : "[%.45s]:%u",
             addr_format(addr, host), port);
    return out;
}

socklen_t addr_to_socket(const struct addr *addr, uint16_t port, struct sockaddr_storage *out)
{
    memset(out, 0, sizeof(*out));
    if (addr_is_v4(addr)) {
        struct sockaddr_in *v4 = (struct sockaddr_in *)out;

        v4->sin_family = AF_INET;
        v4->sin_port = htons(port);
        v4->sin_addr.s_addr = addr->words[3];
        return sizeof(*v4);
    }
    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)out;

    v6->sin6_family = AF_INET6;
    v6->sin6_port = htons(port);
    memcpy(&v6->sin6_addr, addr, sizeof(*addr));
    return sizeof(*v6);
}

bool addr_from_socket(const struct sockaddr *socket, struct addr *addr, uint16_t *port)
{
    uint16_t wire_port;

    if (socket->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;

        *addr = addr_from_v4(&v4->sin_addr);
        wire_port = v4->sin_port;
    } else if (socket->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;

        *addr = addr_from_v6(&v6->sin6_addr);
        wire_port = v6->sin6_port;
    } else {
        return false;
    }
    if (port)
        *port = ntohs(wire_port);
    return true;
}

bool prefix_parse(const char *text, struct prefix *out)
{
    char host[ADDR_TEXT_SIZE];

    if (!text || !text_copy(host, sizeof(host), text))
        return false;
    char *slash = strchr(host, '/');
    if (slash)
        *slash = '\0';
    if (!addr_parse(host, &out->addr))
        return false;

    uint64_t offset = strchr(host, ':') ? 0 : V4_OFFSET_BITS;
    uint64_t bits = 128 - offset;
    if (slash && !number_parse(slash + 1, 128 - offset, &bits))
        return false;
    out->bits = (uint8_t)(bits + offset);
    // A short prefix around ::ffff:0:0 would hold both families.
    return !addr_is_v4(&out->addr) || out->bits >= V4_OFFSET_BITS;
}

char *prefix_format(const struct prefix *prefix, char out[ADDR_TEXT_SIZE])
{
    char host[ADDR_TEXT_SIZE];

    snprintf(out, ADDR_TEXT_SIZE, "%.45s/%d", addr_format(&prefix->addr, host),
             prefix->bits - (addr_is_v4(&prefix->addr) ? V4_OFFSET_BITS : 0));
    return out;
}

static uint32_t word_mask(unsigned bits, unsigned word)
{
    if (bits <= 32 * word)
        return 0;
    return bits >= 32 * (word + 1) ? UINT32_MAX : htonl(UINT32_MAX << (32 * (word + 1) - bits));
}

struct addr prefix_network(const struct prefix *prefix)
{
    struct addr network = prefix->addr;

    for (unsigned i = 0; i < 4; i++)
        network.words[i] &= word_mask(prefix->bits, i);
    return network;
}

bool prefix_contains(const struct prefix *prefix, const struct addr *addr)
{
    uint64_t high = be64toh(addr_half(&prefix->addr, 0) ^ addr_half(addr, 0));
    uint64_t low = be64toh(addr_half(&prefix->addr, 1) ^ addr_half(addr, 1));
    int shared = high ? __builtin_clzll(high) : low ? 64 + __builtin_clzll(low) : 128;

    return shared >= prefix->bits && addr_is_v4(&prefix->addr) == addr_is_v4(addr);
}

const char *proto_name(uint8_t proto, char scratch[4])
{
    switch (proto) {
    case IPPROTO_TCP:
        return "TCP";
    case IPPROTO_UDP:
        return "UDP";
    case IPPROTO_ICMP:
        return "ICMP";
    case IPPROTO_ICMPV6:
        return "IPv6-ICMP";
    default:
        *put_octet(scratch, proto) = '\0';
        return scratch;
    }
}
