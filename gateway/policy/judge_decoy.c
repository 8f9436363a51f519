// SPDX-License-Identifier: BSD-3-Clause
// Matches a destination, which a sandbox chose, against the policy's `decoys`. The honeynet's
// host_answer() gives the same answers from the `decoys` document.
#include "policy/judge_decoy.h"

#include "policy/match.h"

enum {
    FTP_PORT = 21,
    OTHER_FTP_PORT = 2121,
};

static const struct decoy_entry *decoy_of(const struct acl_entry *entry)
{
    return CONTAINER_OF(entry, struct decoy_entry, entry);
}

static struct host_kind kind_of(const struct decoys *decoys, const struct destination *to)
{
    struct matches matches = matches_begin(&decoys->index, to);
    const struct decoy_entry *first = NULL;

    // Entries lie in the image in the order of the text, and the first with a role counts.
    for (const struct acl_entry *entry; (entry = matches_next(&matches));)
        if (decoy_of(entry)->role != HOST_ROLES && (!first || decoy_of(entry) < first))
            first = decoy_of(entry);
    return host_kind_of(first ? first->role : HOST_ROLES, to->name,
                        host_hash(decoys->host_seed, to->name, &to->addr));
}

static bool is_open(const struct decoys *decoys, const struct destination *to)
{
    struct matches matches = matches_begin(&decoys->index, to);
    bool has_role_ports = !decoys->has_scenario;

    for (const struct acl_entry *entry; (entry = matches_next(&matches));) {
        if (!decoy_of(entry)->by_role)
            return true;
        has_role_ports = true;
    }
    // A silent UDP port looks the same whether it is open or filtered, so all of them record.
    return has_role_ports &&
           (to->proto != IPPROTO_TCP ||
            host_kind_has_port(kind_of(decoys, to), decoys->open_ports, to->port));
}

static bool is_expected(const struct decoys *decoys, const struct destination *to)
{
    struct matches matches = matches_begin(&decoys->index, to);

    for (const struct acl_entry *entry; (entry = matches_next(&matches));)
        if (entry->expected)
            return true;
    return false;
}

// What holds for a host's FTP port holds for its passive ports too.
static bool holds(bool (*test)(const struct decoys *, const struct destination *),
                  const struct decoys *decoys, const struct destination *to)
{
    if (test(decoys, to))
        return true;
    if (to->proto != IPPROTO_TCP || !port_is_passive(to->port))
        return false;
    return test(decoys, &(struct destination){to->proto, FTP_PORT, to->addr, to->name}) ||
           test(decoys, &(struct destination){to->proto, OTHER_FTP_PORT, to->addr, to->name});
}

// The mark excuses only the lack of an allow. A deny rule and the rest of the floor still count.
static struct ruling excuse_if_expected(const struct decoys *decoys, const struct destination *to,
                                        struct ruling denial)
{
    struct destination over_tcp = *to;
    bool lacks_allow = denial.reason == REASON_NO_RULE ||
                       denial.reason == REASON_PORT_NOT_ALLOWED ||
                       denial.reason == REASON_PRIVATE_NETWORK;

    if (denial.rule || !lacks_allow)
        return denial;
    if (holds(is_expected, decoys, to))
        return (struct ruling){.verdict = VERDICT_DECOY, .reason = REASON_EXPECTED_DECOY};
    over_tcp.proto = IPPROTO_TCP;
    if (to->proto == IPPROTO_UDP && to->port == HTTPS_PORT && is_expected(decoys, &over_tcp))
        return (struct ruling){.verdict = VERDICT_REJECT, .reason = REASON_QUIC};
    return denial;
}

static bool lists(const struct index *index, const char *name, const struct addr *addr)
{
    struct index_walk walk = index_walk(index, name, addr);

    return walk_next(&walk) != NULL;
}

// A host that is allowed on some port can be seen to be there.
static bool exists(const struct policy *policy, const struct destination *to, enum reason reason)
{
    return !policy->decoys.has_scenario || reason == REASON_METADATA ||
           reason == REASON_PORT_NOT_ALLOWED || lists(&policy->decoys.index, to->name, &to->addr) ||
           (to->name && lists(&policy->allow_index, to->name, NULL));
}

static bool has_service(const struct decoys *decoys, const struct destination *to,
                        enum reason reason)
{
    if (proto_is_icmp(to->proto))
        return true;
    if (reason == REASON_METADATA)
        return to->proto != IPPROTO_TCP || to->port == HTTP_PORT || to->port == HTTPS_PORT ||
               decoys->open_ports == OPEN_ALL;
    return holds(is_open, decoys, to);
}

ASIDE struct ruling judge_decoy_flow(const struct policy *policy, const struct destination *to,
                                     struct ruling ruling)
{
    if (policy->decoys.has_expected)
        ruling = excuse_if_expected(&policy->decoys, to, ruling);
    if (ruling.verdict != VERDICT_DECOY)
        return ruling;
    if (!exists(policy, to, ruling.reason))
        ruling.missing = MISSING_HOST;
    else if (!has_service(&policy->decoys, to, ruling.reason))
        ruling.missing = MISSING_SERVICE;
    if (ruling.missing != MISSING_NOTHING)
        ruling.verdict = VERDICT_REJECT;
    return ruling;
}

bool judge_decoy_name_exists(const struct policy *policy, const char *name)
{
    return exists(policy, &(struct destination){.name = name},
                  name_is_metadata(name) ? REASON_METADATA : REASON_NO_RULE);
}

bool judge_decoy_name_is_expected(const struct policy *policy, const char *name)
{
    struct index_walk walk = index_walk(&policy->decoys.index, name, NULL);

    for (const struct bucket *bucket; policy->decoys.has_expected && (bucket = walk_next(&walk));)
        for (const struct bucket_item *item = REL(bucket->items); item;
             item = REL_OR_NULL(item->next))
            if (REL(item->entry)->expected)
                return true;
    return false;
}

uint32_t judge_decoy_distance(const struct policy *policy, const struct site *site,
                              const struct destination *to)
{
    bool is_near = to->name ? host_name_is_internal(to->name) || name_is_metadata(to->name)
                            : site_floor(site, &to->addr) != REASON_NONE;

    return is_near ? 0 : host_distance(host_hash(policy->decoys.host_seed, to->name, &to->addr));
}

const char *missing_meaning(enum missing missing)
{
    static const char *const meanings[] = {
        [MISSING_HOST] = "No decoy answers, as `exist` leaves the host out",
        [MISSING_SERVICE] = "No decoy answers, as the port is closed on this host",
    };

    return meanings[missing];
}
