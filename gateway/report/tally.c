// SPDX-License-Identifier: BSD-3-Clause
// Counts a run's events into the rows that `report --json` lists. Their text is a sandbox's.
#include "report/tally.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "report/delivery.h"

enum {
    PORTS_LISTED = 16,
    HOSTS_LISTED = 16,
};

// An event, and where it is counted.
struct counting {
    struct summary *summary;
    struct run *run;
    const struct entry *entry;
};

// The run's row with this key of three parts; NULL if it is new and there is no room. Each list has
// its own room, and each run a share of it, so a flood hides neither another kind nor another run.
static json_t *row_for(const struct counting *at, enum list list, const char *first,
                       const char *second, const char *third)
{
    char *key = entry_key(first, second, third);
    json_t **own = &at->run->lists[list], *all = at->summary->rows[list];
    json_t *row = json_object_get(*own, key);

    if (!row && at->run->number > 0 &&
        (json_array_size(all) < LIMIT_SUMMARY_ROWS ||
         json_object_size(*own) < LIMIT_SUMMARY_RUN_ROWS)) {
        row = json_pack("{ss sI ss ss}", "sandbox", at->entry->sandbox, "run",
                        (json_int_t)at->run->number, "host", at->entry->host, "first",
                        at->entry->timestamp);
        if (!*own)
            *own = json_object();
        json_object_set_nocheck(*own, key, row);
        json_array_append_new(all, row);
    }
    if (!row)
        at->run->unlisted[list] += at->entry->count;
    free(key);
    return row;
}

// Keeps the first value that is not empty.
static void set_once(json_t *row, const char *key, const char *text)
{
    const json_t *known = json_object_get(row, key);

    if (!known || (*text && json_string_length(known) == 0))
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
    json_t *ports = json_array_member(row, "ports"), *known;
    size_t index;

    json_array_foreach (ports, index, known) {
        if (json_integer_value(known) == port)
            return;
    }
    if (port && json_array_size(ports) < PORTS_LISTED)
        json_array_append_new(ports, json_integer(port));
}

static void set_reason(json_t *row, const char *reason, const char *rule)
{
    if (!json_object_get(row, "meaning") || !*text_of(row, "reason")) {
        set_once(row, "reason", reason);
        set_once(row, "meaning", reason_meaning_of(reason));
    }
    set_once(row, "rule", rule);
}

enum activity activity_of(const struct entry *entry)
{
    const char *state = entry_text(entry, "flow", "state");
    enum verdict verdict;

    // These raise an alarm about a flow or a query that has its own verdict already.
    if (entry_is(entry, "decoy") || strcmp(state, "labelled") == 0 || strcmp(state, "scan") == 0 ||
        entry_number(entry, "tunnel", "names") > 0 || !verdict_parse(entry->verdict, &verdict))
        return ACTIVITY_NONE;
    if (entry_is(entry, "flow") && strcmp(state, "closed") == 0)
        return ACTIVITY_BYTES;
    if (!entry->is_verdict)
        return ACTIVITY_NONE;
    if (entry_is(entry, "flow") && (strcmp(state, "new") == 0 || !*state))
        return ACTIVITY_CONNECTION;
    if (entry_is(entry, "dns"))
        return ACTIVITY_LOOKUP;
    return entry_is(entry, "http") ? ACTIVITY_REQUEST : ACTIVITY_OTHER;
}

static void begin_destination(json_t *row, const struct entry *entry)
{
    static const char *const totals[] = {"events",   "lookups",   "connections",
                                         "requests", "bytes_out", "bytes_in"};

    set_once(row, "verdict", entry->verdict);
    set_reason(row, entry->reason, entry->rule);
    json_object_set_new(row, "routine", json_boolean(entry->is_routine));
    json_object_set_new(row, "fault", json_false());
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        add_to(row, totals[i], 0);
}

static void count_destination(const struct counting *at, enum activity activity)
{
    static const char *const counters[ACTIVITY_BYTES + 1] = {[ACTIVITY_LOOKUP] = "lookups",
                                                             [ACTIVITY_CONNECTION] = "connections",
                                                             [ACTIVITY_REQUEST] = "requests"};
    const struct entry *entry = at->entry;
    bool allowed = strcmp(entry->verdict, "allow") == 0, closed = activity == ACTIVITY_BYTES;
    uint64_t count = entry->is_verdict ? entry->count : 0;
    json_t *row = row_for(at, allowed ? LIST_ALLOWED : LIST_DENIED, entry->host, entry->verdict,
                          entry->reason);

    at->run->flows_opened += allowed && activity == ACTIVITY_CONNECTION;
    at->run->flows_closed += allowed && closed;
    if (!row)
        return;
    add_port(row, entry->port);
    // The verdict and the reason are parts of the row's key, so they need setting only once.
    if (!json_object_get(row, "verdict"))
        begin_destination(row, entry);
    set_once(row, "rule", entry->rule);
    if (!allowed)
        json_object_set_new(row, "fault", json_boolean(*entry->fault));
    add_to(row, "events", count);
    if (counters[activity])
        add_to(row, counters[activity], count);
    if (closed) {
        add_to(row, "bytes_out", entry_number(entry, "flow", "bytes_toserver"));
        add_to(row, "bytes_in", entry_number(entry, "flow", "bytes_toclient"));
    }
    if (entry_number(entry, "model", "tokens") > 0)
        add_to(row, "tokens", entry_number(entry, "model", "tokens"));
}

