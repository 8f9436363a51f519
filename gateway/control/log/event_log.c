// SPDX-License-Identifier: BSD-3-Clause
// Writes the event log. The records are checked already, but their text is a sandbox's.
//
// A line is chained when it is appended, and waits in memory until the loop next sleeps. Its record
// keeps its room in a spool until the write succeeds, so a crash repeats the line and does not lose
// it. Each write then updates the index, and now and then the checkpoint (control/log/recovery.h).
#include "control/log/event_log.h"

#include <errno.h>
#include <unistd.h>

#include "base/events/line_index.h"
#include "base/events/record_json.h"
#include "control/log/gateway_name.h"
#include "control/log/index.h"
#include "control/log/own_spool.h"
#include "control/log/recovery.h"
#include "control/log/retention.h"

#define RETRY (250 * MILLISECOND)

enum {
    BATCH_BYTES = 256 << 10,
    CHECKPOINT_BYTES = 16 << 20, // the most that a start after a crash reads again
    CHECKPOINT_EACH = 16 << 10,  // or so much for each sandbox, since a checkpoint lists them all
};

static struct log_file file = {.name = EVENT_LOG_FILE, .fd = -1, .keeps_expired = true};
static struct line_index lines = LINE_INDEX_NONE;
static struct event *flusher;
static void (*on_written)(void);
static line_listener *listener;
static struct totals totals;
static uint64_t checkpointed;
static uint64_t lost[LOSS_COUNT];
static uint64_t losses[LOSS_COUNT];
static uint64_t dropped;
static uint64_t dropped_logged;
static bool recovering;
// The slots whose sandboxes have pending lines.
static bool is_waiting[LIMIT_SANDBOXES];
static size_t waiting[LIMIT_SANDBOXES];
static size_t waiting_count;

static void checkpoint(void)
{
    // A hash chain must never be ahead of the log.
    if (file.pending_size > 0 || file.fd < 0)
        return;
    checkpointed = file.size;
    recovery_checkpoint(&file);
}

static void index_file(void)
{
    log_index->size = 0; // so that a crash here cannot pair a new file with the old one's size
    log_index->inode = file.inode;
    log_index->size = file.size;
}

static void add_pending(uint32_t owner, size_t size)
{
    file.pending_size += size;
    if (!control.temporary)
        line_index_note(&lines, owner, size);
}

static bool write_pending(void)
{
    bool has_lines = lines.pending_count > 0;

    if (has_lines)
        line_index_check(&lines, file.fd);
    if (!log_file_flush(&file)) {
        timer_start(flusher, RETRY);
        return false;
    }
    if (has_lines)
        line_index_commit(&lines, file.fd);
    while (waiting_count > 0) {
        size_t slot = waiting[--waiting_count];
        struct log_entry *entry = &log_index->slots[slot];
        const struct sandbox *sandbox = recovery_sandbox(entry->id);

        if (sandbox)
            log_entry_save(entry, &sandbox->hash_chain);
        entry->in_memory = 0;
        entry->waiting = is_waiting[slot] = false;
    }
    log_index->gateway.in_memory = 0;
    if (!file.truncated)
        index_file();
    own_spool_release();
    return true;
}

// Earlier lines are no longer looked for if the new file is cut short.
static void begin_file(void)
{
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        struct log_entry *entry = log_index_entry(sandbox->id, sandbox->name);

        entry->checked_seq = entry->written.seq;
    }
    index_file();
    checkpoint();
}

static void log_dropped(struct sandbox *sandbox, struct log_entry *entry)
{
    if (entry->dropped > 0)
        event_log_lost(sandbox, LOSS_DISK_FULL, entry->dropped,
                       "too many lines waited in memory while the log could not be written");
    entry->dropped = 0;
}

