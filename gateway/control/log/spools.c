// SPDX-License-Identifier: BSD-3-Clause
// Reads the spools, whose writers handle a sandbox's bytes and may have been taken over.
#include "control/log/spools.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/events/spool.h"
#include "control/capacity.h"
#include "control/log/event_log.h"
#include "control/log/own_spool.h"
#include "control/log/quota.h"
#include "control/log/recovery.h"
#include "control/log/warc_folder.h"
#include "control/servers/routine.h"
#include "control/state_file.h"
#include "control/workers/uploads.h"

#define INSTANCES_FILE "spools/instances.json"
#define BUSY_INTERVAL (4 * MILLISECOND)
// Each turn costs a wake-up and a write. An alarm or a filling spool still wakes control at once.
#define STEADY_INTERVAL (20 * MILLISECOND)

enum {
    TURN = 512,  // records from one spool before anything else gets the loop
    STEADY = 16, // records in one turn that show a steady stream of them
    WHOLE_SPOOL = LIMIT_SPOOL_BYTES / sizeof(struct event_head),
};

struct source {
    struct worker_id worker;
    int fd;
    struct spool *spool;
    struct event *timer;
    bool faulty; // during this worker's life, which is logged once
};

// One for each worker that records events, and for each spool left by an instance that is no more.
static struct source sources[ROLE_COUNT * LIMIT_INSTANCES];
static size_t source_count;
static record_observer *observer;
static bool started; // until then, the records are those of the last run

static struct source *source_of(struct worker_id worker)
{
    for (struct source *at = sources; at < sources + source_count; at++) {
        if (at->worker.role == worker.role && at->worker.instance == worker.instance)
            return at;
    }
    return NULL;
}

static void log_fault(struct source *source, const char *fault)
{
    if (source->faulty)
        return;
    char *detail =
        must_format("the spool of the %s process %s", worker_name(source->worker), fault);

    source->faulty = true;
    diagnose("%s", detail);
    event_log_lost_by_all(LOSS_SPOOL, detail);
    free(detail);
}

// Says what is wrong with a record that its writer has no right to, or returns NULL.
static const char *forgery(struct worker_id worker, const struct event_head *head)
{
    if (!(role_table[worker.role].events & 1U << head->type))
        return "held a type of event that it may not write, which was dropped";
    if (head->flags & EVENT_CUT && !role_table[worker.role].cuts)
        return "held a cut that it cannot have made, which was dropped";
    // The last run may have had another number of instances, and so other owners.
    if (started && !worker_serves(worker, head->sandbox))
        return "held an event of another worker's sandbox, which was dropped";
    return NULL;
}

static void note_unread(struct sandbox *sandbox, const struct record *record)
{
    if (record->head.type == EVENT_DECOY && !(sandbox->hash_chain.losses & 1U << LOSS_UNREAD) &&
        record_find(record, "decoy.unread", &(struct field){0}))
        event_log_lost(sandbox, LOSS_UNREAD, 0,
                       "the decoys did not read all that was sent; their events have decoy.unread");
}

// `spooled` is whether the record keeps its room until its line is written.
static void take(struct source *source, struct record *record, bool spooled)
{
    struct sandbox *sandbox = recovery_sandbox(record->head.sandbox);
    bool attached = sandbox && sandbox == sandbox_by_id(sandbox->id);
    const char *fault = forgery(source->worker, &record->head);

    if (fault) {
        log_fault(source, fault);
        return;
    }
    if (attached && sandbox->state.life == LIFE_CLOSING) {
        sandbox = NULL;
        attached = false;
    }
    uploads_confirm(record);
    if (attached)
        server_routine_excuse(sandbox, record);
    if (!spooled)
        event_log_append(sandbox, record);
    else if (attached)
        quota_append(sandbox, record);
    else
        event_log_append_spooled(sandbox, record);
    if (attached) {
        own_spool_note_cause(record);
        observer(sandbox, record);
        warc_folder_note(sandbox, record);
        note_unread(sandbox, record);
    }
}

// Its worker then counts denials in its own memory, which control cannot read.
static bool is_full(const struct source *source)
{
    return source && ring_is_full(spool_ring(source->spool), sizeof(struct record));
}

static size_t drain(struct source *source, size_t most)
{
    uint8_t bytes[sizeof(struct record)];
    struct record record;
    size_t count = 0;

    for (size_t size;
         count < most && (size = ring_next(spool_ring(source->spool), bytes, sizeof(bytes))) > 0;
         count++) {
        if (record_load(&record, bytes, size))
            take(source, &record, true);
        else
            log_fault(source, "was damaged");
    }
    if (ring_was_damaged(spool_ring(source->spool)))
        log_fault(source, "was damaged");
    return count;
}

static void release_all(void)
{
    for (size_t i = 0; i < source_count; i++)
        ring_release(spool_ring(sources[i].spool));
}

