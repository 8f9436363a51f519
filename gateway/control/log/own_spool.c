// SPDX-License-Identifier: BSD-3-Clause
// Keeps control's unwritten records on the disk. It reads only what control wrote.
#include "control/log/own_spool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/events/spool.h"
#include "control/control.h"

static struct spool *spool;
static struct record **recovered; // those that the last run left
static size_t recovered_count;
static json_t *causes; // a set of "SANDBOX REASON"; NULL once the last run's records are appended

bool own_spool_open(struct error *error)
{
    struct record record;

    if (control.temporary)
        return true;
    int fd = spool_file("spools/control", 0, error);

    spool = fd < 0 ? NULL : spool_map(fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), error);
    fd_close(&fd);
    if (!spool)
        return false;
    for (size_t size; (size = ring_next(spool_ring(spool), &record, sizeof(record))) > 0;) {
        if (!record_load(&record, &record, size))
            continue;
        recovered = must_grow(recovered, recovered_count, sizeof(struct record *));
        recovered[recovered_count++] = memcpy(must_alloc(sizeof(record)), &record, size);
    }
    causes = recovered_count > 0 ? json_object() : NULL;
    return true;
}

bool own_spool_push(const struct record *record)
{
    return spool && spool_push(spool, record, false);
}

void own_spool_release(void)
{
    struct record record;

    if (!spool || causes)
        return;
    while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0)
        continue;
    ring_release(spool_ring(spool));
}

static const char *cause_key(const struct record *record)
{
    static char key[32];

    snprintf(key, sizeof(key), "%" PRIu64 " %u", record->head.sandbox, record->head.reason);
    return key;
}

void own_spool_note_cause(const struct record *record)
{
    if (causes && !(record->head.flags & EVENT_FOLLOW_UP))
        json_object_set_new(causes, cause_key(record), json_true());
}

static bool is_attach(const struct record *record)
{
    struct field action;

    return record_find(record, "control.action", &action) && action.text_size == strlen("attach") &&
           memcmp(action.text, "attach", action.text_size) == 0;
}

void own_spool_recover(bool attaches, void (*take)(struct record *record))
{
    for (size_t i = 0; i < recovered_count; i++) {
        bool repeat =
            recovered[i]->head.type == EVENT_ALERT && flag_of(causes, cause_key(recovered[i]));

        if (is_attach(recovered[i]) == attaches && !repeat)
            take(recovered[i]);
    }
    if (attaches)
        return;
    while (recovered_count > 0)
        free(recovered[--recovered_count]);
    free(recovered);
    recovered = NULL;
    json_decref(causes);
    causes = NULL;
}
