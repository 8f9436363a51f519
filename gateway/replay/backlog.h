// SPDX-License-Identifier: BSD-3-Clause
// Bytes that a reader keeps until it has a whole message.
#pragma once

#include "base/util.h"

// Starts zeroed.
struct backlog {
    uint8_t *bytes;
    size_t size;
    size_t room;
};

void backlog_add(struct backlog *backlog, const void *bytes, size_t size);
void backlog_drop(struct backlog *backlog, size_t size); // from the front; frees it once empty
