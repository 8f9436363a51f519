// SPDX-License-Identifier: BSD-3-Clause
// Sorts events into runs, and gathers the runs into what `report --json` prints.
#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/text.h"
#include "report/summary.h"
#include "report/tally.h"

enum {
    SUMMARY_FORMAT_VERSION = 1
};

struct summary *summary_new(void)
{
    struct summary *summary = must_alloc(sizeof(*summary));

    summary->whole_log = true;
    summary->runs = must_alloc(LIMIT_SUMMARY_ROWS * sizeof(struct run *));
    summary->listed = must_alloc(LIMIT_SUMMARY_ROWS * sizeof(struct run *));
    summary->latest = json_object();
    summary->rest = run_new("", "", 0);
    for (size_t i = 0; i < LIST_COUNT; i++)
        summary->rows[i] = json_array();
    return summary;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    for (size_t i = 0; i < summary->run_count; i++)
        run_free(summary->runs[i]);
    for (size_t i = 0; i < LIST_COUNT; i++)
        json_decref(summary->rows[i]);
    run_free(summary->rest);
    json_decref(summary->latest);
    free(summary->listed);
    free(summary->runs);
    free(summary);
}

// Where a run that has ended with no selected event was, if there is one; else the first free
// place.
static size_t place_for_run(struct summary *summary)
{
    for (size_t i = 0; summary->run_count == LIMIT_SUMMARY_ROWS && i < summary->run_count; i++) {
        struct run *run = summary->runs[i];

        if (run->number == 0 && run->continuity.detached) {
            char *key = entry_run_key(run->gateway, run->name, run->sandbox_id);

            if (number_of(summary->latest, key) == i)
                json_object_del(summary->latest, key);
            free(key);
            return i;
        }
    }
    return summary->run_count;
}

// A run that is still attached says so with a further line, such as its `restore`.
static void doubt_open_runs(struct summary *summary, const char *gateway, const char *name)
{
    for (size_t i = 0; i < summary->run_count; i++) {
        struct run *run = summary->runs[i];

        if (!run->continuity.detached && (!name || strcmp(run->name, name) == 0) &&
            (!*gateway || !*run->gateway || strcmp(run->gateway, gateway) == 0))
            run->continuity.lacks_end = true;
    }
}

static struct run *begin_run(struct summary *summary, const struct entry *entry, const char *key)
{
    size_t place = place_for_run(summary);

    doubt_open_runs(summary, entry->gateway, entry->sandbox);
    if (place == LIMIT_SUMMARY_ROWS) {
        json_object_del(summary->latest, key);
        return summary->rest;
    }
    summary->run_count += place == summary->run_count;
    run_free(summary->runs[place]);
    json_object_set_new_nocheck(summary->latest, key, json_integer((json_int_t)place));
    return summary->runs[place] = run_new(entry->gateway, entry->sandbox,
                                          entry_number(entry, "sallyport", "sandbox_id"));
}

// A run that outlived an upgrade may begin with lines that name no gateway.
static void adopt_unnamed_run(struct summary *summary, const struct entry *entry, const char *key)
{
    char *former =
        entry_run_key("", entry->sandbox, entry_number(entry, "sallyport", "sandbox_id"));
    json_t *place = json_object_get(summary->latest, former);
    struct run *run = place ? summary->runs[json_integer_value(place)] : NULL;

    if (run && !run->continuity.detached &&
        entry_number(entry, "sallyport", "seq") > run->continuity.seq) {
        free(run->gateway);
        run->gateway = must_strdup(entry->gateway);
        json_object_set_nocheck(summary->latest, key, place);
        json_object_del(summary->latest, former);
    }
    free(former);
}

static struct run *run_of(struct summary *summary, const struct entry *entry)
{
    char *key = entry_run_key(entry->gateway, entry->sandbox,
                              entry_number(entry, "sallyport", "sandbox_id"));

    const json_t *place = json_object_get(summary->latest, key);

