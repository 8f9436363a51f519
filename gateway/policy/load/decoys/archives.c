// SPDX-License-Identifier: BSD-3-Clause
// `archives`: WARC files that the honeynet serves. They are only opened here, and the indexer reads
// them. The settings are "file" and "ignore_bodies".
#include <sys/stat.h>

#include "base/json.h"
#include "policy/load/decoys/key.h"

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    struct conf *conf = &loader->conf;
    const char *alone = config_setting_get_string(group);
    bool ignore_bodies = false;

    if (!load_setting_path(loader, group, "file", PRIVILEGE_FILE, settings) ||
        !conf_bool(conf, group, "ignore_bodies", &ignore_bodies))
        return false;
    if (alone && *alone && json_object_set_new(settings, "file", json_string(alone)) == 0)
        load_privilege(loader, group, PRIVILEGE_FILE, alone);
    if (!text_of(settings, "file"))
        return conf_fail(conf, group, "an archive needs a 'file'");
    // An archive is not trusted, so what it holds must not decide a verdict or an alarm.
    if (entry->target_count == 0 && (entry->expected || conf_member(group, "ports")))
        return conf_fail(conf, group,
                         "with 'expected' or 'ports', an archive needs 'hosts'; without "
                         "them, `sallyport check` lists those that it has");
    if (entry->target_count == 0 && loader->policy->decoys.has_scenario)
        load_warning(loader, group,
                     "only the hosts in 'exist' reach this archive; give it 'hosts'");
    json_object_set_new(settings, "ignore_bodies", json_boolean(ignore_bodies));
    return true;
}

static bool read_files(struct asset_reader *reader, json_t *settings)
{
    const char *name = text_of(settings, "file");
    int fd = asset_open(reader, name, 0);
    struct stat status;

    if (fd < 0)
        return false;
    reader->archives->fds[reader->archives->count++] = fd;
    return (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) ||
           asset_refuse(reader, name, "not a regular file");
}

const struct decoy_key archives_key = {
    .name = "archives",
    .keys = (const char *const[]){"file", "hosts", "addresses", "ports", "expected",
                                  "ignore_bodies", NULL},
    .most = LIMIT_ARCHIVES,
    .protocols = PROTOCOL_TCP,
    .is_web = true,
    .finds_hosts = true,
    .load = load,
    .read = read_files,
};
