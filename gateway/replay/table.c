// SPDX-License-Identifier: BSD-3-Clause
// The table of flows. Rows come when their flows end, so they are sorted in batches by their start.
// Their text is printable already.
#include "replay/table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/event_json.h"
#include "replay/feed.h"
#include "replay/link.h"

enum column {
    COLUMN_TIME,
    COLUMN_CLIENT,
    COLUMN_SERVER,
    COLUMN_NAME,
    COLUMN_APP,
    COLUMN_VERDICT,
    COLUMN_REASON,
    COLUMN_RULE,
    COLUMN_NOTE,
    COLUMN_COUNT
};

enum {
    WIDEST_COLUMN = 48, // a longer cell pushes its own row, and not the table
    LINE_SIZE = 2048,
};

static const struct event_origin origin = {.sandbox = "replay"};

struct line {
    uint64_t time;
    uint64_t order;
    char *cells; // one after another, each terminated
};

struct table {
    FILE *out;
    bool has_heading;
    uint64_t added;
    size_t widths[COLUMN_COUNT];
    size_t count;
    struct line lines[LIMIT_REPLAY_SORTED_ROWS];
};

static const char heading[] = "TIME (UTC)\0CLIENT\0SERVER\0NAME\0APP\0VERDICT\0REASON\0RULE\0NOTE";

static void measure(struct table *table, const char *cells)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++, cells += strlen(cells) + 1)
        if (strlen(cells) > table->widths[i] && strlen(cells) <= WIDEST_COLUMN)
            table->widths[i] = strlen(cells);
}

static void print_cells(const struct table *table, const char *cells)
{
    char line[LINE_SIZE + COLUMN_COUNT * (WIDEST_COLUMN + 2)], *at = line;

    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        size_t size = strlen(cells),
               padding = 2 + table->widths[i] - size_min(size, table->widths[i]);

        at = (char *)memset(mempcpy(at, cells, size), ' ', padding) + padding;
        cells += size + 1;
    }
    while (at[-1] == ' ')
        at--;
    *at++ = '\n';
    fwrite(line, 1, (size_t)(at - line), table->out);
}

