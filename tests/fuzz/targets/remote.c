// SPDX-License-Identifier: BSD-3-Clause
// The API over TLS, from a client through the remote worker to control. A socket pair stands for
// the client's connection. The first byte chooses what the input is:
//
//   't'  a certificate's flaws, how many bytes go at a time, a line of common names separated by
//        commas, and what an OpenSSL client with that certificate sends
//   'p'  how many bytes go at a time, and bytes for the same address with no TLS
//   'm'  the same for the address for metrics
//   'w'  a line for each message to control from a worker that has been taken over
#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "control/api/remote.h"
#include "remote/connection.h"
#include "remote/report.h"
#include "tests/fuzz/targets/control_bench.h"

enum flaw {
    FLAW_NO_CERTIFICATE = 1,
    FLAW_OTHER_ISSUER = 2,
    FLAW_EXPIRED = 4,
    FLAW_OLD_VERSION = 8, // of TLS
};

enum {
    HANDSHAKE_FLIGHTS = 3,
    MOST_MESSAGES = 8,
    DAY_SECONDS = 86400,
};

static struct {
    SSL_CTX *server, *client;
    X509 *ca;
    EVP_PKEY *ca_key, *client_key;
} tls;

static struct {
    uint8_t kind;        // the input's first byte
    struct cursor names; // of a certificate with no flaw; else empty
} client;

static void set_up_tls(void)
{
    const struct fuzz_ca *ca = fuzz_ca();
    BIO *certificate = BIO_new_file(ca->certificate, "r"), *key = BIO_new_file(ca->key, "r");
    struct tls_files files = {ca->certificate, ca->key, ca->certificate};
    struct error error;

    tls.server = tls_mutual_context(true, &files, &error);
    tls.client = SSL_CTX_new(TLS_client_method());
    tls.ca = PEM_read_bio_X509(certificate, NULL, NULL, NULL);
    tls.ca_key = PEM_read_bio_PrivateKey(key, NULL, NULL, NULL);
    tls.client_key = EVP_EC_gen("P-256");
    INVARIANT(tls.server && tls.client && tls.ca && tls.ca_key && tls.client_key);
    BIO_free(certificate);
    BIO_free(key);
}

static bool is_proved(const char *name)
{
    return strlen(name) == client.names.left &&
           (!name[0] || memcmp(name, client.names.at, client.names.left) == 0);
}

// The worker vouches for no other name, whether or not the configuration lists it.
__typeof__(report_connection) check_and_report FUZZ_REPLACES(report_connection);
FUZZ_REAL(report_connection);
uint64_t check_and_report(const char *user, const char *peer)
{
    INVARIANT(is_proved(user));
    return real_report_connection(user, peer);
}

// Whoever calls is no user of the host, and has only the role of the name that was proved.
static void check_and_route(struct api_call *call)
{
    const struct credentials *caller = &call->credentials;

    INVARIANT(caller->is_remote && !credentials_is_root(caller) && client.kind != 'p');
    INVARIANT(caller->access ==
              (caller->name[0] ? config_access(control.config, caller->name) : ACCESS_METRICS));
    INVARIANT(client.kind != 't' || (caller->name[0] && is_proved(caller->name)));
    if (client.kind == 'm')
        INVARIANT(!caller->name[0] && strcmp(call->method, "GET") == 0 &&
                  evbuffer_get_length(call->body) == 0 &&
                  (!strcmp(call->target, "/metrics") || !strcmp(call->target, "/v1/ready")));
    api_route(call);
}

// Control replaces the link whenever the worker shuts it down.
static int link_to_control(void)
{
    struct order order = {0};

    remote_add_fds(&order);
    INVARIANT(order.fd_count == 1);
    return order.fds[0].fd;
}

static void run_both(void)
{
    struct message answer;

    control_bench_settle();
    while (channel_receive(link_to_control(), &answer) == CHANNEL_OK) {
        connection_join(message_number(&answer, "serial"), message_take_fd(&answer, "connection"));
        message_clear(&answer);
        control_bench_settle();
    }
}

static int connect_to_worker(SSL_CTX *context)
{
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr = {htonl(0xc0000209)}};
    int ends[2];

    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    report_start(link_to_control());
    connection_start(control.base, ends[1], (struct sockaddr *)&from, context);
    return ends[0];
}

