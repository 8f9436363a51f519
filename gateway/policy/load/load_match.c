// SPDX-License-Identifier: BSD-3-Clause
// Reads the keys that say what a rule matches, from an operator's policy.
#include <ctype.h>
#include <stdlib.h>

#include "base/name.h"
#include "base/text.h"
#include "policy/load/loader.h"

enum {
    TYPED_HOST_SIZE = 1024, // Unicode may be longer than its A-labels
    METHOD_SIZE = 32
};

static bool load_host(struct loader *loader, const config_setting_t *item, struct target *out)
{
    char text[TYPED_HOST_SIZE], name[NAME_SIZE] = "";
    const char *written;

    if (!conf_as_string(&loader->conf, item, &written))
        return false;
    if (!conf_trim(written, text, sizeof(text)))
        return conf_fail(&loader->conf, item, "this host name is too long");

    size_t wildcard = strncmp(text, "**.", 3) == 0 ? 3 : strncmp(text, "*.", 2) == 0 ? 2 : 0;

    out->kind = wildcard == 3 ? TARGET_ANY_LABELS : wildcard ? TARGET_ONE_LABEL : TARGET_EXACT;
    if (strcmp(text, "**") == 0)
        out->kind = TARGET_ANY_LABELS;
    else if (strpbrk(text, "/:@") || !name_from_unicode(text + wildcard, name))
        return load_refuse_host(&loader->conf, item, text);
    REL_SET(out->name, arena_text(loader->arena, name));
    return true;
}

bool load_targets(struct loader *loader, const config_setting_t *group, struct acl_entry *entry)
{
    const config_setting_t *hosts = conf_member(group, "hosts");
    const config_setting_t *addresses = conf_member(group, "addresses");
    size_t count = conf_count(hosts) + conf_count(addresses);
    struct target *target = ARENA_ARRAY(loader->arena, struct target, count);

    REL_SET(entry->targets, target);
    entry->target_count = count;
    entry->rule.line = config_setting_source_line(group);
    if (count == 0)
        return conf_fail(&loader->conf, group, "this needs 'hosts' or 'addresses', not empty");
    for (size_t i = 0; i < conf_count(hosts); i++, target++)
        if (!load_host(loader, conf_item(hosts, i), target))
            return false;
    for (size_t i = 0; i < conf_count(addresses); i++, target++) {
        target->kind = TARGET_PREFIX;
        if (!conf_as_prefix(&loader->conf, conf_item(addresses, i), &target->prefix))
            return false;
    }
    return true;
}

static bool load_port_range(struct conf *conf, const config_setting_t *item, struct port_range *out)
{
    const char *written = config_setting_get_string(item);
    uint64_t first = 0, last = 0;
    char text[16];

    if (!written) {
        if (!conf_as_number(conf, item, 1, UINT16_MAX, &first))
            return false;
        last = first;
    } else {
        char *dash = conf_trim(written, text, sizeof(text)) ? strchr(text, '-') : NULL;

        if (dash)
            *dash = '\0';
        if (!dash || !number_parse(text, UINT16_MAX, &first) ||
            !number_parse(dash + 1, UINT16_MAX, &last) || first == 0 || first > last)
            return conf_fail(conf, item,
                             "\"%.40s\" is not a range of ports, such as \"8000-8100\"; one port "
                             "takes no quotes",
                             written);
    }
    *out = (struct port_range){(uint16_t)first, (uint16_t)last};
    return true;
}

static bool read_service(struct loader *loader, const config_setting_t *group,
                         struct service *service)
{
    static const char *const names[] = {"tcp", "udp", "icmp", NULL}; // as in enum protocol_bit
    struct conf *conf = &loader->conf;
    const config_setting_t *protocols, *ports;

    if (!load_list(conf, group, "protocol", LIMIT_RULE_ITEMS, &protocols) ||
        !load_list(conf, group, "ports", LIMIT_RULE_ITEMS, &ports))
        return false;
    if (protocols)
        service->protocols = 0;
    for (size_t i = 0; i < conf_count(protocols); i++) {
        int bit;

        if (!conf_as_choice(conf, conf_item(protocols, i), names, &bit))
            return false;
        service->protocols |= 1U << bit;
    }
    if (!ports)
        return true;
    if (protocols && (service->protocols & PROTOCOL_ICMP))
        return conf_fail(conf, ports, "ICMP has no ports; give it a rule of its own");

    struct port_range *ranges = ARENA_ARRAY(loader->arena, struct port_range, conf_count(ports));

    REL_SET(service->ranges, ranges);
    service->range_count = conf_count(ports);
    for (size_t i = 0; i < service->range_count; i++)
        if (!load_port_range(conf, conf_item(ports, i), &ranges[i]))
            return false;
    return true;
}

bool load_service(struct loader *loader, const config_setting_t *group, unsigned protocols,
                  struct acl_entry *entry)
{
    struct service *service = &entry->by_address.service;

    service->protocols = protocols;
    if (!read_service(loader, group, service))
        return false;
    entry->by_name.service.protocols = service->protocols;
    entry->by_name.service.range_count = service->range_count;
    REL_SET(entry->by_name.service.ranges, REL(service->ranges));
    return true;
}

void load_web_ports(struct loader *loader, struct service *service)
{
    static const struct port_range web[] = {{443, 443}, {80, 80}};

    REL_SET(service->ranges, memcpy(arena_alloc(loader->arena, sizeof(web)), web, sizeof(web)));
    service->range_count = COUNT_OF(web);
}

static bool load_method(struct conf *conf, struct arena *arena, const config_setting_t *item,
                        relative_text *out)
{
    char method[METHOD_SIZE] = "";
    const char *text;

    if (!conf_as_string(conf, item, &text))
        return false;
    conf_trim(text, method, sizeof(method));
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")])
        return conf_fail(conf, item, "\"%.40s\" is not a method; omit 'methods' to match all",
                         text);
    REL_SET(*out, arena_text(arena, method));
    return true;
}

bool load_filter(struct conf *conf, struct arena *arena, const config_setting_t *group,
                 struct request_filter *filter)
{
    const config_setting_t *methods, *paths;

    if (!load_list(conf, group, "methods", LIMIT_RULE_ITEMS, &methods) ||
        !load_list(conf, group, "paths", LIMIT_RULE_ITEMS, &paths))
        return false;

    relative_text *names = ARENA_ARRAY(arena, relative_text, conf_count(methods));
    struct pattern *patterns = ARENA_ARRAY(arena, struct pattern, conf_count(paths));

    REL_SET(filter->methods, names);
    filter->method_count = conf_count(methods);
    REL_SET(filter->paths, patterns);
    filter->path_count = conf_count(paths);
    for (size_t i = 0; i < filter->method_count; i++)
        if (!load_method(conf, arena, conf_item(methods, i), &names[i]))
            return false;
    for (size_t i = 0; i < filter->path_count; i++) {
        const char *text, *fault;

        if (!conf_as_string(conf, conf_item(paths, i), &text))
            return false;
        fault = pattern_compile(text, ARENA_ARRAY(arena, uint16_t, strlen(text)), &patterns[i]);
        if (fault)
            return conf_fail(conf, conf_item(paths, i), "\"%.200s\" is not a path pattern: %s",
                             text, fault);
    }
    return true;
}
