// SPDX-License-Identifier: BSD-3-Clause
// Finds the mirrors that a machine's package tools are set to use. It reads their settings, and
// neither runs a tool nor looks a name up.
#pragma once

#include "policy/url.h"

struct mirror {
    const char *tool; // the name of its profile
    struct url url;   // without `rest`
    char *source;     // the file or variable that named it
};

// The tools, ending with NULL.
extern const char *const mirror_tools[];

// With a root, reads the files of the system that is unpacked there, and no variable. Returns an
// array with each tool's hosts and ports once, in the order of mirror_tools.
struct mirror *mirrors_find(const char *root, size_t *count);
void mirrors_free(struct mirror *mirrors, size_t count);
