// SPDX-License-Identifier: BSD-3-Clause
// Indexes a WARC file, which anyone may have made or edited.
//
// A request's record may come before its reply's or after it. So a first pass checks every record
// and notes where the requests are, and a second writes the replies. A fault in the file's own
// structure refuses the file. A reply that the crawler got only in part is kept as a mark.
#include <jansson.h>
#include <stdlib.h>
#include <strings.h>

#include "base/limit.h"
#include "base/text.h"
#include "proto/http/coding.h"
#include "proto/warc/index.h"
#include "proto/warc/payload.h"
#include "proto/warc/question.h"

enum {
    PIECE_BYTES = 1 << 20,
    HOSTS_NAMED = 12,
};

struct builder {
    struct cursor file; // all of it, unpacked
    size_t most, written;
    FILE *out;
    json_t *requests; // a request's offset, by its own id and by the one that it names
    json_t *hosts;
    struct warc_row *rows;
    size_t row_count, replies, partial;
    struct error *error;
};

static bool is_type(const struct warc_record *record, const char *type)
{
    return strcasecmp(warc_field(&record->header, "warc-type"), type) == 0;
}

static bool too_large(const struct builder *builder)
{
    return fail(builder->error, "it unpacks to more than %zu bytes; split it", builder->most);
}

static bool each_record(struct builder *builder,
                        bool (*visit)(struct builder *, struct warc_record *, size_t offset))
{
    struct cursor rest = builder->file;

    for (size_t number = 1;; number++) {
        struct warc_record record;

        while (rest.left > 0 && (*rest.at == '\r' || *rest.at == '\n'))
            cursor_skip(&rest, 1);
        if (rest.left == 0)
            return true;
        if (number > LIMIT_ARCHIVE_RECORDS)
            return fail(builder->error, "it has more than %d records; split it",
                        LIMIT_ARCHIVE_RECORDS);

        size_t offset = builder->file.left - rest.left;
        bool ok = warc_read(&rest, &record, builder->error) && visit(builder, &record, offset);

        http_head_clear(&record.header);
        if (!ok) {
            struct error cause = *builder->error;

            return fail(builder->error, "record %zu, at byte %zu: %s", number, offset, cause.text);
        }
    }
}

static bool note_request(struct builder *builder, struct warc_record *record, size_t offset)
{
    if (is_type(record, "request"))
        question_note(builder->requests, record, offset);
    return !is_type(record, "response") || warc_digest_holds(record) ||
           fail(builder->error, "its bytes do not match its WARC-Block-Digest");
}

static bool write_bytes(struct builder *builder, const void *bytes, size_t size)
{
    if (size > builder->most - builder->written)
        return too_large(builder);
    builder->written += size;
    return size == 0 || fwrite(bytes, 1, size, builder->out) == size ||
           fail_errno(builder->error, "cannot write its index");
}

// A coding that the client offered is undone, so that any client can read the reply. One that it
// did not offer may be part of a file with a checksum, such as a .tar.gz.
static enum http_coding coding_to_undo(const struct question *question,
                                       const struct http_head *head)
{
    enum http_coding coding = http_coding_of(head);
    bool offered =
        !question->head.phrase || strcasestr(warc_field(&question->head, "accept-encoding"),
                                             warc_field(head, "content-encoding"));

    return offered && coding != HTTP_CODING_UNKNOWN && warc_status_of(head) != 206
               ? coding
               : HTTP_CODING_IDENTITY;
}

static bool write_body(struct builder *builder, struct evbuffer *body, enum http_coding coding,
                       struct warc_row *row)
{
    if (coding == HTTP_CODING_IDENTITY)
        return write_bytes(builder, evbuffer_pullup(body, -1), evbuffer_get_length(body));

    struct http_decoder *decoder = http_decoder_new(coding);
    struct evbuffer *piece = evbuffer_new();
    bool ok = true, readable = true;

    for (size_t size = PIECE_BYTES; ok && readable && size == PIECE_BYTES;
         evbuffer_drain(piece, size)) {
        readable = http_decode(decoder, body, piece, PIECE_BYTES);
        size = evbuffer_get_length(piece);
        ok = write_bytes(builder, evbuffer_pullup(piece, -1), size);
    }
    row->flags |= readable && http_decoder_is_whole(decoder) ? WARC_ROW_DECODED : WARC_ROW_PARTIAL;
    evbuffer_free(piece);
    http_decoder_free(decoder);
    return ok;
}

static bool write_reply(struct builder *builder, struct warc_record *record,
                        struct question *question, struct warc_row *row)
{
    struct http_head head;
    struct cursor bytes = warc_read_final_head(&record->block, &head);
    unsigned status = warc_status_of(&head);
    bool has_body = http_status_has_body(status) && strcmp(question->request.method, "HEAD") != 0;
    bool ok = write_bytes(builder, bytes.at, bytes.left);
    struct evbuffer *body = evbuffer_new();

    row->head_size = (uint32_t)bytes.left;
    if (status == 304 || status == 206)
        question->request.variant =
            status == 304 ? WARC_CONDITIONAL : warc_field(&question->head, "range");
    // A revisit may leave out the head too, and wget marks each as truncated.
    if (is_type(record, "revisit") && (has_body || !status)) {
        row->flags = WARC_ROW_REVISIT;
        row->payload = warc_key_of_payload(warc_field(&record->header, "warc-payload-digest"));
    } else if (!status || (has_body && (http_head_get(&record->header, "warc-truncated") ||
                                        !warc_read_body(record->block, &head, body)))) {
        row->flags = WARC_ROW_PARTIAL;
    } else if (ok && has_body) {
        ok = write_body(builder, body, coding_to_undo(question, &head), row);
    }
    row->body_size = (uint32_t)(builder->written - row->at - row->head_size);
    evbuffer_free(body);
    http_head_clear(&head);
    return ok;
}

