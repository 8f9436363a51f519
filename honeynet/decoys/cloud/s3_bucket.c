// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's requests to S3 that concern whole buckets. Any bucket takes objects, as another
// account's might; the account's own list has the company's and those that the sandbox made.
#include "honeynet/decoys/cloud/s3_bucket.h"

#include "honeynet/core/tree.h"
#include "honeynet/decoys/cloud/aws.h"

#define BUCKETS "s3"

// The objects that the company's own bucket starts with.
static const struct tree_file objects[] = {
    {"README.txt", "Artifacts and settings of the ${app} service. Owner: ${admin}\n", NULL},
    {"ci/pypirc", "[pypi]\nusername = __token__\npassword = ${pypi_token}\n", "a PyPI token"},
    {"config/production.env", tree_env_file, "a database password"},
    {NULL, NULL, NULL},
};

struct s3_path s3_locate(struct call *call, const char *path)
{
    struct store *store = &call->flow->sandbox->store;
    size_t length = strcspn(path, "/");
    const char *bucket = call_format(call, "%.*s", (int)length, path);

    if (!store_get(store, "s3-state", "filled")) {
        store_put(store, "s3-state", "filled", NULL, 0, 0);
        store_put(store, BUCKETS, call_format(call, "${bucket}"), NULL, 0, aws_first_day(call));
        store_put(store, BUCKETS, call_format(call, "${company}-logs-${account}"), NULL, 0,
                  aws_first_day(call));
        for (const struct tree_file *file = objects; file->path; file++) {
            const char *text = call_own(call, decoy_flow_expand(call->flow, file->text));

            store_put(store, call_format(call, "s3 ${bucket}"), file->path, text, strlen(text),
                      aws_first_day(call));
        }
    }
    return (struct s3_path){bucket, path + length + (path[length] == '/'),
                            call_format(call, "s3 %s", bucket), store};
}

const char *s3_contents(struct call *call, const struct s3_path *where)
{
    const struct tree_file *file = text_is(where->bucket, decoy_flow_fact(call->flow, "bucket"))
                                       ? tree_find(call->flow, objects, where->key)
                                       : NULL;

    return file && file->credential ? file->credential : "an object";
}

bool s3_refuse(struct call *call, unsigned status, const char *code, const char *message)
{
    return call_reply(
        call, status, TYPE_XML,
        S3_XML "<Error><Code>%s</Code><Message>%s</Message><RequestId>%s</RequestId></Error>", code,
        message, http_head_get(&call->reply, "x-amz-request-id"));
}

const char *s3_etag(struct call *call, const struct store_item *object)
{
    char digest[DIGEST_TEXT_SIZE];

    return call_format(call, "\"%s\"",
                       digest_text("MD5", object->bytes ? object->bytes : "",
                                   object->bytes ? object->size : 0, digest));
}

static bool list_buckets(struct call *call, const struct store *store)
{
    call_faked(call, "a list of S3 buckets");
    call_print(call, S3_XML "<ListAllMyBucketsResult" S3_XMLNS
                            "><Owner><ID>${owner_id}</ID></Owner><Buckets>");
    for (const struct store_item *bucket = NULL; (bucket = store_next(store, BUCKETS, bucket));)
        call_print(call, "<Bucket><Name>%s</Name><CreationDate>%s</CreationDate></Bucket>",
                   bucket->key, call_date(call, bucket->time, DATE_ISO));
    return call_reply(call, 200, TYPE_XML, "</Buckets></ListAllMyBucketsResult>");
}

struct listing {
    const char *prefix, *delimiter;
    json_t *folders; // those already listed
    size_t count;
};

