// SPDX-License-Identifier: BSD-3-Clause
// The certificate authority's files, as control hands them to the signer. The caller never reads
// the key: whatever touches it runs in a short-lived child.
#pragma once

#include "base/error.h"

// Read-only, close-on-exec descriptors of PEM files. Read them with fd_read().
struct authority {
    int key;  // `ca_key` of the signer
    int cert; // `ca_cert` of the signer: the signing certificate, then its issuers if it has any
};

// Opens the CA of a state folder, which must exist: ca.key (mode 0600) and ca.pem. Makes it on
// first use, safely against a concurrent start or a crash. Forks and waits for that child only, so
// SIGCHLD must not be ignored.
bool authority_open(const char *state, struct authority *out, struct error *error);

// Opens an operator's own intermediate instead, and checks that it can sign. Keeps a copy of the
// certificates in the state folder, so that authority_certificates() gives those in use.
bool authority_adopt(const char *state, const char *cert_path, const char *key_path,
                     struct authority *out, struct error *error);

// Accepts descriptors of -1, and leaves them so.
void authority_close(struct authority *authority);

// The PEM text that sandboxes of this state folder must trust, to free; or NULL. It is the
// operator's chain if the last start adopted one. Makes the CA if there is none yet.
char *authority_certificates(const char *state, struct error *error);
