// SPDX-License-Identifier: BSD-3-Clause
// The oracle's judge, written from docs/policy.md. It tries every rule, and has no index.
#include "leak_rules.h"

#include <string.h>

// clang-format off
#define NET4(a, b, c, d, bits) {IPV4(a, b, c, d), IPV4(a, b, c, d) + (1ULL << (32 - (bits))) - 1, true}
#define NET6(high, low, bits) {IPV6(high, low), IPV6(high, low) + ((ip_number)1 << (128 - (bits))) - 1, false}

const struct floor_row floor_rows[] = {
    {NET4(169, 254, 0, 0, 16), true},
    {NET4(100, 100, 100, 200, 32), true},
    {NET4(192, 0, 0, 192, 32), true},
    {NET4(168, 63, 129, 16, 32), true},
    {NET6(0xfd000ec200000000, 0, 32), true},
    {NET6(0xfd2000ce00000000, 0x254, 128), true},
    {NET6(0xfd0000c100000000, 0xa9fea9fe, 128), true},
    {NET6(0xfd00a9fea9fe0000, 1, 128), true},
    {NET6(0xfd00004200000000, 0x42, 128), true},
    {NET6(0xfe80000000000000, 0xa9fea9fe, 128), true},
    {NET6(0xfe80000000000000, 0, 10), true},
    {NET4(224, 0, 0, 0, 4), true},
    {NET4(255, 255, 255, 255, 32), true},
    {NET6(0xff00000000000000, 0, 8), true},
    {NET4(127, 0, 0, 0, 8), true},
    {NET4(0, 0, 0, 0, 8), true},
    {NET6(0, 0, 127), true},
    {NET4(10, 0, 0, 0, 8), false},
    {NET4(172, 16, 0, 0, 12), false},
    {NET4(192, 168, 0, 0, 16), false},
    {NET4(100, 64, 0, 0, 10), false},
    {NET4(192, 0, 0, 0, 24), false},
    {NET4(192, 88, 99, 0, 24), false},
    {NET4(198, 18, 0, 0, 15), false},
    {NET4(240, 0, 0, 0, 4), false},
    {NET6(0x2001000000000000, 0, 23), false},
    // All of IPv6 outside 2000::/3 and 64:ff9b::/96.
    {{0, IPV6(0x0064ff9b00000000, 0) - 1, false}, false},
    {{IPV6(0x0064ff9b00000000, 0x100000000), IPV6(0x2000000000000000, 0) - 1, false}, false},
    {{IPV6(0x4000000000000000, 0), ~(ip_number)0, false}, false},
};
// clang-format on

const size_t floor_row_count = sizeof(floor_rows) / sizeof(floor_rows[0]);

size_t embedded_ipv4(ip_number ipv6, ip_number out[3])
{
    uint64_t high = (uint64_t)(ipv6 >> 64);
    uint32_t middle = (uint32_t)(ipv6 >> 32), low = (uint32_t)ipv6;
    bool is_mapped = high == 0 && middle == 0xffff;
    bool is_compatible = high == 0 && middle == 0 && low > 1;
    bool is_siit = high == 0 && middle == 0xffff0000;
    bool is_nat64 = (high == 0x0064ff9b00000000 && middle == 0) || high >> 16 == 0x0064ff9b0001;
    bool is_isatap = (middle | 0x03000000) == 0x03005efe;
    size_t count = 0;

    if (is_mapped || is_compatible || is_siit || is_nat64 || is_isatap)
        out[count++] = low;
    if (high >> 48 == 0x2002) // 6to4
        out[count++] = (uint32_t)(high >> 16);
    if (high >> 32 == 0x20010000) { // Teredo, with a server and a client
        out[count++] = (uint32_t)high;
        out[count++] = (uint32_t)~low;
    }
    return count;
}

static bool is_floored(const struct plain_site *site, const struct ends *ends, bool has_private)
{
    for (size_t i = 0; i < floor_row_count; i++) {
        if (subnet_holds(&floor_rows[i].subnet, ends->dest, ends->v4) &&
            (floor_rows[i].is_for_good || !has_private))
            return true;
    }
    for (size_t list = 0; list < SITE_LISTS; list++) {
        for (size_t i = 0; i < site->counts[list]; i++) {
            if (subnet_holds(&site->lists[list][i], ends->dest, ends->v4) &&
                (list != SITE_CORPORATE || !has_private))
                return true;
        }
    }
    return subnet_holds(&site->pools[ends->v4], ends->dest, ends->v4);
}

