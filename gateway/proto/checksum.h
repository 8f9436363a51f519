// SPDX-License-Identifier: BSD-3-Clause
// The Internet checksum (RFC 1071). Sums are over words as they lie in memory, so a result is
// stored as it is, with no change of byte order.
#pragma once

#include "base/addr.h"

static inline uint16_t sum_load(const uint8_t *field)
{
    uint16_t value;

    memcpy(&value, field, sizeof(value));
    return value;
}

static inline void sum_store(uint8_t *field, uint16_t value)
{
    memcpy(field, &value, sizeof(value));
}

static inline uint16_t sum_fold(uint64_t sum)
{
    uint32_t half;

    half = __builtin_add_overflow((uint32_t)sum, (uint32_t)(sum >> 32), &half) ? half + 1 : half;
    return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

static inline uint64_t sum_bytes(const uint8_t *bytes, size_t size)
{
    uint64_t sum = 0;
    uint32_t word;

    for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        sum += word;
    }
    if (size > 0) {
        word = 0;
        memcpy(&word, bytes, size);
        sum += word;
    }
    return sum;
}

// Writes the checksum of an IPv4 header of `size` bytes.
static inline void sum_seal_ipv4(uint8_t *header, size_t size)
{
    sum_store(header + 10, 0);
    sum_store(header + 10, (uint16_t)~sum_fold(sum_bytes(header, size)));
}

// The ffff of a stored IPv4 address adds nothing, so this serves both families.
static inline uint64_t sum_addr(const struct addr *addr)
{
    return (uint64_t)addr->words[0] + addr->words[1] + addr->words[2] + addr->words[3];
}

// ICMP over IPv4 has no pseudo-header.
static inline uint64_t sum_pseudo(const struct addr *src, const struct addr *dest, uint8_t proto,
                                  size_t length)
{
    if (proto == IPPROTO_ICMP)
        return 0;
    return sum_addr(src) + sum_addr(dest) + htons(proto) + htons((uint16_t)length);
}

// The checksum after words that summed to `removed` became words that sum to `added` (RFC 1624).
static inline uint16_t sum_amend(uint16_t checksum, uint64_t removed, uint64_t added)
{
    const uint64_t zero = UINT64_C(0xffff) << 47; // modulo 0xffff, and above any packet's sum

    return (uint16_t)~sum_fold((uint16_t)~checksum + zero - removed + added);
}
