// SPDX-License-Identifier: BSD-3-Clause
// Receipts: a signed statement of a sandbox's policies, totals and the head of its hash chain.
// The signature is Ed25519, over "sallyport receipt v1\n" and then the payload's text.
#pragma once

#include "control/sandboxes/sandbox.h"

#define RECEIPTS_FILE "receipts.jsonl"
#define RECEIPT_PUBLIC_KEY_FILE "receipt.pub"

// Makes the key on first use.
bool receipts_start(struct error *error);

// Signs one, adds it to RECEIPTS_FILE, and returns it.
json_t *receipt_issue(const struct sandbox *sandbox);

// Tries again to write those that a full disk refused.
void receipts_flush(void);
// Their lines, which last until the next call to this file.
const char *receipts_unwritten(size_t *size);
// Tries a last time, and otherwise prints them and logs the loss.
void receipts_stop(void);

// Offline. Returns the payload if one of the keys, in PEM, signed it.
json_t *receipt_open(const json_t *receipt, const char *public_keys, struct error *error);

// Offline. Reads the next line of a log, without its ending, into a hash chain that began as
// zeroes. It passes over other sandboxes' lines. `warc`, which may be NULL, is an array that gets
// the `warc` of each of its own.
bool receipt_read_line(const json_t *payload, const char *text, size_t size,
                       struct hash_chain *chain, json_t *warc, struct error *error);
// Whether what has been read is exactly what was signed.
bool receipt_matches(const json_t *payload, const struct hash_chain *chain, struct error *error);
