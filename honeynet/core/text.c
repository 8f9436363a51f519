// SPDX-License-Identifier: BSD-3-Clause
// Comparisons, encodings and dates for decoys. Most of its input is a sandbox's.
#include "honeynet/core/text.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>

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

char *base64_encode(const void *bytes, size_t size)
{
    char *text = must_alloc((size + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((uint8_t *)text, bytes, (int)size);
    return text;
}

char *base64_decode(const char *text, size_t *size)
{
    size_t length = strlen(text);
    char *bytes = must_alloc(length / 4 * 3 + 4);
    int decoded = EVP_DecodeBlock((uint8_t *)bytes, (const uint8_t *)text, (int)length);

    if (decoded < 0) {
        free(bytes);
        return NULL;
    }
    // OpenSSL counts the padding.
    for (; decoded > 0 && length > 0 && text[length - 1] == '='; length--)
        decoded--;
    bytes[decoded] = '\0';
    *size = (size_t)decoded;
    return bytes;
}

char *percent_decode(const char *text, size_t size, bool plus_is_space)
{
    char *decoded = must_alloc(size + 1), *out = decoded;

    for (size_t at = 0; at < size; at++) {
        uint8_t byte;

        if (text[at] == '%' && size - at > 2 &&
            hex_decode(&byte, 1, (char[]){text[at + 1], text[at + 2], '\0'}) && byte != 0) {
            *out++ = (char)byte;
            at += 2;
        } else {
            *out++ = (char)(plus_is_space && text[at] == '+' ? ' ' : text[at]);
        }
    }
    return decoded;
}

char *markup_escape(const char *text)
{
    char *escaped = must_alloc(6 * strlen(text) + 1), *out = escaped;

    for (; *text; text++) {
        const char *entity = *text == '<'   ? "&lt;"
                             : *text == '>' ? "&gt;"
                             : *text == '&' ? "&amp;"
                             : *text == '"' ? "&quot;"
                                            : NULL;

        if (entity)
            out = stpcpy(out, entity);
        else
            *out++ = (char)((uint8_t)*text < ' ' ? '?' : *text);
    }
    return escaped;
}

char *date_format(time_t when, const char *format, char out[DATE_SIZE])
{
    struct tm parts;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" // always one of our own
    if (!gmtime_r(&when, &parts) || strftime(out, DATE_SIZE, format, &parts) == 0)
        out[0] = '\0';
#pragma GCC diagnostic pop
    return out;
}

char *digest_text(const char *algorithm, const void *bytes, size_t size, char out[DIGEST_TEXT_SIZE])
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t length;

    INVARIANT(EVP_Q_digest(NULL, algorithm, NULL, bytes, size, digest, &length) && length <= 32);
    hex_encode(out, digest, length);
    return out;
}
