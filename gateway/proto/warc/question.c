// SPDX-License-Identifier: BSD-3-Clause
// Reads the URIs and requests of a WARC file, which anyone may have made or edited.
#include "proto/warc/question.h"

#include <openssl/sha.h>
#include <strings.h>

#include "base/text.h"
#include "proto/warc/payload.h"

// Either record of a pair may name the other.
static const char *const links[] = {"warc-concurrent-to", "warc-record-id"};

void question_note(json_t *requests, const struct warc_record *request, size_t offset)
{
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (*warc_field(&request->header, links[i]))
            json_object_set_new_nocheck(requests, warc_field(&request->header, links[i]),
                                        json_integer((json_int_t)offset));
}

// WARC 1.0, and so wget, puts the URI in angle brackets. False unless it is HTTP's.
static bool read_uri(struct warc_record *record, struct question *out)
{
    const char *written = warc_field(&record->header, "warc-target-uri");
    const char *uri = written + (*written == '<');
    size_t size = strcspn(uri, *written == '<' ? "#>" : "#");
    bool tls = strncasecmp(uri, "https://", strlen("https://")) == 0;

    if (!tls && strncasecmp(uri, "http://", strlen("http://")) != 0)
        return false;

    char *authority = strchr(http_head_keep(&record->header, uri, size), '/') + 2;
    char *rest = authority + strcspn(authority, "/?");
    // The copy begins one byte early, to have room for a slash that the URI left out.
    char *target = http_head_keep(&record->header, rest - 1, strlen(rest) + 1);

    *target = '/';
    *rest = '\0';
    if (!http_host_parse(strchr(authority, '@') ? strrchr(authority, '@') + 1 : authority,
                         &out->host))
        return false;
    out->request = (struct warc_request){
        "GET", tls, out->host.name, out->host.port, target + (target[1] == '/'), "", out->digest};
    return true;
}

// Each link is followed once, or many replies could have one large request hashed for each.
static void read_request(struct cursor file, json_t *requests, const struct warc_record *reply,
                         struct question *out)
{
    struct evbuffer *body = evbuffer_new();
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct error ignored;

    for (size_t i = 0; !out->head.phrase && i < COUNT_OF(links); i++) {
        const char *id = warc_field(&reply->header, links[i]);
        const json_t *offset = json_object_get(requests, id);
        struct cursor rest = file;
        struct warc_record record;

        if (!offset || !cursor_skip(&rest, (size_t)json_integer_value(offset)) ||
            !warc_read(&rest, &record, &ignored))
            continue;
        json_object_del(requests, id);
        if (warc_read_http(&record.block, &out->head, &ignored)) {
            out->request.method =
                http_head_keep(&out->head, out->head.phrase, strcspn(out->head.phrase, " "));
            if (!warc_read_body(record.block, &out->head, body) ||
                http_head_get(&record.header, "warc-truncated"))
                out->request.body = WARC_ANY_BODY;
        }
        http_head_clear(&record.header);
    }
    SHA256(evbuffer_pullup(body, -1), evbuffer_get_length(body), digest);
    hex_encode(out->digest, digest, sizeof(digest));
    evbuffer_free(body);
}

bool question_read(struct cursor file, json_t *requests, struct warc_record *reply,
                   struct question *out)
{
    *out = (struct question){0};
    if (!read_uri(reply, out))
        return false;
    read_request(file, requests, reply, out);
    return true;
}
