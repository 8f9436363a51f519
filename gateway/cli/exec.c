// SPDX-License-Identifier: BSD-3-Clause
// `sallyport exec`: one more command in a sandbox that `run` holds open.
#include "runner/exec.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cli/session.h"

enum {
    KILL_MILLISECONDS = 1000
};

struct request {
    struct exec exec;
    const char *name;
    uint64_t timeout; // seconds, or 0
};

static bool parse(struct request *request, int argc, char **argv, struct error *error)
{
    static const struct option options[] = {
        {"env", required_argument, NULL, 'e'},
        {"workdir", required_argument, NULL, 'w'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    bool ok = true;

    strings_set_variable(&request->exec.variables, "TERM");
    // Options may stand on either side of the name.
    while (ok) {
        int option = command_option(argc, argv, "+", options);

        if (option == 'e')
            ok = session_variable_option(&request->exec.variables, optarg, error);
        else if (option == 't')
            ok = session_timeout_option(&request->timeout, optarg, error);
        else if (option == 'w')
            request->exec.directory = optarg;
        else if (!request->name && optind < argc && strcmp(argv[optind - 1], "--") != 0)
            request->name = argv[optind++];
        else
            break;
    }
    request->exec.argv = argv + optind;
    return ok && ((request->name && optind < argc) ||
                  fail(error, "a sandbox and a command are needed; try `sallyport exec NAME -- "
                              "COMMAND`"));
}

static int explain_end(const struct request *request, const struct sandbox_report *report)
{
    limit_hits_print(&report->hits);
    if (report->text.text[0])
        diagnose("%s", report->text.text);
    if (report->end != SANDBOX_FAILED)
        return report->status;
    if (report->text.text[0])
        return EXIT_OWN_FAILURE;
    diagnose("'%s' %s before the command ended", request->name,
             report->status == EXIT_HALTED      ? "was halted"
             : report->status == EXIT_TIMED_OUT ? "ran out of time"
                                                : "came to an end");
    return report->status ? report->status : EXIT_OWN_FAILURE;
}

static void time_out(struct request *request, struct sandbox_report *report)
{
    struct exec *exec = &request->exec;

    // In a paused sandbox, the kill takes effect at the release.
    exec->streams.terminating = true;
    if (exec->started && sandbox_request_send(exec->channel, SIGKILL, SIGNAL_GROUP) &&
        poll(&(struct pollfd){exec->channel, POLLIN, 0}, 1, KILL_MILLISECONDS) > 0)
        exec_receive(exec, report);
    report->end = SANDBOX_EXITED;
    report->status = EXIT_TIMED_OUT;
    fail(&report->text, "killed after %lu seconds", (unsigned long)request->timeout);
}

static void supervise(struct request *request, struct sandbox_report *report)
{
    struct exec *exec = &request->exec;
    struct itimerspec limit = {.it_value.tv_sec = (time_t)request->timeout};
    struct signalfd_siginfo signal;
    struct pollfd sources[] = {{exec->channel, POLLIN, 0},
                               {timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), POLLIN, 0},
                               {session_watch_signals(&report->text), POLLIN, 0}};
    bool ok = sources[2].fd >= 0 && timerfd_settime(sources[1].fd, 0, &limit, NULL) == 0;

    while (ok && (poll(sources, COUNT_OF(sources), -1) >= 0 || errno == EINTR)) {
        if (sources[0].revents && exec_receive(exec, report))
            return;
        if (sources[1].revents) {
            time_out(request, report);
            return;
        }
        if (!sources[2].revents || read(sources[2].fd, &signal, sizeof(signal)) <= 0)
            continue;
        if (exec->started) {
            sandbox_pass_signal(exec->channel, &exec->streams, &signal);
        } else if (streams_signal_ends((int)signal.ssi_signo)) {
            *report = (struct sandbox_report){.status = EXIT_SIGNAL_BASE + (int)signal.ssi_signo};
            return;
        }
    }
    fail_errno(&report->text, "cannot wait for the command");
}

static int exec_main(int argc, char **argv)
{
    // Static, because the thread that copies input outlives this function.
    static struct request request;
    struct sandbox_report report = {.end = SANDBOX_FAILED};

    request = (struct request){.exec = {.channel = -1, .ending = -1}};
    streams_open_standard();
    signal(SIGPIPE, SIG_IGN);
    if (parse(&request, argc, argv, &report.text) &&
        exec_send(&request.exec, &(struct exec_address){command_state(), request.name},
                  &report.text))
        supervise(&request, &report);
    exec_finish(&request.exec);
    return explain_end(&request, &report);
}

static const struct command exec_command = {
    .name = "exec",
    .summary = "Run one more command in a sandbox of `run`",
    .usage = "[OPTIONS] NAME -- COMMAND [ARGUMENTS]",
    .help = "Options:\n"
            "  --env K[=V]    Set a variable, or pass on the caller's\n"
            "  --workdir DIR  Start there, not in the sandbox's working directory\n"
            "  --timeout S    Kill its process group after S seconds, and exit 124\n"
            "\n"
            "The command has the sandbox's files, network, trust and limits. It exits as the\n"
            "command did; with 123 if halted, 124 on timeout and 125 on its own failure.\n"
            "\n"
            "Examples:\n"
            "  sallyport run --name task1 --policy p.conf -- sleep infinity &\n"
            "  sallyport exec task1 -- pip install requests\n",
    .run = exec_main,
    .usage_status = EXIT_OWN_FAILURE,
};
COMMAND(exec_command);