static void on_records(evutil_socket_t fd, short what, void *context)
{
    struct source *source = context;
    struct ring *ring = spool_ring(source->spool);

    (void)fd;
    if (what & EV_READ)
        ring_woken(ring);
    size_t count = drain(source, TURN);

    if (count > 0)
        event_log_flush();
    if (count > 0 || !ring_sleep(ring))
        timer_start(source->timer, count == TURN     ? 0
                                   : count >= STEADY ? STEADY_INTERVAL
                                                     : BUSY_INTERVAL);
}

static bool open_source(struct worker_id worker, const char *path, struct error *error)
{
    struct source *source = &sources[source_count];
    bool holds =
        role_table[worker.role].holds_events && worker.instance < role_instances(worker.role);
    int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    source->worker = worker;
    source->fd = spool_file(path, holds ? capacity_streams() : 0, error);
    if (source->fd < 0 || wake < 0)
        return wake < 0 && fail_errno(error, "cannot make an eventfd");
    source->spool = spool_map(source->fd, wake, error);
    if (!source->spool)
        return false;
    source_count++;
    source->timer = evtimer_new(control.base, on_records, source);
    event_add(event_new(control.base, wake, EV_READ | EV_PERSIST, on_records, source), NULL);
    return true;
}

static bool is_whole(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && status.st_size > LIMIT_SPOOL_BYTES;
}

// Opens and reads a role's spools. The last run had `before` of them; if one of those is gone,
// *all_there becomes false.
static bool open_role(enum role role, uint64_t before, bool *all_there, struct error *error)
{
    for (struct worker_id worker = {role, 0}; worker.instance < LIMIT_INSTANCES;
         worker.instance++) {
        char path[64];

        snprintf(path, sizeof(path), "spools/%s", worker_name(worker));
        bool whole = is_whole(path);

        *all_there &= whole || worker.instance >= before;
        if ((whole || worker.instance < role_instances(role)) && !open_source(worker, path, error))
            return false;
        spools_salvage(worker);
    }
    return true;
}

// The numbers of instances are stored when they change, so that the next start can tell a spool
// that was deleted from one that never existed.
bool spools_start(bool (*recover)(struct error *error), record_observer *see, struct error *error)
{
    observer = see;

    bool all_there = is_whole("spools/control");
    bool good = event_log_start(release_all, error) && recover(error);
    json_t *counts = json_object();
    struct error ignored;
    json_t *stored = state_load(INSTANCES_FILE, &ignored);
    bool changed = false;

    for (enum role role = 0; good && role < ROLE_COUNT; role++) {
        uint64_t before = number_of(stored, role_table[role].name);

        if (before == 0)
            before = 1;
        good = !role_table[role].events || open_role(role, before, &all_there, error);
        changed |= before != role_instances(role);
        json_object_set_new(counts, role_table[role].name, json_integer(role_instances(role)));
    }
    if (good && changed && !state_save(INSTANCES_FILE, json_incref(counts), error))
        diagnose("%s", error->text);
    json_decref(stored);
    json_decref(counts);
    if (!good)
        return false;
    if (!all_there && recovery_was_unclean())
        event_log_lost_by_all(LOSS_SPOOL, "a spool that may have held records was deleted or cut");
    event_log_finish_start();
    started = true;
    return true;
}

void spools_add_fds(struct worker_id worker, struct order *order)
{
    const struct source *source = source_of(worker);

    if (!source)
        return;
    order_add_fd(order, "spool", source->fd);
    order_add_fd(order, "spool_wake", ring_wake_fd(spool_ring(source->spool)));
}

void spools_drain(void)
{
    for (size_t i = 0; i < source_count; i++)
        drain(&sources[i], WHOLE_SPOOL);
}

size_t spools_held(void)
{
    size_t count = 0;

    for (size_t i = 0; i < source_count; i++)
        count += spool_held(sources[i].spool);
    return count;
}

void spools_salvage(struct worker_id worker)
{
    struct source *source = source_of(worker);
    struct record record;

    if (!source)
        return;
    bool full = is_full(source);

    drain(source, WHOLE_SPOOL);
    for (size_t at = 0; spool_salvage(source->spool, &at, &record);)
        take(source, &record, false);
    if (spool_lost_slot(source->spool))
        log_fault(source, "was damaged");
    if (full && !source->faulty)
        event_log_lost_by_all(LOSS_SPOOL, "a process ended while its spool was full, so denials "
                                          "that it had only counted may be missing");
    source->faulty = false;
    event_log_flush();
}

void spools_settle(struct sandbox *sandbox)
{
    bool full = false;

    quota_flush(sandbox);
    bool stalled = !event_log_flush();

    for (enum role role = 0; role < ROLE_COUNT; role++)
        full |= is_full(source_of(worker_for(role, sandbox->id)));
    if (stalled && full)
        event_log_lost(
            sandbox, LOSS_SPOOL, 0,
            "it was detached while a spool was full, so its last records may be missing");
}
