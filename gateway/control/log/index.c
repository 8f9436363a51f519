// SPDX-License-Identifier: BSD-3-Clause
// Maps the log's index. Only control writes it.
#include "control/log/index.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/os/file.h"
#include "base/text.h"
#include "control/capacity.h"
#include "control/control.h"
#include "control/sandboxes/sandbox.h"

enum {
    INDEX_VERSION = 1
};

struct log_index *log_index;

// The rest of the file is a hole, which is never touched.
static bool reserve(int fd, size_t slots)
{
    errno = posix_fallocate(
        fd, 0, (off_t)(offsetof(struct log_index, slots) + slots * sizeof(struct log_entry)));
    return errno == 0;
}

// An index in another layout is begun again, and the checkpoint stands in for it once.
static bool prepare(int fd)
{
    uint32_t wanted[2] = {INDEX_VERSION, sizeof(struct log_entry)};
    uint32_t found[2] = {0};

    if (pread(fd, found, sizeof(found), 0) < 0 ||
        (memcmp(found, wanted, sizeof(found)) != 0 && ftruncate(fd, 0) != 0))
        return false;
    size_t slots = capacity.sandboxes;

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        slots = size_max(slots, sandbox_slot(sandbox->id) + 1);
    return reserve(fd, slots) && ftruncate(fd, sizeof(struct log_index)) == 0 &&
           pwrite(fd, wanted, sizeof(wanted), 0) == sizeof(wanted);
}

// With fewer slots, an earlier version took an id to another place. The new one is free, since it
// is beyond all of that version's.
static bool move_entries(int fd)
{
    for (size_t slot = 0; slot < size_min(log_index->slots_used, LIMIT_SANDBOXES); slot++) {
        struct log_entry *entry = &log_index->slots[slot];

        if (entry->id == 0 || sandbox_slot(entry->id) == slot)
            continue;
        if (!reserve(fd, sandbox_slot(entry->id) + 1))
            return false;
        *log_index_entry(entry->id, "") = *entry;
        memset(entry, 0, sizeof(*entry));
    }
    return true;
}

bool log_index_open(struct error *error)
{
    if (control.temporary) {
        log_index = must_alloc(sizeof(*log_index));
        return true;
    }
    int fd = open(LOG_INDEX_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    bool good = fd >= 0 && prepare(fd) &&
                (log_index = fd_map(fd, sizeof(*log_index), true, error)) && move_entries(fd);

    if (!good)
        fail_errno(error, "cannot reserve room for %s/" LOG_INDEX_FILE, control.state);
    fd_close(&fd);
    return good;
}

struct log_entry *log_index_find(uint64_t id)
{
    struct log_entry *entry = &log_index->slots[sandbox_slot(id)];

    return id != 0 && sandbox_slot(id) < log_index->slots_used && entry->id == id ? entry : NULL;
}

struct log_entry *log_index_entry(uint64_t id, const char *name)
{
    struct log_entry *entry = &log_index->slots[sandbox_slot(id)];

    if (entry->id != id) {
        memset(entry, 0, sizeof(*entry));
        text_copy(entry->name, sizeof(entry->name), name);
        entry->id = id;
        if (sandbox_slot(id) >= log_index->slots_used)
            log_index->slots_used = sandbox_slot(id) + 1;
    }
    return entry;
}

static uint32_t checksum_of(const struct log_entry *entry)
{
    return (uint32_t)crc32_z(0, (const Bytef *)&entry->written, sizeof(entry->written));
}

void log_entry_save(struct log_entry *entry, const struct hash_chain *written)
{
    entry->written = *written;
    entry->checksum = checksum_of(entry);
}

void log_entry_load(const struct log_entry *entry, struct hash_chain *chain)
{
    if (entry && entry->checksum == checksum_of(entry) && entry->written.seq >= chain->seq)
        *chain = entry->written;
}
