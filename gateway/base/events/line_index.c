// SPDX-License-Identifier: BSD-3-Clause
// Writes and reads the index of a log's file. A crash may have left it in any state.
//
// The file is a `struct line_extent` for each stretch of the log, in order, and then a `struct
// line_index_end`. One write appends extents and replaces the end. Extents never change: to begin
// again, the writer makes a new file, whose first extents are of OWNER_UNKNOWN.
#include "base/events/line_index.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"
#include "base/util.h"

#define PREFIX "log.lines."
#define LOG_PREFIX "events.jsonl"

enum {
    LINE_INDEX_VERSION = 1,
    NAME_BYTES = sizeof(PREFIX) + 20,
    BLOCK_EXTENTS = 4096,
    TRIES = 8, // a millisecond apart, since the log is written a moment before its index
};

uint32_t line_owner(const char *name, size_t size)
{
    return (uint32_t)crc32_z(0, (const Bytef *)name, size) | 1U << 31;
}

static uint64_t add_to_checksum(uint64_t checksum, struct line_extent extent)
{
    return checksum * 0x100000001b3 + ((uint64_t)extent.size << 32 | extent.owner);
}

static char *name_of(uint64_t inode, char out[NAME_BYTES])
{
    snprintf(out, NAME_BYTES, PREFIX "%" PRIu64, inode);
    return out;
}

static uint64_t modified_of(const struct stat *log)
{
    return (uint64_t)log->st_mtim.tv_sec * 1000000000 + (uint64_t)log->st_mtim.tv_nsec;
}

static bool describes(const struct line_index_end *end, const struct stat *log)
{
    return end->version == LINE_INDEX_VERSION && end->size == (uint64_t)log->st_size &&
           end->modified == modified_of(log);
}

// Returns the size of the extents. The end is zeroes if there is none.
static uint64_t read_end(int fd, struct line_index_end *end)
{
    off_t size = lseek(fd, 0, SEEK_END) - (off_t)sizeof(*end);

    if (size >= 0 && size % (off_t)sizeof(struct line_extent) == 0 &&
        pread(fd, end, sizeof(*end), size) == sizeof(*end))
        return (uint64_t)size;
    *end = (struct line_index_end){0};
    return 0;
}

// Writing

void line_index_note(struct line_index *index, uint32_t owner, size_t size)
{
    struct line_extent *last =
        index->pending_count > 0 ? &index->pending[index->pending_count - 1] : NULL;

    if (last && last->owner == owner && size <= UINT32_MAX - last->size) {
        last->size += (uint32_t)size;
        return;
    }
    index->pending = must_grow(index->pending, index->pending_count, sizeof(*last));
    index->pending[index->pending_count++] = (struct line_extent){owner, (uint32_t)size};
}

static bool has_log_file(struct dirent **files, int count, uint64_t inode)
{
    struct stat status;

    for (int i = 0; i < count; i++) {
        if (text_after(files[i]->d_name, LOG_PREFIX) && stat(files[i]->d_name, &status) == 0 &&
            status.st_ino == inode)
            return true;
    }
    return false;
}

static void remove_orphans(void)
{
    struct dirent **files = NULL;
    int count = scandir(".", &files, NULL, NULL);
    uint64_t inode;

    for (int i = 0; i < count; i++) {
        if (number_parse(text_after(files[i]->d_name, PREFIX), UINT64_MAX, &inode) &&
            !has_log_file(files, count, inode))
            unlink(files[i]->d_name);
    }
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
}

