// SPDX-License-Identifier: BSD-3-Clause
// Starts and reaps child processes.
#include "control/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/program.h"
#include "control/control.h"

struct child {
    pid_t pid;
    int pidfd;
    struct event *event;
    child_exit_fn *exited;
    void *context;
};

static void on_child(evutil_socket_t fd, short what, void *context)
{
    struct child *child = context;
    int status = 0;

    if (!(what & EV_READ)) {
        kill(-child->pid, SIGKILL);
        return;
    }
    waitpid(child->pid, &status, 0);
    event_free(child->event);
    child->exited(child->context, status);
    close(fd);
    free(child);
}

static struct child *adopt(pid_t pid, child_exit_fn *exited, void *context, struct error *error)
{
    int pidfd = pidfd_open(pid, 0);

    if (pidfd < 0) {
        fail_errno(error, "cannot watch a child process (that takes Linux 5.3 or later)");
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return NULL;
    }
    struct child *child = must_alloc(sizeof(*child));

    *child = (struct child){pid, pidfd, NULL, exited, context};
    child->event = event_new(control.base, pidfd, EV_READ | EV_PERSIST, on_child, child);
    event_add(child->event, NULL);
    return child;
}

struct child *child_of_program(const char *program, const char *const *arguments, int input,
                               child_exit_fn *exited, void *context, struct error *error)
{
    pid_t pid = program_spawn(program, arguments, input, -1, STDERR_FILENO, error);

    return pid < 0 ? NULL : adopt(pid, exited, context, error);
}

static _Noreturn void become(const char *const *arguments, const struct credentials *user,
                             int input)
{
    static const char *const environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin", NULL};
    int null = open("/dev/null", O_WRONLY);
    bool root = credentials_is_root(user);

    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    // Only root's programs may write among the gateway's own diagnostics.
    if (!user->is_remote && setsid() >= 0 && dup2(input, STDIN_FILENO) >= 0 &&
        dup2(null, STDOUT_FILENO) >= 0 && (root || dup2(null, STDERR_FILENO) >= 0) &&
        chdir("/") == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        (root || (setgroups(user->group_count, user->groups) == 0 && setgid(user->gid) == 0 &&
                  setuid(user->uid) == 0))) {
        closefrom(STDERR_FILENO + 1);
        execve(arguments[0], (char *const *)arguments, (char *const *)environment);
    }
    _exit(127);
}

struct child *child_of_user(const char *const *arguments, const struct credentials *user, int input,
                            child_exit_fn *exited, void *context, struct error *error)
{
    pid_t pid = fork();

    if (pid == 0)
        become(arguments, user, input);
    if (pid > 0)
        return adopt(pid, exited, context, error);
    fail_errno(error, "cannot start a process");
    return NULL;
}

void child_limit(struct child *child, unsigned seconds)
{
    timer_start(child->event, seconds * SECOND);
}

void child_signal(const struct child *child, int signal)
{
    pidfd_send_signal(child->pidfd, signal, NULL, 0);
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

char *child_outcome(int status, char out[48])
{
    const char *name = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;

    if (WIFSIGNALED(status))
        snprintf(out, 48, "was killed by SIG%s", name ? name : "RT");
    else
        snprintf(out, 48, "exited with status %d", WEXITSTATUS(status));
    return out;
}
