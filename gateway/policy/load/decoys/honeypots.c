// SPDX-License-Identifier: BSD-3-Clause
// `honeypots`: TCP that goes to the operator's own program, at "to_port" on the honeynet's
// loopback.
#include "base/json.h"
#include "policy/load/decoys/key.h"

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    const struct service *service = &entry->by_name.service;
    uint64_t port = 0;
    char text[8];

    if (!conf_number(&loader->conf, group, "to_port", 1, UINT16_MAX, &port))
        return false;
    if (!port)
        return conf_fail(&loader->conf, group,
                         "a honeypot needs 'to_port', its port on the honeynet's loopback");
    for (size_t i = 0; i < service->range_count; i++)
        if (REL(service->ranges)[i].first != REL(service->ranges)[i].last)
            return conf_fail(&loader->conf, group, "a honeypot takes single ports, not ranges");
    json_set_number(settings, "to_port", port);
    snprintf(text, sizeof(text), "%u", (uint16_t)port);
    load_privilege(loader, group, PRIVILEGE_HONEYPOT, text);
    return true;
}

const struct decoy_key honeypots_key = {
    .name = "honeypots",
    .keys = (const char *const[]){"hosts", "addresses", "ports", "to_port", "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .takes_all_ports = true,
    .is_exclusive = true,
    .load = load,
};
