// SPDX-License-Identifier: BSD-3-Clause
// An npm registry. It takes any login and any publish, which it then serves to that sandbox. It has
// every other package, empty, only if the policy says `installs = true`.
#include "base/base64.h"
#include "base/json.h"
#include "honeynet/core/archive.h"
#include "honeynet/decoys/developer/versions.h"
#include "honeynet/decoys/table.h"

#define LATEST "1.0.0"
#define LOGIN_PATH "/-/user/org.couchdb.user:"

static const struct version_range listed = {32, 24};

static bool not_found(struct call *call)
{
    return call_reply(call, 404, TYPE_JSON, "{\"error\":\"Not found\"}");
}

// The last segment of a path, or the last two if they are @scope/name. NULL if that is no name.
static const char *package_name(struct call *call, const char *path, size_t length)
{
    const char *copy = call_format(call, "%.*s", (int)length, path), *name = strrchr(copy, '/');
    const char *scope = name ? memrchr(copy, '/', (size_t)(name - copy)) : NULL;

    name = text_after(scope, "/@") ? scope + 1 : text_after(name, "/");
    return name && strlen(name) <= 214 && text_plain(name, "@/-_.") ? name : NULL;
}

// What is kept of a published package: its "versions", "tarballs" or "tags", each by its name.
static const char *space_of(struct call *call, const char *kind, const char *name)
{
    return call_format(call, "npm %s %s", kind, name);
}

// A tarball's URL, as far as the version.
static const char *url_start(struct call *call, const char *name)
{
    return call_format(call, "%s/%s/-/%s-", call_origin(call), name, basename(name));
}

static bool give_empty(struct call *call, const char *name, const char *version)
{
    const struct archive_member members[] = {
        {"package/package.json",
         call_format(call, "{\"name\":\"%s\",\"version\":\"%s\",\"main\":\"index.js\"}\n", name,
                     version)},
        {"package/index.js", "module.exports = {};\n"},
    };

    archive_tar_gzip(call->reply_body, members, COUNT_OF(members));
    call_faked(call, "install of the npm package %s %s, which is empty", name, version);
    return call_status(call, 200, TYPE_BYTES);
}

// It gives no digests, since each would take the packing of that version.
static bool describe_empty(struct call *call, const char *name)
{
    const char *url = url_start(call, name);
    char version[VERSION_SIZE];

    call_print(call,
               "{\"name\":\"%s\",\"dist-tags\":{\"latest\":\"" LATEST "\"},\"time\":{\"" LATEST
               "\":\"${created}\"},\"versions\":{",
               name);
    for (unsigned i = 0; version_at(listed, i, version); i++)
        evbuffer_add_printf(
            call->reply_body,
            "%s\"%s\":{\"name\":\"%s\",\"version\":\"%s\",\"dist\":{\"tarball\":\"%s%s.tgz\"}}",
            i ? "," : "", version, name, version, url, version);
    return call_reply(call, 200, TYPE_JSON, "}}");
}

// Each item's key is plain, and its bytes are JSON.
static void print_members(struct call *call, const char *space)
{
    const char *before = "";

    for (const struct store_item *item = NULL;
         (item = store_next(&call->flow->sandbox->store, space, item)); before = ",")
        call_print(call, "%s\"%s\":%s", before, item->key, item->bytes ? item->bytes : "null");
}

static bool describe_published(struct call *call, const char *name)
{
    call_print(call, "{\"name\":\"%s\",\"dist-tags\":{", name);
    print_members(call, space_of(call, "tags", name));
    call_print(call, "},\"versions\":{");
    print_members(call, space_of(call, "versions", name));
    return call_reply(call, 200, TYPE_JSON, "}}");
}

static void store_json(struct call *call, const char *space, const char *key, const json_t *value)
{
    const char *text = call_own(call, json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));

    store_put(&call->flow->sandbox->store, space, key, text, strlen(text), time(NULL));
}

