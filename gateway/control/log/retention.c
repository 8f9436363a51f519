// SPDX-License-Identifier: BSD-3-Clause
// Chooses the lines that outlive their file. It reads the log, which anyone may have edited.
//
// A first pass measures each run, a plan divides the room, and a second pass copies lines
// unchanged:
//
// - Half goes to attached sandboxes. Each keeps its earliest lines, up to the same number of bytes
//   for each rank.
// - A quarter goes to the essential lines of detached runs with an alarm or a halt, newest first.
// - A quarter goes to small detached runs, whole, newest first.
//
// The first alert for each reason, and the first of each step in a run's life, are essential. No
// flood of the run's own can displace them, and a gap between them shows in `seq`.
#include "control/log/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/events/line_index.h"
#include "base/events/record_json.h"
#include "control/background.h"
#include "control/log/log_file.h"
#include "control/sandboxes/sandbox.h"

#define DRAFT_FILE EVENT_LOG_FILE ".draft"

enum {
    TYPE_WITHIN = 80, // bytes of a line's start
    SMALL_RUN = 16,   // takes at most one part in so many of the room
};

enum rank {
    RANK_ESSENTIAL,
    RANK_ALERT, // and control's other events
    RANK_ALLOW,
    RANK_OTHER,
    RANK_COUNT
};

static const char *const essential_actions[] = {"halt", "attach", "release",
                                                "kill", "lost",   "detach"};

// What one pass has seen of a run.
struct progress {
    uint64_t seq;
    uint64_t bytes[RANK_COUNT];
    bool seen[REASON_NUMBERS + COUNT_OF(essential_actions)];
};

struct run {
    uint64_t id;
    bool attached;
    bool alarmed;
    bool kept;
    uint64_t share; // bytes of each rank but the first
    uint64_t discarded;
    struct progress progress;
};

struct thinning {
    struct log_copies expired;
    unsigned age; // of the newest of them
    uint64_t room;
    uint64_t attached[LIMIT_SANDBOXES];
    void *by_id;
    struct run **runs; // the oldest first
    size_t run_count;
    FILE *draft;
    struct line_index lines; // of the draft
    bool is_vouched_for;     // every expired line is as the gateway wrote it
    loss_fn *report_loss;
    bool has_trace;
    bool done;
    struct error error;
};

static bool busy;

