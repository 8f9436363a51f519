// SPDX-License-Identifier: BSD-3-Clause
// Small helpers that every part uses.
#include "base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"

void broken(const char *file, int line, const char *condition)
{
    diagnose("%s:%d: invariant broken: %s", file, line, condition);
    abort();
}

static void *must_have(void *memory)
{
    if (!memory) {
        diagnose("out of memory");
        abort();
    }
    return memory;
}

void *must_alloc(size_t size)
{
    return must_have(calloc(1, size ? size : 1));
}

void *must_resize(void *old, size_t count, size_t size)
{
    return must_have(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *must_strdup(const char *text)
{
    return must_have(strdup(text));
}

char *must_format(const char *format, ...)
{
    va_list arguments;
    char *text = NULL;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    return must_have(text);
}

void random_bytes(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)out + done, size - done, 0);

        INVARIANT(got > 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

bool text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memmove(out, text, length);
    bool whole = text[length] == '\0';
    out[length] = '\0';
    return whole;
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

void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
