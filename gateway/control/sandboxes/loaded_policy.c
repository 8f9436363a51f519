// SPDX-License-Identifier: BSD-3-Clause
// Loads a policy from the API, whose sender must gain no right by it.
#include "control/sandboxes/loaded_policy.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "control/state_file.h"
#include "policy/load/assets.h"
#include "policy/load/compile.h"

// One file that a policy names.
struct opening {
    const struct credentials *sender;
    const json_t *grants;
    struct fault *fault;
    const char *path;
    int flags;
    int fd;
};

static int open_resolving(int folder, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (uint64_t)(flags | O_CLOEXEC), .resolve = resolve};

    return (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
}

// A thread may always read its own process's part of /proc, so that is ruled out apart.
static bool open_as_sender(void *context, struct error *error)
{
    struct opening *opening = context;
    struct statfs system;

    opening->fd = open_resolving(AT_FDCWD, opening->path, opening->flags, RESOLVE_NO_MAGICLINKS);
    if (opening->fd >= 0 &&
        (fstatfs(opening->fd, &system) != 0 || system.f_type == PROC_SUPER_MAGIC)) {
        fd_close(&opening->fd);
        errno = EACCES;
    }
    if (opening->fd >= 0)
        return true;
    if (errno == EACCES || errno == ELOOP)
        opening->fault->status = 403;
    return fail_errno(error, "user %u cannot open %s", opening->sender->uid, opening->path);
}

