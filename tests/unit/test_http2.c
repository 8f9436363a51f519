// SPDX-License-Identifier: BSD-3-Clause
// HTTP/2 sessions against frames made by hand, which no library would agree to send.
#include <nghttp2/nghttp2.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/limit.h"
#include "tests/unit/support/http_peer.h"
#include "tests/unit/support/witness.h"

// Fields are written "name=value|name=value".
#define GET ":method=GET|:scheme=https|:path=/|:authority=a.test"
#define POST ":method=POST|:scheme=https|:path=/|:authority=a.test"

enum {
    ENDS = NGHTTP2_FLAG_END_STREAM,
    FRAME_BYTES = 16384,
};

static struct evbuffer *wire;

static void frame(uint8_t type, uint8_t flags, uint32_t stream, const void *bytes, size_t size)
{
    uint8_t head[9] = {0, (uint8_t)(size >> 8), (uint8_t)size, type, flags};

    store_be32(head + 5, stream);
    evbuffer_add(wire, head, sizeof(head));
    if (size > 0)
        evbuffer_add(wire, bytes, size);
}

static void headers(uint32_t stream, uint8_t flags, const char *fields)
{
    static uint8_t block[4 * LIMIT_HTTP_HEAD_BYTES];
    nghttp2_hd_deflater *deflater;
    nghttp2_nv list[16];
    size_t count = 0;
    char *copy = must_strdup(fields);

    for (char *rest = copy, *value; (value = strsep(&rest, "|"));) {
        char *name = strsep(&value, "=");

        list[count++] = (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                                     NGHTTP2_NV_FLAG_NO_INDEX};
    }
    nghttp2_hd_deflate_new(&deflater, 4096);
    size_t size = (size_t)nghttp2_hd_deflate_hd(deflater, block, sizeof(block), list, count);

    for (size_t at = 0; at < size; at += FRAME_BYTES) {
        uint8_t last = size - at <= FRAME_BYTES ? NGHTTP2_FLAG_END_HEADERS : 0;

        frame(at ? NGHTTP2_CONTINUATION : NGHTTP2_HEADERS, (at ? 0 : flags) | last, stream,
              block + at, size_min(size - at, FRAME_BYTES));
    }
    nghttp2_hd_deflate_del(deflater);
    free(copy);
}

static void reset(uint32_t stream, uint8_t code)
{
    frame(NGHTTP2_RST_STREAM, 0, stream, (uint8_t[]){0, 0, 0, code}, 4);
}

static void deliver(struct peer *peer)
{
    peer_feed(peer, evbuffer_pullup(wire, -1), evbuffer_get_length(wire));
    evbuffer_drain(wire, SIZE_MAX);
}

static struct peer *new_server(void)
{
    struct peer *server = peer_new(HTTP_SERVER, HTTP_2);

    peer_settle(server);
    evbuffer_add(wire, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    frame(NGHTTP2_SETTINGS, 0, 0, NULL, 0);
    return server;
}

static struct peer *new_client(void)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2);

    peer_request(client,
                 &(struct http_head){.method = "GET", .target = "/", .authority = "a.test"});
    peer_settle(client);
    frame(NGHTTP2_SETTINGS, 0, 0, NULL, 0);
    return client;
}

static void expect_story_to_end(struct peer *peer, const char *end)
{
    evbuffer_drain(peer->story, evbuffer_get_length(peer->story) - strlen(end));
    expect_story(peer, end);
}

static void a_request_survives_every_split(void **state)
{
    (void)state;
    for (size_t split = 0, size = 1; split < size; split++) {
        struct peer *server = new_server();

        headers(1, 0, POST "|cookie=a|host=A.test|cookie=b|te=trailers|content-length=3");
        frame(NGHTTP2_DATA, NGHTTP2_FLAG_PADDED, 1, "\2abc\0\0", 6);
        headers(1, ENDS, "sum=3");
        size = evbuffer_get_length(wire);
        peer_feed(server, evbuffer_pullup(wire, -1), split);
        evbuffer_drain(wire, split);
        deliver(server);
        expect_story(server, "head POST /;end;");
        expect_text(http_body(server->exchanges[0]), "abc");
        assert_string_equal(http_head_get(http_received_head(server->exchanges[0]), "cookie"),
                            "a; b");
        assert_string_equal(http_head_get(http_trailers(server->exchanges[0]), "sum"), "3");
        peer_free(server);
    }
}

