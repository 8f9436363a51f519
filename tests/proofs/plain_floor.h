// SPDX-License-Identifier: BSD-3-Clause
// The floor's table, as docs/policy.md has it. It follows policy/site.c, for that file's struct.
#pragma once

#include "plain_addr.h"

#ifndef MOST_PREFIXES
#define MOST_PREFIXES 1
#endif

// The table's rows by what opens them, as bits. The lowest is the strictest.
enum row {
    INTERNET = 0,
    METADATA = 1, // nothing
    SHUT = 2,     // nothing
    OWN = 4,      // connect_to
    PRIVATE = 8,  // private = true, or connect_to
};

static bool is_listed(struct prefixes list, number n)
{
    bool listed = false;

    for (size_t i = 0; i < MOST_PREFIXES; i++)
        listed |= i < list.count && plain_contains(&list.items[i], n);
    return listed;
}

static bool is_metadata(number n)
{
    return IN4(n, IPV4(169, 254, 0, 0), 16) || n == IPV4(100, 100, 100, 200) ||
           n == IPV4(192, 0, 0, 192) || n == IPV4(168, 63, 129, 16) ||
           IN6(n, IPV6(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0), 32) ||
           n == IPV6(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254) ||
           n == IPV6(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe) ||
           n == IPV6(0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1) ||
           n == IPV6(0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42) ||
           n == IPV6(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe);
}

static bool is_link_local_or_group(number n)
{
    return IN6(n, IPV6(0xfe80, 0, 0, 0, 0, 0, 0, 0), 10) || IN4(n, IPV4(224, 0, 0, 0), 4) ||
           IN6(n, IPV6(0xff00, 0, 0, 0, 0, 0, 0, 0), 8) || n == IPV4(255, 255, 255, 255);
}

static bool is_loopback(number n)
{
    return IN4(n, IPV4(127, 0, 0, 0), 8) || IN4(n, IPV4(0, 0, 0, 0), 8) || n == 1 || n == 0;
}

static bool is_private_network(number n)
{
    if (IS_IPV4(n))
        return IN4(n, IPV4(10, 0, 0, 0), 8) || IN4(n, IPV4(172, 16, 0, 0), 12) ||
               IN4(n, IPV4(192, 168, 0, 0), 16) || IN4(n, IPV4(100, 64, 0, 0), 10) ||
               IN4(n, IPV4(192, 0, 0, 0), 24) || IN4(n, IPV4(192, 88, 99, 0), 24) ||
               IN4(n, IPV4(198, 18, 0, 0), 15) || IN4(n, IPV4(240, 0, 0, 0), 4);
    return IN6(n, IPV6(0x2001, 0, 0, 0, 0, 0, 0, 0), 23) ||
           !(IN6(n, IPV6(0x2000, 0, 0, 0, 0, 0, 0, 0), 3) ||
             IN6(n, IPV6(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96));
}

// Where the host has an address in a sandbox's subnet or a pool, it counts as the host's.
static enum row row_of(const struct site *site, number n)
{
    if (is_metadata(n) || is_listed(site->metadata, n))
        return METADATA;
    if (is_link_local_or_group(n))
        return SHUT;
    if (is_loopback(n) || is_listed(site->host, n))
        return OWN;
    if (is_listed(site->sandboxes, n) || plain_contains(&site->pool4, n) ||
        plain_contains(&site->pool6, n))
        return SHUT;
    return is_private_network(n) || is_listed(site->corporate, n) ? PRIVATE : INTERNET;
}