// Opens a path that is the grant, or stays beneath it.
static int open_granted(const char *grant, const char *path, int flags)
{
    size_t size = strlen(grant);

    while (size > 0 && grant[size - 1] == '/')
        size--;
    if (strncmp(path, grant, size) != 0 || (path[size] != '/' && path[size] != '\0'))
        return -1;
    if (path[size] == '\0')
        return open(grant, flags | O_CLOEXEC);
    int folder = open(grant, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = open_resolving(folder, path + size + 1, flags, RESOLVE_BENEATH);

    fd_close(&folder);
    return fd;
}

static int open_asset(void *context, const char *path, int flags, struct error *error)
{
    struct opening *opening = context;
    const json_t *grants = json_object_get(opening->grants, "files");

    opening->path = path;
    opening->flags = flags;
    opening->fd = -1;
    for (size_t i = 0; opening->fd < 0 && i < json_array_size(grants); i++)
        opening->fd = open_granted(json_string_value(json_array_get(grants, i)), path, flags);
    if (opening->fd < 0 && opening->sender->is_remote) {
        opening->fault->status = 403;
        fail(error,
             "a remote user may name only the gateway's files under grants.files, and %s "
             "is not one",
             path);
    } else if (opening->fd < 0) {
        credentials_run(opening->sender, open_as_sender, opening, error);
    }
    return opening->fd;
}

static bool covers(const json_t *grant, const struct privilege *privilege)
{
    const char *text = json_string_value(grant);
    struct prefix wide;
    struct prefix narrow;
    uint64_t port;

    if (!text)
        return number_parse(REL(privilege->text), UINT16_MAX, &port) &&
               (json_int_t)port == json_integer_value(grant);
    if (privilege->kind == PRIVILEGE_PRIVATE && prefix_parse(text, &wide) &&
        prefix_parse(REL(privilege->text), &narrow))
        return narrow.bits >= wide.bits && prefix_contains(&wide, &narrow.addr);
    return strcmp(text, REL(privilege->text)) == 0;
}

// Files are opened, and programs run, as the sender. The rest must be granted.
static bool check_privileges(const struct loaded_policy *loaded, const json_t *grants,
                             const char *origin, struct fault *fault)
{
    static const char *const keys[] = {
        [PRIVILEGE_SERVER] = "servers",     [PRIVILEGE_CONNECT_TO] = "connect_to",
        [PRIVILEGE_PRIVATE] = "private",    [PRIVILEGE_WEBHOOK] = "webhooks",
        [PRIVILEGE_HONEYPOT] = "honeypots", [PRIVILEGE_RESPONDER] = "responders"};
    size_t count;
    const struct privilege *privileges = policy_privileges(loaded->policy, &count);

    for (const struct privilege *at = privileges; count > 0; at++, count--) {
        INVARIANT((size_t)at->kind < COUNT_OF(keys));
        const char *key = keys[at->kind];
        const json_t *listed = key ? json_object_get(grants, key) : NULL;
        bool granted = !key;

        if (loaded->sender.is_remote && at->kind == PRIVILEGE_PROGRAM)
            return fail_status(fault, 403,
                               "%s:%u: a remote user cannot run %s on the gateway's host", origin,
                               at->line, REL(at->text));
        for (size_t i = 0; i < json_array_size(listed); i++)
            granted |= covers(json_array_get(listed, i), at);
        if (!granted)
            return fail_status(fault, 403,
                               "%s:%u: only root may use the %s target %s, unless the gateway's "
                               "configuration lists it in grants.%s",
                               origin, at->line, privilege_kind_name(at->kind), REL(at->text), key);
    }
    return true;
}

// A compiled policy is shared by all who sent its text, so its messages begin "policy:LINE:".
static json_t *with_origin(const char *message, const char *origin)
{
    char *text = must_format("%s%s", origin, strchrnul(message, ':'));
    json_t *string = json_text(text);

    free(text);
    return string;
}

static bool read_assets(struct loaded_policy *loaded, const json_t *grants, const char *origin,
                        struct fault *fault)
{
    struct opening opening = {.sender = &loaded->sender, .grants = grants, .fault = fault};
    char *folder = loaded->path ? path_folder(loaded->path) : NULL;
    struct assets assets;
    bool read = assets_read(loaded->policy, folder,
                            credentials_is_root(&loaded->sender) ? NULL : open_asset, &opening,
                            &assets, &fault->error);

    free(folder);
    if (!read)
        return false;
    for (size_t i = 0; i < assets.archives.count; i++) {
        if (!(loaded->archives[i] = blob_of_archive(assets.archives.fds[i], &fault->error))) {
            assets_name_archive(loaded->policy, &assets, i, &fault->error);
            assets_clear(&assets);
            return false;
        }
    }
    loaded->assets = blob_new(assets.inspector.bytes, assets.inspector.used, &fault->error);
    loaded->decoys = blob_new(assets.decoys_file, assets.decoys_size, &fault->error);
    loaded->honeytokens = json_incref(json_object_get(assets.decoys, "honeytokens"));
    loaded->servers = json_incref(json_object_get(assets.decoys, "servers"));
    loaded->webhook_keys = json_incref(assets.webhook_keys);
    loaded->warnings = json_array();

    struct policy_outline outline = policy_outline(loaded->policy);

    for (size_t i = 0; i < outline.warning_count; i++)
        json_array_append_new(loaded->warnings,
                              with_origin(policy_warning(loaded->policy, i), origin));
    for (size_t i = 0; i < json_array_size(assets.warnings); i++)
        json_array_append_new(
            loaded->warnings,
            with_origin(json_string_value(json_array_get(assets.warnings, i)), origin));
    assets_clear(&assets);
    return loaded->assets && loaded->decoys;
}

static bool make_server_image(struct loaded_policy *loaded, struct error *error)
{
    size_t size;

    if (json_array_size(loaded->servers) == 0)
        return true;
    void *image = policy_copy_without_allows(loaded->policy, &size);

    loaded->server_image = blob_new(image, size, error);
    free(image);
    return loaded->server_image != NULL;
}

// A message about the text begins with its origin; one about the machine does not.
static void name_origin(struct error *error, const char *origin)
{
    struct error cause = *error;

    if (strncmp(cause.text, "policy:", strlen("policy:")) == 0)
        fail(error, "%s%s", origin, strchr(cause.text, ':'));
}

bool loaded_policy_build(struct loaded_policy **out, const json_t *request,
                         const struct credentials *sender, const json_t *grants,
                         struct fault *fault)
{
    json_t *given = json_object_get(request, "policy");
    json_t *text = json_is_string(given) ? json_incref(given) : json_string("");
    const char *path = text_of(request, "policy_path");
    const char *origin = path ? path : "policy";
    struct loaded_policy *loaded = must_alloc(sizeof(*loaded));

    *loaded = (struct loaded_policy){.sender = *sender,
                                     .path = path ? must_strdup(path) : NULL,
                                     .attempt = *out,
                                     .references = 1};
    *out = loaded;
    fault->status = 400;
    loaded->image = blob_of_policy(text, &fault->error);
    json_decref(text);
    if (!loaded->image) {
        name_origin(&fault->error, origin);
        return false;
    }
    loaded->policy = policy_from_fd(loaded->image->fd, &fault->error);
    if (!loaded->policy ||
        (!credentials_is_root(sender) && !check_privileges(loaded, grants, origin, fault)))
        return false;
    if (read_assets(loaded, grants, origin, fault))
        return make_server_image(loaded, &fault->error);
    name_origin(&fault->error, origin);
    return false;
}

struct loaded_policy *loaded_policy_ref(struct loaded_policy *loaded)
{
    loaded->references++;
    return loaded;
}

static void loaded_policy_free(struct loaded_policy *loaded)
{
    policy_release(loaded->policy);
    state_draft_discard(loaded->draft);
    blob_release(loaded->image);
    blob_release(loaded->assets);
    blob_release(loaded->decoys);
    for (size_t i = 0; i < LIMIT_ARCHIVES; i++)
        blob_release(loaded->archives[i]);
    blob_release(loaded->server_image);
    json_decref(loaded->servers);
    json_decref(loaded->honeytokens);
    json_decref(loaded->webhook_keys);
    json_decref(loaded->warnings);
    free(loaded->path);
    free(loaded);
}

void loaded_policy_release(struct loaded_policy *loaded)
{
    if (!loaded || --loaded->references > 0)
        return;
    for (struct loaded_policy *next; loaded; loaded = next) {
        next = loaded->attempt;
        loaded_policy_free(loaded);
    }
}

void loaded_policy_write_draft(struct loaded_policy *loaded)
{
    loaded->draft = state_draft_write("policy", loaded->image->source);
}

bool loaded_policy_save(struct loaded_policy *loaded, const char *path, json_t *saved,
                        struct error *error)
{
    if (loaded->path)
        json_object_set_new(saved, "policy_path", json_string(loaded->path));
    json_object_set_new(saved, "sender", credentials_to_json(&loaded->sender));
    if (!loaded->draft)
        loaded_policy_write_draft(loaded);
    char *draft = loaded->draft;

    loaded->draft = NULL;
    return state_draft_commit(draft, path, saved, error);
}

struct loaded_policy *loaded_policy_load(const json_t *saved, struct fault *fault)
{
    struct credentials sender;
    struct loaded_policy *loaded = NULL;

    if (!credentials_from_json(json_object_get(saved, "sender"), &sender))
        fail_status(fault, 500, "its file is damaged");
    else if (loaded_policy_build(&loaded, saved, &sender, control.config->grants, fault))
        return loaded;
    loaded_policy_release(loaded);
    return NULL;
}

// No grant applies, since an error would quote a file that is granted only for use.
static char *read_as(const struct credentials *reader, const char *path, size_t *size,
                     struct fault *fault)
{
    struct opening opening = {reader, NULL, fault, path, O_RDONLY | O_NOCTTY | O_NONBLOCK, -1};
    struct error cause;

    if (credentials_is_root(reader))
        return file_read(path, LIMIT_POLICY_BYTES, size, &fault->error);
    if (!credentials_run(reader, open_as_sender, &opening, &fault->error))
        return NULL;
    char *text = fd_read(opening.fd, LIMIT_POLICY_BYTES, size, &cause);

    if (!text)
        fail(&fault->error, "%s: %s", path, cause.text);
    close(opening.fd);
    return text;
}

bool loaded_policy_read_file(json_t *request, const struct credentials *reader, struct fault *fault)
{
    struct error *error = &fault->error;
    const char *path = text_of(request, "policy");
    size_t size;

    if (!path)
        return true;
    char *text = read_as(reader, path, &size, fault);
    bool is_text = text && file_text_start(path, text, size, error);
    json_t *string = is_text ? json_stringn(text, size) : NULL;

    if (is_text && !string)
        fail(error, "%s is not UTF-8", path);
    free(text);
    json_object_set(request, "policy_path", json_object_get(request, "policy"));
    return json_object_set_new(request, "policy", string) == 0;
}
