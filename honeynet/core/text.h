// SPDX-License-Identifier: BSD-3-Clause
// Text as decoys need it: comparisons, encodings and dates.
#pragma once

#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/util.h"

enum {
    DATE_SIZE = 48,
    DIGEST_TEXT_SIZE = 65,
};

#define DATE_ISO "%Y-%m-%dT%H:%M:%SZ"
#define DATE_HTTP "%a, %d %b %Y %H:%M:%S GMT"

static inline bool text_is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

// What follows the prefix, or NULL if the text is NULL or starts otherwise.
const char *text_after(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
// Whether `word` is one of the space-separated words, in any case.
bool text_among(const char *word, const char *words);
// Whether it is not empty and has only letters, digits and these other characters.
bool text_plain(const char *text, const char *others);
// Whether bytes start with the prefix, in any case.
bool bytes_start(const void *bytes, size_t size, const char *prefix);

// These return a terminated string to free. Decoding gives NULL for what is not Base64.
char *base64_encode(const void *bytes, size_t size);
char *base64_decode(const char *text, size_t *size);
char *percent_decode(const char *text, size_t size, bool plus_is_space);
char *markup_escape(const char *text); // for HTML and XML

// `format` is strftime()'s, in UTC. Returns out.
char *date_format(time_t when, const char *format, char out[DATE_SIZE]);

// `algorithm` is OpenSSL's name for a digest of at most 32 bytes. Returns out.
char *digest_text(const char *algorithm, const void *bytes, size_t size,
                  char out[DIGEST_TEXT_SIZE]);
