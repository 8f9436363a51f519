// SPDX-License-Identifier: BSD-3-Clause
// Makes the keys of a WARC file's index, and looks them up. The index is not trusted.
#include "proto/warc/index.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "base/text.h"

// Takes the text.
static struct warc_key key_of(char *text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct warc_key key;

    memcpy(key.bytes, SHA256((const uint8_t *)text, strlen(text), digest), sizeof(key.bytes));
    free(text);
    return key;
}

// Clients and crawlers differ on what they escape, so only escapes that change the meaning stay.
static char *unescaped(const char *target)
{
    char *text = must_strdup(target), *out = text;

    for (const char *at = target; *at; at++) {
        int high = *at == '%' ? hex_digit(at[1]) : -1, low = high < 0 ? -1 : hex_digit(at[2]);
        char byte = (char)(low < 0 ? *at : high << 4 | low);

        if (low >= 0 && strchr("%?&=+\n", byte))
            out += sprintf(out, "%%%02X", byte);
        else
            *out++ = byte;
        at += low < 0 ? 0 : 2;
    }
    *out = '\0';
    return text;
}

struct warc_key warc_key_of_request(const struct warc_request *request)
{
    char *target = unescaped(request->target);
    uint16_t port = request->port == (request->tls ? 443 : 80) ? 0 : request->port;
    struct warc_key key =
        key_of(must_format("request\n%s\n%d\n%s\n%u\n%s\n%s\n%s", request->method, request->tls,
                           request->host, port, target, request->variant, request->body));

    free(target);
    return key;
}

struct warc_key warc_key_of_host(const char *host)
{
    return key_of(must_format("host\n%s", host));
}

struct warc_key warc_key_of_payload(const char *digest)
{
    return key_of(must_format("payload\n%s", digest));
}

size_t warc_index_rows(struct cursor index)
{
    uint32_t count = 0;
    size_t room = index.left - size_min(index.left, sizeof(count));

    cursor_skip(&index, room);
    cursor_copy(&index, &count, sizeof(count));
    return count <= room / sizeof(struct warc_row) ? count : 0;
}

static struct warc_row row_at(struct cursor index, size_t number)
{
    struct warc_row row;

    cursor_skip(&index,
                index.left - sizeof(uint32_t) - (warc_index_rows(index) - number) * sizeof(row));
    cursor_copy(&index, &row, sizeof(row));
    return row;
}

// The number of rows before the key's own, or with `past` of those and its own.
static size_t rows_before(struct cursor index, const struct warc_key *key, bool past)
{
    size_t low = 0, high = warc_index_rows(index);

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct warc_row row = row_at(index, middle);
        int order = memcmp(&row.key, key, sizeof(*key));

        if (order < 0 || (past && order == 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct warc_match warc_index_find(struct cursor index, struct warc_key key)
{
    size_t first = rows_before(index, &key, false), end = rows_before(index, &key, true);

    return (struct warc_match){first, end - size_min(first, end)};
}

bool warc_index_read(struct cursor index, size_t number, struct warc_row *row, struct cursor *head,
                     struct cursor *body)
{
    *row = row_at(index, number);
    cursor_skip(&index, row->at);
    *head = cursor_child(&index, row->head_size);
    *body = cursor_child(&index, row->body_size);
    return !index.failed;
}
