// SPDX-License-Identifier: BSD-3-Clause
// The `decoys` section of a policy: first its text, and then the files that it names.
#pragma once

#include "policy/load/asset_reader.h"
#include "policy/load/loader.h"

bool load_decoys(struct loader *loader);

// Adds an array to the `decoys` document for each row of keys.def.
bool read_decoy_entries(struct asset_reader *reader, json_t *document);
