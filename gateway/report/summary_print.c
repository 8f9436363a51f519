// SPDX-License-Identifier: BSD-3-Clause
// Prints a summary for a terminal. Every text in it may be a sandbox's, and is escaped.
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "report/tally.h"

enum {
    DESTINATIONS_SHOWN = 12,
    PORTS_SHOWN = 3,
    PLACE_WIDTH = 30,
    SHOWN_SIZE = 300,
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

static void print_destination(FILE *out, const json_t *row)
{
    char verdict[SHOWN_SIZE], text[SHOWN_SIZE], sent[AMOUNT_TEXT_SIZE], received[AMOUNT_TEXT_SIZE];
    bool allowed = strcmp(shown(row, "verdict", verdict), "allow") == 0;

    print_place(out, allowed ? "allowed" : "denied", row);
    print_activity(out, row);
    if (!allowed)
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

static void print_destinations(FILE *out, const char *label, const struct tally *tally)
{
    size_t count = 0;
    const char *key;
    json_t *row;

    json_object_foreach (tally->rows, key, row) {
        if (number_of(row, "events") > 0 && !flag_of(row, "routine") &&
            ++count <= DESTINATIONS_SHOWN)
            print_destination(out, row);
    }
    if (count > DESTINATIONS_SHOWN)
        fprintf(out, "  %-8s%s%zu more destinations\n", label, tally->unlisted ? "over " : "",
                count - DESTINATIONS_SHOWN);
}

static void print_alarms(FILE *out, const struct tally *tally)
{
    char kind[SHOWN_SIZE], text[SHOWN_SIZE];
    const char *key;
    json_t *row;

    json_object_foreach (tally->rows, key, row) {
        print_place(out, "ALARM", row);
        fprintf(out, "%s: %s\n", shown(row, "kind", kind),
                shown(row, number_of(row, "events") ? "meaning" : "what", text));
    }
}

// All of them: whoever reads the result of the run must know what did not really happen.
static void print_faked(FILE *out, const struct tally *tally)
{
    char text[SHOWN_SIZE];
    const char *key;
    json_t *row;

    json_object_foreach (tally->rows, key, row) {
        print_place(out, "faked", row);
        fputs(shown(row, "what", text), out);
        if (number_of(row, "count") > 1)
            fprintf(out, " (%" PRIu64 " times)", number_of(row, "count"));
        fputc('\n', out);
    }
    if (tally->unlisted)
        fprintf(out, "  %-8s%" PRIu64 " more, which the log has\n", "faked", tally->unlisted);
}

static size_t count_destinations(const struct tally *tally)
{
    size_t count = 0;
    const char *key;
    json_t *row;

    json_object_foreach (tally->rows, key, row)
        count += number_of(row, "events") > 0 && !flag_of(row, "routine");
    return count;
}

void summary_print(const struct summary *summary, FILE *out)
{
    size_t allowed = count_destinations(&summary->allowed),
           denied = count_destinations(&summary->denied);
    size_t alarms = json_object_size(summary->alarms.rows),
           faked = json_object_size(summary->faked.rows);

    if (allowed + denied + alarms + faked == 0)
        return;
    fprintf(out, "sallyport: %zu allowed, %zu denied, %zu faked, %zu alarm%s%s\n", allowed, denied,
            faked, alarms, alarms == 1 ? "" : "s", summary->halted ? "; halted" : "");
    print_destinations(out, "allowed", &summary->allowed);
    print_destinations(out, "denied", &summary->denied);
    print_faked(out, &summary->faked);
    print_alarms(out, &summary->alarms);
}
