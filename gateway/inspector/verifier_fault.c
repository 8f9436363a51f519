// SPDX-License-Identifier: BSD-3-Clause
// Says why TLS with a server failed, and which key of the policy remedies that.
#include <stdio.h>

#include "inspector/verifier.h"

enum reason verifier_fault(const SSL *ssl)
{
    const struct expectation *expected = verifier_expectation(ssl);

    switch (SSL_get_verify_result(ssl)) {
    case X509_V_OK:
        return expected->wanted_certificate ? REASON_UPSTREAM_CLIENT_CERTIFICATE
                                            : REASON_UPSTREAM_HANDSHAKE;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return REASON_UPSTREAM_EXPIRED;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return REASON_UPSTREAM_WRONG_NAME;
    case X509_V_ERR_APPLICATION_VERIFICATION:
        return REASON_UPSTREAM_PIN;
    default:
        return REASON_UPSTREAM_UNTRUSTED;
    }
}

enum reason verifier_late_fault(const SSL *ssl, bool by_alert)
{
    const struct expectation *expected = ssl ? verifier_expectation(ssl) : NULL;

    if (expected && expected->wanted_renegotiation)
        return REASON_UPSTREAM_RENEGOTIATION;
    // Many servers ask for a certificate and do without, so the asking alone explains nothing.
    if (expected && expected->wanted_certificate && by_alert && SSL_version(ssl) == TLS1_3_VERSION)
        return REASON_UPSTREAM_CLIENT_CERTIFICATE;
    return REASON_NONE;
}

static const char *remedy_for(enum reason fault)
{
    switch (fault) {
    case REASON_UPSTREAM_UNTRUSTED:
        return "; if the server omits an intermediate or has a private authority, name the "
               "issuer's certificate in the rule's ca";
    case REASON_UPSTREAM_CLIENT_CERTIFICATE:
        return "; to let the client show its certificate, give the rule mode = \"sni\"";
    case REASON_UPSTREAM_RENEGOTIATION:
        return "; to let the client renegotiate, give the rule mode = \"sni\"";
    case REASON_UPSTREAM_HANDSHAKE:
        return "; to leave TLS to the client, give the rule mode = \"sni\"";
    default:
        return "";
    }
}

void verifier_explain(enum reason fault, const char *cause, char *out, size_t size)
{
    snprintf(out, size, "%s%s", cause, remedy_for(fault));
}
