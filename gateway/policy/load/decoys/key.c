// SPDX-License-Identifier: BSD-3-Clause
// Readers that the lists under `decoys` share.
#include "policy/load/decoys/key.h"

#include "base/json.h"

bool load_setting_text(struct loader *loader, const config_setting_t *group, const char *key,
                       json_t *settings)
{
    relative_text text = {0};

    if (!load_text(loader, group, key, &text))
        return false;
    return !text.offset || json_object_set_new(settings, key, json_string(REL(text))) == 0 ||
           conf_fail(&loader->conf, conf_member(group, key), "'%s' is not UTF-8", key);
}

bool load_setting_path(struct loader *loader, const config_setting_t *group, const char *key,
                       enum privilege_kind kind, json_t *settings)
{
    if (!load_setting_text(loader, group, key, settings))
        return false;
    if (text_of(settings, key))
        load_privilege(loader, conf_member(group, key), kind, text_of(settings, key));
    return true;
}
