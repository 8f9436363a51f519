// SPDX-License-Identifier: BSD-3-Clause
// `responders`: HTTP requests and shell commands that go to the operator's program at "socket".
#include "base/json.h"
#include "policy/load/decoys/key.h"

enum {
    DEFAULT_SECONDS = 10
};

static bool load(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings)
{
    uint64_t seconds = DEFAULT_SECONDS;

    (void)entry;
    if (!conf_number(&loader->conf, group, "timeout_seconds", 1, LIMIT_RESPONDER_SECONDS,
                     &seconds) ||
        !load_setting_path(loader, group, "socket", PRIVILEGE_RESPONDER, settings))
        return false;
    json_set_number(settings, "timeout_seconds", seconds);

    const char *path = text_of(settings, "socket");

    return (path && path[0] == '/') ||
           conf_fail(&loader->conf, group,
                     "a responder needs 'socket', the absolute path at which it listens");
}

const struct decoy_key responders_key = {
    .name = "responders",
    .keys = (const char *const[]){"hosts", "addresses", "ports", "socket", "timeout_seconds",
                                  "expected", NULL},
    .most = LIMIT_RULE_ITEMS,
    .protocols = PROTOCOL_TCP,
    .is_web = true,
    .load = load,
};
