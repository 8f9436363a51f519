// SPDX-License-Identifier: BSD-3-Clause
// The result of one run: its outcome and why, as the page, the text, the JSON and the CSV all give
// it.
#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "report/tally.h"

enum {
    ATTEMPTS_LISTED = 8,
    HOSTS_NAMED = 3,
};

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[OUTCOME_COUNT] = {"clean", "incomplete", "denied", "alarm",
                                                     "halted"};

    return names[outcome];
}

enum outcome run_outcome(const struct summary *summary, const struct run *run)
{
    if (run->halt)
        return OUTCOME_HALTED;
    if (run->overstepped)
        return run->alarmed ? OUTCOME_ALARM : OUTCOME_DENIED;
    if (run->events == 0)
        return OUTCOME_CLEAN;

    json_t *missing = run_missing(run, summary->unreadable);
    bool complete = json_array_size(missing) == 0;

    json_decref(missing);
    return complete ? OUTCOME_CLEAN : OUTCOME_INCOMPLETE;
}

json_t *verdicts_json(const uint64_t counts[VERDICT_COUNT])
{
    json_t *verdicts = json_object();

    for (int verdict = VERDICT_COUNT - 1; verdict >= 0; verdict--)
        json_object_set_new(verdicts, verdict_name(verdict),
                            json_integer((json_int_t)size_min(counts[verdict], INT64_MAX)));
    return verdicts;
}

static json_t *first_of(json_t *rows)
{
    return json_object_iter_value(json_object_iter(rows));
}

// Those that raised an alarm come first, so that a scan or a chatty tool does not crowd them out.
static json_t *attempts_of(const struct run *run)
{
    json_t *attempts = json_array(), *row;
    const char *key;

    for (int grave = 1; grave >= 0; grave--) {
        json_object_foreach (run->lists[LIST_TRIED], key, row) {
            if (flag_of(row, "alarm") == grave && json_array_size(attempts) < ATTEMPTS_LISTED)
                json_array_append(attempts, row);
        }
    }
    return attempts;
}

static json_t *first_commands(const struct run *run)
{
    json_t *commands = json_array(), *row;
    const char *key;

    json_object_foreach (run->lists[LIST_COMMANDS], key, row) {
        if (json_array_size(commands) < LIMIT_SUMMARY_COMMANDS)
            json_array_append(commands, row);
    }
    return commands;
}

static json_t *alarm_kinds(const struct run *run)
{
    json_t *kinds = json_array(), *row;
    const char *key;

    json_object_foreach (run->lists[LIST_ALARMS], key, row)
        json_array_append(kinds, json_object_get(row, "kind"));
    return kinds;
}

static json_t *describe_reach(const struct run *run, bool complete)
{
    size_t count = json_object_size(run->lists[LIST_REACHED]), named = 0, size;
    const char *key;
    json_t *row;
    char *text;

    if (run->replayed)
        return json_string("");
    if (count == 0 && !complete)
        return json_string("The lines that remain show nothing reaching a real host.");
    // A request is logged when it ends.
    if (count == 0 && !run->continuity.detached && run->flows_opened > run->flows_closed)
        return json_string(
            "The log shows nothing reaching a real host yet, but allowed connections "
            "are still open.");
    if (count == 0)
        return json_string("Nothing reached a real host.");

    FILE *out = open_memstream(&text, &size);

    INVARIANT(out);
    fprintf(out, "Allowed traffic reached %s%zu real host%s",
            complete && run->unlisted[LIST_REACHED] == 0 ? "" : "at least ", count,
            count == 1 ? "" : "s");
    json_object_foreach (run->lists[LIST_REACHED], key, row) {
        if (named < HOSTS_NAMED)
            fprintf(out, "%s%s", named++ ? ", " : ": ", text_of(row, "host"));
    }
    if (count > named)
        fprintf(out, " and %zu more", count - named);
    fputc('.', out);
    fclose(out);
    row = json_string(text);
    free(text);
    return row;
}

static json_t *describe_cause(const char *lead, const json_t *row, const char *text)
{
    const char *host = text_of(row, "host"), *rule = text_of(row, "rule");

    return json_sprintf("%s%s%s%s%s: %s", lead, *host ? " at " : "", host, *rule ? ", rule " : "",
                        rule, text);
}

static json_t *describe_alarm(const struct run *run)
{
    const char *key;
    json_t *row;

    json_object_foreach (run->lists[LIST_ALARMS], key, row) {
        if (strcmp(text_of(row, "kind"), alarm_name(ALARM_DENIED)) == 0)
            continue;

        char *lead = must_format("The alarm %s", text_of(row, "kind"));
        json_t *why =
            describe_cause(lead, row, text_of(row, number_of(row, "events") ? "meaning" : "what"));

        free(lead);
        return why;
    }
    return json_string("");
}

static json_t *describe_outcome(const struct run *run, enum outcome outcome, json_t *missing)
{
    json_t *attempt = first_of(run->lists[LIST_TRIED]), *fault = first_of(run->lists[LIST_FAULTS]);

    switch (outcome) {
    case OUTCOME_HALTED:
        return json_incref(json_object_get(run->halt, "why"));
    case OUTCOME_ALARM:
        return describe_alarm(run);
    case OUTCOME_DENIED:
        return attempt ? describe_cause("Denied", attempt, text_of(attempt, "meaning"))
                       : json_string("Denied traffic whose destination was not recorded");
    case OUTCOME_INCOMPLETE:
        return json_incref(json_array_get(missing, 0));
    default:
        return fault ? describe_cause("A fault, not the sandbox's doing,", fault,
                                      text_of(fault, "meaning"))
                     : json_string("");
    }
}

json_t *run_row(const struct summary *summary, const struct run *run)
{
    enum outcome outcome = run_outcome(summary, run);
    json_t *missing = run_missing(run, summary->unreadable);
    bool complete = json_array_size(missing) == 0;
    json_t *row = json_pack(
        "{sI ss sI s{} ss ss so sb sO? sO? so so so sb so ss ss ss so}", "run",
        (json_int_t)run->number, "name", run->name, "sandbox_id", (json_int_t)run->sandbox_id,
        "labels", "policy", "", "outcome", outcome_name(outcome), "why",
        describe_outcome(run, outcome, missing), "halted", run->halt != NULL, "halt", run->halt,
        "first_alarm", first_of(run->lists[LIST_ALARMS]), "alarms", alarm_kinds(run), "tried",
        attempts_of(run), "reach", describe_reach(run, complete), "complete", complete, "missing",
        missing, "first", run->span.first_text, "last", run->span.last_text, "ended", "",
        "verdicts", verdicts_json(run->verdicts));

    INVARIANT(row);
    json_object_update(row, run->about);
    json_object_set_new(row, "gateway", json_string(run->gateway));
    json_set_number(row, "events", run->events);
    json_set_number(row, "hosts_tried", json_object_size(run->lists[LIST_TRIED]));
    json_set_number(row, "hosts_reached", json_object_size(run->lists[LIST_REACHED]));
    json_set_number(row, "faked", json_object_size(run->lists[LIST_FAKED]));
    json_set_number(row, "commands", json_object_size(run->lists[LIST_COMMANDS]));
    json_object_set_new(row, "first_commands", first_commands(run));
    json_set_number(row, "faults", json_object_size(run->lists[LIST_FAULTS]));
    return row;
}