static void what_would_smuggle_in_http1_is_refused(void **state)
{
    static const char *const rows[][2] = {
        {POST "|content-length=0|content-length=0", "http_two_lengths"},
        {POST "|content-length=0|transfer-encoding=chunked", "http_length_and_chunked"},
        {POST "|transfer-encoding=chunked", "http_bad_encoding"},
        {POST "|content-length=5", "http_bad_length"},
        {POST "|content-length= 0", "http_bad_length"},
        {GET "|upgrade=h2c", "http_upgrade"},
        {GET "|connection=authorization", "http_malformed"},
        {GET "|a=b\r\nHost: b.test", "http_malformed"},
        {GET "|a: b\r\nhost=b.test", "http_malformed"},
        {GET "|Upper=case", "http_malformed"},
        {GET "|=nameless", "http_malformed"},
        {GET "|:path=/second", "http_malformed"},
        {GET "|:status=200", "http_malformed"},
        {"a=b|" GET, "http_malformed"},
        {":method=GET /x|:scheme=https|:path=/|:authority=a.test", "http_malformed"},
        {":method=GET|:scheme=https|:path=/ HTTP/1.1|:authority=a.test", "http_malformed"},
        {":method=GET|:scheme=https|:path=http://b.test/|:authority=a.test", "http_malformed"},
        {":method=GET|:scheme=ftp|:path=/|:authority=a.test", "http_malformed"},
        {":method=GET|:path=/|:authority=a.test", "http_malformed"},
        {":scheme=https|:path=/|:authority=a.test", "http_malformed"},
        {":method=GET|:scheme=https|:path=/", "http_bad_host"},
        {GET "|:authority=b.test", "http_bad_host"},
        {GET "|host=b.test", "http_bad_host"},
        {":method=CONNECT|:authority=b.test:443", "http_connect"},
        {":method=CONNECT|:protocol=websocket|:scheme=https|:path=/|:authority=a.test",
         "http_connect"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct peer *server = new_server();
        char *story = must_format("refused %s;head GET /;end;", rows[i][1]);

        headers(1, ENDS, rows[i][0]);
        headers(3, ENDS, GET);
        deliver(server);
        expect_story(server, story);
        free(story);
        peer_free(server);
    }
}

static void a_body_must_have_its_declared_length(void **state)
{
    (void)state;
    for (size_t size = 2; size <= 4; size += 2) {
        struct peer *server = new_server();

        headers(1, 0, POST "|content-length=3");
        frame(NGHTTP2_DATA, ENDS, 1, "abcd", size);
        deliver(server);
        expect_story(server, "head POST /;failed http_bad_length;");
        assert_true(http_bytes_received(server->exchanges[0]) < 3);
        peer_free(server);
    }
}

static void trailers_cannot_frame_or_route(void **state)
{
    static const char *const rows[] = {"content-length=1", "host=b.test", ":path=/other"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct peer *server = new_server();

        headers(1, 0, POST);
        headers(1, ENDS, rows[i]);
        deliver(server);
        expect_story(server, "head POST /;failed http_malformed;");
        peer_free(server);
    }
}

static void headers_are_bounded(void **state)
{
    struct peer *server = new_server();
    char *fields = must_format(GET "|a=%0*d|b=%0*d", 40000, 0, 40000, 0);

    (void)state;
    headers(1, ENDS, fields);
    deliver(server);
    expect_story(server, "refused http_head_too_large;");
    free(fields);
    peer_free(server);
}

static void streams_are_bounded(void **state)
{
    struct peer *server = new_server();
    uint32_t stream = 1;

    (void)state;
    for (int i = 0; i <= LIMIT_HTTP2_STREAMS; i++, stream += 2)
        headers(stream, ENDS, GET);
    deliver(server);
    WITNESS_ENFORCED(HTTP2_STREAMS, stream / 2, server->count == LIMIT_HTTP2_STREAMS);
    frame(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, NULL, 0);
    headers(stream, ENDS, GET);
    deliver(server);
    expect_story_to_end(server, "ended http2_too_many_streams;");
    witness_stopped(REASON_HTTP2_TOO_MANY_STREAMS, server->ended,
                    server->count - LIMIT_HTTP2_STREAMS);
    peer_free(server);
}

static void resets_and_empty_frames_are_bounded(void **state)
{
    struct peer *server = new_server();

    (void)state;
    for (uint32_t i = 0; i < 2 * LIMIT_HTTP2_RESETS; i++) {
        headers(2 * i + 1, ENDS, GET);
        reset(2 * i + 1, NGHTTP2_CANCEL);
    }
    deliver(server);
    WITNESS_ENFORCED(HTTP2_RESETS, server->count, server->count == LIMIT_HTTP2_RESETS + 1);
    expect_story_to_end(server, "ended http2_flood;");
    witness_stopped(REASON_HTTP2_FLOOD, server->ended, server->count - LIMIT_HTTP2_RESETS - 1);
    peer_free(server);

    server = new_server();
    headers(1, 0, POST);
    for (int i = 0; i <= LIMIT_HTTP2_EMPTY_FRAMES; i++)
        frame(NGHTTP2_DATA, 0, 1, NULL, 0);
    deliver(server);
    expect_story(server, "head POST /;failed http2_flood;ended http2_flood;");
    WITNESS_ENFORCED(HTTP2_EMPTY_FRAMES, LIMIT_HTTP2_EMPTY_FRAMES + 1,
                     server->ended == REASON_HTTP2_FLOOD);
    peer_free(server);
}

static void giving_up_on_a_slow_server_is_no_flood(void **state)
{
    struct peer *server = new_server();

    (void)state;
    for (uint32_t i = 0; i < 2 * LIMIT_HTTP2_RESETS; i++) {
        headers(2 * i + 1, ENDS, GET);
        deliver(server);
        http_session_tick(server->session);
        reset(2 * i + 1, NGHTTP2_CANCEL);
    }
    deliver(server);
    assert_int_equal(server->count, 2 * LIMIT_HTTP2_RESETS);
    expect_story_to_end(server, "failed http_reset;");
    peer_free(server);
}

static void a_broken_connection_is_named(void **state)
{
    struct peer *server = peer_new(HTTP_SERVER, HTTP_2);

    (void)state;
    peer_feed_text(server, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n");
    expect_story(server, "ended http2_protocol;");
    peer_free(server);

    server = new_server();
    frame(NGHTTP2_DATA, 0, 0, "a", 1);
    deliver(server);
    expect_story(server, "ended http2_protocol;");
    peer_free(server);
}

static void bad_replies_fail_their_stream(void **state)
{
    static const char *const rows[][2] = {
        {":status=101", "failed http_unasked_switch;"},
        {":status=100", "failed http_malformed;"},
        {"a=b", "failed http_malformed;"},
        {":status=200|a=b\r\n\r\nHTTP/1.1 200 OK", "failed http_malformed;"},
        {":status=200|content-length=1", "failed http_bad_length;"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct peer *client = new_client();

        headers(1, ENDS, rows[i][0]);
        deliver(client);
        expect_story(client, rows[i][1]);
        assert_true(http_session_can_request(client->session));
        peer_free(client);
    }
}

static void a_request_that_was_never_taken_is_told_apart(void **state)
{
    struct peer *client = new_client();

    (void)state;
    frame(NGHTTP2_GOAWAY, 0, 0, (uint8_t[8]){0}, 8);
    deliver(client);
    expect_story(client, "failed http_turned_away;ended well;");
    peer_free(client);

    client = new_client();
    deliver(client);
    peer_end_input(client, HTTP_INPUT_CLEAN);
    expect_story(client, "failed http_unanswered;ended http_cut;");
    peer_free(client);

    client = new_client();
    headers(1, 0, ":status=200");
    reset(1, NGHTTP2_NO_ERROR);
    deliver(client);
    expect_story(client, "head 200;failed http_reset;");
    peer_free(client);
}

static void a_request_closed_before_it_leaves_is_forgotten(void **state)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2);
    struct peer *server = peer_new(HTTP_SERVER, HTTP_2);
    struct http_head request = {.method = "GET", .target = "/", .authority = "a.test"};

    (void)state;
    peer_close(client, peer_request(client, &request));
    peer_converse(client, server);
    expect_story(server, "");
    assert_int_equal(http_session_exchanges(client->session), 0);
    peer_free(client);
    peer_free(server);
}

static void start_exchanges(struct peer *client, struct peer *server, size_t count, bool uploads)
{
    struct http_head request = {
        .method = "POST", .target = "/", .authority = "a.test", .has_body = uploads};

    for (size_t i = 0; i < count; i++)
        peer_request(client, &request);
    peer_converse(client, server);
    assert_int_equal(server->count, count);
}

// Returns how many bytes the sender gets rid of before it is held back.
static size_t send_until_held(struct peer *from, struct peer *to, size_t exchange)
{
    static const char block[1 << 16];
    size_t before = http_bytes_sent(from->exchanges[exchange]), size;

    while (peer_converse(from, to), (size = http_room(from->exchanges[exchange])) > 0) {
        http_send_bytes(from->exchanges[exchange], block, size_min(size, sizeof(block)));
        assert_true(http_bytes_sent(from->exchanges[exchange]) < 64 << 20);
    }
    return http_bytes_sent(from->exchanges[exchange]) - before;
}

static void the_uploads_of_one_connection_share_a_window(void **state)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2), *server = peer_new(HTTP_SERVER, HTTP_2);
    size_t streams = 2 * LIMIT_HTTP2_REQUEST_BYTES / LIMIT_HTTP_BODY_BYTES, waiting = 0;

    (void)state;
    start_exchanges(client, server, streams, true);
    for (size_t i = 0; i < streams; i++) {
        send_until_held(client, server, i);
        waiting += evbuffer_get_length(http_body(server->exchanges[i]));
    }
    WITNESS_ENFORCED(HTTP2_REQUEST_BYTES, streams * LIMIT_HTTP_BODY_BYTES,
                     waiting == LIMIT_HTTP2_REQUEST_BYTES);
    peer_free(client);
    peer_free(server);
}

