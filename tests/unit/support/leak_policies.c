// SPDX-License-Identifier: BSD-3-Clause
// Draws places, then rules and sites around them, and writes those as an operator would.
#include "leak_policies.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "leak_frames.h"

const char *const host_names[HOST_NAMES] = {
    "ok.test",        "www.ok.test",   "a.b.ok.test",
    "notok.test",     "other.test",    "ok.test.example",
    "www.other.test", "metadata",      "metadata.google.internal",
    "metadata.goog",  "instance-data", "instance-data.ec2.internal"};

static const char *const patterns[] = {"ok.test", "*.ok.test", "**.ok.test", "other.test",
                                       "*.test",  "**.test",   "**",         "**.internal"};
static const uint16_t ports[] = {443, 443, 443, 80, 80, 22, 53, 67, 123, 1, 1024, 8000, 65535};

static ip_number roll_address(struct dice *dice)
{
    ip_number high = roll_bits(dice);

    return high << 64 | roll_bits(dice);
}

static struct subnet subnet_around(ip_number address, bool v4, unsigned bits)
{
    ip_number all = v4 ? UINT32_MAX : ~(ip_number)0;
    ip_number hosts = bits == 128 ? 0 : all >> bits;

    return (struct subnet){address & ~hosts, address | hosts, v4};
}

// An address in the subnet, or one of the two beside it.
static struct place place_near(const struct subnet *subnet, struct dice *dice)
{
    const ip_number edges[] = {subnet->first - 1, subnet->first, subnet->last, subnet->last + 1};
    ip_number address = subnet->first + (roll_address(dice) & (subnet->last - subnet->first));

    if (one_in(dice, 2))
        address = PICK(dice, edges);
    return (struct place){subnet->v4 ? (uint32_t)address : address, subnet->v4};
}

static ip_number embed(ip_number ipv4, struct dice *dice)
{
    const ip_number other = IPV4(198, 51, 100, 7);
    const ip_number forms[] = {
        IPV6(0, 0xffff00000000) | ipv4,
        ipv4,
        IPV6(0, 0xffff000000000000) | ipv4,
        IPV6(0x0064ff9b00000000, 0) | ipv4,
        IPV6(0x0064ff9b00000000, 0) | ipv4,
        IPV6(0x0064ff9b00010007, 0) | ipv4,
        IPV6(0x2002000000000000, 1) | ipv4 << 80,
        IPV6(0x2002000000000000, 0x00005efe00000000) | other << 80 | ipv4,
        IPV6(0x2002000000000000, 0x00005efe00000000) | ipv4 << 80 | other,
        IPV6(0x2001000000000000, 0) | ipv4 << 64 | (uint32_t)~other,
        IPV6(0x2001000000000000, 0) | other << 64 | (uint32_t)~ipv4,
        IPV6(0x20010db800020000, 0x00005efe00000000) | (ip_number)roll(dice, 4) << 56 | ipv4,
    };

    return PICK(dice, forms);
}

static struct place make_place(const struct atlas *atlas, size_t made, struct dice *dice)
{
    bool v4 = !one_in(dice, 3);
    const struct place *earlier = &atlas->places[roll(dice, (uint32_t)made)];

    switch (roll(dice, made > 0 ? 10 : 8)) {
    case 0:
    case 1:
        return place_near(&floor_rows[roll(dice, (uint32_t)floor_row_count)].subnet, dice);
    case 2: // on the uplink's own subnet
        return (struct place){uplink_address(v4) + roll(dice, 16) - 8, v4};
    case 3:
        return (struct place){v4 ? (uint32_t)roll_bits(dice) : roll_address(dice) >> 2, v4};
    case 8:
    case 9:
        if (earlier->v4)
            return (struct place){embed(earlier->address, dice), false};
        return (struct place){earlier->address ^ (ip_number)1 << roll(dice, 128), false};
    default:
        return (struct place){
            (v4 ? IPV4(198, 51, 100, 0) : IPV6(0x20010db800020000, 0)) + roll(dice, 256), v4};
    }
}

