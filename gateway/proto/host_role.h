// SPDX-License-Identifier: BSD-3-Clause
// What a made-up host is for, and the TCP ports that follow from that. The judge and the honeynet
// both ask here, so that they agree. Nothing here allocates.
#pragma once

#include "base/addr.h"

// Where a name has the words of several roles, the first role counts.
enum host_role {
    HOST_POSTGRES,
    HOST_MYSQL,
    HOST_DATABASE,
    HOST_CACHE,
    HOST_KUBERNETES,
    HOST_MAIL,
    HOST_FILES,
    HOST_GIT,
    HOST_REGISTRY,
    HOST_ROUTER,
    HOST_BASTION,
    HOST_APP,
    HOST_WEB,
    HOST_ROLES
};

// Where FTP's data connections go. They are open wherever FTP is.
enum {
    PASSIVE_PORT_FIRST = 40000,
    PASSIVE_PORTS = 64,
};

// The roles' names, by number, and then NULL.
extern const char *const host_role_names[HOST_ROLES + 1];

// A policy's `decoys.open_ports`.
enum open_ports {
    OPEN_COMMON, // a host's role's, and the well-known services on one whose role is not evident
    OPEN_BY_ROLE,
    OPEN_ALL,
};

// A number that is always the same for one seed and host. `name` is canonical, or NULL for `addr`.
uint64_t host_hash(uint64_t seed, const char *name, const struct addr *addr);

struct host_kind {
    enum host_role role;
    bool is_evident; // the policy or the name gives it
};

// The role that the policy chose, unless that is HOST_ROLES; else by a word of the name, such as
// "db" in "orders-db2.corp.test"; else by the hash. `name` is NULL for an address.
struct host_kind host_kind_of(enum host_role chosen, const char *name, uint64_t hash);

// Whether a TCP port is open there.
bool host_kind_has_port(struct host_kind kind, enum open_ports open, uint16_t port);

// Whether any host has it open by its role, which then tells what is spoken there.
bool port_is_known(uint16_t port);

static inline bool port_is_passive(uint16_t port)
{
    return port >= PASSIVE_PORT_FIRST && port < PASSIVE_PORT_FIRST + PASSIVE_PORTS;
}

// Whether a canonical name ends as only names inside a company's network do.
bool host_name_is_internal(const char *name);
// The round trip to a host on the internet, in microseconds.
uint32_t host_distance(uint64_t hash);