static void a_few_long_downloads_get_a_wider_window(void **state)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2), *server = peer_new(HTTP_SERVER, HTTP_2);
    size_t wide = LIMIT_HTTP2_WIDE_STREAMS;

    (void)state;
    start_exchanges(client, server, wide + 1, false);
    for (size_t i = 0; i <= wide; i++) {
        size_t most = i < wide ? LIMIT_HTTP2_WIDE_BYTES : LIMIT_HTTP_BODY_BYTES;

        http_respond(server->exchanges[i], &(struct http_head){.status = 200, .has_body = true});
        for (int round = 0; round < 3; round++) {
            send_until_held(server, client, i);
            evbuffer_drain(http_body(client->exchanges[i]), SIZE_MAX);
            http_session_run(client->session);
        }
        send_until_held(server, client, i);
        size_t waiting = evbuffer_get_length(http_body(client->exchanges[i]));

        WITNESS_ENFORCED(HTTP2_WIDE_STREAMS, i + 1, waiting <= LIMIT_HTTP_BODY_BYTES);
        if (i < wide)
            WITNESS_ENFORCED(HTTP2_WIDE_BYTES, http_bytes_sent(server->exchanges[i]),
                             waiting <= most);
        assert_true(waiting >= most / 2);
    }
    peer_free(client);
    peer_free(server);
}

