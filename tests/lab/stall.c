// SPDX-License-Identifier: BSD-3-Clause
// Linked into the program, it lets a lab test hold the fast path's cores between two rounds
// (rigged.py). A core goes on only to answer a call, so frames pile up on its links.
#include <stdatomic.h>
#include <time.h>

#include "dial.h"
#include "fastpath/io/core.h"

static _Atomic uint64_t *is_stalled;

__attribute__((constructor)) static void find_dial(int count, char **arguments)
{
    is_stalled = dial_map(count, arguments, "stall", sizeof(*is_stalled));
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
uint64_t __real_batching_tick(struct batching *batching, uint64_t now);
uint64_t __wrap_batching_tick(struct batching *batching, uint64_t now);

uint64_t __wrap_batching_tick(struct batching *batching, uint64_t now)
{
    const struct core *core = CONTAINER_OF(batching, struct core, batching);

    while (is_stalled && *is_stalled && !core->call)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return __real_batching_tick(batching, now);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