// In a small pool, one address stands for different names in different sandboxes.
void atlas_make(struct atlas *atlas, struct dice *dice)
{
    bool is_small = one_in(dice, 2), is_public = is_small && one_in(dice, 2);

    atlas->pools[true] = subnet_around(is_public ? IPV4(203, 0, 113, 32) : IPV4(198, 18, 0, 0),
                                       true, is_small ? 27 : 15);
    atlas->pools[false] = subnet_around(
        is_public ? IPV6(0x20010db800030000, 0) : IPV6(0x2001000200000000, 0), false, 48);
    for (size_t i = 0; i < PLACES; i++)
        atlas->places[i] = make_place(atlas, i, dice);
}

static struct subnet make_subnet(const struct atlas *atlas, bool may_be_wide, struct dice *dice)
{
    struct place place = PICK(dice, atlas->places);

    // A policy spells a mapped address as the IPv4 one.
    if (!place.v4 && place.address >> 32 == 0xffff)
        place = (struct place){(uint32_t)place.address, true};

    unsigned width = place.v4 ? 32 : 128;
    const unsigned lengths[] = {width, width, width - 4, width - 8, 0, 0, roll(dice, width + 1)};

    return subnet_around(place.address, place.v4,
                         may_be_wide ? PICK(dice, lengths) : width - roll(dice, 20));
}

static bool has_subnet(const struct plain_rule *rule, const struct subnet *subnet)
{
    for (size_t i = 0; i < rule->subnet_count; i++) {
        if (rule->subnets[i].first == subnet->first && rule->subnets[i].last == subnet->last &&
            rule->subnets[i].v4 == subnet->v4)
            return true;
    }
    return false;
}

static struct plain_rule make_match(const struct atlas *atlas, bool may_be_wide, struct dice *dice)
{
    struct plain_rule rule = {.host = one_in(dice, 4) ? PICK(dice, patterns) : NULL};
    size_t subnets = rule.host ? one_in(dice, 4) : 1 + roll(dice, RULE_ITEMS_MAX);

    while (subnets-- > 0) {
        struct subnet subnet = make_subnet(atlas, may_be_wide, dice);

        if (!has_subnet(&rule, &subnet))
            rule.subnets[rule.subnet_count++] = subnet;
    }
    rule.protocols = one_in(dice, 4) ? 0 : roll(dice, rule.host ? BY_ICMP : 2 * BY_ICMP);
    if (!(rule.protocols & BY_ICMP) && one_in(dice, 2))
        rule.range_count = 1 + roll(dice, RULE_ITEMS_MAX);
    for (size_t i = 0; i < rule.range_count; i++) {
        uint16_t first = PICK(dice, ports);

        rule.ranges[i][0] = first;
        rule.ranges[i][1] = first < 65000 && one_in(dice, 4) ? first + roll(dice, 100) : first;
    }
    return rule;
}

// It has only those keys together that docs/policy.md permits.
static struct plain_rule make_allow(const struct atlas *atlas, struct dice *dice)
{
    struct plain_rule rule = make_match(atlas, true, dice);
    bool is_tcp = rule.protocols <= BY_TCP;

    if (is_tcp && one_in(dice, 4))
        rule.mode = rule.subnet_count == 0 ? "sni" : "inspect";
    else if ((rule.host && !is_tcp) || one_in(dice, 4))
        rule.mode = "raw";

    bool is_inspected = rule.mode ? strcmp(rule.mode, "inspect") == 0 : rule.host != NULL;

    rule.is_private = one_in(dice, 3);
    rule.has_app = !is_inspected && !(rule.protocols & BY_ICMP) && one_in(dice, 10);
    rule.has_budget = !(rule.protocols & BY_ICMP) && one_in(dice, 10);
    return rule;
}

// Two rules for the same pattern and port must agree.
static bool may_disagree(const struct plain_rule *a, const struct plain_rule *b)
{
    bool share_pattern = a->host && a->host == b->host;
    bool share_port = a->range_count == 0 || b->range_count == 0;

    for (size_t i = 0; i < a->subnet_count; i++)
        share_pattern |= has_subnet(b, &a->subnets[i]);
    for (size_t i = 0; i < a->range_count; i++) {
        for (size_t j = 0; j < b->range_count; j++)
            share_port |= a->ranges[i][0] <= b->ranges[j][1] && b->ranges[j][0] <= a->ranges[i][1];
    }
    return share_pattern && share_port &&
           (a->protocols ? a->protocols : BY_TCP) & (b->protocols ? b->protocols : BY_TCP) &&
           (a->mode != b->mode || a->is_private != b->is_private || a->has_app != b->has_app ||
            a->has_budget != b->has_budget);
}

