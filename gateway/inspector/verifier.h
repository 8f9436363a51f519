// SPDX-License-Identifier: BSD-3-Clause
// TLS towards servers: who is trusted, key pins, and each sandbox's own sessions.
#pragma once

#include "inspector/sandbox.h"

enum {
    VERIFIER_DETAIL_SIZE = 256 // enough for verifier_explain()
};

struct verifier;

// Equal for two rules exactly when their `ca`, `pins` and `connect_to` are.
struct trust_id {
    uint8_t bytes[DIGEST_SIZE];
};

static inline bool trust_equal(const struct trust_id *a, const struct trust_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

// trust_fd is a PEM bundle, or -1 to trust nobody. It stays open.
struct verifier *verifier_new(int trust_fd, struct error *error);
void verifier_free(struct verifier *verifier);

// A store in which each certificate of this PEM text is an anchor, root or not.
X509_STORE *verifier_private_store(const char *pem);

// The identity that one connection's server must prove. It must stay valid until the connection is
// freed or given to verifier_release().
struct expectation {
    struct inspector_sandbox *sandbox;
    char host[NAME_SIZE];
    uint16_t port;
    struct trust_id trust;
    const struct rule *rule; // read during the handshake only

    // What the server has asked for and not been given.
    bool wanted_certificate;
    bool wanted_renegotiation;
};

// A client whose handshake succeeds only if the chain, the name and the pins are all right.
// `authorities` are the rule's own, or NULL for the gateway's bundle.
SSL *verifier_connect(struct expectation *expected, X509_STORE *authorities, unsigned alpn);
void verifier_release(SSL *ssl); // accepts NULL

// What verifier_connect() was given, or NULL once it is released.
struct expectation *verifier_expectation(const SSL *ssl);

// Why a handshake failed.
enum reason verifier_fault(const SSL *ssl);

// What TLS has to say about a connection that failed later, or REASON_NONE. Under TLS 1.3 a server
// turns a client down only after the client's handshake is over.
enum reason verifier_late_fault(const SSL *ssl, bool by_alert);

// Writes the cause of a fault, with the key of the policy that remedies it if there is one.
void verifier_explain(enum reason fault, const char *cause, char *out, size_t size);

void verifier_forget_sessions(struct inspector_sandbox *sandbox);