static void log_losses(void)
{
    if (file.truncated) {
        file.truncated = false;
        recovery_audit();
        checkpointed = UINT64_MAX; // its offset is no longer true
    }
    if (dropped_logged == dropped)
        return;
    dropped_logged = dropped;
    log_dropped(NULL, &log_index->gateway);
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        log_dropped(sandbox, log_index_entry(sandbox->id, sandbox->name));
}

static bool write_out(void)
{
    if (!write_pending())
        return false;
    log_losses();
    if (file.pending_size > 0 && !write_pending())
        return false;
    on_written();
    if (log_file_is_full(&file) && !retention_busy() && !control.stopping) {
        uint64_t former = file.inode;

        checkpoint();
        log_file_rotate(&file);
        if (file.inode != former) {
            begin_file();
            retention_begin(event_log_lost);
        }
    }
    if (file.size < checkpointed ||
        file.size - checkpointed >= size_max(CHECKPOINT_BYTES, sandbox_count() * CHECKPOINT_EACH))
        checkpoint();
    return true;
}

bool event_log_flush(void)
{
    return !file.failing && write_out();
}

static void on_flush(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    write_out();
    // The placeholders of detached sandboxes are needed until their lines are written.
    if (recovering && !file.failing) {
        recovering = false;
        recovery_finish();
    }
}

static void append_recovered(struct record *record)
{
    event_log_append_spooled(recovery_sandbox(record->head.sandbox), record);
}

void event_log_set_listener(line_listener *given)
{
    listener = given;
}

bool event_log_start(void (*written)(void), struct error *error)
{
    on_written = written;
    flusher = evtimer_new(control.base, on_flush, NULL);
    if (!log_index_open(error) || !own_spool_open(error) || !log_file_open(&file, error))
        return false;
    recovering = true;
    recovery_start(&file, event_log_lost);
    own_spool_recover(true, append_recovered);
    return true;
}

void event_log_finish_start(void)
{
    own_spool_recover(false, append_recovered);
    event_log_flush();
    checkpoint();
}

void event_log_stop(void)
{
    if (!write_out()) {
        diagnose("%s/" EVENT_LOG_FILE " cannot be written; the next start writes what is in the "
                 "spools, and logs the rest as lost",
                 control.state);
        return;
    }
    checkpoint();
    if (control.temporary || fdatasync(file.fd) == 0)
        log_index->boot_id[0] = '\0';
    else
        diagnose("cannot sync %s/" EVENT_LOG_FILE ": %s", control.state, strerror(errno));
}

void event_log_reopen(void)
{
    struct error error;

    event_log_flush();
    checkpoint();
    uint64_t former = file.inode;

    if (!log_file_open(&file, &error))
        diagnose("%s", error.text);
    else if (file.inode != former)
        begin_file();
}

void event_log_begin(struct record *record, const char *action)
{
    record_begin(record, EVENT_CONTROL, clock_wall(), VERDICT_DROP, REASON_NONE);
    record_text(record, "control.action", action);
}

static char *make_room(void)
{
    if (file.pending_size >= BATCH_BYTES && !file.failing)
        write_pending();
    if (!file.failing && file.pending_size == 0)
        event_active(flusher, EV_TIMEOUT, 0);
    return log_file_reserve(&file, EVENT_LINE_SIZE + HASH_CHAIN_SEAL_SIZE);
}

static struct log_entry *mark_waiting(const struct sandbox *sandbox)
{
    struct log_entry *entry = log_index_entry(sandbox->id, sandbox->name);
    size_t slot = sandbox_slot(sandbox->id);

    if (!is_waiting[slot])
        waiting[waiting_count++] = slot;
    entry->waiting = is_waiting[slot] = true;
    return entry;
}

