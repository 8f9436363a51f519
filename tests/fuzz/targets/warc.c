// SPDX-License-Identifier: BSD-3-Clause
// A WARC file that anyone may have made, as far as the text on a report's page.
#include <openssl/sha.h>

#include "base/json.h"
#include "base/text.h"
#include "proto/warc/warc.h"
#include "report/exchanges.h"
#include "tests/fuzz/target.h"

static void run_warc(const void *subject, const uint8_t *bytes, size_t size)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct fuzz_file file = fuzz_file_of(bytes, size);
    struct exchanges *exchanges = exchanges_new("/", file.path);
    char hash[2 * SHA256_DIGEST_LENGTH + 1];

    hex_encode(hash, SHA256(bytes, size, digest), sizeof(digest));
    char *line = must_format(
        "{\"event_type\":\"http\",\"warc\":{\"length\":%zu,\"sha256\":\"%s\"}}", size, hash);
    struct parsed event = {0};
    struct cursor rest = cursor_of(bytes, size);
    struct warc_record record;
    struct error error;
    struct entry entry;

    (void)subject;
    while (warc_read(&rest, &record, &error)) {
        INVARIANT(record.block.at >= bytes && record.block.at + record.block.left < bytes + size);
        http_head_clear(&record.header);
    }
    INVARIANT(entry_parse(&event, line, strlen(line), &entry));
    exchanges_add(exchanges, &entry);

    const json_t *shown =
        json_object_get(exchanges_json(exchanges), entry_text(&entry, "warc", "sha256"));
    const json_t *message = json_array_get(json_object_get(shown, "messages"), 0);

    INVARIANT(size == 0 || text_of(shown, "error") ||
              (text_of(message, "head") && text_of(message, "body")));
    exchanges_free(exchanges);
    parsed_clear(&event);
    free(line);
    fd_close(&file.fd);
}

static void seed_warc(const void *subject, seed_sink *take)
{
    struct warc_exchange exchange = {.uri = (char[]){"http://a.test/"},
                                     .request = {.head = {.method = "POST",
                                                          .target = "/",
                                                          .authority = "a.test",
                                                          .has_body = true},
                                                 .body = (char[]){"caf\xc3\xa9\xff"},
                                                 .size = 6,
                                                 .truncated = "length"},
                                     .response = {.head = {.status = 200, .has_body = true},
                                                  .body = (char[]){"\x0b\x01\x80\x61\x62\x63\x03"},
                                                  .size = 7}};
    struct evbuffer *out = evbuffer_new();

    (void)subject;
    http_head_add(&exchange.response.head, "Content-Encoding", "br");
    warc_write(out, &exchange);
    take(evbuffer_pullup(out, -1), evbuffer_get_length(out));
    http_head_clear(&exchange.response.head);
    evbuffer_free(out);
}
FUZZ_TARGET(warc, .run = run_warc, .seed = seed_warc);
