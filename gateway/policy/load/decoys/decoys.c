// SPDX-License-Identifier: BSD-3-Clause
// Reads `decoys` from an operator's policy, and what the entries of all its lists have in common.
#include "policy/load/decoys/decoys.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/name.h"
#include "policy/load/decoys/key.h"
#include "policy/load/secret_file.h"

#define KEY(name) &name##_key,
static const struct decoy_key *const lists[] = {
#include "policy/load/decoys/keys.def"
};
#undef KEY

static bool load_honeytokens(struct loader *loader, const config_setting_t *list)
{
    static const char *const keys[] = {"name", "value", "file", NULL};
    size_t count = conf_count(list);

    if (count > LIMIT_POLICY_HONEYTOKENS)
        return conf_fail(&loader->conf, list, "more than %d honeytokens", LIMIT_POLICY_HONEYTOKENS);

    struct listed_honeytoken *tokens = ARENA_ARRAY(loader->arena, struct listed_honeytoken, count);

    REL_SET(loader->policy->decoys.honeytokens, tokens);
    loader->policy->decoys.honeytoken_count = count;
    for (size_t i = 0; i < count; i++) {
        const config_setting_t *group = conf_item(list, i);
        struct listed_honeytoken *token = &tokens[i];

        token->line = config_setting_source_line(group);
        if (!conf_keys(&loader->conf, group, keys) ||
            !load_text(loader, group, "name", &token->name) ||
            !load_text(loader, group, "value", &token->value) ||
            !load_file_name(loader, group, "file", PRIVILEGE_FILE, &token->file))
            return false;
        if (!token->name.offset || !is_printable(REL(token->name), 1, 63) ||
            !token->value.offset == !token->file.offset)
            return conf_fail(&loader->conf, group,
                             "a honeytoken needs a short ASCII 'name', and a 'value' or a 'file'");
        if (token->value.offset &&
            !is_printable(REL(token->value), HONEYTOKEN_LEAST, HONEYTOKEN_MOST))
            return conf_fail(&loader->conf, group, "a honeytoken is %d to %d printable characters",
                             HONEYTOKEN_LEAST, HONEYTOKEN_MOST);
    }
    return true;
}

// The honeynet looks a host up by its text, and must find one answer.
static bool check_unique_hosts(struct loader *loader, const config_setting_t *group,
                               const struct decoy_entry *host)
{
    for (size_t i = 0; i < host->entry.target_count; i++) {
        const struct target *target = &REL(host->entry.targets)[i];
        const struct index *index = &loader->policy->decoys.index;
        const struct bucket *bucket = index_probe(index, target, index_hash(index, target));
        char text[NAME_SIZE + 3];

        target_format(target, text);
        if (target->kind == TARGET_PREFIX ? target->prefix.bits < 128
                                          : target->kind != TARGET_EXACT)
            return conf_fail(&loader->conf, group, "\"%s\" is not one exact host or address", text);
        for (const struct bucket_item *item = REL(bucket->items); item;
             item = REL_OR_NULL(item->next)) {
            const struct decoy_entry *other =
                CONTAINER_OF(REL(item->entry), struct decoy_entry, entry);

            if (other != host && strcmp(REL(other->key), REL(host->key)) == 0 &&
                (!other->lists_ports || !host->lists_ports ||
                 services_overlap(&other->entry.by_name.service, &host->entry.by_name.service)))
                return conf_fail(&loader->conf, group, "line %u already serves \"%s\"",
                                 other->entry.rule.line, text);
        }
    }
    return true;
}

