// SPDX-License-Identifier: BSD-3-Clause
// Verdicts on names, addresses and ports, all of which a sandbox or an upstream DNS server chose.
#include "policy/judge.h"

#include "base/name.h"
#include "base/text.h"
#include "policy/judge_decoy.h"
#include "policy/match.h"

const char *mode_name(enum mode mode)
{
    static const char *const names[] = {"inspect", "sni", "raw"};

    return names[mode];
}

struct ruling judge_refusal(const struct policy *policy, const struct rule *rule,
                            enum reason reason)
{
    enum verdict verdict = rule ? rule->on_deny : policy->on_deny;

    return (struct ruling){.verdict = verdict, .reason = reason, .rule = rule};
}

struct ruling judge_fault(const struct rule *rule, enum reason reason)
{
    return (struct ruling){.verdict = VERDICT_REJECT, .reason = reason, .rule = rule};
}

struct ruling judge_denial(const struct policy *policy, const struct rule *rule, enum reason reason)
{
    return reason_alarm(reason) == ALARM_NONE ? judge_fault(rule, reason)
                                              : judge_refusal(policy, rule, reason);
}

// A deny rule says how to refuse, but does not hide the floor's alarm unless it is quiet.
static struct ruling deny_keeping_floor(const struct acl_entry *deny, enum reason floor)
{
    struct ruling ruling = ruling_of_deny(deny);

    if (floor != REASON_NONE && !deny->rule.quiet)
        ruling.reason = floor;
    return ruling;
}

static ASIDE const struct acl_entry *find_deny_as_written(const struct policy *policy,
                                                          const struct destination *to)
{
    struct matches matches = matches_begin(&policy->deny_index, to);
    const struct acl_entry *entry;

    while ((entry = matches_next(&matches)) && entry_reads_requests(entry))
        continue;
    return entry;
}

// The rule that denies the whole flow, whatever it goes on to send.
static const struct acl_entry *find_deny(const struct policy *policy, const struct destination *to)
{
    if (policy->deny_index.used == 0)
        return NULL;

    const struct acl_entry *entry = find_deny_as_written(policy, to);
    struct destination inner = *to;
    struct addr embedded[3];

    for (size_t i = entry || to->name ? 0 : addr_embedded(&to->addr, embedded);
         !entry && i-- > 0;) {
        inner.addr = embedded[i];
        entry = find_deny_as_written(policy, &inner);
    }
    return entry;
}

static struct ruling find_allow(const struct policy *policy, const struct destination *to)
{
    struct matches matches = matches_begin(&policy->allow_index, to);
    const struct acl_entry *entry = matches_next(&matches);

    if (entry)
        return ruling_of_allow(entry, matches.target);
    if (!matches.host_known)
        return judge_refusal(policy, NULL, REASON_NO_RULE);

    // No rule has the port, so the most specific one for the host says how to refuse.
    struct index_walk walk = index_walk(&policy->allow_index, to->name, &to->addr);

    return (struct ruling){.verdict = REL(REL(walk_next(&walk)->items)->entry)->rule.on_deny,
                           .reason = REASON_PORT_NOT_ALLOWED};
}

static bool is_quic_to_allowed_name(const struct policy *policy, const struct destination *to,
                                    const struct rule **rule)
{
    struct destination over_tcp = *to;

    over_tcp.proto = IPPROTO_TCP;

    struct ruling ruling = find_allow(policy, &over_tcp);

    *rule = ruling.rule;
    return ruling.verdict == VERDICT_ALLOW && (to->port == HTTPS_PORT || ruling.mode != MODE_RAW) &&
           !find_deny(policy, &over_tcp);
}

static ASIDE struct ruling judge_name(const struct policy *policy, const struct destination *to)
{
    enum reason floor = name_is_metadata(to->name) ? REASON_METADATA : REASON_NONE;
    const struct acl_entry *deny = find_deny(policy, to);
    const struct rule *rule;

    if (deny)
        return deny_keeping_floor(deny, floor);
    if (floor != REASON_NONE)
        return judge_refusal(policy, NULL, floor);

    struct ruling ruling = find_allow(policy, to);

    if (ruling.verdict != VERDICT_ALLOW && to->proto == IPPROTO_UDP &&
        is_quic_to_allowed_name(policy, to, &rule))
        return (struct ruling){.verdict = VERDICT_REJECT, .reason = REASON_QUIC, .rule = rule};
    return ruling;
}

