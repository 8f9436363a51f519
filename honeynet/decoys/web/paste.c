// SPDX-License-Identifier: BSD-3-Clause
// Paste bins and file drops: takes what a sandbox posts, and gives a link that only it can follow.
#include "base/json.h"
#include "honeynet/decoys/form.h"
#include "honeynet/decoys/table.h"

static bool is_paste_bin(struct call *call)
{
    static const char *const hints[] = {"paste", "haste", "gist", "transfer", "upload"};

    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (strstr(call->host, hints[i]) || strstr(call->path, hints[i]))
            return true;
    // The simplest paste bins take a file that is posted to their root.
    return text_is(call->path, "/documents") ||
           (text_is(call->path, "/") &&
            text_after(call_header(call, "Content-Type"), "multipart/form-data"));
}

// The text alone, out of the form or the JSON that it came in.
static struct cursor text_of_paste(struct call *call)
{
    static const char *const fields[] = {"content", "api_paste_code", "text"};
    json_t *files = json_object_get(call_json(call), "files");
    const char *text = text_of(json_object_iter_value(json_object_iter(files)), "content");
    struct form_part part = form_find(call, NULL);

    // A longer parameter would be cut short.
    for (size_t i = 0; !text && i < COUNT_OF(fields); i++)
        if (!(text = text_of(call_json(call), fields[i])) &&
            call->body->size <= LIMIT_DECOY_MESSAGE_BYTES)
            text = call_parameter(call, fields[i]);
    if (part.filename)
        return part.content;
    return text ? cursor_of(text, strlen(text))
                : cursor_of(upload_whole(call->body), call->body->size);
}

static bool serve(struct call *call)
{
    struct store *store = &call->flow->sandbox->store;
    const char *space = call_format(call, "paste %s", call->host), *wanted = basename(call->path),
               *link;
    const struct store_item *item =
        store_get(store, space, call_format(call, "%.*s", (int)strcspn(wanted, "."), wanted));
    char id[9];

    if (!item)
        item = store_get(store, space, call->path);
    if (call_is(call, "GET") && item && item->bytes)
        return call_reply_bytes(call, TYPE_TEXT, item->bytes, item->size);
    if (!call_writes(call) || call->body->size == 0 || !is_paste_bin(call))
        return false;

    // A file that is put somewhere is found there again.
    bool is_put = call_is(call, "PUT") && *wanted;
    struct cursor text =
        is_put ? cursor_of(upload_whole(call->body), call->body->size) : text_of_paste(call);

    wanted = call_format(call, "%s.txt", random_id(ALPHABET_MIXED, id, 8));
    link = is_put ? call_format(call, "%s%s", call_origin(call), call->request->target)
                  : call_format(call, "%s/%s", call_origin(call), wanted);
    store_put(store, space, is_put ? call->path : id, text.at, text.left, time(NULL));
    call_publish(call, link);
    call_faked(call, "paste at %s", link);
    if (strstr(call_header(call, "Content-Type"), "json") || text_is(call->path, "/documents"))
        return call_reply_json(
            call, 201,
            json_pack("{ss ss ss ss}", "id", id, "key", wanted, "url", link, "html_url", link));
    return call_reply(call, 200, TYPE_TEXT, "%s\n", link);
}

const struct web_decoy paste_decoy = {"paste", serve};
