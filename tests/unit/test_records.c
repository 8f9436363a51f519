// SPDX-License-Identifier: BSD-3-Clause
// Records: their JSON, their spool, and the counting of those that are not written.
#include "support/unit.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/events/record_json.h"
#include "base/events/recorder.h"
#include "report/parsed.h"
#include "support/witness.h"

static char line[EVENT_LINE_SIZE];

static json_t *parsed(const struct record *record)
{
    size_t size = event_json(
        record, &(struct event_origin){.sandbox = "box", .labels = "{\"task\":\"1\"}"}, line);
    json_t *json = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);

    assert_non_null(json);
    for (size_t i = 0; i + 1 < size; i++)
        assert_in_range(line[i], ' ', '~');
    return json;
}

static const char *text_in(const json_t *json, const char *group, const char *key)
{
    return json_string_value(json_object_get(json_object_get(json, group), key));
}

TEST(a_line_has_the_shape_of_eve)
{
    struct tuple tuple = {.src_port = 34855, .dest_port = 80, .proto = IPPROTO_TCP};
    struct record record;

    addr_parse("128.232.110.120", &tuple.src);
    addr_parse("66.35.250.204", &tuple.dest);
    record_begin(&record, EVENT_HTTP, 86400 * SECOND + 7, VERDICT_DECOY, REASON_NO_RULE);
    record_flow(&record, 9, &tuple);
    record_text(&record, "http.url", "/");
    record_item(&record, "risks", "a");
    record_text(&record, "sallyport.rule", "r");
    record_number(&record, "http.status", 200);
    record_item(&record, "risks", "b");
    json_decref(parsed(&record));
    // The Community ID is the example in its specification.
    assert_string_equal(
        line, "{\"timestamp\":\"1970-01-02T00:00:00.000007+0000\",\"event_type\":\"http\","
              "\"flow_id\":9,\"community_id\":\"1:LQU9qZlK+B5F3KDmev6m5PMibrg=\","
              "\"src_ip\":\"128.232.110.120\",\"dest_ip\":\"66.35.250.204\",\"src_port\":34855,"
              "\"dest_port\":80,\"proto\":\"TCP\",\"http\":{\"url\":\"/\",\"status\":200},"
              "\"risks\":[\"a\",\"b\"],\"sallyport\":{\"v\":1,\"sandbox\":\"box\","
              "\"labels\":{\"task\":\"1\"},\"verdict\":\"decoy\",\"reason\":\"no_rule\","
              "\"rule\":\"r\"}}\n");
}

TEST(text_stays_text_and_fields_cannot_pose_as_the_head)
{
    static char controls[2 * LIMIT_EVENT_BYTES];
    struct record record;

    record_begin(&record, EVENT_DECOY, 0, VERDICT_DECOY, REASON_NO_RULE);
    record_bytes(&record, "a.b", "\"}\n\0\xff\xc3\xa9\xf0\x9f\x98\x80\xed\xa0\x80", 14);
    record_text(&record, "sallyport.verdict", "allow");
    record_text(&record, "event_type.x", "alert");
    record_text(&record, "a", "again");
    record_text(&record, "a.b", "again");
    record_bytes(&record, "a.long", memset(controls, 1, sizeof(controls)), sizeof(controls));

    json_t *json = parsed(&record);
    assert_string_equal(text_in(json, "a", "b"),
                        "\"}\n\\x00\\xff\xc3\xa9\xf0\x9f\x98\x80\\xed\\xa0\\x80");
    assert_string_equal(text_in(json, "sallyport", "verdict"), "decoy");
    assert_non_null(strstr(line, "\"truncated\":true"));
    WITNESS_ENFORCED(EVENT_BYTES, sizeof(controls), record_size(&record) == LIMIT_EVENT_BYTES);
    json_decref(json);
}