static int compare_ids(const void *left, const void *right)
{
    const struct run *a = left, *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

static struct run *run_of(struct thinning *thinning, uint64_t id)
{
    struct run *const *found = tfind(&(struct run){.id = id}, &thinning->by_id, compare_ids);

    if (found)
        return *found;
    struct run *run = must_alloc(sizeof(*run));

    run->id = id;
    run->attached = thinning->attached[sandbox_slot(id)] == id;
    INVARIANT(tsearch(run, &thinning->by_id, compare_ids));
    thinning->runs = must_grow(thinning->runs, thinning->run_count, sizeof(struct run *));
    thinning->runs[thinning->run_count++] = run;
    return run;
}

static bool has_type(const char *line, size_t size, const char *member)
{
    return memmem(line, size_min(size, TYPE_WITHIN), member, strlen(member));
}

// A quotation mark in a sandbox's text is escaped, so that text cannot match what is looked for.
static enum rank rank_of(struct run *run, const char *line, size_t size)
{
    bool alert = has_type(line, size, "\"event_type\":\"alert\"");

    if (!alert && !has_type(line, size, "\"event_type\":\"control\""))
        return !has_type(line, size, "\"event_type\":\"dns\"") &&
                       strstr(line, "\"verdict\":\"allow\"")
                   ? RANK_ALLOW
                   : RANK_OTHER;
    json_t *event = json_loadb(line, size, 0, NULL);
    const char *action = text_of(json_object_get(event, "control"), "action");
    uint64_t reason = number_of(json_object_get(event, "alert"), "signature_id");
    bool *seen = alert ? &run->progress.seen[reason % REASON_NUMBERS] : NULL;

    for (size_t i = 0; !alert && action && i < COUNT_OF(essential_actions); i++) {
        if (strcmp(action, essential_actions[i]) == 0)
            seen = &run->progress.seen[REASON_NUMBERS + i];
    }
    run->alarmed |= alert || (action && strcmp(action, "halt") == 0);
    json_decref(event);
    if (!seen || *seen)
        return RANK_ALERT;
    *seen = true;
    return RANK_ESSENTIAL;
}

// NULL for a line of no run, and for a repeat, which a crash while thinning may have left.
static struct run *measure(struct thinning *thinning, const char *line, size_t size,
                           enum rank *rank)
{
    uint64_t id = hash_chain_line_id(line, size);
    uint64_t seq = hash_chain_line_seq(line, size);
    struct run *run = id ? run_of(thinning, id) : NULL;

    if (!run || seq <= run->progress.seq)
        return NULL;
    *rank = rank_of(run, line, size);
    run->progress.seq = seq;
    run->progress.bytes[*rank] += size;
    return run;
}

static bool measure_line(void *thinning, const char *line, size_t size)
{
    enum rank rank;

    measure(thinning, line, size, &rank);
    return true;
}

static uint64_t size_with_share(const struct run *run, uint64_t share)
{
    uint64_t size = run->progress.bytes[RANK_ESSENTIAL];

    for (enum rank rank = RANK_ALERT; rank < RANK_COUNT; rank++)
        size += size_min(run->progress.bytes[rank], share);
    return size;
}

static uint64_t share_of_attached(const struct thinning *thinning)
{
    uint64_t share = thinning->room / 2;

    for (; share > 0; share = share * 3 / 4) {
        uint64_t sum = 0;

        for (size_t i = 0; i < thinning->run_count; i++)
            sum += thinning->runs[i]->attached ? size_with_share(thinning->runs[i], share) : 0;
        if (sum <= thinning->room / 2)
            break;
    }
    return share;
}

static bool take_room(uint64_t *room, uint64_t size)
{
    bool fits = size <= *room;

    *room -= fits ? size : 0;
    return fits;
}

static void divide_room(struct thinning *thinning)
{
    uint64_t share = share_of_attached(thinning);
    uint64_t for_alarms = thinning->room / 4;
    uint64_t for_small = thinning->room / 4;

    for (size_t i = thinning->run_count; i-- > 0;) {
        struct run *run = thinning->runs[i];
        uint64_t whole = size_with_share(run, UINT64_MAX);

        if (run->attached) {
            run->kept = true;
            run->share = share;
        } else if (whole <= thinning->room / SMALL_RUN && take_room(&for_small, whole)) {
            run->kept = true;
            run->share = UINT64_MAX;
        } else {
            run->kept = run->alarmed && take_room(&for_alarms, size_with_share(run, 0));
        }
        run->progress = (struct progress){0};
    }
}

// Readers do not see what the index gives to another, so it must be a sound event of that sandbox.
static uint32_t owner_of(const struct thinning *thinning, const char *line, size_t size)
{
    static const char key[] = "\"sallyport\":{\"v\":1,\"sandbox\":\"";
    const char *found = strstr(line, key);
    const char *name = found ? found + strlen(key) : "";
    size_t length = strcspn(name, "\"");
    uint32_t owner = found ? line_owner(name, length) : OWNER_GATEWAY;

    if (thinning->is_vouched_for)
        return owner;
    json_t *event = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
    const json_t *own = json_object_get(event, "sallyport");
    const char *stated = text_of(own, "sandbox");
    bool is_sound = text_of(event, "event_type") && number_of(own, "v") == EVENT_FORMAT_VERSION &&
                    size < EVENT_LINE_SIZE &&
                    (!found || (stated && line_owner(stated, strlen(stated)) == owner &&
                                number_of(own, "seq") > 0));

    json_decref(event);
    return is_sound ? owner : OWNER_UNKNOWN;
}

static bool copy_line(void *context, const char *line, size_t size)
{
    struct thinning *thinning = context;
    enum rank rank = RANK_OTHER;
    struct run *run = measure(thinning, line, size, &rank);

    // One of the gateway's own `lost` events stays, as the last trace of runs that are gone.
    bool trace = !run && !thinning->has_trace && hash_chain_line_id(line, size) == 0 &&
                 strstr(line, "\"control\":{\"action\":\"lost\"");

    thinning->has_trace |= trace;
    if (trace ||
        (run && run->kept && (rank == RANK_ESSENTIAL || run->progress.bytes[rank] <= run->share))) {
        line_index_note(&thinning->lines, owner_of(thinning, line, size), size);
        return fwrite(line, 1, size, thinning->draft) == size;
    }
    if (run)
        run->discarded++;
    return true;
}

static void thin(void *context)
{
    struct thinning *thinning = context;
    struct error *error = &thinning->error;

    if (!log_copies_read(&thinning->expired, measure_line, thinning, error))
        return;
    divide_room(thinning);
    thinning->is_vouched_for = true;
    for (size_t i = 0; i < thinning->expired.count; i++)
        thinning->is_vouched_for &= line_index_vouches_for(fileno(thinning->expired.files[i].file));
    if (!log_copies_read(&thinning->expired, copy_line, thinning, error))
        return;
    thinning->done = (!ferror(thinning->draft) && fflush(thinning->draft) == 0 &&
                      fdatasync(fileno(thinning->draft)) == 0) ||
                     fail_errno(error, "cannot write " DRAFT_FILE);
    if (thinning->done)
        line_index_commit(&thinning->lines, fileno(thinning->draft));
}

// The files stay open meanwhile, so that freeing their blocks does not hold up the loop.
static bool replace_expired(struct thinning *thinning)
{
    char path[LOG_PATH_SIZE];

    if (rename(DRAFT_FILE, log_file_path(EVENT_LOG_FILE, thinning->age, path)) != 0)
        return fail_errno(&thinning->error, "cannot rename " DRAFT_FILE);
    for (unsigned older = (unsigned)thinning->expired.count; older > 0; older--) {
        if (unlink(log_file_path(EVENT_LOG_FILE, thinning->age + older, path)) && errno != ENOENT)
            diagnose("cannot remove %s/%s: %s", control.state, path, strerror(errno));
    }
    return true;
}

static void log_discards(const struct thinning *thinning)
{
    uint64_t of_detached = 0;

    for (size_t i = 0; i < thinning->run_count; i++) {
        const struct run *run = thinning->runs[i];
        struct sandbox *sandbox = sandbox_by_id(run->id);

        if (!sandbox)
            of_detached += run->discarded;
        else if (run->discarded > 0)
            thinning->report_loss(
                sandbox, LOSS_ROTATION, run->discarded,
                "some of its lines were older than log.keep, and have been discarded");
    }
    if (of_detached > 0)
        thinning->report_loss(
            NULL, LOSS_ROTATION, of_detached,
            "lines of detached sandboxes were older than log.keep, and have been discarded");
}

static void thinning_free(void *context)
{
    struct thinning *thinning = context;

    log_copies_close(&thinning->expired);
    if (thinning->draft)
        fclose(thinning->draft);
    line_index_close(&thinning->lines);
    tdestroy(thinning->by_id, free);
    free(thinning->runs);
    free(thinning);
}

static void give_up(const struct error *error)
{
    diagnose("the expired files stay in %s until the next rotation: %s", control.state,
             error->text);
    unlink(DRAFT_FILE);
}

static void on_thinned(void *context)
{
    struct thinning *thinning = context;

    busy = false;
    if (thinning->done && replace_expired(thinning))
        log_discards(thinning);
    else
        give_up(&thinning->error);
    background_run(thinning_free, NULL, thinning);
}

static FILE *open_draft(struct error *error)
{
    int fd = open(DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0640);
    bool shared = fd >= 0 && (!control.config->has_group || !fchown(fd, -1, control.config->group));
    FILE *draft = shared ? fdopen(fd, "w") : NULL;

    if (!draft) {
        fail_errno(error, "cannot make " DRAFT_FILE);
        give_up(error);
        fd_close(&fd);
    }
    return draft;
}

void retention_begin(loss_fn *report)
{
    struct thinning *thinning = must_alloc(sizeof(*thinning));
    struct error error;

    thinning->report_loss = report;
    thinning->lines = (struct line_index)LINE_INDEX_NONE;
    thinning->age = (unsigned)number_of(control.config->log, "keep") + 1;
    thinning->room = number_of(control.config->log, "max_megabytes") << 20;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        thinning->attached[sandbox_slot(sandbox->id)] = sandbox->id;
    if (!log_copies_open(&thinning->expired, EVENT_LOG_FILE, thinning->age, &error))
        diagnose("%s", error.text);
    thinning->draft = thinning->expired.count > 0 ? open_draft(&error) : NULL;
    busy = thinning->draft != NULL;
    if (busy)
        background_run(thin, on_thinned, thinning);
    else
        thinning_free(thinning);
}

bool retention_busy(void)
{
    return busy;
}
