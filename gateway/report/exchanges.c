// SPDX-License-Identifier: BSD-3-Clause
// Turns WARC records into text for the report. All of it is a sandbox's or a server's.
#include "report/exchanges.h"

#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/os/pathname.h"
#include "base/text.h"
#include "proto/http/coding.h"
#include "proto/warc/warc.h"
#include "report/recorded.h"
#include "report/websocket_text.h"

// On a page that is full, each run's denials of each reason are still shown in brief.
enum {
    BRIEF_TEXT_BYTES = 4096,
    BRIEF_SHARE_BYTES = 65536,
};

struct exchanges {
    char *folder, *file;
    json_t *shown;
    size_t most;  // of each head and body of the present exchange
    size_t bytes; // on the page
    size_t brief_bytes;
    json_t *brief_shares; // the same, by run and reason
    size_t failures;
    struct error first_failure;
};

struct exchanges *exchanges_new(const char *log, const char *file)
{
    struct exchanges *exchanges = must_alloc(sizeof(*exchanges));
    struct stat status;

    exchanges->folder =
        stat(log, &status) == 0 && S_ISDIR(status.st_mode) ? must_strdup(log) : path_folder(log);
    exchanges->file = file ? must_strdup(file) : NULL;
    exchanges->shown = json_object();
    exchanges->brief_shares = json_object();
    return exchanges;
}

void exchanges_free(struct exchanges *exchanges)
{
    free(exchanges->folder);
    free(exchanges->file);
    json_decref(exchanges->shown);
    json_decref(exchanges->brief_shares);
    free(exchanges);
}

static void note(json_t *notes, const char *text)
{
    json_array_append_new(notes, json_string(text));
}

// Empties the buffer. As in the log, a byte that is no part of a UTF-8 character becomes \xNN.
static json_t *take_text(struct evbuffer *buffer, size_t most, json_t *notes, const char *if_cut)
{
    size_t size = size_min(evbuffer_get_length(buffer), most), used = 0;
    const uint8_t *bytes = evbuffer_pullup(buffer, (ev_ssize_t)size);
    char *text = must_alloc(4 * size + 1);

    for (size_t at = 0; at < size;) {
        size_t length = bytes[at] > 0 && bytes[at] < 0x80
                            ? 1
                            : utf8_decode(bytes + at, size - at, &(uint32_t){0});

        if (length > 0)
            memcpy(text + used, bytes + at, length);
        used += length ? length : (size_t)snprintf(text + used, 5, "\\x%02x", bytes[at]);
        at += length ? length : 1;
    }
    json_t *value = json_stringn(text, used);

    if (evbuffer_get_length(buffer) > most)
        note(notes, if_cut);
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
    free(text);
    return value;
}

static bool decompress(struct cursor body, enum http_coding coding, struct evbuffer *out,
                       size_t most)
{
    struct http_decoder *decoder = http_decoder_new(coding);
    struct evbuffer *coded = evbuffer_new();

    INVARIANT(coded && evbuffer_add_reference(coded, body.at, body.left, NULL, NULL) == 0);
    bool is_decoded = http_decode(decoder, coded, out, most);

    evbuffer_free(coded);
    http_decoder_free(decoder);
    return is_decoded;
}

// `out` is empty, and gets at least `most` bytes if the body has so many.
static void add_body(struct evbuffer *out, const struct http_head *head, struct cursor body,
                     size_t most, json_t *notes)
{
    enum http_coding coding = http_coding_of(head);
    bool is_decoded = false;

    if (body.left == 0)
        return;
    // The writer adds this field to a WebSocket, and passes on nobody else's.
    if (http_head_get(head, "upgrade")) {
        is_decoded = websocket_text(body, out, most);
        note(notes, is_decoded ? "WebSocket messages, one to a line"
                               : "Its frames cannot be read, so it is shown as it was sent");
    } else if (coding == HTTP_CODING_UNKNOWN) {
        note(notes, "Its Content-Encoding is unknown, so it is shown as it was sent");
    } else if (coding != HTTP_CODING_IDENTITY) {
        is_decoded = decompress(body, coding, out, most);
        note(notes, is_decoded ? "Decompressed"
                               : "It cannot be decompressed, so it is shown as it was sent");
    }
    if (!is_decoded) {
        evbuffer_drain(out, evbuffer_get_length(out));
        evbuffer_add(out, body.at, size_min(body.left, most));
    }
}

static json_t *describe(struct exchanges *exchanges, struct warc_record *record,
                        struct error *error)
{
    const char *truncated = http_head_get(&record->header, "warc-truncated");
    struct http_head head;

    if (!warc_read_http(&record->block, &head, error))
        return NULL;
    struct evbuffer *text = evbuffer_new();
    json_t *notes = json_array();

