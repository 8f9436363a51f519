// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's first process. It keeps the capabilities that its commands lose, which is also what
// stops them from tracing it. It reads the sandbox's system calls, never its output.
//
// It waits for its id maps, builds the root, reports that, and waits to be told to start. From then
// on each command has a thread (launch.h), and the first thread takes calls from `exec` and reaps
// orphans. When the first command ends, init kills all that is left and reports the status.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/ipc/channel.h"
#include "base/os/netlink.h"
#include "runner/exec.h"
#include "runner/launch.h"

struct start {
    const struct sandbox *sandbox;
    int client; // from `exec`, or -1 for the first command
    bool unshared;
    sem_t taken;
};

static atomic_int execs;

static _Noreturn void exit_with_error(const struct sandbox *sandbox, const char *what)
{
    struct sandbox_report report = {.end = SANDBOX_FAILED};

    fail_errno(&report.text, "cannot %s", what);
    launch_end_sandbox(sandbox, &report);
}

// With descriptors of its own, a thread can set the standard three for its command alone.
static void *command_thread(void *context)
{
    struct start *start = context;
    const struct sandbox *sandbox = start->sandbox;
    int client = start->client;
    bool unshared = start->unshared = unshare(CLONE_FILES) == 0;

    sem_post(&start->taken);
    if (unshared && client < 0) {
        launch_run(sandbox, &(struct launch){.argv = sandbox->argv,
                                             .environment = sandbox->environment.items,
                                             .interactive = sandbox->streams.interactive,
                                             .channel = sandbox->channel});
    } else if (unshared) {
        execs++;
        exec_serve(sandbox, client, execs <= LIMIT_RUN_EXECS);
        execs--;
    }
    return NULL;
}

static bool start_thread(const struct sandbox *sandbox, int client)
{
    struct start start = {.sandbox = sandbox, .client = client};
    pthread_t thread;

    sem_init(&start.taken, 0, 0);
    errno = pthread_create(&thread, NULL, command_thread, &start);
    if (errno != 0)
        return false;
    pthread_detach(thread);
    while (sem_wait(&start.taken) != 0)
        continue;
    return start.unshared;
}

static _Noreturn void supervise(const struct sandbox *sandbox)
{
    struct signalfd_siginfo signal_info;
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    struct pollfd sources[] = {{signalfd(-1, &children, SFD_CLOEXEC), POLLIN, 0},
                               {sandbox->exec.path ? sandbox->exec.listener : -1, POLLIN, 0},
                               {sandbox->channel, 0, 0}};

    if (sources[0].fd < 0 || prctl(PR_SET_DUMPABLE, 0) != 0 || !start_thread(sandbox, -1))
        exit_with_error(sandbox, "prepare for the command");
    while (!sources[2].revents) {
        if (poll(sources, COUNT_OF(sources), -1) < 0 && errno != EINTR)
            exit_with_error(sandbox, "watch the sandbox");
        if (sources[0].revents && read(sources[0].fd, &signal_info, sizeof(signal_info)) > 0)
            while (waitpid(-1, NULL, WNOHANG | __WALL | __WNOTHREAD) > 0)
                continue;
        int client = sources[1].revents ? accept4(sources[1].fd, NULL, NULL, SOCK_CLOEXEC) : -1;

        if (client >= 0 && !start_thread(sandbox, client))
            exec_refuse(client, "the sandbox's first process cannot start a thread");
        fd_close(&client);
    }
    _exit(0);
}

static bool close_all_but_ours(const struct sandbox *sandbox)
{
    int kept[3 + 2 * RESOURCE_COUNT] = {sandbox->channel};
    size_t count = 1;

    if (sandbox->exec.path) {
        kept[count++] = sandbox->exec.listener;
        kept[count++] = sandbox->exec.ending[0];
    }
    for (size_t i = 0; i < RESOURCE_COUNT; i++) {
        kept[count++] = sandbox->cgroups.of[i].join;
        kept[count++] = sandbox->cgroups.of[i].events;
    }
    for (int first = STDERR_FILENO + 1, next = 0; next < INT_MAX; first = next + (next < INT_MAX)) {
        next = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (kept[i] >= first && kept[i] < next)
                next = kept[i];
        if (first < next && close_range((unsigned)first, (unsigned)next - 1, 0) != 0)
            return false;
    }
    return true;
}

static bool raise_loopback(struct error *error)
{
    struct netlink *netlink = netlink_open(NETLINK_ROUTE, 0, error);
    bool ok = netlink && netlink_link_up(netlink, 1, 0, NULL, error);

    netlink_close(netlink);
    return ok;
}

static const char *home_of(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->environment.count; i++)
        if (strncmp(sandbox->environment.items[i], "HOME=", strlen("HOME=")) == 0)
            return sandbox->environment.items[i] + strlen("HOME=");
    return NULL;
}

static bool build(struct sandbox *sandbox, int *master, struct error *error)
{
    if (!identity_assume(&sandbox->identity, error) || !raise_loopback(error) ||
        !view_enter(&sandbox->view, &sandbox->identity, error))
        return false;
    trust_stores_fill_home(&sandbox->view, &sandbox->anchors, home_of(sandbox));
    // The death signal is set after the last change of user, which would clear it. If the parent
    // has gone already, reading the channel fails.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || setsid() < 0 ||
        sethostname(sandbox->hostname, strlen(sandbox->hostname)) != 0)
        return fail_errno(error, "cannot set up the sandbox's first process");
    return streams_adopt(&sandbox->streams, master, error) &&
           filter_enter_landlock(&sandbox->filter, error);
}

void sandbox_init(struct sandbox *sandbox, int channel)
{
    struct sandbox_report report = {.end = SANDBOX_FAILED};
    struct sandbox_request request;
    int master = -1;

    if (recv(channel, &request, sizeof(request), 0) != sizeof(request))
        _exit(0);
    if (build(sandbox, &master, &report.text))
        report.end = SANDBOX_EXITED;
    if (send_with_fds(channel, &report, sizeof(report), &master, master >= 0) < 0 ||
        report.end != SANDBOX_EXITED)
        _exit(1);
    sandbox->channel = channel;
    if (!close_all_but_ours(sandbox) ||
        recv(channel, &request, sizeof(request), 0) != sizeof(request))
        _exit(1);
    supervise(sandbox);
}
