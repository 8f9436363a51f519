// SPDX-License-Identifier: BSD-3-Clause
// Writes a record as one line of the event log, in the shape of Suricata's EVE. The line is ASCII:
// UTF-8 is escaped, and a byte that is not UTF-8, or is NUL, appears as the text \xNN.
#pragma once

#include "base/events/record.h"

enum {
    EVENT_FORMAT_VERSION = 1,
    EVENT_LABELS_SIZE = 8192,
    EVENT_GATEWAY_SIZE = 80,
    EVENT_LINE_SIZE = 8 * LIMIT_EVENT_BYTES + EVENT_LABELS_SIZE + EVENT_GATEWAY_SIZE + 2048,
    COMMUNITY_ID_SIZE = 32,
};

// What the writer knows and the record does not.
struct event_origin {
    const char *sandbox; // its name, of at most 253 bytes, or NULL
    const char *labels;  // a JSON object shorter than EVENT_LABELS_SIZE, or NULL
    const char
        *gateway; // its name, shorter than EVENT_GATEWAY_SIZE and with nothing to escape, or NULL
};

// Returns the length, with the final newline. The "sallyport" object comes last, so the line
// always ends with "}}\n". A field cannot replace a key that the head or the origin gives, nor
// "sallyport.seq", "chain" or "sandbox_id", which are left for the log to add.
size_t event_json(const struct record *record, const struct event_origin *origin,
                  char line[EVENT_LINE_SIZE]);

// Community ID version 1, with seed 0.
char *community_id(const struct tuple *tuple, char out[COMMUNITY_ID_SIZE]);
