// SPDX-License-Identifier: BSD-3-Clause
// Reads a sandbox's TLS ClientHello, however it is cut into segments and records.
#pragma once

#include "base/name.h"
#include "base/reason.h"
#include "base/tls.h"

enum hello_result {
    HELLO_BAD,     // TLS, but refused: see `reason`
    HELLO_NOT_TLS, // known from the first two bytes
    HELLO_MORE,
    HELLO_DONE,
};

struct hello {
    enum reason reason;   // of HELLO_BAD
    size_t size;          // HELLO_DONE: the bytes of its records. HELLO_MORE: the least it can be
    char name[NAME_SIZE]; // the SNI in canonical form, or "" if there is none or it is an address
    unsigned alpn;        // a set of enum alpn; 0 without the extension
    char first_alpn[32];  // the client's first choice, made printable
    uint16_t version;     // the highest offered, such as 0x0304
    bool ech;             // Encrypted Client Hello, real or placeholder, or its forerunner ESNI

    // For the log alone: the SNI as sent, made printable. A refused hello keeps it.
    char sent_name[NAME_SIZE];
};

// `bytes` is everything that the client has sent so far: keep it, as the handshake or the relay
// will need it, and call again when there is more. The result is never HELLO_MORE for
// LIMIT_HELLO_BYTES or over, so no more than that need be kept or passed.
enum hello_result hello_read(const void *bytes, size_t size, struct hello *out);
