// SPDX-License-Identifier: BSD-3-Clause
// Plans what a sandbox sees, from the caller's options and the host's mount table.
#include "runner/view.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/pathname.h"
#include "runner/mounts.h"

enum {
    MAX_LINKS = 40 // as the kernel
};

const char *const view_private_folders[] = {"/tmp", "/var/tmp", "/run", "/root", "/home", NULL};

// Walks a path as the kernel would, and notes every name on the way, links included: whoever can
// replace one of them decides what the path means to the next run.
static void protect_path(struct view *view, const char *path, int links)
{
    char *names = must_strdup(path);
    char *folder = realpath(path[0] == '/' ? "/" : ".", NULL);
    char *rest = names;

    for (char *name; folder && (name = strsep(&rest, "/"));) {
        char *step = path_join(folder, name);
        char target[PATH_MAX];
        ssize_t length = readlink(step, target, sizeof(target) - 1);

        if (*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            strings_add(&view->fixed, "%s", step);
        if (length > 0 && links < MAX_LINKS) {
            target[length] = '\0';
            char *next = path_join(target[0] == '/' ? "/" : folder, target);

            protect_path(view, next, links + 1);
            free(next);
        }
        free(folder);
        folder = realpath(step, NULL);
        free(step);
    }
    free(folder);
    free(names);
}

bool view_share(struct view *view, const char *path, bool writable, struct error *error)
{
    char real[PATH_MAX];
    struct stat info;

    if (!realpath(path, real) || stat(real, &info) != 0)
        return fail_errno(error, "cannot share %s", path);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return fail(error, "cannot share %s: it is neither a folder nor a plain file", path);
    if (strcmp(real, "/") == 0 || path_within(real, "/proc") || path_within(real, "/sys") ||
        (path_within(real, "/dev") && !path_within(real, "/dev/shm")))
        return fail(error, "cannot share %s: it would give the command control of the host", real);
    protect_path(view, path, 0);
    for (size_t i = 0; i < view->share_count; i++) {
        if (strcmp(view->shares[i].path, real) == 0) {
            view->shares[i].writable = writable;
            return true;
        }
    }
    view->shares = must_resize(view->shares, view->share_count + 1, sizeof(*view->shares));
    view->shares[view->share_count++] = (struct share){must_strdup(real), writable, -1};
    return true;
}

bool view_share_directory(struct view *view, struct error *error)
{
    view->directory = realpath(".", NULL);
    if (!view->directory)
        return fail_errno(error, "cannot find the working directory");
    return strcmp(view->directory, "/") == 0 || view_share(view, view->directory, true, error);
}

void view_hide(struct view *view, const char *path)
{
    char real[PATH_MAX];
    struct stat info;

    if (!path || !realpath(path, real) || stat(real, &info) != 0 || S_ISCHR(info.st_mode))
        return;
    strings_add(&view->secrets, "%s", real);
    protect_path(view, path, 0);
}

void view_hide_state(struct view *view, const char *folder)
{
    view_hide(view, folder);
    strings_add(&view->state_folders, "%s", folder);
}

void view_omit(struct view *view, const char *path)
{
    char real[PATH_MAX];

    if (path && realpath(path, real) && strcmp(real, "/") != 0)
        strings_add(&view->omitted, "%s", real);
}

static bool is_writable(const struct view *view, const char *path)
{
    char real[PATH_MAX];

    for (size_t i = 0; i < view->share_count; i++)
        if (view->shares[i].writable && realpath(path, real) &&
            path_within(real, view->shares[i].path))
            return true;
    return false;
}

void view_reserve(const struct view *view, const char *path)
{
    char *step = must_format("%s/", path);
    bool parent_writable = false;

    for (char *slash = step; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (parent_writable)
            (void)mkdir(step, 0700); // it may exist
        parent_writable = is_writable(view, step);
        *slash = '/';
    }
    free(step);
}

void view_add_file(struct view *view, const char *path, const void *bytes, size_t size)
{
    view->files = must_resize(view->files, view->file_count + 1, sizeof(*view->files));
    view->files[view->file_count++] =
        (struct view_file){must_strdup(path), memcpy(must_alloc(size + 1), bytes, size), size};
}

// A bind mount on the host gives a secret a second path.
static bool hide_all_paths(struct view *view, struct strings *state_parts, struct error *error)
{
    struct mounts mounts = {0};
    struct strings aliases = {0};

    if (!mounts_read(&mounts, error))
        return false;
    for (size_t i = 0; i < view->secrets.count; i++)
        mounts_add_aliases(&mounts, view->secrets.items[i], &aliases);
    for (size_t i = 0; i < view->state_folders.count; i++)
        mounts_add_parts(&mounts, view->state_folders.items[i], state_parts);
    for (size_t i = 0; i < aliases.count; i++)
        view_hide(view, aliases.items[i]);
    for (size_t i = 0; i < state_parts->count; i++)
        view_hide(view, state_parts->items[i]);
    for (size_t i = 0; i < mounts.controls.count; i++)
        strings_add(&view->secrets, "%s", mounts.controls.items[i]);
    view->mounts = mounts.points;
    mounts.points = (struct strings){0};
    mounts_clear(&mounts);
    strings_clear(&aliases);
    return true;
}

static bool check_shares(const struct view *view, const struct strings *state_parts,
                         struct error *error)
{
    for (size_t i = 0; i < view->share_count; i++) {
        const char *path = view->shares[i].path;

        if (strings_have(&view->secrets, path) || path_within_any(path, state_parts))
            return fail(error,
                        "cannot share %s: the command must not see the state folder, the policy, "
                        "its secrets or the log. Run it from another folder",
                        path);
    }
    return true;
}

static void omit_homes(struct view *view)
{
    const char *home = getenv("HOME");
    struct stat info;

    // Service accounts have homes such as /usr/sbin, which are not theirs.
    if (home && stat(home, &info) == 0 && info.st_uid == geteuid() && !path_within(home, "/usr"))
        view_omit(view, home);
    // Where /home is a link, this leaves out the folder behind it.
    view_omit(view, "/home");
    view_omit(view, "/root");
}

static int compare_shares(const void *a, const void *b)
{
    return strcmp(((const struct share *)a)->path, ((const struct share *)b)->path);
}

static bool idmap_shares(struct view *view, struct identity *identity, struct error *error)
{
    int userns = identity_namespace(identity, error);

    if (userns < 0)
        return false;
    if (!shares_open(view, userns, error)) {
        shares_close(view);
        identity->kind = IDENTITY_UNSHIFTED;
    }
    close(userns);
    return true;
}

bool view_finish(struct view *view, struct identity *identity, struct error *error)
{
    struct strings state_parts = {0};
    bool ok = hide_all_paths(view, &state_parts, error) && check_shares(view, &state_parts, error);

    strings_clear(&state_parts);
    if (!ok)
        return false;
    omit_homes(view);
    // Root's files have no owner in a sandbox, and ssh stops at an included file that is not
    // root's.
    view_omit(view, "/etc/ssh/ssh_config.d");
    if (view->share_count > 0)
        qsort(view->shares, view->share_count, sizeof(*view->shares), compare_shares);
    shares_search(view);
    strings_sort(&view->secrets);
    strings_sort(&view->fixed);
    if (identity->kind == IDENTITY_SHIFTED && view->share_count > 0 &&
        !idmap_shares(view, identity, error))
        return false;
    return !view->writable || writable_root_make(view, identity, error);
}

void view_clear(struct view *view)
{
    shares_close(view);
    if (view->writable_root > 0)
        close(view->writable_root);
    for (size_t i = 0; i < view->share_count; i++)
        free(view->shares[i].path);
    for (size_t i = 0; i < view->file_count; i++) {
        free(view->files[i].path);
        free(view->files[i].bytes);
    }
    free(view->shares);
    free(view->files);
    free(view->directory);
    strings_clear(&view->secrets);
    strings_clear(&view->state_folders);
    strings_clear(&view->omitted);
    strings_clear(&view->only);
    strings_clear(&view->fixed);
    strings_clear(&view->mounts);
    *view = (struct view){0};
}
