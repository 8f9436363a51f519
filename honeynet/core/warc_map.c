// SPDX-License-Identifier: BSD-3-Clause
// Maps an archive's index from control, and keeps a sandbox's place in the recorded run.
#include "honeynet/core/warc_map.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/os/file.h"

struct warc_map *warc_map_open(int fd, struct warc_map *const *earlier, size_t count,
                               struct error *error)
{
    struct stat status;
    size_t size;

    if (fstat(fd, &status) != 0) {
        fail_errno(error, "cannot examine an archive");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (earlier[i] && earlier[i]->inode == status.st_ino) {
            earlier[i]->references++;
            return earlier[i];
        }
    }

    void *bytes = fd_map_sealed(fd, &size, error);
    struct warc_map *map = bytes ? must_alloc(sizeof(*map)) : NULL;

    if (map)
        *map = (struct warc_map){
            .index = cursor_of(bytes, size), .inode = status.st_ino, .references = 1};
    return map;
}

void warc_map_release(struct warc_map *map)
{
    if (!map || --map->references > 0)
        return;
    munmap((void *)map->index.at, map->index.left);
    free(map->served);
    free(map);
}

size_t warc_map_next(struct warc_map *map, struct warc_match match)
{
    if (match.count == 1)
        return match.first;
    if (!map->served)
        map->served = must_alloc(warc_index_rows(map->index) * sizeof(*map->served));

    uint32_t *served = &map->served[match.first];

    *served += *served < match.count;
    return match.first + *served - 1;
}

static void on_returned(const void *bytes, size_t size, void *map)
{
    (void)bytes, (void)size;
    warc_map_release(map);
}

void warc_map_lend(struct warc_map *map, struct cursor part, struct evbuffer *out)
{
    if (part.left == 0)
        return;
    map->references++;
    INVARIANT(evbuffer_add_reference(out, part.at, part.left, on_returned, map) == 0);
}
