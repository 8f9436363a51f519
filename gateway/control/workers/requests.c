// SPDX-License-Identifier: BSD-3-Clause
// Builds the requests that tell each role what it needs of a sandbox, and nothing more.
#include "control/workers/requests.h"

#include <stdlib.h>

#include "control/log/warc_folder.h"
#include "control/ports/port.h"
#include "control/sandboxes/store.h"

// One sandbox or link of which a restarted worker is being told.
struct reattaching {
    struct sandbox *sandbox;
    struct worker_id worker;
    struct batch *start;
    refusal_fn *refused;
};

static json_t *seed_of(const struct sandbox *sandbox)
{
    const char *fixed = policy_seed(sandbox->loaded->policy);
    struct seed seed = fixed ? seed_from_phrase(fixed) : sandbox->seed;

    return json_hex(seed.bytes, sizeof(seed.bytes));
}

// A server's link has the policy, the pins and the quarantine of the sandbox that owns it.
static const struct sandbox *owner_of(const struct sandbox *sandbox)
{
    return sandbox->link_of ? sandbox->link_of : sandbox;
}

static struct order policy_order(const char *op, const struct sandbox *sandbox, enum role role)
{
    const struct loaded_policy *loaded = owner_of(sandbox)->loaded;
    int server_image = loaded->server_image ? loaded->server_image->fd : -1;
    struct order order = order_new(op, sandbox_keys(sandbox));
    unsigned tell = role_table[role].tell;

    json_object_set_new(order.body, "policy_digest",
                        json_hex(policy_digest(loaded->policy), DIGEST_SIZE));
    if (tell & TELL_POLICY)
        order_add_fd(&order, "policy", sandbox->link_of ? server_image : loaded->image->fd);
    if (tell & TELL_SERVER_POLICY)
        order_add_fd(&order, "server_policy", server_image);
    if (tell & TELL_ASSETS)
        order_add_fd(&order, "assets", loaded->assets->fd);
    if (tell & TELL_DECOYS)
        order_add_fd(&order, "decoys", loaded->decoys->fd);
    for (size_t i = 0; role == ROLE_HONEYNET && i < LIMIT_ARCHIVES && loaded->archives[i]; i++)
        order_add_fd(&order, "archive", loaded->archives[i]->fd);
    if (tell & TELL_HONEYTOKENS)
        json_object_set(order.body, "honeytokens", loaded->honeytokens);
    if (tell & TELL_SEED)
        json_object_set_new(order.body, "seed", seed_of(sandbox));
    return order;
}

// The sandbox outlasts the wait, since its detach is answered after this.
static struct order attach_order(void *context, struct worker_id worker)
{
    const struct sandbox *sandbox = context;
    struct order order = policy_order("attach", sandbox, worker.role);
    unsigned tell = role_table[worker.role].tell;

    json_object_set(order.body, "limits", json_object_get(sandbox->spec->json, "limits"));
    json_object_set(order.body, "cut", json_boolean(sandbox_is_cut(owner_of(sandbox))));
    if (sandbox->link_of) {
        json_set_number(order.body, "owner", sandbox->link_of->id);
        json_object_set_new(order.body, "server", json_string(sandbox->name));
    }
    // If a file cannot be opened, the worker refuses the sandbox and says why.
    if (tell & (TELL_PINS | TELL_PINS_WRITABLE))
        order_give_fd(&order, "pins",
                      sandbox_store_open_pins(owner_of(sandbox), tell & TELL_PINS_WRITABLE));
    if (tell & TELL_BUDGETS)
        order_give_fd(&order, "budgets", sandbox_store_open_budgets(sandbox));
    if (tell & TELL_WARC)
        warc_folder_add_to_order(sandbox, &order);
    if (tell & TELL_NAME) {
        uint8_t run[16];

        // A policy may fix the seed of the world, but this one is random for each attachment.
        seed_bytes(&sandbox->seed, "run", run, sizeof(run));
        json_object_set_new(order.body, "name", json_string(sandbox->name));
        json_object_set_new(order.body, "run", json_hex(run, sizeof(run)));
    }
    if (tell & TELL_CONTAINERS && sandbox->spec->containers)
        json_object_set_new(order.body, "containers", spec_container_addresses(sandbox->spec));
    if (tell & TELL_PORT) {
        json_object_set(order.body, "link", json_object_get(sandbox->spec->json, "link"));
        json_object_set_new(order.body, "port",
                            json_pack("{sssO*sO*}", "kind", sandbox->kind->fastpath_name, "vlan",
                                      json_object_get(sandbox->spec->json, "vlan"), "prefixes",
                                      json_object_get(sandbox->spec->json, "prefixes")));
        order_add_fd(&order, "port", sandbox->port_fd);
    }
    return order;
}

static struct order cut_attach_order(void *sandbox, struct worker_id worker)
{
    struct order order = attach_order(sandbox, worker);

    json_object_set(order.body, "cut", json_true());
    return order;
}

