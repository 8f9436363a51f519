// SPDX-License-Identifier: BSD-3-Clause
// `sallyport list`, `detach` and `policy set`, which act on attached sandboxes.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"

static const struct option json_option[] = {{"json", no_argument, NULL, 'j'}, {0}};

static bool wants_json(int argc, char **argv)
{
    bool json = false;

    while (command_option(argc, argv, "", json_option) != -1)
        json = true;
    return json;
}

static size_t widest_name(const json_t *sandboxes, size_t width)
{
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        size_t length = json_string_length(json_object_get(json_array_get(sandboxes, i), "name"));

        width = length > width ? length : width;
    }
    return width;
}

static int widest_in(const json_t *list, int width)
{
    return (int)widest_name(json_object_get(list, "detached"),
                            widest_name(json_object_get(list, "sandboxes"), (size_t)width));
}

// `gateway` is the last column, and NULL if there is only one.
static void end_row(const char *gateway)
{
    printf("%s%s\n", gateway ? "  " : "", gateway ? gateway : "");
}

static void print_heading(int width, const char *gateway)
{
    printf("%-*s  %-11s  %-10s  %-12s  %6s  %8s  %8s  %6s", width, "NAME", "STATE", "PORT",
           "POLICY", "FLOWS", "ALLOWED", "DENIED", "ALARMS");
    end_row(gateway);
}

static void print_detached(const json_t *list, int width, const char *gateway)
{
    const json_t *detached = json_object_get(list, "detached");
    uint64_t unlisted = number_of(list, "detached_count") - json_array_size(detached);

    for (size_t i = 0; i < json_array_size(detached); i++) {
        printf("%-*s  %-11s  %-10s  %-12s  %6s  %8s  %8s  %6s", width,
               text_of(json_array_get(detached, i), "name"), "quarantined", "detached", "-", "-",
               "-", "-", "-");
        end_row(gateway);
    }
    if (unlisted > 0)
        diagnose("%" PRIu64 " more detached names are in quarantine; the state folder's holds/ has "
                 "a file for each",
                 unlisted);
}

static void print_rows(const json_t *list, int width, const char *gateway)
{
    const json_t *sandboxes = json_object_get(list, "sandboxes");
    json_t *sandbox;
    size_t i;

    json_array_foreach (sandboxes, i, sandbox) {
        json_t *totals = json_object_get(sandbox, "totals");
        json_t *verdicts = json_object_get(totals, "verdicts");
        uint64_t alarms = 0;
        const char *kind;
        json_t *count;

        json_object_foreach (json_object_get(totals, "alarms"), kind, count)
            alarms += (uint64_t)json_integer_value(count);
        printf("%-*s  %-11s  %-10s  %-12.12s  %6" PRIu64 "  %8" PRIu64 "  %8" PRIu64 "  %6" PRIu64,
               width, text_of(sandbox, "name"), text_of(sandbox, "state"),
               text_of(json_object_get(sandbox, "port"), "kind"), text_of(sandbox, "policy_digest"),
               number_of(json_object_get(sandbox, "counters"), "flows"),
               number_of(verdicts, "allow"),
               number_of(verdicts, "decoy") + number_of(verdicts, "reject") +
                   number_of(verdicts, "drop"),
               alarms);
        end_row(gateway);
    }
    print_detached(list, width, gateway);
}

static void print_table(const json_t *list)
{
    int width = widest_in(list, (int)strlen("NAME"));

    print_heading(width, NULL);
    print_rows(list, width, NULL);
}

static void print_tables(const json_t *answers, const char *sandbox)
{
    int width = (int)strlen("NAME");
    json_t *answer;
    size_t i;

    (void)sandbox;
    json_array_foreach (answers, i, answer)
        width = widest_in(json_object_get(answer, "reply"), width);
    print_heading(width, "GATEWAY");
    json_array_foreach (answers, i, answer)
        print_rows(json_object_get(answer, "reply"), width, text_of(answer, "gateway"));
}

static int run_list(int argc, char **argv)
{
    bool json = wants_json(argc, argv);
    struct error error;
    int status;

    if (optind < argc)
        return usage_error("unexpected argument '%s'", argv[optind]);
    if (fleet_is_named())
        return fleet_ask(
            &(struct fleet_call){"GET", NULL, "/v1/sandboxes", NULL, json, print_tables});
    json_t *reply = client_call(command_gateway(), "GET", "/v1/sandboxes", NULL, &status, &error);

    if (!reply)
        return client_failure(status, &error);
    if (json)
        client_print(reply);
    else
        print_table(reply);
    json_decref(reply);
    return EXIT_SUCCESS;
}

static const struct command list_command = {
    .name = "list",
    .summary = "Show the attached sandboxes, with their counters",
    .usage = "[--json]",
    .help = "A name that is detached but still in quarantine has the port \"detached\".\n"
            "\n"
            "Options:\n"
            "  --json  Print all that the API gives\n"
            "\n"
            "Examples:\n"
            "  sallyport list\n"
            "  sallyport list --json | jq -r '.sandboxes[].name'\n",
    .run = run_list,
    .remote = true,
    .fleet = true,
};
COMMAND(list_command);

static int run_detach(int argc, char **argv)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'}, {"receipt", required_argument, NULL, 'r'}, {0}};
    const char *path = NULL;
    bool json = false;
    json_t *reply;

    for (int option; (option = command_option(argc, argv, "", known)) != -1;) {
        json |= option == 'j';
        path = option == 'r' ? optarg : path;
    }
    if (optind != argc - 1)
        return usage_error("name one sandbox");
    int status = client_ask("DELETE", argv[optind], "", NULL, &reply);

    if (reply && json)
        client_print(reply);
    if (reply && path &&
        json_dump_file(json_object_get(reply, "receipt"), path, JSON_COMPACT) != 0) {
        diagnose("it is detached, but %s cannot be written; see 'sallyport export'", path);
        status = EXIT_USAGE;
    }
    json_decref(reply);
    return status;
}

static const struct command detach_command = {
    .name = "detach",
    .summary = "Erase a sandbox from the gateway, and sign its receipt",
    .usage = "NAME [--receipt FILE] [--json]",
    .help = "Options:\n"
            "  --receipt FILE  Also write the receipt there\n"
            "  --json          Print the totals and the receipt\n"
            "\n"
            "Examples:\n"
            "  sallyport detach task1 --receipt task1.receipt\n",
    .run = run_detach,
    .remote = true,
};
COMMAND(detach_command);

static int run_policy(int argc, char **argv)
{
    bool json = wants_json(argc, argv);
    struct error error;
    json_t *reply;

    if (optind != argc - 3 || strcmp(argv[optind], "set") != 0)
        return usage_error("give 'set', a sandbox and a policy file");
    json_t *request = json_object();

    if (!client_add_policy(request, argv[optind + 2], &error)) {
        json_decref(request);
        return client_failure(0, &error);
    }
    int status = client_ask("PUT", argv[optind + 1], "/policy", request, &reply);

    if (reply && json)
        client_print(reply);
    json_decref(reply);
    return status;
}

static const struct command policy_command = {
    .name = "policy",
    .summary = "Replace a sandbox's policy while it runs",
    .usage = "set NAME FILE [--json]",
    .help = "Returns once every open flow that the new policy denies has been ended.\n"
            "\n"
            "Options:\n"
            "  --json  Print the sandbox\n"
            "\n"
            "Examples:\n"
            "  sallyport policy set task1 locked-down.conf\n",
    .run = run_policy,
    .remote = true,
};
COMMAND(policy_command);
