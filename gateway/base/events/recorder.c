// SPDX-License-Identifier: BSD-3-Clause
// Decides which of a sandbox's events are written and which are counted.
//
// While the spool is under half full, allows and their follow-ups are free and all else needs one
// of the sandbox's tokens. Past half, everything needs a token. The last quarter is kept for
// allows, for the first event of each alarming reason, and for counts.
#include "base/events/recorder.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/name.h"
#include "base/rate.h"
#include "base/text.h"

enum {
    BURST_SECONDS = 5
};

struct fold {
    uint64_t counts[VERDICT_COUNT][2]; // by whether it is a follow-up
    uint8_t types[VERDICT_COUNT][2];
    bool told; // one was written over the rate since the last flush
};

// The counts of a rule that an alarm names. A flood by other rules must not hide whose they are.
struct rule_fold {
    struct rule_fold *next;
    char *rule;
    enum reason reason;
    struct fold fold;
};

struct recorder {
    struct spool *spool;
    record_sink *take;
    void *context;
    uint64_t sandbox;
    uint8_t policy[DIGEST_SIZE];
    char server[RULE_NAME_SIZE];
    struct rate rate;
    struct fold *folds; // by reason; made at the first need
    uint64_t folded[REASON_NUMBERS / 64];
    struct rule_fold *rule_folds; // at most LIMIT_WATCHED_RULES for each reason
    bool cut_untold;
    bool pending;
    bool freed; // it lives on only until its counts are written
    LIST_ENTRY(recorder) link;
};

static _Thread_local struct {
    LIST_HEAD(, recorder) pending;
    void (*wake)(void *context);
    void *context;
} thread;

static bool recorder_flush(struct recorder *recorder, uint64_t time);

struct recorder *recorder_new(struct spool *spool, uint64_t sandbox, uint32_t events_per_second)
{
    struct recorder *recorder = must_alloc(sizeof(*recorder));

    recorder->spool = spool;
    recorder->sandbox = sandbox;
    recorder->rate.per_second = events_per_second;
    recorder->rate.burst = (uint64_t)events_per_second * BURST_SECONDS;
    return recorder;
}

struct recorder *recorder_new_direct(record_sink *take, void *context, uint64_t sandbox)
{
    struct recorder *recorder = recorder_new(NULL, sandbox, 0);

    recorder->take = take;
    recorder->context = context;
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    if (!recorder_flush(recorder, clock_wall())) {
        recorder->freed = true;
        return;
    }
    free(recorder->folds);
    free(recorder);
}

void recorder_set_policy(struct recorder *recorder, const uint8_t digest[DIGEST_SIZE])
{
    recorder_flush(recorder, clock_wall());
    memcpy(recorder->policy, digest, DIGEST_SIZE);
}

void recorder_set_server(struct recorder *recorder, const char *name)
{
    text_copy(recorder->server, sizeof(recorder->server), name);
}

static void mark_pending(struct recorder *recorder)
{
    if (recorder->pending)
        return;
    bool first = LIST_EMPTY(&thread.pending);

    recorder->pending = true;
    LIST_INSERT_HEAD(&thread.pending, recorder, link);
    if (first && thread.wake)
        thread.wake(thread.context);
}

static struct fold *fold_of_rule(struct recorder *recorder, enum reason reason, const char *rule)
{
    struct rule_fold *at = recorder->rule_folds;

    while (at && (at->reason != reason || strcmp(at->rule, rule) != 0))
        at = at->next;
    if (!at) {
        at = must_alloc(sizeof(*at));
        *at = (struct rule_fold){
            .next = recorder->rule_folds, .rule = must_strdup(rule), .reason = reason};
        recorder->rule_folds = at;
    }
    return &at->fold;
}

static struct fold *fold_of(struct recorder *recorder, enum reason reason, const char *watched_rule)
{
    mark_pending(recorder);
    if (watched_rule)
        return fold_of_rule(recorder, reason, watched_rule);
    if (!recorder->folds)
        recorder->folds = must_alloc(REASON_NUMBERS * sizeof(struct fold));
    recorder->folded[reason / 64] |= UINT64_C(1) << reason % 64;
    return &recorder->folds[reason];
}

static void fold_add(struct fold *fold, uint8_t type, uint8_t verdict, bool follow_up,
                     uint64_t count)
{
    fold->counts[verdict][follow_up] += count;
    fold->types[verdict][follow_up] = type;
}

static bool is_alarming(enum reason reason, bool follow_up)
{
    return !follow_up && reason_alarm(reason) != ALARM_NONE;
}

static void stamp(const struct recorder *recorder, struct record *record)
{
    record->head.sandbox = recorder->sandbox;
    memcpy(record->head.policy, recorder->policy, DIGEST_SIZE);
}

static bool push(struct recorder *recorder, struct record *record)
{
    bool alarming = is_alarming(record->head.reason, record->head.flags & EVENT_FOLLOW_UP);

    stamp(recorder, record);
    record_text(record, "sallyport.server", recorder->server);
    if (alarming && recorder->cut_untold)
        record->head.flags |= EVENT_CUT;
    if (recorder->take)
        recorder->take(recorder->context, record);
    else if (!spool_push(recorder->spool, record, alarming))
        return false;
    recorder->cut_untold &= !alarming;
    return true;
}

void recorder_mark_cut(struct recorder *recorder)
{
    recorder->cut_untold = true;
}

static unsigned quarters_full(const struct recorder *recorder)
{
    return recorder->spool ? ring_quarters(spool_ring(recorder->spool)) : 0;
}