static void add_row(struct builder *builder, struct warc_row row, struct warc_key key)
{
    row.key = key;
    builder->rows = must_grow(builder->rows, builder->row_count, sizeof(row));
    builder->rows[builder->row_count++] = row;
}

static bool add_reply(struct builder *builder, struct warc_record *record, size_t offset)
{
    const char *payload = warc_field(&record->header, "warc-payload-digest");
    struct warc_row row = {.at = (uint32_t)builder->written};
    struct question question;

    (void)offset;
    if (!(is_type(record, "response") || is_type(record, "revisit")) ||
        !question_read(builder->file, builder->requests, record, &question))
        return true;

    // The byte gives each row an offset of its own, by which they are kept in order.
    bool ok = write_reply(builder, record, &question, &row) && write_bytes(builder, "", 1);

    if (strcmp(question.request.body, WARC_ANY_BODY) != 0)
        add_row(builder, row, warc_key_of_request(&question.request));
    question.request.body = WARC_ANY_BODY;
    add_row(builder, row, warc_key_of_request(&question.request));
    if (*payload && !(row.flags & (WARC_ROW_REVISIT | WARC_ROW_PARTIAL)))
        add_row(builder, row, warc_key_of_payload(payload));
    if (!json_object_get(builder->hosts, question.host.name)) {
        json_object_set_new(builder->hosts, question.host.name, json_true());
        add_row(builder, (struct warc_row){0}, warc_key_of_host(question.host.name));
    }
    builder->replies++;
    builder->partial += (row.flags & WARC_ROW_PARTIAL) != 0;
    http_head_clear(&question.head);
    return ok;
}

static int compare_rows(const void *first, const void *second)
{
    const struct warc_row *a = first, *b = second;
    int order = memcmp(&a->key, &b->key, sizeof(a->key));

    return order ? order : (a->at > b->at) - (a->at < b->at);
}

static bool write_rows(struct builder *builder)
{
    uint32_t count = (uint32_t)builder->row_count;

    if (count == 0)
        return fail(builder->error, "it holds no HTTP reply");
    qsort(builder->rows, count, sizeof(*builder->rows), compare_rows);
    return write_bytes(builder, builder->rows, count * sizeof(*builder->rows)) &&
           write_bytes(builder, &count, sizeof(count)) &&
           (fflush(builder->out) == 0 || fail_errno(builder->error, "cannot write its index"));
}

static void describe(const struct builder *builder)
{
    size_t count = 0;
    const char *host;
    json_t *unused;

    fail(builder->error, "%zu repl%s, %zu of them cut short, from", builder->replies,
         builder->replies == 1 ? "y" : "ies", builder->partial);
    json_object_foreach (builder->hosts, host, unused) {
        struct error line = *builder->error;

        if (count++ == HOSTS_NAMED) {
            fail(builder->error, "%s and %zu more", line.text,
                 json_object_size(builder->hosts) - HOSTS_NAMED);
            break;
        }
        fail(builder->error, "%s %s", line.text, host);
    }
}

// Makes `builder->file` the unpacked bytes, which are left at *unpacked for the caller to free.
static bool gunzip(struct builder *builder, uint8_t **unpacked)
{
    struct http_decoder *decoder = http_decoder_new(HTTP_CODING_GZIP);
    struct evbuffer *in = evbuffer_new(), *piece = evbuffer_new();
    size_t size = 0, pieces = 0;
    bool ok = true;

    INVARIANT(evbuffer_add_reference(in, builder->file.at, builder->file.left, NULL, NULL) == 0);
    while (ok && size == pieces * PIECE_BYTES && size <= builder->most) {
        ok = http_decode(decoder, in, piece, PIECE_BYTES);
        *unpacked = must_grow(*unpacked, pieces++, PIECE_BYTES);
        size += (size_t)evbuffer_remove(piece, *unpacked + size, PIECE_BYTES);
    }
    if (size <= builder->most && !(ok && http_decoder_is_whole(decoder)))
        ok = fail(builder->error, "its gzip data is %s, after %zu bytes of records",
                  ok ? "cut short" : "damaged", size);
    builder->file = cursor_of(*unpacked, size);
    evbuffer_free(in);
    evbuffer_free(piece);
    http_decoder_free(decoder);
    return ok || size > builder->most;
}

static bool starts_with(struct cursor file, const char *magic)
{
    return file.left >= strlen(magic) && memcmp(file.at, magic, strlen(magic)) == 0;
}

bool warc_index_build(struct cursor file, size_t most, FILE *out, struct error *outcome)
{
    struct builder builder = {.file = file,
                              .most = most,
                              .out = out,
                              .requests = json_object(),
                              .hosts = json_object(),
                              .error = outcome};
    uint8_t *unpacked = NULL;

    INVARIANT(most <= UINT32_MAX);

    bool ok = (!starts_with(file, "\x1f\x8b") || gunzip(&builder, &unpacked)) &&
              (builder.file.left <= most || too_large(&builder)) &&
              (starts_with(builder.file, "WARC/") ||
               fail(outcome, "it is not a WARC file, plain or gzip")) &&
              each_record(&builder, note_request) && each_record(&builder, add_reply) &&
              write_rows(&builder);

    if (ok)
        describe(&builder);
    json_decref(builder.requests);
    json_decref(builder.hosts);
    free(builder.rows);
    free(unpacked);
    return ok;
}
