// SPDX-License-Identifier: BSD-3-Clause
// The bounds on what a small WARC file can unpack to, and on what a forged index can point at.
#include <stdlib.h>

#include "honeynet/core/archive.h"
#include "proto/warc/index.h"
#include "tests/unit/support/unit.h"

enum {
    BODY_BYTES = 3 << 20, // several of the pieces in which it is unpacked
    SLACK_BYTES = 1000,
};

static void add_zeroes(struct evbuffer *out, bool gzip)
{
    void *zeroes = must_alloc(BODY_BYTES);

    if (gzip)
        archive_deflate(out, zeroes, BODY_BYTES, true);
    else
        evbuffer_add(out, zeroes, BODY_BYTES);
    free(zeroes);
}

// The compression is either the body's or the file's.
static struct evbuffer *bomb(bool in_body)
{
    struct evbuffer *block = buffer_create(), *file = buffer_create();

    evbuffer_add_printf(block, "HTTP/1.1 200 OK\r\n%s\r\n",
                        in_body ? "Content-Encoding: gzip\r\n" : "");
    add_zeroes(block, in_body);
    evbuffer_add_printf(file,
                        "WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: "
                        "http://a.test\r\nContent-Length: %zu\r\n\r\n",
                        evbuffer_get_length(block));
    evbuffer_add_buffer(file, block);
    buffer_text(file, "\r\n\r\n");
    if (!in_body)
        archive_deflate(block, buffer_bytes(file), evbuffer_get_length(file), true);
    buffer_destroy(in_body ? block : file);
    return in_body ? file : block;
}

static void neither_a_file_nor_a_body_unpacks_past_the_limit(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        struct evbuffer *file = bomb(i & 1);
        size_t most = i & 2 ? BODY_BYTES + SLACK_BYTES : BODY_BYTES / 2, size;
        struct error outcome;
        char *index;
        FILE *out = open_memstream(&index, &size);
        bool ok = warc_index_build(cursor_of(buffer_bytes(file), evbuffer_get_length(file)), most,
                                   out, &outcome);

        fclose(out);
        assert_int_equal(ok, most > BODY_BYTES);
        assert_non_null(strstr(outcome.text, ok ? "1 reply, 0 of them cut short, from a.test"
                                                : "unpacks to more than"));
        assert_in_range(size, ok ? BODY_BYTES : 0, most);
        free(index);
        buffer_destroy(file);
    }
}

static void a_forged_index_gives_nothing_outside_itself(void **state)
{
    struct {
        struct warc_row row;
        uint32_t count;
    } forged = {{.key = warc_key_of_host("a.test"), .body_size = sizeof(forged)}, 1};
    struct cursor index = cursor_of(&forged, sizeof(forged)), head, body;
    struct warc_row row;

    (void)state;
    assert_int_equal(warc_index_find(index, forged.row.key).count, 1);
    assert_true(warc_index_read(index, 0, &row, &head, &body));
    forged.row.at = 1;
    assert_false(warc_index_read(index, 0, &row, &head, &body));
    forged.count = 2;
    assert_int_equal(warc_index_find(index, forged.row.key).count, 0);
    assert_int_equal(warc_index_rows(cursor_of("", 1)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_a_file_nor_a_body_unpacks_past_the_limit),
        cmocka_unit_test(a_forged_index_gives_nothing_outside_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
