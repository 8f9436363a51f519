// SPDX-License-Identifier: BSD-3-Clause
// A command in namespaces of its own. The first process there, `init`, builds the root, starts the
// command when told and any that `exec` sends, passes signals on and watches the seccomp filter.
// When it ends, or the process that made it does, the kernel kills the rest and frees every mount
// and link.
#pragma once

#include <sys/signalfd.h>

#include "base/name.h"
#include "runner/cgroup.h"
#include "runner/filter.h"
#include "runner/streams.h"
#include "runner/trust_stores.h"
#include "runner/view.h"

enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

// Where `exec` reaches a sandbox (exec.h). The zero value is for one that it cannot.
struct exec_socket {
    char *path;
    int listener;
    int ending[2]; // how the sandbox ended is written to the second, for all clients to peek at
    struct janitor janitor;
};

struct sandbox {
    // The caller fills these in.
    char **argv;
    const char *hostname;
    struct strings environment;
    struct identity identity;
    struct view view;
    struct anchors anchors;
    struct filter filter;
    struct cgroups cgroups;
    struct exec_socket exec;

    struct streams streams;
    pid_t pid;   // init's, or 0
    int channel; // readable when the sandbox has ended
};

enum sandbox_end {
    SANDBOX_EXITED,    // status is the command's, as a shell gives it
    SANDBOX_NOT_RUN,   // the command could not be executed: status is 126 or 127, text the cause
    SANDBOX_FORBIDDEN, // text names a call that the profile kills
    SANDBOX_FAILED,    // text is the cause
};

struct sandbox_report {
    enum sandbox_end end;
    int status;
    struct error text;
    struct limit_hits hits; // in the whole sandbox, while the command ran
};

// Makes the namespaces and the root, but runs nothing. The caller has one thread.
bool sandbox_create(struct sandbox *sandbox, struct error *error);
bool sandbox_start(struct sandbox *sandbox, struct error *error);

enum signal_target {
    SIGNAL_COMMAND,
    SIGNAL_GROUP, // the command's process group, as a terminal would
    SIGNAL_ALL,   // for a command of `exec`, that group again
};

// Does for the command behind a channel what a signal to the caller asks. It may have just ended.
void sandbox_pass_signal(int channel, struct streams *streams,
                         const struct signalfd_siginfo *signal);

// Waits for the report. By then every process but init has been sent SIGKILL. Init stays until
// sandbox_destroy(), so that the gateway still knows the sandbox.
void sandbox_wait(const struct sandbox *sandbox, struct sandbox_report *report);

// Kills what is left, waits until it is gone and its output is copied, and frees everything but
// the cgroups and the socket for `exec`.
void sandbox_destroy(struct sandbox *sandbox);

// Between sandbox.c and init.c. The parent sends requests: the first says that the maps are
// written, the second starts the command, and the rest are signals. Init sends two reports: one
// when the root is built (SANDBOX_EXITED for success, with its terminal's descriptor), and one at
// the end.
struct sandbox_request {
    int signal;
    enum signal_target target;
};

bool sandbox_request_send(int channel, int number, enum signal_target target);
// Returns how many descriptors came with it, of at most `room`. If none comes, it is SANDBOX_FAILED
// with no text.
size_t sandbox_report_receive(int channel, struct sandbox_report *report, int *fds, size_t room);

_Noreturn void sandbox_init(struct sandbox *sandbox, int channel);
