// SPDX-License-Identifier: BSD-3-Clause
// The answers of a classifier that has been taken over, as an inspector reads them. Each is a
// length and that many bytes, and counts its serial from that of the first query.
#include <sys/socket.h>
#include <unistd.h>

#include "base/ipc/classify.h"
#include "tests/fuzz/target.h"

enum {
    QUERIES = 4,
    FULL_QUERY = 1,      // it has as many bytes as the classifier reads
    CANCELLED_QUERY = 2, // its flow has ended
};

static struct query {
    uint64_t serial;
    bool is_open;
} queries[QUERIES];

static struct classify_answer last_sent;

// A flow gets one answer, and only its own. A label is what was sent, and is never empty, or else
// the inspector would ask again for ever.
static void check_answer(void *context, enum classify_result result, const char *label)
{
    struct query *query = context;

    // On a starved machine a query may time out between two answers.
    INVARIANT(query->is_open && (query->serial == last_sent.serial || result == CLASSIFY_FAILED));
    query->is_open = false;
    INVARIANT(result <= CLASSIFY_LABELLED && strlen(label) < APP_LABEL_SIZE);
    INVARIANT(result != CLASSIFY_NEED_MORE || query != &queries[FULL_QUERY]);
    if (result == CLASSIFY_LABELLED)
        INVARIANT(last_sent.result == CLASSIFY_LABELLED && label[0] &&
                  memcmp(label, last_sent.label, strlen(label)) == 0);
    else
        INVARIANT(!label[0]);
}

static void ask(struct classify_link *link, int classifier)
{
    static const uint8_t bytes[CLASSIFY_BYTES];

    for (size_t i = 0; i < QUERIES; i++) {
        struct classify_wait *wait =
            classify_ask(link, &(struct tuple){0}, bytes, i == FULL_QUERY ? sizeof(bytes) : i,
                         check_answer, &queries[i]);

        INVARIANT(read(classifier, &queries[i].serial, sizeof(uint64_t)) == sizeof(uint64_t));
        queries[i].is_open = i != CANCELLED_QUERY;
        if (i == CANCELLED_QUERY)
            classify_cancel(wait);
    }
}

static void run_labels(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct event_base *base;
    int ends[2];

    (void)subject;
    if (!base)
        base = event_base_new();
    INVARIANT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);

    struct classify_link *link = classify_link_new(base, ends[0]);

    ask(link, ends[1]);
    for (struct cursor input = cursor_of(bytes, size); input.left > 0;) {
        union {
            struct classify_answer answer;
            uint8_t bytes[UINT8_MAX];
        } message = {.bytes = {0}};
        size_t length = cursor_u8(&input);

        length = size_min(length, input.left);
        cursor_copy(&input, &message, length);
        message.answer.serial += queries[0].serial;
        last_sent = message.answer;
        INVARIANT(send(ends[1], &message, length, 0) >= 0);
        event_base_loop(base, EVLOOP_NONBLOCK);
        // An empty message reads as the link's end, after which nothing is taken.
        if (length == 0)
            break;
    }
    classify_link_free(link);
    close(ends[1]);
}

static void seed_labels(const void *subject, seed_sink *take)
{
    uint8_t row[QUERIES][1 + sizeof(struct classify_answer)];

    (void)subject;
    for (size_t i = 0; i < QUERIES; i++) {
        struct classify_answer answer = {.serial = i, .result = CLASSIFY_LABELLED - i % 3, "ssh"};

        row[i][0] = sizeof(answer);
        memcpy(&row[i][1], &answer, sizeof(answer));
        take(row[i], sizeof(row[i]));
    }
    take(row, sizeof(row));
}
FUZZ_TARGET(labels, .run = run_labels, .seed = seed_labels);