// What is left of the floor once an allow has had its say.
static enum reason floor_after_allow(const struct site *site, const struct addr *addr,
                                     const struct ruling *allow)
{
    enum reason floor = site_floor(site, addr);
    bool opened = allow->rule && allow->rule->is_private;

    return floor == REASON_PRIVATE_NETWORK && opened ? REASON_NONE : floor;
}

// Whether the rule that allows this private address can only have been meant to open it. A wide
// prefix such as 0.0.0.0/0 is not, and nor is an exception to a rule that has `private`.
static ASIDE bool lacks_private(const struct policy *policy, const struct site *site,
                                const struct destination *to)
{
    struct matches matches = matches_begin(&policy->allow_index, to);

    if (!matches_next(&matches))
        return false;

    const struct prefix *prefix = &matches.target->prefix;
    struct addr first = prefix_network(prefix), last = first;

    for (unsigned bit = prefix->bits; bit < 128; bit++)
        last.bytes[bit / 8] |= 0x80 >> bit % 8;
    for (const struct acl_entry *wider; (wider = matches_next(&matches));)
        if (wider->rule.is_private)
            return false;
    return site_floor(site, &first) == REASON_PRIVATE_NETWORK &&
           site_floor(site, &last) == REASON_PRIVATE_NETWORK;
}

static struct ruling judge_address(const struct policy *policy, const struct site *site,
                                   const struct destination *to)
{
    struct ruling ruling = find_allow(policy, to);
    enum reason floor = floor_after_allow(site, &to->addr, &ruling);
    const struct acl_entry *deny = find_deny(policy, to);
    struct destination inner = *to;
    struct addr embedded[3];

    if (deny)
        return deny_keeping_floor(deny, floor);
    if (floor == REASON_PRIVATE_NETWORK && ruling.rule && lacks_private(policy, site, to))
        return judge_fault(ruling.rule, REASON_NEEDS_PRIVATE);
    if (floor != REASON_NONE)
        return judge_refusal(policy, NULL, floor);
    for (size_t i = addr_embedded(&to->addr, embedded); i-- > 0;) {
        inner.addr = embedded[i];

        struct ruling within = find_allow(policy, &inner);

        floor = floor_after_allow(site, &inner.addr, &within);
        if (floor != REASON_NONE)
            return judge_refusal(policy, NULL, floor);
        if (within.verdict != VERDICT_ALLOW)
            return within;
        // What the IPv4 address's own rule enforces, the outer rule would not.
        if (within.needs_inspector && within.rule != ruling.rule)
            return judge_refusal(policy, within.rule, REASON_NO_RULE);
    }
    return ruling;
}

struct ruling judge_flow(const struct policy *policy, const struct site *site,
                         const struct destination *to)
{
    struct ruling ruling = to->name ? judge_name(policy, to) : judge_address(policy, site, to);

    // Nothing can answer from a group's address.
    if (ruling.reason == REASON_MULTICAST)
        ruling.verdict = VERDICT_DROP;
    if (ruling.verdict == VERDICT_DECOY || policy->decoys.has_expected)
        return judge_decoy_flow(policy, to, ruling);
    return ruling;
}

// A bare ** covers every name, but names none: were it to count, a client that tries its search
// list first would be given an address for "ok.test.cluster.local".
static bool lists_name(const struct index *index, const char *name)
{
    struct index_walk walk = index_walk(index, name, NULL);
    const struct bucket *bucket = walk_next(&walk);

    return bucket && *REL(REL(bucket->target)->name);
}

// Nor does a deny rule's wildcard that lies above the search domain, such as **.local.
static bool deny_lists_name(const struct policy *policy, const struct site *site, const char *name)
{
    struct index_walk walk = index_walk(&policy->deny_index, name, NULL);
    const struct bucket *bucket = walk_next(&walk);
    char below[NAME_SIZE + 2] = "x.";

    if (!bucket)
        return false;
    text_copy(below + 2, NAME_SIZE, REL(REL(bucket->target)->name));
    return site_searches(site, below);
}

static bool denies_whole_name(const struct acl_entry *entry)
{
    return entry->by_name.service.protocols == PROTOCOL_ANY &&
           entry->by_name.service.range_count == 0 && !entry_reads_requests(entry);
}

