// SPDX-License-Identifier: BSD-3-Clause
// The route by which a container's namespace joins the bridge of a sandbox.
#include <unistd.h>

#include "control/api/routes.h"
#include "control/ports/bridge_port.h"
#include "control/ports/guest_link.h"
#include "control/ports/port.h"

static bool find_container(const struct sandbox *sandbox, const char *name, size_t *index,
                           struct fault *fault)
{
    const json_t *names = sandbox->spec->containers;

    for (*index = 0; *index < json_array_size(names); ++*index) {
        if (strcmp(json_string_value(json_array_get(names, *index)), name) == 0)
            return true;
    }
    return fail_status(fault, 400, "'%s' was not attached with '%s' among its containers",
                       sandbox->name, name);
}

void api_join(const struct request_view *request)
{
    struct sandbox *sandbox = request->sandbox;
    const char *ifname = text_of(request->body, "ifname");
    struct fault fault = {.status = 400};
    struct identity unkept = {0}; // the kernel keeps the link, so a restart opens no namespace
    size_t index = 0;
    int netns = -1;

    // This also keeps a runtime's restart from undoing a kill.
    if (sandbox_is_cut(sandbox))
        fail_status(&fault, 409, "'%s' is in quarantine", sandbox->name);
    else if (find_container(sandbox, text_of(request->body, "container"), &index, &fault))
        netns = port_open_netns(text_of(request->body, "netns"), &request->call->credentials,
                                &unkept, &fault);
    if (netns >= 0 && bridge_port_join(sandbox, index, netns, ifname ? ifname : "eth0", &fault))
        reply_send(request->reply, 200, guest_link_describe(sandbox->spec, index));
    else
        reply_fault(request->reply, &fault);
    fd_close(&netns);
}
