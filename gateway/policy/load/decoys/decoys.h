// SPDX-License-Identifier: BSD-3-Clause
// The `decoys` section of a policy: first its text, and then the files that it names.
#pragma once

#include "policy/load/asset_reader.h"
#include "policy/load/loader.h"

bool load_decoys(struct loader *loader);

// An entry as the `decoys` document has it, but for what its files hold.
json_t *decoy_entry_json(const struct decoy_entry *decoy);

// Adds an array to the `decoys` document for each row of keys.def.
bool read_decoy_entries(struct asset_reader *reader, json_t *document);
