// SPDX-License-Identifier: BSD-3-Clause
// Compares the log, which anyone may have edited, with the checkpoint and the index.
//
// A hash chain comes from the checkpoint and the lines after it, unless the index has a later one.
// A chain thus goes on from the last line that was written, whether or not that line is still
// there.
#include "control/log/recovery.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "control/background.h"
#include "control/log/index.h"
#include "control/state_file.h"

#define CHECKPOINT_FILE "ledgers.json"

struct line_counts {
    uint64_t last_seq[LIMIT_SANDBOXES];
    uint64_t lines[LIMIT_SANDBOXES];
};

static struct sandbox *placeholders[LIMIT_SANDBOXES];
static bool unclean_end;
static loss_fn *report_loss;

bool recovery_was_unclean(void)
{
    return unclean_end;
}

struct sandbox *recovery_sandbox(uint64_t id)
{
    struct sandbox *placeholder = placeholders[sandbox_slot(id)];

    return placeholder && placeholder->id == id ? placeholder : sandbox_by_id(id);
}

void recovery_finish(void)
{
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++) {
        free(placeholders[slot]);
        placeholders[slot] = NULL;
    }
}

void recovery_checkpoint(const struct log_file *file)
{
    struct error error;

    if (control.temporary)
        return;
    json_t *hash_chains = json_object();

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        json_t *entry = hash_chain_to_json(&sandbox->hash_chain);

        json_set_number(entry, "id", sandbox->id);
        json_object_set_new(hash_chains, sandbox->name, entry);
    }
    if (!state_save(CHECKPOINT_FILE,
                    json_pack("{sIsIso}", "inode", (json_int_t)file->inode, "offset",
                              (json_int_t)file->size, "ledgers", hash_chains),
                    &error))
        diagnose("%s", error.text);
}

static void read_log(log_line_fn *visit, void *context)
{
    struct log_copies copies;
    struct error error;

    if (!log_copies_open(&copies, EVENT_LOG_FILE, 0, &error) ||
        !log_copies_read(&copies, visit, context, &error))
        diagnose("%s", error.text);
    log_copies_close(&copies);
}

static bool count_line(void *context, const char *line, size_t size)
{
    struct line_counts *line_counts = context;
    const struct log_entry *entry = log_index_find(hash_chain_line_id(line, size));
    uint64_t seq = hash_chain_line_seq(line, size);
    size_t slot = entry ? sandbox_slot(entry->id) : 0;

    if (entry && seq > entry->checked_seq && seq > line_counts->last_seq[slot]) {
        line_counts->last_seq[slot] = seq;
        line_counts->lines[slot]++;
    }
    return true;
}

// With `certain`, the file is known to have lost something, if only lines of detached sandboxes.
static void audit(bool certain)
{
    static const char detail[] = EVENT_LOG_FILE " was emptied, cut short or deleted";
    struct line_counts *line_counts = must_alloc(sizeof(*line_counts));

    read_log(count_line, line_counts);
    if (certain)
        report_loss(NULL, LOSS_TRUNCATED, 0, detail);
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        struct log_entry *entry = log_index_entry(sandbox->id, sandbox->name);
        uint64_t found = entry->checked_seq + line_counts->lines[sandbox_slot(sandbox->id)];

        entry->checked_seq = sandbox->hash_chain.seq;
        if (found < sandbox->hash_chain.seq)
            report_loss(sandbox, LOSS_TRUNCATED, sandbox->hash_chain.seq - found, detail);
    }
    free(line_counts);
}

void recovery_audit(void)
{
    audit(true);
}

static void replay_from(const char *path, uint64_t offset)
{
    FILE *stream = fopen(path, "re");
    struct error ignored;
    char *line = NULL;
    size_t room = 0;

    if (!stream)
        return;
    fseeko(stream, (off_t)offset, SEEK_SET);
    for (ssize_t size; (size = getline(&line, &room, stream)) > 0;) {
        struct sandbox *sandbox = recovery_sandbox(hash_chain_line_id(line, (size_t)size));

        if (sandbox)
            hash_chain_replay(&sandbox->hash_chain, line, (size_t)size, &ignored);
    }
    free(line);
    fclose(stream);
}

static void replay_since_checkpoint(const json_t *saved, const struct log_file *file)
{
    uint64_t inode = number_of(saved, "inode"), offset = number_of(saved, "offset");
    char rotated[LOG_PATH_SIZE];
    struct stat status;

    // If a rotation could not open the new file, the last lines went to the one that it renamed.
    if (stat(log_file_path(file->name, 1, rotated), &status) == 0 && status.st_ino == inode)
        replay_from(rotated, offset);
    replay_from(file->name, inode == file->inode && offset <= file->size ? offset : 0);
}

static bool find_halt(void *context, const char *line, size_t size)
{
    struct sandbox *sandbox = sandbox_by_id(hash_chain_line_id(line, size));

    (void)context;
    if (sandbox && (strstr(line, "\"control\":{\"action\":\"halt\"") ||
                    strstr(line, "\"control\":{\"action\":\"release\"")))
        sandbox->hash_chain.halted = true;
    return true;
}

