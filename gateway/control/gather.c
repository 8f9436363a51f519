// SPDX-License-Identifier: BSD-3-Clause
// Waits for several replies.
#include "control/gather.h"

#include <stdlib.h>

struct gather {
    struct reply reply;
    size_t open;
    int status;
    json_t *body;
};

struct gather *gather_new(struct reply reply)
{
    struct gather *gather = must_alloc(sizeof(*gather));

    *gather = (struct gather){reply, 1, 200, json_pack("{s[]}", "sandboxes")};
    return gather;
}

static void on_reply(void *context, int status, json_t *body)
{
    struct gather *gather = context;

    if (gather->status != 200) {
        json_decref(body);
    } else if (status < 300) {
        json_array_append_new(json_object_get(gather->body, "sandboxes"), body);
    } else {
        json_decref(gather->body);
        gather->body = body;
        gather->status = status;
    }
    gather_close(gather);
}

struct reply gather_add(struct gather *gather)
{
    gather->open++;
    return (struct reply){on_reply, gather};
}

void gather_close(struct gather *gather)
{
    if (--gather->open > 0)
        return;
    reply_send(gather->reply, gather->status, gather->body);
    free(gather);
}
