// SPDX-License-Identifier: BSD-3-Clause
// Counts events into the rows that `report --json` prints. Their text is a sandbox's.
#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/text.h"
#include "report/tally.h"

enum {
    SUMMARY_FORMAT_VERSION = 1,
    PORTS_LISTED = 16,
};

struct summary *summary_new(void)
{
    struct summary *summary = must_alloc(sizeof(*summary));

    summary->sandboxes.rows = json_object();
    summary->allowed.rows = json_object();
    summary->denied.rows = json_object();
    summary->alarms.rows = json_object();
    summary->faked.rows = json_object();
    return summary;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    json_decref(summary->sandboxes.rows);
    json_decref(summary->allowed.rows);
    json_decref(summary->denied.rows);
    json_decref(summary->alarms.rows);
    json_decref(summary->faked.rows);
    free(summary);
}

// The row for a sandbox and three more parts, empty if it is new; NULL if there is no room.
static json_t *row_for(struct tally *tally, const struct entry *entry, const char *first,
                       const char *second, const char *third)
{
    // 0xff is in no UTF-8, so no part can pass for two.
    char *key = must_format("%s\xff%s\xff%s\xff%s", entry->sandbox, first, second, third);
    json_t *row = json_object_get(tally->rows, key);

    if (!row && json_object_size(tally->rows) < LIMIT_SUMMARY_ROWS) {
        row = json_object();
        json_object_set_new_nocheck(tally->rows, key, row);
    }
    if (!row)
        tally->unlisted += entry->count;
    free(key);
    return row;
}

// Keeps the first value that is not empty.
static void set_once(json_t *row, const char *key, const char *text)
{
    if (json_string_length(json_object_get(row, key)) == 0 && (*text || !json_object_get(row, key)))
        json_object_set_new(row, key, json_string(text));
}

static void add_to(json_t *row, const char *key, uint64_t amount)
{
    json_t *number = json_object_get(row, key);

    if (number)
        json_integer_set(
            number, (json_int_t)size_min((uint64_t)json_integer_value(number) + amount, INT64_MAX));
    else
        json_object_set_new(row, key, json_integer((json_int_t)amount));
}

static void add_port(json_t *row, uint16_t port)
{
    json_t *ports = json_object_get(row, "ports"), *known;
    size_t index;

    if (!ports) {
        ports = json_array();
        json_object_set_new(row, "ports", ports);
    }
    json_array_foreach (ports, index, known) {
        if (json_integer_value(known) == port)
            return;
    }
    if (port && json_array_size(ports) < PORTS_LISTED)
        json_array_append_new(ports, json_integer(port));
}

static const char *meaning_of(const char *name)
{
    enum reason reason = reason_parse(name);

    return reason == REASON_NONE ? "" : reason_meaning(reason);
}

// It raises an alarm about a flow or a query that has its own verdict already.
static bool is_finding(const struct entry *entry, const char *state)
{
    return entry_is(entry, "decoy") || strcmp(state, "labelled") == 0 ||
           strcmp(state, "scan") == 0 || entry_number(entry, "tunnel", "names") > 0;
}

static void count_destination(struct summary *summary, const struct entry *entry,
                              enum verdict verdict)
{
    const char *state = entry_text(entry, "flow", "state");
    bool closed = entry_is(entry, "flow") && strcmp(state, "closed") == 0;
    bool opened = entry_is(entry, "flow") && (strcmp(state, "new") == 0 || !*state);
    uint64_t count = entry->is_verdict ? entry->count : 0;
    json_t *row;

    if ((!entry->is_verdict && !closed) || is_finding(entry, state))
        return;
    row = row_for(verdict == VERDICT_ALLOW ? &summary->allowed : &summary->denied, entry,
                  entry->host, entry->verdict, entry->reason);
    if (!row)
        return;
    set_once(row, "sandbox", entry->sandbox);
    set_once(row, "host", entry->host);
    add_port(row, entry->port);
    set_once(row, "verdict", entry->verdict);
    set_once(row, "reason", entry->reason);
    set_once(row, "meaning", meaning_of(entry->reason));
    set_once(row, "rule", entry->rule);
    set_once(row, "first", entry->timestamp);
    json_object_set_new(row, "routine", json_boolean(entry->is_routine));
    add_to(row, "events", count);
    add_to(row, "lookups", entry_is(entry, "dns") ? count : 0);
    add_to(row, "connections", opened ? count : 0);
    add_to(row, "requests", entry_is(entry, "http") ? count : 0);
    add_to(row, "bytes_out", closed ? entry_number(entry, "flow", "bytes_toserver") : 0);
    add_to(row, "bytes_in", closed ? entry_number(entry, "flow", "bytes_toclient") : 0);
}

