// SPDX-License-Identifier: BSD-3-Clause
// Base64 by OpenSSL. What it decodes may be a sandbox's.
#include "base/base64.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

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
