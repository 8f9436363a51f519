// SPDX-License-Identifier: BSD-3-Clause
// Addresses, names, text, pins and messages.
#include "base/text.h"
#include "support/unit.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/ipc/channel.h"
#include "base/ipc/pins.h"
#include "base/os/batching.h"
#include "support/witness.h"

TEST(addresses_have_one_spelling)
{
    static const char *const refused[] = {
        "",         "1.2.3",      "010.0.0.1",    "0x7f.0.0.1",
        "1.2.3.4/", "1.2.3.4/33", "fe80::1%eth0", "::ffff:0:0/64"};
    struct prefix prefix;
    struct addr addr;
    uint16_t port;
    char text[ADDR_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(prefix_parse(refused[i], &prefix));
    assert_true(prefix_parse("10.200.3.0/23", &prefix) && addr_parse("10.200.2.255", &addr));
    assert_true(prefix_contains(&prefix, &addr));
    assert_string_equal(prefix_format(&prefix, text), "10.200.3.0/23");
    addr = addr_plus(addr, 257);
    assert_false(prefix_contains(&prefix, &addr));
    assert_true(prefix_parse("::/0", &prefix));
    assert_false(prefix_contains(&prefix, &addr));

    assert_true(endpoint_parse("[2001:DB8::1]:53", &addr, &port));
    assert_string_equal(endpoint_format(&addr, port, text), "[2001:db8::1]:53");
    assert_false(endpoint_parse("2001:db8::1:53", &addr, &port));
    assert_false(endpoint_parse("192.0.2.1:65536", &addr, &port));
}

TEST(names_have_one_form)
{
    static const char *const refused[] = {
        "",      ".",        "a..test", "a.test..", "-a.test",
        "a b.c", "10.0.0.1", "0x7f",    "*.a.test", "b\xc3\xbc.test"};
    char name[NAME_SIZE];
    char longest[300];

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(name_canonical(refused[i], strlen(refused[i]), name));
    assert_false(name_canonical("bad.test\0.ok.test", 17, name));
    assert_true(name_canonical("_x.OK.Test.", 11, name));
    assert_string_equal(name, "_x.ok.test");
    assert_true(name_from_unicode("B\xc3\x9c"
                                  "cher.example",
                                  name));
    assert_string_equal(name, "xn--bcher-kva.example");
    assert_true(name_from_unicode("a\xc2\xad.test", name));
    assert_string_equal(name, "a.test");

    for (size_t i = 0; i < sizeof(longest); i++)
        longest[i] = i % 64 == 63 ? '.' : 'a';
    assert_true(name_canonical(longest, 253, name));
    assert_false(name_canonical(longest, 254, name));
    longest[63] = 'a';
    assert_false(name_canonical(longest, 64, name));
    assert_true(name_within("a.ok.test", "ok.test"));
    assert_false(name_within("notok.test", "ok.test"));
}

TEST(hostile_text_is_printable)
{
    char out[12];

    assert_string_equal(text_printable(out, sizeof(out), "\x1b[2J\\", 5), "\\x1b[2J\\\\");
    assert_string_equal(text_printable(out, sizeof(out), "abcdef\n\n", 8), "abcdef...");
}

static int new_pins_file(const char *pool4)
{
    struct prefix pools[2];
    int fd = memfd_create("pins", 0);

    assert_true(prefix_parse(pool4, &pools[0]) && prefix_parse("2001:2::/48", &pools[1]));
    assert_true(pins_format(fd, &pools[0], &pools[1], NULL));
    return fd;
}

// Pins names until they are refused, and checks each through a second mapping.
static uint32_t fill(int fd, uint32_t max_names)
{
    struct pins *writer = pins_open(dup(fd), max_names, NULL);
    struct pins *reader = pins_open(dup(fd), 0, NULL);
    char name[NAME_SIZE];
    char found[NAME_SIZE];
    struct addr v4;
    struct addr v6;
    uint32_t count = 0;

    for (;; count++) {
        snprintf(name, sizeof(name), "n%u.test", count);
        if (pins_add(writer, name, &v4, &v6) == PIN_FULL)
            break;
        assert_in_range(v4.bytes[15], 1, 254);
        assert_true(pins_name(reader, &v4, found));
        assert_string_equal(found, name);
        assert_true(pins_name(reader, &v6, found));
        assert_string_equal(found, name);
        v6.bytes[7] ^= 1;
        assert_false(pins_name(reader, &v6, found));
    }
    assert_int_equal(pins_count(reader), count);
    pins_free(writer);
    pins_free(reader);
    return count;
}

TEST(pins_are_bounded_and_survive_a_copy)
{
    int small = new_pins_file("100.64.0.0/24");
    int large = new_pins_file("198.18.0.0/15");
    int copy = memfd_create("pins", 0);
    struct addr addrs[2][2];

    assert_int_equal(fill(small, 1000), 254);
    WITNESS_ENFORCED(NAMES, LIMIT_NAMES + 1, fill(large, LIMIT_NAMES + 1) == LIMIT_NAMES);
    assert_true(pins_copy(copy, large, NULL));
    for (size_t i = 0; i < 2; i++) {
        struct pins *pins = pins_open(i ? copy : large, 1, NULL);

        assert_int_equal(pins_add(pins, "n77.test", &addrs[i][0], &addrs[i][1]), PIN_FOUND);
        pins_free(pins);
    }
    assert_memory_equal(addrs[0], addrs[1], sizeof(addrs[0]));

    struct error error;
    assert_int_equal(pwrite(small, "\2", 1, 0), 1);
    assert_null(pins_open(small, 0, &error));
    assert_non_null(strstr(error.text, "format 2"));
}

TEST(a_bad_message_leaves_the_channel_working)
{
    int ends[2];
    struct message message;
    json_t *body = json_pack("{s:s}", "op", "ping");

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(send_with_fds(ends[0], "{}", 2, &ends[0], 1), 2);
    assert_int_equal(send_with_fds(ends[0], "[", 1, NULL, 0), 1);
    assert_int_equal(channel_send(ends[0], body, &(struct named_fd){"out", 1}, 1), CHANNEL_OK);
    assert_int_equal(channel_receive(ends[1], &message), CHANNEL_BAD);
    assert_int_equal(channel_receive(ends[1], &message), CHANNEL_BAD);
    assert_int_equal(channel_receive(ends[1], &message), CHANNEL_OK);
    assert_string_equal(message_text(&message, "op"), "ping");
    assert_int_equal(message_take_fd(&message, "in"), -1);
    assert_int_equal(close(message_take_fd(&message, "out")), 0);
    message_clear(&message);
    assert_int_equal(channel_receive(ends[1], &message), CHANNEL_AGAIN);
    // The descriptor in the first message was closed, or the peer would still be there.
    close(ends[0]);
    assert_int_equal(channel_receive(ends[1], &message), CHANNEL_CLOSED);
    close(ends[1]);
    json_decref(body);
}

TEST(a_message_past_its_limits_is_not_sent)
{
    static char text[LIMIT_MESSAGE_BYTES];
    struct named_fd fds[LIMIT_MESSAGE_FDS + 1];
    struct message message;
    int ends[2];

    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = (struct named_fd){"out", 1};
    memset(text, 'a', sizeof(text));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    for (size_t past = 0; past < 2; past++) {
        size_t size = LIMIT_MESSAGE_BYTES - strlen("{\"a\":\"\"}") + past;
        json_t *bodies[] = {json_pack("{ss%}", "a", text, size), json_object()};
        size_t counts[] = {0, LIMIT_MESSAGE_FDS + past};

        for (size_t i = 0; i < COUNT_OF(bodies); i++) {
            bool refused = channel_send(ends[0], bodies[i], fds, counts[i]) == CHANNEL_BAD;

            if (i == 0)
                WITNESS_ENFORCED(MESSAGE_BYTES, LIMIT_MESSAGE_BYTES + past, refused);
            else
                WITNESS_ENFORCED(MESSAGE_FDS, counts[i], refused);
            assert_int_equal(channel_receive(ends[1], &message), past ? CHANNEL_AGAIN : CHANNEL_OK);
            message_clear(&message);
            json_decref(bodies[i]);
        }
    }
    close(ends[0]);
    close(ends[1]);
}

TEST(a_thread_batches_only_while_its_load_is_heavy)
{
    static const struct {
        uint64_t elapsed, work;
        int policy;
    } steps[] = {
        {SECOND, 0, SCHED_OTHER},
        {SECOND, 10 * (uint64_t)BATCHING_WORK, SCHED_OTHER},
        {BATCHING_WINDOW, BATCHING_WORK - 1, SCHED_OTHER},
        {BATCHING_WINDOW, BATCHING_WORK, SCHED_BATCH},
        {BATCHING_WINDOW - 1, 0, SCHED_BATCH},
        {1, 0, SCHED_OTHER},
        {BATCHING_WINDOW, BATCHING_WORK, SCHED_OTHER},
        {BATCHING_REST, 1000000, SCHED_BATCH},
        {BATCHING_WINDOW, BATCHING_WORK, SCHED_BATCH},
        {BATCHING_WINDOW, 0, SCHED_OTHER},
        {BATCHING_WINDOW, BATCHING_WORK, SCHED_BATCH},
    };
    struct batching batching;
    uint64_t now = 0;

    assert_int_equal(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}), 0);
    batching_init(&batching);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        batching.work += steps[i].work;
        now += steps[i].elapsed;
        assert_int_equal(batching_tick(&batching, now) != UINT64_MAX,
                         steps[i].policy == SCHED_BATCH);
        assert_int_equal(sched_getscheduler(0), steps[i].policy);
    }
    // To a thread that starts now, this policy is the operator's choice.
    batching_init(&batching);
    batching_tick(&batching, now + SECOND);
    assert_int_equal(sched_getscheduler(0), SCHED_BATCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_have_one_spelling),
        cmocka_unit_test(names_have_one_form),
        cmocka_unit_test(hostile_text_is_printable),
        cmocka_unit_test(pins_are_bounded_and_survive_a_copy),
        cmocka_unit_test(a_bad_message_leaves_the_channel_working),
        cmocka_unit_test(a_message_past_its_limits_is_not_sent),
        cmocka_unit_test(a_thread_batches_only_while_its_load_is_heavy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
