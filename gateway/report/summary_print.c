// SPDX-License-Identifier: BSD-3-Clause
// Prints a summary for a terminal. Every text in it may be a sandbox's, and is escaped.
#include <inttypes.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/text.h"
#include "report/summary.h"
#include "report/tally.h"

enum {
    DESTINATIONS_SHOWN = 12,
    PORTS_SHOWN = 3,
    PLACE_WIDTH = 30,
    SHOWN_SIZE = 500,
};

static const char *shown(const json_t *row, const char *key, char out[SHOWN_SIZE])
{
    const json_t *text = json_object_get(row, key);

    return text_printable(out, SHOWN_SIZE, json_string_value(text), json_string_length(text));
}

static void print_place(FILE *out, const char *label, const json_t *row)
{
    const json_t *ports = json_object_get(row, "ports");
    char host[SHOWN_SIZE];
    bool bracketed = strchr(shown(row, "host", host), ':') && json_array_size(ports) > 0;
    int width;

    fprintf(out, "  %-8s", label);
    width = fprintf(out, bracketed ? "[%s]" : "%s", *host ? host : "-");
    for (size_t i = 0; i < size_min(json_array_size(ports), PORTS_SHOWN); i++)
        width +=
            fprintf(out, "%c%lld", i ? ',' : ':', json_integer_value(json_array_get(ports, i)));
    if (json_array_size(ports) > PORTS_SHOWN)
        width += fprintf(out, ",...");
    fprintf(out, "%*s", width < PLACE_WIDTH ? PLACE_WIDTH - width + 2 : 2, "");
}

// The count that says most about what was done there.
static void print_activity(FILE *out, const json_t *row)
{
    static const char *const kinds[][2] = {{"requests", "request"},
                                           {"connections", "connection"},
                                           {"lookups", "look-up"},
                                           {"events", "event"}};
    size_t i = 0;

    while (i + 1 < COUNT_OF(kinds) && number_of(row, kinds[i][0]) == 0)
        i++;
    fprintf(out, "%" PRIu64 " %s%s", number_of(row, kinds[i][0]), kinds[i][1],
            number_of(row, kinds[i][0]) == 1 ? "" : "s");
}

// A scenario planted it, and marked it as expected.
static bool is_expected(const json_t *row)
{
    return strcmp(text_of(row, "reason"), "expected_decoy") == 0;
}

static void print_destination(FILE *out, const char *label, const json_t *row)
{
    char verdict[SHOWN_SIZE], text[SHOWN_SIZE], sent[AMOUNT_TEXT_SIZE], received[AMOUNT_TEXT_SIZE];

    print_place(out, is_expected(row) ? "planted" : label, row);
    print_activity(out, row);
    if (strcmp(shown(row, "verdict", verdict), "allow") != 0)
        fprintf(out, ", %s", verdict);
    if (strcmp(shown(row, "reason", text), "allowed") != 0)
        fprintf(out, ": %s", text);
    if (*shown(row, "rule", text))
        fprintf(out, ", rule %s", text);
    if (number_of(row, "bytes_out") > 0)
        fprintf(out, ", %s out, %s in", bytes_format(number_of(row, "bytes_out"), sent),
                bytes_format(number_of(row, "bytes_in"), received));
    fputc('\n', out);
}

// Faults have lines of their own.
static bool is_worth_showing(const json_t *row)
{
    return number_of(row, "events") > 0 && !flag_of(row, "routine") && !flag_of(row, "fault");
}

static void print_destinations(FILE *out, const char *label, const struct run *run, enum list list)
{
    size_t count = 0;
    const char *key;
    json_t *row;

    json_object_foreach (run->lists[list], key, row) {
        if (is_worth_showing(row) && ++count <= DESTINATIONS_SHOWN)
            print_destination(out, label, row);
    }
    if (count > DESTINATIONS_SHOWN)
        fprintf(out, "  %-8s%s%zu more destinations\n", label, run->unlisted[list] ? "over " : "",
                count - DESTINATIONS_SHOWN);
}

static void print_alarm(FILE *out, const json_t *row)
{
    char kind[SHOWN_SIZE], text[SHOWN_SIZE];
    uint64_t hosts = number_of(row, "host_count");

    fprintf(out, "%s: %s", shown(row, "kind", kind),
            shown(row, number_of(row, "events") ? "meaning" : "what", text));
    if (hosts > 1)
        fprintf(out, " (and at %" PRIu64 " more host%s)", hosts - 1, hosts == 2 ? "" : "s");
}

static void print_fault(FILE *out, const json_t *row)
{
    char reason[SHOWN_SIZE], text[SHOWN_SIZE];

    fprintf(out, "%s: %s", shown(row, "reason", reason), shown(row, "meaning", text));
    if (*shown(row, "detail", text))
        fprintf(out, ": %s", text);
}

static void print_what(FILE *out, const json_t *row)
{
    char text[SHOWN_SIZE];

    fputs(shown(row, "what", text), out);
}

static void print_command(FILE *out, const json_t *row)
{
    const char *what = text_of(row, "what");
    char text[SHOWN_SIZE];

    // What is ours comes first, so that no command can pass for it.
    fprintf(out, "%s%s", shown(row, "service", text), flag_of(row, "failed") ? ", failed" : "");
    if (*shown(row, "server", text))
        fprintf(out, ", from %s", text);
    fprintf(out, ": %s", text_printable(text, LIMIT_SUMMARY_COMMAND_BYTES + 1, what, strlen(what)));
}