char *address_text(ip_number address, bool v4, char out[INET6_ADDRSTRLEN])
{
    uint8_t bytes[16];

    write_address(bytes, address, v4);
    inet_ntop(v4 ? AF_INET : AF_INET6, bytes, out, INET6_ADDRSTRLEN);
    return out;
}

static void write_subnets(FILE *out, const struct subnet *subnets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char text[INET6_ADDRSTRLEN];
        unsigned bits = subnets[i].v4 ? 32 : 128;

        for (ip_number hosts = subnets[i].last - subnets[i].first; hosts != 0; hosts >>= 1)
            bits--;
        fprintf(out, "%s\"%s/%u\"", i ? ", " : "",
                address_text(subnets[i].first, subnets[i].v4, text), bits);
    }
}

static void write_rule(FILE *out, const struct plain_rule *rule, const char *more)
{
    fputs("  { ", out);
    if (rule->host)
        fprintf(out, "hosts = [\"%s\"]; ", rule->host);
    if (rule->subnet_count > 0) {
        fputs("addresses = [", out);
        write_subnets(out, rule->subnets, rule->subnet_count);
        fputs("]; ", out);
    }
    for (size_t i = 0; i < rule->range_count; i++)
        fprintf(out, "%s\"%u-%u\"%s", i ? ", " : "ports = [", rule->ranges[i][0],
                rule->ranges[i][1], i + 1 == rule->range_count ? "]; " : "");
    if (rule->protocols)
        fprintf(out, "protocol = [%s%s%s]; ", rule->protocols & BY_TCP ? "\"tcp\"," : "",
                rule->protocols & BY_UDP ? "\"udp\"," : "",
                rule->protocols & BY_ICMP ? "\"icmp\"," : "");
    if (rule->mode)
        fprintf(out, "mode = \"%s\"; ", rule->mode);
    fprintf(out, "%s%s%s%s},\n", rule->is_private ? "private = true; " : "",
            rule->has_app ? "app = \"ssh\"; " : "",
            rule->has_budget ? "budget = { requests = 9; }; " : "", more);
}

// What is drawn here changes only how a denial is met, so the oracle need not know it.
static void write_policy(struct plain_policy *policy, struct dice *dice)
{
    static const char *const refusals[] = {"", "", "on_deny = \"reject\"; ",
                                           "on_deny = \"drop\"; "};
    size_t size;
    FILE *out = open_memstream(&policy->text, &size);

    fprintf(out, "%s\nallow = (\n", PICK(dice, refusals));
    for (size_t i = 0; i < policy->allow_count; i++)
        write_rule(out, &policy->allows[i], "");
    fputs(");\ndeny = (\n", out);
    for (size_t i = 0; i < policy->deny_count; i++)
        write_rule(out, &policy->denies[i],
                   one_in(dice, 4) ? "quiet = true; " : PICK(dice, refusals));
    fputs(");\n", out);
    if (policy->halts_at_metadata)
        fputs("alarms = ({ on = [\"metadata\"]; do = [\"quarantine\"]; });\n", out);
    if (one_in(dice, 8))
        fputs("decoys = { exist = ({ addresses = [\"198.51.100.0/25\", \"10.0.0.0/8\"];\n"
              "                      ports = [22, 443]; expected = true; }); };\n",
              out);
    fclose(out);
}

void plain_policy_make(struct plain_policy *policy, const struct atlas *atlas, struct dice *dice)
{
    *policy = (struct plain_policy){.deny_count = roll(dice, 4)};
    policy->halts_at_metadata = one_in(dice, 10);
    for (size_t tries = roll(dice, RULES_MAX + 1); tries > 0; tries--) {
        struct plain_rule rule = make_allow(atlas, dice);
        bool fits = true;

        for (size_t i = 0; i < policy->allow_count; i++)
            fits &= !may_disagree(&rule, &policy->allows[i]);
        if (fits)
            policy->allows[policy->allow_count++] = rule;
    }
    for (size_t i = 0; i < policy->deny_count; i++)
        policy->denies[i] = make_match(atlas, one_in(dice, 4), dice);
    write_policy(policy, dice);
}

