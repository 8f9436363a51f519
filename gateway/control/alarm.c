// SPDX-License-Identifier: BSD-3-Clause
// Decides what each alarm calls for, and folds its repeats. The records are checked already, but
// their text is a sandbox's.
#include "control/alarm.h"

#include <stdlib.h>

#include "control/alert.h"
#include "control/journal.h"
#include "control/quarantine.h"
#include "control/tally.h"

#define FOLD_TIME (LIMIT_ALERT_FOLD_SECONDS * SECOND)

// The repeats of one reason since its last alert.
struct fold {
    struct fold *next;
    uint64_t until;
    uint32_t rules_done; // those that have acted in this period
    struct response due; // for the repeats
    uint64_t count;
    struct record last;
};

struct alarms {
    struct fold *folds;
    struct tally tallies[LIMIT_POLICY_ALARMS];
};

static void raise_alert(struct sandbox *sandbox, const struct record *cause,
                        struct response response, struct reply reply)
{
    struct alert *alert = alert_new(sandbox, cause, cause->head.count, false, response);

    if (response.actions & HALTING_ACTIONS) {
        quarantine_begin(sandbox,
                         &(struct halt){.cause = alarm_name(reason_alarm(cause->head.reason)),
                                        .actions = response.actions,
                                        .on_cut = alert_write,
                                        .context = alert},
                         reply);
        alert_keep(alert);
        return;
    }
    alert_write(alert);
    if (reply.send)
        reply_send(reply, 200, sandbox_describe(sandbox));
}

static struct response respond(struct sandbox *sandbox, uint32_t raised,
                               const struct event_head *head)
{
    struct response response = {0};
    size_t count = 0;
    const struct alarm_rule *rules =
        sandbox->charter ? policy_alarms(sandbox->charter->policy, &count) : NULL;

    if (!sandbox->alarms) {
        sandbox->alarms = must_alloc(sizeof(*sandbox->alarms));
    }
    for (size_t i = 0; i < count; i++) {
        if (rules[i].on & raised &&
            tally_add(&sandbox->alarms->tallies[i], head->count, clock_steady(),
                      rules[i].window * SECOND, rules[i].count)) {
            response.rules |= 1U << i;
            response.actions |= rules[i].actions;
        }
    }
    if (raised & sandbox->former_cutting &&
        memcmp(head->policy, sandbox->former_digest, DIGEST_SIZE) == 0)
        response.actions |= 1U << ACTION_QUARANTINE;
    if (response.actions & HALTING_ACTIONS)
        response.actions |= 1U << ACTION_QUARANTINE;
    return response;
}

static void write_repeats(struct sandbox *sandbox, struct fold *fold)
{
    if (fold->count > 0)
        alert_write(alert_new(sandbox, &fold->last, fold->count, true, fold->due));
    fold->count = 0;
    fold->due = (struct response){0};
}

static void consider(struct sandbox *sandbox, const struct record *record)
{
    uint32_t raised = reason_alarms(record->head.reason, record->head.verdict);

    if (raised == 0 || record->head.flags & EVENT_FOLLOW_UP)
        return;
    struct response response = respond(sandbox, raised, &record->head);
    struct fold *fold = sandbox->alarms->folds;

    while (fold && fold->last.head.reason != record->head.reason)
        fold = fold->next;
    bool news = !fold || response.rules & ~fold->rules_done ||
                (response.actions & HALTING_ACTIONS && !sandbox->hold);

    if (!fold) {
        fold = must_alloc(sizeof(*fold));
        fold->next = sandbox->alarms->folds;
        fold->until = clock_steady() + FOLD_TIME;
        sandbox->alarms->folds = fold;
    }
    memcpy(&fold->last, record, record_size(record));
    if (news) {
        fold->rules_done |= response.rules;
        raise_alert(sandbox, record, response, (struct reply){0});
        return;
    }
    fold->count += record->head.count;
    fold->due.rules |= response.rules;
    fold->due.actions |= response.actions & ~HALTING_ACTIONS;
}

static void log_scan(struct sandbox *sandbox, struct record *scan)
{
    journal_append(sandbox, scan);
    consider(sandbox, scan);
}

void alarms_see(struct sandbox *sandbox, const struct record *record)
{
    struct record scan;

    consider(sandbox, record);
    if (sweep_see(&sandbox->sweep, record, &scan))
        log_scan(sandbox, &scan);
}

void alarms_end_sweep(struct sandbox *sandbox, uint64_t now)
{
    struct record scan;

    if (sandbox->sweep.burst && sweep_finish(&sandbox->sweep, now, &scan))
        log_scan(sandbox, &scan);
}

void alarms_post(struct sandbox *sandbox, enum reason reason, const char *message,
                 const char *source, const struct caller *caller, struct reply reply)
{
    struct record record;

    record_begin(&record, EVENT_ALERT, clock_wall(), VERDICT_DROP, reason);
    memcpy(record.head.policy, policy_digest(sandbox->charter->policy), DIGEST_SIZE);
    if (caller)
        record_number(&record, "sallyport.uid", caller->uid);
    record_text(&record, "sallyport.source", source);
    record_text(&record, "sallyport.detail", message);
    struct response response = respond(sandbox, 1U << reason_alarm(reason), &record.head);

    if (reason_alarm(reason) == ALARM_SYSCALL)
        response.actions |= 1U << ACTION_QUARANTINE | (sandbox->pidfd >= 0) << ACTION_KILL;
    raise_alert(sandbox, &record, response, reply);
}

// A fold that had repeats stays open, so a flood gives one alert in each period.
static void close_folds(struct sandbox *sandbox, uint64_t now)
{
    for (struct fold **at = &sandbox->alarms->folds; *at;) {
        struct fold *fold = *at;
        bool busy = fold->count > 0 && now != UINT64_MAX;

        if (now >= fold->until)
            write_repeats(sandbox, fold);
        if (now >= fold->until && busy)
            fold->until = now + FOLD_TIME;
        if (now < fold->until) {
            at = &fold->next;
        } else {
            *at = fold->next;
            free(fold);
        }
    }
}

void alarms_tick(void)
{
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        alarms_end_sweep(sandbox, clock_wall());
        if (sandbox->alarms)
            close_folds(sandbox, clock_steady());
    }
}

void alarms_forget(struct sandbox *sandbox)
{
    if (!sandbox->alarms)
        return;
    close_folds(sandbox, UINT64_MAX);
    for (size_t i = 0; i < LIMIT_POLICY_ALARMS; i++)
        tally_clear(&sandbox->alarms->tallies[i]);
    free(sandbox->alarms);
    sandbox->alarms = NULL;
}
