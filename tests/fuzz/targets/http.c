// SPDX-License-Identifier: BSD-3-Clause
// HTTP sessions of both versions, in both roles. The first byte says how many come at a time.
#include "tests/fuzz/target.h"
#include "tests/unit/support/http_peer.h"

struct side {
    enum http_role role;
    enum http_version version;
};

static void check_text(const char *text, size_t size)
{
    INVARIANT(strcspn(text, "\r\n") == size);
}

// Against smuggling: a request that was accepted, written anew as HTTP/1, is that one request.
static void check_forwarding(const struct http_head *head)
{
    struct peer *back = peer_new(HTTP_CLIENT, HTTP_1_1);
    struct peer *origin = peer_new(HTTP_SERVER, HTTP_1_1);

    peer_request(back, head);
    peer_converse(back, origin);
    INVARIANT(origin->count == 1);

    const struct http_head *seen = http_received_head(origin->exchanges[0]);
    INVARIANT(strcmp(seen->method, head->method) == 0 && strcmp(seen->target, head->target) == 0);
    INVARIANT(strcmp(seen->authority, head->authority) == 0);
    peer_free(back);
    peer_free(origin);
}

static void check_head(struct peer *peer, struct http_exchange *exchange, struct http_head *head)
{
    (void)peer;
    (void)exchange;
    for (size_t i = 0; i < head->field_count; i++) {
        check_text(head->fields[i].name, head->fields[i].name_size);
        check_text(head->fields[i].value, head->fields[i].value_size);
    }
    if (head->method && head->authority[0])
        check_forwarding(head);
}

static void take_body(struct peer *peer, struct http_exchange *exchange)
{
    const struct http_head *head = http_received_head(exchange);

    evbuffer_drain(http_body(exchange), SIZE_MAX);
    if (!head || !http_received_all(exchange))
        return;
    if (head->has_body && head->has_length && !head->websocket)
        INVARIANT(http_bytes_received(exchange) == head->length);
    if (head->method)
        http_respond_whole(exchange, &(struct http_head){.status = 200}, "ok", 2);
    peer_close(peer, exchange);
}

static void ask(struct peer *client)
{
    static const char *const methods[] = {"GET", "HEAD", "GET"};
    size_t turn = client->count % COUNT_OF(methods);
    struct http_head head = {.method = methods[turn], .target = "/", .authority = "a.test"};

    head.websocket = turn == 2 && http_session_version(client->session) != HTTP_2;
    if (client->count < 2 * COUNT_OF(methods) && http_session_can_request(client->session))
        peer_request(client, &head);
    peer_settle(client);
}

static void run_http(const void *subject, const uint8_t *bytes, size_t size)
{
    const struct side *side = subject;
    struct peer *peer = peer_new(side->role, side->version);
    size_t step = size > 0 && bytes[0] ? bytes[0] : size;

    peer->on_head = check_head;
    peer->on_progress = take_body;
    peer->on_failed = peer_close;
    for (size_t at = 1; at < size && peer->count < PEER_EXCHANGES / 2; at += step) {
        if (side->role == HTTP_CLIENT)
            ask(peer);
        peer_feed(peer, bytes + at, size_min(step, size - at));
        evbuffer_drain(peer->output, SIZE_MAX);
    }
    peer_end_input(peer, (enum http_input_end)(size % 3));
    peer_free(peer);
}

static const struct side sides[] = {
    {HTTP_SERVER, HTTP_1_1}, {HTTP_CLIENT, HTTP_1_1}, {HTTP_SERVER, HTTP_2}, {HTTP_CLIENT, HTTP_2}};

FUZZ_TARGET(http1_requests, .run = run_http, .subject = &sides[0]);
FUZZ_TARGET(http1_replies, .run = run_http, .subject = &sides[1]);
FUZZ_TARGET(http2_requests, .run = run_http, .subject = &sides[2]);
FUZZ_TARGET(http2_replies, .run = run_http, .subject = &sides[3]);
