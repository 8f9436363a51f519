// SPDX-License-Identifier: BSD-3-Clause
// What writing and printing the log's lines do for every field, where printf() and a loop over
// bytes would be most of the cost. The text may be anyone's.
#pragma once

#include <stdint.h>
#include <string.h>

// Writes at least `width` digits, up to 20, and no terminator. Returns their end.
static inline char *number_put(char *out, uint64_t number, size_t width)
{
    char digits[20];
    size_t count = 0;

    do {
        digits[count++] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0 || count < width);
    while (count > 0)
        *out++ = digits[--count];
    return out;
}

// How many bytes at the start are printable ASCII, and neither a backslash nor `other`.
static inline size_t text_plain_span(const void *text, size_t size, uint8_t other)
{
    typedef uint8_t block __attribute__((vector_size(16)));
    const uint8_t *bytes = text;
    size_t at = 0;

    for (block some; size - at >= sizeof(some); at += sizeof(some)) {
        uint64_t halves[2];

        memcpy(&some, bytes + at, sizeof(some));
        some = (block)((some < ' ') | (some > '~') | (some == '\\') | (some == other));
        memcpy(halves, &some, sizeof(some));
        if (halves[0] | halves[1])
            break;
    }
    while (at < size && bytes[at] >= ' ' && bytes[at] <= '~' && bytes[at] != '\\' &&
           bytes[at] != other)
        at++;
    return at;
}
