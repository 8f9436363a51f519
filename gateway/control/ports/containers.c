// SPDX-License-Identifier: BSD-3-Clause
// Finds containers' processes. It reads only the kernel.
#include "control/ports/containers.h"

#include <dirent.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/netlink_bridge.h"
#include "base/text.h"
#include "control/alarms/process.h"

struct containers {
    struct bridge *bridge;
    int *netns_ids;
    size_t netns_count;
    ino_t host_mounts;
    ino_t host_pids;
    bool own_pids;
    bool found;
    ino_t *pid_namespaces; // of the processes found so far
    size_t pid_count;
};

struct containers *containers_open(struct bridge *bridge, bool own_pids, struct error *error)
{
    struct containers *containers = must_alloc(sizeof(*containers));

    containers->own_pids = own_pids;
    containers->host_mounts = process_namespace(getpid(), "mnt");
    containers->host_pids = process_namespace(getpid(), "pid");
    containers->netns_ids = bridge_neighbours(bridge, &containers->netns_count, error);
    if (containers->netns_ids && (containers->bridge = bridge_copy(bridge, error)))
        return containers;
    containers_close(containers);
    return NULL;
}

void containers_close(struct containers *containers)
{
    if (!containers)
        return;
    bridge_close(containers->bridge);
    free(containers->netns_ids);
    free(containers->pid_namespaces);
    free(containers);
}

struct place {
    struct netlink *netlink;
    int netns_id;
    ino_t mounts;
};

// A thread that still has its mounts afterwards had its network namespace when it was asked.
static bool ask_place(void *context, pid_t thread)
{
    struct place *place = context;

    place->netns_id = netlink_netns_id_of(place->netlink, thread);
    place->mounts = thread_namespace(thread, "mnt");
    return place->mounts != 0;
}

static bool lives_in_container(const struct containers *containers, pid_t pid)
{
    struct place place = {bridge_netlink(containers->bridge), NETNS_ID_OWN, 0};

    process_ask_threads(pid, ask_place, &place);
    for (size_t i = 0; i < containers->netns_count; i++) {
        if (containers->netns_ids[i] == place.netns_id)
            return place.mounts != containers->host_mounts;
    }
    return false;
}

// A process that has left its container's network namespace is still in its PID namespace. One that
// has the host's files is a visitor, such as dockerd's iptables or an operator's tcpdump. A gateway
// that is itself in a container has other files, and knows the runtime by its PID namespace.
bool containers_contain(void *context, pid_t pid)
{
    struct containers *containers = context;
    ino_t pids = process_namespace(pid, "pid");

    for (size_t i = 0; i < containers->pid_count; i++) {
        if (containers->pid_namespaces[i] == pids)
            return true;
    }
    if ((containers->own_pids && pids == containers->host_pids) ||
        !lives_in_container(containers, pid))
        return false;
    if (pids != 0 && pids != containers->host_pids) {
        containers->pid_namespaces =
            must_grow(containers->pid_namespaces, containers->pid_count, sizeof(pids));
        containers->pid_namespaces[containers->pid_count++] = pids;
    }
    containers->found = true;
    return true;
}

bool containers_were_found(const struct containers *containers)
{
    return containers->found;
}

// The runtime forks a process into a container with every capability, and drops them before that
// runs the container's program.
static const char *forbidden_capability(struct containers *containers, pid_t pid)
{
    struct process_stat process;

    if (!containers_contain(containers, pid) || !process_read(pid, &process) ||
        (process.only_forked && !containers_contain(containers, process.parent)) ||
        process_namespace(pid, "user") != process_namespace(getpid(), "user"))
        return NULL;
    uint64_t held = process_capabilities(pid);

    if (held & 1U << CAP_SYS_ADMIN)
        return "SYS_ADMIN";
    return held & 1U << CAP_NET_ADMIN ? "NET_ADMIN" : NULL;
}

bool containers_are_unprivileged(struct containers *containers, struct error *detail)
{
    DIR *proc = opendir("/proc");
    const char *held = NULL;
    uint64_t pid = 0;

    if (!proc)
        return fail_errno(detail, "cannot list the processes");
    for (struct dirent *entry; !held && (entry = readdir(proc));) {
        if (number_parse(entry->d_name, INT32_MAX, &pid))
            held = forbidden_capability(containers, (pid_t)pid);
    }
    closedir(proc);
    if (held)
        return fail(detail,
                    "process %d of a container has %s in the host's user namespace, with which it "
                    "can link itself past the gateway",
                    (pid_t)pid, held);
    fail(detail, "no container has NET_ADMIN or SYS_ADMIN in the host's user namespace");
    return true;
}
