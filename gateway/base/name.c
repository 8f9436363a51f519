// SPDX-License-Identifier: BSD-3-Clause
// The canonical form of host names. It reads sandboxes' bytes.
#include "base/name.h"

#include <idn2.h>
#include <string.h>

enum {
    LABEL_MAX = 63
};

// What inet_aton() and browsers would take for part of an address: decimal, octal or 0x digits.
static bool is_number(const char *label)
{
    if (label[0] == '0' && label[1] == 'x')
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

static bool fold_labels(const uint8_t *in, size_t length, char *out)
{
    size_t start = 0;

    for (size_t i = 0; i <= length; i++) {
        if (i == length || in[i] == '.') {
            if (i == start || i - start > LABEL_MAX || out[start] == '-' || out[i - 1] == '-')
                return false;
            out[i] = i == length ? '\0' : '.';
            if (i < length)
                start = i + 1;
            continue;
        }
        uint8_t c = in[i] >= 'A' && in[i] <= 'Z' ? in[i] | 0x20 : in[i];
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && c != '-' && c != '_')
            return false;
        out[i] = (char)c;
    }
    return !is_number(out + start);
}

bool name_canonical(const void *bytes, size_t length, char out[NAME_SIZE])
{
    const uint8_t *in = bytes;

    if (length > 0 && in[length - 1] == '.')
        length--;
    if (length > 0 && length < NAME_SIZE && fold_labels(in, length, out))
        return true;
    out[0] = '\0';
    return false;
}

bool name_from_unicode(const char *text, char out[NAME_SIZE])
{
    const char *at = text;
    char *ascii = NULL;

    while (*at && (uint8_t)*at < 0x80)
        at++;
    if (!*at)
        return name_canonical(text, strlen(text), out);

    out[0] = '\0';
    if (idn2_to_ascii_8z(text, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK)
        return false;
    bool valid = name_canonical(ascii, strlen(ascii), out);
    idn2_free(ascii);
    return valid;
}

bool name_within(const char *name, const char *domain)
{
    size_t name_length = strlen(name);
    size_t domain_length = strlen(domain);

    if (name_length < domain_length || strcmp(name + name_length - domain_length, domain) != 0)
        return false;
    return name_length == domain_length || name[name_length - domain_length - 1] == '.';
}
