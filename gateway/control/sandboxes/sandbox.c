// SPDX-License-Identifier: BSD-3-Clause
// The table of sandboxes, by name and by id.
#include "control/sandboxes/sandbox.h"

#include <errno.h>
#include <stdlib.h>

#include "control/capacity.h"
#include "control/ports/port.h"
#include "control/state_file.h"

#define SERIAL_FILE "serial.json"
#define TEMPORARY_SERIALS (1ULL << 35)

enum {
    SERIALS_RESERVED = 65536 // at a time, so that an attach seldom writes the file
};

static struct sandbox *slots[LIMIT_SANDBOXES];
static bool holds_link[LIMIT_SANDBOXES];
static json_t *ids_by_name;
static size_t slots_used; // an upper bound
static size_t first_free; // a lower bound
static uint64_t serial;
static uint64_t serial_limit;

// The lines of many temporary gateways can end up in one file, where an id tells a receipt which
// are its own. So their ids start at random, far above any that a daemon reaches.
static uint64_t random_serial(void)
{
    uint64_t bits;

    random_bytes(&bits, sizeof(bits));
    return TEMPORARY_SERIALS + bits % TEMPORARY_SERIALS;
}

static bool reserve_serials(struct error *error)
{
    if (serial_limit == 0) {
        json_t *saved = state_load(SERIAL_FILE, error);

        if (!saved && errno != ENOENT)
            return false;
        serial = control.temporary ? random_serial() : number_of(saved, "next");
        json_decref(saved);
    }
    if (!state_save(SERIAL_FILE, json_pack("{sI}", "next", (json_int_t)serial + SERIALS_RESERVED),
                    error))
        return false;
    serial_limit = serial + SERIALS_RESERVED;
    return true;
}

static uint64_t new_id(struct fault *fault)
{
    while (first_free < capacity.sandboxes && (slots[first_free] || holds_link[first_free]))
        first_free++;
    // Sandboxes that were restored may have slots beyond the limit.
    if (first_free == capacity.sandboxes || sandbox_count() >= capacity.sandboxes) {
        capacity.refused_as_full++;
        return fail_status(fault, 429, "%zu sandboxes are attached already; raise max_sandboxes",
                           capacity.sandboxes);
    }
    fault->status = 500;
    if (serial == serial_limit && !reserve_serials(&fault->error))
        return 0;
    return sandbox_id_make(++serial, first_free);
}

// Takes `spec`. NULL if the id is 0.
static struct sandbox *allocate(struct spec *spec, uint64_t id)
{
    if (id == 0) {
        spec_free(spec);
        return NULL;
    }
    struct sandbox *sandbox = must_alloc(sizeof(*sandbox));

    sandbox->id = id;
    sandbox->spec = spec;
    sandbox->name = spec->name;
    sandbox->kind = port_kind_of(spec);
    sandbox->pidfd = sandbox->port_fd = -1;
    return sandbox;
}

struct sandbox *sandbox_new_link(struct sandbox *owner, struct spec *spec, struct fault *fault)
{
    struct sandbox *link = allocate(spec, new_id(fault));

    if (!link)
        return NULL;
    link->state = (struct sandbox_state){LIFE_ATTACHING, QUARANTINE_FREE};
    link->link_of = owner;
    link->next_link = owner->server_links;
    holds_link[sandbox_slot(link->id)] = true;
    return owner->server_links = link;
}

static void forget_link(const struct sandbox *link)
{
    struct sandbox **at = &link->link_of->server_links;

    while (*at != link)
        at = &(*at)->next_link;
    *at = link->next_link;
    holds_link[sandbox_slot(link->id)] = false;
}

struct sandbox *sandbox_new(struct spec *spec, uint64_t id, struct fault *fault)
{
    enum life_state life = id ? LIFE_RESTORING : LIFE_ATTACHING;
    const char *name = spec->name;
    const json_t *labels = json_object_get(spec->json, "labels");

    if (sandbox_by_name(name) || (id && slots[sandbox_slot(id)]))
        id = fail_status(fault, 409, "a sandbox named '%s' is attached already", name);
    else if (id == 0)
        id = new_id(fault);
    struct sandbox *sandbox = allocate(spec, id);

