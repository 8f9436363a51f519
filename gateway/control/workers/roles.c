// SPDX-License-Identifier: BSD-3-Clause
// The table of roles, and the numbering of their instances.
#include "control/workers/roles.h"

#include <sched.h>

#include "base/json.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    DEFAULT_INSTANCES_MAX = 8 // each costs memory and a spool, so more must be asked for
};

const struct role_spec role_table[ROLE_COUNT] = {
    [ROLE_FASTPATH] =
        {
            .name = "fastpath",
            .source = "gateway/fastpath/io/role.c",
            .events = 1 << EVENT_FLOW,
            .cuts = true,
            .start = START_PORTS | START_SITE | START_SAMPLES,
            .settings = KEYS("cores", "cpus", "max_flows", "eal"),
            .tell = TELL_POLICY | TELL_PINS | TELL_PORT,
            .cut_waits = true,
        },
    [ROLE_RESOLVER] =
        {
            .name = "resolver",
            .source = "gateway/resolver/resolver.c",
            .events = 1 << EVENT_DNS,
            .network = NETWORK_SERVICE,
            .service = SERVICE_RESOLVER,
            .start = START_SERVICE | START_SITE,
            .tell = TELL_POLICY | TELL_HONEYTOKENS | TELL_SEED | TELL_PINS_WRITABLE |
                    TELL_CONTAINERS | TELL_SERVER_POLICY,
            .holds_flows = true,
        },
    [ROLE_INSPECTOR] =
        {
            .name = "inspector",
            .source = "gateway/inspector/role.c",
            .instances = "inspectors",
            .cores_each = 2,
            .events = 1 << EVENT_FLOW | 1 << EVENT_TLS | 1 << EVENT_HTTP,
            .holds_events = true,
            .service = SERVICE_INSPECTOR,
            .start = START_SERVICE | START_SITE | START_TRUST,
            .client_of = 1 << ROLE_SIGNER | 1 << ROLE_HONEYNET | 1 << ROLE_CLASSIFIER |
                         1 << ROLE_DIALER | 1 << ROLE_SCREENER,
            .tell = TELL_POLICY | TELL_ASSETS | TELL_HONEYTOKENS | TELL_SEED | TELL_WARC |
                    TELL_BUDGETS | TELL_NAME,
            .holds_flows = true,
            .cut_waits = true,
        },
    [ROLE_HONEYNET] =
        {
            .name = "honeynet",
            .source = "honeynet/io/honeynet.c",
            .instances = "honeynets",
            .cores_each = 4,
            .events = 1 << EVENT_DECOY,
            .network = NETWORK_SERVICE,
            .service = SERVICE_HONEYNET,
            .start = START_SERVICE | START_UPLOADS | START_BACKENDS,
            .link = "decoy",
            .client_of = 1 << ROLE_SIGNER | 1 << ROLE_SSHD,
            .tell = TELL_DECOYS | TELL_SEED | TELL_WARC | TELL_NAME,
            .holds_flows = true,
        },
    [ROLE_SSHD] =
        {
            .name = "sshd",
            .source = "honeynet/io/sshd.c",
            .events = 1 << EVENT_DECOY,
            .start = START_SITE,
            .link = "ssh",
            .tell = TELL_DECOYS | TELL_SEED,
            .holds_flows = true,
        },
    [ROLE_SIGNER] =
        {
            .name = "signer",
            .source = "certs/signer.c",
            .start = START_CA_KEY,
            .link = "signer",
        },
    [ROLE_CLASSIFIER] =
        {
            .name = "classifier",
            .source = "gateway/classifier/classifier.c",
            .events = 1 << EVENT_FLOW,
            .start = START_SAMPLES,
            .link = "classifier",
            .tell = TELL_ID,
        },
    [ROLE_DIALER] =
        {
            .name = "dialer",
            .source = "gateway/dialer/role.c",
            .network = NETWORK_HOST,
            .start = START_SITE | START_HOSTS,
            .settings = KEYS("nameservers", "upstream_proxy"),
            .link = "dialer",
            .tell = TELL_POLICY,
            .cut_waits = true,
        },
    [ROLE_SCREENER] =
        {
            .name = "screener",
            .source = "gateway/screener/role.c",
            .link = "screener",
        },
    [ROLE_REMOTE] =
        {
            .name = "remote",
            .source = "gateway/remote/role.c",
            .enabled_by = KEYS("remote", "metrics_listen"),
            .start = START_REMOTE,
        },
};

static unsigned instances[ROLE_COUNT];
static bool enabled[ROLE_COUNT];

void roles_configure(const json_t *config, bool temporary)
{
    cpu_set_t usable;
    // A temporary gateway serves one sandbox, which would leave further instances idle.
    size_t cores = temporary || sched_getaffinity(0, sizeof(usable), &usable) != 0
                       ? 1
                       : (size_t)CPU_COUNT(&usable);

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct role_spec *spec = &role_table[role];
        size_t count = spec->instances ? number_of(config, spec->instances) : 1;

        if (count == 0)
            count = size_min(cores / spec->cores_each, DEFAULT_INSTANCES_MAX);
        instances[role] = (unsigned)count;
        for (const char *const *key = spec->enabled_by; key && *key; key++)
            enabled[role] |= !temporary && json_object_get(config, *key);
    }
}

unsigned role_instances(enum role role)
{
    return instances[role] ? instances[role] : 1;
}

bool role_runs(enum role role)
{
    return !role_table[role].enabled_by || enabled[role];
}

struct worker_id worker_after(struct worker_id worker)
{
    if (++worker.instance < role_instances(worker.role))
        return worker;
    do
        worker.role++;
    while (worker.role < ROLE_COUNT && !role_runs(worker.role));
    return (struct worker_id){worker.role, 0};
}

struct worker_id worker_for(enum role role, uint64_t sandbox)
{
    return (struct worker_id){role, sandbox_instance(sandbox, role_instances(role))};
}

bool worker_serves(struct worker_id worker, uint64_t sandbox)
{
    return worker_for(worker.role, sandbox).instance == worker.instance;
}

const char *worker_name(struct worker_id worker)
{
    static char names[ROLE_COUNT][LIMIT_INSTANCES][32];
    char *name = names[worker.role][worker.instance];

    if (worker.instance == 0)
        return role_table[worker.role].name;
    snprintf(name, sizeof(names[0][0]), "%s-%u", role_table[worker.role].name, worker.instance);
    return name;
}

// Further instances come after all first ones, so that those keep their users whatever the counts.
unsigned worker_user(struct worker_id worker)
{
    unsigned user = ROLE_COUNT + worker.instance;

    for (enum role role = 0; role < worker.role; role++)
        user += role_instances(role) - 1;
    return worker.instance == 0 ? worker.role : user;
}
