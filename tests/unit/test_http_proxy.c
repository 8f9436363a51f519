// SPDX-License-Identifier: BSD-3-Clause
// One proxy, written once, between a client and an origin of each pair of HTTP versions:
//
//     client <-> front | back <-> origin
#include <stdlib.h>

#include "base/limit.h"
#include "tests/unit/support/http_peer.h"

static enum http_version front_version;
static enum http_version back_version;
static struct peer *client;
static struct peer *front;
static struct peer *back;
static struct peer *origin;

static const struct http_head get = {.method = "GET", .target = "/", .authority = "a.test"};
static const struct http_head post = {
    .method = "POST", .target = "/", .authority = "a.test", .has_body = true};
static const struct http_head streaming = {.status = 200, .has_body = true};

static void forward_head(struct peer *peer, struct http_exchange *exchange, struct http_head *head)
{
    if (peer == back) {
        http_respond(http_context(exchange), head);
        return;
    }
    http_set_context(exchange, peer_request(back, head));
    http_set_context(http_context(exchange), exchange);
}

static int set_up(void **state)
{
    (void)state;
    client = peer_new(HTTP_CLIENT, front_version);
    front = peer_new(HTTP_SERVER, front_version);
    back = peer_new(HTTP_CLIENT, back_version);
    origin = peer_new(HTTP_SERVER, back_version);
    front->other = back;
    back->other = front;
    front->on_head = back->on_head = forward_head;
    front->on_progress = back->on_progress = peer_relay_pair;
    front->on_failed = back->on_failed = peer_close_pair;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    peer_free(client);
    peer_free(front);
    peer_free(back);
    peer_free(origin);
    return 0;
}

static void flow(void)
{
    while (peer_carry(client, front) || peer_carry(back, origin) || peer_carry(origin, back) ||
           peer_carry(front, client))
        continue;
}

static void heads_arrive_as_they_were_sent(void **state)
{
    struct http_head request = {
        .method = "PUT", .target = "/@scope%2fpkg?a", .authority = "a.test:81", .has_length = true};
    struct http_head reply = {.status = 201};

    (void)state;
    http_head_add(&request, "X-Mixed", "Value");
    http_head_add(&reply, "Set-Cookie", "a=1");
    http_head_add(&reply, "Set-Cookie", "b=2");
    for (size_t i = 0; i < 3; i++) {
        struct http_exchange *asked = peer_request(client, &request);

        flow();
        expect_story(origin, "head PUT /@scope%2fpkg?a;end;");
        struct http_head *seen = http_received_head(origin->exchanges[i]);

        assert_string_equal(seen->authority, "a.test:81");
        assert_string_equal(http_head_get(seen, "x-mixed"), "Value");
        assert_true(seen->has_length && !seen->has_body && seen->field_count == 1);
        http_respond_whole(origin->exchanges[i], &reply, "made", 4);
        peer_close(origin, origin->exchanges[i]);
        flow();
        expect_story(client, "head 201;end;");
        expect_text(http_body(asked), "made");
        assert_int_equal(http_received_head(asked)->field_count, 2);
        assert_int_equal(http_session_exchanges(front->session), 0);
        assert_int_equal(http_session_exchanges(back->session), 0);
    }
    http_head_clear(&request);
    http_head_clear(&reply);
}

static void replies_without_a_body_keep_their_length(void **state)
{
    static const struct {
        const char *method;
        unsigned status;
    } rows[] = {{"HEAD", 200}, {"GET", 304}, {"GET", 204}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_head request = get;

        request.method = rows[i].method;
        struct http_exchange *asked = peer_request(client, &request);

        flow();
        http_respond_whole(origin->exchanges[i], &(struct http_head){.status = rows[i].status},
                           "unsent", 6);
        peer_close(origin, origin->exchanges[i]);
        flow();
        assert_true(http_received_all(asked));
        assert_int_equal(http_received_head(asked)->length, rows[i].status == 204 ? 0 : 6);
        expect_text(http_body(asked), "");
    }
}

static void both_bodies_stream_at_once_and_end_in_trailers(void **state)
{
    struct http_head request = post;
    struct http_head trailers = {0};

    (void)state;
    request.accepts_trailers = true;
    http_head_add(&request, "Expect", "100-continue");
    http_head_add(&trailers, "Grpc-Status", "0");
    struct http_exchange *asked = peer_request(client, &request);

    flow();
    struct http_exchange *served = origin->exchanges[0];

    assert_true(http_received_head(served)->accepts_trailers);
    assert_true(http_received_head(served)->expects_continue);
    http_respond(served, &(struct http_head){.status = 100});
    flow();
    expect_story(client, "head 100;");
    http_respond(served, &streaming);
    for (int i = 0; i < 3; i++) {
        http_send_bytes(asked, "ping", 4);
        flow();
        expect_text(http_body(served), "ping");
        http_send_bytes(served, "pong", 4);
        flow();
        expect_text(http_body(asked), "pong");
    }
    http_send_end(asked, &trailers);
    http_send_end(served, &trailers);
    flow();
    expect_story(client, "head 200;end;");
    expect_story(origin, "head POST /;end;");
    assert_string_equal(http_head_get(http_trailers(asked), "grpc-status"), "0");
    assert_string_equal(http_head_get(http_trailers(served), "grpc-status"), "0");
    http_head_clear(&request);
    http_head_clear(&trailers);
}

static uint8_t pattern(uint64_t offset)
{
    return (uint8_t)(offset % 251);
}

