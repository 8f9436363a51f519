// SPDX-License-Identifier: BSD-3-Clause
// Path patterns, and a request's path as servers would read it.
#pragma once

#include "base/limit.h"
#include "base/relative.h"
#include "base/util.h"

// Symbols are decoded bytes, and a few values above 255.
struct pattern {
    RELATIVE(const uint16_t) symbols;
    size_t size;
};

// `symbols` has room for one to each byte of text, up to LIMIT_RULE_PATH_BYTES, and lives as long
// as the pattern. Returns NULL, or what is wrong with the text.
const char *pattern_compile(const char *text, uint16_t *symbols, struct pattern *out);

// Whether some path matches both. It may say yes wrongly, but never no.
bool patterns_overlap(const struct pattern *a, const struct pattern *b);

// Whether it has a "**".
bool pattern_crosses_segments(const struct pattern *pattern);

struct path {
    // Servers disagree too far on its meaning to match it: dot segments, backslashes, control
    // bytes, broken or double escapes.
    bool ambiguous;
    unsigned quirks;   // the milder disagreements, each of which gives another reading
    const char *query; // what follows '?' in the target, or ""
    size_t size;
    uint16_t symbols[LIMIT_JUDGED_PATH_BYTES];
};

void path_read(const char *target, struct path *out);

// Whether it has a %3F, which begins a query behind a proxy that decodes it.
bool path_may_hide_query(const struct path *path);

// Whether it ends in the 64 hexadecimal digits of a SHA-256, which a store may split into folders.
bool path_ends_in_digest(const struct path *path);

// For an allow rule: every reading matches one of the patterns.
bool path_surely_matches(const struct path *path, const struct pattern *patterns, size_t count);
// For a deny rule: some reading matches, in either case and with or without a final slash.
bool path_may_match(const struct path *path, const struct pattern *patterns, size_t count);
