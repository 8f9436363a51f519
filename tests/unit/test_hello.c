// SPDX-License-Identifier: BSD-3-Clause
// The ClientHello reader, on hellos made by hand and one made by OpenSSL.
#include <openssl/sha.h>

#include "base/cursor.h"
#include "base/limit.h"
#include "inspector/hello_watch.h"
#include "proto/hello.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

#define SNI "\0\0\0\x0d\0\x0b\0\0\x08OK.Test."
#define ALPN "\0\x10\0\x0e\0\x0c\2h2\x08http/1.1"
#define VERSIONS "\0\x2b\0\7\6\x7a\x7a\3\4\3\3"

struct bytes {
    uint8_t at[2 * LIMIT_HELLO_BYTES];
    size_t size;
};

static struct bytes message;
static struct bytes records;

static void add(struct bytes *to, const void *bytes, size_t size)
{
    memcpy(to->at + to->size, bytes, size);
    to->size += size;
}

static void add_be16(struct bytes *to, size_t number)
{
    store_be16(to->at + to->size, (uint16_t)number);
    to->size += 2;
}

// The extensions follow a padding one, which brings the message to `total` bytes.
static void make_message(const char *extensions, size_t size, size_t total)
{
    memset(&message, 0, sizeof(message));
    add(&message, "\1\0", 2);
    add_be16(&message, total - 4);
    add(&message, "\3\3", 2);
    message.size += 32;
    add(&message, "\0\0\2\x13\1\1\0", 7);
    add_be16(&message, total - message.size - 2);
    add_be16(&message, 21);
    add_be16(&message, total - message.size - 2 - size);
    message.size = total - size;
    add(&message, extensions, size);
}

static void make_records(size_t first, size_t others)
{
    records.size = 0;
    for (size_t at = 0, size; at < message.size; at += size) {
        size = size_min(at ? others : first, message.size - at);
        add(&records, "\x16\3\1", 3);
        add_be16(&records, size);
        add(&records, message.at + at, size);
    }
}

static void expect_usual(size_t size)
{
    struct hello hello;

    assert_int_equal(hello_read(records.at, size, &hello), HELLO_DONE);
    assert_string_equal(hello.name, "ok.test");
    assert_string_equal(hello.first_alpn, "h2");
    assert_int_equal(hello.alpn, ALPN_HTTP1 | ALPN_HTTP2);
    assert_int_equal(hello.version, 0x0304);
    assert_int_equal(hello.size, records.size);
    assert_false(hello.ech);
}

static void expect_more(size_t size)
{
    struct hello hello;

    assert_int_equal(hello_read(records.at, size, &hello), HELLO_MORE);
    assert_in_range(hello.size, size + 1, records.size);
}

static void every_cut_gives_the_same_answer(void **state)
{
    (void)state;
    make_message(SNI ALPN VERSIONS, sizeof(SNI ALPN VERSIONS) - 1, 1800);
    for (size_t cut = 1; cut <= message.size; cut++) {
        make_records(cut, message.size);
        expect_more(cut);
        expect_more(records.size - 1);
        expect_usual(records.size);
        expect_usual(records.size + 10);
        make_records(cut, cut);
        expect_usual(records.size);
    }
    make_records(100, 700);
    for (size_t size = 0; size < records.size; size++)
        expect_more(size);
}

static void ambiguous_extensions_are_refused(void **state)
{
#define ROW(text, reason)                       \
    {                                           \
        text, sizeof(text) - 1, REASON_##reason \
    }
    static const struct {
        const char *text;
        size_t size;
        enum reason reason;
    } rows[] = {
        ROW(SNI SNI, TLS_MALFORMED),
        ROW(SNI "\x12\x34\0\0\x12\x34\0\0", TLS_MALFORMED),
        ROW(SNI "\x12\x34\0\1", TLS_MALFORMED),
        ROW(SNI "\x12", TLS_MALFORMED),
        ROW("\0\x10\0\3\0\1\0", TLS_MALFORMED),
        ROW("\0\0\0\7\0\4\0\0\1aX", TLS_MALFORMED),
        ROW("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b", TLS_BAD_NAME),
        ROW("\0\0\0\6\0\4\1\0\1a", TLS_BAD_NAME),
        ROW("\0\0\0\5\0\3\0\0\0", TLS_BAD_NAME),
        ROW("\0\0\0\x16\0\x14\0\0\021bad.test\0.ok.test", TLS_BAD_NAME),
        ROW("\0\0\0\x10\0\x0e\0\0\013192.0.2.1\0x", TLS_BAD_NAME),
    };
    struct hello hello;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        make_message(rows[i].text, rows[i].size, 200);
        make_records(200, 200);
        assert_int_equal(hello_read(records.at, records.size, &hello), HELLO_BAD);
        assert_int_equal(hello.reason, rows[i].reason);
        assert_string_equal(hello.name, "");
    }
}

