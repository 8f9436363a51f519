// SPDX-License-Identifier: BSD-3-Clause
// A seeded search for crashes and smuggling. Random conversations pass through a proxy while the
// bytes that reach it are damaged. Whatever it is given, what it writes must be well-formed.
//
//     client -(damage)-> front | back <-(damage)- origin
//
// `test_http_damage ROUNDS [FIRST_SEED]` searches further.
#include <stdlib.h>

#include "base/text.h"
#include "tests/unit/support/http_peer.h"

enum {
    STEPS = 60
};

static uint64_t rounds = 1000;
static uint64_t first_seed = 1;
static unsigned short dice[3];
static struct peer *client;
static struct peer *front;
static struct peer *back;
static struct peer *origin;
static uint64_t replies_completed;
static uint64_t requests_refused;

static size_t roll(size_t sides)
{
    return (size_t)nrand48(dice) % sides;
}

static void forward_head(struct peer *peer, struct http_exchange *exchange, struct http_head *head)
{
    if (peer == back) {
        http_respond(http_context(exchange), head);
    } else if (http_session_can_request(back->session) && head->authority[0] &&
               !(head->websocket && http_session_version(back->session) == HTTP_2)) {
        http_set_context(exchange, peer_request(back, head));
        http_set_context(http_context(exchange), exchange);
    } else {
        http_respond_whole(exchange, &(struct http_head){.status = 503}, "busy", 4);
        peer_close(peer, exchange);
    }
}

static void ask(void)
{
    static const char *const methods[] = {"GET", "POST", "HEAD"};
    struct http_head head = {.method = methods[roll(3)], .target = "/a?b", .authority = "a.test"};

    head.has_body = roll(2);
    head.has_length = roll(2);
    head.length = 10;
    head.websocket = head.method == methods[0] && !head.has_body && roll(3) == 0 &&
                     http_session_version(client->session) != HTTP_2;
    http_head_add(&head, "Cookie", "a=1");
    if (http_session_can_request(client->session))
        peer_request(client, &head);
    http_head_clear(&head);
}

static void act(struct peer *peer)
{
    static const unsigned statuses[] = {200, 200, 200, 100, 101, 204, 304};
    struct http_exchange *exchange = peer->count ? peer->exchanges[roll(peer->count)] : NULL;
    struct http_head head = {.status = statuses[roll(COUNT_OF(statuses))], .length = 10};

    if (!exchange)
        return;
    head.has_body = roll(4);
    head.has_length = roll(2);
    http_head_add(&head, "Sum", "1");
    if (peer == origin && (head.status != 101 || http_received_head(exchange)->websocket))
        http_respond(exchange, &head);
    if (http_bytes_sent(exchange) < 10)
        http_send_bytes(exchange, "0\r\n\r\n", 5);
    else
        http_send_end(exchange, roll(2) ? &head : NULL);
    if (roll(30) == 0 || (http_sent_all(exchange) && http_received_all(exchange)))
        peer_close(peer, exchange);
    http_head_clear(&head);
}

static void carry_damaged(struct peer *from, struct peer *to)
{
    static const char *const splices[] = {
        "\r\n",
        "\n",
        " ",
        ":",
        "0",
        "Content-Length: 5\r\n",
        "Transfer-Encoding: chunked\r\n",
        "Connection: close\r\n",
        "Host: b.test\r\n",
    };
    uint8_t bytes[256];

    peer_settle(from);
    size_t size = (size_t)evbuffer_remove(from->output, bytes, 1 + roll(sizeof(bytes)));

    if (size > 0 && roll(25) == 0)
        bytes[roll(size)] ^= (uint8_t)(1U << roll(8));
    peer_feed(to, bytes, size);
    if (roll(60) == 0 && http_session_version(to->session) != HTTP_2)
        peer_feed_text(to, splices[roll(COUNT_OF(splices))]);
}

static bool story_has(const struct peer *peer, const char *text)
{
    return evbuffer_search(peer->story, text, strlen(text), NULL).pos >= 0;
}

static void play(uint64_t seed)
{
    memcpy(dice, &(uint64_t){seed * UINT64_C(0x9e3779b97f4a7c15)}, sizeof(dice));
    client = peer_new(HTTP_CLIENT, seed & 1 ? HTTP_2 : HTTP_1_1);
    front = peer_new(HTTP_SERVER, seed & 1 ? HTTP_2 : HTTP_1_1);
    back = peer_new(HTTP_CLIENT, seed & 2 ? HTTP_2 : HTTP_1_1);
    origin = peer_new(HTTP_SERVER, seed & 2 ? HTTP_2 : HTTP_1_1);
    front->other = back;
    back->other = front;
    front->on_head = back->on_head = forward_head;
    front->on_progress = back->on_progress = peer_relay_pair;
    front->on_failed = back->on_failed = peer_close_pair;

    for (int step = 0; step < STEPS; step++) {
        if (roll(4) == 0)
            ask();
        act(roll(2) ? client : origin);
        carry_damaged(client, front);
        peer_carry(back, origin);
        carry_damaged(origin, back);
        peer_carry(front, client);
        if (roll(150) == 0)
            peer_end_input(roll(2) ? front : back, (enum http_input_end)roll(3));
    }
    // After a 101 that damage forged, the origin gets bytes that it cannot read.
    if (!story_has(back, "head 101") &&
        (story_has(origin, "refused") || story_has(origin, "http_bad") ||
         story_has(origin, "http_malformed"))) {
        evbuffer_add(origin->story, "", 1);
        fail_msg("seed %lu: %s", seed, evbuffer_pullup(origin->story, -1));
    }
    replies_completed += story_has(client, "head 200;end;");
    requests_refused += story_has(front, "refused");
    peer_free(client);
    peer_free(front);
    peer_free(back);
    peer_free(origin);
}

static void a_proxy_writes_only_what_is_well_formed(void **state)
{
    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + rounds; seed++)
        play(seed);
    // The search must reach both sides of the parsers.
    assert_true(replies_completed > rounds / 10 && requests_refused > rounds / 100);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_proxy_writes_only_what_is_well_formed)};

    if ((count > 1 && !number_parse(arguments[1], UINT32_MAX, &rounds)) ||
        (count > 2 && !number_parse(arguments[2], UINT32_MAX, &first_seed)))
        return 2;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
