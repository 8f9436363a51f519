// SPDX-License-Identifier: BSD-3-Clause
// The containers on a bridge: every network namespace that one of its legs has led to, but for the
// gateway's own. The kernel keeps that list, and drops a namespace only when it ends. So a
// container that is disconnected still counts, and Docker need not be asked or be running.
#pragma once

#include <sys/types.h>

#include "control/ports/bridge.h"

// A search for their processes, which may go on in another thread. With `own_pids`, a container
// has a PID namespace of its own, and whatever is in the gateway's is only a visitor.
struct containers *containers_open(struct bridge *bridge, bool own_pids, struct error *error);
void containers_close(struct containers *containers);
// For struct process_roots.
bool containers_contain(void *containers, pid_t pid);
// Whether that was ever true.
bool containers_were_found(const struct containers *containers);

// Whether none has NET_ADMIN or SYS_ADMIN in the host's user namespace. Says why, either way. Those
// hold in every network namespace that a container can name by an id: its leg gives it one for the
// bridge's, which got one for the host's while the leg waited there. Ids cannot be taken back.
bool containers_are_unprivileged(struct containers *containers, struct error *detail);
