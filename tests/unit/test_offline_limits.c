// SPDX-License-Identifier: BSD-3-Clause
// The limits of replay and of the report that would take a very large file to reach.
#include "support/unit.h"

#include <stdlib.h>

#include "base/limit.h"
#include "replay/answers.h"
#include "replay/reassembly.h"
#include "report/page.h"
#include "support/witness.h"

static struct addr nth_address(uint32_t number)
{
    return addr_from_v4(&number);
}

TEST(the_oldest_answers_are_forgotten)
{
    // Each answer for the same name brings two facts.
    uint32_t kept = LIMIT_REPLAY_ANSWERS / 2 - 1;
    struct addr first = nth_address(1);
    struct answers answers = {0};

    for (uint32_t number = 1; number <= 2 * kept + 3; number++) {
        struct addr addr = nth_address(number);

        answers_add(&answers, "a.test", &addr);
        if (number == kept)
            assert_string_equal(answers_latest(&answers, &first), "a.test");
    }
    WITNESS_ENFORCED(REPLAY_ANSWERS, (size_t)2 * (2 * kept + 3), !answers_latest(&answers, &first));
    assert_false(answers_pair(&answers, "a.test", &first));
    answers_clear(&answers);
}

static void count_missing(void *context, const uint8_t *bytes, size_t size)
{
    *(size_t *)context += bytes ? 0 : size;
}

TEST(a_segment_is_awaited_only_for_so_long)
{
    static const uint8_t bytes[4096];
    const size_t sizes[] = {1, sizeof(bytes)};
    const size_t counts[] = {LIMIT_REPLAY_EARLY_SEGMENTS, LIMIT_REPLAY_EARLY_BYTES / sizeof(bytes)};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct reassembly stream = {0};
        size_t missing = 0;

        reassembly_start(&stream, 0);
        for (size_t early = 0; early <= counts[i]; early++) {
            assert_int_equal(missing, 0);
            reassembly_add(&stream, (uint32_t)(7 + early * sizes[i]), bytes, sizes[i], sizes[i],
                           count_missing, &missing);
        }
        if (i == 0)
            WITNESS_ENFORCED(REPLAY_EARLY_SEGMENTS, counts[i] + 1, missing == 7);
        else
            WITNESS_ENFORCED(REPLAY_EARLY_BYTES, (counts[i] + 1) * sizes[i], missing == 7);
        assert_null(stream.early);
    }
}

// Each has `filler` bytes of its own, if that is not 0.
static void add_events(struct page *page, size_t run, const char *type, size_t count, int filler)
{
    char *line = must_format("{\"event_type\":\"%s\"}", type);
    struct parsed event = {0};
    struct entry entry;

    assert_true(entry_parse(&event, line, strlen(line), &entry));
    for (size_t i = 0; i < count; i++) {
        char *text = filler ? must_format("%s%0*zu", type, filler, i) : NULL;

        entry.rule = text ? text : "";
        page_add(page, &entry, run);
        free(text);
    }
    parsed_clear(&event);
    free(line);
}

static size_t omitted_from(struct page *page)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_t *summary = json_object();

    page_write(page, summary, out);
    assert_int_equal(fclose(out), 0);
    page_free(page);

    const char *key = "{\"omitted\":", *found = memmem(text, size, key, strlen(key));
    assert_non_null(found);
    size_t omitted = strtoul(found + strlen(key), NULL, 10);
    json_decref(summary);
    free(text);
    return omitted;
}

TEST(a_full_page_takes_a_tenth_more_of_alarms_alone)
{
    const int fillers[] = {0, LIMIT_REPORT_BYTES / 100};
    const size_t counts[] = {LIMIT_REPORT_EVENTS, LIMIT_REPORT_BYTES / fillers[1]};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct page *page = page_new();

        add_events(page, 0, "flow", counts[i] + 3, fillers[i]);
        add_events(page, 0, "alert", counts[i] / 10 + 2, fillers[i]);
        if (i == 0)
            WITNESS_ENFORCED(REPORT_EVENTS, counts[i] + 3, omitted_from(page) == 3 + 2);
        else
            WITNESS_ENFORCED(REPORT_BYTES, (counts[i] + 3) * fillers[i],
                             omitted_from(page) == 3 + 2);
    }
}

TEST(a_flood_leaves_room_on_the_page_for_another_run)
{
    struct page *page = page_new();

    add_events(page, 1, "alert", LIMIT_REPORT_EVENTS / 10 * 11 + 1, 0);
    add_events(page, 2, "flow", LIMIT_REPORT_RUN_EVENTS + 2, 0);
    WITNESS_ENFORCED(REPORT_RUN_EVENTS, LIMIT_REPORT_RUN_EVENTS + 2, omitted_from(page) == 1 + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_answers_are_forgotten),
        cmocka_unit_test(a_segment_is_awaited_only_for_so_long),
        cmocka_unit_test(a_full_page_takes_a_tenth_more_of_alarms_alone),
        cmocka_unit_test(a_flood_leaves_room_on_the_page_for_another_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
