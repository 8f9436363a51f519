// SPDX-License-Identifier: BSD-3-Clause
// `sallyport events`: prints the log for people. Its text is a sandbox's, and stays text.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/events/line_text.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"
#include "report/selection.h"

enum {
    SHOWN_SIZE = 4 * ENTRY_TEXT_SIZE,
    OUTPUT_BYTES = 64 << 10,
    DATE_SIZE = 10,
    CLOCK_SIZE = 12, // to the millisecond
};

#define PLAIN "\033[0m"
#define DIM "\033[2m"

struct printer {
    bool json;
    bool colour;
    bool all;
    char date[DATE_SIZE + 1];
    size_t sandbox_width;
    struct merge logs;
};

static void put_own(const char *text)
{
    fputs_unlocked(text, stdout);
}

// Returns the width that it took.
static size_t pad(size_t used, size_t width)
{
    for (; used < width; used++)
        putchar_unlocked(' ');
    return used;
}

static size_t put(const char *text, size_t width)
{
    char shown[SHOWN_SIZE];
    size_t size = strlen(text);

    if (size >= sizeof(shown) || text_plain_span(text, size, '\\') < size) {
        text = text_printable(shown, sizeof(shown), text, size);
        size = strlen(text);
    }
    fwrite_unlocked(text, 1, size, stdout);
    return pad(size, width);
}

static void paint(const struct printer *printer, const char *code)
{
    if (printer->colour)
        put_own(code);
}

static const char *colour_of(const struct entry *entry)
{
    if (entry_is(entry, "alert"))
        return "\033[1;31m";
    if (strcmp(entry->verdict, "allow") == 0)
        return "\033[32m";
    return strcmp(entry->verdict, "decoy") == 0 ? "\033[33m" : "\033[31m";
}

// The date is a line of its own, whenever it changes.
static void print_time(struct printer *printer, const char *timestamp)
{
    char date[DATE_SIZE + 1], clock[CLOCK_SIZE + 1];

    text_copy(date, sizeof(date), timestamp);
    text_copy(clock, sizeof(clock), strlen(timestamp) > DATE_SIZE ? timestamp + DATE_SIZE + 1 : "");
    paint(printer, DIM);
    if (strcmp(date, printer->date) != 0) {
        put(date, 0);
        puts(" (UTC)");
        memcpy(printer->date, date, sizeof(date));
    }
    put(clock, CLOCK_SIZE + 2);
    paint(printer, PLAIN);
}

static void print_place(const struct entry *entry)
{
    bool bracketed = entry->port && strchr(entry->host, ':');
    size_t width = put(bracketed ? "[" : "", 0);
    char port[sizeof("]:65535")];

    width += put(entry->host, 0);
    *number_put(stpcpy(port, bracketed ? "]:" : ":"), entry->port, 1) = '\0';
    if (entry->port)
        width += put(port, 0);
    if (width > 0)
        pad(width, width < 26 ? 28 : width + 2);
}

static void print_why(const struct printer *printer, const struct entry *entry)
{
    bool allowed = strcmp(entry->reason, "allowed") == 0;

    if (*entry->faked) {
        paint(printer, "\033[35m");
        put_own("  faked: ");
        put(entry->faked, 0);
    }
    paint(printer, PLAIN DIM);
    if (entry_is(entry, "alert") || (entry->is_verdict && (!allowed || *entry->rule))) {
        put_own("  [");
        put(entry_is(entry, "alert") ? entry_text(entry, "sallyport", "alarm")
            : allowed                ? ""
                                     : entry->reason,
            0);
        if (*entry->rule)
            put_own(allowed ? "rule " : ", rule ");
        put(entry->rule, 0);
        putchar_unlocked(']');
    }
    paint(printer, PLAIN);
}

static void print_entry(struct printer *printer, const struct entry *entry)
{
    char text[ENTRY_TEXT_SIZE];

    print_time(printer, entry->timestamp);
    if (printer->logs.gateways > 1) {
        put(entry->gateway, 0);
        put_own("  ");
    }
    printer->sandbox_width = size_min(put(entry->sandbox, printer->sandbox_width), 32);
    put_own("  ");
    paint(printer, colour_of(entry));
    put(entry_is(entry, "alert") ? "ALARM" : entry->verdict, 7);
    paint(printer, PLAIN);
    put(entry->type, 8);
    print_place(entry);
    put(entry_describe(entry, text), 0);
    print_why(printer, entry);
    putchar_unlocked('\n');
}