void line_index_check(struct line_index *index, int log)
{
    char name[NAME_BYTES];
    struct stat status;

    index->is_sound = false;
    if (fstat(log, &status) != 0)
        return;
    if (index->inode != status.st_ino) {
        fd_close(&index->fd);
        remove_orphans();
        index->inode = status.st_ino;
        index->fd = open(name_of(index->inode, name), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        index->extents_size = read_end(index->fd, &index->end);
    }
    index->is_sound = index->fd >= 0 && describes(&index->end, &status);
}

// The pending lines are still known if they are all that the file has.
static void begin_again(struct line_index *index, const struct stat *log, uint64_t pending_size)
{
    char name[NAME_BYTES];

    fd_close(&index->fd);
    index->inode = log->st_ino;
    unlink(name_of(index->inode, name));
    index->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (index->fd >= 0 && log->st_gid != getegid() && fchown(index->fd, -1, log->st_gid) != 0)
        fd_close(&index->fd);
    index->extents_size = 0;
    index->end = (struct line_index_end){.version = LINE_INDEX_VERSION};
    if (pending_size == (uint64_t)log->st_size)
        return;
    index->pending_count = 0;
    for (uint64_t left = (uint64_t)log->st_size; left > 0; left -= size_min(left, UINT32_MAX))
        line_index_note(index, OWNER_UNKNOWN, size_min(left, UINT32_MAX));
}

static void append_pending(struct line_index *index, const struct stat *log)
{
    const struct iovec parts[] = {
        {index->pending, index->pending_count * sizeof(struct line_extent)},
        {&index->end, sizeof(index->end)}};

    for (size_t i = 0; i < index->pending_count; i++)
        index->end.checksum = add_to_checksum(index->end.checksum, index->pending[i]);
    index->end.size = (uint64_t)log->st_size;
    index->end.modified = modified_of(log);
    if (pwritev(index->fd, parts, COUNT_OF(parts), (off_t)index->extents_size) !=
        (ssize_t)(parts[0].iov_len + parts[1].iov_len))
        fd_close(&index->fd);
    index->extents_size += parts[0].iov_len;
}

void line_index_commit(struct line_index *index, int log)
{
    uint64_t pending_size = 0;
    struct stat status;

    for (size_t i = 0; i < index->pending_count; i++)
        pending_size += index->pending[i].size;
    if (fstat(log, &status) == 0) {
        if (!index->is_sound || index->inode != status.st_ino ||
            index->end.size + pending_size != (uint64_t)status.st_size)
            begin_again(index, &status, pending_size);
        append_pending(index, &status);
    }
    index->pending_count = 0;
}

void line_index_close(struct line_index *index)
{
    fd_close(&index->fd);
    free(index->pending);
    *index = (struct line_index)LINE_INDEX_NONE;
}

// Reading

typedef void extent_fn(void *context, uint64_t offset, struct line_extent extent);

// Returns the size of the log that the extents cover, or 0 if they are not to be believed.
static uint64_t visit_extents(const char *folder, int log, extent_fn *visit, void *context)
{
    struct line_extent block[BLOCK_EXTENTS];
    struct line_index_end end = {0};
    struct stat status = {0};
    char *path = must_format(
        "%s/%s", folder, name_of(fstat(log, &status) ? 0 : status.st_ino, (char[NAME_BYTES]){0}));
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    uint64_t size = 0, offset = 0, checksum = 0;
    bool holds = false;

    free(path);
    for (int try = 0; fd >= 0 && !holds && try < TRIES; try++) {
        poll(NULL, 0, try > 0);
        size = read_end(fd, &end);
        holds = fstat(log, &status) == 0 && describes(&end, &status);
    }
    for (uint64_t at = 0; holds && at < size; at += sizeof(block)) {
        size_t step = size_min(size - at, sizeof(block));

        holds = pread(fd, block, step, (off_t)at) == (ssize_t)step;
        for (size_t i = 0; holds && i < step / sizeof(*block); i++) {
            visit(context, offset, block[i]);
            checksum = add_to_checksum(checksum, block[i]);
            offset += block[i].size;
        }
    }
    fd_close(&fd);
    return holds && offset == end.size && checksum == end.checksum ? offset : 0;
}

static void note_unknown(void *any, uint64_t offset, struct line_extent extent)
{
    (void)offset;
    *(bool *)any |= extent.owner == OWNER_UNKNOWN;
}

bool line_index_vouches_for(int log)
{
    bool any_unknown = false;

    return visit_extents(".", log, note_unknown, &any_unknown) > 0 && !any_unknown;
}

struct search {
    uint32_t *owners;
    size_t owner_count;
    struct line_ranges found;
};

static void take_if_wanted(void *context, uint64_t offset, struct line_extent extent)
{
    struct search *search = context;
    struct line_ranges *found = &search->found;
    bool wanted = extent.owner <= OWNER_GATEWAY;

    for (size_t i = 0; i < search->owner_count; i++)
        wanted |= extent.owner == search->owners[i];
    if (!wanted || extent.size == 0)
        return;
    struct line_range *last = found->count > 0 ? &found->ranges[found->count - 1] : NULL;

    if (last && last->offset + last->size == offset) {
        last->size += extent.size;
        return;
    }
    found->ranges = must_grow(found->ranges, found->count, sizeof(*last));
    found->ranges[found->count++] = (struct line_range){offset, extent.size};
}

struct line_ranges line_index_find(const char *folder, int log, const char *names)
{
    struct search search = {0};

    for (const char *at = names; at; at = strchr(at, ',')) {
        at += *at == ',';
        search.owners = must_grow(search.owners, search.owner_count, sizeof(uint32_t));
        search.owners[search.owner_count++] = line_owner(at, strcspn(at, ","));
    }
    search.found.indexed = visit_extents(folder, log, take_if_wanted, &search);
    free(search.owners);
    if (search.found.indexed > 0)
        return search.found;
    free(search.found.ranges);
    return (struct line_ranges){0};
}
