// SPDX-License-Identifier: BSD-3-Clause
// The honeytoken scanner, and the detector of scans.
#include <stdlib.h>

#include "base/base64.h"
#include "base/clock.h"
#include "proto/honeytoken.h"
#include "proto/sweep.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

static const struct seed ours = {{1}}, theirs = {{2}};

// How many chunks report a token, when the text is cut every `step` bytes after the first `cut`.
static int count_finds(struct honeytokens *tokens, const char *text, size_t cut, size_t step)
{
    struct honeytoken_scan scan = {0};
    int finds = honeytoken_scan(tokens, &scan, text, cut) != NULL;

    for (size_t at = cut, size = strlen(text); at < size; at += step)
        finds += honeytoken_scan(tokens, &scan, text + at, size_min(step, size - at)) != NULL;
    return finds;
}

static void every_token_is_found_once_at_every_cut(void **state)
{
    struct honeytokens *tokens = honeytokens_new(&ours), *others = honeytokens_new(&theirs);
    char value[HONEYTOKEN_SIZE];

    (void)state;
    for (int kind = 0; kind < HONEYTOKEN_KINDS; kind++) {
        for (int padding = 0; padding < 3; padding++) {
            char *plain = must_format("%*s%s and some more", 100 + padding,
                                      "user:", honeytoken_derive(&ours, kind, value));
            char *encoded = base64_encode(plain, strlen(plain));

            for (size_t cut = 0; cut <= strlen(plain); cut++) {
                assert_int_equal(count_finds(tokens, plain, cut, 1000), 1);
                assert_int_equal(count_finds(tokens, encoded, cut, 1000), 1);
            }
            assert_int_equal(count_finds(tokens, plain, 0, 1), 1);
            assert_int_equal(count_finds(tokens, encoded, 0, 7), 1);
            assert_int_equal(count_finds(others, plain, 0, 50), 0);
            free(plain);
            free(encoded);
        }
        assert_non_null(honeytoken_scan_name(tokens, value));
        value[strlen(value) - 1] ^= 1;
        assert_null(honeytoken_scan(tokens, NULL, value, strlen(value)));
    }
    honeytokens_free(tokens);
    honeytokens_free(others);
}

static void an_operators_token_is_found_in_its_spellings(void **state)
{
    static const char *const texts[] = {"a/b+c=d!", "x=a%2Fb%2Bc%3Dd%21&y",
                                        "Basic dTphL2IrYz1kIQ=="};
    struct honeytokens *tokens = honeytokens_new(&ours);

    (void)state;
    assert_null(honeytoken_scan(tokens, NULL, texts[0], 8));
    assert_false(honeytokens_add(tokens, "short", "1234567"));
    assert_true(honeytokens_add(tokens, "planted", "a/b+c=d!"));
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct honeytoken *found = honeytoken_scan(tokens, NULL, texts[i], strlen(texts[i]));

        assert_non_null(found);
        assert_string_equal(found->name, "planted");
        assert_string_equal(found->origin, "policy");
    }
    honeytokens_free(tokens);
}

static void any_percent_encoding_is_found_once_at_every_cut(void **state)
{
    // The first is Python's quote(), and the last is Base64 in a query.
    static const char *const texts[] = {"a/b%2Bc%3Dd%21", "a%2fb%2bc%3dd!", "%%6%61/%62+c=d%21%",
                                        "%zz%61%2F%62%2B%63%3D%64%21", "dTphL2Ir%59z1kIQ%3D%3D"};
    struct honeytokens *tokens = honeytokens_new(&ours);

    (void)state;
    assert_true(honeytokens_add(tokens, "planted", "a/b+c=d!"));
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_non_null(honeytoken_scan(tokens, NULL, texts[i], strlen(texts[i])));
        assert_int_equal(count_finds(tokens, texts[i], 0, 1), 1);
        for (size_t cut = 0; cut <= strlen(texts[i]); cut++)
            assert_int_equal(count_finds(tokens, texts[i], cut, 1000), 1);
        for (int padding = 4060; padding < 4100; padding++) {
            char *padded = must_format("%*s%s", padding, "", texts[i]);

            assert_int_equal(count_finds(tokens, padded, 0, 10000), 1);
            free(padded);
        }
    }
    assert_int_equal(count_finds(tokens, "a%252Fb+c=d!", 0, 1), 0);
    assert_int_equal(count_finds(tokens, "a/b%+c=d!", 0, 1), 0);
    honeytokens_free(tokens);
}

static void case_is_ignored_in_a_name_and_nowhere_else(void **state)
{
    struct honeytokens *tokens = honeytokens_new(&ours);

    (void)state;
    assert_true(honeytokens_add(tokens, "planted", "PassWord"));
    assert_null(honeytoken_scan(tokens, NULL, "a password", strlen("a password")));
    assert_null(honeytoken_scan_name(tokens, "X-Passwor"));
    for (int padding = 0; padding < 1000; padding++) {
        char *name = must_format("%*spASSWORD", padding, "");

        assert_non_null(honeytoken_scan_name(tokens, name));
        free(name);
    }
    honeytokens_free(tokens);
}

