// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads sandboxes. It reads only files that control wrote.
#include "control/sandboxes/store.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/ipc/pins.h"
#include "base/text.h"
#include "control/alarms/pause_kill.h"
#include "control/background.h"
#include "control/descriptors.h"
#include "control/host.h"
#include "control/ports/port.h"

static void erase_other_files(const char *name)
{
    static const char *const endings[] = {"pins", "budgets", "alarms"};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        unlink(SANDBOX_PATH(name, endings[i]));
}

bool sandbox_store_save(const struct sandbox *sandbox, struct error *error)
{
    if (control.temporary)
        return true;
    json_t *spec = json_copy(sandbox->spec->json);
    json_t *saved =
        json_pack("{sIsososIsoso}", "id", (json_int_t)sandbox->id, "spec", spec, "owner",
                  credentials_to_json(&sandbox->owner), "attached", (json_int_t)sandbox->attached,
                  "seed", json_hex(sandbox->seed.bytes, sizeof(sandbox->seed.bytes)), "policies",
                  sandbox_policies_to_json(sandbox));

    identity_to_json(&sandbox->identity, spec);
    return loaded_policy_save(sandbox->loaded, SANDBOX_PATH(sandbox->name, "json"), saved, error);
}

static bool sandbox_from_file(const char *name, json_t *saved, struct fault *fault)
{
    struct spec *spec = spec_from_json(json_incref(json_object_get(saved, "spec")));
    const json_t *policies = json_object_get(saved, "policies");
    struct credentials owner;
    struct seed seed;

    if (!spec->name || strcmp(spec->name, name) != 0 || !port_kind_of(spec) ||
        !number_of(saved, "id") || !seed_parse(text_of(saved, "seed"), &seed) ||
        !credentials_from_json(json_object_get(saved, "owner"), &owner)) {
        spec_free(spec);
        return fail_status(fault, 500, "its file is damaged");
    }
    struct sandbox *sandbox = sandbox_new(spec, number_of(saved, "id"), fault);

    if (!sandbox)
        return false;
    sandbox->identity = identity_from_json(spec->json);
    sandbox->owner = owner;
    sandbox->seed = seed;
    sandbox->attached = number_of(saved, "attached");
    for (size_t i = 0; i < json_array_size(policies); i++) {
        const json_t *stored = json_array_get(policies, i);
        struct policy_entry *entry = sandbox_add_policy(sandbox);

        hex_decode(entry->digest, DIGEST_SIZE, text_of(stored, "digest"));
        entry->since = number_of(stored, "since");
        entry->sender = (uid_t)number_of(stored, "uid");
        if (text_of(stored, "user"))
            text_copy(entry->sender_name, sizeof(entry->sender_name), text_of(stored, "user"));
    }
    sandbox->loaded = loaded_policy_load(saved, fault);
    // The process is opened at once, because records that the last run left in its spools may raise
    // an alarm that pauses or kills it.
    if (!sandbox->loaded || !pause_kill_open(sandbox, fault))
        sandbox_fail(sandbox, fault);
    return true;
}

static bool load_one(const char *name, void *count, struct error *error)
{
    const char *path = SANDBOX_PATH(name, "json");
    const char *aside = SANDBOX_PATH(name, "damaged");
    struct fault fault;

    if (!descriptors_suffice_to_restore(*(size_t *)count, error))
        return false;
    json_t *saved = state_load(path, &fault.error);

    if (!saved && errno != EBADMSG) {
        *error = fault.error;
        return false;
    }
    if (!saved || !sandbox_from_file(name, saved, &fault)) {
        diagnose("cannot restore %s: %s; its file is kept as %s", name, fault.error.text, aside);
        if (rename(path, aside) != 0)
            diagnose("cannot rename %s/%s: %s", control.state, path, strerror(errno));
        erase_other_files(name);
    }
    json_decref(saved);
    return true;
}

static bool count_one(const char *name, void *count, struct error *error)
{
    (void)name, (void)error;
    ++*(size_t *)count;
    return true;
}

bool sandbox_store_load(struct error *error)
{
    size_t count = 0;

    return state_each("sandboxes", count_one, &count, error) &&
           state_each("sandboxes", load_one, &count, error);
}

int sandbox_store_open_pins(const struct sandbox *sandbox, bool writable)
{
    return open(SANDBOX_PATH(sandbox->name, "pins"), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
}

int sandbox_store_open_budgets(const struct sandbox *sandbox)
{
    return open(SANDBOX_PATH(sandbox->name, "budgets"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

bool sandbox_store_make_pins(const struct sandbox *sandbox, const struct sandbox *from,
                             struct error *error)
{
    // The files are made anew, so that no worker that knew an earlier sandbox of this name can
    // reach them.
    erase_other_files(sandbox->name);
    const char *path = SANDBOX_PATH(sandbox->name, "pins");
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int source = from ? sandbox_store_open_pins(from, false) : -1;
    bool made;

    if (fd < 0 || (from && source < 0))
        made = fail_errno(error, "cannot make %s/%s", control.state, path);
    else if (from)
        made = pins_copy(fd, source, error);
    else
        made = pins_format(fd, site_pool4(host_site()), site_pool6(host_site()), error);
    fd_close(&source);
    fd_close(&fd);
    return made;
}

struct reply sandbox_store_sync(const struct sandbox *sandbox, struct reply reply)
{
    if (sandbox->identity.boot_id[0])
        return reply;
    return background_sync_before(SANDBOX_PATH(sandbox->name, "json"), reply);
}

bool sandbox_store_erase(const struct sandbox *sandbox, struct error *error)
{
    // Even if its own file stays, no worker takes a sandbox that has no pins.
    erase_other_files(sandbox->name);
    return state_erase(SANDBOX_PATH(sandbox->name, "json"), error);
}