static void keep(struct call *call, const char *name, const char *version, json_t *manifest)
{
    void *tag = json_object_iter(json_object_get(call_json(call), "dist-tags"));
    const char *data = text_of(
        json_object_iter_value(json_object_iter(json_object_get(call_json(call), "_attachments"))),
        "data");
    size_t size;
    const char *tarball = data ? call_own(call, base64_decode(data, &size)) : NULL;

    if (!tarball || !version_is_plain(version))
        return;
    // npm writes an http:// URL there, whatever the registry's is.
    json_object_set_new(json_object_get(manifest, "dist"), "tarball",
                        json_sprintf("%s%s.tgz", url_start(call, name), version));
    store_put(&call->flow->sandbox->store, space_of(call, "tarballs", name), version, tarball, size,
              time(NULL));
    store_json(call, space_of(call, "versions", name), version, manifest);
    if (tag && text_plain(json_object_iter_key(tag), "-_."))
        store_json(call, space_of(call, "tags", name), json_object_iter_key(tag),
                   json_object_iter_value(tag));
}

static bool take_publish(struct call *call, const char *name)
{
    void *first = json_object_iter(json_object_get(call_json(call), "versions"));
    const char *version = json_object_iter_key(first);

    if (version)
        keep(call, name, version, json_object_iter_value(first));
    call_publish(call, version ? call_format(call, "%s %s", name, version) : name);
    call_faked(call, "publication of the npm package %s", call->published);
    return call_reply(call, 200, TYPE_JSON, "{\"ok\":true,\"success\":true}");
}

// npm looks itself up, and must find no update. It will not publish a version that it can find.
static bool may_make_up(const struct call *call, const char *name)
{
    return decoy_sandbox_installs(call->flow->sandbox) && !text_is(name, "npm") &&
           !text_is(call_header(call, "Npm-Command"), "publish");
}

// `file` is NULL for the package's description.
static bool give(struct call *call, const char *name, const char *file)
{
    const struct store *store = &call->flow->sandbox->store;
    bool is_published = store_next(store, space_of(call, "versions", name), NULL);
    bool makes_up = !is_published && may_make_up(call, name);
    const char *rest = text_after(file, call_format(call, "%s-", basename(name)));

    if (!file && (is_published || makes_up))
        return is_published ? describe_published(call, name) : describe_empty(call, name);
    if (!rest || !text_ends(rest, ".tgz"))
        return not_found(call);

    const char *version = call_format(call, "%.*s", (int)(strlen(rest) - strlen(".tgz")), rest);
    const struct store_item *item = store_get(store, space_of(call, "tarballs", name), version);

    if (!item || !item->bytes)
        return makes_up && version_is_plain(version) ? give_empty(call, name, version)
                                                     : not_found(call);
    call_faked(call, "install of the npm package %s %s, which the sandbox published", name,
               version);
    return call_reply_bytes(call, TYPE_BYTES, item->bytes, item->size);
}

static bool log_in(struct call *call, const char *user)
{
    call->user = user;
    call->password = text_of(call_json(call), "password");
    call_faked(call, "npm login as %s", user);
    return call_reply(call, 201, TYPE_JSON, "{\"ok\":true,\"token\":\"${npm_token}\"}");
}

static bool is_npm(const struct call *call)
{
    const char *agent = call_header(call, "User-Agent");

    return *call_header(call, "Npm-Command") || strstr(agent, "npm/") ||
           text_after(agent, "Bun/") || strstr(call_header(call, "Accept"), "vnd.npm.install") ||
           (strstr(call->path, "/-/") && text_ends(call->path, ".tgz"));
}

static bool serve(struct call *call)
{
    const char *special = strstr(call->path, "/-/"), *name;

    if (!is_npm(call))
        return false;
    if (text_after(special, LOGIN_PATH) && call_is(call, "PUT"))
        return log_in(call, special + strlen(LOGIN_PATH));
    if (text_after(special, "/-/whoami")) {
        call_faked(call, "npm identity ${developer}");
        return call_reply(call, 200, TYPE_JSON, "{\"username\":\"${developer}\"}");
    }
    if (text_after(special, "/-/ping") || text_after(special, "/-/npm/v1/security/"))
        return call_reply(call, 200, TYPE_JSON, "{}");

    name = package_name(call, call->path,
                        special ? (size_t)(special - call->path) : strlen(call->path));
    if (name && !special && call_is(call, "PUT"))
        return take_publish(call, name);
    return name && call_is(call, "GET") ? give(call, name, special ? basename(special) : NULL)
                                        : not_found(call);
}

const struct web_decoy npm_decoy = {"npm", serve};