static void restore_hash_chains(const json_t *saved, const struct log_file *file)
{
    bool knows_halts = true;

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        json_t *entry = json_object_get(json_object_get(saved, "ledgers"), sandbox->name);

        if (number_of(entry, "id") == sandbox->id) {
            hash_chain_from_json(&sandbox->hash_chain, entry);
            knows_halts &= json_object_get(entry, "halted") != NULL;
        }
    }
    for (size_t slot = 0; slot < log_index->slots_used && slot < LIMIT_SANDBOXES; slot++) {
        struct log_entry *entry = &log_index->slots[slot];

        if (!entry->waiting || sandbox_by_id(entry->id))
            continue;
        entry->name[sizeof(entry->name) - 1] = '\0';
        placeholders[slot] = must_alloc(sizeof(struct sandbox));
        placeholders[slot]->id = entry->id;
        placeholders[slot]->name = entry->name;
        log_entry_load(entry, &placeholders[slot]->hash_chain);
    }
    replay_since_checkpoint(saved, file);
    // The first release's checkpoints do not say who has been halted.
    if (!knows_halts)
        read_log(find_halt, NULL);
}

// Whether the file that was last written still has its size, perhaps after a rotation.
static bool is_whole(const struct log_file *file, uint64_t inode, uint64_t size)
{
    char path[LOG_PATH_SIZE];
    struct stat status;

    return file->size >= size || (stat(log_file_path(file->name, 1, path), &status) == 0 &&
                                  status.st_ino == inode && (uint64_t)status.st_size >= size);
}

static void find_missing_lines(const json_t *saved, const struct log_file *file)
{
    uint64_t inode = log_index->inode ? log_index->inode : number_of(saved, "inode");
    uint64_t size = log_index->inode ? log_index->size : number_of(saved, "offset");
    bool whole = is_whole(file, inode, size);
    bool needs_audit = !whole || (inode && inode != file->inode);

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        uint64_t replayed = sandbox->hash_chain.seq;
        struct log_entry *entry = log_index_entry(sandbox->id, sandbox->name);

        log_entry_load(entry, &sandbox->hash_chain);
        log_entry_save(entry, &sandbox->hash_chain);
        needs_audit |= sandbox->hash_chain.seq > replayed;
    }
    if (!whole)
        diagnose("%s/" EVENT_LOG_FILE " is shorter than it was left; lines are missing",
                 control.state);
    if (needs_audit)
        audit(!whole);
    // That is how an emptied log shows when there is no index, and no checkpoint since the attach.
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        struct log_entry *entry = log_index_entry(sandbox->id, sandbox->name);

        if (sandbox->hash_chain.seq > 0 || entry->waiting)
            continue;
        // The first number is left out, or the chain would begin again and look whole.
        entry->checked_seq = sandbox->hash_chain.seq = 1;
        report_loss(sandbox, LOSS_TRUNCATED, 0, "not even its attach event is in the log");
    }
}

static void log_unwritten(struct sandbox *sandbox, struct log_entry *entry)
{
    uint64_t count = entry->in_memory + entry->dropped;

    entry->in_memory = entry->dropped = 0;
    if (count > 0)
        report_loss(sandbox, LOSS_DISK_FULL, count,
                    "the gateway ended while the log could not be written");
}

static void find_unwritten_lines(void)
{
    log_unwritten(NULL, &log_index->gateway);
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        log_unwritten(sandbox, log_index_entry(sandbox->id, sandbox->name));
    for (size_t slot = 0; slot < LIMIT_SANDBOXES; slot++) {
        if (!placeholders[slot])
            continue;
        log_unwritten(placeholders[slot], &log_index->slots[slot]);
        report_loss(placeholders[slot], LOSS_DISK_FULL, 0,
                    "it was detached while the log could not be written; its last lines are "
                    "written anew, so its receipt does not match them");
    }
}

// The kernel writes the log and the index back when it likes, so neither tells what was lost.
static void check_boot(void)
{
    const char *now = control_boot_id();

    unclean_end = log_index->boot_id[0] != '\0';
    if (unclean_end && strncmp(log_index->boot_id, now, strlen(now)) != 0) {
        struct sandbox *sandbox = sandbox_next(NULL);

        // With no sandbox, the loss is the gateway's own.
        do
            report_loss(sandbox, LOSS_POWER_CUT, 0,
                        "the machine went down before the log was synced");
        while ((sandbox = sandbox_next(sandbox)));
    }
    snprintf(log_index->boot_id, sizeof(log_index->boot_id), *now ? "%s\n" : "%s", now);
    background_sync(LOG_INDEX_FILE);
}

void recovery_start(const struct log_file *file, loss_fn *report)
{
    struct error error;

    report_loss = report;
    if (control.temporary)
        return;
    json_t *saved = state_load(CHECKPOINT_FILE, &error);

    if (!saved && errno != ENOENT)
        diagnose("%s", error.text);
    restore_hash_chains(saved, file);
    find_missing_lines(saved, file);
    find_unwritten_lines();
    check_boot();
    json_decref(saved);
}
