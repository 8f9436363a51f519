// SPDX-License-Identifier: BSD-3-Clause
// Reads the operator's configuration file into JSON.
#include "control/config.h"

#include <grp.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/os/file.h"
#include "base/os/netns.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "control/config_keys.h"
#include "control/resolv_conf.h"
#include "policy/load/conf_text.h"
#include "policy/site.h"

struct reader {
    struct conf conf;
    const char *folder;
};

static json_t *read_group(struct reader *reader, const config_setting_t *group,
                          const struct schema *schema);

static json_t *read_labels(struct conf *conf, const config_setting_t *setting)
{
    json_t *labels = json_object();

    for (size_t i = 0; i < conf_count(setting); i++) {
        if (!json_set_pair(labels, config_setting_get_string(conf_item(setting, i)))) {
            conf_fail(conf, setting, "each label must be \"KEY=VALUE\"");
            json_decref(labels);
            return NULL;
        }
    }
    return labels;
}

static json_t *read_scalar(const struct reader *reader, const config_setting_t *setting,
                           const struct schema *row)
{
    const char *text = config_setting_get_string(setting);

    if (text && row->kind == SCHEMA_PATH && text[0] && text[0] != '/')
        return json_sprintf("%s/%s", reader->folder, text);
    if (text)
        return json_string(text);
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL)
        return json_boolean(config_setting_get_bool(setting));
    if (config_setting_type(setting) == CONFIG_TYPE_INT ||
        config_setting_type(setting) == CONFIG_TYPE_INT64)
        return json_integer(config_setting_get_int64(setting));
    return json_null();
}

// NOLINTBEGIN(misc-no-recursion): as deep as the tables, whatever the input
static json_t *read_value(struct reader *reader, const config_setting_t *setting,
                          const struct schema *row)
{
    struct error error;

    if (row->kind == SCHEMA_GROUP)
        return read_group(reader, setting, row->members);
    json_t *value = row->kind == SCHEMA_LABELS ? read_labels(&reader->conf, setting)
                                               : read_scalar(reader, setting, row);

    if ((!value && row->kind == SCHEMA_LABELS) || schema_check_value(value, row, &error))
        return value;
    bool quoted = json_is_string(value) && (row->kind == SCHEMA_NUMBER || row->kind == SCHEMA_FLAG);

    conf_fail(&reader->conf, setting, "%s%s", error.text, quoted ? ", without quotes" : "");
    json_decref(value);
    return NULL;
}

static json_t *read_items(struct reader *reader, const config_setting_t *setting,
                          const struct schema *row)
{
    json_t *items = json_array();

    for (size_t i = 0; i < conf_count(setting); i++) {
        if (json_array_append_new(items, read_value(reader, conf_item(setting, i), row)) != 0) {
            json_decref(items);
            return NULL;
        }
    }
    return items;
}

static json_t *read_group(struct reader *reader, const config_setting_t *group,
                          const struct schema *schema)
{
    const char *keys[64] = {0};
    json_t *object = json_object();

    for (size_t i = 0; schema[i].key; i++)
        keys[i] = schema[i].key;
    bool good = conf_keys(&reader->conf, group, keys);

    for (const struct schema *row = schema; good && row->key; row++) {
        const config_setting_t *member = conf_member(group, row->key);

        if (member)
            good = json_object_set_new(object, row->key,
                                       row->many ? read_items(reader, member, row)
                                                 : read_value(reader, member, row)) == 0;
        else if (row->required)
            good = conf_fail(&reader->conf, group, "'%s' is missing", row->key);
    }
    if (good)
        return object;
    json_decref(object);
    return NULL;
}
// NOLINTEND(misc-no-recursion)

static bool has(const config_setting_t *group, const char *key)
{
    return conf_member(group, key) != NULL;
}

static bool check_ports(struct conf *conf)
{
    const config_setting_t *uplink = conf_member(conf_root(conf), "uplink");
    const config_setting_t *inside = conf_member(conf_root(conf), "inside");
    const config_setting_t *sandboxes = conf_member(inside, "sandboxes");
    const config_setting_t *ports[] = {uplink, inside};
    bool trusted = false;

    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        if (ports[i] && has(ports[i], "interface") == has(ports[i], "device"))
            return conf_fail(conf, ports[i], "a link needs either 'interface' or 'device'");
    }
    if (uplink && (has(uplink, "ipv4") != has(uplink, "gateway4") ||
                   has(uplink, "ipv6") != has(uplink, "gateway6") ||
                   !(has(uplink, "ipv4") || has(uplink, "ipv6"))))
        return conf_fail(
            conf, uplink,
            "the uplink needs 'ipv4' with 'gateway4', 'ipv6' with 'gateway6', or both");
    conf_bool(conf, inside, "trusted_source", &trusted);
    for (size_t i = 0; i < conf_count(sandboxes); i++) {
        const config_setting_t *sandbox = conf_item(sandboxes, i);

        if (has(sandbox, "vlan") == has(sandbox, "prefixes"))
            return conf_fail(conf, sandbox, "a sandbox needs either 'vlan' or 'prefixes'");
        if (has(sandbox, "prefixes") && !trusted)
            return conf_fail(conf, sandbox,
                             "'prefixes' needs trusted_source = true, and a switch that stops "
                             "spoofing");
    }
    return true;
}

