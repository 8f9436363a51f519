// SPDX-License-Identifier: BSD-3-Clause
// The limits of recording, of the WARC reader, and of the bodies on a report's page.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/events/record_json.h"
#include "base/json.h"
#include "proto/warc/recording.h"
#include "report/exchanges.h"
#include "report/websocket_text.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

static const struct http_head post = {.version = HTTP_1_1,
                                      .method = "POST",
                                      .target = "/a b",
                                      .authority = "a.test",
                                      .has_body = true};
static uint64_t free_bytes = UINT64_C(1) << 40;

// It stands in for the C library's, since a unit test cannot fill a disk.
int fstatfs(int fildes, struct statfs *buf)
{
    (void)fildes;
    *buf = (struct statfs){.f_blocks = 1, .f_bsize = 1, .f_bavail = free_bytes};
    return 0;
}

static struct warc_file new_file(void)
{
    return (struct warc_file){
        .fd = memfd_create("warc", 0), .name = must_strdup("box.warc"), .quota = UINT64_MAX};
}

static struct recording *begin_alarm(struct warc_file *file, bool is_asked, size_t size,
                                     enum alarm alarm)
{
    struct recording *recording = recording_new(file, &post, true, "a.test", is_asked, alarm);
    char *body = memset(must_alloc(size + 1), 'x', size);

    recording_add_bytes(recording, &recording->exchange.request, body, size);
    free(body);
    return recording;
}

static struct recording *begin(struct warc_file *file, bool is_asked, size_t size)
{
    return begin_alarm(file, is_asked, size, is_asked ? ALARM_NONE : ALARM_DENIED);
}

// Returns its event.
static json_t *store(struct recording *recording)
{
    static char line[EVENT_LINE_SIZE];
    struct record record;

    record_begin(&record, EVENT_HTTP, 1, VERDICT_ALLOW, REASON_ALLOWED);
    recording_store(recording, &record);
    recording_free(recording);
    return json_loadb(line, event_json(&record, NULL, line), 0, NULL);
}

// The number under `key` in the event's `warc`, or 1 for anything else that is there.
static uint64_t stored(struct recording *recording, const char *key)
{
    json_t *event = store(recording), *value = json_object_get(json_object_get(event, "warc"), key);
    uint64_t number = json_is_integer(value) ? (uint64_t)json_integer_value(value) : value != NULL;

    json_decref(event);
    return number;
}

TEST(a_long_body_is_cut)
{
    struct warc_file file = new_file();

    for (size_t size = LIMIT_RECORDED_BODY_BYTES; size <= LIMIT_RECORDED_BODY_BYTES + 1; size++)
        WITNESS_ENFORCED(RECORDED_BODY_BYTES, size, stored(begin(&file, true, size), "truncated"));
    warc_file_close(&file);
}

TEST(open_exchanges_share_a_bounded_memory)
{
    enum {
        LEFT = 4 * LIMIT_KEPT_BODY_BYTES
    };
    struct recording *open[LIMIT_RECORDING_BYTES / LIMIT_RECORDED_BODY_BYTES];
    struct warc_file file = new_file();

    for (size_t i = 0; i < COUNT_OF(open); i++)
        open[i] = begin(&file, true, LIMIT_RECORDED_BODY_BYTES - (i == 0 ? LEFT : 0));
    // A head still fits, and a body that is cut for want of memory must count as a loss.
    for (size_t size = LEFT / 2; size <= (size_t)2 * LEFT; size *= 4)
        WITNESS_ENFORCED(RECORDING_BYTES, LIMIT_RECORDING_BYTES - LEFT + size,
                         stored(begin(&file, true, size), "lost"));
    assert_true(stored(begin(&file, true, LEFT), "length") > LIMIT_KEPT_BODY_BYTES);
    for (size_t i = 0; i < COUNT_OF(open); i++)
        recording_free(open[i]);
    assert_false(stored(begin(&file, true, LEFT), "truncated"));
    assert_int_equal(file.buffered[true] + file.buffered[false], 0);
    warc_file_close(&file);
}