static bool load_entry(struct loader *loader, const config_setting_t *group,
                       const struct decoy_key *key, struct decoy_entry *decoy)
{
    struct acl_entry *entry = &decoy->entry;

    REL_SET(decoy->key, arena_text(loader->arena, key->name));
    decoy->lists_ports = conf_member(group, "ports") != NULL;
    if (key->is_web)
        load_web_ports(loader, &entry->by_address.service);
    entry->rule.line = config_setting_source_line(group);
    if (((!key->finds_hosts || conf_member(group, "hosts") || conf_member(group, "addresses")) &&
         !load_targets(loader, group, entry)) ||
        !load_service(loader, group, key->protocols, entry) ||
        !conf_bool(&loader->conf, group, "expected", &entry->expected) ||
        !load_into_index(loader, group, &loader->policy->decoys.index, entry))
        return false;
    loader->policy->decoys.has_expected |= entry->expected;

    json_t *settings = json_object();
    bool ok = !key->load || key->load(loader, group, entry, settings);
    char *text = json_dumps(settings, JSON_COMPACT);

    decoy->by_role = entry->by_name.service.range_count == 0 && !key->takes_all_ports;
    decoy->role = key == &roles_key ? (enum host_role)number_of(settings, "role") : HOST_ROLES;
    REL_SET(decoy->settings, arena_text(loader->arena, text));
    free(text);
    json_decref(settings);
    return ok && (!key->is_exclusive || check_unique_hosts(loader, group, decoy));
}

static bool load_lists(struct loader *loader, const config_setting_t *group)
{
    struct decoy_entry *last = NULL;

    for (const struct decoy_key *const *key = lists; key < lists + COUNT_OF(lists); key++) {
        const config_setting_t *list = conf_member(group, (*key)->name);

        if (conf_count(list) > (*key)->most)
            return conf_fail(&loader->conf, list, "'%s' has more than %zu items", (*key)->name,
                             (*key)->most);
        for (size_t i = 0; i < conf_count(list); i++) {
            struct decoy_entry *decoy = arena_alloc(loader->arena, sizeof(*decoy));
            bool is_string = (*key)->finds_hosts && config_setting_get_string(conf_item(list, i));

            if ((!is_string && !conf_keys(&loader->conf, conf_item(list, i), (*key)->keys)) ||
                !load_entry(loader, conf_item(list, i), *key, decoy))
                return false;
            if (last)
                REL_SET(last->next, decoy);
            else
                REL_SET(loader->policy->decoys.entries, decoy);
            last = decoy;
        }
    }
    return true;
}

// Text, or a number, which stands for its digits.
static bool load_seed(struct loader *loader, const config_setting_t *group, relative_text *out)
{
    const config_setting_t *seed = conf_member(group, "seed");
    char digits[24];

    if (!seed || config_setting_type(seed) != CONFIG_TYPE_INT64)
        return load_text(loader, group, "seed", out);
    snprintf(digits, sizeof(digits), "%lld", config_setting_get_int64(seed));
    REL_SET(*out, arena_text(loader->arena, digits));
    return true;
}

bool load_decoys(struct loader *loader)
{
#define KEY(name) #name,
    static const char *const keys[] = {"cloud", "installs", "seed", "honeytokens", "open_ports",
#include "policy/load/decoys/keys.def"
                                       NULL};
#undef KEY
    static const char *const clouds[] = {"aws", "gcp", "azure", NULL};
    static const char *const openings[] = {
        [OPEN_COMMON] = "common", [OPEN_BY_ROLE] = "role", [OPEN_ALL] = "all", NULL};
    struct conf *conf = &loader->conf;
    const config_setting_t *group = conf_member(conf_root(conf), "decoys");
    struct decoys *decoys = &loader->policy->decoys;
    int cloud = 0, open_ports = OPEN_COMMON;

    if ((group && !conf_keys(conf, group, keys)) ||
        !conf_choice(conf, group, "cloud", clouds, &cloud) ||
        !conf_choice(conf, group, "open_ports", openings, &open_ports) ||
        !load_seed(loader, group, &decoys->seed))
        return false;
    decoys->open_ports = (enum open_ports)open_ports;
    if (decoys->seed.offset)
        decoys->host_seed = (uint32_t)host_hash(0, REL(decoys->seed), NULL);
    REL_SET(decoys->cloud, arena_text(loader->arena, clouds[cloud]));
    decoys->has_scenario = conf_member(group, "exist") != NULL;
    return conf_bool(conf, group, "installs", &decoys->installs) &&
           load_honeytokens(loader, conf_member(group, "honeytokens")) && load_lists(loader, group);
}