bool recorder_admit(struct recorder *recorder, enum event_type type, enum verdict verdict,
                    enum reason reason, const char *watched_rule, bool follow_up, uint64_t time)
{
    // The end of an allowed flow is as frequent as its start, which was not limited.
    if (verdict == VERDICT_ALLOW && follow_up && quarters_full(recorder) < 2)
        return true;
    if (rate_take(&recorder->rate, time) && quarters_full(recorder) < 3)
        return true;

    struct fold *fold = fold_of(recorder, reason, watched_rule);
    if ((!fold->told || recorder->cut_untold) && is_alarming(reason, follow_up)) {
        fold->told = true;
        return true;
    }
    fold_add(fold, (uint8_t)type, (uint8_t)verdict, follow_up, 1);
    return false;
}

bool recorder_count_if_over_rate(struct recorder *recorder, enum event_type type,
                                 enum verdict verdict, enum reason reason, uint64_t time)
{
    struct fold *fold = recorder->folds ? &recorder->folds[reason] : NULL;

    // With a count there, the recorder is pending, and an alarming reason has had its first event.
    if (!fold || fold->counts[verdict][false] == 0 || fold->types[verdict][false] != type ||
        recorder->cut_untold || rate_take_many(&recorder->rate, time, 0))
        return false;
    fold->counts[verdict][false]++;
    return true;
}

// NULL, or a copy to free.
static char *watched_rule_of(const struct record *record)
{
    struct field name;

    if (!(record->head.flags & EVENT_WATCHED) || !record_find(record, "sallyport.rule", &name))
        return NULL;
    return must_format("%.*s", (int)name.text_size, (const char *)name.text);
}

void recorder_write(struct recorder *recorder, struct record *record)
{
    const struct event_head *head = &record->head;

    if (push(recorder, record))
        return;
    char *rule = watched_rule_of(record);

    fold_add(fold_of(recorder, head->reason, rule), head->type, head->verdict,
             head->flags & EVENT_FOLLOW_UP, head->count);
    free(rule);
}

void recorder_note(struct recorder *recorder, struct record *record)
{
    const struct event_head *head = &record->head;
    char *rule = watched_rule_of(record);

    if (head->count > 1 || recorder_admit(recorder, head->type, head->verdict, head->reason, rule,
                                          head->flags & EVENT_FOLLOW_UP, head->time))
        recorder_write(recorder, record);
    free(rule);
}

static bool has_share(struct recorder *recorder, uint64_t time)
{
    return quarters_full(recorder) < 2 || rate_take(&recorder->rate, time);
}

bool recorder_allow(struct recorder *recorder, struct record *record)
{
    return has_share(recorder, record->head.time) && push(recorder, record);
}

int recorder_hold(struct recorder *recorder, struct record *record)
{
    if (recorder->take)
        return 0;
    // While finished records wait in slots, the log is not keeping up.
    if (!has_share(recorder, record->head.time) || !spool_retry(recorder->spool))
        return -1;
    stamp(recorder, record);
    return spool_hold(recorder->spool, record);
}

void recorder_finish(struct recorder *recorder, int hold, struct record *record)
{
    if (recorder->take) {
        push(recorder, record);
        return;
    }
    stamp(recorder, record);
    spool_finish(recorder->spool, hold, record);
    if (!spool_retry(recorder->spool))
        mark_pending(recorder);
}

static bool flush_fold(struct recorder *recorder, struct fold *fold, enum reason reason,
                       const char *watched_rule, uint64_t time)
{
    for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        for (size_t follow_up = 0; follow_up < 2; follow_up++) {
            struct record record;

            if (fold->counts[verdict][follow_up] == 0)
                continue;
            record_begin(&record, fold->types[verdict][follow_up], time, (enum verdict)verdict,
                         reason);
            record.head.count = fold->counts[verdict][follow_up];
            record.head.flags = EVENT_FOLDED | (follow_up ? EVENT_FOLLOW_UP : 0);
            record_text(&record, "sallyport.rule", watched_rule);
            if (!push(recorder, &record))
                return false;
            fold->counts[verdict][follow_up] = 0;
        }
    }
    fold->told = false;
    return true;
}

// Writes the counts as folded events, and returns whether none is left.
static bool recorder_flush(struct recorder *recorder, uint64_t time)
{
    if (!recorder->pending)
        return true;
    for (struct rule_fold *at; (at = recorder->rule_folds);) {
        if (!flush_fold(recorder, &at->fold, at->reason, at->rule, time))
            return false;
        recorder->rule_folds = at->next;
        free(at->rule);
        free(at);
    }
    for (size_t reason = 0; reason < REASON_NUMBERS; reason++) {
        uint64_t bit = UINT64_C(1) << reason % 64;

        if ((recorder->folded[reason / 64] & bit) &&
            !flush_fold(recorder, &recorder->folds[reason], reason, NULL, time))
            return false;
        recorder->folded[reason / 64] &= ~bit;
    }
    if (recorder->spool && !spool_retry(recorder->spool))
        return false;
    recorder->pending = false;
    LIST_REMOVE(recorder, link);
    return true;
}

bool recorders_flush(uint64_t time)
{
    struct recorder *next;

    for (struct recorder *recorder = LIST_FIRST(&thread.pending); recorder; recorder = next) {
        next = LIST_NEXT(recorder, link);
        if (recorder_flush(recorder, time) && recorder->freed)
            recorder_free(recorder);
    }
    return !recorders_pending();
}

bool recorders_pending(void)
{
    return !LIST_EMPTY(&thread.pending);
}

void recorders_on_pending(void (*wake)(void *context), void *context)
{
    thread.wake = wake;
    thread.context = context;
}
