// SPDX-License-Identifier: BSD-3-Clause
// The floor: the addresses that no rule opens, and those that only `private = true` does.
#include "policy/site.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "base/name.h"

struct prefixes {
    struct prefix *items;
    size_t count;
};

struct site {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct prefix pool4;
    struct prefix pool6;
    bool has_ipv6;
    struct prefixes metadata;
    struct prefixes corporate;
    struct prefixes host;
    struct prefixes sandboxes;
    uint16_t ports[2]; // the API's and that of metrics, or 0
    char (*search_domains)[NAME_SIZE];
    size_t search_count;
    uint8_t floored4[65536 / 8]; // a bit for each /16 that holds some of the floor
};

struct range {
    struct prefix prefix;
    enum reason reason;
};

// clang-format off
#define V4(a, b, c, d, bits) {{.bytes = {[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)}
#define PAIR(group) (group) >> 8, (group) & 0xff
#define V6(a, b, c, g, h, bits) /* a:b:c::g:h */ \
    {{.bytes = {PAIR(a), PAIR(b), PAIR(c), [12] = PAIR(g), PAIR(h)}}, bits}

// The first match counts. The documentation ranges are left out: they play the internet in labs.
static const struct range ranges4[] = {
    {V4(169, 254, 0, 0, 16), REASON_METADATA},
    {V4(100, 100, 100, 200, 32), REASON_METADATA},  // Alibaba
    {V4(192, 0, 0, 192, 32), REASON_METADATA},      // Oracle
    {V4(168, 63, 129, 16, 32), REASON_METADATA},    // Azure
    {V4(0, 0, 0, 0, 8), REASON_LOOPBACK},           // Linux takes 0.0.0.0 for itself
    {V4(127, 0, 0, 0, 8), REASON_LOOPBACK},
    {V4(224, 0, 0, 0, 4), REASON_MULTICAST},
    {V4(255, 255, 255, 255, 32), REASON_MULTICAST},
    {V4(10, 0, 0, 0, 8), REASON_PRIVATE_NETWORK},
    {V4(172, 16, 0, 0, 12), REASON_PRIVATE_NETWORK},
    {V4(192, 168, 0, 0, 16), REASON_PRIVATE_NETWORK},
    {V4(100, 64, 0, 0, 10), REASON_PRIVATE_NETWORK},
    {V4(192, 0, 0, 0, 24), REASON_PRIVATE_NETWORK},   // protocol assignments
    {V4(192, 88, 99, 0, 24), REASON_PRIVATE_NETWORK}, // 6to4 relays
    {V4(198, 18, 0, 0, 15), REASON_PRIVATE_NETWORK},  // benchmarking
    {V4(240, 0, 0, 0, 4), REASON_PRIVATE_NETWORK},    // reserved
};

static const struct range ranges6[] = {
    {V6(0xfd00, 0xec2, 0, 0, 0, 32), REASON_METADATA},            // AWS
    {V6(0xfd20, 0xce, 0, 0, 0x254, 128), REASON_METADATA},        // Google
    {V6(0xfd00, 0xc1, 0, 0xa9fe, 0xa9fe, 128), REASON_METADATA},  // Oracle
    {V6(0xfd00, 0xa9fe, 0xa9fe, 0, 1, 128), REASON_METADATA},     // Akamai
    {V6(0xfd00, 0x42, 0, 0, 0x42, 128), REASON_METADATA},         // Scaleway
    {V6(0xfe80, 0, 0, 0xa9fe, 0xa9fe, 128), REASON_METADATA},     // OpenStack
    {V6(0, 0, 0, 0, 0, 127), REASON_LOOPBACK},
    {V6(0xfe80, 0, 0, 0, 0, 10), REASON_LINK_LOCAL},
    {V6(0xff00, 0, 0, 0, 0, 8), REASON_MULTICAST},
    {V6(0x64, 0xff9b, 0, 0, 0, 96), REASON_NONE},             // NAT64: as good as what it embeds
    {V6(0x2001, 0, 0, 0, 0, 23), REASON_PRIVATE_NETWORK},     // protocol assignments
    {V6(0x2000, 0, 0, 0, 0, 3), REASON_NONE},                 // global unicast
    {V6(0, 0, 0, 0, 0, 0), REASON_PRIVATE_NETWORK},           // fc00::/7, and all that is reserved
};

