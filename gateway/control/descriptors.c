// SPDX-License-Identifier: BSD-3-Clause
// Finds out whether descriptors are free by opening them, since the kernel gives no count.
#include "control/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/limit.h"
#include "base/util.h"
#include "control/capacity.h"

enum {
    WANTED = 1 << 20,
    // A sandbox with a process, a policy of its own and the costliest kind of link takes this many.
    MOST_PER_SANDBOX = 8,
    MOST_FOR_WORKERS = 1024,
};

static size_t current_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

size_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max >= WANTED || setrlimit(RLIMIT_NOFILE, &(struct rlimit){WANTED, WANTED}) != 0)
        setrlimit(RLIMIT_NOFILE, &limit);
    return current_limit();
}

static bool fall_short(size_t sandboxes, const char *purpose, struct error *error)
{
    return fail(error,
                "the gateway's limit of %zu open files is too low %s; %zu sandboxes need up to "
                "%zu (ulimit -n, or LimitNOFILE)",
                current_limit(), purpose, sandboxes,
                sandboxes * MOST_PER_SANDBOX + MOST_FOR_WORKERS);
}

bool descriptors_suffice_to_attach(size_t sandboxes, struct error *error)
{
    int fds[LIMIT_SPARE_DESCRIPTORS] = {open("/", O_PATH | O_CLOEXEC)};
    size_t tried = 1;

    for (; tried < COUNT_OF(fds) && fds[tried - 1] >= 0; tried++)
        fds[tried] = fcntl(fds[0], F_DUPFD_CLOEXEC, 0);
    bool enough = fds[tried - 1] >= 0;

    while (tried > 0)
        fd_close(&fds[--tried]);
    if (enough && capacity_workers_hold(sandboxes, LIMIT_SPARE_DESCRIPTORS))
        return true;
    capacity.refused_for_descriptors++;
    return fall_short(sandboxes, "for another sandbox", error);
}

// Descriptors are given out lowest first, and a start keeps nearly all that it opens. So if one is
// free, so are all above it.
bool descriptors_suffice_to_restore(size_t sandboxes, struct error *error)
{
    const size_t spare = LIMIT_SPARE_DESCRIPTORS / 2;

    return (capacity_workers_hold(sandboxes, spare) &&
            fcntl((int)(capacity.descriptors - spare), F_GETFD) < 0) ||
           fall_short(sandboxes, "to restore its sandboxes, which are all kept", error);
}
