// SPDX-License-Identifier: BSD-3-Clause
// `roles`: what hosts are for, as the number of an enum host_role in "role".
#include "base/json.h"
#include "policy/load/decoys/key.h"

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    int role = HOST_ROLES;

    (void)entry;
    if (!conf_choice(&loader->conf, group, "role", host_role_names, &role))
        return false;
    if (role == HOST_ROLES)
        return conf_fail(&loader->conf, group, "an item of 'roles' needs a 'role'");
    json_set_number(settings, "role", (uint64_t)role);
    return true;
}

const struct decoy_key roles_key = {
    .name = "roles",
    .keys = (const char *const[]){"hosts", "addresses", "role", "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_ANY,
    .load = load,
};
