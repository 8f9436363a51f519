// SPDX-License-Identifier: BSD-3-Clause
// `sites`: folders that the honeynet serves. "files" goes from a decoded path to a file's place.
#include <fcntl.h>

#include "base/json.h"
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
                          void *files)
{
    json_t *place = asset_copy(reader, name, O_NOFOLLOW);

    return place && (json_object_set_new(files, url_path, place) == 0 ||
                     asset_refuse(reader, name, "the file's name is not UTF-8"));
}

static bool read_files(struct asset_reader *reader, json_t *settings)
{
    const char *folder = text_of(settings, "folder");
    json_t *files = json_object();

    json_object_set_new(settings, "files", files);
    return asset_walk(reader, folder, add_site_file, files);
}

const struct decoy_key sites_key = {
    .name = "sites",
    .keys = (const char *const[]){"hosts", "addresses", "ports", "folder", "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .is_web = true,
    .is_exclusive = true,
    .load = load,
    .read = read_files,
};
