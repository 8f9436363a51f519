// SPDX-License-Identifier: BSD-3-Clause
// Makes up a repository's files and commits, from the sandbox's seed and the last part of its path.
#pragma once

#include "honeynet/git/object.h"

struct history {
    struct object *head, *tagged;
    char tag_name[32];
};

// False if the sandbox has no room.
bool history_make(struct decoy_flow *flow, const char *path, struct history *out);