TEST(past_the_quota_a_body_is_not_gathered)
{
    struct warc_file file = new_file();

    file.quota = 1;
    assert_true(stored(begin(&file, true, 0), "lost"));

    struct recording *large = begin(&file, true, LIMIT_RECORDED_BODY_BYTES);

    assert_int_equal(large->exchange.request.size, LIMIT_KEPT_BODY_BYTES);
    assert_false(stored(large, "sha256"));
    assert_true(stored(begin_alarm(&file, true, 1, ALARM_HONEYTOKEN), "sha256"));
    warc_file_close(&file);
}

TEST(open_denials_leave_memory_for_an_alarm)
{
    struct recording *open[LIMIT_KEPT_BYTES / 4 / LIMIT_KEPT_BODY_BYTES];
    struct warc_file file = new_file();

    for (size_t i = 0; i < COUNT_OF(open); i++)
        open[i] = begin(&file, false, LIMIT_KEPT_BODY_BYTES);
    assert_true(stored(begin(&file, false, 1), "error"));
    assert_false(
        stored(begin_alarm(&file, false, LIMIT_KEPT_BODY_BYTES, ALARM_HONEYTOKEN), "error"));
    for (size_t i = 0; i < COUNT_OF(open); i++)
        recording_free(open[i]);
    warc_file_close(&file);
}

TEST(a_flood_of_denials_leaves_room_for_an_alarm)
{
    struct warc_file file = new_file();
    uint64_t each = stored(begin(&file, false, LIMIT_KEPT_BODY_BYTES), "length");

    for (uint64_t total = 2 * each; total <= LIMIT_KEPT_BYTES + each; total += each)
        WITNESS_ENFORCED(KEPT_BYTES, total,
                         stored(begin(&file, false, LIMIT_KEPT_BODY_BYTES), "error"));
    assert_true(stored(begin_alarm(&file, false, LIMIT_KEPT_BODY_BYTES, ALARM_METADATA), "sha256"));
    warc_file_close(&file);
}

TEST(the_last_of_the_disk_is_left_to_the_log)
{
    struct warc_file file = new_file();
    uint64_t each = stored(begin(&file, true, 1), "length"), plenty = free_bytes;

    // The amount is what would have to be spare, for the limit to be met.
    for (uint64_t lacking = 0; lacking <= 1; lacking++) {
        free_bytes = LIMIT_WARC_SPARE_BYTES + each - lacking;
        WITNESS_ENFORCED(WARC_SPARE_BYTES, LIMIT_WARC_SPARE_BYTES + lacking,
                         stored(begin(&file, true, 1), "lost"));
    }
    free_bytes = plenty;
    warc_file_close(&file);
}

static bool reads(const char *text)
{
    struct cursor file = cursor_of(text, strlen(text));
    struct warc_record record;
    struct error error;

    if (!warc_read(&file, &record, &error))
        return false;
    http_head_clear(&record.header);
    return file.left == 0;
}

TEST(the_reader_takes_only_whole_records)
{
    static const char start[] = "WARC/1.0\r\nContent-Length: 0\r\nX: ";

    assert_true(reads("WARC/1.0\r\ncontent-length:2\r\n\r\nab\r\n\r\n"));
    assert_false(reads("WARC/2.0\r\nContent-Length: 2\r\n\r\nab\r\n\r\n"));
    assert_false(reads("WARC/1.1\r\nContent-Length: 1\r\n\r\nab\r\n\r\n"));
    assert_false(reads("WARC/1.1\r\nContent-Length: 3\r\n\r\nab\r\n\r\n"));
    assert_false(reads("WARC/1.1\r\n\r\n\r\n\r\n"));
    assert_false(reads("WARC/1.1\r\nSallyport-Format: 2\r\nContent-Length: 0\r\n\r\n\r\n\r\n"));
    assert_false(reads(""));
    for (int size = LIMIT_WARC_HEAD_BYTES; size <= LIMIT_WARC_HEAD_BYTES + 1; size++) {
        char *text = must_format("%s%0*d\r\n\r\n\r\n\r\n", start, size - (int)strlen(start) - 4, 0);

        WITNESS_ENFORCED(WARC_HEAD_BYTES, size, !reads(text));
        free(text);
    }
}

