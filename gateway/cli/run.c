// SPDX-License-Identifier: BSD-3-Clause
// `sallyport run`: one command in a fresh sandbox.
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/ipc/server_wire.h"
#include "base/json.h"
#include "base/os/program.h"
#include "base/text.h"
#include "certs/trust.h"
#include "cli/client.h"
#include "cli/session.h"
#include "runner/exec.h"

#define SERVER_INIT "/usr/sbin/.init"

enum {
    MIN_MEGABYTES = 4,
    MAX_MEGABYTES = 1 << 30,
    MAX_CPUS = 4096,
    MAX_PROCESSES = 1 << 22, // the kernel's PID_MAX_LIMIT
};

struct run {
    struct session session;
    struct sandbox sandbox;
    struct strings variables; // from --env
    const char *profile;
};

static void plan_environment(struct run *run)
{
    static const char *const basics[] = {
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME=/root",
        "USER=root",
        "LOGNAME=root",
        "TERM",
        "LANG",
        "LC_ALL",
        "TZ",
    };
    struct strings *environment = &run->sandbox.environment;
    const struct identity *identity = &run->sandbox.identity;
    char **trust = trust_environment(TRUST_STORES_FOLDER);

    for (size_t i = 0; i < COUNT_OF(basics); i++)
        strings_set_variable(environment, basics[i]);
    // As root, tar fails unless it can give files to the archive's users.
    if (identity->kind != IDENTITY_SHIFTED || identity->count == 1)
        strings_set_variable(environment, "TAR_OPTIONS=--no-same-owner");
    for (char **setting = trust; *setting; setting++)
        strings_set_variable(environment, *setting);
    for (size_t i = 0; i < run->variables.count; i++)
        strings_set_variable(environment, run->variables.items[i]);
    trust_environment_free(trust);
}

PRINTF_LIKE(3, 4) static void add_text(struct view *view, const char *path, const char *format, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    view_add_file(view, path, text, strlen(text));
}

// A sandbox in a container sees none of the host's files, so its servers get only the system's.
static void plan_server(struct run *run)
{
    static char init[] = SERVER_INIT, *argv[] = {init, NULL};
    const struct server_files *server = run->session.server;
    struct view *view = &run->sandbox.view;

    run->sandbox.argv = argv;
    run->sandbox.hostname = server->hostname;
    view->writable = true;
    strings_add_all(&view->only, "/bin", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr",
                    "/var/lib/dpkg", "/var/lock", "/var/run", NULL);
    view_add_file(view, SERVER_INIT, server->init, server->init_size);
    view_add_file(view, SERVER_INIT SERVER_SETUP_ENDING, server->setup, server->setup_size);
}

static bool plan_trust(struct run *run, struct error *error)
{
    char *ca = client_ca(run->session.state, error);
    bool ok = ca && trust_stores_plan(&run->sandbox.view, &run->sandbox.anchors, ca, error);

    anchors_load_nss();
    free(ca);
    return ok;
}

static bool plan_view(struct run *run, struct error *error)
{
    struct view *view = &run->sandbox.view;

    // The gateway answers DNS whatever the address. This is its own, on the default link.
    add_text(view, "/etc/resolv.conf", "nameserver 192.168.127.1\n");
    add_text(view, "/etc/hostname", "%s\n", run->sandbox.hostname);
    add_text(view, "/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost ip6-localhost\n",
             run->sandbox.hostname);
    view_reserve(view, run->session.persistent_state);
    for (size_t i = 0; i < run->session.secrets.count; i++)
        view_hide(view, run->session.secrets.items[i]);
    for (size_t i = 0; i < run->session.state_folders.count; i++)
        view_hide_state(view, run->session.state_folders.items[i]);
    view_hide(view, run->profile);
    view_hide(view, run->sandbox.exec.path);
    view_hide(view, "/etc/sallyport");
    view_omit(view, "/proc/self/exe");
    char *programs = programs_folder(error); // a client of a daemon works without them

    view_omit(view, programs);
    free(programs);
    run->sandbox.identity = identity_choose();
    return plan_trust(run, error) && view_finish(view, &run->sandbox.identity, error);
}

static bool listen_for_exec(struct run *run, struct error *error)
{
    struct exec_address address = {run->session.persistent_state,
                                   text_of(run->session.request, "name")};

    return exec_listen(&run->sandbox.exec, &address, error);
}

static bool start(struct run *run, struct error *error)
{
    struct sandbox *sandbox = &run->sandbox;

    if (!filter_build(&sandbox->filter, run->profile, error) ||
        !cgroups_create(&sandbox->cgroups, error) || !session_open(&run->session, error) ||
        !listen_for_exec(run, error) || !plan_view(run, error))
        return false;
    plan_environment(run);
    if (!sandbox_create(sandbox, error))
        return false;
    json_object_set_new(run->session.request, "netns",
                        json_sprintf("/proc/%d/ns/net", sandbox->pid));
    return session_attach(&run->session, sandbox->pid, error) && sandbox_start(sandbox, error);
}

static struct sandbox_report supervise(struct run *run)
{
    struct sandbox_report report = {0};
    struct signalfd_siginfo signal;
    enum session_wake wake;

    while ((wake = session_wait(&run->session, run->sandbox.channel, &signal)) == SESSION_SIGNAL)
        sandbox_pass_signal(run->sandbox.channel, &run->sandbox.streams, &signal);
    run->sandbox.streams.terminating |= run->session.timed_out;
    if (wake == SESSION_READABLE)
        sandbox_wait(&run->sandbox, &report);
    if (report.end == SANDBOX_FORBIDDEN)
        session_forbidden_call(&run->session, report.text.text);
    return report;
}