static void ech_is_seen_and_an_address_is_no_name(void **state)
{
    static const char extensions[] = "\0\0\0\x0e\0\x0c\0\0\011192.0.2.1\xfe\x0d\0\1\0";
    struct hello hello;

    (void)state;
    make_message(extensions, sizeof(extensions) - 1, 200);
    make_records(200, 200);
    assert_int_equal(hello_read(records.at, records.size, &hello), HELLO_DONE);
    assert_true(hello.ech);
    assert_string_equal(hello.sent_name, "192.0.2.1");
    assert_string_equal(hello.name, "");
}

static void records_are_strict_and_bounded(void **state)
{
    struct hello hello;

    (void)state;
    assert_int_equal(hello_read("G", 1, &hello), HELLO_NOT_TLS);
    assert_int_equal(hello_read("\x16\1", 2, &hello), HELLO_NOT_TLS);
    assert_int_equal(hello_read("\x16\3\1\0\0", 5, &hello), HELLO_BAD);
    assert_int_equal(hello_read("\x16\3\1\0\1\2", 6, &hello), HELLO_BAD);
    assert_int_equal(hello_read("\x16\3\1\0\1\1\x17\3\3\0\1", 11, &hello), HELLO_BAD);

    make_message(SNI, sizeof(SNI) - 1, 200);
    add(&message, "\1", 1);
    make_records(300, 300);
    assert_int_equal(hello_read(records.at, records.size, &hello), HELLO_BAD);

    make_message(SNI, sizeof(SNI) - 1, 6000);
    make_records(1, 1);
    assert_int_equal(hello_read(records.at, LIMIT_HELLO_BYTES, &hello), HELLO_BAD);
    WITNESS_ENFORCED(HELLO_BYTES, records.size, hello.reason == REASON_TLS_HELLO_TOO_LARGE);
}

static void a_real_hello_is_read(void **state)
{
    struct error error;
    SSL_CTX *context = tls_client_context(&error);
    SSL *ssl = tls_client_new(context, "ok.test", ALPN_HTTP1 | ALPN_HTTP2);
    BIO *sent = BIO_new(BIO_s_mem());

    (void)state;
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), sent);
    SSL_do_handshake(ssl);
    records.size = (size_t)BIO_read(sent, records.at, sizeof(records.at));
    expect_usual(records.size);
    SSL_free(ssl);
    SSL_CTX_free(context);
}

// The server chooses how its answer is cut, and a part could pass for an ordinary ServerHello.
static void a_retry_request_in_pieces_opens_nothing(void **state)
{
    static const char mark[] = "HelloRetryRequest";
    uint8_t answer[11 + SHA256_DIGEST_LENGTH] = {22, 3, 3, 0, 38, 2, 0, 0, 34, 3, 3};
    struct evbuffer *input = evbuffer_new();
    struct hello_watch watch;

    (void)state;
    SHA256((const uint8_t *)mark, strlen(mark), answer + 11);
    hello_watch_begin(&watch, &(struct hello){0});
    for (size_t i = 0; i < sizeof(answer); i++) {
        evbuffer_add(input, answer + i, 1);
        assert_int_equal(hello_watch_server(&watch, input, false), i + 1 == sizeof(answer));
        assert_int_equal(hello_watch_take(&watch, 100), 0);
    }
    assert_int_equal(watch.step, WATCH_CLIENT);
    evbuffer_free(input);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_gives_the_same_answer),
        cmocka_unit_test(ambiguous_extensions_are_refused),
        cmocka_unit_test(ech_is_seen_and_an_address_is_no_name),
        cmocka_unit_test(records_are_strict_and_bounded),
        cmocka_unit_test(a_real_hello_is_read),
        cmocka_unit_test(a_retry_request_in_pieces_opens_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
