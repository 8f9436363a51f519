// SPDX-License-Identifier: BSD-3-Clause
// Filters events by the options of `events` and `report`.
#include "report/selection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/events/record.h"
#include "base/name.h"
#include "base/text.h"
#include "base/timestamp.h"

static bool in_list(const char *list, const char *word)
{
    size_t length = list ? strlen(word) : 0;

    for (const char *at = list; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (length > 0 && strncmp(at, word, length) == 0 && (at[length] == ',' || !at[length]))
            return true;
    }
    return !list;
}

static bool is_type(const char *word)
{
    for (int type = 0; type < EVENT_TYPE_COUNT; type++) {
        if (strcmp(event_type_name(type), word) == 0)
            return true;
    }
    return false;
}

static bool is_verdict(const char *word)
{
    enum verdict verdict;

    return verdict_parse(word, &verdict);
}

static bool is_reason(const char *word)
{
    return reason_parse(word) != REASON_NONE;
}

// A misspelt filter would print nothing, which reads as "nothing happened".
static bool set_list(const char **out, const char *list, bool (*known)(const char *),
                     const char *kind, struct error *error)
{
    char *copy = must_strdup(list), *rest = copy, *word;
    bool valid = true;

    while (valid && (word = strsep(&rest, ",")))
        valid = known(word) || fail(error, "'%s' is not %s", word, kind);
    free(copy);
    *out = list;
    return valid;
}

// A time, a date, or an age such as 15m.
static bool set_time(uint64_t *out, const char *text, struct error *error)
{
    static const char units[] = "smhd";
    static const uint64_t seconds[] = {1, 60, 3600, 86400};
    char *midnight = must_format("%sT00:00:00", text), *end;
    uint64_t amount = strtoull(text, &end, 10), now = clock_wall();
    const char *unit = end > text && end[0] && !end[1] ? strchr(units, *end) : NULL;
    bool valid = timestamp_parse(text, out) || timestamp_parse(midnight, out);

    free(midnight);
    if (unit && amount < now / SECOND / seconds[unit - units]) {
        *out = now - amount * seconds[unit - units] * SECOND;
        return true;
    }
    return valid ||
           fail(error, "'%s' is not a time such as 2030-01-31T12:00:00Z, or an age such as 15m",
                text);
}

bool selection_option(struct selection *selection, int option, const char *value,
                      struct error *error)
{
    char name[NAME_SIZE];
    struct prefix prefix;

    switch (option) {
    case 'S':
        selection->sandboxes = value;
        return true;
    case 'L':
        if (!strchr(value, '=') || selection->label_count == SELECTION_LABELS)
            return fail(error, "--label takes KEY=VALUE, at most %d times", SELECTION_LABELS);
        selection->labels[selection->label_count++] = value;
        return true;
    case 'B':
        return set_time(&selection->since, value, error);
    case 'U':
        return set_time(&selection->until, value, error);
    case 'T':
        return set_list(&selection->types, value, is_type,
                        "an event type: flow, dns, tls, http, decoy, alert, control or stats",
                        error);
    case 'V':
        return set_list(&selection->verdicts, value, is_verdict,
                        "a verdict: allow, decoy, reject or drop", error);
    case 'R':
        return set_list(&selection->reasons, value, is_reason, "a reason", error);
    case 'H':
        selection->host = value;
        return prefix_parse(value, &prefix) || name_from_unicode(value, name) ||
               fail(error, "'%s' is not a host name, an address or a prefix", value);
    case 'F':
        return (number_parse(value, INT64_MAX, &selection->flow_id) && selection->flow_id) ||
               fail(error, "'%s' is not a flow_id", value);
    default:
        selection->denied |= option == 'D';
        selection->alarms |= option == 'A';
        return true;
    }
}

static bool host_matches(const char *wanted, const struct entry *entry)
{
    char domain[NAME_SIZE], name[NAME_SIZE];
    struct prefix prefix;
    struct addr addr;

    if (prefix_parse(wanted, &prefix))
        return addr_parse(entry_text(entry, NULL, "dest_ip"), &addr) &&
               prefix_contains(&prefix, &addr);
    return name_from_unicode(wanted, domain) &&
           name_canonical(entry->host, strlen(entry->host), name) && name_within(name, domain);
}

static bool labels_match(const struct selection *selection, const struct entry *entry)
{
    for (size_t i = 0; i < selection->label_count; i++) {
        const char *pair = selection->labels[i];
        size_t key_size = strcspn(pair, "=");
        const struct member *value =
            member_find(entry->event, entry_member(entry, "sallyport", "labels"), pair, key_size);

        if (!member_is(value, MEMBER_TEXT) || strcmp(value->text, pair + key_size + 1) != 0)
            return false;
    }
    return true;
}

bool selection_has_sandbox(const struct selection *selection, const struct entry *entry)
{
    return in_list(selection->sandboxes, entry->sandbox) && labels_match(selection, entry);
}

bool selection_has_time(const struct selection *selection, const struct entry *entry)
{
    return (!selection->since && !selection->until) ||
           (entry->has_time && entry->time >= selection->since &&
            (!selection->until || entry->time < selection->until));
}

static bool matches(const struct selection *selection, const struct entry *entry)
{
    return selection_has_sandbox(selection, entry) && in_list(selection->types, entry->type) &&
           in_list(selection->verdicts, entry->verdict) &&
           in_list(selection->reasons, entry->reason) &&
           (!selection->flow_id || selection->flow_id == entry->flow_id) &&
           (!selection->denied || in_list("decoy,reject,drop", entry->verdict)) &&
           (!selection->alarms || entry_is(entry, "alert")) &&
           (!selection->host || host_matches(selection->host, entry)) &&
           selection_has_time(selection, entry);
}

static bool may_bear_on(const void *selection, const struct entry *entry)
{
    return entry_is_gateways(entry) || selection_has_sandbox(selection, entry);
}

struct merge selection_logs(const struct selection *focus, char *const *paths, size_t count)
{
    struct stat status;

    return (struct merge){
        .paths = paths,
        .path_count = count,
        .streams = count == 1 && stat(paths[0], &status) == 0 && S_ISDIR(status.st_mode),
        .sandboxes = focus->sandboxes,
        .orders = may_bear_on,
        .filter_context = focus,
    };
}

struct reading {
    const struct selection *selection;
    entry_visitor *visit;
    void *context;
    uint64_t *unreadable;
    bool any;
};

static bool read_line(void *context, const struct log_line *line)
{
    struct reading *reading = context;

    *reading->unreadable += !line->entry;
    reading->any |= line->entry != NULL;
    return !line->entry || !matches(reading->selection, line->entry) ||
           reading->visit(reading->context, line->entry, line->text, line->size);
}

bool selection_read(const struct selection *selection, struct merge *logs, entry_visitor *visit,
                    void *context, uint64_t *unreadable, struct error *error)
{
    struct reading reading = {selection, visit, context, unreadable, false};

    *unreadable = 0;
    if (!merge_read(logs, read_line, &reading, error))
        return false;
    if (reading.any && *unreadable > 0)
        diagnose("lines that are not events were skipped: %" PRIu64, *unreadable);
    return reading.any || *unreadable == 0 ||
           fail(error,
                "%s is not an event log of format version 1, which is one JSON object to a line",
                logs->paths[0]);
}
