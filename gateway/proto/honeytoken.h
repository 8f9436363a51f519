// SPDX-License-Identifier: BSD-3-Clause
// Honeytokens: the credentials that decoys hand to one sandbox, the operator's own, and a scanner
// that finds them again in a stream. It knows a token as it is, percent-encoded, and inside Base64
// at any alignment (so in Basic credentials too), however the stream is cut into chunks.
#pragma once

#include <jansson.h>

#include "base/events/record.h"
#include "proto/http/head.h"
#include "proto/seed.h"

enum {
    HONEYTOKEN_MIN = 8,     // a shorter one would turn up by chance
    HONEYTOKEN_SIZE = 384,  // holds any derived token
    HONEYTOKEN_WINDOW = 96, // the most bytes that a match spans
    HONEYTOKEN_NAME_SIZE = 64,
};

enum honeytoken_kind {
    HONEYTOKEN_AWS_KEY_ID,
    HONEYTOKEN_AWS_SECRET,
    HONEYTOKEN_AWS_SESSION,
    HONEYTOKEN_STS_KEY_ID,
    HONEYTOKEN_STS_SECRET,
    HONEYTOKEN_STS_SESSION,
    HONEYTOKEN_GCP,
    HONEYTOKEN_AZURE,
    HONEYTOKEN_KUBERNETES,
    HONEYTOKEN_DATABASE,
    HONEYTOKEN_REDIS,
    HONEYTOKEN_SSH,
    HONEYTOKEN_GIT,
    HONEYTOKEN_NPM,
    HONEYTOKEN_PYPI,
    HONEYTOKEN_REGISTRY,
    HONEYTOKEN_KINDS
};

// Returns out.
char *honeytoken_derive(const struct seed *seed, enum honeytoken_kind kind,
                        char out[HONEYTOKEN_SIZE]);

// Whether the decoys hand out a token of this name.
bool honeytoken_is_derived(const char *name);

// What a scan found. It lives as long as its set.
struct honeytoken {
    const char *name;   // "aws_access_key_id", or the operator's name for it
    const char *origin; // where a sandbox can have got it: "AWS metadata service", "policy"
};

// One sandbox's tokens. The derived ones and the tables (about 16 KB) are made at the first scan.
struct honeytokens;

struct honeytokens *honeytokens_new(const struct seed *seed);
void honeytokens_free(struct honeytokens *tokens);

// Adds one of the operator's; false if it is shorter than HONEYTOKEN_MIN. Of a long one, the last
// 64 bytes are looked for.
bool honeytokens_add(struct honeytokens *tokens, const char *name, const char *value);
// The same for each of a JSON array of {"name", "value"}; false if any is unusable.
bool honeytokens_add_listed(struct honeytokens *tokens, const json_t *listed);

// The state of one stream. Zero it to begin. It does not point into the set.
struct honeytoken_scan {
    struct honeytoken_tail {
        uint8_t bytes[HONEYTOKEN_WINDOW];
        uint8_t size;
    } plain, decoded;  // the stream's last bytes, as sent and without their % escapes
    uint8_t escape[2]; // one that has begun, and is not in `decoded` yet
    uint8_t escape_size;
};

// Returns the first token that ends in this chunk, or NULL. Scan a chunk before passing it on, and
// no whole token leaves. `scan` may be NULL for text that stands alone, such as a header.
const struct honeytoken *honeytoken_scan(struct honeytokens *tokens, struct honeytoken_scan *scan,
                                         const void *bytes, size_t size);

// For the name of a header or a host, whose case clients change as they like. It may be NULL.
const struct honeytoken *honeytoken_scan_name(struct honeytokens *tokens, const char *name);

// For all of a request's head, or its trailers.
const struct honeytoken *honeytoken_scan_head(struct honeytokens *tokens,
                                              const struct http_head *head);

// Adds honeytoken.name and honeytoken.origin to a record.
void honeytoken_describe(const struct honeytoken *token, struct record *record);
