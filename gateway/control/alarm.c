// SPDX-License-Identifier: BSD-3-Clause
// Alarms. The records are checked already, but their text is a sandbox's.
#include "control/alarm.h"

#include <stdlib.h>

#include "control/journal.h"
#include "control/notify.h"
#include "control/quarantine.h"
#include "control/tally.h"

#define FOLD_TIME (LIMIT_ALERT_FOLD_SECONDS * SECOND)
#define HALTING (1U << ACTION_QUARANTINE | 1U << ACTION_PAUSE | 1U << ACTION_KILL)

// What one occurrence calls for.
struct response {
    uint32_t rules;   // bits, by place in the policy's alarms
    uint32_t actions; // bits, 1 << enum alarm_action
};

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

struct alert {
    struct sandbox *sandbox;
    struct charter *charter; // whose rules these are, or NULL
    struct response response;
    struct record record;
};

static uint64_t severity_of(enum alarm alarm)
{
    if (alarm == ALARM_DENIED)
        return 3;
    return alarm == ALARM_PRIVATE_NETWORK || alarm == ALARM_BUDGET || alarm == ALARM_SCAN ? 2 : 1;
}

static void copy_fields(struct record *to, const struct record *from)
{
    struct cursor at = record_fields(from);
    struct field field;

    while (field_next(&at, &field)) {
        char *key = must_format("%.*s", (int)field.key_size, field.key);
        char *text =
            must_format("%.*s", (int)field.text_size, field.text ? (char *)field.text : "");

        if (field.kind == FIELD_TEXT)
            record_bytes(to, key, field.text, field.text_size);
        else if (field.kind == FIELD_NUMBER)
            record_number(to, key, field.number);
        else if (field.kind == FIELD_FLAG)
            record_flag(to, key, field.number);
        else
            record_item(to, key, text);
        free(text);
        free(key);
    }
}

static struct alert *alert_new(struct sandbox *sandbox, const struct record *cause, uint64_t count,
                               struct response response)
{
    struct alert *alert = must_alloc(sizeof(*alert));
    struct record *record = &alert->record;
    enum alarm alarm = reason_alarm(cause->head.reason);

    alert->sandbox = sandbox;
    alert->charter = sandbox->charter ? charter_hold(sandbox->charter) : NULL;
    alert->response = response;
    record->head = cause->head;
    record->head.type = EVENT_ALERT;
    record->head.count = count;
    record->head.flags &= EVENT_HAS_TUPLE;
    record->head.fields_size = 0;
    record->head.field_count = 0;
    record_text(record, "sallyport.alarm", alarm_name(alarm));
    record_text(record, "alert.signature", reason_meaning(cause->head.reason));
    record_number(record, "alert.signature_id", cause->head.reason);
    record_text(record, "alert.category", alarm_name(alarm));
    record_number(record, "alert.severity", severity_of(alarm));
    record_text(record, "alert.action",
                cause->head.verdict == VERDICT_ALLOW ? "allowed" : "blocked");
    record_number(record, "alert.count", count);
    for (enum alarm_action action = 0; action < ACTION_COUNT; action++) {
        if (response.actions & 1U << action)
            record_item(record, "sallyport.actions", alarm_action_name(action));
    }
    copy_fields(record, cause);
    return alert;
}

static void alert_write(void *context)
{
    struct alert *alert = context;
    size_t size;

    alert->record.head.time = clock_wall();
    const char *line = journal_append_line(alert->sandbox, &alert->record, &size);

    if (alert->response.actions & ~HALTING)
        notify(alert->sandbox, alert->charter, alert->response.rules, line, size);
    charter_release(alert->charter);
    free(alert);
}

static void raise_alert(struct sandbox *sandbox, const struct record *cause,
                        struct response response, struct reply reply)
{
    struct alert *alert = alert_new(sandbox, cause, cause->head.count, response);

    if (response.actions & HALTING) {
        quarantine_begin(sandbox,
                         &(struct halt){.cause = alarm_name(reason_alarm(cause->head.reason)),
                                        .actions = response.actions,
                                        .on_cut = alert_write,
                                        .context = alert},
                         reply);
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
    if (response.actions & HALTING)
        response.actions |= 1U << ACTION_QUARANTINE;
    return response;
}

static void write_repeats(struct sandbox *sandbox, struct fold *fold)
{
    if (fold->count > 0) {
        struct alert *alert = alert_new(sandbox, &fold->last, fold->count, fold->due);

        alert->record.head.flags |= EVENT_FOLDED;
        alert_write(alert);
    }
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
                (response.actions & HALTING && !sandbox->hold);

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
    fold->due.actions |= response.actions & ~HALTING;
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