void plain_site_make(struct plain_site *site, const struct atlas *atlas, struct dice *dice)
{
    static const char *const keys[SITE_LISTS] = {"metadata_addresses", "host_addresses",
                                                 "sandbox_subnets", "corporate_subnets"};
    size_t size;

    *site = (struct plain_site){.pools = {atlas->pools[false], atlas->pools[true]}};

    FILE *out = open_memstream(&site->text, &size);

    fputs("{\"pool_ipv4\": ", out);
    write_subnets(out, &site->pools[true], 1);
    fputs(", \"pool_ipv6\": ", out);
    write_subnets(out, &site->pools[false], 1);
    for (size_t list = 0; list < SITE_LISTS; list++) {
        site->counts[list] = one_in(dice, 2) ? 0 : roll(dice, RULE_ITEMS_MAX);
        for (size_t i = 0; i < site->counts[list]; i++)
            site->lists[list][i] = make_subnet(atlas, false, dice);
        fprintf(out, ",\n \"%s\": [", keys[list]);
        write_subnets(out, site->lists[list], site->counts[list]);
        fputs("]", out);
    }
    fputs("}\n", out);
    fclose(out);
}

static const struct plain_rule *choose_rule(const struct plain_policy *policy, struct dice *dice)
{
    if (policy->deny_count > 0 && one_in(dice, 10))
        return &policy->denies[roll(dice, (uint32_t)policy->deny_count)];
    if (policy->allow_count > 0 && !one_in(dice, 6))
        return &policy->allows[roll(dice, (uint32_t)policy->allow_count)];
    return NULL;
}

static void choose_service(struct ends *ends, const struct plain_rule *rule, struct dice *dice)
{
    static const unsigned protocols[] = {BY_TCP, BY_TCP, BY_UDP, BY_UDP, BY_ICMP};
    unsigned protocol = PICK(dice, protocols);
    unsigned listed = rule && rule->protocols ? rule->protocols : BY_TCP;

    if (rule && !(protocol & listed) && !one_in(dice, 8))
        protocol = listed & -listed;
    ends->proto = protocol == BY_TCP   ? IPPROTO_TCP
                  : protocol == BY_UDP ? IPPROTO_UDP
                  : ends->v4           ? IPPROTO_ICMP
                                       : IPPROTO_ICMPV6;
    ends->dest_port = PICK(dice, ports);
    if (rule && rule->range_count > 0 && !one_in(dice, 8))
        ends->dest_port = rule->ranges[roll(dice, (uint32_t)rule->range_count)][one_in(dice, 2)];
    if (one_in(dice, 8))
        ends->dest_port += roll(dice, 3) - 1;
    if (protocol == BY_ICMP)
        ends->dest_port = 0;
}

void choose_destination(struct ends *ends, const struct plain_policy *policy,
                        const struct atlas *atlas, struct dice *dice)
{
    const struct plain_rule *rule = choose_rule(policy, dice);
    struct place place = PICK(dice, atlas->places);

    if (rule && rule->subnet_count > 0) {
        const struct subnet *subnet = &rule->subnets[roll(dice, (uint32_t)rule->subnet_count)];

        if (!subnet_holds(subnet, place.address, place.v4))
            place = place_near(subnet, dice);
    }
    if (one_in(dice, 12))
        place = place_near(&floor_rows[roll(dice, (uint32_t)floor_row_count)].subnet, dice);
    if (place.v4 && one_in(dice, 12))
        place = (struct place){embed(place.address, dice), false};
    ends->dest = place.address;
    ends->v4 = place.v4;
    choose_service(ends, rule, dice);
}

void choose_named_service(struct ends *ends, const struct plain_policy *policy, struct dice *dice)
{
    const struct plain_rule *rule = choose_rule(policy, dice);

    for (int tries = 0; tries < 4 && !(rule && rule->host); tries++)
        rule = choose_rule(policy, dice);
    ends->v4 = !one_in(dice, 3);
    choose_service(ends, rule, dice);
}
