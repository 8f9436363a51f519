// SPDX-License-Identifier: BSD-3-Clause
// Any web site: the decoy for a sandbox's HTTP request that no other one knows. What the sandbox
// has sent there comes first, and then the host's made-up API or pages.
#include "honeynet/decoys/form.h"
#include "honeynet/decoys/table.h"
#include "honeynet/decoys/web/api.h"
#include "honeynet/decoys/web/pages.h"
#include "honeynet/decoys/web/static.h"

// A POST is kept below its path: a form's file under its own name, and anything else under an id.
static bool accept_data(struct call *call, const char *space)
{
    struct store *store = &call->flow->sandbox->store;
    struct form_part file = form_find(call, NULL);
    bool is_file = call_publish_file(call);
    const char *path = call->path;
    char id[17];

    random_id(ALPHABET_HEX, id, 16);
    if (call_is(call, "POST"))
        path = call_format(call, "%s%s%s", path, text_ends(path, "/") ? "" : "/",
                           file.filename && text_plain(file.filename, "-_.") ? file.filename : id);
    // A long plain POST is not kept, or a chatty client would push real uploads out of the store.
    if (call_is(call, "DELETE"))
        store_remove(store, space, path);
    else if (call_is(call, "POST") && file.filename)
        store_put(store, space, path, file.content.at, file.content.left, time(NULL));
    else if (is_file || (call->body->size > 0 && call->body->size <= LIMIT_DECOY_MESSAGE_BYTES))
        call_store(call, space, path);
    call_faked(call, "%s of %llu bytes to %s%s", call->method, (unsigned long long)call->body->size,
               call->host, call->path);
    return call_reply_json(call, call_is(call, "PUT") ? 201 : 200,
                           json_pack("{ss ss so*}", "status", "ok", "id", id, "url",
                                     store_get(store, space, path)
                                         ? json_sprintf("%s%s", call_origin(call), path)
                                         : NULL));
}

static bool give_back(struct call *call, const struct store_item *item)
{
    const char *type = static_type(call->path);

    call_status(call, 200, text_is(type, TYPE_BYTES) && item->bytes[0] == '{' ? TYPE_JSON : type);
    call_set(call, "Last-Modified", call_date(call, item->time, DATE_HTTP));

    struct cursor part = static_select(call, cursor_of(item->bytes, item->size));

    evbuffer_add(call->reply_body, part.at, part.left);
    return true;
}

static bool serve(struct call *call)
{
    const char *space = call_format(call, "http %s", call->host),
               *accepted = call_header(call, "Accept");
    const struct store_item *item = store_get(&call->flow->sandbox->store, space, call->path);
    bool is_api = api_is_meant(call), reads = call_is(call, "GET");

    if (call_to_metadata(call))
        return call_error_page(call, 404);
    if (reads && item && item->bytes)
        return give_back(call, item);
    if (reads && (!is_api || text_is(call->path, "/robots.txt")) && pages_serve(call))
        return true;
    is_api |= text_after(accepted, TYPE_JSON) != NULL;
    if (is_api && api_serve(call)) {
        // A file that was put at a record's path would hide the change.
        store_remove(&call->flow->sandbox->store, space, call->path);
        return true;
    }
    if (call_writes(call) || call_is(call, "DELETE"))
        return accept_data(call, space);
    if (!reads)
        return call_error_page(call, 405);
    // Nothing else is made up, so a forgotten mirror or download fails as loudly as it can.
    if (is_api)
        return call_reply(call, 404, TYPE_JSON,
                          "{\"error\":\"not_found\",\"message\":\"Not Found\"}\n");
    return strstr(accepted, TYPE_HTML) || !strchr(basename(call->path), '.')
               ? pages_not_found(call)
               : call_error_page(call, 404);
}

const struct web_decoy http_decoy = {"http", serve};
