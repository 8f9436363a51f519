// SPDX-License-Identifier: BSD-3-Clause
// What looks into a sandbox's stream without ending it: the honeytoken scanner, the watch for a
// second ClientHello, and the classifier.
#include "base/cursor.h"
#include "classifier/labeller.h"
#include "inspector/hello_watch.h"
#include "proto/honeytoken.h"
#include "tests/fuzz/target.h"

// A token of the operator's and a NUL, a byte that says how many come at a time, and the stream.
static void run_honeytoken(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct honeytokens *tokens;
    static char *known;
    struct cursor input = cursor_of(bytes, size);
    char *token = fuzz_copy(bytes, size, 1);
    struct honeytoken_scan scan = {0};
    bool found = false;

    (void)subject;
    // Its tables take far longer than a scan, and most mutations leave the token alone.
    if (!known || strcmp(known, token) != 0) {
        honeytokens_free(tokens);
        tokens = honeytokens_new(&(struct seed){{7}});
        honeytokens_add(tokens, "own", token);
    }
    free(known);
    known = token;
    cursor_skip(&input, strlen(token) + 1);

    size_t step = 1 + cursor_u8(&input);
    bool whole = honeytoken_scan(tokens, NULL, input.at, input.left);

    INVARIANT(whole || strlen(token) < HONEYTOKEN_MIN ||
              !memmem(input.at, input.left, token, strlen(token)));
    while (input.left > 0) {
        size_t length = size_min(step, input.left);
        uint8_t *piece = fuzz_copy(cursor_take(&input, length), length, 0);

        found |= honeytoken_scan(tokens, &scan, piece, length) != NULL;
        free(piece);
    }
    INVARIANT(found == whole);
}
FUZZ_TARGET(honeytoken, .run = run_honeytoken);

// Returns how many of the client's bytes were let pass without a hello being judged.
static size_t watch_client(struct hello_watch *watch, struct cursor client, size_t step)
{
    struct evbuffer *input = evbuffer_new();
    enum hello_result result = HELLO_MORE;
    struct hello second;
    size_t passed = 0;

    while (client.left > 0 && result == HELLO_MORE) {
        size_t size = size_min(step, client.left);

        evbuffer_add_reference(input, cursor_take(&client, size), size, NULL, NULL);
        while ((result = hello_watch_client(watch, input, &second)) == HELLO_MORE &&
               (size = hello_watch_take(watch, evbuffer_get_length(input))) > 0) {
            evbuffer_drain(input, size);
            passed += size;
        }
    }
    evbuffer_free(input);
    return passed;
}

// A byte that says how many come at a time, the server's answer after its length, and the rest.
static void run_second_hello(const void *subject, const uint8_t *bytes, size_t size)
{
    struct cursor client = cursor_of(bytes, size);
    size_t step = 1 + cursor_u8(&client), length = cursor_u8(&client);
    struct evbuffer *answer = evbuffer_new();
    struct hello_watch watch;

    (void)subject;
    length = size_min(length, client.left);
    if (length > 0)
        evbuffer_add(answer, cursor_take(&client, length), length);
    hello_watch_begin(&watch, &(struct hello){0});
    hello_watch_server(&watch, answer, step % 2);
    evbuffer_free(answer);
    if (watch.step == WATCH_OVER)
        return;

    // No handshake record begins among the bytes that passed.
    size_t passed = watch_client(&watch, client, step);
    while (!client.failed && size - 2 - length - client.left < passed) {
        INVARIANT(cursor_be24(&client) >> 16 != 22);
        cursor_skip(&client, cursor_be16(&client));
    }
}
FUZZ_TARGET(second_hello, .run = run_second_hello);

// A flow's first bytes after its protocol and port; and the same as an IP packet.
static void run_classifier(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct labeller *labeller;
    struct cursor input = cursor_of(bytes, size);
    struct tuple tuple = {.proto = cursor_u8(&input) % 2 ? IPPROTO_UDP : IPPROTO_TCP};
    struct labelling *flow = labelling_new();
    struct label label;

    (void)subject;
    if (!labeller)
        labeller = labeller_new();
    tuple.dest_port = cursor_be16(&input);
    if (labeller_first_bytes(labeller, &tuple, input.at, input.left, &label) == CLASSIFY_LABELLED)
        INVARIANT(label.app[0] && fuzz_is_plain(label.app));
    labelling_feed(labeller, flow, bytes, size, 1);
    labelling_finish(labeller, flow, &label);
    labelling_free(flow);
}
FUZZ_TARGET(classifier, .run = run_classifier);
