// SPDX-License-Identifier: BSD-3-Clause
// `servers`: real programs, one for each sandbox. The settings have "name", "hostname",
// "isolation", "command", "daemon", "logins" and perhaps "guest". "setup" is the place of the
// server's setup (base/ipc/server_wire.h) in the honeynet's file, and "digest" its SHA-256.
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/ipc/server_wire.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/load/decoys/key.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

static bool is_word(const char *text, const char *alphabet, size_t most)
{
    return *text && strlen(text) <= most && !text[strspn(text, alphabet)];
}

static bool is_taken(const struct loader *loader, const char *name)
{
    bool taken = false;

    for (const struct decoy_entry *other = REL_OR_NULL(loader->policy->decoys.entries);
         other && !taken; other = REL_OR_NULL(other->next)) {
        json_t *settings = strcmp(REL(other->key), "servers") == 0
                               ? json_loads(REL(other->settings), 0, NULL)
                               : NULL;

        taken = settings && strcmp(text_of(settings, "name"), name) == 0;
        json_decref(settings);
    }
    return taken;
}

static bool load_name(struct loader *loader, const config_setting_t *group,
                      const struct acl_entry *entry, json_t *settings)
{
    const struct target *first = REL(entry->targets);
    char host[ADDR_TEXT_SIZE];
    const char *name =
        first->kind == TARGET_PREFIX ? addr_format(&first->prefix.addr, host) : REL(first->name);

    if (!conf_string(&loader->conf, group, "name", &name))
        return false;
    if (!is_word(name, LOWER_AND_DIGITS ".-_:", RULE_NAME_SIZE - 1))
        return conf_fail(&loader->conf, group,
                         "a server's 'name' is up to %d small letters, digits, '.', '-' and '_'",
                         RULE_NAME_SIZE - 1);
    if (is_taken(loader, name))
        return conf_fail(&loader->conf, group, "two servers are named \"%s\"; give one a 'name'",
                         name);
    json_object_set_new(settings, "name", json_string(name));
    json_object_set_new(settings, "hostname",
                        name == host ? json_string("server")
                                     : json_stringn(name, strcspn(name, ".")));
    return true;
}

static bool load_command(struct loader *loader, const config_setting_t *group, json_t *settings)
{
    json_t *words = json_array_member(settings, "command");
    const config_setting_t *list = NULL;
    const char *word;
    bool daemon = false;

    if (!conf_bool(&loader->conf, group, "daemon", &daemon) ||
        !load_list(&loader->conf, group, "command", LIMIT_RULE_ITEMS, &list) ||
        !load_setting_path(loader, group, "folder", PRIVILEGE_FOLDER, settings))
        return false;
    json_object_set_new(settings, "daemon", json_boolean(daemon));
    for (size_t i = 0; i < conf_count(list); i++) {
        if (!conf_as_string(&loader->conf, conf_item(list, i), &word))
            return false;
        if (json_array_append_new(words, json_string(word)) != 0)
            return conf_fail(&loader->conf, list, "the command is not UTF-8");
    }
    word = json_string_value(json_array_get(words, 0));
    if (word && (!*word || (json_array_size(words) == 1 && strchr(word, ' '))))
        return conf_fail(&loader->conf, list,
                         "no shell reads 'command'; give its words as a list, such as "
                         "[\"python3\", \"app.py\"]");
    // With no folder, a program such as "./start-db" is the one file beside the policy.
    if (word && word[0] != '/' && strchr(word, '/') && !text_of(settings, "folder")) {
        load_privilege(loader, list, PRIVILEGE_FILE, word);
        json_object_set_new(settings, "program", json_string(word));
        json_array_set_new(words, 0, json_sprintf(".%s", strrchr(word, '/')));
    }
    return true;
}

static bool has_honeytoken(const struct decoys *decoys, const char *name)
{
    for (size_t i = 0; i < decoys->honeytoken_count; i++)
        if (strcmp(REL(REL(decoys->honeytokens)[i].name), name) == 0)
            return true;
    return false;
}

static bool load_logins(struct loader *loader, const config_setting_t *group, json_t *settings)
{
    static const char *const keys[] = {"user", "needs", NULL};
    struct conf *conf = &loader->conf;
    json_t *logins = json_array_member(settings, "logins");
    const config_setting_t *list = NULL;

    if (!load_list(conf, group, "logins", LIMIT_RULE_ITEMS, &list))
        return false;
    for (size_t i = 0; i < conf_count(list); i++) {
        const config_setting_t *login = conf_item(list, i);
        const char *user = "", *needs = NULL;

        if (!conf_keys(conf, login, keys) || !conf_string(conf, login, "user", &user) ||
            !conf_string(conf, login, "needs", &needs))
            return false;
        if (!is_word(user, LOWER_AND_DIGITS ".-_", 32))
            return conf_fail(conf, login, "a login needs a 'user', such as \"deploy\"");
        if (needs && !has_honeytoken(&loader->policy->decoys, needs))
            return conf_fail(conf, login, "'needs' must name one of the policy's honeytokens");
        json_array_append_new(logins, json_pack("{ss ss*}", "user", user, "needs", needs));
    }
    return true;
}

