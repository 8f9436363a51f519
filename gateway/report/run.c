// SPDX-License-Identifier: BSD-3-Clause
// Follows the lines of one run. Anyone may have edited them.
#include "report/run.h"

#include <inttypes.h>
#include <stdlib.h>

struct run *run_new(const char *gateway, const char *name, uint64_t sandbox_id)
{
    struct run *run = must_alloc(sizeof(*run));

    run->gateway = must_strdup(gateway);
    run->name = must_strdup(name);
    run->sandbox_id = sandbox_id;
    run->about = json_object();
    return run;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    for (size_t i = 0; i < LIST_COUNT; i++)
        json_decref(run->lists[i]);
    json_decref(run->about);
    json_decref(run->halt);
    json_decref(run->last_halting_alarm);
    free(run->continuity.loss_cause);
    free(run->gateway);
    free(run->name);
    free(run);
}

bool run_is_over_at(const struct run *run, const struct entry *entry)
{
    uint64_t seq = entry_number(entry, "sallyport", "seq");

    return !*entry->gateway &&
           (entry_is_action(entry, "attach") ||
            (run->continuity.detached && seq > 0 && seq <= run->continuity.seq));
}

static void note_loss(struct run *run, const struct entry *entry)
{
    struct continuity *seen = &run->continuity;

    seen->lost = size_min(seen->lost + entry_number(entry, "control", "count"), INT64_MAX);
    if (!seen->loss_cause)
        seen->loss_cause = must_strdup(entry_text(entry, "control", "cause"));
}

void run_follow(struct run *run, const struct entry *entry, uint64_t unreadable)
{
    struct continuity *seen = &run->continuity;
    uint64_t seq = entry_number(entry, "sallyport", "seq");

    if (seq > 0) {
        if (seen->seq == 0)
            seen->lacks_start = !entry_is_action(entry, "attach");
        if (seq > seen->seq) {
            seen->skipped += seq - seen->seq - 1;
            seen->seq = seq;
        } else {
            seen->disordered = true;
        }
    }
    if (entry_is_action(entry, "lost"))
        note_loss(run, entry);
    seen->detached |= entry_is_action(entry, "detach");
    seen->lacks_end = false;
    seen->unreadable = unreadable;
}

static bool asks_for_quarantine(const struct entry *entry)
{
    MEMBER_FOREACH (entry_member(entry, "sallyport", "actions"), MEMBER_ARRAY, action) {
        if (action->type == MEMBER_TEXT && strcmp(action->text, "quarantine") == 0)
            return true;
    }
    return false;
}

static json_t *describe_alarm(const struct entry *entry)
{
    const char *detail = entry_text(entry, "sallyport", "detail");

    return json_sprintf("the alarm %s%s%s%s%s%s%s", alarm_name(entry->alarm),
                        *entry->host ? " at " : "", entry->host, *entry->rule ? ", rule " : "",
                        entry->rule, *detail ? ": " : "", detail);
}

static json_t *describe_halt(const struct run *run, const struct entry *entry, const char **cause)
{
    const char *reason = entry_text(entry, "control", "reason");

    *cause = entry_text(entry, "control", "cause");
    if (!entry_is_action(entry, "halt")) {
        *cause = "earlier";
        return json_string(entry_is_action(entry, "attach")
                               ? "Its name was still in quarantine when it was attached"
                               : "Halted at a time that this report does not cover");
    }
    // The alert is written just before the halt that it causes.
    if (**cause && strcmp(*cause, "halt") != 0)
        return run->last_halting_alarm
                   ? json_sprintf("Halted by %s", json_string_value(run->last_halting_alarm))
                   : json_sprintf("Halted by the alarm %s", *cause);
    *cause = "operator";
    const struct member *user = entry_member(entry, "control", "user");

    if (member_is(user, MEMBER_TEXT))
        return json_sprintf("Halted by user %s%s%s", user->text, *reason ? ": " : "", reason);
    return json_sprintf("Halted by user %" PRIu64 "%s%s", entry_number(entry, "control", "uid"),
                        *reason ? ": " : "", reason);
}

void run_note_halt(struct run *run, const struct entry *entry)
{
    bool halts = entry_is_action(entry, "halt") || entry_flag(entry, "control", "halted");

    if (!run->halt && entry->alarm != ALARM_NONE && asks_for_quarantine(entry)) {
        json_decref(run->last_halting_alarm);
        run->last_halting_alarm = describe_alarm(entry);
    }
    if (halts && !run->halt) {
        const char *cause;
        json_t *why = describe_halt(run, entry, &cause);

        run->halt = json_pack("{ss ss so sb}", "time", entry->timestamp, "cause", cause, "why", why,
                              "released", false);
    }
    if (run->halt && (entry_is_action(entry, "halt") || entry_is_action(entry, "release")))
        json_object_set_new(run->halt, "released", json_boolean(entry_is_action(entry, "release")));
}

static json_t *describe_loss(const struct continuity *seen)
{
    const char *colon = *seen->loss_cause ? ": " : "";

    if (seen->lost == 0)
        return json_sprintf("The gateway lost records%s%s", colon, seen->loss_cause);
    return json_sprintf("The gateway lost %" PRIu64 " record%s%s%s", seen->lost,
                        seen->lost == 1 ? "" : "s", colon, seen->loss_cause);
}

json_t *run_missing(const struct run *run, uint64_t unreadable)
{
    const struct continuity *seen = &run->continuity;
    json_t *missing = json_array();
    // Numbers show whether a damaged line was this run's, up to the last one that was read.
    bool doubtful =
        seen->seq == 0 ? unreadable > 0 : !seen->detached && unreadable > seen->unreadable;

    if (seen->lacks_start)
        json_array_append_new(missing, json_string("The log does not have its beginning"));
    if (seen->skipped > 0)
        json_array_append_new(missing,
                              json_sprintf("%" PRIu64 " of its lines %s missing", seen->skipped,
                                           seen->skipped == 1 ? "is" : "are"));
    if (seen->disordered)
        json_array_append_new(missing,
                              json_string("Its lines are changed, repeated or out of order"));
    if (seen->lacks_end)
        json_array_append_new(missing, json_string("The log does not have its end"));
    if (seen->loss_cause)
        json_array_append_new(missing, describe_loss(seen));
    if (doubtful)
        json_array_append_new(missing, json_string("A damaged line of the log may be its own"));
    return missing;
}