static void add_alarm_host(const struct counting *at, json_t *alarm)
{
    const char *host = at->entry->host;
    size_t known = json_object_size(at->run->lists[LIST_ALARM_HOSTS]);
    json_t *hosts = json_array_member(alarm, "hosts");
    bool fresh = *host && row_for(at, LIST_ALARM_HOSTS, text_of(alarm, "kind"), host, "") &&
                 json_object_size(at->run->lists[LIST_ALARM_HOSTS]) > known;

    add_to(alarm, "host_count", fresh);
    if (fresh && json_array_size(hosts) < HOSTS_LISTED)
        json_array_append_new(hosts, json_string(host));
}

// Alarms are taken from the reasons as well as the alerts, which a replay or a cut log may lack.
static void count_alarm(const struct counting *at)
{
    const struct entry *entry = at->entry;
    json_t *row = row_for(at, LIST_ALARMS, alarm_name(entry->alarm), "", "");
    enum delivery delivery = delivery_of(entry);
    char text[ENTRY_TEXT_SIZE];

    if (!row)
        return;
    set_once(row, "kind", alarm_name(entry->alarm));
    set_reason(row, entry->reason, entry->rule);
    set_once(row, "host", entry->host);
    set_once(row, "what", entry_describe(entry, text));
    add_to(row, "events", entry->is_verdict ? entry->count : 0);
    add_to(row, "alerts", entry->is_verdict ? 0 : 1);
    add_alarm_host(at, row);
    // One occurrence that got out outweighs any number that did not.
    if (delivery_reached_host(delivery))
        json_object_del(row, "delivery");
    set_once(row, "delivery", delivery_sentence(delivery));
    json_object_set_new(row, "reached",
                        json_boolean(flag_of(row, "reached") || delivery_reached_host(delivery)));
}

static void count_faked(const struct counting *at)
{
    json_t *row = row_for(at, LIST_FAKED, at->entry->host, at->entry->faked, "");

    if (!row)
        return;
    set_once(row, "service", entry_text(at->entry, "decoy", "service"));
    set_once(row, "what", at->entry->faked);
    add_to(row, "count", at->entry->count);
}

// A server's command is recorded before it runs, so its failure moves it to another row.
static void uncount_command(const struct counting *at, const char *what, const char *how)
{
    char *key = entry_key(at->entry->host, what, how);
    json_t *own = at->run->lists[LIST_COMMANDS], *all = at->summary->rows[LIST_COMMANDS];
    json_t *row = json_object_get(own, key);

    if (number_of(row, "count") > 1) {
        json_set_number(row, "count", number_of(row, "count") - 1);
    } else if (row) {
        size_t index = json_array_size(all);

        while (index > 0 && json_array_get(all, --index) != row)
            continue;
        json_array_remove(all, index);
        json_object_del(own, key);
    } else if (at->run->unlisted[LIST_COMMANDS] > 0) {
        at->run->unlisted[LIST_COMMANDS]--;
    }
    free(key);
}

static void count_command(const struct counting *at)
{
    const struct entry *entry = at->entry;
    const char *what = entry_text(entry, "decoy", "request");
    const char *service = entry_text(entry, "decoy", "service");
    const char *server = entry_text(entry, "sallyport", "server");
    bool failed = entry_flag(entry, "decoy", "failed");
    char *how = must_format("0 %s\xff%s", service, server);

    if (strcmp(entry_text(entry, "decoy", "action"), "failure") == 0)
        uncount_command(at, what, how);
    how[0] = failed ? '1' : '0';
    json_t *row = row_for(at, LIST_COMMANDS, entry->host, what, how);

    free(how);
    if (!row)
        return;
    set_once(row, "service", service);
    set_once(row, "what", what);
    set_once(row, "user", entry_text(entry, "decoy", "user"));
    set_once(row, "server", server);
    set_once(row, "response", entry_text(entry, "decoy", "response"));
    json_object_set_new(row, "failed", json_boolean(failed));
    add_to(row, "count", entry->count);
}

static void count_fault(const struct counting *at, const char *reason, const char *meaning)
{
    json_t *row = row_for(at, LIST_FAULTS, at->entry->host, reason, "");

    if (!row)
        return;
    set_once(row, "reason", reason);
    set_once(row, "meaning", meaning);
    set_once(row, "rule", at->entry->rule);
    set_once(row, "detail", entry_text(at->entry, "sallyport", "detail"));
    add_to(row, "count", at->entry->count);
}

// Takes `what`.
static void count_note(const struct counting *at, json_t *what)
{
    json_t *row = row_for(at, LIST_NOTES, at->entry->host, json_string_value(what), "");

    if (row) {
        json_object_set(row, "what", what);
        add_to(row, "count", at->entry->count);
    }
    json_decref(what);
}

