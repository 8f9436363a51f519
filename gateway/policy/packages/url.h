// SPDX-License-Identifier: BSD-3-Clause
// The shapes of the URLs on a package mirror.
#pragma once

#include "policy/packages/package.h"
#include "proto/path.h"

// A path that is not ambiguous, decoded and split. It has no empty segment.
struct segments {
    const char *at[LIMIT_PACKAGE_URL_SEGMENTS];
    size_t count;
    bool is_cut; // there were more
    char text[LIMIT_JUDGED_PATH_BYTES + 1];
};

void segments_read(const struct path *path, struct segments *out);

// Some servers send the first file that a path names and ignore the rest, or look inside it. And a
// proxy that decodes the path lets the server behind it end the path at an escaped mark.
bool segments_may_end_early(const struct segments *path);

// How much of a path is the mirror's own prefix, if the rule's `packages.index` says.
enum {
    PREFIX_UNKNOWN = -1,  // the rule has no such key
    PREFIX_ELSEWHERE = -2 // the path is under none of its URLs, so it can only be a file's
};

// Reads the path as one ecosystem would. `prefix` is a count of segments, or one of the above.
// Returns false, and leaves anything in *out, if it has none of the shapes.
bool package_url_read(enum ecosystem ecosystem, const struct segments *path, int prefix,
                      struct package *out);

// Reads a name that begins at this segment, whatever is around it: an archive's, or a bare one
// and any version that follows it.
bool package_url_mention(enum ecosystem ecosystem, const struct segments *path, size_t first,
                         struct package *out);

// The path of a package's index below the mirror's prefix, to free. Not for Go.
char *package_index_path(const struct package *package);
