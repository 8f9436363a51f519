// SPDX-License-Identifier: BSD-3-Clause
// A container registry (the OCI distribution API). It takes any login and any push, and has no
// image but those that this sandbox pushed.
#include "base/json.h"
#include "honeynet/core/encoding.h"
#include "honeynet/decoys/table.h"

static bool refuse(struct call *call, unsigned status, const char *code, const char *message)
{
    return call_reply(call, status, TYPE_JSON,
                      "{\"errors\":[{\"code\":\"%s\",\"message\":\"%s\",\"detail\":null}]}\n", code,
                      message);
}

static const char *digest_of(struct call *call, const void *bytes, size_t size)
{
    char digest[DIGEST_TEXT_SIZE];

    return call_format(call, "sha256:%s", digest_text("SHA256", bytes, size, digest));
}

static bool check_login(struct call *call)
{
    if (!*call_header(call, "Authorization")) {
        call_set(call, "WWW-Authenticate", "Basic realm=\"Registry Realm\"");
        return refuse(call, 401, "UNAUTHORIZED", "authentication required");
    }
    call_faked(call, "login to the container registry %s", call->host);
    return call_reply(call, 200, TYPE_JSON, "{}");
}

// Its "uploads", "blobs" or "manifests". The last are under IMAGE:TAG and IMAGE@DIGEST.
static const char *space_of(struct call *call, const char *kind)
{
    return call_format(call, "registry %s %s", kind, call->host);
}

// What has come of a blob, with this request's part. Its bytes are NULL once they cannot all be
// kept.
static struct cursor join_parts(struct call *call, const struct store_item *earlier)
{
    const char *more = upload_whole(call->body);
    size_t before = earlier ? earlier->size : 0, size = before + call->body->size;

    if (before == 0 || !more || !earlier->bytes || size > LIMIT_STORE_BYTES)
        return cursor_of(before == 0 ? more : NULL, size);

    char *bytes = call_own(call, must_alloc(size));

    memcpy(mempcpy(bytes, earlier->bytes, before), more, call->body->size);
    return cursor_of(bytes, size);
}

// The bytes come with the POST, with PATCHes, or with the PUT that names their digest.
static bool take_blob(struct call *call, const char *image, const char *session)
{
    struct store *store = &call->flow->sandbox->store;
    const char *digest = call_parameter(call, "digest"), *uploads = space_of(call, "uploads");
    struct cursor blob = join_parts(call, store_get(store, uploads, session));
    char id[33];

    if (!*session)
        session = random_id(ALPHABET_HEX, id, 32);
    if (call->body->size > 0)
        call_publish(call, call_format(call, "a layer of %s/%s", call->host, image));
    store_remove(store, uploads, session);
    if (digest && blob.at && text_after(digest, "sha256:") &&
        !text_is(digest, digest_of(call, blob.at, blob.left)))
        return refuse(call, 400, "DIGEST_INVALID",
                      "provided digest did not match uploaded content");
    store_put(store, digest ? space_of(call, "blobs") : uploads, digest ? digest : session, blob.at,
              blob.left, time(NULL));
    if (digest) {
        call_set(call, "Location", call_format(call, "/v2/%s/blobs/%s", image, digest));
        call_set(call, "Docker-Content-Digest", digest);
        return call_status(call, 201, NULL);
    }
    call_set(call, "Location", call_format(call, "/v2/%s/blobs/uploads/%s", image, session));
    call_set(call, "Docker-Upload-UUID", session);
    call_set(call, "Range", call_format(call, "0-%zu", blob.left - (blob.left > 0)));
    return call_status(call, 202, NULL);
}

static bool give_blob(struct call *call, const char *digest)
{
    const struct store_item *blob =
        store_get(&call->flow->sandbox->store, space_of(call, "blobs"), digest);

    if (!blob || (!blob->bytes && !call->is_head))
        return refuse(call, 404, "BLOB_UNKNOWN", "blob unknown to registry");
    call_set(call, "Docker-Content-Digest", digest);
    call->reply.has_length = true;
    call->reply.length = blob->size;
    return call->is_head ? call_status(call, 200, TYPE_BYTES)
                         : call_reply_bytes(call, TYPE_BYTES, blob->bytes, blob->size);
}

