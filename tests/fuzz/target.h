// SPDX-License-Identifier: BSD-3-Clause
// A fuzz target: a function that gives bytes to a parser, and aborts if a promise is broken.
// libFuzzer and the unit test of past findings both run them.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

typedef void seed_sink(const void *bytes, size_t size);

struct fuzz_target {
    const char *name;
    void (*run)(const void *subject, const uint8_t *bytes, size_t size);
    // Optional: seeds that only C can make. The others come from tests/fuzz/seeds.py.
    void (*seed)(const void *subject, seed_sink *take);
    const void *subject; // tells apart targets that share their functions
};

#define FUZZ_TARGET(id, ...)                                                  \
    static const struct fuzz_target id##_target = {.name = #id, __VA_ARGS__}; \
    REGISTRY_ADD(fuzz_targets, id##_target)

REGISTRY_DECLARE(fuzz_targets);

static inline const struct fuzz_target *fuzz_target_named(const char *name)
{
    const struct fuzz_target *target;

    REGISTRY_FOREACH (fuzz_targets, target) {
        if (strcmp(target->name, name) == 0)
            return target;
    }
    return NULL;
}

// A copy to free, of the exact size plus `zeroes`, so that the sanitizer sees a read past its end.
static inline void *fuzz_copy(const void *bytes, size_t size, size_t zeroes)
{
    return memcpy(must_alloc(size + zeroes), bytes, size);
}
