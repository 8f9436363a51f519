// SPDX-License-Identifier: BSD-3-Clause
// Addresses as plain numbers, and the IPv4 addresses that one embeds, as docs/policy.md has them.
#pragma once

#include "base/addr.h"
#include "proof.h"

// Checks on the pointers in here would double the cost of each proof, and say nothing of the
// gateway.
#pragma CPROVER check push
#pragma CPROVER check disable "pointer"

typedef unsigned __int128 number;

// An IPv4 address and its mapped form are one number, as they are one struct addr.
#define IPV4(a, b, c, d) ((number)0xffff << 32 | (number)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define GROUPS(a, b, c, d) ((number)(a) << 48 | (number)(b) << 32 | (number)(c) << 16 | (d))
#define IPV6(a, b, c, d, e, f, g, h) (GROUPS(a, b, c, d) << 64 | GROUPS(e, f, g, h))

#define IS_IPV4(n) ((n) >> 32 == 0xffff)
#define MASK(bits) ((bits) == 128 ? ~(number)0 : ~(~(number)0 >> (bits)))
#define IN6(n, first, bits) (!IS_IPV4(n) && ((n)&MASK(bits)) == (first))
#define IN4(n, first, bits) (((n)&MASK(96 + (bits))) == (first))

#define SWAPPED(n) ((number)__builtin_bswap64(n) << 64 | __builtin_bswap64((n) >> 64))

static inline struct addr addr_of(number n)
{
    number swapped = SWAPPED(n);

    return *(struct addr *)&swapped;
}

static inline number any_number(void)
{
    return (number)nondet_u64() << 64 | nondet_u64();
}

// Any prefix without host bits, which is how the loaders keep them.
static inline struct prefix any_prefix(void)
{
    uint8_t bits = any_up_to(128);

    return (struct prefix){addr_of(any_number() & MASK(bits)), bits};
}

// `stored` is a prefix's address as it lies in memory, since CBMC is slow to copy a struct addr.
static inline bool holds_number(number stored, number mask, number n)
{
    number first = SWAPPED(stored);

    return (IS_IPV4(first) == IS_IPV4(n)) & (((first ^ n) & mask) == 0);
}

static inline number number_at(const struct addr *addr)
{
    return SWAPPED(*(const number *)addr);
}

static inline bool plain_is_v4(const struct addr *addr)
{
    return IS_IPV4(number_at(addr));
}

#define number_of(addr) number_at(&(addr))
#define plain_contains(prefix, n) holds_number(*(const number *)(prefix), MASK((prefix)->bits), n)

static inline struct addr plain_network(const struct prefix *prefix)
{
    return addr_of(number_of(prefix->addr) & MASK(prefix->bits));
}

enum identity {
    AS_WRITTEN,
    COMPATIBLE,
    SIIT,
    NAT64,
    NAT64_LOCAL,
    SIX_TO_FOUR,
    TEREDO_SERVER,
    TEREDO_CLIENT,
    ISATAP,
    IDENTITIES,
};

// Whether an address is also to be judged under this identity. :: and ::1 are only themselves.
static inline bool has_identity(number n, enum identity identity)
{
    switch (identity) {
    case COMPATIBLE: // RFC 4291, 2.5.5.1
        return IN6(n, 0, 96) && n > 1;
    case SIIT: // RFC 2765, 2.1
        return IN6(n, IPV6(0, 0, 0, 0, 0xffff, 0, 0, 0), 96);
    case NAT64: // RFC 6052, 2.1
        return IN6(n, IPV6(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);
    case NAT64_LOCAL: // RFC 8215
        return IN6(n, IPV6(0x64, 0xff9b, 1, 0, 0, 0, 0, 0), 48);
    case SIX_TO_FOUR: // RFC 3056, 2
        return IN6(n, IPV6(0x2002, 0, 0, 0, 0, 0, 0, 0), 16);
    case TEREDO_SERVER: // RFC 4380, 4
    case TEREDO_CLIENT:
        return IN6(n, IPV6(0x2001, 0, 0, 0, 0, 0, 0, 0), 32);
    case ISATAP: // RFC 5214, 6.1, with any value of the bits u and g
        return (uint8_t)(n >> 56) <= 3 && (uint8_t)(n >> 48) == 0 && (uint16_t)(n >> 32) == 0x5efe;
    default:
        return true;
    }
}

static inline number identity_of(number n, enum identity identity)
{
    uint32_t embedded = identity == SIX_TO_FOUR     ? n >> 80
                        : identity == TEREDO_SERVER ? n >> 64
                        : identity == TEREDO_CLIENT ? ~n
                                                    : n;

    return identity == AS_WRITTEN ? n : IPV4(0, 0, 0, 0) | embedded;
}

#pragma CPROVER check pop
