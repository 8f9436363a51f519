// SPDX-License-Identifier: BSD-3-Clause
// Network namespaces, held by descriptor.
#pragma once

#include "base/error.h"

typedef bool netns_work(void *context, struct error *error);

// Runs work inside netns and waits for it. With -1 it runs here. Sockets and devices that it opens
// stay in that namespace, and any thread may use them. It must start no thread or process.
//
// The calling thread may itself go in, and the main thread's namespace counts as the process's. So
// another thread must name the host's by /proc/thread-self or gettid(), not by the process.
bool netns_run(int netns, netns_work *work, void *context, struct error *error);

// Runs work that calls netns_run() many times, which is cheaper this way, and waits for it.
bool netns_run_many(netns_work *work, void *context, struct error *error);

// Makes a namespace and runs work, which may be NULL, inside. Returns its descriptor, or -1.
int netns_new(netns_work *work, void *context, struct error *error);

// Opens a path such as /run/netns/NAME or /proc/PID/ns/net, refusing any other kind of file.
int netns_open(const char *path, struct error *error);

// Mounts the calling thread's namespace on a new file, which then keeps it alive; and undoes that.
bool netns_mount_current(const char *path, struct error *error);
void netns_unmount(const char *path);

// Whether netns is the calling thread's own.
bool netns_is_current(int netns);

// Writes /proc/sys/net/NAME in the calling thread's namespace.
bool netns_sysctl(const char *name, const char *value, struct error *error);

// False if it was booted with ipv6.disable=1, which holds in every namespace.
bool kernel_has_ipv6(void);
