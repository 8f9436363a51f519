// SPDX-License-Identifier: BSD-3-Clause
// The index of one of a policy's `archives`, as one sandbox has it. Sandboxes share its pages.
#pragma once

#include <event2/buffer.h>
#include <sys/types.h>

#include "proto/warc/index.h"

struct warc_map {
    struct cursor index;
    ino_t inode;
    uint32_t *served; // for the first row of each key: how many of its rows the sandbox has had
    size_t references;
};

// Leaves fd open. If one of `earlier`, which may be NULL each, is the same file, the result is that
// one, so a new policy does not begin a recorded run again.
struct warc_map *warc_map_open(int fd, struct warc_map *const *earlier, size_t count,
                               struct error *error);
void warc_map_release(struct warc_map *map); // accepts NULL

// The number of the match's row that is due: each in its turn, and then the last for ever.
size_t warc_map_next(struct warc_map *map, struct warc_match match);

// Adds a part of the index to a buffer, with no copy. The buffer may outlive the sandbox.
void warc_map_lend(struct warc_map *map, struct cursor part, struct evbuffer *out);