// Alarms are taken from the reasons as well as the alerts, which a replay or a cut log may lack.
static void count_alarm(struct summary *summary, const struct entry *entry)
{
    json_t *row = row_for(&summary->alarms, entry, alarm_name(entry->alarm), "", "");
    char text[ENTRY_TEXT_SIZE];

    if (!row)
        return;
    set_once(row, "sandbox", entry->sandbox);
    set_once(row, "kind", alarm_name(entry->alarm));
    set_once(row, "reason", entry->reason);
    set_once(row, "meaning", meaning_of(entry->reason));
    set_once(row, "host", entry->host);
    set_once(row, "what", entry_describe(entry, text));
    set_once(row, "first", entry->timestamp);
    add_to(row, "events", entry->is_verdict ? entry->count : 0);
    add_to(row, "alerts", entry->is_verdict ? 0 : 1);
}

static void count_faked(struct summary *summary, const struct entry *entry)
{
    json_t *row = row_for(&summary->faked, entry, entry->host, entry->faked, "");

    if (!row)
        return;
    set_once(row, "sandbox", entry->sandbox);
    set_once(row, "host", entry->host);
    set_once(row, "service", entry_text(entry, "decoy", "service"));
    set_once(row, "what", entry->faked);
    set_once(row, "first", entry->timestamp);
    add_to(row, "count", entry->count);
}

static void note_sandbox(struct summary *summary, const struct entry *entry)
{
    json_t *labels = json_object_get(json_object_get(entry->event, "sallyport"), "labels");
    json_t *row = *entry->sandbox ? row_for(&summary->sandboxes, entry, "", "", "") : NULL;
    const char *action = entry_text(entry, "control", "action");

    summary->halted |=
        strcmp(action, "halt") == 0 || flag_of(json_object_get(entry->event, "control"), "halted");
    if (!row)
        return;
    set_once(row, "name", entry->sandbox);
    set_once(row, "policy", entry_text(entry, "sallyport", "policy"));
    if (json_object_size(json_object_get(row, "labels")) == 0)
        json_object_set_new(row, "labels",
                            json_is_object(labels) ? json_incref(labels) : json_object());
}

// The processes' records reach the log in no strict order.
static void note_time(struct summary *summary, const char *timestamp)
{
    uint64_t time;

    if (!timestamp_parse(timestamp, &time))
        return;
    if (!summary->first_text[0] || time < summary->first) {
        summary->first = time;
        text_copy(summary->first_text, sizeof(summary->first_text), timestamp);
    }
    if (time >= summary->last) {
        summary->last = time;
        text_copy(summary->last_text, sizeof(summary->last_text), timestamp);
    }
}

void summary_add_entry(struct summary *summary, const struct entry *entry)
{
    enum verdict verdict;

    summary->events++;
    summary->undecided += *entry_text(entry, "replay", "unknown") && !entry->follow_up;
    note_time(summary, entry->timestamp);
    note_sandbox(summary, entry);
    if (verdict_parse(entry->verdict, &verdict)) {
        summary->verdicts[verdict] += entry->is_verdict ? entry->count : 0;
        count_destination(summary, entry, verdict);
    }
    summary->overstepped |= entry->alarm != ALARM_NONE;
    if (entry->alarm != ALARM_NONE && entry->alarm != ALARM_DENIED)
        count_alarm(summary, entry);
    if (*entry->faked)
        count_faked(summary, entry);
}

void summary_add(struct summary *summary, const json_t *event)
{
    struct entry entry;

    entry_read(event, &entry);
    summary_add_entry(summary, &entry);
}

static json_t *rows_of(const struct tally *tally)
{
    json_t *rows = json_array(), *row;
    const char *key;

    json_object_foreach (tally->rows, key, row)
        json_array_append(rows, row);
    return rows;
}

static const char *outcome_of(const struct summary *summary)
{
    if (summary->halted)
        return "halted";
    if (json_object_size(summary->alarms.rows) > 0)
        return "alarm";
    return summary->overstepped ? "denied" : "clean";
}

json_t *summary_json(const struct summary *summary)
{
    json_t *verdicts = json_object(), *unlisted = json_object();
    json_t *all =
        json_pack("{s:i, s:s, s:s, s:s}", "version", SUMMARY_FORMAT_VERSION, "outcome",
                  outcome_of(summary), "first", summary->first_text, "last", summary->last_text);
    const struct {
        const char *key;
        const struct tally *tally;
    } tallies[] = {{"sandboxes", &summary->sandboxes},
                   {"alarms", &summary->alarms},
                   {"faked", &summary->faked},
                   {"allowed", &summary->allowed},
                   {"denied", &summary->denied}};

    INVARIANT(all);
    add_to(all, "events", summary->events);
    add_to(all, "unreadable", summary->unreadable);
    add_to(all, "undecided", summary->undecided);
    for (int verdict = VERDICT_COUNT - 1; verdict >= 0; verdict--)
        add_to(verdicts, verdict_name(verdict), summary->verdicts[verdict]);
    json_object_set_new(all, "verdicts", verdicts);
    for (size_t i = 0; i < COUNT_OF(tallies); i++) {
        json_object_set_new(all, tallies[i].key, rows_of(tallies[i].tally));
        add_to(unlisted, tallies[i].key, tallies[i].tally->unlisted);
    }
    json_object_set_new(all, "unlisted", unlisted);
    return all;
}
