// SPDX-License-Identifier: BSD-3-Clause
// Reads times from logs, policies and package indexes.
#include "base/timestamp.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"

enum {
    SECONDS_SIZE = sizeof("2025-06-01T00:00:00") - 1
};

// Returns what follows, or NULL. A log's lines mostly share their second with the line before.
static const char *parse_to_second(const char *text, time_t *out)
{
    static _Thread_local char last_text[SECONDS_SIZE];
    static _Thread_local time_t last;
    struct tm parts = {0};

    if (*last_text && strncmp(text, last_text, SECONDS_SIZE) == 0) {
        *out = last;
        return text + SECONDS_SIZE;
    }
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);

    *out = rest ? timegm(&parts) : 0;
    if (rest && rest - text == SECONDS_SIZE && isdigit((uint8_t)rest[-2])) {
        memcpy(last_text, text, SECONDS_SIZE);
        last = *out;
    }
    return rest;
}

bool timestamp_parse(const char *text, uint64_t *out)
{
    struct tm zone = {0};
    uint64_t fraction = 0, unit = SECOND;
    time_t seconds;
    const char *rest = parse_to_second(text, &seconds);

    if (!rest)
        return false;
    if (*rest == '.') {
        while (isdigit((uint8_t) * ++rest))
            fraction += (uint64_t)(*rest - '0') * (unit /= 10);
    }
    if (*rest)
        rest = strptime(rest, "%z", &zone);
    seconds -= zone.tm_gmtoff;
    *out = (uint64_t)seconds * SECOND + fraction;
    return rest && !*rest && seconds >= 0;
}

char *timestamp_format(uint64_t time, char out[TIMESTAMP_SIZE])
{
    time_t seconds = (time_t)(time / SECOND);
    struct tm parts;

    if (!strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts)))
        *out = '\0';
    return out;
}
