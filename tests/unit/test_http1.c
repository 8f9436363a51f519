// SPDX-License-Identifier: BSD-3-Clause
// HTTP/1 sessions against bytes written by hand.
#include <stdlib.h>

#include "base/limit.h"
#include "tests/unit/support/http_peer.h"
#include "tests/unit/support/witness.h"

#define HOST " HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"

static const struct http_head ok = {.status = 200};
static const struct http_head get = {.method = "GET", .target = "/", .authority = "a.test"};

static struct peer *server_given(const char *text)
{
    struct peer *server = peer_new(HTTP_SERVER, HTTP_1_1);

    peer_feed_text(server, text);
    return server;
}

static struct peer *client_given(const struct http_head *request, const char *text)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_1_1);

    peer_request(client, request);
    evbuffer_drain(client->output, SIZE_MAX);
    peer_feed_text(client, text);
    return client;
}

static void echo_when_whole(struct peer *server, struct http_exchange *exchange)
{
    struct evbuffer *body = http_body(exchange);
    struct http_head *trailers = http_trailers(exchange);

    if (!http_received_all(exchange))
        return;
    if (trailers)
        evbuffer_add_printf(body, "+%s", http_head_get(trailers, "sum"));
    http_respond_whole(exchange, &ok, evbuffer_pullup(body, -1), evbuffer_get_length(body));
    peer_close(server, exchange);
}

