// SPDX-License-Identifier: BSD-3-Clause
// Git's packs (gitformat-pack(5)). libgit2 cannot read one without writing it to a file first.
#pragma once

#include "honeynet/git/object.h"

#define PACK_NO_TIME "the connection was ended before it was unpacked"

// Puts a pack's objects in the sandbox's table, and the new ones in `fresh`. Returns NULL, or why
// it stopped. It unpacks at most LIMIT_GIT_PUSH_BYTES.
const char *pack_read(struct decoy_sandbox *sandbox, struct cursor pack, struct objects *fresh);

// About how large their pack is.
size_t pack_size(const struct objects *objects);
// Sorts the list. `index`, which may be NULL, gets the file that goes beside the pack on a disk.
void pack_write(struct objects *objects, struct evbuffer *out, struct evbuffer *index);

// Takes a zlib or gzip stream, and gives its size; or -1 if it is damaged or does not fit.
ssize_t pack_inflate(struct cursor *input, uint8_t *out, size_t room);
