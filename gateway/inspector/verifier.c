// SPDX-License-Identifier: BSD-3-Clause
// Sets OpenSSL up to verify servers, whose bytes it reads. A session is kept only from a handshake
// that passed, and is offered again only by the same sandbox, to the same server, on the same
// trust.
#include "inspector/verifier.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "base/os/file.h"
#include "base/tls.h"

struct verifier {
    SSL_CTX *context;
    char *bundle; // parsed at first use: it would be most of the gateway's start-up time
};

struct kept_session {
    LIST_ENTRY(kept_session) link;
    struct expectation key;
    SSL_SESSION *session;
};

static int expectation_index = -1;

struct expectation *verifier_expectation(const SSL *ssl)
{
    return SSL_get_ex_data(ssl, expectation_index);
}

static void add_certificates(X509_STORE *store, const char *pem)
{
    // One at a time, so that a damaged certificate does not hide those after it.
    for (const char *at = pem; (at = strstr(at, "-----BEGIN ")); at++) {
        const char *next = strstr(at + 1, "-----BEGIN ");
        BIO *text = BIO_new_mem_buf(at, next ? (int)(next - at) : -1);
        X509 *certificate = text ? PEM_read_bio_X509_AUX(text, NULL, NULL, (char[]){""}) : NULL;

        if (certificate)
            X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
        BIO_free(text);
    }
    ERR_clear_error();
}

X509_STORE *verifier_private_store(const char *pem)
{
    X509_STORE *store = X509_STORE_new();

    INVARIANT(store);
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    add_certificates(store, pem);
    return store;
}

static bool is_pinned(const struct rule *rule, const X509 *certificate)
{
    unsigned char *key = NULL, digest[PIN_SIZE];
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key);
    bool hashed = size > 0 && EVP_Digest(key, (size_t)size, digest, NULL, EVP_sha256(), NULL);

    OPENSSL_free(key);
    for (size_t i = 0; hashed && i < rule->pin_count; i++)
        if (memcmp(rule_pin(rule, i), digest, PIN_SIZE) == 0)
            return true;
    return false;
}

static int verify_chain(X509_STORE_CTX *check, void *unused)
{
    const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct expectation *expected = verifier_expectation(ssl);

    (void)unused;
    if (!expected || !expected->rule || X509_verify_cert(check) != 1)
        return 0;
    if (expected->rule->pin_count == 0)
        return 1;
    // The verified chain, not the one that was sent: anyone can append a pinned certificate.
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(check);
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (is_pinned(expected->rule, sk_X509_value(chain, i)))
            return 1;
    X509_STORE_CTX_set_error(check, X509_V_ERR_APPLICATION_VERIFICATION);
    return 0;
}

static void forget(struct kept_session *kept)
{
    LIST_REMOVE(kept, link);
    SSL_SESSION_free(kept->session);
    free(kept);
}

// The search also drops the oldest sessions, if there are too many.
static struct kept_session *find_session(const struct expectation *key)
{
    size_t count = 0;

    for (struct kept_session *kept = LIST_FIRST(&key->sandbox->sessions), *next; kept;
         kept = next) {
        next = LIST_NEXT(kept, link);
        if (kept->key.port == key->port && strcmp(kept->key.host, key->host) == 0 &&
            trust_equal(&kept->key.trust, &key->trust))
            return kept;
        if (++count >= LIMIT_UPSTREAM_SESSIONS)
            forget(kept);
    }
    return NULL;
}

static int keep_session(SSL *ssl, SSL_SESSION *session)
{
    const struct expectation *expected = verifier_expectation(ssl);

    if (!expected)
        return 0;
    struct kept_session *kept = find_session(expected);
    if (kept)
        forget(kept);
    kept = must_alloc(sizeof(*kept));
    kept->key = *expected;
    kept->session = session;
    LIST_INSERT_HEAD(&expected->sandbox->sessions, kept, link);
    return 1;
}

void verifier_forget_sessions(struct inspector_sandbox *sandbox)
{
    for (struct kept_session *kept = LIST_FIRST(&sandbox->sessions), *next; kept; kept = next) {
        next = LIST_NEXT(kept, link);
        forget(kept);
    }
}

static int note_certificate_request(SSL *ssl, X509 **certificate, EVP_PKEY **key)
{
    struct expectation *expected = verifier_expectation(ssl);

    (void)certificate, (void)key;
    if (expected)
        expected->wanted_certificate = true;
    return 0;
}

static void note_alert(const SSL *ssl, int where, int alert)
{
    if (where != SSL_CB_WRITE_ALERT || (alert & 0xff) != SSL_AD_NO_RENEGOTIATION)
        return;
    struct expectation *expected = verifier_expectation(ssl);

    if (expected)
        expected->wanted_renegotiation = true;
}

struct verifier *verifier_new(int trust_fd, struct error *error)
{
    struct verifier *verifier = must_alloc(sizeof(*verifier));

    verifier->context = tls_client_context(error);
    if (!verifier->context ||
        (trust_fd >= 0 &&
         !(verifier->bundle = fd_read(trust_fd, LIMIT_TRUST_FILE_BYTES, NULL, error)))) {
        verifier_free(verifier);
        return NULL;
    }
    expectation_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    INVARIANT(expectation_index >= 0);
    SSL_CTX_set_cert_verify_callback(verifier->context, verify_chain, NULL);
    SSL_CTX_set_client_cert_cb(verifier->context, note_certificate_request);
    SSL_CTX_set_info_callback(verifier->context, note_alert);
    SSL_CTX_clear_options(verifier->context, SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(verifier->context,
                                   SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(verifier->context, keep_session);
    return verifier;
}

void verifier_free(struct verifier *verifier)
{
    if (!verifier)
        return;
    SSL_CTX_free(verifier->context);
    free(verifier->bundle);
    free(verifier);
}

// Resumption checks no certificate, so a session must not outlive the one that it began with.
static bool is_current(SSL_SESSION *session)
{
    const X509 *certificate = SSL_SESSION_get0_peer(session);

    return certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0;
}

SSL *verifier_connect(struct expectation *expected, X509_STORE *authorities, unsigned alpn)
{
    struct verifier *verifier = expected->sandbox->inspector->verifier;

    if (verifier->bundle && !authorities) {
        add_certificates(SSL_CTX_get_cert_store(verifier->context), verifier->bundle);
        free(verifier->bundle);
        verifier->bundle = NULL;
    }
    SSL *ssl = tls_client_new(verifier->context, expected->host, alpn);
    INVARIANT(ssl && SSL_set_ex_data(ssl, expectation_index, expected));
    if (authorities)
        INVARIANT(SSL_set1_verify_cert_store(ssl, authorities));
    const struct kept_session *kept = find_session(expected);
    if (kept && is_current(kept->session))
        SSL_set_session(ssl, kept->session);
    return ssl;
}

void verifier_release(SSL *ssl)
{
    if (ssl)
        SSL_set_ex_data(ssl, expectation_index, NULL);
}
