// SPDX-License-Identifier: BSD-3-Clause
// One sandbox's decoy state, and its scenario. It reads the `decoys` document from control.
#include "honeynet/core/tenant.h"

#include <stdlib.h>

#include "honeynet/core/text.h"

enum {
    SCENARIO_VERSION = 1,
    ASSURED_BUFFER_BYTES = 1 << 20, // what a sandbox may hold however much the others do
};

static size_t buffered_by_all;

struct tenant *tenant_new(uint64_t id, const struct seed *seed, struct recorder *recorder)
{
    struct tenant *tenant = must_alloc(sizeof(*tenant));

    *tenant = (struct tenant){
        .id = id, .seed = *seed, .recorder = recorder, .tokens = honeytokens_new(seed)};
    return tenant;
}

void tenant_free(struct tenant *tenant)
{
    if (!tenant)
        return;
    INVARIANT(tenant->buffered == 0);
    recorder_free(tenant->recorder);
    json_decref(tenant->scenario);
    honeytokens_free(tenant->tokens);
    world_free(tenant->world);
    shelf_clear(&tenant->shelf);
    free(tenant);
}

bool tenant_set_scenario(struct tenant *tenant, json_t *scenario, struct error *error)
{
    struct honeytokens *tokens = honeytokens_new(&tenant->seed);
    bool usable = json_integer_value(json_object_get(scenario, "version")) == SCENARIO_VERSION;
    json_t *listed = json_object_get(scenario, "honeytokens"), *token;
    size_t index;

    json_array_foreach (listed, index, token) {
        const char *name, *value;

        usable = usable && json_unpack(token, "{ss ss}", "name", &name, "value", &value) == 0 &&
                 honeytokens_add(tokens, name, value);
    }
    if (!usable) {
        honeytokens_free(tokens);
        json_decref(scenario);
        return fail(error, "the decoys document is malformed, or of another version");
    }
    honeytokens_free(tenant->tokens);
    json_decref(tenant->scenario);
    tenant->tokens = tokens;
    tenant->scenario = scenario;
    return true;
}

const char *tenant_fact(struct tenant *tenant, const char *name)
{
    if (!tenant->world)
        tenant->world = world_new(&tenant->seed);
    return world_fact(tenant->world, name);
}

bool tenant_cloud_is(const struct tenant *tenant, const char *cloud)
{
    const char *chosen = json_string_value(json_object_get(tenant->scenario, "cloud"));

    return text_is(chosen ? chosen : "aws", cloud);
}

bool tenant_installs(const struct tenant *tenant)
{
    return json_is_true(json_object_get(tenant->scenario, "installs"));
}

static bool names_host(const json_t *entry, const char *host)
{
    json_t *hosts = json_object_get(entry, "hosts"), *name;
    size_t index;

    json_array_foreach (hosts, index, name)
        if (json_is_string(name) && text_is(json_string_value(name), host))
            return true;
    return false;
}

static bool takes_port(const json_t *honeypot, uint16_t port)
{
    json_t *ports = json_object_get(honeypot, "ports"), *listed;
    size_t index;

    json_array_foreach (ports, index, listed)
        if (json_integer_value(listed) == port)
            return true;
    return json_array_size(ports) == 0;
}

const json_t *tenant_site(const struct tenant *tenant, const char *host)
{
    json_t *sites = json_object_get(tenant->scenario, "sites"), *site;
    size_t index;

    json_array_foreach (sites, index, site)
        if (names_host(site, host))
            return json_object_get(site, "files");
    return NULL;
}

uint16_t tenant_honeypot(const struct tenant *tenant, const char *host, uint16_t port)
{
    json_t *honeypots = json_object_get(tenant->scenario, "honeypots"), *honeypot;
    size_t index;

    json_array_foreach (honeypots, index, honeypot)
        if (names_host(honeypot, host) && takes_port(honeypot, port))
            return (uint16_t)json_integer_value(json_object_get(honeypot, "to_port"));
    return 0;
}

bool tenant_reserve(struct tenant *tenant, size_t size)
{
    size_t most = buffered_by_all + size > LIMIT_DECOY_BUFFER_BYTES_TOTAL
                      ? ASSURED_BUFFER_BYTES
                      : LIMIT_DECOY_BUFFER_BYTES;

    if (tenant->buffered + size > most)
        return false;
    tenant->buffered += size;
    buffered_by_all += size;
    return true;
}

void tenant_release(struct tenant *tenant, size_t size)
{
    INVARIANT(size <= tenant->buffered);
    tenant->buffered -= size;
    buffered_by_all -= size;
}
