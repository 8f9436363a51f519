// SPDX-License-Identifier: BSD-3-Clause
// The issuer, and the signer's client with this test at the other end of its socket.
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/ipc/leaf.h"
#include "base/limit.h"
#include "base/os/file.h"
#include "certs/authority.h"
#include "certs/issuer.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

static char folder[] = "/tmp/test_leaf.XXXXXX";
static struct issuer *issuer;
static X509_STORE *roots;
static SSL_CTX *tls;
static struct event_base *base;
static struct leaf_link *signer;
static int far_end;

static time_t days_ahead;

// Takes the place of the C library's, so that a test can make the cache old.
int clock_gettime(clockid_t clock, struct timespec *now) // NOLINT: the library's names are reserved
{
    int status = (int)syscall(SYS_clock_gettime, clock, now);

    now->tv_sec += clock == CLOCK_REALTIME ? days_ahead * 86400 : 0;
    return status;
}

struct result {
    int calls;
    bool got;
    struct leaf_cache *to_free;
};

static void on_leaf(void *context, const struct leaf *leaf)
{
    struct result *result = context;

    result->calls++;
    result->got = leaf != NULL;
    leaf_cache_free(result->to_free);
}

static bool take_order(struct sign_request *order)
{
    return recv(far_end, order, sizeof(*order), 0) == sizeof(*order);
}

static void deliver(const struct sign_request *order)
{
    struct sign_reply reply = {.serial = order->serial};
    size_t size = issuer_sign(issuer, order->subject, order->point, reply.certificates);

    assert_true(send(far_end, &reply, sizeof(reply.serial) + size, 0) > 0);
    event_base_loop(base, EVLOOP_NONBLOCK);
}

static size_t serve(void)
{
    struct sign_request order;
    size_t count = 0;

    for (; take_order(&order); count++)
        deliver(&order);
    return count;
}

static X509 *certificate_for(struct leaf_cache *cache, const char *subject)
{
    struct result result = {0};
    X509 *certificate = NULL;
    SSL *ssl = SSL_new(tls);

    assert_non_null(leaf_request(cache, subject, on_leaf, &result));
    assert_int_equal(result.calls, 0);
    serve();
    assert_int_equal(result.calls, 1);
    if (result.got) {
        uint8_t *sent = NULL;

        assert_true(leaf_use(leaf_find(cache, subject), ssl));
        int size = i2d_X509(SSL_get_certificate(ssl), &sent);

        certificate = d2i_X509(NULL, &(const uint8_t *){sent}, size);
        OPENSSL_free(sent);
    }
    SSL_free(ssl);
    return certificate;
}

static int verify(X509 *certificate, const char *subject, long skew)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    X509_VERIFY_PARAM *wanted;
    int verdict;

    assert_true(certificate && X509_STORE_CTX_init(context, roots, certificate, NULL));
    wanted = X509_STORE_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_flags(wanted, X509_V_FLAG_X509_STRICT);
    X509_VERIFY_PARAM_set_purpose(wanted, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM_set_time(wanted, time(NULL) + skew);
    if (!X509_VERIFY_PARAM_set1_ip_asc(wanted, subject))
        X509_VERIFY_PARAM_set1_host(wanted, subject, 0);
    X509_verify_cert(context);
    verdict = X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    return verdict;
}

static void test_leaves_pass_strict_verification(void **state)
{
    static const char *const subjects[] = {
        "ok.test", "metadata", "192.0.2.7", "2001:db8::7",
        "a-name-that-is-longer-than-a-common-name-may-be.in-any-certificate.example.test"};
    const long day = 86400;
    struct leaf_cache *cache = leaf_cache_new(signer);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        X509 *certificate = certificate_for(cache, subjects[i]);

        assert_int_equal(verify(certificate, subjects[i], -6 * day), X509_V_OK);
        assert_int_equal(verify(certificate, subjects[i], 29 * day), X509_V_OK);
        assert_int_equal(verify(certificate, subjects[i], 31 * day), X509_V_ERR_CERT_HAS_EXPIRED);
        assert_int_equal(verify(certificate, "other.test", 0), X509_V_ERR_HOSTNAME_MISMATCH);
        assert_int_equal(X509_check_ca(certificate), 0);
        X509_free(certificate);
    }
    leaf_cache_free(cache);
}

static void test_a_sandbox_outlives_its_cached_leaf(void **state)
{
    struct leaf_cache *cache = leaf_cache_new(signer);
    X509 *first = certificate_for(cache, "ok.test");

    (void)state;
    assert_non_null(leaf_find(cache, "ok.test"));
    days_ahead = 2;
    assert_null(leaf_find(cache, "ok.test"));

    X509 *second = certificate_for(cache, "ok.test");
    days_ahead = 0;
    assert_int_not_equal(X509_cmp(first, second), 0);
    assert_int_equal(verify(second, "ok.test", 2 * 86400L), X509_V_OK);
    X509_free(first);
    X509_free(second);
    leaf_cache_free(cache);
}