    if (!sandbox)
        return NULL;
    sandbox->quarantine = quarantine_store_load(name);
    sandbox->state = (struct sandbox_state){life, sandbox->quarantine ? QUARANTINE_QUARANTINED
                                                                      : QUARANTINE_FREE};
    if (json_object_size(labels) > 0)
        sandbox->labels = json_dumps(labels, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!ids_by_name)
        ids_by_name = json_object();
    json_set_number(ids_by_name, name, id);
    slots[sandbox_slot(id)] = sandbox;
    if (sandbox_slot(id) >= slots_used)
        slots_used = sandbox_slot(id) + 1;
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    INVARIANT(!sandbox->port && !sandbox->alarms && sandbox->references == 0);
    INVARIANT(!sandbox->servers && !sandbox->server_links);
    slots[sandbox_slot(sandbox->id)] = NULL;
    first_free = size_min(first_free, sandbox_slot(sandbox->id));
    if (sandbox->link_of)
        forget_link(sandbox);
    else
        json_object_del(ids_by_name, sandbox->name);
    event_drop(&sandbox->pid_ended);
    fd_close(&sandbox->pidfd);
    loaded_policy_release(sandbox->loaded);
    spec_free(sandbox->spec);
    free(sandbox->policies);
    free(sandbox->quarantine);
    free(sandbox->labels);
    free(sandbox->failure);
    free(sandbox);
}

struct sandbox *sandbox_by_name(const char *name)
{
    return sandbox_by_id(number_of(ids_by_name, name));
}

struct sandbox *sandbox_by_id(uint64_t id)
{
    struct sandbox *sandbox = slots[sandbox_slot(id)];

    return sandbox && sandbox->id == id ? sandbox : NULL;
}

struct sandbox *sandbox_next(const struct sandbox *after)
{
    for (size_t slot = after ? sandbox_slot(after->id) + 1 : 0; slot < slots_used; slot++) {
        if (slots[slot])
            return slots[slot];
    }
    return NULL;
}

size_t sandbox_count(void)
{
    return json_object_size(ids_by_name);
}

void sandbox_fail(struct sandbox *sandbox, const struct fault *fault)
{
    if (sandbox->failure)
        return;
    sandbox->failure = must_alloc(sizeof(*fault));
    *sandbox->failure = *fault;
}

void sandbox_tell_port(struct sandbox *sandbox)
{
    if (sandbox->port && sandbox->kind->follow_quarantine)
        sandbox->kind->follow_quarantine(sandbox);
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(struct sandbox *sandbox)
{
    void (*resume)(struct sandbox *) = sandbox->on_unreferenced;

    if (--sandbox->references > 0 || !resume)
        return;
    sandbox->on_unreferenced = NULL;
    resume(sandbox);
}

struct policy_entry *sandbox_add_policy(struct sandbox *sandbox)
{
    sandbox->policies =
        must_grow(sandbox->policies, sandbox->policy_count, sizeof(*sandbox->policies));
    return memset(&sandbox->policies[sandbox->policy_count++], 0, sizeof(*sandbox->policies));
}

json_t *sandbox_policies_to_json(const struct sandbox *sandbox)
{
    json_t *json = json_array();

    for (size_t i = 0; i < sandbox->policy_count; i++) {
        const struct policy_entry *entry = &sandbox->policies[i];

        json_array_append_new(
            json, json_pack("{sosIsIss*}", "digest", json_hex(entry->digest, DIGEST_SIZE), "since",
                            (json_int_t)entry->since, "uid", (json_int_t)entry->sender, "user",
                            entry->sender_name[0] ? entry->sender_name : NULL));
    }
    return json;
}

json_t *sandbox_keys(const struct sandbox *sandbox)
{
    return json_pack("{sI}", "id", (json_int_t)sandbox->id);
}

static void copy_keys(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_set(to, *keys, json_object_get(from, *keys));
}

json_t *sandbox_describe(const struct sandbox *sandbox)
{
    static const char *const own[] = {"labels", "link", "limits", "pid", "vmm", NULL};
    static const char *const of_port[] = {"netns",      "ifname", "vhost_user", "vhost_mode",
                                          "interface",  "vlan",   "prefixes",   "docker_network",
                                          "containers", NULL};
    json_t *port = json_pack("{ss}", "kind", sandbox->kind->name);
    json_t *json = json_pack(
        "{sssIsssosos{}sIsIso}", "name", sandbox->name, "id", (json_int_t)sandbox->id, "state",
        sandbox_is_cut(sandbox) ? "quarantined" : "attached", "port", port, "policy_digest",
        json_hex(policy_digest(sandbox->loaded->policy), DIGEST_SIZE), "labels", "owner",
        (json_int_t)sandbox->owner.uid, "attached", (json_int_t)sandbox->attached, "totals",
        totals_to_json(&sandbox->hash_chain.totals));

    if (sandbox->owner.is_remote)
        json_object_set_new(json, "owner_name", json_text(sandbox->owner.name));
    if (json_array_size(sandbox->loaded->warnings) > 0)
        json_object_set(json, "policy_warnings", sandbox->loaded->warnings);
    copy_keys(json, sandbox->spec->json, own);
    copy_keys(port, sandbox->spec->json, of_port);
    if (sandbox->kind->describe)
        sandbox->kind->describe(sandbox, json);
    if (sandbox->quarantine)
        json_object_set_new(json, "quarantine", quarantine_describe(sandbox->quarantine));
    return json;
}
