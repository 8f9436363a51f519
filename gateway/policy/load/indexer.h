// SPDX-License-Identifier: BSD-3-Clause
// Has the program `indexer` read a WARC file, so that no privileged process parses one.
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum {
    INDEXER_SECONDS = 300, // after which it is taken to be stuck
};

// From now on the indexer is confined as a worker is, as this user. Without this call, as in
// `check`, it has only a worker's list of system calls. Call it before there are threads.
void indexer_confine_as(uid_t user);

// Blocks, and may run on any thread. Returns the index (proto/warc/index.h) as a sealed file in
// memory, or -1. `outcome` then says what the file holds, or why it is refused.
int indexer_run(int warc, size_t most_bytes, struct error *outcome);
