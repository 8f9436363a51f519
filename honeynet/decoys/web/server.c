// SPDX-License-Identifier: BSD-3-Clause
// Marks a request for the sandbox's server. The decoys below still see it, since they know what is
// an upload, but their reply is never sent.
#include "honeynet/servers/server.h"

#include "base/json.h"
#include "honeynet/decoys/table.h"

static bool serve(struct call *call)
{
    call->backend = server_for_bytes(call->flow);
    if (call->backend)
        json_set_number(call->backend, "seconds", LIMIT_DECOY_IDLE_SECONDS);
    return false;
}

const struct web_decoy server_decoy = {"server", serve};