static bool check_ports(struct loader *loader, const config_setting_t *group,
                        const struct service *service)
{
    bool has_ssh = false, has_other = false;

    if (!conf_member(group, "ports"))
        return conf_fail(&loader->conf, group, "a server needs 'ports'");
    for (size_t i = 0; i < service->range_count; i++) {
        const struct port_range *range = &REL(service->ranges)[i];

        if (range->first != range->last || range->first == 53)
            return conf_fail(&loader->conf, group, "a server takes single ports, and not 53");
        *(range->first == SERVER_SSH_PORT ? &has_ssh : &has_other) = true;
    }
    if (has_other && !conf_member(group, "command"))
        return conf_fail(&loader->conf, group, "a server needs a 'command' for any port but 22");
    return has_ssh || !conf_member(group, "logins") ||
           conf_fail(&loader->conf, group, "'logins' is for SSH, so 'ports' must have 22");
}

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    static const char *const isolations[] = {"run", "vm", NULL};
    int isolation = -1;

    if (!conf_choice(&loader->conf, group, "isolation", isolations, &isolation))
        return false;
    if (isolation < 0)
        return conf_fail(&loader->conf, group, "a server needs 'isolation': \"run\" or \"vm\"");
    if (isolation == 0 && conf_member(group, "guest"))
        return conf_fail(&loader->conf, group, "'guest' needs isolation = \"vm\"");
    json_object_set_new(settings, "isolation", json_string(isolations[isolation]));
    load_privilege(loader, group, PRIVILEGE_SERVER, isolations[isolation]);
    return check_ports(loader, group, &entry->by_name.service) &&
           load_name(loader, group, entry, settings) &&
           load_setting_text(loader, group, "guest", settings) &&
           load_command(loader, group, settings) && load_logins(loader, group, settings);
}

static bool pack_file(struct asset_reader *reader, const char *name, const char *path, void *setup)
{
    size_t size;
    char *bytes = asset_read(reader, name, O_NOFOLLOW, LIMIT_ASSET_BYTES, &size);

    if (!bytes)
        return false;
    // The kernel would find no interpreter for either.
    const char *flaw = strncmp(bytes, "#!", 2) == 0 && bytes[strcspn(bytes, "\r\n")] == '\r'
                           ? "the script has Windows line endings; use LF"
                       : strncmp(bytes, "\xef\xbb\xbf#!", 5) == 0
                           ? "the script begins with a byte order mark; save it without one"
                           : NULL;

    fprintf(setup, "%s%c%zu%c", path, 0, size, 0);
    fwrite(bytes, 1, size, setup);
    free(bytes);
    return !flaw || asset_refuse(reader, name, flaw);
}

static void pack_command(const json_t *settings, FILE *setup)
{
    const json_t *ports = json_object_get(settings, "ports");
    const json_t *words = json_object_get(settings, "command");

    fprintf(setup, "%s%c", text_of(settings, "hostname"), 0);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(json_array_get(ports, i), 0));

        if (port != SERVER_SSH_PORT)
            fprintf(setup, " %u", server_inner_port((unsigned)port));
    }
    fprintf(setup, "%c%d%c%zu%c", 0, flag_of(settings, "daemon"), 0, json_array_size(words), 0);
    for (size_t i = 0; i < json_array_size(words); i++)
        fprintf(setup, "%s%c", json_string_value(json_array_get(words, i)), 0);
}

static bool read_files(struct asset_reader *reader, json_t *settings)
{
    const char *folder = text_of(settings, "folder"), *program = text_of(settings, "program");
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char *bytes = NULL;
    size_t size = 0;
    FILE *setup = open_memstream(&bytes, &size);

    INVARIANT(setup);
    pack_command(settings, setup);
    bool ok = folder ? asset_walk(reader, folder, pack_file, setup)
                     : !program || pack_file(reader, program, strrchr(program, '/'), setup);

    INVARIANT(fclose(setup) == 0);
    json_object_set_new(settings, "digest",
                        json_hex(SHA256((uint8_t *)bytes, size, digest), sizeof(digest)));
    json_object_set_new(
        settings, "setup",
        json_pack("[II]", (json_int_t)ftell(reader->decoys_file), (json_int_t)size));
    INVARIANT(fwrite(bytes, 1, size, reader->decoys_file) == size);
    free(bytes);
    return ok;
}

const struct decoy_key servers_key = {
    .name = "servers",
    .keys = (const char *const[]){"name", "hosts", "addresses", "ports", "command", "folder",
                                  "isolation", "guest", "logins", "daemon", "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .is_exclusive = true,
    .load = load,
    .read = read_files,
};
