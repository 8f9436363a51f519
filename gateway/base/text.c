// SPDX-License-Identifier: BSD-3-Clause
// Small conversions of text, which may be anyone's.
#include "base/text.h"

#include <string.h>

#include "base/util.h"

bool text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memmove(out, text, length);
    bool whole = text[length] == '\0';
    out[length] = '\0';
    return whole;
}

const char *text_after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);

    return size >= tail && strcmp(text + size - tail, suffix) == 0;
}

void hex_encode(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *in = bytes;

    for (size_t i = 0; i < size; i++) {
        *out++ = digits[in[i] >> 4];
        *out++ = digits[in[i] & 15];
    }
    *out = '\0';
}

bool hex_decode(void *out, size_t size, const char *text)
{
    if (!text || strlen(text) != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int high = hex_digit(text[2 * i]);
        int low = hex_digit(text[2 * i + 1]);

        if (high < 0 || low < 0)
            return false;
        ((uint8_t *)out)[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

bool number_parse(const char *text, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;

    if (!text || !*text)
        return false;
    for (; *text; text++) {
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, (uint64_t)(*text - '0'), &value) || value > max)
            return false;
    }
    *out = value;
    return true;
}

void text_make_printable(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

char *text_printable(char *out, size_t size, const void *bytes, size_t length)
{
    const uint8_t *in = bytes;
    size_t used = 0;
    size_t cut = 0; // the last place with room for "..."

    INVARIANT(size >= sizeof("..."));
    for (size_t i = 0; i < length; i++) {
        char shown[5] = {(char)in[i]};

        if (in[i] == '\\') {
            shown[1] = '\\';
        } else if (in[i] < ' ' || in[i] > '~') {
            shown[0] = '\\';
            shown[1] = 'x';
            hex_encode(shown + 2, in + i, 1);
        }
        size_t width = strlen(shown);
        if (used + width >= size) {
            memcpy(out + cut, "...", sizeof("..."));
            return out;
        }
        memcpy(out + used, shown, width);
        used += width;
        if (used + sizeof("...") <= size)
            cut = used;
    }
    out[used] = '\0';
    return out;
}

size_t text_from_editor(char *text, size_t size)
{
    size_t kept = 0;

    for (size_t i = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < size; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\0';
    return kept;
}

size_t utf8_decode(const uint8_t *text, size_t size, uint32_t *point)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = text[0] >= 0xf8 ? 0 : text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;

    if (text[0] < 0xc0 || length == 0 || length > size)
        return 0;
    *point = text[0] & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text[i] & 0x3f);
    }
    if (*point < least[length] || *point > 0x10ffff || (*point >= 0xd800 && *point < 0xe000))
        return 0;
    return length;
}
