// SPDX-License-Identifier: BSD-3-Clause
// `sallyport report`: what the sandboxes in a log did, as a page, as text or as JSON.
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "report/page.h"
#include "report/selection.h"
#include "report/tally.h"

enum format {
    FORMAT_HTML,
    FORMAT_JSON,
    FORMAT_TEXT
};

struct report {
    enum format format;
    const char *output;
    struct summary *summary;
    struct page *page;
};

static bool visit(void *context, const struct entry *entry, const char *line, size_t size)
{
    const struct report *report = context;

    (void)line;
    (void)size;
    summary_add_entry(report->summary, entry);
    if (report->format == FORMAT_HTML)
        page_add(report->page, entry);
    return true;
}

static void render(const struct report *report, FILE *out)
{
    json_t *summary = summary_json(report->summary);

    if (report->format == FORMAT_HTML) {
        page_write(report->page, summary, out);
    } else if (report->format == FORMAT_TEXT) {
        summary_print(report->summary, out);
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
static bool selects_something(const struct report *report, const struct selection *selection,
                              struct error *error)
{
    return report->summary->events > 0 || (!selection->sandboxes && selection->label_count == 0) ||
           fail(error, "the log has no event of such a sandbox");
}

static int make_report(struct report *report, const struct selection *selection, const char *log)
{
    struct error error;
    bool made;

    report->summary = summary_new();
    report->page = page_new();
    made = selection_read(selection, log, false, visit, report, &report->summary->unreadable,
                          &error) &&
           selects_something(report, selection, &error) && deliver(report, &error);
    page_free(report->page);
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
        {"json", no_argument, NULL, 'j'},
        {"text", no_argument, NULL, 't'},
        {0},
    };
    struct selection selection = {0};
    struct report report = {0};
    struct error error;

    for (int option; (option = command_option(argc, argv, "o:", options)) != -1;) {
        if ((option == 'j' || option == 't') && report.format != FORMAT_HTML)
            return usage_error("give only one of --json and --text");
        if (option == 'o')
            report.output = optarg;
        else if (option == 'j' || option == 't')
            report.format = option == 'j' ? FORMAT_JSON : FORMAT_TEXT;
        else if (!selection_option(&selection, option, optarg, &error))
            return usage_error("%s", error.text);
    }
    if (argc - optind > 1)
        return usage_error("give one log at most");
    if (report.format == FORMAT_HTML && !report.output && isatty(STDOUT_FILENO))
        return usage_error("name the page with -o report.html, or ask for --text or --json");
    return make_report(&report, &selection, optind < argc ? argv[optind] : command_state());
}

static const struct command report_command = {
    .name = "report",
    .summary = "Write a page, or JSON, on what sandboxes did",
    .usage = "[-o FILE] [--json | --text] [OPTIONS] [LOG]",
    .help = "LOG is a file, a state folder, or - for standard input. The default is the\n"
            "state folder's log, with its rotated files.\n"
            "\n"
            "Options:\n"
            "  -o, --output FILE  Write there instead of to standard output\n"
            "  --json             The summary, for a scorer\n"
            "  --text             The summary, as run prints it\n"
            "  --sandbox LIST     Only these sandboxes, separated by commas\n"
            "  --label KEY=VALUE  Only sandboxes with this label\n"
            "  --since TIME       From 2030-01-31T12:00:00Z, or from an age such as 15m\n"
            "  --until TIME       Before it\n"
            "\n"
            "Examples:\n"
            "  sallyport report --sandbox agent-7 -o report.html\n"
            "  sallyport report --json run.jsonl\n",
    .run = run_report,
};
COMMAND(report_command);
