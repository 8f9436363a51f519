// SPDX-License-Identifier: BSD-3-Clause
// The HTTP/1 parser alone, and the heads that it makes.
#include <stdlib.h>

#include "base/limit.h"
#include "proto/http/http1_parse.h"
#include "tests/unit/support/http_peer.h"
#include "tests/unit/support/witness.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define GET "GET / HTTP/1.1\r\nHost: a.test\r\n"
#define ROW(text, reason)                       \
    {                                           \
        text, sizeof(text) - 1, REASON_##reason \
    }

struct row {
    const char *text;
    size_t size;
    enum reason reason;
};

static const struct row requests[] = {
    ROW(GET "\r\n", NONE),
    ROW("\r\n" GET "\r\n", NONE),
    ROW("GET / HTTP/1.0\r\n\r\n", NONE),
    ROW("OPTIONS * HTTP/1.1\r\nHost: [2001:db8::1]:8080\r\n\r\n", NONE),
    ROW(POST "Transfer-Encoding:\tChunked \r\nEmpty:\r\nLatin: \xe9\r\n\r\n", NONE),
    ROW(GET "Upgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n\r\n", NONE),
    ROW(POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", HTTP_TWO_LENGTHS),
    ROW(POST "Content-Length: 1\r\ncontent-length: 1\r\n\r\n", HTTP_TWO_LENGTHS),
    ROW(POST "Content-Length: 1, 1\r\n\r\n", HTTP_TWO_LENGTHS),
    ROW(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_LENGTH_AND_CHUNKED),
    ROW(POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n", HTTP_LENGTH_AND_CHUNKED),
    ROW(POST "Content-Length: +1\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Content-Length: -1\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Content-Length: 0x1\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Content-Length: 1 1\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Content-Length:\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Content-Length: 18446744073709551617\r\n\r\n", HTTP_BAD_LENGTH),
    ROW(POST "Transfer-Encoding: gzip, chunked\r\n\r\n", HTTP_BAD_ENCODING),
    ROW(POST "Transfer-Encoding: identity\r\n\r\n", HTTP_BAD_ENCODING),
    ROW(POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_BAD_ENCODING),
    ROW("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_BAD_ENCODING),
    ROW(POST "Transfer-Encoding : chunked\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "Transfer-Encoding:\r\n chunked\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "Transfer-Encoding:\vchunked\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "A: b\nTransfer-Encoding: chunked\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "A: b\rTransfer-Encoding: chunked\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "A: b\0c\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "\0A: b\r\n\r\n", HTTP_MALFORMED),
    ROW(POST ": b\r\n\r\n", HTTP_MALFORMED),
    ROW(POST "no colon\r\n\r\n", HTTP_MALFORMED),
    ROW("GET / HTTP/1.1\n", HTTP_MALFORMED),
    ROW("\r\n\r\n", HTTP_MALFORMED),
    ROW("GET /\r\n\r\n", HTTP_MALFORMED),
    ROW("\rX" GET "\r\n", HTTP_MALFORMED),
    ROW("GET  / HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET /a b HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET /a\tb HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET /a#b HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET a HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET * HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_MALFORMED),
    ROW("GET / HTTP/1.2\r\nHost: a.test\r\n\r\n", HTTP_VERSION),
    ROW("PRI * HTTP/2.0\r\n\r\n", HTTP_VERSION),
    ROW("GET / HTTP/1.1\r\n\r\n", HTTP_BAD_HOST),
    ROW(GET "Host: a.test\r\n\r\n", HTTP_BAD_HOST),
    ROW("GET / HTTP/1.1\r\nHost: b.test@a.test\r\n\r\n", HTTP_BAD_HOST),
    ROW("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_BAD_HOST),
    ROW("GET http://a.test@b.test/ HTTP/1.0\r\n\r\n", HTTP_BAD_HOST),
    ROW("CONNECT b.test:443 HTTP/1.1\r\nHost: b.test:443\r\n\r\n", HTTP_CONNECT),
    ROW("connect / HTTP/1.1\r\nHost: a.test\r\n\r\n", HTTP_CONNECT),
    ROW(GET "Upgrade: h2c\r\nConnection: Upgrade, HTTP2-Settings\r\n\r\n", NONE),
    ROW(GET "Upgrade: websocket, h2c\r\nConnection: Upgrade\r\n\r\n", HTTP_UPGRADE),
    ROW(GET "Upgrade: h2c\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n", HTTP_UPGRADE),
    ROW(GET "Upgrade: websocket\r\n\r\n", HTTP_UPGRADE),
    ROW(GET "Upgrade: websocket\r\nConnection: Upgrade\r\nContent-Length: 1\r\n\r\n", HTTP_UPGRADE),
    ROW(POST "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n", HTTP_UPGRADE),
};

static const struct row replies[] = {
    ROW("HTTP/1.1 200 OK\r\n\r\n", NONE),
    ROW("HTTP/1.0 200\r\n\r\n", NONE),
    ROW("HTTP/1.1 200 OK\r\nUpgrade: h2\r\nConnection: Upgrade\r\nHost: x\r\nHost: y\r\n\r\n",
        NONE),
    ROW("\r\nHTTP/1.2  200 OK\nA : b\n\tc\nno colon\nContent-Length: 1, 1\n\n", NONE),
    ROW("HTTP/1.1 200 OK\r\nA: b\rContent-Length: 1\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 OK\r\nA\rB\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 OK\r\nA: b\0\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 OK\r\nTransfer-Encoding:\vchunked\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 OK\r\nTransfer-Encoding : chunked\r\n\r\n", HTTP_BAD_ENCODING),
    ROW("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_BAD_ENCODING),
    ROW("HTTP/1.1 200 OK\r\nContent-Length: 1, 2\r\n\r\n", HTTP_TWO_LENGTHS),
    ROW("HTTP/1.1 200 OK\r\nContent-Length : 1\nContent-Length: 2\n\n", HTTP_TWO_LENGTHS),
    ROW("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n 2\r\n\r\n", HTTP_BAD_LENGTH),
    ROW("HTTP/2.0 200 OK\r\n\r\n", HTTP_VERSION),
    ROW("HTTP/1.1\n\n", HTTP_MALFORMED),
    ROW("\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 20 OK\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 099 OK\r\n\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 O\rK\r\n\r\n", HTTP_MALFORMED),
    ROW("SSH-2.0-x\r\n", HTTP_MALFORMED),
    ROW("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", HTTP_TWO_LENGTHS),
    ROW("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        HTTP_LENGTH_AND_CHUNKED),
    ROW("HTTP/1.1 101 OK\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n", HTTP_UNASKED_SWITCH),
};

// Each prefix is in a block of just its size, so that ASan sees a read past it.
static void check_prefixes(const struct row *row, bool request)
{
    for (size_t size = 0; size <= row->size; size++) {
        struct http_head head = {0};
        char *bytes = must_alloc(size + (size == 0));
        bool chunked;
        size_t used;

        memcpy(bytes, row->text, size);
        enum reason reason = request
                                 ? http1_parse_request(bytes, size, &head, &used)
                                 : http1_parse_response(bytes, size, false, &head, &chunked, &used);

        if ((size == row->size || reason != REASON_NONE) && reason != row->reason)
            fail_msg("reason %d for %zu bytes of %s", reason, size, row->text);
        if (reason == REASON_NONE)
            assert_int_equal(used, size == row->size ? size : 0);
        else if (request)
            assert_true(head.method && head.target && head.authority);
        http_head_clear(&head);
        free(bytes);
    }
}

static void every_prefix_waits_or_gives_the_one_verdict(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        check_prefixes(&requests[i], true);
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        check_prefixes(&replies[i], false);
}

static enum reason parse(const char *text, struct http_head *head)
{
    size_t used;

    http_head_clear(head);
    return http1_parse_request(text, strlen(text), head, &used);
}

static void fields_for_one_hop_are_taken_out(void **state)
{
    struct http_head head = {0};

    (void)state;
    assert_int_equal(parse(POST
                           "Connection: close, X-Hop, Content-Length\r\nx-hop: 1\r\n"
                           "Keep-Alive: 5\r\nTE: gzip, trailers\r\nProxy-Authorization: x\r\n"
                           "Expect: 100-Continue\r\nContent-Length: 07\r\nX-Kept:  a  b \r\n\r\n",
                           &head),
                     REASON_NONE);
    assert_true(head.close && head.accepts_trailers && head.expects_continue && head.has_body);
    assert_int_equal(head.length, 7);
    assert_int_equal(head.field_count, 2);
    assert_string_equal(http_head_get(&head, "x-kept"), "a  b");
    http_head_clear(&head);
}

static void targets_are_kept_as_sent_and_urls_cut_down(void **state)
{
    struct http_head head = {0};

    (void)state;
    assert_int_equal(parse("GET /@scope%2fpkg/../x?%41 HTTP/1.0\r\n\r\n", &head), REASON_NONE);
    assert_string_equal(head.target, "/@scope%2fpkg/../x?%41");
    assert_string_equal(head.authority, "");
    assert_int_equal(parse("GET HTTP://A.test?q HTTP/1.1\r\nHost: a.test\r\n\r\n", &head), 0);
    assert_string_equal(head.target, "/?q");
    assert_int_equal(parse("GET http://a.test:81 HTTP/1.0\r\n\r\n", &head), REASON_NONE);
    assert_string_equal(head.target, "/");
    assert_string_equal(head.authority, "a.test:81");
    assert_int_equal(parse("PUT /x HTTP/1.1\r\nbad\r\nHost: a.test\r\n\r\n", &head),
                     REASON_HTTP_MALFORMED);
    assert_string_equal(head.target, "/x");
    assert_string_equal(head.authority, "a.test");
    http_head_clear(&head);
}

static enum reason parse_padded(int fields, int value_size)
{
    struct evbuffer *text = evbuffer_new();
    struct http_head head = {0};

    evbuffer_add_printf(text, GET);
    for (int i = 0; i < fields; i++)
        evbuffer_add_printf(text, "A: %0*d\r\n", value_size, 0);
    evbuffer_add(text, "\r\n", sizeof("\r\n"));

    enum reason reason = parse((const char *)evbuffer_pullup(text, -1), &head);

    assert_true(reason != REASON_NONE || head.field_count == (size_t)fields);
    http_head_clear(&head);
    evbuffer_free(text);
    return reason;
}

static void heads_are_bounded(void **state)
{
    int fits = LIMIT_HTTP_HEAD_BYTES - (int)strlen(GET "A: \r\n\r\n");

    (void)state;
    assert_int_equal(parse_padded(1, fits), REASON_NONE);
    WITNESS_ENFORCED(HTTP_HEAD_BYTES, LIMIT_HTTP_HEAD_BYTES + 1,
                     parse_padded(1, fits + 1) == REASON_HTTP_HEAD_TOO_LARGE);
    assert_int_equal(parse_padded(LIMIT_HTTP_FIELDS - 1, 1), REASON_NONE);
    WITNESS_ENFORCED(HTTP_FIELDS, LIMIT_HTTP_FIELDS + 1,
                     parse_padded(LIMIT_HTTP_FIELDS, 1) == REASON_HTTP_HEAD_TOO_LARGE);
}

static void chunk_lines_are_strict(void **state)
{
    static const char *const good[] = {"1a\r\n", "1A  \r\n", "001a;x=\"y\"\r\n"};
    static const char *const bad[] = {
        "\r\n",
        "1a\n",
        " 1a\r\n",
        "0x1a\r\n",
        "-1\r\n",
        "1a 1\r\n",
        "1_a\r\n",
        "1a;x\ny\r\n",
        "1a;x\ry\r\n",
        "8000000000000000\r\n",
        "1000000000000001a\r\n",
    };
    uint64_t size;
    size_t used;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(http1_parse_chunk(good[i], strlen(good[i]), &size, &used), REASON_NONE);
        assert_int_equal(size, 26);
        assert_int_equal(used, strlen(good[i]));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(http1_parse_chunk(bad[i], strlen(bad[i]), &size, &used),
                         REASON_HTTP_BAD_CHUNK);
}

static void hosts_have_one_form(void **state)
{
    static const char *const bad[] = {
        "",        ":80",      "a.test:",     "a.test:0",     "a.test:65536", "a.test:80:80",
        "a.test/", "a b.test", "2001:db8::1", "[2001:db8::1", "[192.0.2.1]",  "[a.test]",
        "[::1]x",  "0x7f.1",   "3221225985",
    };
    struct http_host host;

    (void)state;
    assert_true(http_host_parse("OK.Test.:8443", &host) && !host.is_address);
    assert_string_equal(host.name, "ok.test");
    assert_int_equal(host.port, 8443);
    assert_true(http_host_parse("[2001:DB8:0::1]", &host) && host.is_address && host.port == 0);
    assert_string_equal(host.name, "2001:db8::1");
    assert_true(http_host_parse("192.0.2.1:80", &host) && addr_is_v4(&host.addr));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(http_host_parse(bad[i], &host));
}

static void edits_cannot_add_lines_or_framing(void **state)
{
    struct http_head head = {0};
    struct http_head copy;

    (void)state;
    assert_int_equal(parse(GET "Authorization: a\r\nauthorization: b\r\n\r\n", &head), 0);
    assert_true(http_head_set(&head, "AUTHORIZATION", "c"));
    assert_false(http_head_add(&head, "A", "b\r\nC: d"));
    assert_false(http_head_add(&head, "A: b", "c"));
    assert_false(http_head_set(&head, "Content-Length", "1"));
    http_head_copy(&copy, &head);
    http_head_clear(&head);
    assert_int_equal(copy.field_count, 1);
    assert_string_equal(http_head_get(&copy, "Authorization"), "c");
    assert_string_equal(copy.authority, "a.test");
    http_head_clear(&copy);
}

static void first_bytes_tell_the_protocol(void **state)
{
    static const struct {
        const char *text;
        enum http_sniff result;
    } rows[] = {
        {"GET /", HTTP_SNIFF_1},    {"POST http", HTTP_SNIFF_1},
        {"CONNECT ", HTTP_SNIFF_1}, {"PRI * HTTP/2.0\r\n", HTTP_SNIFF_2},
        {"SSH-2", HTTP_SNIFF_NO},   {"EHLO a", HTTP_SNIFF_NO},
        {"\x16", HTTP_SNIFF_NO},    {"PING\r", HTTP_SNIFF_NO},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t size = 0; size < strlen(rows[i].text); size++)
            assert_int_equal(http_sniff(rows[i].text, size), HTTP_SNIFF_MORE);
        assert_int_equal(http_sniff(rows[i].text, strlen(rows[i].text)), rows[i].result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_prefix_waits_or_gives_the_one_verdict),
        cmocka_unit_test(fields_for_one_hop_are_taken_out),
        cmocka_unit_test(targets_are_kept_as_sent_and_urls_cut_down),
        cmocka_unit_test(heads_are_bounded),
        cmocka_unit_test(chunk_lines_are_strict),
        cmocka_unit_test(hosts_have_one_form),
        cmocka_unit_test(edits_cannot_add_lines_or_framing),
        cmocka_unit_test(first_bytes_tell_the_protocol),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
