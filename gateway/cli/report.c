// SPDX-License-Identifier: BSD-3-Clause
// `sallyport report`: what the sandboxes in a log did, as a page, text, JSON or CSV.
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "report/page.h"
#include "report/selection.h"
#include "report/summary.h"
#include "report/tally.h"

enum format {
    FORMAT_HTML,
    FORMAT_JSON,
    FORMAT_TEXT,
    FORMAT_CSV
};

struct report {
    enum format format;
    const char *output;
    const char *warc;
    struct selection selection;
    struct merge logs;
    struct summary *summary;
    struct page *page;
};

// The gateway's own lines that show a run to be cut short, or absent.
static bool affects_completeness(const struct entry *entry, bool in_time)
{
    return entry_is_action(entry, "start") || (in_time && entry_is_action(entry, "lost"));
}

// It is given every event, because those that are not selected still show whether lines are
// missing.
static bool visit(void *context, const struct entry *entry, const char *line, size_t size)
{
    const struct report *report = context;
    bool named = selection_has_sandbox(&report->selection, entry);
    bool in_time = selection_has_time(&report->selection, entry);
    bool selected = named && in_time;

    (void)line;
    (void)size;
    if (entry_is_gateways(entry) ? !selected && !affects_completeness(entry, in_time) : !named)
        return true;

    report->summary->is_merged = report->logs.gateways > 0;
    size_t run = summary_add_entry(report->summary, entry, selected);

    if (selected && report->format == FORMAT_HTML)
        page_add(report->page, entry, run);
    return true;
}

static void render(const struct report *report, FILE *out)
{
    json_t *summary = summary_json(report->summary);

    if (report->format == FORMAT_HTML) {
        page_write(report->page, summary, out);
    } else if (report->format == FORMAT_TEXT) {
        summary_print_runs(report->summary, out);
    } else if (report->format == FORMAT_CSV) {
        summary_write_csv(report->summary, out);
    } else {
        json_dumpf(summary, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        fputc('\n', out);
    }
    json_decref(summary);
}

static bool deliver(const struct report *report, struct error *error)
{
    bool to_file = report->output && strcmp(report->output, "-") != 0;
    FILE *out = to_file ? fopen(report->output, "we") : stdout;
    const char *name = to_file ? report->output : "the report";
    bool written;

    if (!out)
        return fail_errno(error, "cannot write %s", name);
    render(report, out);
    written = (fflush(out) == 0 && !ferror(out)) || fail_errno(error, "cannot write %s", name);
    if (to_file)
        fclose(out);
    return written;
}

// A scorer must not take a misspelt name for a sandbox that behaved.
static bool selects_something(const struct summary *summary, struct error *error)
{
    return summary->events > 0 || summary->whole_log ||
           fail(error, "the log has no event of such a sandbox");
}

// CSV has no place for what is wrong with the log as a whole, and a page may go unread.
static void warn_of_missing_lines(const struct summary *summary)
{
    json_t *missing = summary_missing(summary);
    size_t incomplete = 0;

    for (size_t i = 0; i < json_array_size(missing); i++)
        diagnose("%s", json_string_value(json_array_get(missing, i)));
    json_decref(missing);
    if (!summary->whole_log && summary->log_losses > 0)
        diagnose("the gateway has discarded or lost part of its log, so runs may be absent");
    for (size_t i = 0; i < summary->listed_count; i++) {
        missing = run_missing(summary->listed[i], summary->unreadable);
        incomplete += json_array_size(missing) > 0;
        json_decref(missing);
    }
    if (incomplete > 0)
        diagnose("lines are missing from %zu of %zu run%s", incomplete, summary->listed_count,
                 summary->listed_count == 1 ? "" : "s");
}

static int make_report(struct report *report)
{
    struct exchanges *exchanges = exchanges_new(report->logs.paths[0], report->warc);
    struct error error;
    bool made;

    report->summary = summary_new();
    report->summary->whole_log = !report->selection.sandboxes && report->selection.label_count == 0;
    report->page = page_new();
    page_show_exchanges(report->page, exchanges);
    made = selection_read(&(struct selection){0}, &report->logs, visit, report,
                          &report->summary->unreadable, &error) &&
           selects_something(report->summary, &error) && deliver(report, &error);
    if (made) {
        warn_of_missing_lines(report->summary);
        exchanges_warn(exchanges);
    }
    page_free(report->page);
    exchanges_free(exchanges);
    summary_free(report->summary);
    if (!made)
        diagnose("%s", error.text);
    return made ? EXIT_SUCCESS : EXIT_USAGE;
}

static int run_report(int argc, char **argv)
{
    static const struct option options[] = {
        SELECTION_OPTIONS,
        {"output", required_argument, NULL, 'o'},
        {"warc", required_argument, NULL, 'w'},
        {"json", no_argument, NULL, 'j'},
        {"text", no_argument, NULL, 't'},
        {"csv", no_argument, NULL, 'c'},
        {0},
    };
    struct report report = {0};
    struct error error;

    for (int option; (option = command_option(argc, argv, "o:", options)) != -1;) {
        enum format format = option == 'j'   ? FORMAT_JSON
                             : option == 't' ? FORMAT_TEXT
                             : option == 'c' ? FORMAT_CSV
                                             : FORMAT_HTML;

        if (format != FORMAT_HTML && report.format != FORMAT_HTML)
            return usage_error("give only one of --json, --csv and --text");
        if (option == 'o')
            report.output = optarg;
        else if (option == 'w')
            report.warc = optarg;
        else if (format != FORMAT_HTML)
            report.format = format;
        else if (!selection_option(&report.selection, option, optarg, &error))
            return usage_error("%s", error.text);
    }
    if (report.format == FORMAT_HTML && !report.output && isatty(STDOUT_FILENO))
        return usage_error("name the page with -o report.html, or ask for --text, --json or --csv");
    const char *url = getenv("SALLYPORT_GATEWAY");

    if (optind == argc && url && *url && !command_state_named())
        return usage_error(
            "a remote gateway's log is not here; name what 'sallyport export' gives");
    char *own = (char *)command_state();

    report.logs = optind < argc
                      ? selection_logs(&report.selection, argv + optind, (size_t)(argc - optind))
                      : selection_logs(&report.selection, &own, 1);
    return make_report(&report);
}

static const struct command report_command = {
    .name = "report",
    .summary = "Write a page, JSON or CSV on what sandboxes did",
    .usage = "[-o FILE] [--json | --csv | --text] [OPTIONS] [LOG...]",
    .help = "LOG is a file, a state folder, or - for standard input. The default is the\n"
            "state folder's log, with its rotated files. Logs may be of several gateways, in\n"
            "any order and with repeats.\n"
            "\n"
            "Options:\n"
            "  -o, --output FILE  Write there instead of to standard output\n"
            "  --json             The summary, for a scorer\n"
            "  --csv              A row for each run, for a spreadsheet\n"
            "  --text             Each run's summary, as run prints it\n"
            "  --warc FILE        Take headers and bodies from this file, and not from warc/\n"
            "                     beside the log\n"
            "  --sandbox LIST     Only these sandboxes, separated by commas\n"
            "  --label KEY=VALUE  Only sandboxes with this label\n"
            "  --since TIME       From 2030-01-31T12:00:00Z, or from an age such as 15m\n"
            "  --until TIME       Before it\n"
            "\n"
            "Examples:\n"
            "  sallyport report --sandbox agent-7 -o report.html\n"
            "  sallyport report --json run.jsonl\n"
            "  sallyport report --label batch=nightly --csv -o runs.csv\n",
    .run = run_report,
};
COMMAND(report_command);