static bool parse_memory(const char *text, uint64_t *megabytes, struct error *error)
{
    char *unit;
    double number = strtod(text, &unit);
    bool gigabytes = strcasecmp(unit, "G") == 0;

    number *= gigabytes ? 1024 : 1;
    if (!(number >= MIN_MEGABYTES && number <= MAX_MEGABYTES) ||
        (*unit && !gigabytes && strcasecmp(unit, "M") != 0))
        return fail(error, "--memory takes a size from %dM, such as 512M or 4G, not \"%s\"",
                    MIN_MEGABYTES, text);
    *megabytes = (uint64_t)number;
    return true;
}

static bool parse_cpus(const char *text, uint64_t *thousandths, struct error *error)
{
    char *end;
    double number = strtod(text, &end);

    if (*end || !(number >= 0.01 && number <= MAX_CPUS))
        return fail(error, "--cpus takes a number from 0.01 to %d, not \"%s\"", MAX_CPUS, text);
    *thousandths = (uint64_t)(number * 1000 + 0.5);
    return true;
}

static bool take_option(struct run *run, int option, struct error *error)
{
    struct cgroups *cgroups = &run->sandbox.cgroups;
    uint64_t *processes = &cgroups->of[RESOURCE_PROCESSES].limit;

    switch (option) {
    case 'b':
    case 'r':
        return view_share(&run->sandbox.view, optarg, option == 'b', error);
    case 'w':
        run->sandbox.view.writable = true;
        return true;
    case 'e':
        return session_variable_option(&run->variables, optarg, error);
    case 's':
        run->profile = optarg;
        return true;
    case 'm':
        return parse_memory(optarg, &cgroups->of[RESOURCE_MEMORY].limit, error);
    case 'c':
        return parse_cpus(optarg, &cgroups->of[RESOURCE_CPU].limit, error);
    case 'p':
        return (number_parse(optarg, MAX_PROCESSES, processes) && *processes > 0) ||
               fail(error, "--processes takes a number from 1 to %d, not \"%s\"", MAX_PROCESSES,
                    optarg);
    case 'g':
        cgroups->parent = optarg;
        return optarg[0] == '/' ||
               fail(error, "--cgroup takes a path such as /evals, not \"%s\"", optarg);
    default:
        return session_option(&run->session, option, optarg, error);
    }
}

static bool parse(struct run *run, int argc, char **argv, struct error *error)
{
    static const struct option options[] = {
        SESSION_OPTIONS,
        {"bind", required_argument, NULL, 'b'},
        {"ro-bind", required_argument, NULL, 'r'},
        {"env", required_argument, NULL, 'e'},
        {"seccomp", required_argument, NULL, 's'},
        {"writable-root", no_argument, NULL, 'w'},
        {"memory", required_argument, NULL, 'm'},
        {"cpus", required_argument, NULL, 'c'},
        {"processes", required_argument, NULL, 'p'},
        {"cgroup", required_argument, NULL, 'g'},
        {0},
    };
    bool ok = view_share_directory(&run->sandbox.view, error);

    for (int option; ok && (option = command_option(argc, argv, "+", options)) != -1;)
        ok = take_option(run, option, error);
    run->sandbox.argv = argv + optind;
    run->sandbox.hostname = SANDBOX_HOSTNAME;
    if (ok && run->session.server)
        plan_server(run);
    return ok && (run->sandbox.argv[0] ||
                  fail(error, "no command given; try `sallyport run --policy F -- COMMAND`"));
}

static int run_main(int argc, char **argv)
{
    // Static, because the thread that copies input outlives this function.
    static struct run run;
    struct sandbox_report report = {.end = SANDBOX_FAILED};

    session_init(&run.session, "run");
    if (parse(&run, argc, argv, &report.text) && start(&run, &report.text))
        report = supervise(&run);
    sandbox_destroy(&run.sandbox);
    strings_clear(&run.variables);
    if (report.end == SANDBOX_NOT_RUN)
        diagnose("%s", report.text.text);
    if (report.end == SANDBOX_FAILED)
        session_fail(&run.session, &report.text);
    report.hits = cgroups_hits(&run.sandbox.cgroups);
    int status = session_close(&run.session, report.status);

    limit_hits_print(&report.hits);
    exec_close(&run.sandbox.exec, run.session.halted      ? EXIT_HALTED
                                  : run.session.timed_out ? EXIT_TIMED_OUT
                                                          : EXIT_OWN_FAILURE);
    cgroups_remove(&run.sandbox.cgroups);
    return status;
}

static const struct command run_command = {
    .name = "run",
    .summary = "Run a command in a fresh sandbox",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENTS]",
    .help = "Options:\n" SESSION_HELP
            "  --bind PATH      Share a folder or file, as the working directory is\n"
            "  --ro-bind PATH   The same, read-only\n"
            "  --env K[=V]      Set a variable, or pass on the caller's\n"
            "  --seccomp F      An OCI or Docker profile; a call that it kills halts the run\n"
            "  --writable-root  Let it change the host's files, in a copy that is thrown away\n"
            "  --memory SIZE    The most memory for all its processes, such as 512M or 4G\n"
            "  --cpus N         The most CPU time, in CPUs, such as 0.5 or 2\n"
            "  --processes N    The most processes and threads\n"
            "  --cgroup PATH    Make the cgroup for those limits in this one, not the caller's\n"
            "\n"
            "It uses the daemon at --state, or else a gateway of its own. It exits as the\n"
            "command did; with 123 if halted, 124 on timeout and 125 on its own failure.\n"
            "\n"
            "Examples:\n"
            "  sallyport run --policy p.conf -- curl https://example.com/\n"
            "  sallyport run --policy conf/strict.conf --seccomp conf/seccomp.json -- make\n",
    .run = run_main,
    .usage_status = EXIT_OWN_FAILURE,
};
COMMAND(run_command);
