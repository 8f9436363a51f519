// SPDX-License-Identifier: BSD-3-Clause
// Finds the subcommand, prints help, and reads the options that all commands share.
#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/program.h"
#include "base/text.h"

REGISTRY_DECLARE(commands);

enum {
    OPTIONS_MAX = 48,
    OPTION_STATE = 0x7000,
    OPTION_HELP,
    OPTION_GATEWAY,
    OPTION_TLS_CERT,
    OPTION_TLS_KEY,
    OPTION_TLS_CA,
    OPTION_TIMEOUT,
    USUAL_TIMEOUT = 30, // a halt can wait for a frozen worker to be replaced
    LONGEST_TIMEOUT = 86400,
};

static const char remote_help[] =
    "\nRemote:\n"
    "  --gateway URL    Another host's, as https://HOST:PORT; or SALLYPORT_GATEWAY\n"
    "  --tls-ca FILE    The CA of the gateway's certificate; or SALLYPORT_TLS_CA\n"
    "  --tls-cert FILE  Your certificate; or SALLYPORT_TLS_CERT\n"
    "  --tls-key FILE   Its key, unless it is in that file; or SALLYPORT_TLS_KEY\n";

static const char fleet_help[] =
    "\nSeveral gateways:\n"
    "  Repeat --gateway and --state, or separate URLs by commas or spaces. The\n"
    "  status is 1 unless all of them answer.\n"
    "  --timeout N      Seconds that each of several has to answer; 30 by default\n";

static const struct command *running;

// What the options that all commands share have said.
static struct shared_options {
    const char *state;
    const char *gateway;
    json_t *gateways; // every --state and --gateway
    uint64_t timeout;
    struct tls_files tls;
} given;

static const struct command *find_command(const char *name)
{
    const struct command *command;

    REGISTRY_FOREACH (commands, command) {
        if (strcmp(command->name, name) == 0)
            return command;
    }
    return NULL;
}

// The listed command that follows `after` in the alphabet.
static const struct command *next_listed(const struct command *after)
{
    const struct command *command;
    const struct command *next = NULL;

    REGISTRY_FOREACH (commands, command) {
        if (command->summary && (!after || strcmp(command->name, after->name) > 0) &&
            (!next || strcmp(command->name, next->name) < 0))
            next = command;
    }
    return next;
}

static void print_overview(FILE *out)
{
    fputs("Usage: sallyport COMMAND [OPTION...]\n\n"
          "A default-deny egress gateway and honeynet redirector for sandboxes.\n\nCommands:\n",
          out);
    for (const struct command *at = next_listed(NULL); at; at = next_listed(at))
        fprintf(out, "  %-9s %s\n", at->name, at->summary);
    fputs("\nEvery command takes --help, --version, and --state DIR (or SALLYPORT_STATE) to\n"
          "name the folder with the control socket, the CA and the log.\n\n"
          "Example:\n  sallyport run --policy policy.conf -- curl https://docs.example.com/\n",
          out);
}

static void print_help(const struct command *command)
{
    printf("Usage: sallyport %s %s\n", command->name, command->usage ? command->usage : "");
    if (command->summary)
        printf("\n%s\n", command->summary);
    if (command->help)
        printf("\n%s", command->help);
    if (command->remote)
        fputs(remote_help, stdout);
    if (command->fleet)
        fputs(fleet_help, stdout);
}

int usage_error(const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    if (!running) {
        diagnose("%s (see `sallyport --help`)", error.text);
        return EXIT_USAGE;
    }
    diagnose("%s: %s (see `sallyport %s --help`)", running->name, error.text, running->name);
    return running->usage_status ? running->usage_status : EXIT_USAGE;
}

// A gateway that is named twice would be counted twice.
static void add_gateway(const char *text, size_t size)
{
    json_t *gateway = json_stringn_nocheck(text, size - (size > 1 && text[size - 1] == '/'));
    bool known = false;

    given.gateways = given.gateways ? given.gateways : json_array();
    for (size_t i = 0; i < json_array_size(given.gateways); i++)
        known |= json_equal(json_array_get(given.gateways, i), gateway);
    if (!known)
        json_array_append(given.gateways, gateway);
    json_decref(gateway);
}

static void add_urls(const char *list)
{
    static const char separators[] = ", \t\r\n";
    const char *at = list + strspn(list, separators);

    do {
        size_t size = strcspn(at, separators);

        if (!text_after(at, "https://"))
            exit(usage_error("the gateway's URL must be https://HOST:PORT, and not '%.*s'",
                             (int)size, at));
        add_gateway(at, size);
        at += size + strspn(at + size, separators);
    } while (*at);
}

