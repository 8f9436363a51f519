// SPDX-License-Identifier: BSD-3-Clause
// Finds a process's descendants in /proc, where they have chosen their own names.
#include "control/family.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/text.h"

enum {
    TEXT_SIZE = 2048,
    PID_LIMIT = 1 << 22, // the kernel's PID_MAX_LIMIT
    PASSES = 256,
};

struct member {
    pid_t pid;
    uint64_t started;
};

struct family {
    uid_t user;
    uint8_t *known; // a bit for each pid
    struct member *members;
    size_t count;
    pid_t spared; // one that does not answer to the user, or 0
};

static bool read_proc(pid_t pid, const char *file, char text[TEXT_SIZE])
{
    snprintf(text, TEXT_SIZE, "/proc/%d/%s", pid, file);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, TEXT_SIZE - 1);

    fd_close(&fd);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

// proc(5): the name is field 2 and may hold anything, the parent is 4 and the start 22.
bool process_read(pid_t pid, struct process_facts *out)
{
    char text[TEXT_SIZE];
    char *at = read_proc(pid, "stat", text) ? strrchr(text, ')') : NULL;

    if (!at || strlen(at) < 4)
        return false;
    out->state = at[2];
    out->parent = (pid_t)strtol(at + 3, &at, 10);
    for (int field = 5; field <= 22; field++)
        out->started = strtoull(at, &at, 10);
    return true;
}

// Whoever made a user namespace may signal all that runs in it or below it.
static bool runs_in_namespace_of(pid_t pid, uid_t user)
{
    char path[32];
    bool own = false;

    snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    for (int users = open(path, O_RDONLY | O_CLOEXEC); users >= 0;) {
        int parent = ioctl(users, NS_GET_PARENT);
        uid_t owner = 0;

        own |= parent >= 0 && ioctl(users, NS_GET_OWNER_UID, &owner) == 0 && owner == user;
        close(users);
        users = parent;
    }
    return own;
}

bool process_answers_to(pid_t pid, uid_t user)
{
    char text[TEXT_SIZE];

    if (user == 0)
        return true;
    char *at = read_proc(pid, "status", text) ? strstr(text, "\nUid:") : NULL;
    unsigned long ids[3]; // real, effective and saved

    if (!at)
        return false;
    at += strlen("\nUid:");
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = strtoul(at, &at, 10);
    return ids[0] == user || ids[2] == user || runs_in_namespace_of(pid, user);
}

static bool is_known(const struct family *family, pid_t pid)
{
    return pid > 0 && pid < PID_LIMIT && family->known[pid / 8] & 1U << pid % 8;
}

static void send_to(struct family *family, const struct member *member, int signal)
{
    struct process_facts facts;
    int pidfd = pidfd_open(member->pid, 0);

    if (pidfd >= 0 && process_read(member->pid, &facts) && facts.started == member->started) {
        if (process_answers_to(member->pid, family->user))
            pidfd_send_signal(pidfd, signal, NULL, 0);
        else if (facts.state != 'Z' && pidfd_send_signal(pidfd, 0, NULL, 0) == 0)
            family->spared = member->pid;
    }
    fd_close(&pidfd);
}

static void add_member(struct family *family, pid_t pid, const struct process_facts *facts,
                       int signal)
{
    if (family->count % 256 == 0)
        family->members = must_resize(family->members, family->count + 256, sizeof(struct member));
    family->members[family->count] = (struct member){pid, facts->started};
    family->known[pid / 8] |= 1U << pid % 8;
    send_to(family, &family->members[family->count++], signal);
}

// One look at every process. The gateway never counts as a descendant, whoever started it.
static bool find_more(struct family *family, int signal)
{
    DIR *proc = opendir("/proc");
    size_t before = family->count;

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        struct process_facts facts;
        uint64_t pid;

        if (number_parse(entry->d_name, PID_LIMIT - 1, &pid) && (pid_t)pid != getpid() &&
            !is_known(family, (pid_t)pid) && process_read((pid_t)pid, &facts) &&
            is_known(family, facts.parent))
            add_member(family, (pid_t)pid, &facts, signal);
    }
    if (proc)
        closedir(proc);
    return family->count > before;
}

bool family_signal(pid_t pid, int pidfd, uid_t user, int signal, struct error *error)
{
    struct process_facts facts;
    // They are stopped before they are killed, or an orphan would lose its place in the tree.
    int first = signal == SIGKILL ? SIGSTOP : signal;
    int passes = 0;

    if (!process_read(pid, &facts) || pidfd_send_signal(pidfd, 0, NULL, 0) != 0)
        return signal != SIGSTOP || fail(error, "process %d has ended", pid);
    struct family family = {.user = user, .known = must_alloc(PID_LIMIT / 8)};

    add_member(&family, pid, &facts, first);
    while (passes < PASSES && find_more(&family, first))
        passes++;
    for (size_t i = family.count; i-- > 0;)
        send_to(&family, &family.members[i], signal);
    free(family.members);
    free(family.known);
    if (family.spared != 0 && signal != SIGCONT)
        return fail(error, "process %d is not user %u's to signal", family.spared, user);
    return passes < PASSES || fail(error, "the descendants of process %d kept multiplying", pid);
}
