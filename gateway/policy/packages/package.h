// SPDX-License-Identifier: BSD-3-Clause
// Packages, as a URL on a mirror names them, and a rule's `packages`.
#pragma once

#include "base/limit.h"
#include "base/sandbox_id.h"
#include "policy/ruling.h"

// Where a rule has several, their URL shapes are tried in this order. npm's fit almost any path.
enum ecosystem {
    ECOSYSTEM_GO,
    ECOSYSTEM_PIP,
    ECOSYSTEM_CARGO,
    ECOSYSTEM_NPM,
    ECOSYSTEM_COUNT
};

enum package_part {
    PACKAGE_UNKNOWN, // the URL has none of the index's shapes
    PACKAGE_SERVICE, // it is about no package, such as Cargo's config.json
    PACKAGE_INDEX,   // the list of one package's releases
    PACKAGE_FILE,    // a release's archive, or its metadata
};

enum {
    PACKAGE_TEXT_SIZE = LIMIT_PACKAGE_NAME_BYTES + 1,
    PACKAGE_HASH_DIGITS = 16 // enough to tell files apart, and listings stay short
};

// Each text is printable ASCII with no space, and is "" where the URL does not give it.
struct package {
    enum ecosystem ecosystem;
    enum package_part part;
    char name[PACKAGE_TEXT_SIZE];     // normalized
    char spelling[PACKAGE_TEXT_SIZE]; // the name as the URL has it
    char version[PACKAGE_TEXT_SIZE];
    // What stands for a file in the index: its name for pip, and its version for the others. It
    // is "" for a document that changes after the release, which no index can date.
    char file[PACKAGE_TEXT_SIZE];
    // The first digits of each hash in the path. A store may go by those, and not by the name.
    char hashes[PACKAGE_TEXT_SIZE];
    // The segments of the path that come before the part that the ecosystem defines.
    size_t prefix_segments;
    bool is_named_by_file; // so a hyphen in `version` may belong to the name
    bool may_lack_scope;   // an npm tarball whose URL has only the file's name
    bool is_guess;         // only the reply can show that this is an npm package's document
};

struct package_names {
    RELATIVE(const relative_text) patterns; // normalized; '*' matches anything
    size_t count;
};

// Where an index is, as a client's settings would give it.
struct package_index {
    bool tls;
    uint16_t port;
    struct addr addr;   // if it has no name
    relative_text name; // or NULL
    relative_text path; // begins and ends with a slash
};

struct package_indexes {
    RELATIVE(const struct package_index) urls;
    size_t count;
};

struct package_rules {
    unsigned ecosystems; // bits
    bool has_only;
    struct package_names deny[ECOSYSTEM_COUNT];
    struct package_names only[ECOSYSTEM_COUNT];
    uint64_t before; // microseconds since 1970, or 0
    struct package_indexes indexes[ECOSYSTEM_COUNT];
    uint8_t digest[DIGEST_SIZE]; // of all the above, to compare two rules in one step
};

static inline bool has_ecosystem(const struct package_rules *rules, int ecosystem)
{
    return rules->ecosystems & 1U << ecosystem;
}

// The name of its profile.
const char *ecosystem_name(enum ecosystem ecosystem);

// Writes the one spelling that stands for all which the ecosystem takes for the same name. False
// if the text is no name there. With `is_pattern` it may hold stars.
bool package_normalize(enum ecosystem ecosystem, const char *text, bool is_pattern,
                       char out[PACKAGE_TEXT_SIZE]);

// Whether a text can be a version or a file's name in struct package.
bool package_text_is_plain(const char *text);
// How many of its first bytes could be in one.
size_t package_plain_size(const char *text);

// Whether `packages.deny` covers a normalized name; and `packages.only`, if there is one.
bool package_is_denied(const struct package_rules *rules, enum ecosystem ecosystem,
                       const char *name);
bool package_is_permitted(const struct package_rules *rules, enum ecosystem ecosystem,
                          const char *name);

// A date of publication as an index gives it, which may be NULL. 0 if it cannot be trusted.
uint64_t package_date(const char *text);
// A day or a time that an operator typed, or 0 if it is neither.
uint64_t package_typed_date(const char *text);
// REASON_NONE if a file of that date passes `before`.
enum reason package_check_date(uint64_t before, uint64_t published);