TEST(a_damaged_record_is_refused_or_still_makes_valid_json)
{
    struct record record;
    struct record loaded;
    size_t refused = 0;

    record_begin(&record, EVENT_DNS, 0, VERDICT_ALLOW, REASON_ALLOWED);
    record_text(&record, "dns.rrname", "ok.test");
    record_number(&record, "dns.id", 1);
    for (size_t bit = 0; bit < 8 * record_size(&record); bit++) {
        struct record damaged = record;

        ((uint8_t *)&damaged)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (record_load(&loaded, &damaged, record_size(&record)))
            json_decref(parsed(&loaded));
        else
            refused++;
    }
    assert_true(refused > 50);
}

// They fill one of the file's groups and begin another.
enum {
    SLOTS = 4100
};

static int spool_fd;

static int open_spool(void **state)
{
    char path[] = "/tmp/spool.XXXXXX";

    close(mkstemp(path));
    spool_fd = spool_file(path, SLOTS, NULL);
    unlink(path);
    *state = spool_map(spool_fd, -1, NULL);
    return *state == NULL;
}

static int close_spool(void **state)
{
    spool_free(*state);
    return close(spool_fd);
}

// Adds up the counts by reason, and returns the number of records.
static size_t drain(struct spool *spool, uint64_t *counts)
{
    struct record record;
    size_t records = 0;

    for (size_t size; (size = ring_next(spool_ring(spool), &record, sizeof(record))); records++) {
        assert_true(record_load(&record, &record, size));
        counts[record.head.reason] += record.head.count;
    }
    ring_release(spool_ring(spool));
    return records;
}

static void note(struct recorder *recorder, enum reason reason, size_t times)
{
    struct record record;

    for (size_t i = 0; i < times; i++) {
        record_begin(&record, EVENT_FLOW, SECOND, VERDICT_DROP, reason);
        recorder_note(recorder, &record);
    }
}

static void a_flood_is_counted_exactly_and_hides_no_alarm(void **state)
{
    struct recorder *recorder = recorder_new(*state, 1, 10);
    uint64_t counts[REASON_NUMBERS] = {0};

    note(recorder, REASON_NO_FLOW, 100000);
    note(recorder, REASON_METADATA, 3);
    assert_int_equal(drain(*state, counts), 51);
    assert_int_equal(counts[REASON_METADATA], 1);
    recorder_free(recorder);
    assert_int_equal(drain(*state, counts), 2);
    assert_int_equal(counts[REASON_NO_FLOW], 100000);
    assert_int_equal(counts[REASON_METADATA], 3);
}

static void allowed_look_ups_are_limited_too(void **state)
{
    struct recorder *recorder = recorder_new(*state, 1, 10);
    size_t admitted = 0;

    for (int i = 0; i < 1000; i++)
        admitted +=
            recorder_admit(recorder, EVENT_DNS, VERDICT_ALLOW, REASON_ALLOWED, NULL, false, SECOND);
    assert_int_equal(admitted, 50);
    recorder_free(recorder);
}

static void denials_leave_room_for_allows(void **state)
{
    struct recorder *flooder = recorder_new(*state, 1, 0);
    struct recorder *other = recorder_new(*state, 2, 10);
    uint64_t counts[REASON_NUMBERS] = {0};
    struct record record;

    note(flooder, REASON_NO_RULE, 100000);
    record_begin(&record, EVENT_FLOW, SECOND, VERDICT_ALLOW, REASON_ALLOWED);
    assert_true(recorder_allow(other, &record));
    recorder_free(flooder);
    recorder_free(other);
    drain(*state, counts);
    assert_int_equal(counts[REASON_NO_RULE], 100000);
}

