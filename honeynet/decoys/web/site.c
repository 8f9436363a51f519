// SPDX-License-Identifier: BSD-3-Clause
// Serves the folder that a policy gives for a host. A sandbox's path is only ever a key to look up.
#include "honeynet/core/scenario.h"
#include "honeynet/decoys/table.h"
#include "honeynet/decoys/web/static.h"

// The name of the file that the path and one of these endings make, or NULL.
static const char *find(struct call *call, const json_t *files, const char *middle)
{
    static const char *const endings[] = {".html", ".htm"};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *name = call_format(call, "%s%s%s", call->path, middle, endings[i]);

        if (json_object_get(files, name))
            return name;
    }
    return NULL;
}

static bool add_slash(struct call *call)
{
    const char *target = call->request->target;
    int size = (int)strcspn(target, "?");

    call_set(call, "Location", call_format(call, "%.*s/%s", size, target, target + size));
    return call_error_page(call, 301);
}

static bool serve(struct call *call)
{
    const struct decoy_flow *flow = call->flow;
    const json_t *site =
        scenario_find(flow->sandbox->scenario, "sites", flow->host, flow->ticket.tuple.dest_port);
    const json_t *files = json_object_get(site, "files"),
                 *own_404 = json_object_get(files, "/404.html");
    const char *name = call->path;

    if (!site)
        return false;
    if (!call_is(call, "GET")) {
        call_publish_file(call);
        call_set(call, "Allow", "GET, HEAD");
        return call_error_page(call, 405);
    }
    if (!json_object_get(files, name))
        name = find(call, files, text_ends(name, "/") ? "index" : "");
    if (!name && find(call, files, "/index"))
        return add_slash(call);
    if (!name)
        return own_404 ? static_reply(call, 404, "/404.html", own_404) : call_error_page(call, 404);
    call_faked(call, "file %s%s", flow->host, name);
    return static_reply(call, 200, name, json_object_get(files, name));
}

const struct web_decoy site_decoy = {"site", serve};
