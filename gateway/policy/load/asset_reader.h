// SPDX-License-Identifier: BSD-3-Clause
// Opens and reads the files that a policy names. A function that fails has reported why.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/limit.h"
#include "policy/policy.h"

// Opens a path with these open() flags and returns the descriptor, or -1 with an error.
typedef int assets_open_fn(void *context, const char *path, int flags, struct error *error);

// A policy's `archives` in its order, open and unread.
struct archive_files {
    int fds[LIMIT_ARCHIVES];
    size_t count;
};

struct asset_reader {
    const struct policy *policy;
    const char *folder;
    assets_open_fn *open_file;
    void *context;
    size_t bytes;
    size_t files;
    unsigned line; // of the setting being read
    json_t *warnings;
    FILE *decoys_file;
    struct archive_files *archives;
    struct error *error;
};

// These report a fault at the line being read. The second is for a cause that names its file.
bool asset_refuse(struct asset_reader *reader, const char *name, const char *cause);
void asset_refuse_as(struct asset_reader *reader, const struct error *cause);

// `name` is as the policy wrote it, and `flags` are added to those for reading.
int asset_open(struct asset_reader *reader, const char *name, int flags);
// A regular file's bytes, to free.
char *asset_read(struct asset_reader *reader, const char *name, int flags, size_t most,
                 size_t *size);
// Copies a regular file to the honeynet's file, and returns its place there as [OFFSET, SIZE].
json_t *asset_copy(struct asset_reader *reader, const char *name, int flags);

// Visits every file below a folder, which may hold no link. `path` is the end of `name`, from the
// slash after the folder.
typedef bool asset_visit_fn(struct asset_reader *reader, const char *name, const char *path,
                            void *context);
bool asset_walk(struct asset_reader *reader, const char *folder, asset_visit_fn *visit,
                void *context);