    if (!place) {
        adopt_unnamed_run(summary, entry, key);
        place = json_object_get(summary->latest, key);
    }
    struct run *run = place ? summary->runs[json_integer_value(place)] : NULL;

    if (!run && summary->listed_count == LIMIT_SUMMARY_ROWS)
        run = summary->rest;
    else if (!run || run_is_over_at(run, entry))
        run = begin_run(summary, entry, key);
    free(key);
    return run;
}

// The processes' records reach the log in no strict order.
static void note_time(struct span *span, const char *timestamp, uint64_t time)
{
    if (!span->first_text[0] || time < span->first) {
        span->first = time;
        text_copy(span->first_text, sizeof(span->first_text), timestamp);
    }
    if (time >= span->last) {
        span->last = time;
        text_copy(span->last_text, sizeof(span->last_text), timestamp);
    }
}

static void note_about(struct run *run, const struct entry *entry)
{
    const struct member *labels = entry_member(entry, "sallyport", "labels");
    const char *policy = entry_text(entry, "sallyport", "policy");

    if (*policy && !json_object_get(run->about, "policy"))
        json_object_set_new(run->about, "policy", json_string(policy));
    if (member_is(labels, MEMBER_OBJECT) && labels->span > 1 &&
        !json_object_get(run->about, "labels")) {
        json_t *event = entry_tree(entry);

        json_object_set(run->about, "labels",
                        json_object_get(json_object_get(event, "sallyport"), "labels"));
        json_decref(event);
    }
    if (entry_is_action(entry, "detach"))
        json_object_set_new(run->about, "ended",
                            json_string(entry_text(entry, "control", "cause")));
}

static void count_in_run(struct summary *summary, struct run *run, const struct entry *entry)
{
    enum verdict verdict;

    if (run->number == 0 && run != summary->rest) {
        summary->listed[summary->listed_count++] = run;
        run->number = summary->listed_count;
    }
    run->events++;
    if (entry->is_verdict && verdict_parse(entry->verdict, &verdict))
        run->verdicts[verdict] += entry->count;
    run->overstepped |= entry->alarm != ALARM_NONE;
    run->alarmed |= entry->alarm != ALARM_NONE && entry->alarm != ALARM_DENIED;
    run->replayed |= entry_member(entry, NULL, "replay") != NULL;
    run_note_halt(run, entry);
    tally_entry(summary, run, entry);
}

size_t summary_add_entry(struct summary *summary, const struct entry *entry, bool selected)
{
    struct run *run = NULL;

    if (!entry_is_gateways(entry)) {
        run = run_of(summary, entry);
        // Nothing says where in a merged log a damaged line belonged.
        run_follow(run, entry, summary->is_merged ? 0 : summary->unreadable);
        note_about(run, entry);
    } else if (entry_is_action(entry, "start")) {
        doubt_open_runs(summary, entry->gateway, NULL);
    } else if (entry_is_action(entry, "lost")) {
        summary->log_losses++;
    }
    if (!selected)
        return 0;
    summary->events++;
    summary->undecided += *entry_text(entry, "replay", "unknown") && !entry->follow_up;
    if (entry->has_time) {
        note_time(&summary->span, entry->timestamp, entry->time);
        if (run)
            note_time(&run->span, entry->timestamp, entry->time);
    }
    if (run)
        count_in_run(summary, run, entry);
    return run ? run->number : 0;
}

void summary_add(struct summary *summary, const char *line, size_t size)
{
    struct parsed event = {0};
    struct entry entry;

    if (entry_parse(&event, line, size, &entry))
        summary_add_entry(summary, &entry, true);
    parsed_clear(&event);
}

json_t *summary_missing(const struct summary *summary)
{
    json_t *missing = json_array();

    if (summary->whole_log && summary->unreadable > 0)
        json_array_append_new(
            missing, json_sprintf("%" PRIu64 " line%s of the log could not be read",
                                  summary->unreadable, summary->unreadable == 1 ? "" : "s"));
    if (summary->whole_log && summary->log_losses > 0)
        json_array_append_new(missing,
                              json_string("The gateway lost records, so whole runs may be absent"));
    if (summary->rest->events > 0)
        json_array_append_new(missing, json_sprintf("Only the first %d runs are listed: narrow the "
                                                    "report with --since or --label",
                                                    LIMIT_SUMMARY_ROWS));
    return missing;
}

