// SPDX-License-Identifier: BSD-3-Clause
// S3's buckets: where a request points, and what it can ask of a whole bucket.
#pragma once

#include "honeynet/core/call.h"

#define S3_XML "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
#define S3_XMLNS " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\""
#define TYPE_XML "application/xml"

struct s3_path {
    const char *bucket, *key; // either may be empty
    const char *space;        // the bucket's collection in the store
    struct store *store;
};

// `path` is BUCKET/KEY. The first call fills the company's bucket.
struct s3_path s3_locate(struct call *call, const char *path);

bool s3_refuse(struct call *call, unsigned status, const char *code, const char *message);
const char *s3_etag(struct call *call, const struct store_item *object);
// What the company's own object holds, in words; or "an object".
const char *s3_contents(struct call *call, const struct s3_path *where);

// For a request with no key.
bool s3_serve_bucket(struct call *call, const struct s3_path *where);