// What the page would show of a new request with a body of that size.
static json_t *show(struct exchanges *exchanges, struct warc_file *file, size_t size,
                    const char *verdict, const char *sandbox)
{
    json_t *tree = store(begin(file, true, size));
    char *line = json_dumps(tree, 0);
    struct parsed event = {0};
    struct entry entry;

    assert_true(entry_parse(&event, line, strlen(line), &entry));
    entry.verdict = verdict;
    entry.sandbox = sandbox;
    exchanges_add(exchanges, &entry);
    json_t *shown =
        json_object_get(exchanges_json(exchanges), entry_text(&entry, "warc", "sha256"));

    parsed_clear(&event);
    free(line);
    json_decref(tree);
    return json_array_get(json_object_get(shown, "messages"), 0);
}

TEST(a_page_shows_only_so_much)
{
    struct warc_file file = new_file();
    char *path = must_format("/proc/self/fd/%d", file.fd);
    struct exchanges *exchanges = exchanges_new("-", path);
    size_t total = 0;

    for (size_t size = LIMIT_REPORT_BODY_BYTES; size <= LIMIT_REPORT_BODY_BYTES + 1; size++) {
        json_t *message = show(exchanges, &file, size, "allow", "one");

        assert_int_equal(strlen(text_of(message, "body")), LIMIT_REPORT_BODY_BYTES);
        WITNESS_ENFORCED(REPORT_BODY_BYTES, size,
                         json_array_size(json_object_get(message, "notes")));
        total += LIMIT_REPORT_BODY_BYTES;
    }
    for (bool is_full = false; !is_full;) {
        total += LIMIT_REPORT_BODY_BYTES;
        is_full = !show(exchanges, &file, LIMIT_REPORT_BODY_BYTES, "allow", "one");
        WITNESS_ENFORCED(REPORT_WARC_BYTES, total, is_full);
    }
    // One run's denials fill what was kept back, and then its share of the rest.
    size_t shown = 0;

    while (shown < 100 && show(exchanges, &file, LIMIT_REPORT_BODY_BYTES, "decoy", "one"))
        shown++;
    assert_in_range(shown, 4, 99);
    assert_non_null(show(exchanges, &file, LIMIT_REPORT_BODY_BYTES, "decoy", "another"));
    exchanges_free(exchanges);
    free(path);
    warc_file_close(&file);
}

static void assert_messages(const char *frames, size_t size, const char *expected)
{
    struct evbuffer *out = evbuffer_new();

    assert_int_equal(websocket_text(cursor_of(frames, size), out, 100), expected != NULL);
    evbuffer_add(out, "", 1);
    if (expected)
        assert_string_equal((const char *)evbuffer_pullup(out, -1), expected);
    evbuffer_free(out);
}

// The frames are the examples of RFC 6455, 5.7 and RFC 7692, 7.2.3.
TEST(a_websocket_is_shown_as_its_messages)
{
#define FRAMES(literal) literal, sizeof(literal) - 1
    assert_messages(FRAMES("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"), "Hello\n");
    assert_messages(FRAMES("\x01\x03Hel\x80\x02lo\x89\x05Hello"), "Hello\n(ping) Hello\n");
    assert_messages(FRAMES("\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00"),
                    "Hello\nHello\n");
    assert_messages(FRAMES("\x41\x03\xf2\x48\xcd\x80\x04\xc9\xc9\x07\x00"), "Hello\n");
    assert_messages(FRAMES("\x81\x05Hel"), "Hel");
    assert_messages(FRAMES("not frames"), NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_body_is_cut),
        cmocka_unit_test(open_exchanges_share_a_bounded_memory),
        cmocka_unit_test(past_the_quota_a_body_is_not_gathered),
        cmocka_unit_test(open_denials_leave_memory_for_an_alarm),
        cmocka_unit_test(a_websocket_is_shown_as_its_messages),
        cmocka_unit_test(a_flood_of_denials_leaves_room_for_an_alarm),
        cmocka_unit_test(the_last_of_the_disk_is_left_to_the_log),
        cmocka_unit_test(the_reader_takes_only_whole_records),
        cmocka_unit_test(a_page_shows_only_so_much),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
