// SPDX-License-Identifier: BSD-3-Clause
// What is recorded of a sandbox's input to a server, however it is cut, and when it is damaged.
#include <stdlib.h>

#include "honeynet/servers/tap.h"
#include "support/decoy_bench.h"
#include "support/unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define HASH_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define STARTUP "\0\0\0\x1d\0\3\0\0user\0ann\0database\0d\0\0"

static const struct sample {
    const char *command; // "" for a shell, "tty" for one on a terminal, NULL for PostgreSQL
    const char *bytes;
    size_t size;
    const char *logged;
    bool publishes;
} samples[] = {
    {"", BYTES("ls\nid -u"), "\"request\":\"id -u\"", false},
    {"sudo bash -s", BYTES("id -u\n"), "\"request\":\"id -u\"", false},
    {"tty", BYTES("whoamx\177i\r"), "\"request\":\"whoami\"", false},
    {"tty", BYTES("ls\033[A\177\r"), "\"request\":\"ls\\u001b[\"", false},
    {"psql", BYTES("x"), "\"input\":\"x\"", false},
    {"cat >f", BYTES("abc"), HASH_OF_ABC, true},
    {"cat >f", BYTES(""), "cat >f", false},
    {"sudo tee /etc/f", BYTES("abc"), HASH_OF_ABC, true},
    {"tar -C /srv -xf -", BYTES("abc"), HASH_OF_ABC, true},
    {"git-receive-pack '/r'", BYTES("0000"), "git-receive-pack", false},
    {"scp -r -t /srv", BYTES("D0755 0 d\nC0644 3 a b\nabc\0E\n"), "a b in /srv", true},
    {"scp -t .", BYTES("C0644 99 cut\nabc"), HASH_OF_ABC, true},
    {"scp -t .", BYTES("?"), "\"input\":\"?\"", false},
    {"sftp",
     BYTES("\0\0\0\x12\3\0\0\0\1\0\0\0\1f\0\0\0\x1a\0\0\0\0"
           "\0\0\0\x19\6\0\0\0\2\0\0\0\1h\0\0\0\0\0\0\0\0\0\0\0\3abc"
           "\0\0\0\x0a\4\0\0\0\3\0\0\0\1h"),
     HASH_OF_ABC, true},
    {"sftp", BYTES("\0\0\0\x0b\x0d\0\0\0\1\0\0\0\2/f"), "sftp rm /f", false},
    {NULL, BYTES(STARTUP), "login as ann to d", false},
    {NULL, BYTES(STARTUP "Q\0\0\0\x0dselect 1\0"), "\"request\":\"select 1\"", false},
    {NULL, BYTES(STARTUP "P\0\0\0\x12s\0select $1\0\0\0"), "\"request\":\"select $1\"", false},
};

// Returns the events, to free.
static char *play(const struct sample *sample, const char *bytes, size_t step)
{
    const char *command = sample->command ? sample->command : "";
    bool terminal = text_is(command, "tty");
    struct decoy_bench bench;
    struct decoy_flow flow;
    struct channel channel = {.flow = &flow,
                              .kind = !*command || terminal      ? CHANNEL_SHELL
                                      : text_is(command, "sftp") ? CHANNEL_SUBSYSTEM
                                                                 : CHANNEL_EXEC,
                              .user = "ann",
                              .command = command,
                              .terminal = terminal};

    decoy_bench_open(&bench, "aws");
    decoy_flow_begin(&flow, bench.sandbox, &(struct ticket){.reason = REASON_NO_RULE});
    struct tap *tap = sample->command ? tap_for_channel(&channel) : tap_for_stream(&flow, true);

    for (size_t at = 0; at < sample->size; at += step)
        tap_feed(tap, bytes + at, size_min(step, sample->size - at));
    tap_free(tap);
    evbuffer_add(bench.log, "", 1);
    char *log = must_strdup((const char *)buffer_bytes(bench.log));

    decoy_bench_close(&bench);
    return log;
}

static void test_samples_are_recorded_however_they_are_cut(void **state)
{
    (void)state;
    for (const struct sample *at = samples; at < samples + COUNT_OF(samples); at++) {
        for (size_t step = 1; step <= at->size + 1; step++) {
            char *log = play(at, at->bytes, step);

            if (!strstr(log, at->logged) || (strstr(log, "\"publish\"") != NULL) != at->publishes)
                fail_msg("sample %td, by %zu bytes, gave %s", at - samples, step, log);
            free(log);
        }
    }
}