static bool check_users(struct conf *conf)
{
    const config_setting_t *users = conf_member(conf_member(conf_root(conf), "remote"), "users");
    json_t *seen = json_object();
    bool good = true;

    for (size_t i = 0; good && i < conf_count(users); i++) {
        const config_setting_t *user = conf_item(users, i);
        const char *name = config_setting_get_string(conf_member(user, "name"));
        const char *role = config_setting_get_string(conf_member(user, "role"));

        if (json_object_get(seen, name))
            good = conf_fail(conf, user, "'%s' is listed twice; a user has one role", name);
        else if ((has(user, "vlans") || has(user, "prefixes")) &&
                 access_parse(role) != ACCESS_HARNESS)
            good = conf_fail(conf, user, "only a harness has 'vlans' or 'prefixes'");
        json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    return good;
}

static bool find_group(struct conf *conf, struct config *config, const char *name)
{
    const struct group *entry = name ? getgrnam(name) : NULL;
    uint64_t number = 0;

    config->has_group = entry || (name && number_parse(name, UINT32_MAX - 1, &number));
    config->group = entry ? entry->gr_gid : (gid_t)number;
    return !name || config->has_group ||
           conf_fail(conf, conf_member(conf_root(conf), "group"),
                     "there is no group '%s'; make it with groupadd", name);
}

static bool read_file(struct config *config, const char *path, struct error *error)
{
    size_t size;
    char *text = file_read(path, LIMIT_POLICY_BYTES, &size, error);

    if (!text)
        return false;
    char *folder = path_folder(path);
    struct reader reader = {.folder = folder};
    json_t *given = conf_open(&reader.conf, text, size, path, error)
                        ? read_group(&reader, conf_root(&reader.conf), config_schema)
                        : NULL;
    bool good = given && check_ports(&reader.conf) && check_users(&reader.conf) &&
                find_group(&reader.conf, config, text_of(given, "group"));

    json_object_update_recursive(config->all, given);
    json_decref(given);
    conf_close(&reader.conf);
    free(folder);
    free(text);
    return good;
}

static bool make_site(struct config *config, const char *path, struct error *error)
{
    static const char *const keys[] = {"pool_ipv4",          "pool_ipv6",         "ipv6",
                                       "metadata_addresses", "corporate_subnets", "search_domains"};
    struct error cause;

    config->site = json_object();
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set(config->site, keys[i], json_object_get(config->all, keys[i]));
    struct site *site = site_from_json(config->site, &cause);
    bool good = site || fail(error, "%s: %s", path ? path : "the host's resolver file", cause.text);

    site_free(site);
    return good;
}

// The fast path keeps the last quarter of its flows for sandboxes that have fewer than 16, so this
// is enough for each to be sure of those.
static void choose_max_flows(json_t *all)
{
    if (!json_object_get(all, "max_flows"))
        json_set_number(all, "max_flows", size_max(262144, 64 * number_of(all, "max_sandboxes")));
}

struct config *config_load(const char *path, struct error *error)
{
    struct config *config = must_alloc(sizeof(*config));

    config->all = json_loads(config_defaults, 0, NULL);
    if (path && !read_file(config, path, error)) {
        config_free(config);
        return NULL;
    }
    choose_max_flows(config->all);
    config->from_host = resolv_conf_fill(config->all);
    if (!kernel_has_ipv6())
        json_object_set_new(config->all, "ipv6", json_false());
    config->link = json_object_get(config->all, "link");
    config->limits = json_object_get(config->all, "limits");
    config->uplink = json_object_get(config->all, "uplink");
    config->inside = json_object_get(config->all, "inside");
    config->remote = json_object_get(config->all, "remote");
    config->grants = json_object_get(config->all, "grants");
    config->log = json_object_get(config->all, "log");
    if (make_site(config, path, error))
        return config;
    config_free(config);
    return NULL;
}

const char *config_trust_file(const struct config *config)
{
    const char *given = text_of(config->all, "trust_file");
    const char *usual = X509_get_default_cert_file();

    if (!given)
        given = getenv(X509_get_default_cert_file_env());
    if (given && *given)
        return given;
    return access(usual, F_OK) == 0 ? usual : NULL;
}

const json_t *config_user(const struct config *config, const char *name)
{
    const json_t *users = json_object_get(config->remote, "users");

    for (size_t i = 0; i < json_array_size(users); i++) {
        if (strcmp(text_of(json_array_get(users, i), "name"), name) == 0)
            return json_array_get(users, i);
    }
    return NULL;
}

enum access config_access(const struct config *config, const char *name)
{
    const json_t *user = config_user(config, name);

    return user ? access_parse(text_of(user, "role")) : ACCESS_NONE;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    json_decref(config->all);
    json_decref(config->from_host);
    json_decref(config->site);
    free(config);
}
