// SPDX-License-Identifier: BSD-3-Clause
// The table of roles, which is all that control knows about each kind of worker. To add a worker,
// add a name to `enum role`, a row to roles.c, and its own files (base/ipc/worker.h).
#pragma once

#include <jansson.h>

#include "base/events/record.h"
#include "base/ipc/ticket.h"

enum role {
    ROLE_FASTPATH,
    ROLE_RESOLVER,
    ROLE_INSPECTOR,
    ROLE_HONEYNET,
    ROLE_SSHD,
    ROLE_SIGNER,
    ROLE_CLASSIFIER,
    ROLE_DIALER,
    ROLE_SCREENER,
    ROLE_REMOTE,
    ROLE_COUNT
};

// The network namespace in which a worker runs.
enum network {
    NETWORK_NONE,    // an empty one
    NETWORK_SERVICE, // that of its service, whose only link leads to the fast path
    NETWORK_HOST,
};

// What a worker is given when it starts. docs/internals.md describes each.
enum {
    START_SERVICE = 1 << 0, // the sockets and tickets of its `service`
    START_SITE = 1 << 1,    // and again whenever the site changes
    START_PORTS = 1 << 2,   // every service's TUN device and tickets, the uplink, the inside link
    START_SAMPLES = 1 << 3,
    START_HOSTS = 1 << 4,
    START_TRUST = 1 << 5,
    START_CA_KEY = 1 << 6,
    START_UPLOADS = 1 << 7,
    START_REMOTE = 1 << 8, // the gateway's TCP listeners, and the files for TLS
    START_BACKENDS = 1 << 9,
};

// What a worker is told of each of its sandboxes. With none of these, it hears of no sandbox.
enum {
    TELL_ID = 1 << 0, // the id, limits, quarantine and policy digest, which any other bit implies
    TELL_POLICY = 1 << 1,
    TELL_ASSETS = 1 << 2, // they hold the policy's secrets
    TELL_DECOYS = 1 << 3,
    TELL_HONEYTOKENS = 1 << 4,
    TELL_SEED = 1 << 5,
    TELL_PINS = 1 << 6,
    TELL_PINS_WRITABLE = 1 << 7,
    TELL_BUDGETS = 1 << 8,
    TELL_NAME = 1 << 9,
    TELL_PORT = 1 << 10,
    TELL_WARC = 1 << 11,
    TELL_CONTAINERS = 1 << 12,
    TELL_SERVER_POLICY = 1 << 13, // the policy for its servers' traffic, if it has any
};

struct role_spec {
    const char *name;   // also of its program, which mk/programs.mk builds
    const char *source; // the file that defines the worker and lists its system calls

    // The configuration key that gives the number of instances, or NULL for one. Without the key
    // in the file, there is one instance for every `cores_each` usable cores.
    const char *instances;
    unsigned cores_each;
    // If set, it runs only in a daemon whose configuration has one of these keys.
    const char *const *enabled_by;

    unsigned events;   // bits, 1 << event_type: what it may record. With none it has no spool
    bool holds_events; // it records an allow first, and completes the record later
    bool cuts;         // it cuts sandboxes off by itself, so its EVENT_CUT is believed

    enum network network;
    enum service service;        // with START_SERVICE
    unsigned start;              // START_ bits
    const char *const *settings; // the configuration keys that it starts with, ending in NULL

    // Other workers reach this one over socket pairs, whose descriptors are named `link` at both
    // ends.
    const char *link;
    unsigned client_of; // bits, 1 << role

    unsigned tell;    // TELL_ bits
    bool holds_flows; // so it must close them when the fast path dies
    bool cut_waits;   // it leads to the world, so a cut is acknowledged only once it has applied it
};

extern const struct role_spec role_table[ROLE_COUNT];

// One process of a role.
struct worker_id {
    enum role role;
    unsigned instance;
};

#define FOR_EACH_WORKER(id) \
    for (struct worker_id id = {0}; (id).role < ROLE_COUNT; (id) = worker_after(id))

// Fixes the number of instances for the life of the gateway.
void roles_configure(const json_t *config, bool temporary);
unsigned role_instances(enum role role);
bool role_runs(enum role role);

struct worker_id worker_after(struct worker_id worker);
// The instance of a role that serves this sandbox.
struct worker_id worker_for(enum role role, uint64_t sandbox);
bool worker_serves(struct worker_id worker, uint64_t sandbox);

// "inspector" for the first instance, then "inspector-1". It lasts as long as the process.
const char *worker_name(struct worker_id worker);

// Its number for control_spare_user(). No worker has ROLE_COUNT, which sends webhooks
// and reads archives.
unsigned worker_user(struct worker_id worker);
