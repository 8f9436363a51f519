// SPDX-License-Identifier: BSD-3-Clause
// What OpenSSL leaves to us: a client's list of protocols, and an order for a certificate.
#include "base/tls.h"

#include <fcntl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "certs/issuer.h"
#include "tests/fuzz/targets/fake_host.h"

static SSL_CTX_alpn_select_cb_func choose;

void keep_chooser(SSL_CTX *context, SSL_CTX_alpn_select_cb_func chooser, void *argument)
    FUZZ_REPLACES(SSL_CTX_set_alpn_select_cb);
void keep_chooser(SSL_CTX *context, SSL_CTX_alpn_select_cb_func chooser, void *argument)
{
    (void)context, (void)argument;
    choose = chooser;
}

// What is chosen was offered, with its length.
static void run_alpn(const void *subject, const uint8_t *bytes, size_t size)
{
    static SSL *ssl;
    const uint8_t *chosen;
    uint8_t length;
    struct error error;

    (void)subject;
    if (!ssl)
        ssl = tls_server_new(tls_server_context(&error), ALPN_HTTP1 | ALPN_HTTP2);
    if (choose(ssl, &chosen, &length, bytes, (unsigned)size, NULL) == SSL_TLSEXT_ERR_OK)
        INVARIANT(memmem(bytes, size, chosen - 1, length + 1U));
}
FUZZ_TARGET(alpn, .run = run_alpn);

static struct issuer *new_issuer(void)
{
    struct error error;
    int key = open(fuzz_ca()->key, O_RDONLY), root = open(fuzz_ca()->certificate, O_RDONLY);
    struct issuer *issuer = issuer_load(key, root, &error);

    INVARIANT(issuer);
    fd_close(&key);
    fd_close(&root);
    return issuer;
}

// The one name of a leaf is its subject, and has no wildcard.
static void check_leaf(const uint8_t *der, size_t size, const char *subject)
{
    X509 *leaf = d2i_X509(NULL, &der, (long)size);
    GENERAL_NAMES *names = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);

    INVARIANT(sk_GENERAL_NAME_num(names) == 1 && !strchr(subject, '*'));
    INVARIANT(X509_check_ip_asc(leaf, subject, 0) == 1 ||
              X509_check_host(leaf, subject, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) == 1);
    GENERAL_NAMES_free(names);
    X509_free(leaf);
}

// A subject and a NUL, then the public key's point.
static void run_signer(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct issuer *issuer;
    char *order = fuzz_copy(bytes, size, 1 + LEAF_POINT_SIZE);
    uint8_t chain[LEAF_CHAIN_BYTES];

    (void)subject;
    if (!issuer)
        issuer = new_issuer();
    size = issuer_sign(issuer, order, (uint8_t *)order + strlen(order) + 1, chain);
    if (size > 0)
        check_leaf(chain, size, order);
    free(order);
}
FUZZ_TARGET(signer, .run = run_signer);