int command_option(int argc, char **argv, const char *short_options, const struct option *options)
{
    struct option all[OPTIONS_MAX + 8] = {
        {"state", required_argument, NULL, OPTION_STATE},
        {"help", no_argument, NULL, OPTION_HELP},
        {"gateway", required_argument, NULL, OPTION_GATEWAY},
        {"tls-cert", required_argument, NULL, OPTION_TLS_CERT},
        {"tls-key", required_argument, NULL, OPTION_TLS_KEY},
        {"tls-ca", required_argument, NULL, OPTION_TLS_CA},
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    };
    size_t count = running->fleet ? 7 : running->remote ? 6 : 2;
    const char *own = short_options ? short_options : "";
    bool in_order = own[0] == '+';
    char letters[2 * OPTIONS_MAX];

    for (size_t i = 0; options && options[i].name; i++) {
        INVARIANT(i < OPTIONS_MAX);
        all[count++] = options[i];
    }
    all[count] = (struct option){0};
    snprintf(letters, sizeof(letters), "%s:%s", in_order ? "+" : "", own + in_order);

    for (;;) {
        int option = getopt_long(argc, argv, letters, all, NULL);

        switch (option) {
        case OPTION_STATE:
            if (!*optarg)
                exit(usage_error("--state needs a folder"));
            given.state = optarg;
            if (running->fleet)
                add_gateway(optarg, strlen(optarg));
            break;
        case OPTION_GATEWAY:
            given.gateway = optarg;
            add_urls(optarg);
            break;
        case OPTION_TIMEOUT:
            if (!number_parse(optarg, LONGEST_TIMEOUT, &given.timeout) || given.timeout == 0)
                exit(usage_error("--timeout takes 1 to %d seconds", LONGEST_TIMEOUT));
            break;
        case OPTION_TLS_CERT:
            given.tls.certificate = optarg;
            break;
        case OPTION_TLS_KEY:
            given.tls.key = optarg;
            break;
        case OPTION_TLS_CA:
            given.tls.ca = optarg;
            break;
        case OPTION_HELP:
            print_help(running);
            exit(EXIT_SUCCESS);
        case ':':
            exit(usage_error("%s needs a value", argv[optind - 1]));
        case '?':
            if (optopt > ' ' && optopt <= '~' && strncmp(argv[optind - 1], "--", 2) != 0)
                exit(usage_error("unknown option -%c", optopt));
            exit(usage_error("unknown option %s", argv[optind - 1]));
        default:
            return option;
        }
    }
}

static const char *option_or_variable(const char *option, const char *name)
{
    const char *variable = getenv(name);

    return option ? option : variable && *variable ? variable : NULL;
}

const char *command_state_named(void)
{
    return option_or_variable(given.state, "SALLYPORT_STATE");
}

const json_t *command_gateways(void)
{
    const char *urls = option_or_variable(NULL, "SALLYPORT_GATEWAY");

    if (!given.gateways && urls)
        add_urls(urls);
    if (!given.gateways)
        add_gateway(command_state(), strlen(command_state()));
    return given.gateways;
}

unsigned command_timeout(void)
{
    return (unsigned)given.timeout;
}

const char *command_url(void)
{
    if (given.state && given.gateway)
        exit(usage_error("give only one of --state and --gateway"));
    if (!running->remote || given.state || !option_or_variable(given.gateway, "SALLYPORT_GATEWAY"))
        return NULL;
    if (json_array_size(command_gateways()) > 1)
        exit(usage_error("name one gateway; only list, halt and release take several"));
    return json_string_value(json_array_get(given.gateways, 0));
}

const char *command_gateway(void)
{
    return command_url() ? command_url() : command_state();
}

struct tls_files command_tls_files(void)
{
    const char *certificate = option_or_variable(given.tls.certificate, "SALLYPORT_TLS_CERT");
    const char *key = option_or_variable(given.tls.key, "SALLYPORT_TLS_KEY");

    return (struct tls_files){certificate, key ? key : certificate,
                              option_or_variable(given.tls.ca, "SALLYPORT_TLS_CA")};
}

const char *command_state(void)
{
    static char *own_folder;
    const char *named = command_state_named();
    const char *states = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (named)
        return named;
    if (geteuid() != 0 && !own_folder) {
        if (states && *states)
            own_folder = must_format("%s/sallyport", states);
        else if (home && *home)
            own_folder = must_format("%s/.local/state/sallyport", home);
    }
    return own_folder ? own_folder : "/var/lib/sallyport";
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int run_implied(void)
{
    const struct command *command;

    REGISTRY_FOREACH (commands, command) {
        if (command->implied && command->implied()) {
            char *arguments[] = {(char *)command->name, NULL};

            running = command;
            return command->run(1, arguments);
        }
    }
    print_overview(stderr);
    return EXIT_USAGE;
}

int command_dispatch(int argc, char **argv)
{
    char **whole = argv++;
    struct error error;

    json_decref(given.gateways);
    given = (struct shared_options){.timeout = USUAL_TIMEOUT};
    if (--argc < 1)
        return run_implied();
    if (strcmp(argv[argc > 1 && find_command(argv[0])], "--version") == 0) {
        puts("sallyport " SALLYPORT_VERSION);
        return EXIT_SUCCESS;
    }
    bool asks_help = is_help(argv[0]) || strcmp(argv[0], "help") == 0;
    if (asks_help && argc == 1) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    const char *name = argv[asks_help];
    running = find_command(name);
    if (!running)
        return name[0] == '-' ? usage_error("%s goes after the command", name)
                              : usage_error("there is no command \"%s\"", name);
    if (running->program) {
        program_exec(running->program, whole, &error);
        diagnose("%s", error.text);
        return EXIT_USAGE;
    }
    if (asks_help || (argc > 1 && is_help(argv[1]))) {
        print_help(running);
        return EXIT_SUCCESS;
    }
    return running->run(argc, argv);
}
