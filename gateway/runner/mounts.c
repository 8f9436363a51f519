// SPDX-License-Identifier: BSD-3-Clause
// Reads /proc/self/mountinfo, and follows bind mounts in both directions.
#include "runner/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/pathname.h"

// File systems that hold the kernel's controls rather than files.
static const char *const control_types[] = {
    "autofs",  "binder", "binfmt_misc", "bpf",        "cgroup",     "cgroup2", "configfs",
    "debugfs", "devpts", "devtmpfs",    "efivarfs",   "fusectl",    "mqueue",  "nfsd",
    "nsfs",    "proc",   "pstore",      "rpc_pipefs", "securityfs", "sysfs",   "tracefs",
};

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

// proc(5): five fields and more, " - ", the type, the source and the options.
static bool add_mount(struct mounts *mounts, char *line)
{
    char *type = strstr(line, " - ");
    char *fields[5];

    if (!type)
        return false;
    *type = '\0';
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    type += 3;
    type[strcspn(type, "\n")] = '\0';
    const char *options = strrchr(type, ' ');

    type[strcspn(type, " ")] = '\0';
    strings_add(&mounts->types, ",%s,%s,", type, options ? options + 1 : "");
    strings_add(&mounts->points, "%s", unescape(fields[4]));
    strings_add(&mounts->origins, "/%s%s", fields[2],
                strcmp(fields[3], "/") ? unescape(fields[3]) : "");
    for (size_t i = 0; i < COUNT_OF(control_types); i++)
        if (strcmp(type, control_types[i]) == 0)
            strings_add(&mounts->controls, "%s", fields[4]);
    return true;
}

// A mount that was passed over could be a second way to a secret.
bool mounts_read(struct mounts *mounts, struct error *error)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    size_t room = 0;
    bool ok = true;

    if (!table)
        return fail_errno(error, "cannot read /proc/self/mountinfo");
    for (size_t number = 1; ok && getline(&line, &room, table) > 0; number++)
        ok = add_mount(mounts, line) ||
             fail(error, "line %zu of /proc/self/mountinfo is not a mount", number);
    if (!ok)
        mounts_clear(mounts);
    free(line);
    fclose(table);
    return ok;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return lstat(a, &first) == 0 && lstat(b, &second) == 0 && file_is_same(&first, &second);
}

void mounts_clear(struct mounts *mounts)
{
    strings_clear(&mounts->points);
    strings_clear(&mounts->origins);
    strings_clear(&mounts->types);
    strings_clear(&mounts->controls);
}

// With `parts`, also the mounts that show only something inside it.
static void add_aliases(const struct mounts *mounts, const char *path, bool parts,
                        struct strings *out)
{
    char *const *points = mounts->points.items;
    char *const *origins = mounts->origins.items;

    for (size_t i = 0; i < mounts->points.count; i++) {
        if (!path_within(path, points[i]))
            continue;
        const char *rest = path + strlen(points[i]);
        char *origin = *rest ? path_join(origins[i], rest) : must_strdup(origins[i]);

        for (size_t j = 0; j < mounts->points.count; j++) {
            bool whole = path_within(origin, origins[j]);

            if (j == i || !(whole || (parts && path_within(origins[j], origin))))
                continue;
            const char *below = whole ? origin + strlen(origins[j]) : origins[j] + strlen(origin);
            char *here = must_format("%s%s", path, whole ? "" : below);
            char *there = whole && *below ? path_join(points[j], below) : must_strdup(points[j]);

            if (same_file(here, there))
                strings_add(out, "%s", there);
            free(here);
            free(there);
        }
        free(origin);
    }
}

void mounts_add_aliases(const struct mounts *mounts, const char *path, struct strings *out)
{
    add_aliases(mounts, path, false, out);
}

// A file with a second name is listed by itself, so that the caller can look for the other.
static void add_linked_entries(const char *path, struct strings *out)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;

        if (fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !(S_ISLNK(info.st_mode) || (S_ISREG(info.st_mode) && info.st_nlink > 1)))
            continue;
        char *name = path_join(path, entry->d_name);
        char *real = realpath(name, NULL);

        if (real && stat(real, &info) == 0 && !S_ISCHR(info.st_mode))
            strings_add(out, "%s", real);
        free(real);
        free(name);
    }
    closedir(folder);
}

void mounts_add_parts(const struct mounts *mounts, const char *folder, struct strings *out)
{
    struct strings parts = {0};
    char *real = realpath(folder, NULL);

    if (!real)
        return;
    strings_add(&parts, "%s", real);
    add_linked_entries(real, &parts);
    for (size_t i = 0; i < mounts->points.count; i++)
        if (path_within(mounts->points.items[i], real))
            strings_add(&parts, "%s", mounts->points.items[i]);
    for (size_t i = 0; i < parts.count; i++) {
        strings_add(out, "%s", parts.items[i]);
        add_aliases(mounts, parts.items[i], true, out);
    }
    strings_clear(&parts);
    free(real);
}