static void pipelined_requests_survive_every_split(void **state)
{
    static const char text[] = "POST /1" HOST "Content-Length: 3\r\n\r\nabc"
                               "PUT /2" HOST CHUNKED "2;x\r\nde\r\n1\r\nf\r\n0\r\nSum: 3\r\n\r\n"
                               "\r\nHEAD /3" HOST "Content-Length: 1\r\n\r\ng"
                               "GET /4" HOST "Connection: close\r\n\r\nGET /never" HOST "\r\n";

    (void)state;
    for (size_t split = 0; split <= sizeof(text); split++) {
        struct peer *server = peer_new(HTTP_SERVER, HTTP_1_1);

        server->on_progress = echo_when_whole;
        if (split < sizeof(text)) {
            peer_feed(server, text, split);
            peer_feed_text(server, text + split);
        }
        for (size_t i = 0; split == sizeof(text) && text[i]; i++)
            peer_feed(server, text + i, 1);
        expect_story(server, "head POST /1;end;head PUT /2;end;head HEAD /3;end;head GET /4;end;"
                             "ended well;");
        expect_output(server, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc"
                              "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\ndef+3"
                              "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"
                              "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        peer_free(server);
    }
}

static void replies_survive_every_split_and_no_cut(void **state)
{
    static const char text[] = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n" CHUNKED
                               "3\r\nabc\r\n0\r\nSum: 3\r\n\r\n";

    (void)state;
    for (size_t split = 0; split < strlen(text); split++) {
        struct peer *whole = client_given(&get, "");
        struct peer *cut = client_given(&get, "");

        peer_feed(whole, text, split);
        peer_feed_text(whole, text + split);
        expect_story(whole, "head 103;head 200;end;");
        expect_text(http_body(whole->exchanges[0]), "abc");
        assert_string_equal(http_head_get(http_trailers(whole->exchanges[0]), "sum"), "3");
        assert_true(http_session_can_request(whole->session));

        peer_feed(cut, text, split);
        evbuffer_drain(cut->story, SIZE_MAX);
        peer_end_input(cut, HTTP_INPUT_CLEAN);
        expect_story(cut, split ? "failed http_cut;ended http_cut;"
                                : "failed http_unanswered;ended http_unanswered;");
        peer_free(whole);
        peer_free(cut);
    }
}

static void nothing_is_read_after_a_refusal(void **state)
{
    struct peer *server =
        server_given("POST /" HOST "Content-Length: 0\r\n" CHUNKED "GET /hidden" HOST "\r\n");

    (void)state;
    expect_story(server, "refused http_length_and_chunked;");
    http_respond(server->exchanges[0], &(struct http_head){.status = 400});
    peer_close(server, server->exchanges[0]);
    expect_story(server, "ended http_length_and_chunked;");
    expect_output(server,
                  "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    peer_free(server);
}

static void a_malformed_body_fails_and_can_be_answered(void **state)
{
    static const char *const rows[][2] = {
        {"1\r\nabc0\r\n\r\n", "failed http_bad_chunk;"},
        {"1\na\r\n", "failed http_bad_chunk;"},
        {"0\r\nContent-Length: 5\r\n\r\n", "failed http_malformed;"},
        {"0\r\nGET /hidden" HOST "\r\n", "failed http_malformed;"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct peer *server = server_given("POST /" HOST CHUNKED);

        expect_story(server, "head POST /;");
        peer_feed_text(server, rows[i][0]);
        expect_story(server, rows[i][1]);
        http_respond(server->exchanges[0], &ok);
        expect_output(server, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        peer_free(server);
    }
}

static void an_unread_body_is_never_taken_for_a_request(void **state)
{
    struct peer *server = server_given("POST /" HOST "Content-Length: 33\r\n\r\n");

    (void)state;
    http_respond(server->exchanges[0], &ok);
    peer_close(server, server->exchanges[0]);
    peer_feed_text(server, "GET /x" HOST "\r\nGET /y" HOST "\r\n");
    expect_story(server, "head POST /;head GET /y;end;");
    peer_free(server);
}

static void a_refused_expectation_ends_the_connection(void **state)
{
    struct peer *server = server_given("PUT /" HOST "Expect: 100-continue\r\n" CHUNKED);

    (void)state;
    expect_output(server, "");
    http_respond(server->exchanges[0], &(struct http_head){.status = 403});
    peer_close(server, server->exchanges[0]);
    expect_story(server, "head PUT /;ended well;");
    expect_output(server,
                  "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    peer_free(server);
}

static void an_old_client_gets_no_chunks_and_no_interim_reply(void **state)
{
    struct peer *server = server_given("GET /1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
                                       "GET /2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");

    (void)state;
    http_respond(server->exchanges[0], &(struct http_head){.status = 103});
    http_respond_whole(server->exchanges[0], &ok, "a", 1);
    peer_close(server, server->exchanges[0]);
    expect_output(server,
                  "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: keep-alive\r\n\r\na");
    http_respond(server->exchanges[1], &(struct http_head){.status = 200, .has_body = true});
    http_send_bytes(server->exchanges[1], "b", 1);
    assert_true(http_session_needs_reset(server->session));
    http_send_end(server->exchanges[1], NULL);
    assert_false(http_session_needs_reset(server->session));
    expect_output(server, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nb");
    assert_true(server->half_closed);
    peer_free(server);
}

static void a_half_closed_client_is_still_answered(void **state)
{
    struct peer *server = server_given("GET /1" HOST "\r\nGET /2" HOST "\r\n");

    (void)state;
    peer_end_input(server, HTTP_INPUT_CLEAN);
    server->on_progress = echo_when_whole;
    echo_when_whole(server, server->exchanges[0]);
    expect_story(server, "head GET /1;end;head GET /2;end;ended well;");
    peer_free(server);

    server = server_given("GET /1" HOST "\r\nGET /2" HOST "\r\n");
    peer_end_input(server, HTTP_INPUT_LOST);
    expect_story(server, "head GET /1;end;failed http_cut;ended http_cut;");
    peer_free(server);
}

static void a_reset_does_not_complete_an_unframed_reply(void **state)
{
    (void)state;
    for (enum http_input_end how = HTTP_INPUT_CLEAN; how <= HTTP_INPUT_LOST; how++) {
        struct peer *client = client_given(&get, "HTTP/1.0 200 OK\r\n\r\nabc");

        peer_end_input(client, how);
        expect_story(client, how != HTTP_INPUT_LOST ? "head 200;end;ended well;"
                                                    : "head 200;failed http_cut;ended http_cut;");
        expect_text(http_body(client->exchanges[0]), "abc");
        peer_free(client);
    }
}

static void a_server_cannot_switch_or_speak_unasked(void **state)
{
    struct peer *client = client_given(&get, "HTTP/1.1 101 Switching\r\n" UPGRADE "bytes");

    (void)state;
    expect_story(client, "failed http_unasked_switch;ended http_unasked_switch;");
    peer_free(client);

    client = client_given(&get, "HTTP/1.1 204 No Content\r\n\r\nHTTP/1.1 200 OK\r\n\r\n");
    expect_story(client, "head 204;end;ended http_unasked_reply;");
    assert_false(http_session_can_request(client->session));
    peer_free(client);

    client = client_given(&get, "");
    for (int i = 0; i <= LIMIT_HTTP_INTERIM_REPLIES; i++) {
        evbuffer_drain(client->story, SIZE_MAX);
        peer_feed_text(client, "HTTP/1.1 102 Processing\r\n\r\n");
        WITNESS_ENFORCED(HTTP_INTERIM_REPLIES, i + 1, client->ended == REASON_HTTP_UNASKED_REPLY);
    }
    expect_story(client, "failed http_unasked_reply;ended http_unasked_reply;");
    peer_free(client);
}

static void a_websocket_opens_only_with_its_101(void **state)
{
    struct http_head request = get;

    (void)state;
    request.websocket = true;
    struct peer *client = client_given(&request, "");
    struct peer *server = server_given("GET /" HOST UPGRADE "early");

    http_send_bytes(client->exchanges[0], "too soon", 8);
    expect_output(client, "");
    peer_feed_text(client, "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE "frame");
    expect_text(http_body(server->exchanges[0]), "");
    http_respond(server->exchanges[0], http_received_head(client->exchanges[0]));
    assert_false(http_relay(client->exchanges[0], server->exchanges[0]));
    expect_output(server, "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE "frame");

    peer_end_input(server, HTTP_INPUT_CLEAN);
    assert_true(http_relay(server->exchanges[0], client->exchanges[0]));
    expect_output(client, "early");
    assert_true(client->half_closed && !server->half_closed);
    peer_feed_text(client, "late");
    peer_end_input(client, HTTP_INPUT_CUT);
    assert_true(http_relay(client->exchanges[0], server->exchanges[0]));
    expect_output(server, "late");
    expect_story(client, "head 101;end;ended well;");
    peer_free(client);
    peer_free(server);
}

static void a_declined_websocket_leaves_plain_http(void **state)
{
    struct peer *server = server_given("GET /" HOST UPGRADE "\x81\x05hello\r\n\r\n");

    (void)state;
    http_respond(server->exchanges[0], &ok);
    peer_close(server, server->exchanges[0]);
    expect_story(server, "head GET /;refused http_malformed;");
    peer_free(server);
}

static void a_client_that_never_reads_is_held_back(void **state)
{
    struct peer *server = peer_new(HTTP_SERVER, HTTP_1_1);
    static const char body[LIMIT_HTTP_BODY_BYTES];

    (void)state;
    peer_feed_text(server, "GET /1" HOST "\r\nGET /2" HOST "\r\n");
    http_respond_whole(server->exchanges[0], &ok, body, LIMIT_HTTP_BODY_BYTES);
    peer_close(server, server->exchanges[0]);
    expect_story(server, "head GET /1;end;");
    WITNESS_ENFORCED(HTTP_BODY_BYTES, evbuffer_get_length(server->output), server->count == 1);
    evbuffer_drain(server->output, SIZE_MAX);
    http_session_run(server->session);
    expect_story(server, "head GET /2;end;");
    peer_free(server);
}

static void an_endless_chunk_line_is_refused(void **state)
{
    (void)state;
    for (int past = 0; past < 2; past++) {
        struct peer *server = server_given("POST /" HOST CHUNKED);
        char *chunk = must_format("1;%0*d\r\na", LIMIT_HTTP_CHUNK_LINE_BYTES - 4 + past, 0);

        peer_feed_text(server, chunk);
        expect_story(server, past ? "head POST /;failed http_bad_chunk;" : "head POST /;");
        WITNESS_ENFORCED(HTTP_CHUNK_LINE_BYTES, strlen(chunk) - 1,
                         http_bytes_received(server->exchanges[0]) == 0);
        free(chunk);
        peer_free(server);
    }
}

static void an_endless_body_is_not_read_long_after_its_reply(void **state)
{
    (void)state;
    for (int past = 0; past < 2; past++) {
        struct peer *server = server_given("POST /" HOST CHUNKED);
        int size = LIMIT_HTTP_DISCARD_BYTES + past;
        char *rest = must_format("%x\r\n%0*d\r\n0\r\n\r\nGET /next" HOST "\r\n", size, size, 0);

        http_respond(server->exchanges[0], &ok);
        peer_close(server, server->exchanges[0]);
        peer_feed_text(server, rest);
        expect_story(server, past ? "head POST /;ended well;" : "head POST /;head GET /next;end;");
        WITNESS_ENFORCED(HTTP_DISCARD_BYTES, size, server->count == 1);
        free(rest);
        peer_free(server);
    }
}

static void a_body_that_is_sent_short_never_looks_whole(void **state)
{
    struct peer *client = peer_new(HTTP_CLIENT, HTTP_1_1);
    struct http_head post = {.method = "POST", .target = "/", .authority = "a.test"};

    (void)state;
    post.has_body = post.has_length = true;
    post.length = 3;

    struct http_exchange *exchange = peer_request(client, &post);

    http_send_bytes(exchange, "ab", 2);
    http_send_end(exchange, NULL);
    peer_settle(client);
    expect_story(client, "failed http_bad_length;ended http_abandoned;");
    peer_free(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelined_requests_survive_every_split),
        cmocka_unit_test(replies_survive_every_split_and_no_cut),
        cmocka_unit_test(nothing_is_read_after_a_refusal),
        cmocka_unit_test(a_malformed_body_fails_and_can_be_answered),
        cmocka_unit_test(an_unread_body_is_never_taken_for_a_request),
        cmocka_unit_test(a_refused_expectation_ends_the_connection),
        cmocka_unit_test(an_old_client_gets_no_chunks_and_no_interim_reply),
        cmocka_unit_test(a_half_closed_client_is_still_answered),
        cmocka_unit_test(a_reset_does_not_complete_an_unframed_reply),
        cmocka_unit_test(a_server_cannot_switch_or_speak_unasked),
        cmocka_unit_test(a_websocket_opens_only_with_its_101),
        cmocka_unit_test(a_declined_websocket_leaves_plain_http),
        cmocka_unit_test(a_client_that_never_reads_is_held_back),
        cmocka_unit_test(an_endless_chunk_line_is_refused),
        cmocka_unit_test(an_endless_body_is_not_read_long_after_its_reply),
        cmocka_unit_test(a_body_that_is_sent_short_never_looks_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
