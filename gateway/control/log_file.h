// SPDX-License-Identifier: BSD-3-Clause
// A file of lines in the state folder, written in batches and rotated. It never ends in half a
// line: what the disk refuses waits in memory.
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct log_file {
    const char *name;
    int fd;
    uint64_t size; // on the disk
    char *pending;
    size_t pending_size;
    size_t room;
    bool failing;
};

// Also to reopen it, after another program has moved it. Cuts off a line that a crash left torn.
bool log_file_open(struct log_file *file, struct error *error);

// Room for `size` more bytes. Add what you use of it to pending_size.
char *log_file_reserve(struct log_file *file, size_t size);

// Whether nothing is left pending. The first failure of a run is diagnosed.
bool log_file_flush(struct log_file *file);

// Whether it has reached log.max_megabytes. Rotating renames it to NAME.1, and that to NAME.2.
bool log_file_is_full(const struct log_file *file);
void log_file_rotate(struct log_file *file);

// Opens NAME and its rotated copies, the oldest first. The caller closes them and frees the array.
int *log_file_open_all(const char *name, size_t *count);