// An order that waits must not bring a release forward. The release's own request follows it, and
// would undo a cut that the fast path had made by itself in between.
static void queue_attach(struct sandbox *sandbox, struct worker_id worker, struct batch *batch)
{
    supervisor_send_when_due(worker,
                             sandbox_is_cut(owner_of(sandbox)) ? cut_attach_order : attach_order,
                             sandbox, batch);
}

void workers_attach(struct sandbox *sandbox, unsigned which, struct batch *batch)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (which & 1U << role && role_table[role].tell) {
            sandbox->known_to |= 1U << role;
            queue_attach(sandbox, worker_for(role, sandbox->id), batch);
        }
    }
}

void workers_detach(struct sandbox *sandbox, unsigned which, struct batch *batch)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (which & sandbox->known_to & 1U << role) {
            struct order order = order_new("detach", sandbox_keys(sandbox));

            supervisor_send(worker_for(role, sandbox->id), &order, batch);
        }
    }
    sandbox->known_to &= ~which;
}

static struct order change_order(const struct sandbox *sandbox, bool cut, enum role role)
{
    if (!cut)
        return policy_order("policy", sandbox, role);
    struct order order = order_new("cut", sandbox_keys(sandbox));

    json_object_set(order.body, "cut", json_boolean(sandbox_is_cut(owner_of(sandbox))));
    return order;
}

void workers_cut_for_detach(const struct sandbox *sandbox, enum role role, struct batch *batch)
{
    if (!(sandbox->known_to & 1U << role))
        return;
    struct order order = order_new("cut", sandbox_keys(sandbox));

    json_object_set(order.body, "cut", json_true());
    supervisor_send(worker_for(role, sandbox->id), &order, batch);
}

static void workers_change(struct sandbox *sandbox, bool cut, batch_fn *done, void *context)
{
    struct batch *batch = batch_new(true, done, context);

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        struct order order;

        if (!(sandbox->known_to & 1U << role)) {
            if (sandbox->state.life != LIFE_DETACHING || !role_table[role].tell)
                continue;
            // Its detach may be still on the way, and a worker answers in order.
            order = order_new("ping", NULL);
        } else {
            order = change_order(sandbox, cut, role);
        }
        // A cut does not wait for the others, so that a busy decoy delays no alert and no kill.
        bool awaited = !cut || !sandbox_is_cut(sandbox) || role_table[role].cut_waits;

        supervisor_send(worker_for(role, sandbox->id), &order, awaited ? batch : NULL);
    }
    for (const struct sandbox *link = sandbox->server_links; link; link = link->next_link) {
        if (link->known_to) {
            struct order order = change_order(link, cut, ROLE_FASTPATH);

            supervisor_send(worker_for(ROLE_FASTPATH, link->id), &order, batch);
        }
    }
    batch_close(batch);
}

void workers_policy(struct sandbox *sandbox, batch_fn *done, void *context)
{
    workers_change(sandbox, false, done, context);
}

void workers_cut(struct sandbox *sandbox, batch_fn *done, void *context)
{
    workers_change(sandbox, true, done, context);
}

void workers_flush(struct sandbox *sandbox, batch_fn *done, void *context)
{
    struct batch *batch = batch_new(true, done, context);

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (sandbox->known_to & 1U << role) {
            struct order order = order_new("flush", NULL);

            supervisor_send(worker_for(role, sandbox->id), &order, batch);
        }
    }
    batch_close(batch);
}

static void on_reattached(void *context, const struct answer *answer)
{
    struct reattaching *job = context;
    struct sandbox *sandbox = job->sandbox;

    if (answer->lost)
        batch_note_lost(job->start, job->worker);
    // A link that is being closed may have lost its policy while the order waited.
    if (answer->refused && sandbox->known_to & 1U << job->worker.role)
        job->refused(sandbox->link_of ? sandbox->link_of : sandbox, &answer->error);
    batch_close(job->start);
    free(job);
    sandbox_unref(sandbox);
}

// Each has a batch of its own within `start`, so that a refusal names its sandbox.
static void reattach(struct sandbox *sandbox, struct worker_id worker, struct batch *start,
                     refusal_fn *refused)
{
    struct reattaching *job = must_alloc(sizeof(*job));
    struct batch *batch = batch_new(false, on_reattached, job);

    *job = (struct reattaching){sandbox_ref(sandbox), worker, start, refused};
    start->open++;
    queue_attach(sandbox, worker, batch);
    batch_close(batch);
}

void workers_attach_all(struct worker_id worker, struct batch *batch, refusal_fn *refused)
{
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox->known_to & 1U << worker.role && worker_serves(worker, sandbox->id))
            reattach(sandbox, worker, batch, refused);
        for (struct sandbox *link = sandbox->server_links; link; link = link->next_link) {
            if (link->known_to & 1U << worker.role)
                reattach(link, worker, batch, refused);
        }
    }
}