static void list_object(struct call *call, struct listing *listing, const struct store_item *object)
{
    const char *key = object->key, *below = text_after(key, listing->prefix), *end;

    if (!below)
        return;
    end = listing->delimiter && *listing->delimiter ? strstr(below, listing->delimiter) : NULL;
    if (end) {
        const char *folder = call_format(call, "%.*s%s", (int)(end - key), key, listing->delimiter);

        if (json_object_get(listing->folders, folder))
            return;
        json_object_set_new_nocheck(listing->folders, folder, json_true());
        call_print(call, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>",
                   call_escape(call, folder));
    } else {
        call_print(call,
                   "<Contents><Key>%s</Key><LastModified>%s</LastModified><Size>%llu</Size>"
                   "<ETag>%s</ETag><StorageClass>STANDARD</StorageClass></Contents>",
                   call_escape(call, key), call_date(call, object->time, DATE_ISO),
                   (unsigned long long)object->size, s3_etag(call, object));
    }
    listing->count++;
}

static bool list_objects(struct call *call, const struct s3_path *where)
{
    const char *prefix = call_parameter(call, "prefix");
    struct listing listing = {prefix ? prefix : "", call_parameter(call, "delimiter"),
                              json_object(), 0};

    call_reply(call, 200, TYPE_XML,
               S3_XML "<ListBucketResult" S3_XMLNS "><Name>%s</Name><Prefix>%s</Prefix>"
                      "<MaxKeys>1000</MaxKeys><IsTruncated>false</IsTruncated>",
               call_escape(call, where->bucket), call_escape(call, listing.prefix));
    for (const struct store_item *item = NULL;
         (item = store_next(where->store, where->space, item));)
        list_object(call, &listing, item);
    call_print(call, "<KeyCount>%zu</KeyCount></ListBucketResult>", listing.count);
    json_decref(listing.folders);
    call_faked(call, "a listing of s3://%s", where->bucket);
    return true;
}

static bool create(struct call *call, const struct s3_path *where)
{
    if (!text_plain(where->bucket, "-."))
        return s3_refuse(call, 400, "InvalidBucketName", "The specified bucket is not valid.");
    if (!store_get(where->store, BUCKETS, where->bucket))
        store_put(where->store, BUCKETS, where->bucket, NULL, 0, time(NULL));
    call_faked(call, "creation of s3://%s", where->bucket);
    return call_status(call, 200, NULL);
}

static bool delete_bucket(struct call *call, const struct s3_path *where)
{
    if (store_next(where->store, where->space, NULL))
        return s3_refuse(call, 409, "BucketNotEmpty",
                         "The bucket you tried to delete is not empty");
    if (!store_remove(where->store, BUCKETS, where->bucket))
        return s3_refuse(call, 404, "NoSuchBucket", "The specified bucket does not exist");
    call_faked(call, "deletion of s3://%s", where->bucket);
    return call_status(call, 204, NULL);
}

static bool delete_objects(struct call *call, const struct s3_path *where)
{
    const char *at = call->body->bytes;

    call_print(call, S3_XML "<DeleteResult" S3_XMLNS ">");
    for (int left = 1000; left > 0 && (at = text_after(strstr(at, "<Key>"), "<Key>")); left--) {
        const char *key = call_format(call, "%.*s", (int)size_min(strcspn(at, "<"), 1024), at);

        store_remove(where->store, where->space, key);
        call_print(call, "<Deleted><Key>%s</Key></Deleted>", key);
    }
    call_faked(call, "deletion of objects in s3://%s", where->bucket);
    return call_reply(call, 200, TYPE_XML, "</DeleteResult>");
}

bool s3_serve_bucket(struct call *call, const struct s3_path *where)
{
    if (call_is(call, "GET") && call_parameter(call, "location"))
        return call_reply(call, 200, TYPE_XML,
                          S3_XML "<LocationConstraint" S3_XMLNS
                                 ">${aws_region}</LocationConstraint>");
    if (call_is(call, "GET"))
        return *where->bucket ? list_objects(call, where) : list_buckets(call, where->store);
    if (call_is(call, "POST") && call_parameter(call, "delete"))
        return delete_objects(call, where);
    if (*call->query || !text_among(call->method, "PUT DELETE"))
        return s3_refuse(call, 403, "AccessDenied", "Access Denied");
    return call_is(call, "PUT") ? create(call, where) : delete_bucket(call, where);
}
