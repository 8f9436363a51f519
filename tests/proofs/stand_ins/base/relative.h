// SPDX-License-Identifier: BSD-3-Clause
// Stands in for gateway/base/relative.h with ordinary pointers, since CBMC loses track of one that
// is computed from integers. The proof in relative.c shows that the real ones behave in this way.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The code reads `offset` only to see whether the pointer is set.
#define RELATIVE(type) \
    struct {           \
        bool offset;   \
        type *typed;   \
    }

typedef RELATIVE(const char) relative_text;

#define REL(field) ((field).typed)
#define REL_OR_NULL(field) ((field).typed)
#define REL_SET(field, target) ((field).typed = (target), (field).offset = (field).typed != NULL)
