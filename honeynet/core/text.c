// SPDX-License-Identifier: BSD-3-Clause
// Compares text for decoys. Most of its input is a sandbox's.
#include "honeynet/core/text.h"

#include <ctype.h>

const char *text_after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);

    return size >= tail && text_is(text + size - tail, suffix);
}

bool text_among(const char *word, const char *words)
{
    size_t size = strlen(word);

    while (*words) {
        size_t length = strcspn(words, " ");

        if (length == size && strncasecmp(word, words, size) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

bool text_plain(const char *text, const char *others)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((uint8_t)*at) && !strchr(others, *at))
            return false;
    return *text != '\0';
}

bool bytes_start(const void *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && strncasecmp(bytes, prefix, strlen(prefix)) == 0;
}
