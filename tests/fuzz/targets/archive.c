// SPDX-License-Identifier: BSD-3-Clause
// A WARC file that anyone may have made, through the indexer and out of the decoy that serves it.
#include "honeynet/core/archive.h"
#include "honeynet/core/warc_map.h"
#include "tests/fuzz/target.h"
#include "tests/unit/support/decoy_bench.h"

enum {
    MOST_UNPACKED = 1 << 16
};

static void ask(const void *index, size_t size)
{
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\nRange: bytes=1-\r\nIf-None-Match: \"a\"\r\n\r\n",
        "HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: a.test\r\n\r\nab",
    };
    struct fuzz_file file = fuzz_file_of(index, size);
    struct decoy_bench bench;
    struct error error;
    struct warc_map *map = warc_map_open(file.fd, NULL, 0, &error);

    decoy_bench_open(&bench, "aws");
    bench.sandbox->archives[0] = map;
    json_object_set_new(bench.sandbox->scenario, "archives",
                        json_pack("[{s[s]}]", "hosts", "a.test"));
    for (size_t i = 0; map && i < COUNT_OF(requests); i++)
        decoy_bench_call(&bench, requests[i], strlen(requests[i]));
    decoy_bench_close(&bench);
    warc_map_release(map);
    fd_close(&file.fd);
}

static bool rows_are_readable(struct cursor index)
{
    struct cursor head, body;
    struct warc_row row;
    bool all = true;

    for (size_t i = 0; i < warc_index_rows(index); i++)
        all &= warc_index_read(index, i, &row, &head, &body) &&
               warc_index_find(index, row.key).count > 0;
    return all;
}

static void index_and_ask(const uint8_t *bytes, size_t size)
{
    struct fuzz_output output;
    struct error outcome = {""};
    bool ok = warc_index_build(cursor_of(bytes, size), MOST_UNPACKED, fuzz_output_begin(&output),
                               &outcome);
    char *index = fuzz_output_end(&output);

    INVARIANT(*outcome.text && output.size <= MOST_UNPACKED);
    if (ok) {
        INVARIANT(rows_are_readable(cursor_of(index, output.size)));
        ask(index, output.size);
    }
    free(index);
}

static void add_record(struct evbuffer *out, const char *type, const char *fields,
                       const void *block, size_t size)
{
    evbuffer_add_printf(out,
                        "WARC/1.0\r\nWARC-Type: %s\r\nWARC-Target-URI: <http://a.test/>\r\n%s\r\n"
                        "Content-Length: %zu\r\n\r\n",
                        type, fields, size);
    evbuffer_add(out, block, size);
    buffer_text(out, "\r\n\r\n");
}

static struct evbuffer *file_around(const void *reply, size_t size)
{
    static const char request[] =
        "GET / HTTP/1.1\r\nAccept-Encoding: gzip, br\r\nRange: bytes=1-\r\n\r\n";
    struct evbuffer *file = buffer_create();

    add_record(file, "request", "WARC-Record-ID: <1>", request, strlen(request));
    add_record(file, "response", "WARC-Concurrent-To: <1>\r\nWARC-Payload-Digest: d", reply, size);
    add_record(file, "revisit", "WARC-Payload-Digest: d", "", 0);
    return file;
}

// Few changes to a file keep its lengths right, so an input may also be one reply alone.
static void run_archive(const void *subject, const uint8_t *bytes, size_t size)
{
    struct evbuffer *file = bytes_start(bytes, size, "HTTP") ? file_around(bytes, size) : NULL;

    (void)subject;
    index_and_ask(file ? buffer_bytes(file) : bytes, file ? evbuffer_get_length(file) : size);
    buffer_destroy(file);
    // An indexer that was taken over could have written these bytes.
    rows_are_readable(cursor_of(bytes, size));
}

static void seed_archive(const void *subject, seed_sink *take)
{
    static const char *const replies[] = {
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nETag: \"a\"\r\n\r\n2\r\nab\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\nab",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 206 Part\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n\x0b\x01\x80\x61\x62\x63\x03",
    };

    (void)subject;
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        struct evbuffer *plain = file_around(replies[i], strlen(replies[i])),
                        *packed = buffer_create();

        archive_deflate(packed, buffer_bytes(plain), evbuffer_get_length(plain), true);
        take(replies[i], strlen(replies[i]));
        take(buffer_bytes(plain), evbuffer_get_length(plain));
        take(buffer_bytes(packed), evbuffer_get_length(packed));
        buffer_destroy(plain);
        buffer_destroy(packed);
    }
}
FUZZ_TARGET(archive, .run = run_archive, .seed = seed_archive);
