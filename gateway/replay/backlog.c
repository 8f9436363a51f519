// SPDX-License-Identifier: BSD-3-Clause
// A growing buffer of a capture's bytes. Its readers bound it.
#include "replay/backlog.h"

#include <stdlib.h>
#include <string.h>

void backlog_add(struct backlog *backlog, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (backlog->size + size > backlog->room) {
        backlog->room = 2 * backlog->size + size;
        backlog->bytes = must_resize(backlog->bytes, backlog->room, 1);
    }
    memcpy(backlog->bytes + backlog->size, bytes, size);
    backlog->size += size;
}

void backlog_drop(struct backlog *backlog, size_t size)
{
    if (size >= backlog->size) {
        free(backlog->bytes);
        *backlog = (struct backlog){0};
    } else if (size > 0) {
        backlog->size -= size;
        memmove(backlog->bytes, backlog->bytes + size, backlog->size);
    }
}
