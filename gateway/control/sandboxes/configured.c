// SPDX-License-Identifier: BSD-3-Clause
// Keeps the inside link's sandboxes as the configuration has them.
#include "control/sandboxes/configured.h"

#include <stdlib.h>

#include "control/gather.h"
#include "control/sandboxes/lifecycle.h"

struct entry {
    json_t *request;
    struct spec *spec;
    struct loaded_policy *loaded;
};

struct configured_sandboxes {
    struct reply reply;
    bool is_compiled;
    struct fault fault;
    size_t count;
    struct entry entries[];
};

static const struct credentials root;

// Takes `request`.
static bool add_entry(struct configured_sandboxes *configured, json_t *request)
{
    struct entry *entry = &configured->entries[configured->count++];

    entry->request = request;
    json_object_set_new(request, "configured", json_true());
    return loaded_policy_read_file(request, &(struct credentials){0}, &configured->fault) &&
           loaded_policy_build(&entry->loaded, request, &root, NULL, &configured->fault);
}

struct configured_sandboxes *configured_compile(const struct config *config)
{
    const json_t *listed = json_object_get(config->inside, "sandboxes");
    size_t count = json_array_size(listed);
    struct configured_sandboxes *configured =
        must_alloc(sizeof(*configured) + (count + 1) * sizeof(struct entry));
    bool good = !config->inside ||
                add_entry(configured, json_pack("{sssb}", "name", "strangers", "strangers", true));

    for (size_t i = 0; good && i < count; i++)
        good = add_entry(configured, json_deep_copy(json_array_get(listed, i)));
    configured->is_compiled = good;
    return configured;
}

static bool check_entry(struct configured_sandboxes *configured, struct entry *entry,
                        const struct config *config)
{
    struct fault *fault = &configured->fault;

    entry->spec = spec_from_request(entry->request, &root, config, fault);
    if (!entry->spec)
        return false;
    const char *name = entry->spec->name;
    const struct sandbox *same_name = sandbox_by_name(name);

    for (size_t i = 0; i < json_array_size(entry->loaded->warnings); i++)
        diagnose("warning: %s", json_string_value(json_array_get(entry->loaded->warnings, i)));
    if (policy_actions(entry->loaded->policy) & (1U << ACTION_PAUSE | 1U << ACTION_KILL))
        return fail_status(fault, 400, "%s: 'pause' and 'kill' have no target on the inside link",
                           entry->loaded->path);
    if (same_name && !same_name->spec->configured)
        return fail_status(fault, 409, "a sandbox named '%s' was attached through the API", name);
    for (const struct entry *other = configured->entries; other < entry; other++) {
        if (strcmp(other->spec->name, name) == 0 || spec_overlaps(other->spec, entry->spec))
            return fail_status(fault, 409,
                               "inside.sandboxes: '%s' and '%s' share a name, a VLAN or addresses",
                               other->spec->name, name);
    }
    return true;
}

bool configured_check(struct configured_sandboxes *configured, const struct config *config,
                      struct error *error)
{
    bool good = configured->is_compiled;

    for (size_t i = 0; good && i < configured->count; i++)
        good = check_entry(configured, &configured->entries[i], config);
    if (!good)
        *error = configured->fault.error;
    return good;
}

void configured_free(struct configured_sandboxes *configured)
{
    for (size_t i = 0; configured && i < configured->count; i++) {
        json_decref(configured->entries[i].request);
        spec_free(configured->entries[i].spec);
        loaded_policy_release(configured->entries[i].loaded);
    }
    free(configured);
}

static bool same_loaded_policy(const struct loaded_policy *a, const struct loaded_policy *b)
{
    return a->image == b->image && a->assets == b->assets && a->decoys == b->decoys &&
           memcmp(a->archives, b->archives, sizeof(a->archives)) == 0 &&
           json_equal(a->webhook_keys, b->webhook_keys);
}

static void on_removed_detached(void *context, int status, json_t *body)
{
    struct configured_sandboxes *configured = context;
    struct gather *gather = gather_new(configured->reply);

    (void)status;
    json_decref(body);
    for (struct entry *entry = configured->entries; entry < configured->entries + configured->count;
         entry++) {
        struct sandbox *sandbox = sandbox_by_name(entry->spec->name);

        if (!sandbox || !sandbox_is_live(sandbox) || !spec_equal(sandbox->spec, entry->spec))
            lifecycle_attach(spec_from_json(json_incref(entry->spec->json)),
                             loaded_policy_ref(entry->loaded), gather_add(gather));
        else if (!same_loaded_policy(sandbox->loaded, entry->loaded))
            lifecycle_set_policy(sandbox, loaded_policy_ref(entry->loaded), gather_add(gather));
    }
    configured_free(configured);
    gather_close(gather);
}

static const struct entry *entry_of(const struct configured_sandboxes *configured,
                                    const struct sandbox *sandbox)
{
    for (size_t i = 0; i < configured->count; i++) {
        if (spec_equal(configured->entries[i].spec, sandbox->spec))
            return &configured->entries[i];
    }
    return NULL;
}

void configured_revise(const struct configured_sandboxes *configured, struct sandbox *sandbox)
{
    if (!sandbox->spec->configured)
        return;
    const struct entry *entry = entry_of(configured, sandbox);

    if (!entry)
        sandbox_fail(sandbox, &(struct fault){409, {"the configuration no longer has it so"}});
    else if (sandbox->loaded && !same_loaded_policy(sandbox->loaded, entry->loaded) &&
             !lifecycle_set_policy(sandbox, loaded_policy_ref(entry->loaded), (struct reply){0}))
        sandbox_fail(sandbox, &(struct fault){409, {"it cannot take its new policy"}});
}

void configured_apply(struct configured_sandboxes *configured, struct reply reply)
{
    struct gather *gather = gather_new((struct reply){on_removed_detached, configured});

    configured->reply = reply;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox_is_live(sandbox) && sandbox->spec->configured && !entry_of(configured, sandbox))
            lifecycle_detach(sandbox, "configuration", gather_add(gather));
    }
    gather_close(gather);
}
