// SPDX-License-Identifier: BSD-3-Clause
// Encodes and decodes text for decoys. Most of its input is a sandbox's.
#include "honeynet/core/encoding.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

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
