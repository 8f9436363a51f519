// SPDX-License-Identifier: BSD-3-Clause
// Reads the files that a policy names, for the processes that can open none.
#pragma once

#include <jansson.h>

#include "policy/load/arena.h"
#include "policy/load/asset_reader.h"

struct assets {
    // For the inspector: an array of struct rule_asset, and the texts that it points to.
    struct arena inspector;

    // The `decoys` document, which holds no secret, and always has every key. "cloud" is "aws",
    // "gcp" or "azure". Each list of decoys/keys.def is an array, as decoys/key.h describes.
    //   {"version": 1, "cloud": "aws", "installs": false, "record": false,
    //    "honeytokens": [{"name": "planted-key", "value": "8 to 256 printable characters"}],
    //    "honeypots": [{"hosts": ["db.corp.test"], "ports": [[22, 22]], "to_port": 2222}]}
    json_t *decoys;
    // For the honeynet: the sites' files one after another, a zero byte, and that document.
    char *decoys_file;
    size_t decoys_size;
    struct archive_files archives;

    // For control: one element for each of policy_alarms(), its webhook's key or null.
    json_t *webhook_keys;

    // For the operator: what is doubtful in the files, each as "ORIGIN:LINE: text".
    json_t *warnings;
};

// Relative paths start at `folder`, the policy's own; if that is NULL they are errors. Every file
// and folder is opened through `open_file`, or by open() if that is NULL. On failure *out is empty.
bool assets_read(const struct policy *policy, const char *folder, assets_open_fn *open_file,
                 void *context, struct assets *out, struct error *error);
void assets_clear(struct assets *assets);

// Puts an archive's line and name before the indexer's message. Returns false.
bool assets_name_archive(const struct policy *policy, const struct assets *assets, size_t index,
                         struct error *message);