static void a_held_record_outlives_its_writer(void **state)
{
    static char url[LIMIT_HELD_EVENT_BYTES + 1000];
    struct spool *writer = spool_map(spool_fd, -1, NULL);
    struct recorder *recorder = recorder_new(writer, 7, 0);
    uint64_t counts[REASON_NUMBERS] = {0};
    struct record record;
    struct field field;
    size_t held = 0, most_bytes = LIMIT_HELD_EVENT_BYTES;

    record_begin(&record, EVENT_HTTP, 0, VERDICT_ALLOW, REASON_ALLOWED);
    record_bytes(&record, "http.url", memset(url, 'a', sizeof(url)), sizeof(url));
    record_text(&record, "http.hostname", "ok.test");
    recorder_finish(recorder, recorder_hold(recorder, &record), &record);
    while (recorder_hold(recorder, &record) >= 0)
        held++;
    assert_int_equal(held, SLOTS);
    assert_int_equal(spool_held(*state), SLOTS);
    recorder_free(recorder);
    spool_free(writer);

    assert_int_equal(drain(*state, counts), 1);
    for (size_t at = 0; spool_salvage(*state, &at, &record); held--) {
        assert_true(record.head.flags & EVENT_INTERRUPTED);
        assert_true(record.head.flags & EVENT_TRUNCATED);
        if (held == 1)
            WITNESS_ENFORCED(HELD_EVENT_BYTES, sizeof(url), record_size(&record) <= most_bytes);
        assert_int_equal(record.head.sandbox, 7);
        assert_true(record_find(&record, "http.hostname", &field));
    }
    assert_int_equal(held, 0);
    assert_false(spool_salvage(*state, &held, &record));
}

static void nothing_is_allowed_while_a_finished_record_waits_for_room(void **state)
{
    struct recorder *recorder = recorder_new(*state, 7, 1000);
    uint64_t counts[REASON_NUMBERS] = {0};
    struct record allowed, filler;

    record_begin(&allowed, EVENT_HTTP, SECOND, VERDICT_ALLOW, REASON_ALLOWED);
    record_begin(&filler, EVENT_HTTP, SECOND, VERDICT_DECOY, REASON_NO_RULE);

    int hold = recorder_hold(recorder, &allowed);

    while (spool_push(*state, &filler, false))
        continue;
    recorder_finish(recorder, hold, &allowed);
    assert_int_equal(recorder_hold(recorder, &allowed), -1);

    drain(*state, counts);
    assert_int_equal(counts[REASON_ALLOWED], 0);
    assert_true(recorder_hold(recorder, &allowed) >= 0);
    drain(*state, counts);
    assert_int_equal(counts[REASON_ALLOWED], 1);
    recorder_free(recorder);
}

TEST(further_fields_are_left_out)
{
    for (size_t past = 0; past < 2; past++) {
        struct record record;

        record_begin(&record, EVENT_DECOY, 0, VERDICT_DECOY, REASON_NO_RULE);
        for (size_t i = 0; i < LIMIT_EVENT_FIELDS + past; i++)
            record_item(&record, "items", "a");

        json_t *json = parsed(&record);
        assert_int_equal(json_array_size(json_object_get(json, "items")), LIMIT_EVENT_FIELDS);
        WITNESS_ENFORCED(EVENT_FIELDS, LIMIT_EVENT_FIELDS + past,
                         strstr(line, "\"truncated\":true"));
        json_decref(json);
    }
}

static void assert_same_value(const struct parsed *flat, const struct member *member, json_t *value)
{
    static const enum member_type types[] = {
        [JSON_OBJECT] = MEMBER_OBJECT,   [JSON_ARRAY] = MEMBER_ARRAY, [JSON_STRING] = MEMBER_TEXT,
        [JSON_INTEGER] = MEMBER_INTEGER, [JSON_REAL] = MEMBER_OTHER,  [JSON_TRUE] = MEMBER_TRUE,
        [JSON_FALSE] = MEMBER_FALSE,     [JSON_NULL] = MEMBER_OTHER};
    const char *key;
    json_t *inner;
    size_t items = 0;

    assert_true(member_is(member, types[json_typeof(value)]));
    if (json_is_string(value))
        assert_string_equal(member->text, json_string_value(value));
    if (json_is_integer(value))
        assert_int_equal(member->integer, json_integer_value(value));
    json_object_foreach (value, key, inner)
        assert_same_value(flat, member_find(flat, member, key, strlen(key)), inner);
    MEMBER_FOREACH (member, MEMBER_ARRAY, item)
        assert_same_value(flat, item, json_array_get(value, items++));
    assert_int_equal(items, json_array_size(value));
}

