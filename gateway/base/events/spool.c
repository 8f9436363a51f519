// SPDX-License-Identifier: BSD-3-Clause
// The spool file: a ring, then a page that names the format, then groups of slots. Each group
// begins with its slots' states, and the last may be short. So a file can grow without anything
// moving.
#include "base/events/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"

enum {
    SPOOL_VERSION = 2, // 1 had at most one group
    GROUP_SLOTS = 4096,
};

enum slot_state {
    SLOT_FREE,
    SLOT_HELD,
    SLOT_FINISHED
};

struct group {
    _Atomic uint8_t states[GROUP_SLOTS];
    uint8_t slots[GROUP_SLOTS][LIMIT_HELD_EVENT_BYTES];
};

struct tail {
    uint32_t version;
    alignas(4096) struct group groups[];
};

struct spool {
    struct ring *ring;
    pthread_mutex_t push_lock;
    void *memory;
    size_t size;
    struct tail *tail;
    size_t slot_count;
    bool lost_slot;
    // The writer's own. Slots are reused last in, first out, so that few pages are ever touched.
    size_t never_used;
    size_t free_count;
    size_t finished_count;
    uint32_t *free;
    uint32_t *finished;
};

static size_t file_size(size_t slots)
{
    size_t groups = size_max((slots + GROUP_SLOTS - 1) / GROUP_SLOTS, 1);

    return ring_file_size(LIMIT_SPOOL_BYTES) + sizeof(struct tail) + groups * GROUP_SLOTS +
           slots * LIMIT_HELD_EVENT_BYTES;
}

// The size says how many there are, because a writer that was taken over cannot change it.
static size_t slots_in(int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || (size_t)status.st_size < file_size(0))
        return 0;
    size_t bytes = (size_t)status.st_size - file_size(0);

    return bytes / sizeof(struct group) * GROUP_SLOTS +
           size_min(bytes % sizeof(struct group) / LIMIT_HELD_EVENT_BYTES, GROUP_SLOTS);
}

static _Atomic uint8_t *state_of(const struct spool *spool, size_t slot)
{
    return &spool->tail->groups[slot / GROUP_SLOTS].states[slot % GROUP_SLOTS];
}

static uint8_t *bytes_of(const struct spool *spool, size_t slot)
{
    return spool->tail->groups[slot / GROUP_SLOTS].slots[slot % GROUP_SLOTS];
}

int spool_file(const char *path, size_t slots, struct error *error)
{
    const off_t label = (off_t)ring_file_size(LIMIT_SPOOL_BYTES);
    uint32_t found = 0, version = SPOOL_VERSION;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0) {
        fail_errno(error, "cannot open %s", path);
        return -1;
    }
    if (pread(fd, &found, sizeof(found), label) == sizeof(found) && found > SPOOL_VERSION) {
        fail(error, "%s has format %u, from a later release; drain it with that release", path,
             found);
        fd_close(&fd);
    } else if ((errno = posix_fallocate(fd, 0, (off_t)file_size(slots))) != 0 ||
               pwrite(fd, &version, sizeof(version), label) < 0) {
        fail_errno(error, "cannot reserve room for events in %s", path);
        fd_close(&fd);
    }
    return fd;
}

struct spool *spool_map(int fd, int wake, struct error *error)
{
    struct spool *spool = must_alloc(sizeof(*spool));

    pthread_mutex_init(&spool->push_lock, NULL);
    spool->slot_count = slots_in(fd);
    spool->free = must_resize(NULL, spool->slot_count + 1, sizeof(*spool->free));
    spool->finished = must_resize(NULL, spool->slot_count + 1, sizeof(*spool->finished));
    spool->size = file_size(spool->slot_count);
    spool->ring = ring_map(fd, LIMIT_SPOOL_BYTES, wake, error);
    if (spool->ring)
        spool->memory = fd_map(fd, spool->size, true, error);
    if (!spool->memory) {
        spool_free(spool);
        return NULL;
    }
    spool->tail = (struct tail *)((char *)spool->memory + ring_file_size(LIMIT_SPOOL_BYTES));
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->memory)
        munmap(spool->memory, spool->size);
    ring_free(spool->ring);
    pthread_mutex_destroy(&spool->push_lock);
    free(spool->free);
    free(spool->finished);
    free(spool);
}

