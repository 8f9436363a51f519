// SPDX-License-Identifier: BSD-3-Clause
// Matches a host that a sandbox chose against the lists of the `decoys` document.
#include "honeynet/core/scenario.h"

#include "base/addr.h"
#include "base/json.h"
#include "base/name.h"
#include "honeynet/core/text.h"

// `addr` is the host as an address, or NULL if it is a name.
static bool pattern_covers(const char *pattern, const char *host, const struct addr *addr)
{
    const char *parent = strchr(host, '.'), *domain;
    struct prefix prefix;

    if (addr && strchr(pattern, '/'))
        return prefix_parse(pattern, &prefix) && prefix_contains(&prefix, addr);
    if (addr || pattern[0] != '*')
        return text_is(pattern, host);
    if ((domain = text_after(pattern, "**.")))
        return parent && name_within(parent + 1, domain);
    return text_is(pattern, "**") || (parent && text_is(parent, pattern + 1));
}

static bool takes_port(const json_t *entry, uint16_t port)
{
    json_t *ports = json_object_get(entry, "ports"), *range;
    size_t index;

    json_array_foreach (ports, index, range)
        if (json_integer_value(json_array_get(range, 0)) <= port &&
            port <= json_integer_value(json_array_get(range, 1)))
            return true;
    return port == 0 || json_array_size(ports) == 0;
}

bool scenario_covers(const json_t *entry, const char *host, uint16_t port)
{
    json_t *hosts = json_object_get(entry, "hosts"), *pattern;
    struct addr addr;
    bool is_address = addr_parse(host, &addr);
    size_t index;

    json_array_foreach (hosts, index, pattern)
        if (pattern_covers(json_string_value(pattern), host, is_address ? &addr : NULL))
            return takes_port(entry, port);
    return false;
}

const json_t *scenario_find(const json_t *scenario, const char *list, const char *host,
                            uint16_t port)
{
    json_t *entries = json_object_get(scenario, list), *entry;
    size_t index;

    json_array_foreach (entries, index, entry)
        if (scenario_covers(entry, host, port))
            return entry;
    return NULL;
}

bool scenario_expects(const json_t *scenario, const char *host, uint16_t port)
{
    json_t *listed = json_object_get(scenario, "listed"), *entry;
    size_t index;

    json_array_foreach (listed, index, entry)
        if (flag_of(entry, "expected") && flag_of(entry, "tcp") &&
            scenario_covers(entry, host, port))
            return true;
    return false;
}