// One row for each name, however many runs had it.
static json_t *sandboxes_of(const json_t *runs)
{
    json_t *sandboxes = json_array(), *seen = json_object(), *run;
    size_t index;

    json_array_foreach (runs, index, run) {
        const char *name = text_of(run, "name");

        if (!*name || json_object_get(seen, name))
            continue;
        json_object_set_new(seen, name, json_true());
        json_array_append_new(sandboxes, json_pack("{ss ss sO}", "name", name, "policy",
                                                   text_of(run, "policy"), "labels",
                                                   json_object_get(run, "labels")));
    }
    json_decref(seen);
    return sandboxes;
}

static json_t *gateways_of(const json_t *runs)
{
    json_t *gateways = json_array(), *seen = json_object(), *run;
    size_t index;

    json_array_foreach (runs, index, run) {
        const char *name = text_of(run, "gateway");

        if (*name && !json_object_get(seen, name))
            json_array_append_new(gateways, json_string(name));
        json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    return gateways;
}

static void add_lists(const struct summary *summary, json_t *all)
{
    static const char *const names[] = {
        [LIST_ALARMS] = "alarms",    [LIST_FAKED] = "faked",   [LIST_ALLOWED] = "allowed",
        [LIST_DENIED] = "denied",    [LIST_FAULTS] = "faults", [LIST_NOTES] = "notes",
        [LIST_COMMANDS] = "commands"};
    json_int_t rest = (json_int_t)summary->rest->events;
    json_t *unlisted = json_pack("{sI sI}", "runs", rest, "sandboxes", rest);

    for (size_t list = 0; list < COUNT_OF(names); list++) {
        uint64_t count = summary->rest->unlisted[list];

        for (size_t i = 0; i < summary->listed_count; i++)
            count += summary->listed[i]->unlisted[list];
        json_object_set(all, names[list], summary->rows[list]);
        json_object_set_new(unlisted, names[list], json_integer((json_int_t)(count & INT64_MAX)));
    }
    json_object_set_new(all, "unlisted", unlisted);
}

json_t *summary_json(const struct summary *summary)
{
    json_t *runs = json_array(), *missing = summary_missing(summary), *all;
    enum outcome outcome = run_outcome(summary, summary->rest);
    bool complete = json_array_size(missing) == 0;
    uint64_t verdicts[VERDICT_COUNT];

    memcpy(verdicts, summary->rest->verdicts, sizeof(verdicts));
    for (size_t i = 0; i < summary->listed_count; i++) {
        const struct run *run = summary->listed[i];
        json_t *row = run_row(summary, run);

        if (run_outcome(summary, run) > outcome)
            outcome = run_outcome(summary, run);
        complete &= flag_of(row, "complete");
        for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++)
            verdicts[verdict] += run->verdicts[verdict];
        json_array_append_new(runs, row);
    }
    if (outcome == OUTCOME_CLEAN && !complete)
        outcome = OUTCOME_INCOMPLETE;
    all = json_pack("{si ss sb so ss ss sI sI sI sI so so so}", "version", SUMMARY_FORMAT_VERSION,
                    "outcome", outcome_name(outcome), "complete", complete, "missing", missing,
                    "first", summary->span.first_text, "last", summary->span.last_text, "events",
                    (json_int_t)summary->events, "unreadable", (json_int_t)summary->unreadable,
                    "log_losses", (json_int_t)summary->log_losses, "undecided",
                    (json_int_t)summary->undecided, "verdicts", verdicts_json(verdicts), "runs",
                    runs, "sandboxes", sandboxes_of(runs));
    INVARIANT(all);
    json_object_set_new(all, "gateways", gateways_of(runs));
    add_lists(summary, all);
    return all;
}
