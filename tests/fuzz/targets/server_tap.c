// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's input to a server. Its first byte chooses the protocol, and the second how it is cut.
#include "honeynet/servers/tap.h"
#include "tests/fuzz/target.h"
#include "tests/unit/support/decoy_bench.h"

static void run_tap(const void *subject, const uint8_t *bytes, size_t size)
{
    static const struct channel channels[] = {
        {.kind = CHANNEL_SHELL, .command = ""},
        {.kind = CHANNEL_SHELL, .command = "", .terminal = true},
        {.kind = CHANNEL_EXEC, .command = "scp -t ."},
        {.kind = CHANNEL_EXEC, .command = "git-receive-pack r"},
        {.kind = CHANNEL_SUBSYSTEM, .command = "sftp"},
    };
    struct cursor input = cursor_of(bytes, size);
    size_t kind = cursor_u8(&input) % (COUNT_OF(channels) + 1), step = cursor_u8(&input) + 1UL;
    struct channel channel = channels[kind % COUNT_OF(channels)];
    struct decoy_bench bench;
    struct decoy_flow flow;

    (void)subject;
    decoy_bench_open(&bench, "aws");
    decoy_flow_begin(&flow, bench.sandbox, &(struct ticket){.reason = REASON_NO_RULE});
    channel.flow = &flow;
    channel.user = "ann";
    struct tap *tap =
        kind < COUNT_OF(channels) ? tap_for_channel(&channel) : tap_for_stream(&flow, true);
    struct evbuffer *reply = buffer_create();

    // The server answers with the same bytes, since the sandbox may choose those too.
    while ((size = size_min(step, input.left)) > 0) {
        bytes = cursor_take(&input, size);
        tap_feed(tap, bytes, size);
        evbuffer_add(reply, bytes, size);
        tap_feed_reply(tap, reply, 0);
        evbuffer_drain(reply, size);
    }
    buffer_destroy(reply);
    tap_free(tap);
    decoy_bench_close(&bench);
}

FUZZ_TARGET(server_tap, .run = run_tap);