// A client that needs an SRV or MX record fails with an error of its own, which does not point at
// the gateway. apt and gRPC ask for these on every run, and carry on without them.
static bool is_empty_answer(const struct entry *entry)
{
    static const char *const optional[] = {"_http._tcp.", "_https._tcp.", "_grpclb._tcp."};
    const char *type = entry_text(entry, "dns", "rrtype");

    for (size_t i = 0; i < COUNT_OF(optional); i++) {
        if (strncmp(entry->host, optional[i], strlen(optional[i])) == 0)
            return false;
    }
    return (strcmp(type, "SRV") == 0 ||
            (strcmp(type, "MX") == 0 && strcmp(entry->verdict, "decoy") != 0)) &&
           strcmp(entry_text(entry, "dns", "rcode"), "NOERROR") == 0 && entry->alarm == ALARM_NONE;
}

// A row of destinations would show only the mirror's host.
static void count_package_notes(const struct counting *at)
{
    const struct entry *entry = at->entry;
    const char *name = entry_text(entry, "package", "name");
    const char *version = entry_text(entry, "package", "version");

    if (*name && strncmp(entry->reason, "package_", strlen("package_")) == 0)
        count_note(at, json_sprintf("Asked for the %s package %s%s%s, and was refused: %s",
                                    entry_text(entry, "package", "ecosystem"), name,
                                    *version ? " " : "", version, entry->reason));
    if (entry_number(entry, "package", "undated") > 0)
        count_note(at, json_sprintf("Releases of %s were left out of its index, because the mirror "
                                    "gives them no date",
                                    name));
}

static void count_notes(const struct counting *at)
{
    const struct entry *entry = at->entry;
    const char *origin = entry_text(entry, "honeytoken", "origin");

    count_package_notes(at);
    if (is_empty_answer(entry))
        count_note(at, json_sprintf("No data, because the gateway serves no %s records. Give the "
                                    "client the servers' own hosts and ports, and allow those",
                                    entry_text(entry, "dns", "rrtype")));
    // A row of destinations would show only the provider's host.
    if (strcmp(entry->reason, "provider_tool") == 0 ||
        strcmp(entry->reason, "model_not_allowed") == 0)
        count_note(at, json_sprintf("A model request was refused: %s",
                                    entry_text(entry, "sallyport", "detail")));
    if (*origin && strcmp(entry->verdict, "allow") == 0)
        count_note(at, json_sprintf("A honeytoken from %s was let through, because the rule only "
                                    "records them",
                                    origin));
}

static void count_attempt(const struct counting *at, enum reason reason)
{
    const struct entry *entry = at->entry;
    const char *method = entry_text(entry, "http", "http_method");
    json_t *row = row_for(at, LIST_TRIED, entry->host, "", "");
    bool grave = reason_alarm(reason) != ALARM_DENIED;
    char text[ENTRY_TEXT_SIZE];

    if (!row)
        return;
    // What raised an alarm at a host says more than what was merely denied there before.
    if (grave && !flag_of(row, "alarm")) {
        json_object_del(row, "reason");
        json_object_del(row, "meaning");
        json_object_del(row, "rule");
        json_object_del(row, "what");
    }
    json_object_set_new(row, "alarm", json_boolean(grave || flag_of(row, "alarm")));
    set_reason(row, entry->reason, entry->rule);
    add_port(row, entry->port);
    set_once(row, "what", entry_text(entry, "decoy", "request"));
    if (*method && !*text_of(row, "what"))
        set_once(row, "what", entry_describe(entry, text));
}

void tally_entry(struct summary *summary, struct run *run, const struct entry *entry)
{
    const struct counting at = {summary, run, entry};
    enum activity activity = activity_of(entry);
    enum reason reason = entry->known_reason;
    bool denied = strcmp(entry->verdict, "allow") != 0;

    if (activity != ACTIVITY_NONE)
        count_destination(&at, activity);
    if (entry_is_alarming(entry))
        count_alarm(&at);
    if (*entry->faked)
        count_faked(&at);
    if (entry_is_command(entry))
        count_command(&at);
    if (*entry->fault)
        count_fault(&at, entry->fault, reason_meaning_of(entry->fault));
    if (member_is(entry_member(entry, "control", "ok"), MEMBER_FALSE))
        count_fault(&at, entry_text(entry, "control", "action"),
                    *entry_text(entry, "sallyport", "server") ? "A server failed"
                                                              : "This action failed");
    if (entry->is_verdict)
        count_notes(&at);
    if (entry_is(entry, "decoy") && strcmp(entry_text(entry, "decoy", "action"), "missing") == 0)
        count_note(&at,
                   json_sprintf("%s was refused, because %s", entry_text(entry, "decoy", "request"),
                                entry_text(entry, "sallyport", "detail")));
    if (denied && *entry->host && (entry->is_verdict || entry_is(entry, "decoy")) &&
        reason != REASON_NONE && reason_alarm(reason) != ALARM_NONE)
        count_attempt(&at, reason);
    if (entry->is_verdict && delivery_reached_host(delivery_of(entry)))
        row_for(&at, LIST_REACHED, entry->host, "", "");
}
