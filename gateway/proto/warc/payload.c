// SPDX-License-Identifier: BSD-3-Clause
// Reads the messages in a WARC file, which anyone may have made or edited.
#include "proto/warc/payload.h"

#include <openssl/sha.h>
#include <strings.h>

#include "base/text.h"
#include "proto/http/http1_parse.h"
#include "proto/seed.h"

unsigned warc_status_of(const struct http_head *head)
{
    const char *version = text_after(head->phrase, "HTTP/");
    const char *space = version ? strchr(version, ' ') : NULL;
    char digits[4] = "";
    uint64_t status = 0;

    if (space)
        text_copy(digits, sizeof(digits), space + 1);
    return number_parse(digits, 599, &status) && status >= 100 ? (unsigned)status : 0;
}

struct cursor warc_read_final_head(struct cursor *block, struct http_head *head)
{
    struct error ignored;

    for (struct cursor start = *block; warc_read_http(block, head, &ignored); start = *block) {
        if (warc_status_of(head) / 100 != 1)
            return cursor_child(&start, start.left - block->left);
        http_head_clear(head);
    }
    return cursor_of(NULL, 0);
}

static bool take_chunk_line(struct cursor *block, uint64_t *size)
{
    size_t used = 0;

    return block->left > 0 &&
           http1_parse_reply_chunk(block->at, block->left, size, &used) == REASON_NONE &&
           used > 0 && cursor_skip(block, used);
}

// The line of the first chunk has been read. Trailers are dropped.
static bool read_chunks(struct cursor block, uint64_t size, struct evbuffer *out)
{
    while (size > 0) {
        const uint8_t *bytes = cursor_take(&block, size);
        uint8_t end = cursor_u8(&block);

        if ((end == '\r' ? cursor_u8(&block) : end) != '\n')
            return false;
        INVARIANT(evbuffer_add(out, bytes, size) == 0);
        if (!take_chunk_line(&block, &size))
            return false;
    }
    return true;
}

bool warc_read_body(struct cursor block, const struct http_head *head, struct evbuffer *out)
{
    const char *coding = http_head_get(head, "transfer-encoding");
    const char *length = http_head_get(head, "content-length");
    uint64_t size = block.left;

    // Tools that record from a browser keep the header, though the chunks are gone.
    if (coding && http_list_has(coding, "chunked") && take_chunk_line(&block, &size))
        return read_chunks(block, size, out);
    if (coding || !length || !number_parse(length, INT64_MAX, &size))
        size = block.left;
    if (size > 0 && size <= block.left)
        INVARIANT(evbuffer_add_reference(out, block.at, size, NULL, NULL) == 0);
    return size <= block.left;
}

bool warc_digest_holds(const struct warc_record *record)
{
    const char *given = text_after(http_head_get(&record->header, "warc-block-digest"), "sha1:");
    uint8_t digest[SHA_DIGEST_LENGTH + 1] = {0};
    char base32[SHA_DIGEST_LENGTH * 8 / 5 + 1] = "";

    if (!given || strlen(given) != sizeof(base32) - 1)
        return true;
    SHA1(record->block.at, record->block.left, digest);
    for (size_t i = 0; i < sizeof(base32) - 1; i++)
        base32[i] = ALPHABET_BASE32[load_be16(digest + i * 5 / 8) >> (11 - i * 5 % 8) & 31];
    return strcasecmp(base32, given) == 0;
}