static const struct prefix default_pool4 = V4(198, 18, 0, 0, 15);
static const struct prefix default_pool6 = V6(0x2001, 2, 0, 0, 0, 48);
static const struct prefix compatible = V6(0, 0, 0, 0, 0, 96);
static const struct prefix translated = {{.bytes = {[8] = 0xff, 0xff}}, 96};
static const struct prefix nat64 = V6(0x64, 0xff9b, 0, 0, 0, 96);
static const struct prefix nat64_local = V6(0x64, 0xff9b, 1, 0, 0, 48);
static const struct prefix six_to_four = V6(0x2002, 0, 0, 0, 0, 16);
static const struct prefix teredo = V6(0x2001, 0, 0, 0, 0, 32);
// clang-format on

size_t addr_embedded(const struct addr *addr, struct addr out[3])
{
    const uint8_t *bytes = addr->bytes;
    bool isatap = (ntohl(addr->words[2]) & ~0x03000000U) == 0x5efe; // RFC 5214, 6.1
    size_t count = 0;

    if (addr_is_v4(addr))
        return 0;
    if (isatap || prefix_contains(&nat64, addr) || prefix_contains(&nat64_local, addr) ||
        prefix_contains(&translated, addr) ||
        (prefix_contains(&compatible, addr) && ntohl(addr->words[3]) > 1))
        out[count++] = addr_from_v4(bytes + 12);
    if (prefix_contains(&six_to_four, addr))
        out[count++] = addr_from_v4(bytes + 2);
    if (prefix_contains(&teredo, addr)) {
        uint32_t client = ~addr->words[3]; // RFC 4380, 4

        out[count++] = addr_from_v4(bytes + 4);
        out[count++] = addr_from_v4(&client);
    }
    return count;
}