static const char *append(struct sandbox *sandbox, struct record *record, bool spooled,
                          size_t *size)
{
    char *line = make_room();
    struct log_entry *entry = sandbox ? mark_waiting(sandbox) : &log_index->gateway;
    struct event_origin origin = {.gateway = gateway_name()};

    if (sandbox)
        origin = (struct event_origin){sandbox->name, sandbox->labels, gateway_name()};
    *size = event_json(record, &origin, line);
    totals_add(&totals, &record->head);
    if (sandbox) {
        *size = hash_chain_seal(&sandbox->hash_chain, sandbox->id, line, *size);
        hash_chain_add(&sandbox->hash_chain, record);
    }
    if (listener)
        listener(origin.sandbox, line, *size);
    // The workers' lines are bounded by their spools. A dropped line leaves a gap in its chain.
    if (record->head.type >= EVENT_ALERT && file.pending_size > LIMIT_UNWRITTEN_BYTES) {
        dropped++;
        entry->dropped++;
        if (sandbox)
            sandbox->hash_chain.losses |= 1U << LOSS_DISK_FULL;
        return line;
    }
    if (!spooled && !own_spool_push(record))
        entry->in_memory++;
    if (sandbox)
        add_pending(line_owner(sandbox->name, strlen(sandbox->name)), *size);
    else
        add_pending(record->head.type == EVENT_CONTROL ? OWNER_GATEWAY : OWNER_NOBODY, *size);
    return line;
}

const char *event_log_append_line(struct sandbox *sandbox, struct record *record, size_t *size)
{
    static const uint8_t no_policy[DIGEST_SIZE];

    if (sandbox)
        record->head.sandbox = sandbox->id;
    if (sandbox && sandbox->loaded && record->head.type == EVENT_CONTROL &&
        memcmp(record->head.policy, no_policy, DIGEST_SIZE) == 0)
        memcpy(record->head.policy, policy_digest(sandbox->loaded->policy), DIGEST_SIZE);
    return append(sandbox, record, false, size);
}

void event_log_append(struct sandbox *sandbox, struct record *record)
{
    size_t size;

    event_log_append_line(sandbox, record, &size);
}

size_t event_log_append_spooled(struct sandbox *sandbox, struct record *record)
{
    size_t size;

    append(sandbox, record, true, &size);
    return size;
}

void event_log_lost(struct sandbox *sandbox, enum loss cause, uint64_t count, const char *detail)
{
    struct record record;

    event_log_begin(&record, "lost");
    record_text(&record, "control.cause", loss_name(cause));
    if (count > 0)
        record_number(&record, "control.count", count);
    record_text(&record, "sallyport.detail", detail);
    lost[cause] += count;
    losses[cause]++;
    event_log_append(sandbox, &record);
}

void event_log_lost_by_all(enum loss cause, const char *detail)
{
    if (sandbox_count() == 0)
        event_log_lost(NULL, cause, 0, detail);
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox->state.life == LIFE_RESTORING || sandbox->hash_chain.seq > 0)
            event_log_lost(sandbox, cause, 0, detail);
    }
}

// A record has two levels of keys and EVE's statistics have three.
void event_log_stats(json_t *stats)
{
    struct record record;
    char *line = make_room();

    record_begin(&record, EVENT_STATS, clock_wall(), VERDICT_DROP, REASON_NONE);
    struct event_origin origin = {.gateway = gateway_name()};
    json_t *event = json_loadb(line, event_json(&record, &origin, line), 0, NULL);

    json_object_set_new(event, "stats", stats);
    size_t size = json_dumpb(event, line, EVENT_LINE_SIZE, JSON_COMPACT | JSON_ENSURE_ASCII);

    json_decref(event);
    if (size == 0 || size >= EVENT_LINE_SIZE || file.failing)
        return;
    line[size++] = '\n';
    if (listener)
        listener(NULL, line, size);
    add_pending(OWNER_NOBODY, size);
}

bool event_log_writable(void)
{
    return !file.failing;
}

const struct totals *event_log_totals(void)
{
    return &totals;
}

uint64_t event_log_records_lost(enum loss cause)
{
    return lost[cause];
}

uint64_t event_log_losses(enum loss cause)
{
    return losses[cause];
}

uint64_t event_log_lines_lost(void)
{
    return dropped;
}
