// SPDX-License-Identifier: BSD-3-Clause
// Counts through the versions of made-up packages.
#include "honeynet/decoys/developer/versions.h"

#include <ctype.h>
#include <stdio.h>

#include "honeynet/core/text.h"

enum {
    LOW_MAJORS = 6,
    MAJORS = 30,
    LONGEST_VERSION = 40,
};

bool version_at(struct version_range range, unsigned place, char out[VERSION_SIZE])
{
    unsigned low = LOW_MAJORS * range.minors * range.patches, major = 0;

    if (place >= low) {
        place -= low;
        major = LOW_MAJORS;
        range = (struct version_range){range.minors / 4, range.patches / 2};
    }
    major += place / range.patches / range.minors;
    snprintf(out, VERSION_SIZE, "%u.%u.%u", major, place / range.patches % range.minors,
             place % range.patches);
    return major < MAJORS;
}

bool version_is_plain(const char *version)
{
    return isdigit((uint8_t)*version) && strlen(version) <= LONGEST_VERSION &&
           text_plain(version, ".+-");
}
