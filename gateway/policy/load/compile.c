// SPDX-License-Identifier: BSD-3-Clause
// Compiles an operator's text, section by section, and seals the image.
#include "policy/load/compile.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "policy/load/decoys/decoys.h"

enum {
    POLICY_FORMAT_VERSION = 1,
    // The densest text, a list of short names with `private`, takes less than 60.
    IMAGE_BYTES_PER_BYTE = 96,
    // The profiles and the warnings do not grow with the text.
    IMAGE_BASE_BYTES = 1 << 20,
};

static bool load_sections(struct loader *loader)
{
    static const char *const keys[] = {"version", "on_deny", "allow",  "deny",
                                       "alarms",  "decoys",  "record", NULL};
    struct conf *conf = &loader->conf;
    const config_setting_t *root = conf_root(conf);
    uint64_t version = POLICY_FORMAT_VERSION;

    // The version comes first: a later one may have keys that this program has never heard of.
    if (!conf_number(conf, root, "version", 0, INT64_MAX, &version))
        return false;
    if (version != POLICY_FORMAT_VERSION)
        return conf_fail(conf, conf_member(root, "version"),
                         "this sallyport reads policies of version %d only", POLICY_FORMAT_VERSION);
    return conf_keys(conf, root, keys) && load_on_deny(conf, root, &loader->policy->on_deny) &&
           conf_bool(conf, root, "record", &loader->policy->records) &&
           load_watched_names(loader) && load_rules(loader) && load_alarms(loader) &&
           load_decoys(loader) && check_conflicts(loader->policy, conf->error);
}

int policy_compile_to_fd(const char *text, size_t size, const char *origin, struct error *error)
{
    struct arena arena;

    if (size > LIMIT_POLICY_BYTES) {
        fail(error, "%s: a policy is at most %d bytes", origin, LIMIT_POLICY_BYTES);
        return -1;
    }
    // A list of rules reserves its entries before its items, of two bytes or more, are read.
    size_t entries = size_min(size / 2, LIMIT_POLICY_RULES) * sizeof(struct acl_entry);

    if (!arena_open(&arena,
                    IMAGE_BASE_BYTES + IMAGE_BYTES_PER_BYTE * size + entries + strlen(origin),
                    error))
        return -1;

    struct policy *policy = arena_alloc(&arena, sizeof(*policy));
    struct loader loader = {.policy = policy, .arena = &arena, .names = json_object()};
    uint64_t seed;

    policy->layout = POLICY_LAYOUT;
    policy->on_deny = VERDICT_DECOY;
    REL_SET(policy->origin, arena_text(&arena, origin));
    SHA256((const uint8_t *)text, size, policy->digest);
    // The hash seed comes from the text itself, so nobody can choose names that collide under it.
    memcpy(&seed, policy->digest, sizeof(seed));
    policy->allow_index.seed = policy->deny_index.seed = policy->decoys.index.seed = seed;

    bool ok = conf_open(&loader.conf, text, size, origin, error) && load_sections(&loader);

    policy->size = arena.used;

    int fd = ok ? memfd_of(policy, policy->size, error) : -1;

    conf_close(&loader.conf);
    json_decref(loader.names);
    json_decref(loader.watched);
    arena_close(&arena);
    return fd;
}

struct policy *policy_compile(const char *text, size_t size, const char *origin,
                              struct error *error)
{
    int fd = policy_compile_to_fd(text, size, origin, error);
    struct policy *policy = fd < 0 ? NULL : policy_from_fd(fd, error);

    fd_close(&fd);
    return policy;
}

struct policy *policy_from_file(const char *path, struct error *error)
{
    if (!path)
        return policy_compile("", 0, "the empty policy", error);

    size_t size;
    char *text = file_read(path, LIMIT_POLICY_BYTES, &size, error);
    struct policy *policy = text ? policy_compile(text, size, path, error) : NULL;

    free(text);
    return policy;
}
