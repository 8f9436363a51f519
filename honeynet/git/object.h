// SPDX-License-Identifier: BSD-3-Clause
// Git's objects, in one table in memory for all of a sandbox's repositories.
#pragma once

#include "honeynet/core/flow.h"

enum object_type {
    OBJECT_COMMIT = 1,
    OBJECT_TREE,
    OBJECT_BLOB,
    OBJECT_TAG,
};

enum {
    ID_BYTES = 20,
    ID_DIGITS = 2 * ID_BYTES,
    OBJECT_OVERHEAD = 128, // what it costs to keep an empty one
};

// It lives as long as its sandbox, unless objects_forget() takes it back.
struct object {
    uint8_t id[ID_BYTES];
    enum object_type type;
    uint64_t walk;  // the last to reach it
    uint32_t depth; // in that walk, where the commits that it began with have 1
    size_t size;
    uint8_t bytes[];
};

// Zeroes are an empty list. Its owner frees `items`.
struct objects {
    struct object **items;
    size_t count;
};

void objects_add(struct objects *list, struct object *object);
bool objects_have(const struct objects *list, const struct object *object);

// NULL if the sandbox has no room. If it is new, it is also added to `fresh`, which may be NULL.
struct object *object_put(struct decoy_sandbox *sandbox, enum object_type type, const void *bytes,
                          size_t size, struct objects *fresh);
void objects_forget(struct decoy_sandbox *sandbox, const struct objects *fresh);

// NULL if there is none. The second reads the id's digits, and ignores what follows them.
struct object *object_find(struct decoy_sandbox *sandbox, const uint8_t id[ID_BYTES]);
struct object *object_named(struct decoy_sandbox *sandbox, const char *digits);
#define OBJECT_NAME(object) object_name(object, (char[ID_DIGITS + 1]){0})
char *object_name(const struct object *object, char out[ID_DIGITS + 1]);

// A commit's tree, or what a tag names; otherwise NULL.
struct object *object_target(struct decoy_sandbox *sandbox, const struct object *object);
bool object_has_parents(const struct object *object);

// Where a walk leaves out a commit's parents: at a depth, unless that is 0, or else at the commits
// of a list, which may be NULL.
struct history_end {
    uint32_t depth;
    const struct objects *commits;
};

// Gives the objects of `from` and all that they lead to, each once. False if any is missing.
bool objects_walk(struct decoy_sandbox *sandbox, const struct objects *from, struct history_end end,
                  struct objects *out);

// For work_in_slices(): adds to an EVP_MD_CTX.
void digest_slice(void *hash, const void *slice, size_t size);