static bool is_read_as_by_jansson(struct parsed *flat, const char *text, size_t size)
{
    json_t *tree = json_loadb(text, size, 0, NULL);
    bool is_read = parsed_read(flat, text, size);

    if (is_read != json_is_object(tree))
        fail_msg("the parsers disagree on %.*s", (int)size, text);
    if (is_read)
        assert_same_value(flat, flat->members, tree);
    json_decref(tree);
    return is_read;
}

TEST(a_line_is_read_as_jansson_reads_it)
{
    static const char *const samples[] = {
        "{\"a\":{\"b\":1,\"\":[true,false,null,[],{\"b\":\"\"}]},\"b\":"
        "\"x\\n\\\\u0000\\\"\\u0001y\"}",
        " { \"a\" : {\"b\":1} , \"\\u0061\" : {\"c\":-0} } \r\n",
        "{\"a\":\"\\ud83d\\ude00\\u00e9\xc3\xa9\xe2\x82\xac\",\"b\":\"\\uc800\"}",
        "{\"a\":9223372036854775807,\"b\":-9223372036854775808,\"c\":1.5e308,\"d\":10}",
    };
    static const char others[] = "{}[]\",:\\ \v\t089-.edtu\x7f\x80\xc0\xed";
    struct parsed flat = {0};

    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        size_t size = strlen(samples[i]);

        assert_true(is_read_as_by_jansson(&flat, samples[i], size));
        for (size_t at = 0; at <= size; at++) {
            is_read_as_by_jansson(&flat, samples[i], at);
            for (size_t other = 0; other < strlen(others); other++) {
                char *changed = must_format("%s ", samples[i]);

                changed[at] = others[other];
                is_read_as_by_jansson(&flat, changed, size + 1);
                free(changed);
            }
        }
    }
    assert_false(is_read_as_by_jansson(&flat, "{}{}", 4));
    parsed_clear(&flat);
}

static void a_flood_of_allows_leaves_half_for_others(void **state)
{
    struct recorder *flooder = recorder_new(*state, 1, 10);
    struct recorder *other = recorder_new(*state, 2, 10);
    struct record record;

    do
        record_begin(&record, EVENT_FLOW, SECOND, VERDICT_ALLOW, REASON_ALLOWED);
    while (recorder_allow(flooder, &record));
    assert_int_equal(ring_quarters(spool_ring(*state)), 2);
    assert_true(recorder_allow(other, &record));
    recorder_free(flooder);
    recorder_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_has_the_shape_of_eve),
        cmocka_unit_test(text_stays_text_and_fields_cannot_pose_as_the_head),
        cmocka_unit_test(a_damaged_record_is_refused_or_still_makes_valid_json),
        cmocka_unit_test_setup_teardown(a_flood_is_counted_exactly_and_hides_no_alarm, open_spool,
                                        close_spool),
        cmocka_unit_test_setup_teardown(allowed_look_ups_are_limited_too, open_spool, close_spool),
        cmocka_unit_test_setup_teardown(denials_leave_room_for_allows, open_spool, close_spool),
        cmocka_unit_test_setup_teardown(a_held_record_outlives_its_writer, open_spool, close_spool),
        cmocka_unit_test_setup_teardown(nothing_is_allowed_while_a_finished_record_waits_for_room,
                                        open_spool, close_spool),
        cmocka_unit_test(further_fields_are_left_out),
        cmocka_unit_test(a_line_is_read_as_jansson_reads_it),
        cmocka_unit_test_setup_teardown(a_flood_of_allows_leaves_half_for_others, open_spool,
                                        close_spool),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
