// SPDX-License-Identifier: BSD-3-Clause
// Makes and enters network namespaces. It reads no traffic.
#include "base/os/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/os/file.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"

struct job {
    int netns; // or one of the two below
    netns_work *work;
    void *context;
    struct error *error;
    bool done;
};

enum {
    MAKE_ONE = -1, // `netns` is then set to it
    STAY = -2,
};

static bool enter(struct job *job)
{
    if (job->netns == STAY)
        return true;
    if (job->netns >= 0)
        return setns(job->netns, CLONE_NEWNET) == 0 ||
               fail_errno(job->error, "cannot enter the network namespace (that takes root, or "
                                      "a namespace made in the gateway's user namespace)");
    if (unshare(CLONE_NEWNET) != 0)
        return fail_errno(job->error, "cannot make a network namespace (that takes "
                                      "CAP_SYS_ADMIN and a kernel with CONFIG_NET_NS)");
    job->netns = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    return job->netns >= 0 || fail_errno(job->error, "cannot open " OWN_NAMESPACE);
}

static void *run_job(void *argument)
{
    struct job *job = argument;

    job->done = enter(job) && (!job->work || job->work(job->context, job->error));
    return NULL;
}

static bool run_on_thread(struct job *job)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, run_job, job);
    if (errno != 0)
        return fail_errno(job->error, "cannot start a thread");
    pthread_join(thread, NULL);
    return job->done;
}

// The main thread never enters, since `ip netns pids` would then list the gateway among a sandbox's
// processes. Nor does a thread that could not return, as in a user namespace; entering the
// namespace that it is in shows which. Their work is done on a thread that is then thrown away.
bool netns_run(int netns, netns_work *work, void *context, struct error *error)
{
    struct job job = {netns, work, context, error, false};

    if (netns < 0)
        return work(context, error);
    int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);

    if (gettid() != getpid() && setns(home, CLONE_NEWNET) == 0) {
        run_job(&job);
        INVARIANT(setns(home, CLONE_NEWNET) == 0);
    } else {
        run_on_thread(&job);
    }
    fd_close(&home);
    return job.done;
}

bool netns_run_many(netns_work *work, void *context, struct error *error)
{
    return run_on_thread(&(struct job){STAY, work, context, error, false});
}

int netns_new(netns_work *work, void *context, struct error *error)
{
    struct job job = {MAKE_ONE, work, context, error, false};

    if (!run_on_thread(&job))
        fd_close(&job.netns);
    return job.netns;
}

int netns_open(const char *path, struct error *error)
{
    // O_PATH first, since opening a device or a FIFO would have effects.
    int located = open(path, O_PATH | O_CLOEXEC);
    struct statfs system;
    int fd = -1;

    if (located < 0) {
        fail_errno(error, "cannot open the network namespace %s", path);
        return -1;
    }
    if (fstatfs(located, &system) == 0 && system.f_type == NSFS_MAGIC) {
        fd = fd_reopen_read_only(located, error);
        if (fd < 0) {
            fail_errno(error, "cannot open the network namespace %s", path);
            close(located);
            return -1;
        }
    }
    close(located);
    if (fd < 0 || ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET) {
        fail(error, "%s is not a network namespace; give /run/netns/NAME or /proc/PID/ns/net",
             path);
        fd_close(&fd);
    }
    return fd;
}

bool netns_mount_current(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

    if (fd < 0)
        return fail_errno(error, "cannot make %s", path);
    close(fd);
    if (mount(OWN_NAMESPACE, path, NULL, MS_BIND, NULL) == 0)
        return true;
    fail_errno(error, "cannot mount a namespace at %s", path);
    unlink(path);
    return false;
}

void netns_unmount(const char *path)
{
    umount2(path, MNT_DETACH);
    unlink(path);
}

bool netns_is_current(int netns)
{
    struct stat own;
    struct stat other;

    return stat(OWN_NAMESPACE, &own) == 0 && fstat(netns, &other) == 0 &&
           file_is_same(&own, &other);
}

bool netns_sysctl(const char *name, const char *value, struct error *error)
{
    char path[128];

    snprintf(path, sizeof(path), "/proc/sys/net/%s", name);
    return file_put(path, value) || fail_errno(error, "cannot set %s", path);
}

bool kernel_has_ipv6(void)
{
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    return fd >= 0 ? close(fd) == 0 : errno != EAFNOSUPPORT;
}