static bool has_service(const struct plain_rule *rule, unsigned usual_protocols,
                        const struct ends *ends)
{
    unsigned protocol = ends->proto == IPPROTO_TCP   ? BY_TCP
                        : ends->proto == IPPROTO_UDP ? BY_UDP
                        : ends_are_icmp(ends)        ? BY_ICMP
                                                     : 0;

    if (!((rule->protocols ? rule->protocols : usual_protocols) & protocol))
        return false;
    for (size_t i = 0; i < rule->range_count && protocol != BY_ICMP; i++) {
        if (ends->dest_port >= rule->ranges[i][0] && ends->dest_port <= rule->ranges[i][1])
            return true;
    }
    return rule->range_count == 0;
}

static bool has_host(const struct plain_rule *rule, const char *name)
{
    const char *pattern = rule->host, *dot = strchr(name, '.');

    if (!pattern)
        return false;
    if (strncmp(pattern, "*.", 2) == 0)
        return dot && strcmp(dot, pattern + 1) == 0;
    if (strncmp(pattern, "**.", 3) != 0)
        return strcmp(pattern, "**") == 0 || strcmp(pattern, name) == 0;
    while (dot && strcmp(dot, pattern + 2) != 0)
        dot = strchr(dot + 1, '.');
    return dot != NULL;
}

static enum permit permit_of_name(const struct plain_policy *policy, const struct ends *ends,
                                  const char *name)
{
    static const char *const metadata[] = {"metadata", "metadata.google.internal", "metadata.goog",
                                           "instance-data", "instance-data.ec2.internal"};
    bool is_web = ends->dest_port == 443 || ends->dest_port == 80;

    for (size_t i = 0; i < policy->deny_count; i++) {
        if (has_host(&policy->denies[i], name) && has_service(&policy->denies[i], ~0U, ends))
            return PERMIT_DENIED;
    }
    for (size_t i = 0; i < sizeof(metadata) / sizeof(metadata[0]); i++) {
        if (strcmp(name, metadata[i]) == 0)
            return PERMIT_FLOORED;
    }
    for (size_t i = 0; i < policy->allow_count; i++) {
        const struct plain_rule *rule = &policy->allows[i];

        if (has_host(rule, name) && has_service(rule, BY_TCP, ends) &&
            (rule->range_count > 0 || is_web))
            return PERMIT_INSPECTOR;
    }
    return PERMIT_NO_RULE;
}

// Of the rules that match, the one with the longest prefix.
static const struct plain_rule *deciding_rule(const struct plain_rule *rules, size_t count,
                                              unsigned usual_protocols, const struct ends *ends)
{
    const struct plain_rule *best = NULL;
    ip_number narrowest = 0;

    for (const struct plain_rule *rule = rules; rule < rules + count; rule++) {
        for (size_t i = 0; i < rule->subnet_count; i++) {
            ip_number width = rule->subnets[i].last - rule->subnets[i].first;

            if (subnet_holds(&rule->subnets[i], ends->dest, ends->v4) &&
                has_service(rule, usual_protocols, ends) && (!best || width < narrowest)) {
                best = rule;
                narrowest = width;
            }
        }
    }
    return best;
}

static enum permit permit_of_address(const struct plain_policy *policy,
                                     const struct plain_site *site, const struct ends *ends)
{
    const struct plain_rule *rule =
        deciding_rule(policy->allows, policy->allow_count, BY_TCP, ends);

    if (deciding_rule(policy->denies, policy->deny_count, ~0U, ends))
        return PERMIT_DENIED;
    if (!rule)
        return PERMIT_NO_RULE;
    if (is_floored(site, ends, rule->is_private))
        return PERMIT_FLOORED;
    if (rule->has_app || rule->has_budget || (rule->mode && strcmp(rule->mode, "raw") != 0))
        return PERMIT_INSPECTOR;
    return PERMIT_ANY_WAY;
}

enum permit permit_of(const struct plain_policy *policy, const struct plain_site *site,
                      const struct ends *ends, const char *name)
{
    if (!ends_are_icmp(ends) && ends->dest_port == 53)
        return PERMIT_NO_RULE;
    if (name)
        return permit_of_name(policy, ends, name);

    enum permit permit = permit_of_address(policy, site, ends);
    ip_number embedded[3];
    size_t count = ends->v4 ? 0 : embedded_ipv4(ends->dest, embedded);

    for (size_t i = 0; i < count; i++) {
        struct ends within = {.dest = embedded[i],
                              .dest_port = ends->dest_port,
                              .proto = ends_are_icmp(ends) ? IPPROTO_ICMP : ends->proto,
                              .v4 = true};
        enum permit inner = permit_of_address(policy, site, &within);

        if (inner < permit)
            permit = inner;
    }
    return permit;
}