// A name that OpenSSL will not write leaves the client with no certificate.
static void give_certificate(SSL *ssl, struct cursor names, unsigned flaws)
{
    X509 *certificate = X509_new();
    X509_NAME *subject = X509_get_subject_name(certificate);

    while (names.left > 0) {
        struct cursor name = fuzz_take_until(&names, ',');

        X509_NAME_add_entry_by_NID(subject, NID_commonName, V_ASN1_UTF8STRING, name.at,
                                   (int)name.left, -1, 0);
    }
    X509_set_issuer_name(certificate, X509_get_subject_name(tls.ca));
    X509_gmtime_adj(X509_getm_notBefore(certificate), -2L * DAY_SECONDS);
    X509_gmtime_adj(X509_getm_notAfter(certificate), (flaws & FLAW_EXPIRED ? -1 : 1) * DAY_SECONDS);
    X509_set_pubkey(certificate, tls.client_key);
    if (X509_sign(certificate, flaws & FLAW_OTHER_ISSUER ? tls.client_key : tls.ca_key,
                  EVP_sha256()) > 0 &&
        SSL_use_certificate(ssl, certificate))
        SSL_use_PrivateKey(ssl, tls.client_key);
    X509_free(certificate);
    ERR_clear_error();
}

// With no `ssl`, the bytes go as they are.
static void converse(int fd, SSL *ssl, struct cursor input, size_t step)
{
    char answer[4096];

    while (input.left > 0) {
        size_t size = step ? size_min(step, input.left) : input.left;
        const uint8_t *piece = cursor_take(&input, size);

        if ((ssl ? SSL_write(ssl, piece, (int)size) : write(fd, piece, size)) <= 0)
            break;
        run_both();
    }
    while ((ssl ? SSL_read(ssl, answer, sizeof(answer)) : read(fd, answer, sizeof(answer))) > 0)
        run_both();
    ERR_clear_error();
    close(fd);
    run_both();
}

static void call_over_tls(struct cursor input)
{
    unsigned flaws = cursor_u8(&input) % (2 * FLAW_OLD_VERSION);
    size_t step = cursor_u8(&input);
    struct cursor names = fuzz_take_until(&input, '\n');
    SSL *ssl = SSL_new(tls.client);
    int fd = connect_to_worker(tls.server);

    // A comma at the end begins no further name.
    names.left -= names.left > 1 && names.at[names.left - 1] == ',';
    if (!flaws)
        client.names = names;
    if (!(flaws & FLAW_NO_CERTIFICATE))
        give_certificate(ssl, names, flaws);
    if (flaws & FLAW_OLD_VERSION)
        SSL_set_max_proto_version(ssl, TLS1_2_VERSION);
    SSL_set_fd(ssl, fd);
    for (int flight = 0; flight < HANDSHAKE_FLIGHTS && SSL_connect(ssl) != 1; flight++)
        run_both();
    converse(fd, ssl, input, step);
    SSL_free(ssl);
}

// Each connection that control grants is used for one call.
static void forge_messages(struct cursor input)
{
    static const char request[] = "GET /v1/status HTTP/1.1\r\nHost: a\r\n\r\n";

    for (size_t count = 0; count < MOST_MESSAGES && input.left > 0; count++) {
        struct cursor line = fuzz_take_until(&input, '\n');
        int link = link_to_control(), passed = STDERR_FILENO;
        bool passes_one = line.at && memmem(line.at, line.left, "fds", strlen("fds"));
        struct message answer;

        INVARIANT(send_with_fds(link, line.at, line.left, &passed, passes_one) >= 0);
        control_bench_settle();
        if (channel_receive(link_to_control(), &answer) != CHANNEL_OK)
            continue;
        if (answer.fd_count > 0)
            (void)fd_write(answer.fds[0], request, strlen(request));
        control_bench_settle();
        message_clear(&answer);
    }
}

static void run_remote(const void *subject, const uint8_t *bytes, size_t size)
{
    struct cursor input = cursor_of(bytes, size);

    (void)subject;
    if (!tls.server)
        set_up_tls();
    control_bench_open(check_and_route);
    client.kind = cursor_u8(&input);
    client.names = (struct cursor){0};
    if (client.kind == 't') {
        call_over_tls(input);
    } else if (client.kind == 'w') {
        forge_messages(input);
    } else if (client.kind == 'p' || client.kind == 'm') {
        size_t step = cursor_u8(&input);

        converse(connect_to_worker(client.kind == 'p' ? tls.server : NULL), NULL, input, step);
    }
    control_bench_close();
}
FUZZ_TARGET(remote, .run = run_remote);