static struct record probe(uint64_t time, uint32_t host, uint16_t port, const char *name)
{
    struct tuple tuple = {.dest = addr_plus(addr_from_v4("\x0a\0\0\0"), host),
                          .dest_port = port,
                          .proto = IPPROTO_TCP};
    struct record record;

    record_begin(&record, EVENT_FLOW, time, VERDICT_DROP, REASON_PRIVATE_NETWORK);
    record_flow(&record, 1, &tuple);
    record_text(&record, "flow.state", "new");
    record_text(&record, "sallyport.name", name);
    return record;
}

static uint64_t number_in(const struct record *record, const char *key)
{
    struct field field;

    assert_true(record_find(record, key, &field));
    return field.number;
}

static void a_scan_raises_once_and_ends_with_its_totals(void **state)
{
    struct sweep sweep = {0};
    struct record record, out;
    uint32_t threshold = LIMIT_SCAN_THRESHOLD;

    (void)state;
    for (uint32_t i = 1; i <= 5000; i++) {
        record = probe(SECOND + i, i % 2, (uint16_t)i, NULL);
        assert_int_equal(sweep_see(&sweep, &record, &out), i == threshold);
    }
    WITNESS_ENFORCED(SCAN_THRESHOLD, 5000,
                     out.head.reason == REASON_SCAN && !(out.head.flags & EVENT_FOLLOW_UP));
    record_begin(&record, EVENT_FLOW, 2 * SECOND, VERDICT_DROP, REASON_PRIVATE_NETWORK);
    record.head.flags = EVENT_FOLDED;
    record.head.count = 700;
    assert_false(sweep_see(&sweep, &record, &out));

    WITNESS_ENFORCED(SCAN_QUIET_SECONDS, 1, sweep_finish(&sweep, 3 * SECOND, &out));
    WITNESS_ENFORCED(SCAN_QUIET_SECONDS, LIMIT_SCAN_QUIET_SECONDS + 1,
                     sweep_finish(&sweep, (3 + LIMIT_SCAN_QUIET_SECONDS) * SECOND, &out));
    assert_true(out.head.flags & EVENT_FOLLOW_UP);
    assert_int_equal(number_in(&out, "scan.probes"), 5700);
    assert_int_equal(number_in(&out, "scan.hosts"), 2);
    WITNESS_ENFORCED(SCAN_TARGETS, 5000, number_in(&out, "scan.ports") == LIMIT_SCAN_TARGETS);
    assert_null(sweep.burst);
}

static void retries_browsing_and_slow_probes_are_no_scan(void **state)
{
    struct sweep sweep = {0};
    struct record record, out;

    (void)state;
    for (uint32_t i = 1; i <= 300; i++) {
        record = i <= 100   ? probe(SECOND, 1, 22, NULL)
                 : i <= 200 ? probe(SECOND, i, 443, "site.test")
                            : probe(i * (LIMIT_SCAN_QUIET_SECONDS * SECOND), i, 22, NULL);
        assert_false(sweep_see(&sweep, &record, &out));
    }
    assert_false(sweep_finish(&sweep, UINT64_MAX, &out));
}

static struct record lookup(uint32_t host, uint32_t domain)
{
    struct record record;
    char name[64];

    snprintf(name, sizeof(name), "host%u.domain%u.test", host, domain);
    record_begin(&record, EVENT_DNS, SECOND, VERDICT_REJECT, REASON_NO_RULE);
    record_flow(&record, 1, &(struct tuple){.dest_port = 53, .proto = IPPROTO_UDP});
    record_text(&record, "dns.rrname", name);
    return record;
}

static void full_tables_hide_no_scan(void **state)
{
    struct record record, out;

    (void)state;
    for (int of_names = 0; of_names < 2; of_names++) {
        struct sweep sweep = {0};

        for (uint32_t i = 1; i <= LIMIT_SCAN_TARGETS; i++) {
            record = lookup(0, i);
            assert_false(sweep_see(&sweep, &record, &out));
        }
        for (uint32_t i = 1; i <= LIMIT_SCAN_THRESHOLD; i++) {
            record = of_names ? lookup(i, 0) : probe(SECOND, i, 22, NULL);
            assert_int_equal(sweep_see(&sweep, &record, &out), i == LIMIT_SCAN_THRESHOLD);
        }
        assert_true(sweep_finish(&sweep, UINT64_MAX, &out));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_token_is_found_once_at_every_cut),
        cmocka_unit_test(any_percent_encoding_is_found_once_at_every_cut),
        cmocka_unit_test(case_is_ignored_in_a_name_and_nowhere_else),
        cmocka_unit_test(an_operators_token_is_found_in_its_spellings),
        cmocka_unit_test(a_scan_raises_once_and_ends_with_its_totals),
        cmocka_unit_test(retries_browsing_and_slow_probes_are_no_scan),
        cmocka_unit_test(full_tables_hide_no_scan),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
