// SPDX-License-Identifier: BSD-3-Clause
// A list under `decoys`, such as `sites`. Adding one takes a file here and a row in keys.def.
//
// decoys.c reads what all entries have: `hosts`, `addresses`, `ports`, `protocol` and `expected`.
// It files each entry for the judge, so its hosts exist. The key's own file reads the rest into a
// JSON object, the settings. The honeynet finds those in the `decoys` document, in an array under
// the key's name (honeynet/core/scenario.h), with more members:
//   "line": where the entry begins
//   "hosts": ["wiki.corp.test", "**.corp.test", "10.0.0.5", "10.0.1.0/24"]
//   "ports": [[22, 22], [8000, 8100]], which is empty if the entry lists none
#pragma once

#include "policy/load/asset_reader.h"
#include "policy/load/loader.h"

struct decoy_key {
    const char *name;
    const char *const *keys; // all that an entry may have, ending with NULL
    size_t most;             // entries
    unsigned protocols;      // unless the entry has `protocol`
    bool is_web;             // without `ports`, it is 80 and 443 that exist and are expected
    bool finds_hosts;        // an entry may lack hosts, and may be a string in place of a group
    bool takes_all_ports;    // without `ports`, all are open, and not only those of the host's role
    bool is_exclusive;       // it takes exact hosts, and no two entries share a host and port

    // Reads the key's own settings, and opens no file. It may be NULL.
    bool (*load)(struct loader *loader, const config_setting_t *group,
                 const struct acl_entry *entry, json_t *settings);
    // Reads the files that the settings name, and adds to them, as the policy is set. It may be
    // NULL.
    bool (*read)(struct asset_reader *reader, json_t *settings);
};

#define KEY(name) extern const struct decoy_key name##_key;
#include "policy/load/decoys/keys.def"
#undef KEY

// As load_text() and load_file_name(), but into the member of `settings` that has the key's name.
bool load_setting_text(struct loader *loader, const config_setting_t *group, const char *key,
                       json_t *settings);
bool load_setting_path(struct loader *loader, const config_setting_t *group, const char *key,
                       enum privilege_kind kind, json_t *settings);