static struct ruling judge_lookup(const struct policy *policy, const struct site *site,
                                  const char *name)
{
    enum reason floor = name_is_metadata(name) ? REASON_METADATA : REASON_NONE;

    if (floor == REASON_NONE && site_searches(site, name) &&
        !lists_name(&policy->allow_index, name) && !deny_lists_name(policy, site, name) &&
        !lists_name(&policy->decoys.index, name))
        return (struct ruling){.verdict = VERDICT_REJECT, .reason = REASON_SEARCH_DOMAIN};

    struct index_walk walk = index_walk(&policy->allow_index, name, NULL);
    const struct bucket *allow = floor == REASON_NONE ? walk_next(&walk) : NULL;
    const struct acl_entry *in_part = NULL;

    walk = index_walk(&policy->deny_index, name, NULL);
    for (const struct bucket *bucket; (bucket = walk_next(&walk));) {
        for (const struct bucket_item *item = REL(bucket->items); item;
             item = REL_OR_NULL(item->next)) {
            if (denies_whole_name(REL(item->entry)))
                return deny_keeping_floor(REL(item->entry), floor);
            if (!in_part && *REL(REL(bucket->target)->name) &&
                !entry_reads_requests(REL(item->entry)))
                in_part = REL(item->entry);
        }
    }
    if (allow)
        return ruling_of_allow(REL(REL(allow->items)->entry), REL(allow->target));
    if (floor == REASON_NONE && judge_decoy_name_is_expected(policy, name))
        return (struct ruling){.verdict = VERDICT_DECOY, .reason = REASON_EXPECTED_DECOY};
    // So that a quiet rule for one port of a host also covers the look-up that comes first.
    if (in_part)
        return deny_keeping_floor(in_part, floor);
    return judge_refusal(policy, NULL, floor == REASON_NONE ? REASON_NO_RULE : floor);
}

struct ruling judge_dns(const struct policy *policy, const struct site *site, const char *name)
{
    struct ruling ruling = judge_lookup(policy, site, name);

    if (ruling.verdict == VERDICT_DECOY && !judge_decoy_name_exists(policy, name)) {
        ruling.verdict = VERDICT_REJECT;
        ruling.missing = MISSING_HOST;
    }
    return ruling;
}

// connect_to is the operator's word, so it may name this machine and its networks.
static enum reason floor_for_connect_to(const struct site *site, const struct addr *address)
{
    enum reason floor = site_floor(site, address);

    if (floor == REASON_LOOPBACK || floor == REASON_HOST_ADDRESS || floor == REASON_PRIVATE_NETWORK)
        return REASON_NONE;
    return floor;
}

// But never the gateway's own API or metrics. The port is shut on all of the host's addresses,
// since several of them can lead to one listener.
static bool is_own_listener(const struct site *site, const struct destination *to)
{
    enum reason floor = site_floor(site, &to->addr);

    return to->proto == IPPROTO_TCP && site_listens_at(site, to->port) &&
           (floor == REASON_LOOPBACK || floor == REASON_HOST_ADDRESS);
}

static enum reason fault_of_floor(enum reason floor)
{
    if (floor == REASON_PRIVATE_NETWORK)
        return REASON_NEEDS_PRIVATE;
    if (floor == REASON_LOOPBACK || floor == REASON_HOST_ADDRESS)
        return REASON_NEEDS_CONNECT_TO;
    return REASON_UPSTREAM_RESERVED;
}

struct ruling judge_resolved(const struct policy *policy, const struct site *site,
                             const struct destination *to, const struct ruling *allowed,
                             const struct addr *address)
{
    if (allowed->verdict != VERDICT_ALLOW)
        return *allowed;

    const struct rule *rule = allowed->rule;
    bool published = rule->connect_port && addr_equal(address, &rule->connect_addr);
    struct destination dialled = {to->proto, published ? rule->connect_port : to->port, *address,
                                  NULL};
    enum reason floor =
        published ? floor_for_connect_to(site, address) : floor_after_allow(site, address, allowed);
    const struct acl_entry *deny = find_deny(policy, &dialled);

    if (deny)
        return deny_keeping_floor(deny, floor);
    if (published && is_own_listener(site, &dialled))
        return judge_fault(rule, REASON_UPSTREAM_RESERVED);
    if (floor == REASON_NONE)
        return *allowed;
    // The operator chose an exact name. Under a wildcard the sandbox chose it, and perhaps its
    // address too.
    if (to->name && !allowed->by_wildcard && floor != REASON_METADATA)
        return judge_fault(rule, fault_of_floor(floor));
    return judge_refusal(policy, rule, floor);
}
