// SPDX-License-Identifier: BSD-3-Clause
// Pairs a reply in a WARC file with the request that it answered, whose record may lie anywhere.
#pragma once

#include <jansson.h>

#include "base/sandbox_id.h"
#include "proto/warc/index.h"
#include "proto/warc/warc.h"

struct question {
    struct http_head head; // empty if the file has no such request, which is then taken for a GET
    struct http_host host;
    struct warc_request request;
    char digest[2 * DIGEST_SIZE + 1];
};

// Notes in the object `requests` where in the file a request's record begins.
void question_note(json_t *requests, const struct warc_record *request, size_t offset);

// False unless the reply's URI is HTTP's. `out` points into `reply`; clear its head after use.
bool question_read(struct cursor file, json_t *requests, struct warc_record *reply,
                   struct question *out);
