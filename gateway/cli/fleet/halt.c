// SPDX-License-Identifier: BSD-3-Clause
// `sallyport halt` and `release`, which put a sandbox in quarantine and let it out.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"

static void print_halted(const json_t *answers, const char *sandbox)
{
    for (size_t i = 0; i < json_array_size(answers); i++)
        printf("%s: %s is halted\n", text_of(json_array_get(answers, i), "gateway"),
               sandbox ? sandbox : "every sandbox");
}

static int run_halt(int argc, char **argv)
{
    static const struct option known[] = {
        {"all", no_argument, NULL, 'a'},   {"reason", required_argument, NULL, 'r'},
        {"pause", no_argument, NULL, 'p'}, {"kill", no_argument, NULL, 'k'},
        {"json", no_argument, NULL, 'j'},  {0},
    };
    const char *reason = NULL;
    bool given[UINT8_MAX + 1] = {0};
    struct error error;
    json_t *reply;
    int status;

    for (int option; (option = command_option(argc, argv, "", known)) != -1;) {
        given[option] = true;
        reason = option == 'r' ? optarg : reason;
    }
    if (argc - optind != !given['a'])
        return usage_error("name one sandbox, or give --all");
    json_t *request = json_pack("{sbsbso*}", "pause", given['p'], "kill", given['k'], "reason",
                                reason && *reason ? json_text(reason) : NULL);

    if (fleet_is_named())
        return fleet_ask(&(struct fleet_call){"POST", argv[optind],
                                              given['a'] ? "/v1/halt" : "/halt", request,
                                              given['j'], print_halted});
    if (given['a']) {
        reply = client_call(command_gateway(), "POST", "/v1/halt", request, &status, &error);
        status = reply ? EXIT_SUCCESS : client_failure(status, &error);
    } else {
        status = client_ask("POST", argv[optind], "/halt", request, &reply);
    }
    if (reply && given['j'])
        client_print(reply);
    json_decref(reply);
    return status;
}

static const struct command halt_command = {
    .name = "halt",
    .summary = "Cut a sandbox off, with its open flows",
    .usage = "(NAME | --all) [--reason TEXT] [--pause | --kill] [--json]",
    .help = "Returns once nothing more can leave. 'sallyport release' ends the quarantine.\n"
            "\n"
            "Options:\n"
            "  --all          Every sandbox\n"
            "  --reason TEXT  For the log\n"
            "  --pause        Also pause its virtual machine or its processes\n"
            "  --kill         Also kill its process, with all descendants\n"
            "  --json         Print what was halted\n"
            "\n"
            "Examples:\n"
            "  sallyport halt task1 --pause --reason 'reading the answer key'\n"
            "  sallyport halt --all\n",
    .run = run_halt,
    .remote = true,
    .fleet = true,
};
COMMAND(halt_command);

static void print_approval(const json_t *reply, const char *sandbox)
{
    if (flag_of(reply, "released"))
        printf("%s is released\n", sandbox);
    else
        printf("%s stays in quarantine: %zu of %" PRIu64 " users have approved\n", sandbox,
               json_array_size(json_object_get(reply, "approvals")),
               number_of(reply, "approvals_needed"));
}

static void print_approvals(const json_t *answers, const char *sandbox)
{
    for (size_t i = 0; i < json_array_size(answers); i++) {
        printf("%s: ", text_of(json_array_get(answers, i), "gateway"));
        print_approval(json_object_get(json_array_get(answers, i), "reply"), sandbox);
    }
}

static int run_release(int argc, char **argv)
{
    static const struct option known[] = {
        {"reason", required_argument, NULL, 'r'}, {"json", no_argument, NULL, 'j'}, {0}};
    const char *reason = "";
    bool json = false;
    json_t *reply;

    for (int option; (option = command_option(argc, argv, "", known)) != -1;) {
        json |= option == 'j';
        reason = option == 'r' ? optarg : reason;
    }
    if (optind != argc - 1 || !*reason)
        return usage_error("name one sandbox, and give a --reason for the log");
    json_t *request = json_pack("{so}", "reason", json_text(reason));

    if (fleet_is_named())
        return fleet_ask(
            &(struct fleet_call){"POST", argv[optind], "/release", request, json, print_approvals});
    int status = client_ask("POST", argv[optind], "/release", request, &reply);

    if (reply && json)
        client_print(reply);
    else if (reply)
        print_approval(reply, argv[optind]);
    json_decref(reply);
    return status;
}

static const struct command release_command = {
    .name = "release",
    .summary = "Approve the end of a quarantine",
    .usage = "NAME --reason TEXT [--json]",
    .help = "The quarantine ends when enough different users have approved: two, unless the\n"
            "configuration says otherwise. Do not use sudo, which makes everyone root.\n"
            "\n"
            "Options:\n"
            "  --reason TEXT  For the log\n"
            "  --json         Print the approvals, and whether it is released\n"
            "\n"
            "Examples:\n"
            "  sallyport release task1 --reason 'a false alarm: the task names that host'\n",
    .run = run_release,
    .remote = true,
    .fleet = true,
};
COMMAND(release_command);