    INVARIANT(text);
    evbuffer_add_printf(text, "%s", head.phrase);
    for (size_t i = 0; i < head.field_count; i++)
        evbuffer_add_printf(text, "\n%s: %s", head.fields[i].name, head.fields[i].value);
    for (size_t i = 0; i < record->header.field_count; i++)
        if (strcasecmp(record->header.fields[i].name, "sallyport-trailer") == 0)
            evbuffer_add_printf(text, "\n(trailer) %s", record->header.fields[i].value);
    json_t *message =
        json_pack("{soso}", "head",
                  take_text(text, exchanges->most, notes,
                            "Only the start of the head is shown; the WARC file has more"),
                  "notes", notes);

    add_body(text, &head, record->block, exchanges->most + 1, notes);
    json_object_set_new(message, "body",
                        take_text(text, exchanges->most, notes,
                                  "Only the start of the body is shown; the WARC file has more"));
    if (truncated)
        note(notes, strcmp(truncated, "length") == 0
                        ? "Only the start of the body was recorded"
                        : "The exchange ended before this body was whole");
    evbuffer_free(text);
    http_head_clear(&head);
    return message;
}

static json_t *describe_all(struct exchanges *exchanges, struct cursor records, struct error *error)
{
    json_t *messages = json_array();

    // An event names a request and its reply.
    while (records.left > 0 && json_array_size(messages) < 2) {
        struct warc_record record;
        json_t *message = NULL;

        if (warc_read(&records, &record, error)) {
            message = describe(exchanges, &record, error);
            http_head_clear(&record.header);
        }
        if (json_array_append_new(messages, message) != 0) {
            json_decref(messages);
            return NULL;
        }
    }
    return json_pack("{so}", "messages", messages);
}

static json_t *read_exchange(struct exchanges *exchanges, const struct entry *entry,
                             struct error *error)
{
    const char *name = entry_text(entry, "warc", "file");
    char *path = exchanges->file ? must_strdup(exchanges->file)
                                 : must_format("%s/warc/%s", exchanges->folder,
                                               strchr(name, '/') ? strrchr(name, '/') + 1 : name);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size;
    json_t *event = entry_tree(entry);
    char *bytes = fd < 0 ? NULL : recorded_read(fd, json_object_get(event, "warc"), &size, error);

    if (fd < 0)
        fail_errno(error, "cannot open the WARC file %s", exchanges->file ? path : name);
    json_t *exchange = bytes ? describe_all(exchanges, cursor_of(bytes, size), error) : NULL;

    json_decref(event);
    free(bytes);
    free(path);
    fd_close(&fd);
    return exchange;
}

// Escapes can make a text six times as long, and page.c adds one for each '<'.
static int count_on_page(const char *bytes, size_t size, void *context)
{
    size_t *count = context;

    for (size_t i = 0; i < size; i++)
        *count += bytes[i] == '<' ? strlen("\\u003c") : 1;
    return 0;
}

// Some room is kept back, so that a download cannot push what was denied off the page, nor one
// run's flood another's requests.
static json_t *read_if_room(struct exchanges *exchanges, const struct entry *entry,
                            struct error *error)
{
    size_t tenth = LIMIT_REPORT_WARC_BYTES / 10, size = 0;
    bool is_denied = strcmp(entry->verdict, "allow") != 0;
    bool is_brief = exchanges->bytes >= LIMIT_REPORT_WARC_BYTES + (is_denied ? tenth : 0);
    char *key = must_format("%s %s", entry->sandbox, entry->reason);
    size_t share = number_of(exchanges->brief_shares, key);
    json_t *exchange = NULL;

    exchanges->most = is_brief ? BRIEF_TEXT_BYTES : LIMIT_REPORT_BODY_BYTES;
    if (!is_brief || (is_denied && share < BRIEF_SHARE_BYTES && exchanges->brief_bytes < tenth))
        exchange = read_exchange(exchanges, entry, error);
    else
        fail(error, "the page has no room for more bodies; make a report on fewer events");
    if (exchange)
        json_dump_callback(exchange, count_on_page, &size, JSON_COMPACT | JSON_ENSURE_ASCII);
    *(is_brief ? &exchanges->brief_bytes : &exchanges->bytes) += size;
    share += size;
    if (is_brief && exchange)
        json_object_set_new(exchanges->brief_shares, key, json_integer((json_int_t)share));
    free(key);
    return exchange;
}

void exchanges_add(struct exchanges *exchanges, const struct entry *entry)
{
    const char *digest = entry_text(entry, "warc", "sha256");
    struct error error;

    if (!*digest || json_object_get(exchanges->shown, digest))
        return;
    json_t *exchange = read_if_room(exchanges, entry, &error);

    if (!exchange && exchanges->failures++ == 0)
        exchanges->first_failure = error;
    json_object_set_new(exchanges->shown, digest,
                        exchange ? exchange : json_pack("{so}", "error", json_text(error.text)));
}

json_t *exchanges_json(const struct exchanges *exchanges)
{
    return exchanges->shown;
}

void exchanges_warn(const struct exchanges *exchanges)
{
    const char *cause = exchanges->first_failure.text;

    if (exchanges->failures > 0)
        diagnose("the page lacks %zu of %zu recorded requests: %s", exchanges->failures,
                 json_object_size(exchanges->shown),
                 text_printable((char[512]){0}, 512, cause, strlen(cause)));
}