// A client checks the type against the manifest's own word, which OCI lets it leave out.
static const char *type_of(struct call *call, const struct store_item *manifest)
{
    json_t *parsed = manifest->size <= LIMIT_DECOY_JSON_BYTES
                         ? json_loadb(manifest->bytes, manifest->size, 0, NULL)
                         : NULL;
    const char *type = json_object_get(parsed, "manifests")
                           ? "application/vnd.oci.image.index.v1+json"
                           : "application/vnd.oci.image.manifest.v1+json";

    if (text_of(parsed, "mediaType"))
        type = call_format(call, "%.200s", text_of(parsed, "mediaType"));
    json_decref(parsed);
    return type;
}

static bool serve_manifest(struct call *call, const char *image, const char *tag)
{
    const char *space = space_of(call, "manifests"), *digest;
    const char *key = call_format(call, "%s%c%s", image, strchr(tag, ':') ? '@' : ':', tag);
    const struct store_item *manifest = store_get(&call->flow->sandbox->store, space, key);

    if (call_is(call, "PUT")) {
        digest = digest_of(call, call->body->bytes, call->body->kept);
        call_store(call, space, key);
        call_store(call, space, call_format(call, "%s@%s", image, digest));
        call_publish(call, call_format(call, "%s/%s", call->host, key));
        call_faked(call, "push of the image %s", call->published);
        call_set(call, "Location", call_format(call, "/v2/%s/manifests/%s", image, digest));
        call_set(call, "Docker-Content-Digest", digest);
        return call_status(call, 201, NULL);
    }
    if (!call_is(call, "GET") || !manifest || !manifest->bytes)
        return refuse(call, 404, "MANIFEST_UNKNOWN", "manifest unknown");
    call_set(call, "Docker-Content-Digest", digest_of(call, manifest->bytes, manifest->size));
    return call_reply_bytes(call, type_of(call, manifest), manifest->bytes, manifest->size);
}

// An image's tags, or with NULL the images.
static bool list(struct call *call, const char *image)
{
    const char *space = space_of(call, "manifests"),
               *prefix = image ? call_format(call, "%s:", image) : "";
    json_t *seen = json_object(), *names = json_array();

    for (const struct store_item *item = NULL;
         (item = store_next(&call->flow->sandbox->store, space, item));) {
        const char *name = text_after(item->key, prefix);
        size_t size = name ? strcspn(name, ":@") : 0;

        if (name && !json_object_getn(seen, name, size) &&
            json_object_setn_new(seen, name, size, json_true()) == 0)
            json_array_append_new(names, json_stringn(name, size));
    }
    json_decref(seen);
    if (!image)
        return call_reply_json(call, 200, json_pack("{so}", "repositories", names));
    if (json_array_size(names) > 0)
        return call_reply_json(call, 200, json_pack("{ss so}", "name", image, "tags", names));
    json_decref(names);
    return refuse(call, 404, "NAME_UNKNOWN", "repository name not known to registry");
}

static bool serve(struct call *call)
{
    static const char *const marks[] = {"/blobs/", "/manifests/", "/tags/list"};
    const char *path = text_after(call->path, "/v2/"), *part = NULL, *image;

    for (size_t i = 0; path && !part && i < COUNT_OF(marks); i++)
        part = strstr(path, marks[i]);
    if (!path || (!part && *path && !text_is(path, "_catalog")))
        return false;
    call_set(call, "Docker-Distribution-Api-Version", "registry/2.0");
    if (!part)
        return *path ? list(call, NULL) : check_login(call);
    image = call_format(call, "%.*s", (int)(part - path), path);
    if (text_after(part, "/blobs/uploads/") && call_writes(call))
        return take_blob(call, image, text_after(part, "/blobs/uploads/"));
    if (text_after(part, "/blobs/"))
        return give_blob(call, text_after(part, "/blobs/"));
    if (text_after(part, "/manifests/"))
        return serve_manifest(call, image, text_after(part, "/manifests/"));
    return list(call, image);
}

const struct web_decoy registry_decoy = {"registry", serve};
