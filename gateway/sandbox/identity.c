// SPDX-License-Identifier: BSD-3-Clause
// User namespaces and their maps. It reads only the kernel's files.
#include "sandbox/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum {
    RANGE_SIZE = 65536,
    RANGES = 1024,
    RANGES_START = 0x78000000, // above what systemd and useradd hand out
};

// Whether this user namespace has all of these ids.
static bool ids_exist(unsigned long first, unsigned long count)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    char line[128];
    bool found = false;

    while (map && !found && fgets(line, sizeof(line), map)) {
        char *at = line;
        unsigned long start = strtoul(at, &at, 10);

        (void)strtoul(at, &at, 10);
        found = first >= start && first + count <= start + strtoul(at, NULL, 10);
    }
    if (map)
        fclose(map);
    return found;
}

struct identity identity_choose(void)
{
    // The kernel counts pipes and the like by user, so sandboxes are spread over several ranges.
    uid_t first = RANGES_START + (uid_t)(getpid() % RANGES) * RANGE_SIZE;

    if (geteuid() == 0 && ids_exist(first, RANGE_SIZE))
        return (struct identity){IDENTITY_SHIFTED, first, RANGE_SIZE};
    if (geteuid() == 0 && ids_exist(IDENTITY_READER, 1))
        return (struct identity){IDENTITY_SHIFTED, IDENTITY_READER, 1};
    return (struct identity){.kind = IDENTITY_CALLER};
}

static bool write_proc(const char *process, const char *name, const char *text, struct error *error)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%s/%s", process, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && fd_write(fd, text, strlen(text))) || identity_refused(error);

    fd_close(&fd);
    return ok;
}

static bool map_one(const char *process, uid_t user, gid_t group, struct error *error)
{
    char users[32];
    char groups[32];

    snprintf(users, sizeof(users), "0 %u 1", user);
    snprintf(groups, sizeof(groups), "0 %u 1", group);
    return write_proc(process, "setgroups", "deny", error) &&
           write_proc(process, "uid_map", users, error) &&
           write_proc(process, "gid_map", groups, error);
}

bool identity_map(const struct identity *identity, pid_t child, struct error *error)
{
    char process[16];
    char map[64];

    snprintf(process, sizeof(process), "%d", child);
    if (identity->kind == IDENTITY_CALLER)
        return map_one(process, geteuid(), getegid(), error);
    if (identity->kind == IDENTITY_SHIFTED)
        snprintf(map, sizeof(map), "0 %u %u", identity->first, identity->count);
    else
        snprintf(map, sizeof(map), "0 0 1\n%d %d 1", IDENTITY_READER, IDENTITY_READER);
    return write_proc(process, "uid_map", map, error) && write_proc(process, "gid_map", map, error);
}

int identity_namespace(const struct identity *identity, struct error *error)
{
    pid_t parent = getpid();
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    char path[64];
    int fd = -1;

    if (child < 0) {
        identity_refused(error);
        return -1;
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == parent)
            pause();
        _exit(0);
    }
    snprintf(path, sizeof(path), "/proc/%d/ns/user", child);
    if (identity_map(identity, child, error) && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        fail_errno(error, "cannot open %s", path);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return fd;
}

bool identity_assume(const struct identity *identity, struct error *error)
{
    if (identity->kind != IDENTITY_CALLER && setgroups(0, NULL) != 0)
        return fail_errno(error, "cannot leave the caller's groups");
    if (setresgid(0, 0, 0) != 0 || setresuid(0, 0, 0) != 0)
        return fail_errno(error, "cannot become the sandbox's root");
    return true;
}

bool identity_become_root(struct error *error)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    if (user == 0)
        return true;
    if (unshare(CLONE_NEWUSER) != 0)
        return identity_refused(error);
    return map_one("self", user, group, error);
}

bool identity_refused(struct error *error)
{
    return fail(error,
                "cannot make a user namespace: %m. Run as root, or allow them: the sysctls "
                "user.max_user_namespaces above 0, kernel.unprivileged_userns_clone=1 and "
                "kernel.apparmor_restrict_unprivileged_userns=0; a container must be privileged");
}
