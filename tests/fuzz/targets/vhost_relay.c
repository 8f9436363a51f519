// SPDX-License-Identifier: BSD-3-Clause
// A VMM's vhost-user messages. The first byte says how many bytes come at a time, and the second
// how many descriptors come with each piece.
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/ipc/channel.h"
#include "base/limit.h"
#include "fastpath/io/relay.h"
#include "tests/fuzz/target.h"

enum {
    HEADER = 12,
    MOST_FDS = 10, // more than a message may have
};

static void on_ended(void *context, bool too_many_queues)
{
    struct relay **relay = context;

    (void)too_many_queues;
    relay_free(*relay);
    *relay = NULL;
}

// The library must get the VMM's next message, whole, and only of a kind that it was to serve.
static bool take_message(int library, struct cursor *sent)
{
    uint8_t message[LIMIT_VHOST_MESSAGE_BYTES + 1];
    ssize_t size = read(library, message, sizeof(message));

    if (size <= 0)
        return false;

    struct cursor header = cursor_of(message, (size_t)size);
    uint64_t request = cursor_le(&header, 4);
    const uint8_t *expected = cursor_take(sent, (size_t)size);

    INVARIANT(cursor_skip(&header, 4) && cursor_le(&header, 4) + HEADER == (size_t)size);
    INVARIANT(expected && memcmp(message, expected, (size_t)size) == 0);
    INVARIANT((request >= 1 && request <= 18) || request == 20 || request == 39 || request == 40);
    return true;
}

static void relay_all(struct event_base *base, struct cursor input, size_t step, size_t fd_count)
{
    struct cursor sent = input;
    int vmm[2], library[2], fds[MOST_FDS], passed = eventfd(0, 0);
    struct relay *relay;

    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM, 0, vmm) == 0);
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, library) == 0);
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = passed;
    relay = relay_new(base, vmm[1], library[1], on_ended, (void *)&relay);
    while (relay && input.left > 0) {
        size_t size = size_min(step, input.left);

        INVARIANT(send_with_fds(vmm[0], cursor_take(&input, size), size, fds, fd_count) > 0);
        do
            event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        while (take_message(library[0], &sent));
    }
    relay_free(relay);
    fd_close(&vmm[0]);
    fd_close(&library[0]);
    fd_close(&passed);
}

static void run_relay(const void *subject, const uint8_t *bytes, size_t size)
{
    static struct event_base *base;
    struct cursor input = cursor_of(bytes, size);
    size_t step = cursor_u8(&input), fd_count = cursor_u8(&input) % (MOST_FDS + 1);

    (void)subject;
    if (!base)
        base = event_base_new();

    size_t open_before = fuzz_count_fds();
    relay_all(base, input, step ? step : size, fd_count);
    INVARIANT(fuzz_count_fds() == open_before);
}
FUZZ_TARGET(vhost_relay, .run = run_relay);
