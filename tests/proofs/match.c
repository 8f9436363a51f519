// SPDX-License-Identifier: BSD-3-Clause
// Claim: matches_next() gives exactly the rules that match a destination by target, protocol and
// port, as docs/policy.md reads them, and in the index's order. judging.h assumes this.
//
// Bounds: up to MOST_RULES rules cover the name or address, in any grouping by target, each with up
// to MOST_RANGES ranges of ports. None on the protocol or the port.
//
// Assumptions: walk_next() gives the buckets that cover the name or address (index.c).
#include "proof.h"

#include "policy/model.h"

#ifndef MOST_RULES
#define MOST_RULES 3
#define MOST_RANGES 2
#endif

static bool by_name;

// CBMC is very slow to follow a pointer to either of two members. Here it knows which one it is.
static const struct access *known_access(const struct acl_entry *entry, const struct target *target)
{
    const struct access *access = by_name ? &entry->by_name : &entry->by_address;

    CLAIM(entry_access(entry, target) == access, "a rule's ports follow the kind of target");
    return access;
}

#define entry_access known_access
#include "policy/match.c"

static struct {
    bool exists;
    bool opens_bucket; // otherwise it follows the rule before it, under the same target
    bool matches;
    struct bucket *bucket;
    struct bucket_item *item;
    struct acl_entry *entry;
} rules[MOST_RULES];

const struct bucket *walk_next(struct index_walk *walk)
{
    for (size_t i = 0; i < MOST_RULES; i++) {
        if (rules[i].exists && rules[i].opens_bucket) {
            rules[i].opens_bucket = false;
            return rules[i].bucket;
        }
    }
    return NULL;
}

// Fills in any protocols and ports, and says whether they hold the destination's. ICMP has no
// ports, so a rule that lists some does not match it.
static bool any_service(struct service *service, uint8_t proto, uint16_t port)
{
    struct port_range *ranges = NEW_ARRAY(struct port_range, MOST_RANGES);
    size_t count = any_up_to(MOST_RANGES);
    bool tcp = nondet_bool(), udp = nondet_bool(), icmp = nondet_bool(), has_port = count == 0;

    for (size_t i = 0; i < MOST_RANGES; i++) {
        uint16_t first = nondet_u16(), last = nondet_u16();

        ranges[i] = (struct port_range){first, last};
        has_port |= i < count && first <= port && port <= last;
    }
    REL_SET(service->ranges, ranges);
    service->range_count = count;
    service->protocols =
        (tcp ? PROTOCOL_TCP : 0) | (udp ? PROTOCOL_UDP : 0) | (icmp ? PROTOCOL_ICMP : 0);
    return (proto == IPPROTO_TCP && tcp && has_port) || (proto == IPPROTO_UDP && udp && has_port) ||
           ((proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6) && icmp && count == 0);
}

static void any_rules(const struct destination *to)
{
    size_t count = any_up_to(MOST_RULES);

    for (size_t i = 0; i < MOST_RULES; i++) {
        struct target *target = NEW(struct target);
        struct acl_entry *entry = NEW(struct acl_entry);
        struct access *access = by_name ? &entry->by_name : &entry->by_address;

        target->kind = by_name ? any_up_to(TARGET_ANY_LABELS) : TARGET_PREFIX;
        rules[i].exists = i < count;
        rules[i].opens_bucket = i == 0 || nondet_bool();
        rules[i].matches = any_service(&access->service, to->proto, to->port) && i < count;
        rules[i].entry = entry;
        rules[i].item = NEW(struct bucket_item);
        rules[i].bucket = NEW(struct bucket);
        REL_SET(rules[i].item->entry, entry);
        REL_SET(rules[i].bucket->target, target);
        REL_SET(rules[i].bucket->items, rules[i].item);
        if (i > 0 && rules[i].exists && !rules[i].opens_bucket)
            REL_SET(rules[i - 1].item->next, rules[i].item);
    }
}

static void check_matches(const char *name)
{
    struct destination to = {nondet_u8(), nondet_u16(), .name = name};
    struct matches matches = matches_begin(NULL, &to);

    by_name = name != NULL;
    any_rules(&to);
    COVER(!rules[0].matches && rules[1].matches && !rules[1].opens_bucket);
    COVER(rules[0].matches && rules[1].matches && to.proto == IPPROTO_ICMPV6);
    for (size_t i = 0; i < MOST_RULES; i++)
        if (rules[i].matches)
            CLAIM(matches_next(&matches) == rules[i].entry, "each rule that matches is found");
    CLAIM(!matches_next(&matches), "no other rule is found");
    CLAIM(matches.host_known == rules[0].exists, "a host is known if some rule covers it");
}

void prove_match(void)
{
    check_matches("any.test");
    check_matches(NULL);
}
