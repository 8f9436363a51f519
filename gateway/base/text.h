// SPDX-License-Identifier: BSD-3-Clause
// Copies, reads and writes short text: digits, numbers, and bytes made safe to print.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Copies as much as fits, always terminated. Returns whether all of it did.
bool text_copy(char *out, size_t size, const char *text);

// What follows the prefix, or NULL if the text is NULL or starts otherwise.
const char *text_after(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

// A hexadecimal digit's value, or -1.
static inline int hex_digit(int c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    if ((c | 0x20) >= 'a' && (c | 0x20) <= 'f')
        return (c | 0x20) - 'a' + 10;
    return -1;
}

// Writes 2 * size digits and a terminator.
void hex_encode(char *out, const void *bytes, size_t size);
// Accepts exactly 2 * size digits.
bool hex_decode(void *out, size_t size, const char *text);

// Reads a whole string of decimal digits, up to max.
bool number_parse(const char *text, uint64_t max, uint64_t *out);

// Makes hostile bytes safe to print: all but printable ASCII becomes \xNN, and a backslash is
// doubled. Cuts with "..." to fit. Returns out.
char *text_printable(char *out, size_t size, const void *bytes, size_t length);
// The same in place, with a question mark for each such byte. It ends the text within `size`.
void text_make_printable(char *text, size_t size);

// Undoes what editors do to a terminated text, in place: drops a byte-order mark, and makes CRLF
// and a lone CR into LF. Returns the new size.
size_t text_from_editor(char *text, size_t size);

// The length of the well-formed UTF-8 sequence of several bytes that starts text (RFC 3629), or 0.
size_t utf8_decode(const uint8_t *text, size_t size, uint32_t *point);
