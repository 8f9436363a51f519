// SPDX-License-Identifier: BSD-3-Clause
// Self-relative pointers, for data that each process maps at an address of its own. One holds the
// distance from itself to its target, so both must lie in the same image.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A copy would point somewhere else, so never copy a struct that holds one. The const makes an
// assignment of such a struct an error. `typed` is never used but to give the type.
#define RELATIVE(type)         \
    union {                    \
        const intptr_t offset; \
        type *typed;           \
    }

typedef RELATIVE(const char) relative_text;

static inline void *relative_get(const intptr_t *offset)
{
    return (void *)((uintptr_t)offset + (uintptr_t)*offset); // NOLINT(performance-no-int-to-ptr)
}

static inline void *relative_or_null(const intptr_t *offset)
{
    return *offset ? relative_get(offset) : NULL;
}

// The analyser would take the test for a sign that the caller's pointer can be NULL.
#ifdef __clang_analyzer__
void relative_set(void *field, const void *target);
#else
static inline void relative_set(void *field, const void *target)
{
    *(intptr_t *)field = target ? (intptr_t)((uintptr_t)target - (uintptr_t)field) : 0;
}
#endif

// REL() is for a pointer that is always set, or an array that has a count beside it.
#define REL(field) ((__typeof__((field).typed))relative_get(&(field).offset))
#define REL_OR_NULL(field) ((__typeof__((field).typed))relative_or_null(&(field).offset))
#define REL_SET(field, target) relative_set(&(field), (__typeof__((field).typed)){target})
