// SPDX-License-Identifier: BSD-3-Clause
// Marks a request for the operator's responder. The decoys below still see it, since they know what
// is an upload, and their reply is sent if the responder gives none.
#include "honeynet/core/responder.h"
#include "honeynet/decoys/table.h"

static bool serve(struct call *call)
{
    if (!call->backend)
        call->backend = responder_for(call->flow);
    return false;
}

const struct web_decoy responder_decoy = {"responder", serve};
