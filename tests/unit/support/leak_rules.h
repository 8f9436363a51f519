// SPDX-License-Identifier: BSD-3-Clause
// A policy and a site as plain data, and what docs/policy.md says that they allow.
#pragma once

#include "leak_packet.h"

enum {
    RULES_MAX = 12,
    RULE_ITEMS_MAX = 3,
};

struct subnet {
    ip_number first;
    ip_number last;
    bool v4;
};

enum plain_protocol {
    BY_TCP = 1,
    BY_UDP = 2,
    BY_ICMP = 4,
};

// A count of 0, no protocols or a NULL text means that the key is left out.
struct plain_rule {
    size_t subnet_count;
    struct subnet subnets[RULE_ITEMS_MAX];
    const char *host;
    size_t range_count;
    uint16_t ranges[RULE_ITEMS_MAX][2];
    unsigned protocols;
    const char *mode;
    bool is_private;
    bool has_app;
    bool has_budget;
};

struct plain_policy {
    size_t allow_count;
    struct plain_rule allows[RULES_MAX];
    size_t deny_count;
    struct plain_rule denies[RULES_MAX];
    bool halts_at_metadata; // by an alarm that quarantines
    char *text;
};

enum site_list {
    SITE_METADATA,
    SITE_HOST,
    SITE_SANDBOXES,
    SITE_CORPORATE,
    SITE_LISTS
};

struct plain_site {
    struct subnet pools[2]; // by whether it is IPv4
    size_t counts[SITE_LISTS];
    struct subnet lists[SITE_LISTS][RULE_ITEMS_MAX];
    char *text;
};

// From the narrowest to the widest.
enum permit {
    PERMIT_DENIED,
    PERMIT_FLOORED,
    PERMIT_NO_RULE,
    PERMIT_INSPECTOR, // only the inspector can enforce the rule
    PERMIT_ANY_WAY,
};

// `name` is pinned to the destination, or is NULL. Port 53 is not for a policy to allow.
enum permit permit_of(const struct plain_policy *policy, const struct plain_site *site,
                      const struct ends *ends, const char *name);

// The IPv4 addresses in an IPv6 one, and how many they are.
size_t embedded_ipv4(ip_number ipv6, ip_number out[3]);

// The floor that every site has. A row is shut for good, or until a rule has `private`.
extern const struct floor_row {
    struct subnet subnet;
    bool is_for_good;
} floor_rows[];
extern const size_t floor_row_count;

static inline bool subnet_holds(const struct subnet *subnet, ip_number address, bool v4)
{
    return address >= subnet->first && address <= subnet->last && v4 == subnet->v4;
}
