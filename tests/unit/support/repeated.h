// SPDX-License-Identifier: BSD-3-Clause
// Long texts, for tests of limits.
#pragma once

#include <stdio.h>

#include "unit.h"

// The caller frees the text. A # in `item` stands for its number, from 1.
static inline char *repeated(const char *before, const char *item, size_t count, const char *after)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    fputs(before, out);
    for (size_t number = 1; number <= count; number++) {
        for (const char *at = item; *at; at++) {
            if (*at == '#')
                fprintf(out, "%zu", number);
            else
                putc_unlocked(*at, out);
        }
    }
    fputs(after, out);
    assert_int_equal(fclose(out), 0);
    return text;
}