struct ring *spool_ring(struct spool *spool)
{
    return spool->ring;
}

static bool load_slot(const struct spool *spool, size_t slot, struct record *out)
{
    memcpy(out, bytes_of(spool, slot), LIMIT_HELD_EVENT_BYTES);
    return record_size(out) <= LIMIT_HELD_EVENT_BYTES && record_load(out, out, record_size(out));
}

bool spool_salvage(struct spool *spool, size_t *at, struct record *out)
{
    while (*at < spool->slot_count) {
        size_t slot = (*at)++;
        uint8_t state = atomic_load(state_of(spool, slot));

        if (state == SLOT_FREE)
            continue;
        bool whole = load_slot(spool, slot, out);
        atomic_store(state_of(spool, slot), SLOT_FREE);
        if (whole) {
            out->head.flags |= state == SLOT_HELD ? EVENT_INTERRUPTED : 0;
            return true;
        }
        spool->lost_slot = true;
    }
    return false;
}

bool spool_lost_slot(struct spool *spool)
{
    bool lost = spool->lost_slot;

    spool->lost_slot = false;
    return lost;
}

size_t spool_held(const struct spool *spool)
{
    size_t count = 0;

    for (size_t slot = 0; slot < spool->slot_count; slot++)
        count += atomic_load(state_of(spool, slot)) == SLOT_HELD;
    return count;
}

bool spool_push(struct spool *spool, const struct record *record, bool urgent)
{
    pthread_mutex_lock(&spool->push_lock);
    bool pushed = ring_push(spool->ring, record, record_size(record), NULL, 0, urgent);
    pthread_mutex_unlock(&spool->push_lock);
    return pushed;
}

static void store_slot(struct spool *spool, size_t slot, struct record *record,
                       enum slot_state state)
{
    record_shrink(record, LIMIT_HELD_EVENT_BYTES);
    memcpy(bytes_of(spool, slot), record, record_size(record));
    atomic_store(state_of(spool, slot), (uint8_t)state);
}

static void free_slot(struct spool *spool, size_t slot)
{
    atomic_store(state_of(spool, slot), SLOT_FREE);
    spool->free[spool->free_count++] = (uint32_t)slot;
}

int spool_hold(struct spool *spool, struct record *record)
{
    // A slot that an earlier writer left is control's to salvage.
    while (spool->free_count == 0 && spool->never_used < spool->slot_count) {
        size_t slot = spool->never_used++;

        if (atomic_load(state_of(spool, slot)) == SLOT_FREE)
            spool->free[spool->free_count++] = (uint32_t)slot;
    }
    if (spool->free_count == 0)
        return -1;

    uint32_t slot = spool->free[--spool->free_count];
    store_slot(spool, slot, record, SLOT_HELD);
    return (int)slot;
}

void spool_finish(struct spool *spool, int slot, struct record *record)
{
    INVARIANT(slot >= 0 && (size_t)slot < spool->slot_count);
    if (spool_push(spool, record, reason_alarm(record->head.reason) != ALARM_NONE)) {
        free_slot(spool, (size_t)slot);
        return;
    }
    store_slot(spool, (size_t)slot, record, SLOT_FINISHED);
    spool->finished[spool->finished_count++] = (uint32_t)slot;
}

bool spool_retry(struct spool *spool)
{
    while (spool->finished_count > 0) {
        uint32_t slot = spool->finished[spool->finished_count - 1];
        struct record record;

        if (load_slot(spool, slot, &record) && !spool_push(spool, &record, false))
            return false;
        spool->finished_count--;
        free_slot(spool, slot);
    }
    return true;
}
