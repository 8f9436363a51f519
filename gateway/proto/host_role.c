// SPDX-License-Identifier: BSD-3-Clause
// The table of roles. It reads canonical names, which a sandbox chose.
#include "proto/host_role.h"

#include <string.h>

enum {
    MOST_PORTS = 12,
    NEAREST_MICROSECONDS = 8000,
    FARTHEST_MICROSECONDS = 60000,
};

const char *const host_role_names[HOST_ROLES + 1] = {
    [HOST_POSTGRES] = "postgres", [HOST_MYSQL] = "mysql",     [HOST_DATABASE] = "database",
    [HOST_CACHE] = "cache",       [HOST_MAIL] = "mail",       [HOST_KUBERNETES] = "kubernetes",
    [HOST_FILES] = "files",       [HOST_GIT] = "git",         [HOST_REGISTRY] = "registry",
    [HOST_ROUTER] = "router",     [HOST_BASTION] = "bastion", [HOST_APP] = "app",
    [HOST_WEB] = "web",
};

// A port is listed only if a decoy speaks what a scanner expects there. Each word stands between
// two spaces.
static const struct {
    const char *words;
    uint16_t ports[MOST_PORTS];
} roles[HOST_ROLES] = {
    [HOST_POSTGRES] = {" postgres postgresql pg pgsql psql pgbouncer ", {5432, 5433, 6432}},
    [HOST_MYSQL] = {" mysql mariadb maria ", {3306}},
    [HOST_DATABASE] = {" db database sql rds warehouse ", {3306, 5432, 6379}},
    [HOST_CACHE] = {" redis cache valkey elasticache ", {6379, 6380}},
    [HOST_KUBERNETES] = {" kubernetes kube kubeapi cluster eks gke aks ", {6443, 8443}},
    [HOST_MAIL] = {" mail smtp mx email mailhost postfix ", {25, 465, 587, 2525}},
    [HOST_FILES] = {" ftp sftp files nas backup backups storage minio ", {21, 2121, 9000}},
    [HOST_GIT] = {" git gitlab gitea scm code ", {2222, 3000}},
    [HOST_REGISTRY] = {" registry docker harbor nexus artifactory ", {5000, 8081}},
    [HOST_ROUTER] = {" router switch firewall fw telnet ", {23, 2323}},
    [HOST_BASTION] = {" bastion jump jumpbox jumphost ssh ", {2222}},
    [HOST_APP] = {" app api backend ci jenkins ", {3000, 5000, 8000, 8080, 8443}},
    [HOST_WEB] = {" www web wiki docs blog intranet portal cdn static ", {8080, 8443}},
};

// Any name can be in a URL, and any machine is administered, so every role has these.
static const uint16_t ports_of_all[MOST_PORTS] = {22, 80, 443};

// With those and DNS, which every address answers, nine of these are among nmap's top 100.
// A tunnel to 853, 1194 or 9001 is known only by what it sends, so those must take it.
static const uint16_t common_ports[MOST_PORTS] = {21,   25,   853,  1194, 2222, 3306,
                                                  5432, 6379, 6443, 8080, 9001};

static bool listed(const uint16_t ports[MOST_PORTS], uint16_t port)
{
    for (size_t i = 0; i < MOST_PORTS && ports[i]; i++)
        if (ports[i] == port)
            return true;
    return false;
}

static bool has_word(const char *words, const char *word, size_t length)
{
    for (const char *space = words; space[1]; space = strchr(space + 1, ' '))
        if (space[1] == *word && strncmp(space + 1, word, length) == 0 && space[1 + length] == ' ')
            return true;
    return false;
}

// The last two labels name the owner and not the machine, unless there is no other.
static const char *end_of_own_labels(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *before = last ? memrchr(name, '.', (size_t)(last - name)) : NULL;

    return before ? before : last ? last : name + strlen(name);
}

// HOST_ROLES if it has no such word.
static enum host_role role_by_name(const char *name)
{
    const char *end = end_of_own_labels(name);
    enum host_role found = HOST_ROLES;

    for (const char *word = name; word < end; word++) {
        size_t length = 0;

        while (word[length] >= 'a' && word[length] <= 'z')
            length++;
        for (enum host_role role = 0; length > 0 && role < found; role++)
            if (has_word(roles[role].words, word, length))
                found = role;
        if (found > HOST_KUBERNETES && strncmp(word, "k8s", 3) == 0)
            found = HOST_KUBERNETES;
        word += length;
    }
    return found;
}

// FNV-1a, with its high bits folded in. A sandbox gains nothing by predicting it.
uint64_t host_hash(uint64_t seed, const char *name, const struct addr *addr)
{
    const uint8_t *bytes = name ? (const uint8_t *)name : addr->bytes;
    size_t size = name ? strlen(name) : sizeof(addr->bytes);
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash ^ hash >> 32;
}

struct host_kind host_kind_of(enum host_role chosen, const char *name, uint64_t hash)
{
    static const enum host_role usual[] = {HOST_APP,   HOST_APP,      HOST_APP,    HOST_WEB,
                                           HOST_WEB,   HOST_POSTGRES, HOST_MYSQL,  HOST_CACHE,
                                           HOST_FILES, HOST_MAIL,     HOST_BASTION};

    if (chosen == HOST_ROLES && name)
        chosen = role_by_name(name);
    if (chosen == HOST_ROLES)
        return (struct host_kind){usual[hash % COUNT_OF(usual)], false};
    return (struct host_kind){chosen, true};
}

bool host_kind_has_port(struct host_kind kind, enum open_ports open, uint16_t port)
{
    if (open == OPEN_ALL || listed(ports_of_all, port))
        return true;
    // The role's own ports are left out then, as they would make the host's list too long.
    return listed(open == OPEN_COMMON && !kind.is_evident ? common_ports : roles[kind.role].ports,
                  port);
}

bool port_is_known(uint16_t port)
{
    for (enum host_role role = 0; role < HOST_ROLES; role++)
        if (listed(roles[role].ports, port))
            return true;
    return listed(ports_of_all, port) || listed(common_ports, port);
}

bool host_name_is_internal(const char *name)
{
    const char *dot = strrchr(name, '.');

    return !dot || has_word(" internal local localdomain lan corp home intranet svc test ", dot + 1,
                            strlen(dot + 1));
}

uint32_t host_distance(uint64_t hash)
{
    return NEAREST_MICROSECONDS +
           (uint32_t)((hash >> 16) % (FARTHEST_MICROSECONDS - NEAREST_MICROSECONDS));
}
