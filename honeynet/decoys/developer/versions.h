// SPDX-License-Identifier: BSD-3-Clause
// The versions that every package has under `installs`. A client picks from an index without saying
// which one it is pinned to, so the index lists all that are likely.
#pragma once

#include "base/util.h"

enum {
    VERSION_SIZE = 36
};

// How far the minor and patch numbers go while the major one is low. Higher majors have fewer.
struct version_range {
    unsigned minors, patches;
};

// Writes the version at this place, in rising order from 0. False past the last.
bool version_at(struct version_range range, unsigned place, char out[VERSION_SIZE]);

// Whether a version that a sandbox named is fit to stand in a made-up package.
bool version_is_plain(const char *version);
