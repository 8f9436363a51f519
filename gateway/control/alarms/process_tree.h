// SPDX-License-Identifier: BSD-3-Clause
// A process's tree: its descendants and, if it is the init of a PID namespace, all that
// runs there. They are signalled through pidfds, so that a reused number is never hit.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "control/alarms/process.h"

// Whose trees: one process's, or those of every process that `contains` accepts.
struct process_roots {
    uid_t user; // whose right to signal them counts
    pid_t pid;
    int pidfd;
    bool spares_root; // only what is below `pid` is meant
    bool (*contains)(void *context, pid_t pid);
    void *context;
};

// Sends SIGSTOP, SIGCONT or SIGKILL to all of them that the user may signal. Blocks while it reads
// /proc. Stopping and killing go on until no new descendant appears.
bool process_tree_signal(const struct process_roots *roots, int signal, struct error *error);

// Calls `visit` for each of them that the user may signal, until no new one appears.
bool process_tree_each(const struct process_roots *roots, void (*visit)(void *context, pid_t pid),
                       void *context, struct error *error);

// How many processes share its network namespace but are not in its tree. 0 if the
// namespace is the gateway's own.
size_t process_tree_count_outsiders(pid_t pid);
