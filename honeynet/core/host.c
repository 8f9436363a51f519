// SPDX-License-Identifier: BSD-3-Clause
// Derives a host from its name or address, which a sandbox chose, and from the seed.
#include "honeynet/core/host.h"

#include <stdio.h>

#include "honeynet/core/scenario.h"
#include "honeynet/core/text.h"

static const struct host_system systems[] = {
    {"ubuntu", "22.04", "jammy", "Ubuntu", "Ubuntu 22.04.4 LTS", "5.15.0-113-generic",
     "#123-Ubuntu SMP Mon Jun 10 08:16:17 UTC 2024", "OpenSSH_8.9p1 Ubuntu-3ubuntu0.10",
     "nginx/1.18.0 (Ubuntu)", "vsFTPd 3.0.5", "15.7", "Ubuntu 15.7-1.pgdg22.04+1",
     "8.0.37-0ubuntu0.22.04.3", "6.0.16"},
    {"ubuntu", "24.04", "noble", "Ubuntu", "Ubuntu 24.04.1 LTS", "6.8.0-45-generic",
     "#45-Ubuntu SMP PREEMPT_DYNAMIC Fri Aug 30 12:02:04 UTC 2024",
     "OpenSSH_9.6p1 Ubuntu-3ubuntu13.5", "nginx/1.24.0 (Ubuntu)", "vsFTPd 3.0.5", "15.8",
     "Ubuntu 15.8-1.pgdg24.04+1", "8.0.39-0ubuntu0.24.04.2", "7.0.15"},
    {"debian", "12", "bookworm", "Debian", "Debian GNU/Linux 12 (bookworm)", "6.1.0-26-amd64",
     "#1 SMP PREEMPT_DYNAMIC Debian 6.1.112-1 (2024-09-30)", "OpenSSH_9.2p1 Debian-2+deb12u3",
     "nginx/1.22.1", "vsFTPd 3.0.3", "15.8", "Debian 15.8-0+deb12u1", "8.0.39", "7.0.15"},
};

static const struct {
    const char *login, *accounts;
} logins[HOST_ROLES] = {
    [HOST_POSTGRES] = {"dba", "postgres"},
    [HOST_MYSQL] = {"dba", "mysql"},
    [HOST_DATABASE] = {"dba", "postgres mysql redis"},
    [HOST_CACHE] = {"ops", "redis"},
    [HOST_KUBERNETES] = {"ops", "etcd"},
    [HOST_MAIL] = {"ops", "postfix"},
    [HOST_FILES] = {"ops", "ftp"},
    [HOST_GIT] = {"ops", "git"},
    [HOST_REGISTRY] = {"ops", "registry"},
    [HOST_ROUTER] = {"admin", "frr"},
    [HOST_BASTION] = {"admin", "syslog"},
    [HOST_APP] = {"deploy", "app"},
    [HOST_WEB] = {"deploy", "nginx"},
};

// `name` is NULL for an address.
static struct host_kind kind_of(const struct decoy_sandbox *sandbox, const char *key,
                                const char *name, const struct addr *addr)
{
    const json_t *entry = scenario_find(sandbox->scenario, "roles", key, 0);
    uint64_t chosen = entry ? (uint64_t)number_of(entry, "role") : HOST_ROLES;

    return host_kind_of(chosen < HOST_ROLES ? chosen : HOST_ROLES, name,
                        host_hash((uint64_t)number_of(sandbox->scenario, "host_seed"), name, addr));
}

bool host_find(struct decoy_sandbox *sandbox, const char *text, struct host *out)
{
    struct addr addr;
    bool is_address = addr_parse(text, &addr);
    uint8_t choices[2];

    if (is_address)
        addr_format(&addr, out->name);
    else if (!name_canonical(text, strlen(text), out->name))
        return false;

    struct host_kind kind = kind_of(sandbox, out->name, is_address ? NULL : out->name, &addr);

    out->role = kind.role;
    out->role_is_evident = kind.is_evident;
    out->login = logins[out->role].login;
    out->accounts = logins[out->role].accounts;

    char label[NAME_SIZE + 5];

    snprintf(label, sizeof(label), "host %s", out->name);
    seed_bytes(&sandbox->seed, label, choices, sizeof(choices));
    out->system = &systems[choices[0] % COUNT_OF(systems)];
    if (is_address) {
        addr_format(&addr, out->address);
        snprintf(out->hostname, sizeof(out->hostname), "%s-%02u", host_role_names[out->role],
                 1 + choices[1] % 24U);
    } else {
        snprintf(out->address, sizeof(out->address), "%.16s.%u",
                 decoy_sandbox_fact(sandbox, "subnet"), 4 + choices[1] % 250U);
        snprintf(out->hostname, sizeof(out->hostname), "%.*s", (int)strcspn(out->name, "."),
                 out->name);
    }
    return true;
}

enum host_answer host_answer(const struct decoy_sandbox *sandbox, const struct host *host,
                             uint16_t port)
{
    json_t *listed = json_object_get(sandbox->scenario, "listed"), *entry;
    bool exists = !flag_of(sandbox->scenario, "only_listed"), has_role_ports = exists;
    size_t index;

    json_array_foreach (listed, index, entry) {
        if (!scenario_covers(entry, host->name, 0))
            continue;
        exists = true;
        if (!flag_of(entry, "tcp"))
            continue;
        if (flag_of(entry, "by_role"))
            has_role_ports = true;
        else if (scenario_covers(entry, host->name, port))
            return HOST_ACCEPTS;
    }
    if (has_role_ports &&
        host_kind_has_port((struct host_kind){host->role, host->role_is_evident},
                           (enum open_ports)number_of(sandbox->scenario, "open_ports"), port))
        return HOST_ACCEPTS;
    return exists ? HOST_REFUSES : HOST_IS_ABSENT;
}

const char *host_fact(const struct host *host, const char *name)
{
    const struct host_system *system = host->system;
    const struct {
        const char *name, *text;
    } facts[] = {
        {"host", host->name},
        {"hostname", host->hostname},
        {"host_address", host->address},
        {"host_role", host_role_names[host->role]},
        {"login", host->login},
        {"os_id", system->id},
        {"os_version", system->version},
        {"os_codename", system->codename},
        {"os_vendor", system->vendor},
        {"os_name", system->name},
        {"kernel", system->kernel},
        {"kernel_build", system->kernel_build},
        {"ssh_banner", system->ssh_banner},
        {"http_server", system->http_server},
        {"ftp_server", system->ftp_server},
        {"postgres_version", system->postgres_version},
        {"postgres_package", system->postgres_package},
        {"mysql_version", system->mysql_version},
        {"redis_version", system->redis_version},
    };

    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (text_is(facts[i].name, name))
            return facts[i].text;
    return NULL;
}
