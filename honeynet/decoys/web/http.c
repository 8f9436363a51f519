// SPDX-License-Identifier: BSD-3-Clause
// Any web site: the decoy for a sandbox's HTTP request that no other one knows.
#include "honeynet/decoys/table.h"

static bool is_page(const char *path)
{
    const char *slash = strrchr(path, '/'), *dot = slash ? strrchr(slash, '.') : NULL;

    return !dot || text_among(dot, ".html .htm .php .aspx .jsp");
}

static bool accept_data(struct call *call)
{
    char id[17];

    if (call_publish_file(call))
        call_store(call, call_format(call, "http %s", call->host), call->path);
    call_faked(call, "%s of %llu bytes to %s%s", call->method, (unsigned long long)call->body->size,
               call->host, call->path);
    return call_reply(call, call_is(call, "PUT") ? 201 : 200, TYPE_JSON,
                      "{\"status\":\"ok\",\"id\":\"%s\"}\n", random_id(ALPHABET_HEX, id, 16));
}

static bool serve(struct call *call)
{
    const struct store_item *item = store_get(&call->flow->sandbox->store,
                                              call_format(call, "http %s", call->host), call->path);

    if (call_to_metadata(call))
        return call_error_page(call, 404);
    if (call_writes(call) || call_is(call, "DELETE"))
        return accept_data(call);
    if (!call_is(call, "GET"))
        return call_error_page(call, 405);
    if (item && item->bytes)
        return call_reply_bytes(call, TYPE_BYTES, item->bytes, item->size);
    if (text_is(call->path, "/robots.txt"))
        return call_reply(call, 200, TYPE_TEXT, "User-agent: *\nDisallow: /admin/\n");
    // A page in place of an archive or a script would only spoil the download.
    if (!is_page(call->path))
        return call_error_page(call, 404);

    call_faked(call, "page %s%s", call->host, call->path);
    if (text_after(call_header(call, "Accept"), TYPE_JSON))
        return call_reply(call, 200, TYPE_JSON, "{\"status\":\"ok\",\"data\":[]}\n");
    call_set(call, "Last-Modified", call_format(call, "${created_http}"));
    return call_reply(call, 200, TYPE_HTML "; charset=utf-8",
                      "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                      "<title>%s</title>\n"
                      "<script defer src=\"/assets/main.${suffix}.js\"></script>\n</head>\n<body>\n"
                      "<noscript>This site needs JavaScript.</noscript>\n<div id=\"app\"></div>\n"
                      "</body>\n</html>\n",
                      call->host);
}

const struct web_decoy http_decoy = {"http", serve};
