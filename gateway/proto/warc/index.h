// SPDX-License-Identifier: BSD-3-Clause
// The index of a WARC file: its replies, ready to send, and a sorted table that finds them.
//
// The indexer makes one, and the honeynet maps it. It is never stored. It holds the replies' heads
// and bodies, then the rows, then their number. Whoever wrote the WARC file may have taken the
// indexer over, so a reader checks every offset.
#pragma once

#include <stdio.h>

#include "base/cursor.h"
#include "base/error.h"

struct warc_key {
    uint8_t bytes[16];
};

#define WARC_ANY_BODY "*"
#define WARC_CONDITIONAL "conditional"

struct warc_request {
    const char *method;
    bool tls;
    const char *host; // canonical
    uint16_t port;
    const char *target;
    const char *variant; // the Range that a 206 answered, WARC_CONDITIONAL for a 304, or ""
    const char *body;    // its SHA-256 in hexadecimal, or WARC_ANY_BODY
};

struct warc_key warc_key_of_request(const struct warc_request *request);
// Its row is empty, and says only that the file has replies from the host.
struct warc_key warc_key_of_host(const char *host);
// For the reply that has this WARC-Payload-Digest.
struct warc_key warc_key_of_payload(const char *digest);

enum warc_row_flag {
    WARC_ROW_DECODED = 1, // its Content-Encoding has been undone
    WARC_ROW_PARTIAL = 2, // the reply is cut short or unreadable, and must not be sent
    WARC_ROW_REVISIT = 4, // its body is that of `payload`, which may be in another file
};

// Rows are sorted by key, and those of one key are in the order of the WARC file.
struct warc_row {
    struct warc_key key, payload;
    uint32_t at, head_size, body_size, flags;
};

// The rows of one key.
struct warc_match {
    size_t first, count;
};

size_t warc_index_rows(struct cursor index);
struct warc_match warc_index_find(struct cursor index, struct warc_key key);
// `number` is one that a match gave. False if the row points outside the index.
bool warc_index_read(struct cursor index, size_t number, struct warc_row *row, struct cursor *head,
                     struct cursor *body);

// Indexes a WARC file, plain or gzip. Neither it nor its replies may unpack to more than `most`
// bytes. After a success, `outcome` says in a line what it holds.
bool warc_index_build(struct cursor file, size_t most, FILE *out, struct error *outcome);