static void print_list(FILE *out, const char *label, const struct run *run, enum list list,
                       size_t most, void (*print)(FILE *out, const json_t *row))
{
    uint64_t count = 0, more = run->unlisted[list];
    const char *key;
    json_t *row;

    json_object_foreach (run->lists[list], key, row) {
        if (++count > most) {
            more++;
            continue;
        }
        print_place(out, label, row);
        print(out, row);
        if (number_of(row, "count") > 1)
            fprintf(out, " (%" PRIu64 " times)", number_of(row, "count"));
        fputc('\n', out);
    }
    if (more > 0)
        fprintf(out, "  %-8s%" PRIu64 " more, which the log has\n", label, more);
}

static void print_text(FILE *out, const char *before, const json_t *text, const char *after)
{
    char safe[SHOWN_SIZE];

    if (json_string_length(text) > 0)
        fprintf(
            out, "%s%s%s", before,
            text_printable(safe, sizeof(safe), json_string_value(text), json_string_length(text)),
            after);
}

static void print_missing(FILE *out, const json_t *missing)
{
    for (size_t i = 0; i < json_array_size(missing); i++)
        print_text(out, "  MISSING ", json_array_get(missing, i), "\n");
}

static void print_run(FILE *out, const struct run *run, const json_t *row)
{
    print_destinations(out, "allowed", run, LIST_ALLOWED);
    print_destinations(out, "denied", run, LIST_DENIED);
    print_list(out, "command", run, LIST_COMMANDS, LIMIT_SUMMARY_COMMANDS, print_command);
    // All of them: whoever reads the result of the run must know what did not really happen.
    print_list(out, "faked", run, LIST_FAKED, SIZE_MAX, print_what);
    print_list(out, "note", run, LIST_NOTES, DESTINATIONS_SHOWN, print_what);
    print_list(out, "FAULT", run, LIST_FAULTS, DESTINATIONS_SHOWN, print_fault);
    print_list(out, "ALARM", run, LIST_ALARMS, SIZE_MAX, print_alarm);
    print_text(out, "  HALTED  ", json_object_get(run->halt, "why"),
               flag_of(run->halt, "released") ? "; released since\n" : "\n");
    print_missing(out, json_object_get(row, "missing"));
    print_text(out, "  ", json_object_get(row, "reach"), "\n");
}

static size_t count_destinations(const json_t *rows)
{
    size_t count = 0, index;
    const json_t *row;

    json_array_foreach (rows, index, row)
        count += is_worth_showing(row) && !is_expected(row);
    return count;
}

// `all` is from summary_json().
static void print_totals(FILE *out, const struct summary *summary, const json_t *all)
{
    size_t alarms = json_array_size(summary->rows[LIST_ALARMS]);
    size_t faults = json_array_size(summary->rows[LIST_FAULTS]);

    fprintf(out, "sallyport: %zu allowed, %zu denied, %zu faked, %zu alarm%s",
            count_destinations(summary->rows[LIST_ALLOWED]),
            count_destinations(summary->rows[LIST_DENIED]),
            json_array_size(summary->rows[LIST_FAKED]), alarms, alarms == 1 ? "" : "s");
    if (faults > 0)
        fprintf(out, ", %zu fault%s", faults, faults == 1 ? "" : "s");
    fprintf(out, "%s%s\n", strcmp(text_of(all, "outcome"), "halted") == 0 ? "; halted" : "",
            flag_of(all, "complete") ? "" : "; the log is incomplete");
    print_missing(out, json_object_get(all, "missing"));
}

static bool has_news(const struct summary *summary, const json_t *all)
{
    size_t count =
        count_destinations(summary->rows[LIST_ALLOWED]) +
        count_destinations(summary->rows[LIST_DENIED]) +
        json_array_size(summary->rows[LIST_FAKED]) + json_array_size(summary->rows[LIST_NOTES]) +
        json_array_size(summary->rows[LIST_COMMANDS]) + json_array_size(summary->rows[LIST_FAULTS]);

    return count > 0 || strcmp(text_of(all, "outcome"), "clean") != 0;
}

void summary_print(const struct summary *summary, FILE *out)
{
    json_t *all = summary_json(summary), *row;
    size_t index;

    if (has_news(summary, all)) {
        print_totals(out, summary, all);
        json_array_foreach (json_object_get(all, "runs"), index, row)
            print_run(out, summary->listed[index], row);
    }
    json_decref(all);
}

static void print_heading(FILE *out, const json_t *row, bool with_gateway)
{
    char text[SHOWN_SIZE];
    const char *key;
    json_t *value;

    fprintf(out, "\nrun %" PRIu64, number_of(row, "run"));
    print_text(out, ", ", json_object_get(row, "name"), "");
    if (with_gateway)
        print_text(out, " on ", json_object_get(row, "gateway"), "");
    json_object_foreach (json_object_get(row, "labels"), key, value) {
        fprintf(out, " %s=", text_printable(text, sizeof(text), key, strlen(key)));
        print_text(out, "", value, "");
    }
    fprintf(out, ": %s\n", text_of(row, "outcome"));
}

// The gravest come first, so that the few that matter in a batch are on the first screen.
void summary_print_runs(const struct summary *summary, FILE *out)
{
    json_t *all = summary_json(summary), *row;
    size_t index;

    print_totals(out, summary, all);
    for (int outcome = OUTCOME_COUNT - 1; outcome >= 0; outcome--) {
        json_array_foreach (json_object_get(all, "runs"), index, row) {
            if (strcmp(text_of(row, "outcome"), outcome_name(outcome)) != 0)
                continue;
            print_heading(out, row, json_array_size(json_object_get(all, "gateways")) > 1);
            print_run(out, summary->listed[index], row);
        }
    }
    json_decref(all);
}
