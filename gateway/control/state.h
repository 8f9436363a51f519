// SPDX-License-Identifier: BSD-3-Clause
// The state folder's files, by paths that start from it.
#pragma once

#include "base/error.h"
#include "base/json.h"

// They are JSON objects with "v": 1. Saving takes `object`, and does not
// wait for the disk. Loading gives NULL with errno ENOENT for a file that is not there.
bool state_save(const char *path, json_t *object, struct error *error);
json_t *state_load(const char *path, struct error *error);
// Calls `visit` with the name of each NAME.json in a folder, in order, without the ending.
void state_each(const char *folder, void (*visit)(const char *name));
