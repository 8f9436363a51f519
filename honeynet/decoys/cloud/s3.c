// SPDX-License-Identifier: BSD-3-Clause
// Amazon S3: a sandbox's requests to get, put, copy and delete objects.
#include <stdlib.h>

#include "honeynet/decoys/cloud/aws.h"
#include "honeynet/decoys/cloud/s3_bucket.h"
#include "honeynet/decoys/table.h"
#include "honeynet/decoys/web/static.h"

enum {
    PARTS_MAX = 10000
};

// NULL, after refusing, unless the store has its bytes.
static const struct store_item *find_object(struct call *call, const struct s3_path *where)
{
    const struct store_item *item = store_get(where->store, where->space, where->key);

    if (!item)
        s3_refuse(call, 404, "NoSuchKey", "The specified key does not exist.");
    else if (!item->bytes)
        s3_refuse(call, 403, "AccessDenied", "Access Denied");
    return item && item->bytes ? item : NULL;
}

static bool get_object(struct call *call, const struct s3_path *where)
{
    const struct store_item *item = find_object(call, where);
    struct cursor body;

    if (!item)
        return true;
    call_set(call, "ETag", s3_etag(call, item));
    call_set(call, "Last-Modified", call_date(call, item->time, DATE_HTTP));
    if (!call->is_head)
        call_faked(call, "%s from s3://%s/%s", s3_contents(call, where), where->bucket, where->key);
    call_status(call, 200, TYPE_BYTES);
    body = static_select(call, cursor_of(item->bytes, item->size));
    evbuffer_add(call->reply_body, body.at, body.left);
    return true;
}

static bool copy_object(struct call *call, const struct s3_path *where, const char *header)
{
    const char *path = call_own(call, percent_decode(header, strcspn(header, "?"), false));
    struct s3_path source = s3_locate(call, path + (*path == '/'));
    const struct store_item *item = find_object(call, &source);

    if (!item)
        return true;
    call_faked(call, "a copy of s3://%s/%s in s3://%s/%s", source.bucket, source.key, where->bucket,
               where->key);
    call_reply(call, 200, TYPE_XML,
               S3_XML "<CopyObjectResult" S3_XMLNS
                      "><LastModified>%s</LastModified><ETag>%s</ETag></CopyObjectResult>",
               call_date(call, time(NULL), DATE_ISO), s3_etag(call, item));
    store_put(where->store, where->space, where->key,
              call_own(call, memcpy(must_alloc(item->size + 1), item->bytes, item->size)),
              item->size, time(NULL));
    return true;
}

// Newer clients frame the body themselves, to put a checksum after it.
static void remove_framing(struct call *call)
{
    struct upload *framed = call->body;
    struct cursor body = cursor_of(framed->bytes, framed->kept);

    if (!*call_header(call, "X-Amz-Decoded-Content-Length") || !upload_whole(framed))
        return;
    call->body = upload_new(call->flow->sandbox);
    for (const uint8_t *end; body.left > 0 && (end = memchr(body.at, '\n', body.left));) {
        size_t size = strtoul((const char *)body.at, NULL, 16);
        const uint8_t *bytes;

        cursor_skip(&body, (size_t)(end + 1 - body.at));
        if (size == 0 || !(bytes = cursor_take(&body, size)))
            break;
        upload_add(call->body, bytes, size);
        cursor_skip(&body, 2);
    }
    upload_free(framed);
}

static bool put_object(struct call *call, const struct s3_path *where)
{
    const char *part = call_parameter(call, "partNumber"),
               *source = call_header(call, "X-Amz-Copy-Source");
    const char *name = call_format(call, "s3://%s/%s", where->bucket, where->key);

    if (*source)
        return part ? s3_refuse(call, 403, "AccessDenied", "Access Denied")
                    : copy_object(call, where, source);
    remove_framing(call);
    call_store(call, part ? name : where->space, part ? part : where->key);
    call_publish(call, part ? call_format(call, "%s, part %s", name, part) : name);
    call_faked(call, "upload to %s", call->published);
    call_set(
        call, "ETag",
        s3_etag(call, &(struct store_item){.bytes = call->body->bytes, .size = call->body->kept}));
    return call_status(call, 200, NULL);
}

