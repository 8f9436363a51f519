// SPDX-License-Identifier: BSD-3-Clause
// `routes`: HTTP replies that the policy spells out. The settings are "methods", "paths", "status",
// "headers" as [NAME, VALUE] pairs, "body" or "file" with its "place", and "needs", which is a
// honeytoken's name or such a pair.
#include <stdlib.h>

#include "base/json.h"
#include "policy/load/decoys/key.h"
#include "proto/honeytoken.h"

static bool load_requests(struct loader *loader, const config_setting_t *group, json_t *settings)
{
    struct request_filter filter = {0};

    if (!load_filter(&loader->conf, loader->arena, group, &filter))
        return false;
    for (size_t i = 0; i < filter.method_count; i++)
        json_array_append_new(json_array_member(settings, "methods"),
                              json_string(REL(REL(filter.methods)[i])));
    for (size_t i = 0; i < filter.path_count; i++) {
        const config_setting_t *path = conf_item(conf_member(group, "paths"), i);

        if (json_array_append_new(json_array_member(settings, "paths"),
                                  json_string(config_setting_get_string(path))) != 0)
            return conf_fail(&loader->conf, path, "this path is not UTF-8");
    }
    return true;
}

// Returns [NAME, VALUE], or NULL.
static json_t *load_header(struct conf *conf, const config_setting_t *at, const char *name,
                           const char *value)
{
    struct http_head trial = {0};
    json_t *pair = NULL;

    if (http_field_kind(name, strlen(name)) >= HTTP_FIELD_HOST)
        conf_fail(conf, at, "the gateway handles the header %s itself; leave it out", name);
    else if (!http_head_add(&trial, name, value) || !(pair = json_pack("[ss]", name, value)))
        conf_fail(conf, at, "a header's name is one word, and its value one line of UTF-8");
    http_head_clear(&trial);
    return pair;
}

static bool load_headers(struct conf *conf, const config_setting_t *group, json_t *settings)
{
    const config_setting_t *list = conf_member(group, "headers");

    if (conf_count(list) > LIMIT_RULE_ITEMS)
        return conf_fail(conf, list, "'headers' has more than %d items", LIMIT_RULE_ITEMS);
    for (size_t i = 0; i < conf_count(list); i++) {
        const char *line = config_setting_get_string(conf_item(list, i));
        const char *colon = line ? strchr(line, ':') : NULL;

        if (!colon)
            return conf_fail(conf, conf_item(list, i), "write headers = [\"Name: value\"];");

        char *name = must_format("%.*s", (int)(colon - line), line);
        json_t *pair =
            load_header(conf, conf_item(list, i), name, colon + 1 + strspn(colon + 1, " \t"));

        free(name);
        if (json_array_append_new(json_array_member(settings, "headers"), pair) != 0)
            return false;
    }
    return true;
}

static bool names_honeytoken(const struct decoys *decoys, const char *name)
{
    for (size_t i = 0; i < decoys->honeytoken_count; i++)
        if (strcmp(REL(REL(decoys->honeytokens)[i].name), name) == 0)
            return true;
    return honeytoken_is_derived(name);
}

static bool load_needs(struct loader *loader, const config_setting_t *needs, json_t *settings)
{
    static const char *const keys[] = {"header", "value", NULL};
    struct conf *conf = &loader->conf;
    const char *token = config_setting_get_string(needs), *header = NULL, *value = NULL;

    // The text is not quoted, since it may be a credential in the place of its name.
    if (token && !names_honeytoken(&loader->policy->decoys, token))
        return conf_fail(conf, needs,
                         "'needs' names no honeytoken; give the name of one in 'honeytokens', "
                         "or write needs = { header = \"X-Api-Key\"; value = \"...\"; };");
    if (token)
        return json_object_set_new(settings, "needs", json_string(token)) == 0;
    if (!conf_keys(conf, needs, keys) || !conf_string(conf, needs, "header", &header) ||
        !conf_string(conf, needs, "value", &value))
        return false;
    if (!header || !value || !*value)
        return conf_fail(conf, needs, "'needs' takes a 'header' and its 'value'");
    return json_object_set_new(settings, "needs", load_header(conf, needs, header, value)) == 0;
}

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    struct conf *conf = &loader->conf;
    const config_setting_t *needs = conf_member(group, "needs");
    const char *body = NULL;
    uint64_t status = 200;

    (void)entry;
    if (!load_requests(loader, group, settings) || !load_headers(conf, group, settings) ||
        (needs && !load_needs(loader, needs, settings)) ||
        !conf_number(conf, group, "status", 200, 599, &status) ||
        !conf_string(conf, group, "body", &body) ||
        !load_setting_path(loader, group, "file", PRIVILEGE_FILE, settings))
        return false;
    if (body && text_of(settings, "file"))
        return conf_fail(conf, group, "a route has a 'body' or a 'file', not both");
    if (((body && *body) || text_of(settings, "file")) && !http_status_has_body((unsigned)status))
        return conf_fail(conf, group, "a reply with status %u has no body", (unsigned)status);
    json_set_number(settings, "status", status);
    return !body || json_object_set_new(settings, "body", json_string(body)) == 0 ||
           conf_fail(conf, conf_member(group, "body"), "'body' is not UTF-8; use 'file'");
}

static bool read_files(struct asset_reader *reader, json_t *settings)
{
    const char *file = text_of(settings, "file");

    return !file || json_object_set_new(settings, "place", asset_copy(reader, file, 0)) == 0;
}

const struct decoy_key routes_key = {
    .name = "routes",
    .keys = (const char *const[]){"hosts", "addresses", "ports", "expected", "methods", "paths",
                                  "needs", "status", "headers", "body", "file", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .is_web = true,
    .load = load,
    .read = read_files,
};