// Sends until the sender is held back, or has sent `total`.
static void fill(struct http_exchange *sender, uint64_t total)
{
    static uint8_t block[70001];
    size_t size;

    while (flow(), (size = size_min(size_min(http_room(sender), sizeof(block)),
                                    total - http_bytes_sent(sender))) > 0) {
        for (size_t i = 0; i < size; i++)
            block[i] = pattern(http_bytes_sent(sender) + i);
        http_send_bytes(sender, block, size);
    }
}

static void check_bulk(struct http_exchange *sender, struct http_exchange *receiver)
{
    const uint64_t total = 12000000;
    uint64_t taken = 0;

    fill(sender, total);
    assert_in_range(http_bytes_sent(sender), 1,
                    (uint64_t)8 * LIMIT_HTTP_BODY_BYTES + LIMIT_HTTP2_WIDE_BYTES);
    while (taken < total) {
        size_t size = evbuffer_get_length(http_body(receiver));
        const uint8_t *bytes = evbuffer_pullup(http_body(receiver), -1);
        size_t same = 0;

        assert_true(size > 0);
        while (same < size && bytes[same] == pattern(taken + same))
            same++;
        assert_int_equal(same, size);
        evbuffer_drain(http_body(receiver), size);
        taken += size;
        fill(sender, total);
    }
    http_send_end(sender, NULL);
    flow();
    assert_true(http_received_all(receiver));
}

static void a_slow_reader_holds_the_sender_back(void **state)
{
    struct http_exchange *asked = peer_request(client, &post);

    (void)state;
    flow();
    check_bulk(asked, origin->exchanges[0]);
    http_respond(origin->exchanges[0], &streaming);
    check_bulk(origin->exchanges[0], asked);
}

static void a_stalled_stream_holds_up_no_other(void **state)
{
    (void)state;
    peer_request(client, &get);
    flow();
    http_respond(origin->exchanges[0], &streaming);
    fill(origin->exchanges[0], UINT64_MAX);
    struct http_exchange *second = peer_request(client, &get);

    flow();
    http_respond(origin->exchanges[1], &streaming);
    check_bulk(origin->exchanges[1], second);
}

static void a_cut_reply_never_looks_whole(void **state)
{
    struct http_exchange *asked = peer_request(client, &get);

    (void)state;
    flow();
    http_respond(origin->exchanges[0], &streaming);
    http_send_bytes(origin->exchanges[0], "half", 4);
    flow();
    peer_end_input(back, HTTP_INPUT_CLEAN);
    flow();
    if (front_version == HTTP_2) {
        expect_story(client, "head 200;failed http_reset;");
        assert_true(http_session_can_request(client->session));
    } else {
        expect_story(front, "head GET /;end;ended http_abandoned;");
    }
    assert_false(http_received_all(asked));
}

static void a_declared_length_binds_the_sender(void **state)
{
    struct http_head request = post;

    (void)state;
    request.has_length = true;
    request.length = 3;
    struct http_exchange *asked = peer_request(client, &request);

    flow();
    http_send_bytes(asked, "four", 4);
    http_send_end(asked, NULL);
    flow();
    expect_story(client, front_version == HTTP_2 ? "failed http_bad_length;"
                                                 : "failed http_bad_length;ended http_abandoned;");
    assert_int_equal(http_bytes_received(origin->exchanges[0]), 0);
    assert_false(http_received_all(origin->exchanges[0]));
}

static void finishing_waits_for_open_exchanges(void **state)
{
    (void)state;
    peer_request(client, &get);
    flow();
    http_session_finish(front->session);
    http_session_finish(back->session);
    flow();
    expect_story(front, "head GET /;end;");
    http_respond_whole(origin->exchanges[0], &streaming, "last", 4);
    flow();
    expect_story(client, "head 200;end;ended well;");
    expect_story(front, "ended well;");
    expect_story(back, "head 200;end;ended well;");
}

static void free_everything(struct peer *peer, struct http_exchange *exchange,
                            struct http_head *head)
{
    (void)head;
    http_session_free(peer->session);
    peer->session = NULL;
    http_respond_whole(exchange, &streaming, "unsent", 6);
    peer_close(peer, exchange);
}

static void a_callback_may_free_its_session(void **state)
{
    (void)state;
    front->on_head = free_everything;
    http_send_bytes(peer_request(client, &post), "more", 4);
    flow();
    expect_story(front, "head POST /;");
    expect_story(client, "");
}

#define ON_PROXY(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROXY(heads_arrive_as_they_were_sent),
        ON_PROXY(replies_without_a_body_keep_their_length),
        ON_PROXY(both_bodies_stream_at_once_and_end_in_trailers),
        ON_PROXY(a_slow_reader_holds_the_sender_back),
        ON_PROXY(a_cut_reply_never_looks_whole),
        ON_PROXY(a_declared_length_binds_the_sender),
        ON_PROXY(finishing_waits_for_open_exchanges),
        ON_PROXY(a_callback_may_free_its_session),
    };
    const struct CMUnitTest multiplexed[] = {ON_PROXY(a_stalled_stream_holds_up_no_other)};
    int failures = 0;

    for (int pair = 0; pair < 4; pair++) {
        front_version = pair & 2 ? HTTP_2 : HTTP_1_1;
        back_version = pair & 1 ? HTTP_2 : HTTP_1_1;
        print_message("%s to %s\n", http_version_name(front_version),
                      http_version_name(back_version));
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures + cmocka_run_group_tests(multiplexed, NULL, NULL);
}