// If the store has forgotten a part's bytes, the object has only a size.
static void join_parts(struct call *call, const struct s3_path *where)
{
    const char *parts = call_format(call, "s3://%s/%s", where->bucket, where->key);
    const char *listed = call->body->bytes;
    struct evbuffer *whole = buffer_create();
    bool is_whole = true;
    uint64_t size = 0;

    for (int left = PARTS_MAX;
         left > 0 && (listed = text_after(strstr(listed, "<PartNumber>"), "<PartNumber>"));
         left--) {
        const char *number = call_format(call, "%lu", strtoul(listed, NULL, 10));
        const struct store_item *part = store_get(where->store, parts, number);

        is_whole &= part && part->bytes;
        size += part ? part->size : 0;
        if (part && is_whole)
            evbuffer_add(whole, part->bytes, part->size);
        store_remove(where->store, parts, number);
    }
    store_put(where->store, where->space, where->key, is_whole ? buffer_bytes(whole) : NULL, size,
              time(NULL));
    buffer_destroy(whole);
}

static bool multipart(struct call *call, const struct s3_path *where)
{
    const char *bucket = call_escape(call, where->bucket), *key = call_escape(call, where->key);
    char id[65];

    if (call_parameter(call, "uploads"))
        return call_reply(call, 200, TYPE_XML,
                          S3_XML "<InitiateMultipartUploadResult" S3_XMLNS
                                 "><Bucket>%s</Bucket><Key>%s"
                                 "</Key><UploadId>%s</UploadId></InitiateMultipartUploadResult>",
                          bucket, key, random_id(ALPHABET_MIXED, id, 64));
    if (!call_parameter(call, "uploadId"))
        return s3_refuse(call, 405, "MethodNotAllowed",
                         "The specified method is not allowed against this resource.");
    join_parts(call, where);
    return call_reply(call, 200, TYPE_XML,
                      S3_XML "<CompleteMultipartUploadResult" S3_XMLNS
                             "><Bucket>%s</Bucket><Key>%s</Key>"
                             "<ETag>\"%s-2\"</ETag></CompleteMultipartUploadResult>",
                      bucket, key, random_id(ALPHABET_HEX, id, 32));
}

// The bucket is in the host if a label "s3" follows it there, and otherwise in the path.
static struct s3_path locate(struct call *call)
{
    const char *path = call->path + (call->path[0] == '/'), *label = strstr(call->host, ".s3.");

    if (label || (label = strstr(call->host, ".s3-")))
        path = call_format(call, "%.*s/%s", (int)(label - call->host), call->host, path);
    return s3_locate(call, path);
}

static bool serve(struct call *call)
{
    struct s3_path where;

    if (!text_is(aws_signer(call).service, "s3") && !aws_host_is(call, "s3"))
        return false;
    where = locate(call);
    call_set(call, "Server", "AmazonS3");
    aws_request_id(call, "x-amz-request-id");
    if (strlen(where.key) > 1024 || strlen(where.bucket) > 63)
        return s3_refuse(call, 400, "KeyTooLongError", "Your key is too long");
    if (call_is(call, "GET") && call_parameter(call, "tagging"))
        return call_reply(call, 200, TYPE_XML, S3_XML "<Tagging" S3_XMLNS "><TagSet/></Tagging>");
    if (call_parameter(call, "acl") || call_parameter(call, "policy") ||
        call_parameter(call, "tagging"))
        return s3_refuse(call, 403, "AccessDenied", "Access Denied");
    if (!*where.key)
        return s3_serve_bucket(call, &where);
    if (call_is(call, "GET"))
        return get_object(call, &where);
    if (call_is(call, "PUT"))
        return put_object(call, &where);
    if (!call_is(call, "DELETE"))
        return multipart(call, &where);
    if (!call_parameter(call, "uploadId")) {
        store_remove(where.store, where.space, where.key);
        call_faked(call, "deletion of s3://%s/%s", where.bucket, where.key);
    }
    return call_status(call, 204, NULL);
}

const struct web_decoy s3_decoy = {"s3", serve};
