// SPDX-License-Identifier: BSD-3-Clause
// The thread that runs a core.
#pragma once

#include "fastpath/io/core.h"

// Starts the thread, on `cpu` if that is not negative. It waits for a post to plant->go, and then
// runs until the process ends.
bool core_start(struct core *core, int cpu, struct error *error);

// From the main thread, before a sandbox loses its link. Each returns once the frames that wait
// there have been judged, so that what the sandbox sent last is in its log. A link that never
// empties is left after 4,096 frames.
void drain_port(struct port *port);
void drain_inside_link(struct core *owner);
