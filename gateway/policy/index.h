// SPDX-License-Identifier: BSD-3-Clause
// Finds the rules that name a host or an address. A look-up costs one hash probe for each label of
// the name, or for each prefix length in use, however many rules there are.
#pragma once

#include "base/addr.h"
#include "base/relative.h"

enum target_kind {
    TARGET_EXACT,      // a.test
    TARGET_ONE_LABEL,  // *.a.test
    TARGET_ANY_LABELS, // **.a.test, and ** with a name of ""
    TARGET_PREFIX,
};

// One item of `hosts` or `addresses`.
struct target {
    enum target_kind kind;
    union {
        relative_text name; // canonical, without the wildcard
        struct prefix prefix;
    };
};

struct acl_entry;

struct bucket_item {
    RELATIVE(const struct acl_entry) entry;
    RELATIVE(struct bucket_item) next;
};

// The rules that share a target.
struct bucket {
    RELATIVE(const struct target) target;
    RELATIVE(struct bucket_item) items;
    uint32_t count;
    uint32_t hash;
};

struct index {
    uint64_t seed;
    RELATIVE(struct bucket) buckets; // a power of two, or none; unused ones have no target
    size_t size;
    size_t used;
    uint64_t lengths[2][3]; // the prefix lengths in use as bits, for IPv6 and IPv4
};

uint32_t index_hash(const struct index *index, const struct target *target);
// The target's bucket, or the unused one where it belongs.
struct bucket *index_probe(const struct index *index, const struct target *target, uint32_t hash);

// Goes through the buckets that cover a name or, if that is NULL, an address.
struct index_walk {
    const struct index *index;
    const char *name;        // what is left of it
    const struct addr *addr; // outlives the walk
    int step;
};

static inline struct index_walk index_walk(const struct index *index, const char *name,
                                           const struct addr *addr)
{
    if (name)
        return (struct index_walk){.index = index, .name = name, .step = TARGET_EXACT};
    INVARIANT(addr);
    return (struct index_walk){.index = index, .addr = addr, .step = 128};
}

// The most specific first; NULL at the end.
const struct bucket *walk_next(struct index_walk *walk);

// Whether some name or address falls under both.
bool targets_overlap(const struct target *a, const struct target *b);
// As a policy would write it. out holds NAME_SIZE + 3 bytes.
char *target_format(const struct target *target, char *out);
