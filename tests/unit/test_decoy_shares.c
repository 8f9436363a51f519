// SPDX-License-Identifier: BSD-3-Clause
// What sandboxes have in common in a honeynet: a greedy one meets its limit, and another still has
// its share.
#include "base/stream.h"
#include "base/turns.h"
#include "honeynet/io/sandboxes.h"
#include "support/unit.h"
#include "support/witness.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    GREEDY = 1,
    MODEST = 2
};

TEST(state_is_capped_for_each_sandbox_and_in_all)
{
    static struct decoy_sandbox
        sandboxes[LIMIT_DECOY_STATE_BYTES_TOTAL / LIMIT_DECOY_STATE_BYTES + 1];
    size_t last = COUNT_OF(sandboxes) - 1;

    for (size_t i = 0; i <= last; i++) {
        WITNESS_ENFORCED(DECOY_STATE_BYTES_TOTAL, (i + 1) * LIMIT_DECOY_STATE_BYTES,
                         !decoy_sandbox_charge(&sandboxes[i], LIMIT_DECOY_STATE_BYTES));
        if (i == 0)
            WITNESS_ENFORCED(DECOY_STATE_BYTES, LIMIT_DECOY_STATE_BYTES + 1,
                             !decoy_sandbox_charge(&sandboxes[i], 1));
    }
    assert_true(decoy_sandbox_charge(&sandboxes[last], 8 << 20));
    assert_false(decoy_sandbox_charge(&sandboxes[last], 1));
    for (size_t i = 0; i < last; i++)
        decoy_sandbox_clear(&sandboxes[i]);
    assert_true(decoy_sandbox_charge(&sandboxes[last], 1));
    decoy_sandbox_clear(&sandboxes[last]);
}

TEST(a_crowded_link_keeps_room_for_another_sandbox)
{
    struct decoy_sandbox greedy = {0}, modest = {0};
    const struct ticket ticket = {0};
    size_t sent = 0;
    int link[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, link), 0);
    while (decoy_hand_over(&greedy, link[0], &ticket, sizeof(ticket), STDERR_FILENO))
        sent++;
    WITNESS_ENFORCED(DECOY_HANDOVERS, sent + 1,
                     decoy_hand_over(&modest, link[0], &ticket, sizeof(ticket), STDERR_FILENO));
    close(link[0]);
    close(link[1]);
}

// Closes a stream whose peer stays open, and returns the peer.
static int leave_closing(struct event_base *base, uint64_t sandbox)
{
    static const struct stream_handler none;
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);

    struct stream *stream = stream_new(base, pair[0], &none, NULL);

    stream_set_tag(stream, sandbox);
    evbuffer_add(stream_output(stream), "x", 1);
    stream_close(stream);
    return pair[1];
}

TEST(closing_connections_push_out_their_own_sandboxs)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    struct event_base *base = event_base_new();
    int modest = leave_closing(base, MODEST), greedy = leave_closing(base, GREEDY);
    char byte;

    for (size_t i = 1; i < LIMIT_STREAMS_CLOSING; i++)
        close(leave_closing(base, GREEDY));
    assert_int_equal(read(greedy, &byte, 1), 0);
    assert_int_equal(read(modest, &byte, 1), -1);
    streams_abort_closing(0);
    close(modest);
    close(greedy);
    event_base_free(base);
}

static struct turn_wait waits[3];
static size_t resumed[COUNT_OF(waits)], resumed_count;

static void on_resume(struct turn_wait *wait)
{
    resumed[resumed_count++] = (size_t)(wait - waits);
}

TEST(a_sandbox_that_overran_its_turn_waits_and_another_does_not)
{
    struct event_base *base = event_base_new();
    struct turn_wait other = {0};

    turns_start(base);
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        waits[i].resume = on_resume;
    // On a busy machine a rest may be over before the next turn is asked for.
    for (int tries = 0; turn_begin(GREEDY, &waits[2]); tries++) {
        assert_in_range(tries, 0, 100);
        usleep(40000);
        assert_true(turn_is_over());
        turn_end();
    }
    assert_false(turn_begin(GREEDY, &waits[1]));
    assert_false(turn_begin(GREEDY, &waits[0]));
    assert_true(turn_begin(MODEST, &other));
    turn_end();
    turn_cancel(&waits[1]);
    event_base_dispatch(base);
    assert_int_equal(resumed_count, 2);
    assert_int_equal(resumed[0], 2);
    assert_int_equal(resumed[1], 0);
    turns_stop();
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(state_is_capped_for_each_sandbox_and_in_all),
        cmocka_unit_test(a_crowded_link_keeps_room_for_another_sandbox),
        cmocka_unit_test(closing_connections_push_out_their_own_sandboxs),
        cmocka_unit_test(a_sandbox_that_overran_its_turn_waits_and_another_does_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