static void add_ports(json_t *object, const struct service *service)
{
    for (size_t i = 0; i < service->range_count; i++)
        json_array_append_new(
            json_array_member(object, "ports"),
            json_pack("[ii]", REL(service->ranges)[i].first, REL(service->ranges)[i].last));
}

static void add_hosts(json_t *object, const struct acl_entry *entry)
{
    json_t *hosts = json_array_member(object, "hosts");

    for (size_t i = 0; i < entry->target_count; i++) {
        const struct target *target = &REL(entry->targets)[i];
        char text[NAME_SIZE + 3];
        bool is_address = target->kind == TARGET_PREFIX && target->prefix.bits == 128;

        json_array_append_new(hosts,
                              json_string(is_address ? addr_format(&target->prefix.addr, text)
                                                     : target_format(target, text)));
    }
}

json_t *decoy_entry_json(const struct decoy_entry *decoy)
{
    const struct service *service = &decoy->entry.by_name.service;
    json_t *settings = json_loads(REL(decoy->settings), 0, NULL);

    add_hosts(settings, &decoy->entry);
    json_array_member(settings, "ports");
    if (decoy->lists_ports)
        add_ports(settings, service);
    json_set_number(settings, "line", decoy->entry.rule.line);
    return settings;
}

// What the judge makes of an entry, for the honeynet's host_answer().
static json_t *listing_of(const struct decoy_entry *decoy, const json_t *settings)
{
    const struct service *service = &decoy->entry.by_name.service;
    json_t *listing = json_pack("{sO sb sb}", "hosts", json_object_get(settings, "hosts"), "tcp",
                                service->protocols & PROTOCOL_TCP, "by_role", decoy->by_role);

    json_object_set_new(listing, "expected", json_boolean(decoy->entry.expected));
    add_ports(listing, service);
    return listing;
}

// The judge never sees an SSH forward, so the honeynet is told the deny rules that matter to one.
static void add_denials(json_t *document, const struct policy *policy, bool watched, bool quiet)
{
    for (size_t i = 0; i < policy->deny_count; i++) {
        const struct acl_entry *deny = &REL(policy->denies)[i];

        if (deny->rule.watched != watched || deny->rule.quiet != quiet ||
            entry_reads_requests(deny) || !(deny->by_name.service.protocols & PROTOCOL_TCP))
            continue;

        json_t *denial =
            json_pack("{ss sb sb}", "rule", deny->rule.name, "watched", watched, "quiet", quiet);

        add_hosts(denial, deny);
        add_ports(denial, &deny->by_name.service);
        json_array_append_new(json_array_member(document, "denied"), denial);
    }
}

bool read_decoy_entries(struct asset_reader *reader, json_t *document)
{
    const struct decoys *decoys = &reader->policy->decoys;
    const struct decoy_entry *decoy = REL_OR_NULL(decoys->entries);

    // A rule that no alarm names changes an outcome only if it overrides `expected`, or is quiet.
    add_denials(document, reader->policy, true, false);
    if (decoys->has_expected)
        add_denials(document, reader->policy, false, false);
    add_denials(document, reader->policy, false, true);
    json_set_number(document, "host_seed", decoys->host_seed);
    json_set_number(document, "open_ports", decoys->open_ports);
    json_object_set_new(document, "only_listed", json_boolean(decoys->has_scenario));
    for (const struct decoy_key *const *key = lists; key < lists + COUNT_OF(lists); key++) {
        json_t *array = json_array_member(document, (*key)->name);

        for (; decoy && strcmp(REL(decoy->key), (*key)->name) == 0;
             decoy = REL_OR_NULL(decoy->next)) {
            json_t *settings = decoy_entry_json(decoy);

            json_array_append_new(array, settings);
            json_array_append_new(json_array_member(document, "listed"),
                                  listing_of(decoy, settings));
            reader->line = decoy->entry.rule.line;
            if ((*key)->read && !(*key)->read(reader, settings))
                return false;
        }
    }
    return true;
}
