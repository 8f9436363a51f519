// SPDX-License-Identifier: BSD-3-Clause
// The CA's own few certificates, one by one, for the trust stores that take them so.
#pragma once

#include "base/error.h"

struct anchor {
    uint8_t *der;
    size_t size;
    char *pem;
    char *base64;               // on one line
    unsigned long subject_hash; // what OpenSSL names it by in a folder
};

// The zero value is empty.
struct anchors {
    struct anchor *items;
    size_t count;
};

bool anchors_read(struct anchors *anchors, const char *ca_pem, struct error *error);
void anchors_clear(struct anchors *anchors);

// Makes an NSS database that trusts them for TLS servers, in an empty folder (certs/nss.c). NSS
// must have been loaded first; if that failed, writing says why.
void anchors_load_nss(void);
bool anchors_write_nss(const struct anchors *anchors, const char *folder, struct error *error);
