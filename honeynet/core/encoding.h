// SPDX-License-Identifier: BSD-3-Clause
// The forms in which decoys read and write text, dates and digests.
#pragma once

#include <stdbool.h>
#include <time.h>

enum {
    DATE_SIZE = 48,
    DIGEST_TEXT_SIZE = 65,
};

#define DATE_ISO "%Y-%m-%dT%H:%M:%SZ"
#define DATE_HTTP "%a, %d %b %Y %H:%M:%S GMT"

// These return a terminated string to free.
char *percent_decode(const char *text, size_t size, bool plus_is_space);
char *markup_escape(const char *text); // for HTML and XML

// `format` is strftime()'s, in UTC. Returns out.
char *date_format(time_t when, const char *format, char out[DATE_SIZE]);

// `algorithm` is OpenSSL's name for a digest of at most 32 bytes. Returns out.
char *digest_text(const char *algorithm, const void *bytes, size_t size,
                  char out[DIGEST_TEXT_SIZE]);
