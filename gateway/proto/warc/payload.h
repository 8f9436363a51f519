// SPDX-License-Identifier: BSD-3-Clause
// The HTTP message in a WARC record, as crawlers keep it: with its framing, and perhaps cut short.
#pragma once

#include "proto/warc/warc.h"

// "" if it is absent.
static inline const char *warc_field(const struct http_head *head, const char *name)
{
    const char *value = http_head_get(head, name);

    return value ? value : "";
}

// As warc_read_http(), but past any 1xx replies. Returns the head's bytes: none if it has no end.
struct cursor warc_read_final_head(struct cursor *block, struct http_head *head);

// The status in the first line of a head from warc_read_http(), or 0.
unsigned warc_status_of(const struct http_head *head);

// Adds the body that follows a head to `out`, without its chunks. False if it is not whole.
bool warc_read_body(struct cursor block, const struct http_head *head, struct evbuffer *out);

// False only if the record gives a SHA-1 of its block, as wget does, and that is wrong.
bool warc_digest_holds(const struct warc_record *record);