static void a_server_that_does_not_read_gets_no_more_requests(void **state)
{
    enum {
        SIZE = LIMIT_HTTP_HEAD_BYTES / 2
    };
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2);
    struct http_head request = {.method = "GET", .target = "/", .authority = "a.test"};
    char *filler = must_format("%0*d", SIZE, 0);

    (void)state;
    http_head_add(&request, "a", filler);
    while (http_session_can_request(client->session)) {
        peer_request(client, &request);
        peer_settle(client);
    }
    // The first are in the connection's output, where HPACK has made them smaller.
    size_t most = LIMIT_HTTP2_QUEUED_HEAD_BYTES;
    WITNESS_ENFORCED(HTTP2_QUEUED_HEAD_BYTES, client->count * SIZE,
                     client->count * SIZE <= most + (size_t)2 * LIMIT_HTTP_BODY_BYTES);
    assert_true(client->count < LIMIT_HTTP2_STREAMS);
    http_head_clear(&request);
    free(filler);
    peer_free(client);
}

static void a_closed_request_sends_no_more_of_its_body(void **state)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_2);
    struct peer *server = peer_new(HTTP_SERVER, HTTP_2);
    struct http_head put = {.method = "PUT", .target = "/", .authority = "a", .has_body = true};
    struct http_exchange *exchange = peer_request(client, &put);

    (void)state;
    peer_converse(client, server);
    http_send_bytes(exchange, "queued", 6);
    peer_close(client, exchange);
    peer_settle(client);
    assert_true(evbuffer_search(client->output, "queued", 6, NULL).pos < 0);
    peer_free(client);
    peer_free(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_survives_every_split),
        cmocka_unit_test(what_would_smuggle_in_http1_is_refused),
        cmocka_unit_test(a_body_must_have_its_declared_length),
        cmocka_unit_test(trailers_cannot_frame_or_route),
        cmocka_unit_test(headers_are_bounded),
        cmocka_unit_test(streams_are_bounded),
        cmocka_unit_test(resets_and_empty_frames_are_bounded),
        cmocka_unit_test(giving_up_on_a_slow_server_is_no_flood),
        cmocka_unit_test(a_broken_connection_is_named),
        cmocka_unit_test(bad_replies_fail_their_stream),
        cmocka_unit_test(a_request_that_was_never_taken_is_told_apart),
        cmocka_unit_test(a_request_closed_before_it_leaves_is_forgotten),
        cmocka_unit_test(a_closed_request_sends_no_more_of_its_body),
        cmocka_unit_test(the_uploads_of_one_connection_share_a_window),
        cmocka_unit_test(a_few_long_downloads_get_a_wider_window),
        cmocka_unit_test(a_server_that_does_not_read_gets_no_more_requests),
    };

    wire = evbuffer_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    evbuffer_free(wire);
    return failures;
}
