// SPDX-License-Identifier: BSD-3-Clause
// What the gateway finds in place of the machine, for targets whose input can name a path.
#pragma once

#include "tests/fuzz/target.h"

struct fake_host {
    // Gives the path that is used in place of each that the gateway opens, makes or looks at. ""
    // is a file that does not exist, as all are without this function.
    const char *(*resolve)(const char *path);
    // Gives the descriptor for a unix_connect(). Without it nothing listens anywhere.
    int (*connect)(void);
    // A new thread's work is done at once by its maker. Otherwise no thread can be made.
    bool does_threads_work;
};

// Between these two the gateway's diagnostics are only counted. Leaving returns that count.
void fake_host_enter(const struct fake_host *entered);
size_t fake_host_leave(void);

// /proc/7/status as the kernel writes it, for the first process of a PID namespace. Its user is
// 1000, its group 100, and its one capability CAP_NET_ADMIN.
struct fuzz_file fuzz_status_file(const char *name, size_t groups);

// A path, to free, in a folder that is removed when the process ends well.
char *fuzz_scratch_path(const char *name);

// Makes a CA in that folder, once, with the gateway's own code.
struct fuzz_ca {
    char *key;
    char *certificate;
};
const struct fuzz_ca *fuzz_ca(void);
