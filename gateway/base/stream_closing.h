// SPDX-License-Identifier: BSD-3-Clause
// The list of streams that are closing, and so belong to nobody. For stream.c.
#pragma once

#include "base/stream_io.h"

void closing_add(struct stream *stream);
void closing_remove(struct stream *stream);

// If the list is full, the oldest stream of the sandbox that has the most; or NULL.
struct stream *closing_surplus(void);
// The stream after `previous`, which may be NULL, that has the tag. Tag 0 stands for any.
struct stream *closing_next(const struct stream *previous, uint64_t tag);