// The gateway's own lines are ASCII, and pass unchanged so that their chain can still be verified.
static void print_json(const struct entry *entry, const char *line, size_t size)
{
    size_t plain = 0;

    while ((plain += text_plain_span(line + plain, size - plain, '\\')) < size &&
           line[plain] == '\\')
        plain++;
    if (plain == size) {
        fwrite_unlocked(line, 1, size, stdout);
    } else {
        json_t *event = entry_tree(entry);

        json_dumpf(event, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        json_decref(event);
    }
    putchar_unlocked('\n');
}

// An alert of plain denial repeats the line before it, unless the policy acted on it.
static bool is_bookkeeping(const struct entry *entry)
{
    if (entry_is(entry, "alert"))
        return entry->alarm == ALARM_DENIED && !entry_is_alarming(entry);
    return entry_is(entry, "stats") || (entry_is(entry, "flow") && entry->follow_up) ||
           entry->is_routine;
}

static bool visit(void *context, const struct entry *entry, const char *line, size_t size)
{
    struct printer *printer = context;

    if (printer->json)
        print_json(entry, line, size);
    else if (printer->all || !is_bookkeeping(entry))
        print_entry(printer, entry);
    return !ferror_unlocked(stdout);
}

// The stream becomes standard input, which the log's reader takes as it would a pipe.
static int follow_remote(const struct selection *selection, struct printer *printer)
{
    static char dash[] = "-", *const input[] = {dash};
    struct error error;
    uint64_t unreadable;
    int status;
    int fd = client_open(command_url(), "GET", "/v1/events", NULL, &status, &error);

    if (fd < 0)
        return client_failure(status, &error);
    INVARIANT(dup2(fd, STDIN_FILENO) == STDIN_FILENO);
    printer->logs = (struct merge){.paths = input, .path_count = 1, .streams = true};
    if (!selection_read(selection, &printer->logs, visit, printer, &unreadable, &error) ||
        (fflush(stdout) != 0 && !fail_errno(&error, "cannot write")))
        return client_failure(0, &error);
    diagnose("the stream from %s has ended, so later events are missing", command_url());
    return EXIT_DENIED;
}

// A pipe may never end, so its lines cannot wait to be sorted.
static bool is_pipe(const char *path)
{
    struct stat status;

    return (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
           !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static int run_events(int argc, char **argv)
{
    static const struct option options[] = {
        SELECTION_OPTIONS,
        {"type", required_argument, NULL, 'T'},
        {"verdict", required_argument, NULL, 'V'},
        {"reason", required_argument, NULL, 'R'},
        {"host", required_argument, NULL, 'H'},
        {"flow", required_argument, NULL, 'F'},
        {"denied", no_argument, NULL, 'D'},
        {"alarms", no_argument, NULL, 'A'},
        {"all", no_argument, NULL, 'a'},
        {"follow", no_argument, NULL, 'f'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    struct printer printer = {.colour = isatty(STDOUT_FILENO) && !getenv("NO_COLOR")};
    struct selection selection = {0};
    struct error error;
    uint64_t unreadable;
    bool follow = false;

    for (int option; (option = command_option(argc, argv, "af", options)) != -1;) {
        follow |= option == 'f';
        printer.json |= option == 'j';
        printer.all |= strchr("aATRF", option) != NULL;
        if (!selection_option(&selection, option, optarg, &error))
            return usage_error("%s", error.text);
    }
    if (follow && argc - optind > 1)
        return usage_error("-f follows one log at most");
    if (optind == argc && command_url())
        return follow ? follow_remote(&selection, &printer)
                      : usage_error("a remote gateway gives only new events, with -f; for a "
                                    "sandbox's past ones use 'sallyport export'");
    char *own = (char *)command_state();
    static char output[OUTPUT_BYTES];

    setvbuf(stdout, output, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof(output));
    printer.logs = optind < argc
                       ? selection_logs(&selection, argv + optind, (size_t)(argc - optind))
                       : selection_logs(&selection, &own, 1);
    printer.logs.follow = follow;
    printer.logs.streams |= follow || (argc - optind == 1 && is_pipe(argv[optind]));
    if (!selection_read(&selection, &printer.logs, visit, &printer, &unreadable, &error) ||
        (fflush(stdout) != 0 && !fail_errno(&error, "cannot write"))) {
        diagnose("%s", error.text);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

static const struct command events_command = {
    .name = "events",
    .summary = "Print the event log",
    .usage = "[-f] [OPTIONS] [LOG...]",
    .help = "LOG is a file, a state folder, or - for standard input. The default is the\n"
            "state folder's log, with its rotated files. Files may be of several gateways, in\n"
            "any order and with repeats. A LIST is separated by commas.\n"
            "\n"
            "Options:\n"
            "  -f, --follow       Wait for more, across rotation\n"
            "  -a, --all          Also show follow-ups, repeats and routine refusals\n"
            "  --json             Print every selected event as its line of JSON\n"
            "  --sandbox LIST     Only these sandboxes\n"
            "  --label KEY=VALUE  Only sandboxes with this label\n"
            "  --type LIST        flow, dns, tls, http, decoy, alert, control, stats\n"
            "  --verdict LIST     allow, decoy, reject, drop\n"
            "  --denied           Any verdict but allow\n"
            "  --alarms           Only alerts\n"
            "  --reason LIST      Only these reasons\n"
            "  --host HOST        A name and all below it, an address or a prefix\n"
            "  --flow ID          One flow\n"
            "  --since TIME       From 2030-01-31T12:00:00Z, or from an age such as 15m\n"
            "  --until TIME       Before it\n"
            "\n"
            "Examples:\n"
            "  sallyport events -f --denied\n"
            "  sallyport events --sandbox agent-7 --host example.com --json\n",
    .run = run_events,
    .remote = true,
};
COMMAND(events_command);