bool name_is_metadata(const char *name)
{
    static const char *const names[] = {"metadata", "metadata.google.internal", "metadata.goog",
                                        "instance-data", "instance-data.ec2.internal"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool holds(const struct prefixes *prefixes, const struct addr *addr)
{
    for (size_t i = 0; i < prefixes->count; i++)
        if (prefix_contains(&prefixes->items[i], addr))
            return true;
    return false;
}

static enum reason built_in_floor(const struct addr *addr)
{
    const struct range *ranges = addr_is_v4(addr) ? ranges4 : ranges6;
    size_t count = addr_is_v4(addr) ? COUNT_OF(ranges4) : COUNT_OF(ranges6);

    for (size_t i = 0; i < count; i++)
        if (prefix_contains(&ranges[i].prefix, addr))
            return ranges[i].reason;
    return REASON_NONE;
}

static ASIDE enum reason floor_of(const struct site *site, const struct addr *addr)
{
    enum reason reason = built_in_floor(addr);

    if (!site)
        return reason;
    if (holds(&site->metadata, addr))
        return REASON_METADATA;
    if (reason != REASON_NONE && reason != REASON_PRIVATE_NETWORK)
        return reason;
    if (holds(&site->host, addr))
        return REASON_HOST_ADDRESS;
    if (holds(&site->sandboxes, addr))
        return REASON_OTHER_SANDBOX;
    if (site_in_pool(site, addr))
        return REASON_UNPINNED;
    return holds(&site->corporate, addr) ? REASON_PRIVATE_NETWORK : reason;
}

// The less that opens it, the higher. An address that embeds others takes the highest of them all.
static int severity(enum reason reason)
{
    switch (reason) {
    case REASON_NONE:
        return 0;
    case REASON_PRIVATE_NETWORK:
        return 1;
    case REASON_LOOPBACK:
    case REASON_HOST_ADDRESS:
        return 2;
    case REASON_METADATA:
        return 4;
    default:
        return 3;
    }
}

static unsigned block_of(const struct addr *v4)
{
    return ntohl(v4->words[3]) >> 16;
}

enum reason site_floor(const struct site *site, const struct addr *addr)
{
    // Under a flood this is asked for every packet.
    if (site && addr_is_v4(addr) && !(site->floored4[block_of(addr) / 8] >> block_of(addr) % 8 & 1))
        return REASON_NONE;

    enum reason worst = floor_of(site, addr);
    struct addr embedded[3];
    size_t count = addr_embedded(addr, embedded);

    for (size_t i = 0; i < count; i++) {
        enum reason reason = floor_of(site, &embedded[i]);

        if (severity(reason) > severity(worst))
            worst = reason;
    }
    return worst;
}

static void mark_floored(struct site *site, const struct prefix *prefix)
{
    if (!addr_is_v4(&prefix->addr))
        return;

    unsigned first = block_of(&prefix->addr);
    unsigned last = first | 0xffffU >> size_min(prefix->bits - 96U, 16);

    for (unsigned block = first; block <= last; block++)
        site->floored4[block / 8] |= (uint8_t)(1 << block % 8);
}

static struct site *index_floor(struct site *site)
{
    const struct prefixes *lists[] = {&site->metadata, &site->corporate, &site->host,
                                      &site->sandboxes};

    mark_floored(site, &site->pool4);
    for (size_t i = 0; i < COUNT_OF(ranges4); i++)
        mark_floored(site, &ranges4[i].prefix);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            mark_floored(site, &lists[i]->items[j]);
    return site;
}

static bool read_prefix(const json_t *json, const char *key, struct prefix *out,
                        struct error *error)
{
    if (!json_is_string(json) || !prefix_parse(json_string_value(json), out))
        return fail(error, "%s: expected an address or prefix", key);
    out->addr = prefix_network(out);
    return true;
}

static bool read_pool(const json_t *json, const char *key, struct prefix *pool, struct error *error)
{
    bool is_v4 = addr_is_v4(&pool->addr);

    json = json_object_get(json, key);
    if (!json)
        return true;
    if (!read_prefix(json, key, pool, error))
        return false;
    if (addr_is_v4(&pool->addr) != is_v4 || pool->bits > 124)
        return fail(error, "%s: expected an IPv%d prefix of 16 addresses or more", key,
                    is_v4 ? 4 : 6);
    return true;
}

static bool read_prefixes(const json_t *json, const char *key, struct prefixes *out,
                          struct error *error)
{
    json = json_object_get(json, key);
    if (json && !json_is_array(json))
        return fail(error, "%s: expected an array", key);
    out->count = json_array_size(json);
    out->items = must_resize(NULL, out->count + 1, sizeof(struct prefix));
    for (size_t i = 0; i < out->count; i++)
        if (!read_prefix(json_array_get(json, i), key, &out->items[i], error))
            return false;
    return true;
}

static bool read_search_domains(struct site *site, const json_t *json, struct error *error)
{
    if (json && !json_is_array(json))
        return fail(error, "search_domains: expected an array");
    site->search_count = json ? json_array_size(json) : 1;
    site->search_domains = must_resize(NULL, site->search_count + 1, NAME_SIZE);
    for (size_t i = 0; i < site->search_count; i++) {
        const char *text = json ? json_string_value(json_array_get(json, i)) : "cluster.local";

        if (!text || !name_from_unicode(text, site->search_domains[i]))
            return fail(error, "search_domains: item %zu is not a domain name", i + 1);
    }
    return true;
}

struct site *site_from_json(const json_t *json, struct error *error)
{
    struct site *site = must_alloc(sizeof(*site));
    char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);

    if (text)
        SHA256((const uint8_t *)text, strlen(text), site->digest);
    free(text);
    site->pool4 = default_pool4;
    site->pool6 = default_pool6;
    site->has_ipv6 = !json_is_false(json_object_get(json, "ipv6"));
    for (size_t i = 0; i < COUNT_OF(site->ports); i++)
        site->ports[i] =
            (uint16_t)json_integer_value(json_array_get(json_object_get(json, "host_ports"), i));
    if (read_pool(json, "pool_ipv4", &site->pool4, error) &&
        read_pool(json, "pool_ipv6", &site->pool6, error) &&
        read_prefixes(json, "metadata_addresses", &site->metadata, error) &&
        read_prefixes(json, "corporate_subnets", &site->corporate, error) &&
        read_prefixes(json, "host_addresses", &site->host, error) &&
        read_prefixes(json, "sandbox_subnets", &site->sandboxes, error) &&
        read_search_domains(site, json_object_get(json, "search_domains"), error))
        return index_floor(site);
    site_free(site);
    return NULL;
}

void site_free(struct site *site)
{
    if (!site)
        return;
    free(site->metadata.items);
    free(site->corporate.items);
    free(site->host.items);
    free(site->sandboxes.items);
    free(site->search_domains);
    free(site);
}

bool site_listens_at(const struct site *site, uint16_t port)
{
    return site && (site->ports[0] == port || site->ports[1] == port);
}

const uint8_t *site_digest(const struct site *site)
{
    return site->digest;
}

const struct prefix *site_pool4(const struct site *site)
{
    return &site->pool4;
}

const struct prefix *site_pool6(const struct site *site)
{
    return &site->pool6;
}

bool site_in_pool(const struct site *site, const struct addr *addr)
{
    return prefix_contains(addr_is_v4(addr) ? &site->pool4 : &site->pool6, addr);
}

bool site_has_ipv6(const struct site *site)
{
    return site->has_ipv6;
}

bool site_searches(const struct site *site, const char *name)
{
    for (size_t i = 0; i < site->search_count; i++)
        if (name_within(name, site->search_domains[i]) &&
            strcmp(name, site->search_domains[i]) != 0)
            return true;
    return false;
}