static int by_time(const void *left, const void *right)
{
    const struct line *a = left, *b = right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void flush(struct table *table)
{
    feed_hide_progress();
    qsort(table->lines, table->count, sizeof(struct line), by_time);
    if (table->count > 0 && !table->has_heading) {
        print_cells(table, heading);
        table->has_heading = true;
    }
    for (size_t i = 0; i < table->count; i++) {
        print_cells(table, table->lines[i].cells);
        free(table->lines[i].cells);
    }
    table->count = 0;
}

struct table *table_new(FILE *out)
{
    struct table *table = must_alloc(sizeof(*table));

    table->out = out;
    measure(table, heading);
    return table;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    flush(table);
    if (table->has_heading)
        fputc('\n', table->out);
    free(table);
}

static char *put_cell(char *at, const char *before, const char *text)
{
    if (before)
        at = stpcpy(stpcpy(at, before), " -> ");
    return stpcpy(at, text && *text ? text : "-") + 1;
}

static char *put_note(char *at, const char *start, bool applies, const char *text)
{
    return applies ? stpcpy(stpcpy(at, at > start ? "; " : ""), text) : at;
}

static char *put_time(char *at, uint64_t time)
{
    unsigned second = (unsigned)(time / SECOND % 86400);

    return at + 1 +
           sprintf(at, "%02u:%02u:%02u.%03u", second / 3600, second / 60 % 60, second % 60,
                   (unsigned)(time % SECOND / MILLISECOND));
}

static char *put_server(char *at, const struct replay_row *row)
{
    struct replay_row bare = {.tuple = row->tuple};
    char text[ROW_TARGET_SIZE], scratch[4];

    at = stpcpy(stpcpy(at, row_target(&bare, text)), "/");
    return stpcpy(at, row_protocol(&bare, scratch)) + 1;
}

void table_add(struct table *table, const struct replay_row *row, const struct replay_row *before)
{
    char cells[LINE_SIZE], client[ADDR_TEXT_SIZE];
    char *at = put_time(cells, row->time);

    at = put_cell(at, NULL, addr_format(&row->tuple.src, client));
    at = put_server(at, row);
    at = put_cell(at, NULL, row->name);
    at = put_cell(at, NULL, row->app);
    at = put_cell(at, before ? row_verdict(before) : NULL, row_verdict(row));
    at = put_cell(at, before ? reason_name(before->ruling.reason) : NULL,
                  reason_name(row->ruling.reason));
    at = put_cell(at, NULL, rule_name(row->ruling.rule));

    const char *note = at;

    at = put_note(at, note, row->detail[0], row->detail);
    at = put_note(at, note, row->notes & NOTE_MID_STREAM, "begins mid-stream");
    at = put_note(at, note, row->notes & NOTE_NO_DNS, "no DNS answer in the capture");
    at = put_note(at, note, row->notes & NOTE_GAPS, "bytes missing");
    at = put_note(at, note, row->name[0] && !row->judged_by_name, "judged by address");
    *at++ = '\0';
    measure(table, cells);
    table->lines[table->count++] =
        (struct line){row->time, table->added++,
                      memcpy(must_alloc((size_t)(at - cells)), cells, (size_t)(at - cells))};
    if (table->count == COUNT_OF(table->lines))
        flush(table);
}

static void print_verdicts(const char *what, const uint64_t counts[VERDICT_COUNT], uint64_t unknown,
                           FILE *out)
{
    uint64_t all = unknown;

    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        all += counts[verdict];
    fprintf(out, "%-12s %" PRIu64, what, all);
    for (int verdict = VERDICT_COUNT; verdict-- > 0;)
        if (counts[verdict] > 0)
            fprintf(out, ", %" PRIu64 " %s", counts[verdict], verdict_name((enum verdict)verdict));
    if (unknown > 0)
        fprintf(out, ", %" PRIu64 " unknown (the rules depend on what is encrypted or missing)",
                unknown);
    fputc('\n', out);
}

static void print_part(uint64_t count, const char *what, FILE *out)
{
    if (count > 0)
        fprintf(out, ", %" PRIu64 " %s", count, what);
}

void totals_print(const struct replay_totals *totals, const struct policy *policy, FILE *out)
{
    fprintf(out, "%-12s %" PRIu64, "Packets:", totals->packets);
    print_part(totals->not_ip, "not IP", out);
    print_part(totals->housekeeping, "link housekeeping", out);
    print_part(totals->too_short, "cut too short to read", out);
    print_part(totals->foreign, "not the sandbox's", out);
    for (size_t i = 0; i < COUNT_OF(totals->unknown_links) && totals->unknown_links[i].packets; i++)
        fprintf(out, ", %" PRIu64 " of unsupported link type %u (%s)",
                totals->unknown_links[i].packets, totals->unknown_links[i].type,
                link_type_name(totals->unknown_links[i].type));
    fputc('\n', out);
    print_verdicts("Flows:", totals->flows, totals->unknown_flows, out);
    print_verdicts("DNS queries:", totals->queries, 0, out);
    for (enum alarm alarm = ALARM_DENIED; alarm < ALARM_COUNT; alarm++)
        if (totals->alarms[alarm] > 0)
            fprintf(out, "%-12s %s, %" PRIu64 "%s\n", "Alarm:", alarm_name(alarm),
                    totals->alarms[alarm],
                    policy_cutting_alarms(policy) & 1U << alarm
                        ? "; the first would have quarantined the sandbox"
                        : "");
}

void event_print(const struct record *record, FILE *out)
{
    char line[EVENT_LINE_SIZE];

    fwrite(line, 1, event_json(record, &origin, line), out);
}

static json_t *verdicts_json(const uint64_t counts[VERDICT_COUNT])
{
    json_t *object = json_object();

    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_object_set_new(object, verdict_name(verdict),
                            json_integer((json_int_t)counts[verdict]));
    return object;
}

static json_t *stats_json(const struct replay_totals *totals)
{
    json_t *flows = verdicts_json(totals->flows), *alarms = json_object(), *links = json_array();

    json_object_set_new(flows, "unknown", json_integer((json_int_t)totals->unknown_flows));
    for (enum alarm alarm = ALARM_DENIED; alarm < ALARM_COUNT; alarm++)
        if (totals->alarms[alarm] > 0)
            json_object_set_new(alarms, alarm_name(alarm),
                                json_integer((json_int_t)totals->alarms[alarm]));
    for (size_t i = 0; i < COUNT_OF(totals->unknown_links) && totals->unknown_links[i].packets; i++)
        json_array_append_new(links,
                              json_pack("{si ss sI}", "type", totals->unknown_links[i].type, "name",
                                        link_type_name(totals->unknown_links[i].type), "pkts",
                                        (json_int_t)totals->unknown_links[i].packets));
    return json_pack("{s{sI sI sI sI sI sI sI so} so so so}", "decoder", "pkts",
                     (json_int_t)totals->packets, "bytes", (json_int_t)totals->bytes, "not_ip",
                     (json_int_t)totals->not_ip, "housekeeping", (json_int_t)totals->housekeeping,
                     "too_short", (json_int_t)totals->too_short, "foreign",
                     (json_int_t)totals->foreign, "unknown_link", (json_int_t)totals->unknown_link,
                     "unknown_link_types", links, "flows", flows, "queries",
                     verdicts_json(totals->queries), "alarms", alarms);
}

// A record's keys nest only once, so the counts are added to its JSON.
void totals_print_event(const struct replay_totals *totals, const struct policy *policy, FILE *out)
{
    char line[EVENT_LINE_SIZE];
    struct record record;

    record_begin(&record, EVENT_STATS, totals->last_time, VERDICT_DROP, REASON_NONE);
    memcpy(record.head.policy, policy_digest(policy), DIGEST_SIZE);

    json_t *event = json_loadb(line, event_json(&record, &origin, line), 0, NULL);

    INVARIANT(json_object_set_new(event, "stats", stats_json(totals)) == 0);
    json_dumpf(event, out, JSON_COMPACT);
    fputc('\n', out);
    json_decref(event);
}