static void test_damage_never_hides_the_command(void **state)
{
    (void)state;
    for (const struct sample *at = samples; at < samples + COUNT_OF(samples); at++) {
        for (size_t i = 0; i < 2 * at->size; i++) {
            char *damaged = memcpy(must_alloc(at->size), at->bytes, at->size);

            damaged[i / 2] = (char)(i % 2 ? 0xff : 0);
            char *log = play(at, damaged, at->size);

            if (at->command && strchr(at->command, ' '))
                assert_non_null(strstr(log, at->command));
            free(log);
            free(damaged);
        }
    }
}

// Gives the tap these in turn: a sandbox's bytes, and its server's. Returns the events, to free.
static char *converse(const struct cursor *turns, size_t count, size_t step)
{
    struct evbuffer *reply = buffer_create();
    struct decoy_bench bench;
    struct decoy_flow flow;

    decoy_bench_open(&bench, "aws");
    decoy_flow_begin(&flow, bench.sandbox, &(struct ticket){.reason = REASON_NO_RULE});
    struct tap *tap = tap_for_stream(&flow, true);

    for (size_t i = 0; i < count; i++) {
        struct cursor turn = turns[i];

        for (size_t size; (size = size_min(step, turn.left)) > 0;) {
            size_t tapped = evbuffer_get_length(reply);

            if (i % 2 == 0)
                tap_feed(tap, cursor_take(&turn, size), size);
            else
                evbuffer_add(reply, cursor_take(&turn, size), size);
            tap_feed_reply(tap, reply, tapped);
        }
    }
    tap_free(tap);
    buffer_destroy(reply);
    evbuffer_add(bench.log, "", 1);
    char *log = must_strdup((const char *)buffer_bytes(bench.log));

    decoy_bench_close(&bench);
    return log;
}

static void test_an_error_is_laid_only_on_a_query_that_was_sent_alone(void **state)
{
    static const char ready[] = "Z\0\0\0\5I", error[] = "E\0\0\0\x10SERROR\0Mno\0\0";
    const struct cursor turns[] = {cursor_of(BYTES(STARTUP)),
                                   cursor_of(BYTES(ready)),
                                   cursor_of(BYTES("Q\0\0\0\6a\0")),
                                   cursor_of(BYTES(ready)),
                                   cursor_of(BYTES("Q\0\0\0\6b\0")),
                                   cursor_of(BYTES(error)),
                                   cursor_of("", 0),
                                   cursor_of(BYTES(ready)),
                                   cursor_of(BYTES("Q\0\0\0\6c\0Q\0\0\0\6d\0")),
                                   cursor_of(BYTES(error))};

    (void)state;
    for (size_t step = 1; step <= sizeof(STARTUP); step++) {
        char *log = converse(turns, COUNT_OF(turns), step);
        const char *first = strstr(log, "\"response\":\"no\",\"request\":\"b\"");

        if (!first || !strstr(first, "\"response\":\"no\"}"))
            fail_msg("by %zu bytes it gave %s", step, log);
        free(log);
    }
}

static void test_padding_hides_no_part_of_a_query(void **state)
{
    char query[5 + 0x2000 - 4] = "Q\0\0\x20\0";
    const struct cursor turns[] = {cursor_of(BYTES(STARTUP)), cursor_of("", 0),
                                   cursor_of(query, sizeof(query))};

    (void)state;
    memset(query + 5, ' ', sizeof(query) - 5);
    memcpy(query + sizeof(query) - sizeof("drop table t"), "drop table t", sizeof("drop table t"));
    char *log = converse(turns, COUNT_OF(turns), 1000);

    assert_non_null(strstr(log, " drop table t\""));
    free(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_samples_are_recorded_however_they_are_cut),
        cmocka_unit_test(test_damage_never_hides_the_command),
        cmocka_unit_test(test_an_error_is_laid_only_on_a_query_that_was_sent_alone),
        cmocka_unit_test(test_padding_hides_no_part_of_a_query),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
