// SPDX-License-Identifier: BSD-3-Clause
// A process and its descendants, signalled through pidfds so that a reused number is never hit.
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct process_facts {
    pid_t parent;
    char state;
    uint64_t started; // in ticks since boot
};

bool process_read(pid_t pid, struct process_facts *out);

// Whether the kernel would let this user signal it.
bool process_answers_to(pid_t pid, uid_t user);

// Sends SIGSTOP, SIGCONT or SIGKILL to all of them that answer to `user`. Blocks while it reads
// /proc. Stopping and killing go on until no new descendant appears.
bool family_signal(pid_t pid, int pidfd, uid_t user, int signal, struct error *error);
