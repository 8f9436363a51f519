// SPDX-License-Identifier: BSD-3-Clause
// Plans what a sandbox sees, from the caller's options and the host's mount table.
#include "sandbox/view.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pathname.h"

enum {
    MAX_LINKS = 40 // as the kernel
};

const char *const view_private_folders[] = {"/tmp", "/var/tmp", "/run", "/root", "/home", NULL};

// File systems that hold the kernel's controls rather than files.
static const char *const control_types[] = {
    "autofs",  "binder", "binfmt_misc", "bpf",        "cgroup",     "cgroup2", "configfs",
    "debugfs", "devpts", "devtmpfs",    "efivarfs",   "fusectl",    "mqueue",  "nfsd",
    "nsfs",    "proc",   "pstore",      "rpc_pipefs", "securityfs", "sysfs",   "tracefs",
};

// Walks a path as the kernel would, and notes every name on the way, links included: whoever can
// replace one of them decides what the path means to the next run.
static void fix_route(struct view *view, const char *path, int links)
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

            fix_route(view, next, links + 1);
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
    fix_route(view, path, 0);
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
    fix_route(view, path, 0);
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

// The mount table writes a space as \040.
static char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

// Fills view->mounts, and for each of them `origins`, with the folder of its file system that it
// shows, as /DEVICE/PATH.
static bool read_mounts(struct view *view, struct strings *origins, struct strings *controls,
                        struct error *error)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    size_t room = 0;

    if (!table)
        return fail_errno(error, "cannot read /proc/self/mountinfo");
    while (getline(&line, &room, table) > 0) {
        char *type = strstr(line, " - ");
        char *rest = line;
        char *fields[5];

        if (!type)
            continue;
        type += 3;
        type[strcspn(type, " ")] = '\0';
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&rest, " ");
        strings_add(&view->mounts, "%s", unescape(fields[4]));
        strings_add(origins, "/%s%s", fields[2], strcmp(fields[3], "/") ? unescape(fields[3]) : "");
        for (size_t i = 0; i < COUNT_OF(control_types); i++)
            if (strcmp(type, control_types[i]) == 0)
                strings_add(controls, "%s", fields[4]);
    }
    free(line);
    fclose(table);
    return true;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return lstat(a, &first) == 0 && lstat(b, &second) == 0 && file_is_same(&first, &second);
}

// A bind mount on the host gives a secret a second path.
static void hide_aliases(struct view *view, const struct strings *origins, const char *secret)
{
    const struct strings *mounts = &view->mounts;

    for (size_t i = 0; i < origins->count; i++) {
        if (!path_within(secret, mounts->items[i]))
            continue;
        char *origin = path_join(origins->items[i], secret + strlen(mounts->items[i]));

        for (size_t j = 0; j < origins->count; j++) {
            if (j == i || !path_within(origin, origins->items[j]))
                continue;
            char *alias = path_join(mounts->items[j], origin + strlen(origins->items[j]));

            if (same_file(alias, secret))
                view_hide(view, alias);
            free(alias);
        }
        free(origin);
    }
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
    struct strings origins = {0};
    struct strings controls = {0};

    if (!read_mounts(view, &origins, &controls, error))
        return false;
    for (size_t i = 0, count = view->secrets.count; i < count; i++)
        hide_aliases(view, &origins, view->secrets.items[i]);
    for (size_t i = 0; i < controls.count; i++)
        strings_add(&view->secrets, "%s", controls.items[i]);
    strings_clear(&origins);
    strings_clear(&controls);
    omit_homes(view);

    for (size_t i = 0; i < view->share_count; i++)
        if (strings_have(&view->secrets, view->shares[i].path))
            return fail(error,
                        "cannot share %s: the command must not see the state folder, the policy, "
                        "its secrets or the log. Run it from another folder",
                        view->shares[i].path);
    if (view->share_count > 0)
        qsort(view->shares, view->share_count, sizeof(*view->shares), compare_shares);
    shares_search(view);
    strings_sort(&view->secrets);
    strings_sort(&view->fixed);
    if (identity->kind == IDENTITY_SHIFTED && view->share_count > 0)
        return idmap_shares(view, identity, error);
    return true;
}

void view_clear(struct view *view)
{
    shares_close(view);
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
    strings_clear(&view->omitted);
    strings_clear(&view->fixed);
    strings_clear(&view->mounts);
    *view = (struct view){0};
}
