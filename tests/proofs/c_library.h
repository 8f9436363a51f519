// SPDX-License-Identifier: BSD-3-Clause
// Functions of the C library for which CBMC has no model.
#pragma once

#include <string.h>

char *strchrnul(const char *s, int c)
{
    size_t i = 0;

    while (s[i] && s[i] != c)
        i++;
    return (char *)s + i;
}

char *strstr(const char *haystack, const char *needle)
{
    for (size_t i = 0; haystack[i]; i++) {
        size_t same = 0;

        while (needle[same] && needle[same] == haystack[i + same])
            same++;
        if (!needle[same])
            return (char *)haystack + i;
    }
    return *needle ? NULL : (char *)haystack;
}
