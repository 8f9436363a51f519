// SPDX-License-Identifier: BSD-3-Clause
// Writes the table of runs as CSV (RFC 4180). Any text in it may be a sandbox's, and must stay text
// in a spreadsheet.
#include <stdlib.h>

#include "base/json.h"
#include "base/limit.h"
#include "base/text.h"
#include "report/summary.h"
#include "report/tally.h"

enum {
    // Spreadsheets refuse a cell of over 32,767 characters, and escaping can double this.
    CELL_SIZE = 16000
};

struct column {
    const char *name;
    const char *group; // the object of the run's row that holds the value, or NULL
    const char *key;
    void (*write)(const json_t *value, FILE *out); // for a value that is not plain
};

static void write_labels(const json_t *labels, FILE *out)
{
    const char *key, *separator = "";
    json_t *value;

    json_object_foreach ((json_t *)labels, key, value) {
        fprintf(out, "%s%s=%s", separator, key,
                json_is_string(value) ? json_string_value(value) : "");
        separator = " | ";
    }
}

static void write_texts(const json_t *texts, FILE *out)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        fprintf(out, "%s%s", i ? " | " : "", json_string_value(json_array_get(texts, i)));
}

static void write_attempts(const json_t *attempts, FILE *out)
{
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);
        const char *what = text_of(attempt, "what");

        fprintf(out, "%s%s%s%s", i ? " | " : "", text_of(attempt, "host"), *what ? " " : "", what);
    }
}

// Each is cut, so that a long one leaves room in the cell for the rest.
static void write_commands(const json_t *commands, FILE *out)
{
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        const char *what = text_of(command, "what");
        size_t size = size_min(strlen(what), LIMIT_SUMMARY_COMMAND_BYTES);

        fprintf(out, "%s%s%s: %.*s%s", i ? " | " : "", text_of(command, "host"),
                flag_of(command, "failed") ? ", failed" : "", (int)size, what,
                what[size] ? "..." : "");
    }
}

// Scripts may count columns, so new ones go at the end.
static const struct column columns[] = {
    {"run", NULL, "run", NULL},
    {"name", NULL, "name", NULL},
    {"labels", NULL, "labels", write_labels},
    {"outcome", NULL, "outcome", NULL},
    {"why", NULL, "why", NULL},
    {"halted", NULL, "halted", NULL},
    {"halt_cause", "halt", "cause", NULL},
    {"released", "halt", "released", NULL},
    {"first_alarm", "first_alarm", "kind", NULL},
    {"first_alarm_host", "first_alarm", "host", NULL},
    {"first_alarm_time", "first_alarm", "first", NULL},
    {"alarms", NULL, "alarms", write_texts},
    {"tried", NULL, "tried", write_attempts},
    {"hosts_tried", NULL, "hosts_tried", NULL},
    {"hosts_reached", NULL, "hosts_reached", NULL},
    {"reach", NULL, "reach", NULL},
    {"faked", NULL, "faked", NULL},
    {"faults", NULL, "faults", NULL},
    {"complete", NULL, "complete", NULL},
    {"missing", NULL, "missing", write_texts},
    {"first", NULL, "first", NULL},
    {"last", NULL, "last", NULL},
    {"ended", NULL, "ended", NULL},
    {"events", NULL, "events", NULL},
    {"allow", "verdicts", "allow", NULL},
    {"decoy", "verdicts", "decoy", NULL},
    {"reject", "verdicts", "reject", NULL},
    {"drop", "verdicts", "drop", NULL},
    {"sandbox_id", NULL, "sandbox_id", NULL},
    {"policy", NULL, "policy", NULL},
    {"commands", NULL, "commands", NULL},
    {"first_commands", NULL, "first_commands", write_commands},
    {"gateway", NULL, "gateway", NULL},
};

static bool starts_formula(const char *text)
{
    text += strspn(text, " \"");
    return *text && strchr("=+-@", *text);
}

// An apostrophe makes a spreadsheet take a formula as text. Where the list separator is a
// semicolon, a cell begins after each of those as well, quoted or not.
static void write_cell(const char *text, size_t size, FILE *out)
{
    char shown[CELL_SIZE];

    text_printable(shown, sizeof(shown), text, size);
    fputc('"', out);
    for (const char *at = shown; *at; at++) {
        if ((at == shown || at[-1] == ';') && starts_formula(at))
            fputc('\'', out);
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputc('"', out);
}

static void write_value(const struct column *column, const json_t *row, FILE *out)
{
    const json_t *value =
        json_object_get(column->group ? json_object_get(row, column->group) : row, column->key);

    if (column->write) {
        char *text;
        size_t size;
        FILE *cell = open_memstream(&text, &size);

        INVARIANT(cell);
        column->write(value, cell);
        fclose(cell);
        write_cell(text, size, out);
        free(text);
    } else if (json_is_string(value)) {
        write_cell(json_string_value(value), json_string_length(value), out);
    } else if (value) {
        json_dumpf(value, out, JSON_ENCODE_ANY);
    }
}

void summary_write_csv(const struct summary *summary, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        fprintf(out, "%s%s", columns[i].name, i + 1 < COUNT_OF(columns) ? "," : "\r\n");
    for (size_t run = 0; run < summary->listed_count; run++) {
        json_t *row = run_row(summary, summary->listed[run]);

        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            write_value(&columns[i], row, out);
            fputs(i + 1 < COUNT_OF(columns) ? "," : "\r\n", out);
        }
        json_decref(row);
    }
}
