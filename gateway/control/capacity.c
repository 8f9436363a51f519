// SPDX-License-Identifier: BSD-3-Clause
// Works out the gateway's sizes from its configuration and its limit of open files.
#include "control/capacity.h"

#include "base/diagnose.h"
#include "base/json.h"

enum {
    DEFAULT_SANDBOXES = 4096,
    DEFAULT_ASSURED_STREAMS = 2,
    DEFAULT_SHARED_STREAMS = 4096,

    // The rest are numbers of descriptors.
    WORKER_OWN = 256,
    CONTROL_PER_WORKER = 20,
    INSPECTOR_OWN = WORKER_OWN + LIMIT_STREAMS_CLOSING,
    INSPECTOR_FILES = 3, // a sandbox's policy, budgets and WARC file
    PER_DIAL = 3,        // while addresses race, or a datagram relay is handed over
};

struct capacity capacity = {.sandboxes = DEFAULT_SANDBOXES};

static size_t each_of(enum role role, size_t sandboxes)
{
    return (sandboxes + role_instances(role) - 1) / role_instances(role);
}

// An inspector also keeps unused connections to servers: one for each sandbox, and a quarter as
// many as its shared streams.
static size_t inspector_per_sandbox(void)
{
    return INSPECTOR_FILES + 1 + 2 * capacity.assured_streams;
}

static size_t inspector_shared(void)
{
    return 2 * capacity.shared_streams + capacity.shared_streams / 4;
}

// Control and the fast path hold a sandbox's link, the resolver its pins, and a honeynet its WARC
// file. Those two services are also allowed one connection for each sandbox beyond their totals.
static size_t worker_needs(enum role role, size_t sandboxes)
{
    size_t own = each_of(role, sandboxes);

    switch (role) {
    case ROLE_INSPECTOR:
        return INSPECTOR_OWN + inspector_shared() + own * inspector_per_sandbox();
    case ROLE_HONEYNET:
        return WORKER_OWN + 2 * own +
               size_min(own * LIMIT_DECOY_CONNECTIONS, LIMIT_DECOY_CONNECTIONS_TOTAL);
    case ROLE_RESOLVER:
        return WORKER_OWN + own +
               size_min(own * LIMIT_DNS_CONNECTIONS, LIMIT_DNS_CONNECTIONS_IN_ALL);
    case ROLE_FASTPATH:
        return WORKER_OWN + own;
    default:
        return WORKER_OWN;
    }
}

static size_t control_needs(size_t sandboxes)
{
    size_t count = LIMIT_SPARE_DESCRIPTORS + sandboxes;

    FOR_EACH_WORKER (worker)
        count += CONTROL_PER_WORKER;
    return count;
}

// Returns the most that a process needs, and names its role, or ROLE_COUNT for control.
static size_t greatest_need(size_t sandboxes, enum role *neediest)
{
    size_t most = control_needs(sandboxes);

    *neediest = ROLE_COUNT;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (worker_needs(role, sandboxes) > most) {
            most = worker_needs(role, sandboxes);
            *neediest = role;
        }
    }
    return most;
}

static bool check_descriptors(struct error *error)
{
    enum role role;
    size_t needed = greatest_need(capacity.sandboxes, &role);
    const char *key = role < ROLE_COUNT ? role_table[role].instances : NULL;

    return needed <= capacity.descriptors ||
           fail(error,
                "with max_sandboxes = %zu, assured_streams = %zu and shared_streams = %zu, the %s "
                "process needs %zu open files, and the limit is %zu; raise the limit (ulimit -n, "
                "or LimitNOFILE)%s%s, or lower those numbers",
                capacity.sandboxes, capacity.assured_streams, capacity.shared_streams,
                role < ROLE_COUNT ? role_table[role].name : "control", needed, capacity.descriptors,
                key ? ", run more " : "", key ? key : "");
}

// Under a low limit, a little over half of the descriptors are for shared streams.
static void fit_defaults(void)
{
    capacity.shared_streams = size_min(capacity.shared_streams, capacity.descriptors / 4);

    size_t left = capacity.descriptors - inspector_shared() -
                  size_min(INSPECTOR_OWN, capacity.descriptors / 8);

    capacity.places = size_min(capacity.places, left / inspector_per_sandbox());
}

bool capacity_configure(const json_t *config, size_t descriptors, struct error *error)
{
    size_t sandboxes = number_of(config, "max_sandboxes");
    size_t assured = number_of(config, "assured_streams");
    size_t shared = number_of(config, "shared_streams");

    capacity = (struct capacity){.descriptors = descriptors,
                                 .sandboxes = sandboxes ? sandboxes : DEFAULT_SANDBOXES,
                                 .assured_streams = assured ? assured : DEFAULT_ASSURED_STREAMS,
                                 .shared_streams = shared ? shared : DEFAULT_SHARED_STREAMS};
    capacity.places = each_of(ROLE_INSPECTOR, capacity.sandboxes);
    if (sandboxes || assured || shared)
        return check_descriptors(error);
    fit_defaults();
    return true;
}

size_t capacity_streams(void)
{
    return capacity.places * capacity.assured_streams + capacity.shared_streams;
}

static json_t *pool_json(size_t places, size_t assured, size_t shared)
{
    return json_pack("{sIsIsI}", "places", (json_int_t)places, "assured", (json_int_t)assured,
                     "shared", (json_int_t)shared);
}

// A connection with no request needs no room for a record, so those from sandboxes and the unused
// ones to servers also get the descriptors that are left over.
static json_t *inspector_shares(void)
{
    size_t needed = INSPECTOR_OWN + inspector_shared() + capacity.places * inspector_per_sandbox();
    size_t half_left = (capacity.descriptors - size_min(needed, capacity.descriptors)) / 2;

    return json_pack(
        "{sososo}", "streams",
        pool_json(capacity.places, capacity.assured_streams, capacity.shared_streams),
        "connections",
        pool_json(capacity.places, capacity.assured_streams, capacity.shared_streams + half_left),
        "idle_upstreams", pool_json(capacity.places, 1, capacity.shared_streams / 4 + half_left));
}

// A dial is short, so the dialer sets no descriptors aside for each sandbox. It lets the shared
// dials have half of its own, which leaves the other half to the assured ones.
static json_t *dialer_shares(void)
{
    return json_pack(
        "{sosI}", "dials",
        pool_json(LIMIT_SANDBOXES, capacity.assured_streams, capacity.descriptors / 2 / PER_DIAL),
        "inspector_streams", (json_int_t)capacity_streams());
}

json_t *capacity_shares(enum role role)
{
    if (role == ROLE_INSPECTOR)
        return inspector_shares();
    return role == ROLE_DIALER ? dialer_shares() : NULL;
}

size_t capacity_assured_sandboxes(void)
{
    return size_min(capacity.sandboxes, capacity.places * role_instances(ROLE_INSPECTOR));
}

void capacity_warn(size_t sandboxes)
{
    static bool has_warned;

    if (has_warned || sandboxes <= capacity_assured_sandboxes())
        return;
    has_warned = true;
    diagnose("streams are set aside for only %zu sandboxes, and further ones have only the shared "
             "streams; set max_sandboxes, and a start says how many open files that needs",
             capacity_assured_sandboxes());
}

bool capacity_workers_hold(size_t sandboxes, size_t spare)
{
    return each_of(ROLE_INSPECTOR, sandboxes) * INSPECTOR_FILES + spare <= capacity.descriptors;
}