static void test_only_names_and_points_are_signed(void **state)
{
    static const char *const subjects[] = {"",        "*.ok.test", "ok.test,DNS:b.test",
                                           "OK.test", "a b",       "@section"};
    uint8_t off_curve[LEAF_POINT_SIZE] = {4, 1}, out[LEAF_CHAIN_BYTES];
    struct leaf_cache *cache = leaf_cache_new(signer);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(subjects); i++)
        assert_null(certificate_for(cache, subjects[i]));
    assert_int_equal(issuer_sign(issuer, "ok.test", off_curve, out), 0);
    leaf_cache_free(cache);
}

static void test_sandboxes_share_no_key_and_caches_are_bounded(void **state)
{
    struct leaf_cache *one = leaf_cache_new(signer), *other = leaf_cache_new(signer);
    X509 *first = certificate_for(one, "ok.test"), *second;
    char name[32];

    (void)state;
    assert_null(leaf_find(other, "ok.test"));
    second = certificate_for(other, "ok.test");
    assert_int_equal(EVP_PKEY_eq(X509_get0_pubkey(first), X509_get0_pubkey(second)), 0);
    for (int i = 0; i < LIMIT_LEAVES; i++) {
        snprintf(name, sizeof(name), "n%d.test", i);
        X509_free(certificate_for(one, name));
        assert_non_null(leaf_find(one, "ok.test"));
    }
    WITNESS_ENFORCED(LEAVES, LIMIT_LEAVES + 1, !leaf_find(one, "n0.test"));
    assert_non_null(leaf_find(one, "n1.test"));
    X509_free(first);
    X509_free(second);
    leaf_cache_free(one);
    leaf_cache_free(other);
}

static void test_waits_share_an_order_and_can_end_early(void **state)
{
    struct leaf_cache *cache = leaf_cache_new(signer);
    struct result kept = {0}, cancelled = {0}, freeing = {.to_free = cache};

    (void)state;
    leaf_request(cache, "ok.test", on_leaf, &kept);
    leaf_cancel(leaf_request(cache, "ok.test", on_leaf, &cancelled));
    leaf_request(cache, "ok.test", on_leaf, &kept);
    assert_int_equal(serve(), 1);
    assert_int_equal(kept.calls, 2);

    // The first callback frees the cache, which ends the other waits; b.test's reply is then stale.
    leaf_request(cache, "a.test", on_leaf, &freeing);
    leaf_request(cache, "a.test", on_leaf, &freeing);
    leaf_request(cache, "b.test", on_leaf, &cancelled);
    assert_int_equal(serve(), 2);
    assert_int_equal(freeing.calls, 1);
    assert_int_equal(cancelled.calls, 0);
}

static void test_a_greedy_sandbox_waits_its_turn(void **state)
{
    struct leaf_cache *greedy = leaf_cache_new(signer), *modest = leaf_cache_new(signer);
    struct result many = {0}, one = {0};
    struct sign_request order;
    char name[32];

    (void)state;
    for (int i = 0; i < LIMIT_LEAF_WAITS; i++) {
        snprintf(name, sizeof(name), "n%d.test", i);
        assert_non_null(leaf_request(greedy, name, on_leaf, &many));
    }
    WITNESS_ENFORCED(LEAF_WAITS, LIMIT_LEAF_WAITS + 1,
                     !leaf_request(greedy, "more.test", on_leaf, &many));
    leaf_request(modest, "ok.test", on_leaf, &one);
    while (one.calls == 0 && take_order(&order))
        deliver(&order);
    assert_true(one.got);
    assert_in_range(many.calls, 1, 16);
    leaf_cache_free(greedy);
    leaf_cache_free(modest);
    serve();
}

static void test_a_lost_order_is_sent_again(void **state)
{
    struct leaf_cache *cache = leaf_cache_new(signer);
    struct result result = {0};
    struct sign_request order;

    (void)state;
    leaf_request(cache, "ok.test", on_leaf, &result);
    assert_true(take_order(&order));
    while (result.calls == 0) {
        event_base_loop(base, EVLOOP_ONCE);
        serve();
    }
    assert_true(result.got);
    leaf_cache_free(cache);
}

static int set_up(void **state)
{
    struct authority authority = {-1, -1};
    struct error error;
    char *path;
    int ends[2];

    (void)state;
    assert_true(mkdtemp(folder) && authority_open(folder, &authority, &error));
    issuer = issuer_load(authority.key, authority.cert, &error);
    authority_close(&authority);
    roots = X509_STORE_new();
    path = must_format("%s/ca.pem", folder);
    assert_true(issuer && X509_STORE_load_file(roots, path));
    free(path);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    tls = SSL_CTX_new(TLS_server_method());
    base = event_base_new();
    signer = leaf_link_new(base, ends[0]);
    far_end = ends[1];
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    leaf_link_free(signer);
    event_base_free(base);
    SSL_CTX_free(tls);
    X509_STORE_free(roots);
    issuer_free(issuer);
    return chdir(folder) || unlink("ca.key") || unlink("ca.pem") || unlink("ca.lock") ||
           rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_leaves_pass_strict_verification),
        cmocka_unit_test(test_a_sandbox_outlives_its_cached_leaf),
        cmocka_unit_test(test_only_names_and_points_are_signed),
        cmocka_unit_test(test_sandboxes_share_no_key_and_caches_are_bounded),
        cmocka_unit_test(test_waits_share_an_order_and_can_end_early),
        cmocka_unit_test(test_a_greedy_sandbox_waits_its_turn),
        cmocka_unit_test(test_a_lost_order_is_sent_again),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
