// SPDX-License-Identifier: BSD-3-Clause
// `sites`: folders that the honeynet serves. "files" goes from a decoded path to a file's place.
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "policy/load/decoys/key.h"

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    (void)entry;
    return load_setting_path(loader, group, "folder", PRIVILEGE_FOLDER, settings) &&
           (text_of(settings, "folder") ||
            conf_fail(&loader->conf, group, "a site needs a 'folder'"));
}

static bool add_site_file(struct asset_reader *reader, const char *name, const char *url_path,
                          json_t *files)
{
    json_t *place = asset_copy(reader, name, O_NOFOLLOW);

    return place && (json_object_set_new(files, url_path, place) == 0 ||
                     asset_refuse(reader, name, "the file's name is not UTF-8"));
}

// A link could lead out of the folder, and hand the sandbox a file that nobody meant it to see.
// NOLINTNEXTLINE(misc-no-recursion): LIMIT_POLICY_DEPTH bounds it
static bool add_site_folder(struct asset_reader *reader, const char *name, size_t root_size,
                            unsigned depth, json_t *files)
{
    if (depth > LIMIT_POLICY_DEPTH)
        return asset_refuse(reader, name, "folders nest too deeply");

    int fd = asset_open(reader, name, O_DIRECTORY | (depth > 0 ? O_NOFOLLOW : 0));

    if (fd < 0)
        return false;

    DIR *folder = fdopendir(fd);
    bool ok = true;

    if (!folder) {
        close(fd);
        return asset_refuse(reader, name, "not a folder");
    }
    for (const struct dirent *item; ok && (item = readdir(folder));) {
        struct stat status;

        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;

        char *child = must_format("%s/%s", name, item->d_name);

        if (fstatat(fd, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISLNK(status.st_mode))
            ok = asset_refuse(reader, child, "a site holds plain files and folders, and no links");
        else if (S_ISDIR(status.st_mode))
            ok = add_site_folder(reader, child, root_size, depth + 1, files);
        else
            ok = add_site_file(reader, child, child + root_size, files);
        free(child);
    }
    closedir(folder);
    return ok;
}

static bool read_files(struct asset_reader *reader, json_t *settings)
{
    const char *folder = text_of(settings, "folder");
    json_t *files = json_object();

    json_object_set_new(settings, "files", files);
    return add_site_folder(reader, folder, strlen(folder), 0, files);
}

const struct decoy_key sites_key = {
    .name = "sites",
    .keys = (const char *const[]){"hosts", "addresses", "folder", "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .is_web = true,
    .is_exclusive = true,
    .load = load,
    .read = read_files,
};
