// SPDX-License-Identifier: BSD-3-Clause
// Reads about one process in /proc, where it has chosen its own name.
#include "control/alarms/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text.h"

enum {
    TEXT_SIZE = 2048,
    STATUS_BYTES = 1 << 20,     // with every group that a process can have
    FORKED_WITHOUT_EXEC = 0x40, // the kernel's PF_FORKNOEXEC
    LISTINGS = 256,
};

struct question {
    const char *kind;
    ino_t answer;
};

static bool read_stat(pid_t pid, char text[TEXT_SIZE])
{
    snprintf(text, TEXT_SIZE, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, TEXT_SIZE - 1);

    fd_close(&fd);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

// All of it, to free; or NULL. Its list of groups may be long, and comes before much that matters.
static char *read_status(pid_t pid)
{
    char path[32];
    struct error ignored;

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    return file_read(path, STATUS_BYTES, NULL, &ignored);
}

// proc(5): the name is field 2 and may hold anything, the parent is 4, the flags are 9, the number
// of threads is 20 and the start 22.
bool process_read(pid_t pid, struct process_stat *out)
{
    char text[TEXT_SIZE];
    char *at = read_stat(pid, text) ? strrchr(text, ')') : NULL;

    if (!at || strlen(at) < 4)
        return false;
    out->state = at[2];
    out->parent = (pid_t)strtol(at + 3, &at, 10);
    uint64_t fields[23];

    for (size_t i = 5; i < COUNT_OF(fields); i++)
        fields[i] = strtoull(at, &at, 10);
    out->only_forked = fields[9] & FORKED_WITHOUT_EXEC;
    out->ended = out->state == 'Z' && fields[20] <= 1;
    out->started = fields[22];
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

bool process_may_be_signalled(pid_t pid, uid_t user)
{
    if (user == 0)
        return true;
    char *text = read_status(pid);
    char *at = text ? strstr(text, "\nUid:") : NULL;
    unsigned long ids[3]; // real, effective and saved

    if (!at) {
        free(text);
        return false;
    }
    at += strlen("\nUid:");
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = strtoul(at, &at, 10);
    free(text);
    return ids[0] == user || ids[2] == user || runs_in_namespace_of(pid, user);
}

uint64_t process_capabilities(pid_t pid)
{
    static const char *const sets[] = {"\nCapPrm:", "\nCapBnd:"};
    char *text = read_status(pid);
    uint64_t all = 0;

    for (size_t i = 0; text && i < COUNT_OF(sets); i++) {
        const char *line = strstr(text, sets[i]);

        all |= line ? strtoull(line + strlen(sets[i]), NULL, 16) : 0;
    }
    free(text);
    return all;
}

// A thread may start its successor and end before it is asked, so the list is then read again.
bool process_ask_threads(pid_t pid, bool (*ask)(void *context, pid_t thread), void *context)
{
    char path[32];
    bool answered = ask(context, pid);
    bool has_others = true;
    uint64_t thread;

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    for (int i = 0; !answered && has_others && i < LISTINGS; i++) {
        DIR *threads = opendir(path);
        struct stat info;

        if (!threads)
            break;
        for (struct dirent *entry; !answered && (entry = readdir(threads));) {
            if (number_parse(entry->d_name, INT32_MAX, &thread) && (pid_t)thread != pid)
                answered = ask(context, (pid_t)thread);
        }
        // The folder has two links, and one for each thread.
        has_others = fstat(dirfd(threads), &info) == 0 && info.st_nlink > 3;
        closedir(threads);
    }
    return answered;
}

ino_t thread_namespace(pid_t thread, const char *kind)
{
    char path[32];
    struct stat info;

    snprintf(path, sizeof(path), "/proc/%d/ns/%s", thread, kind);
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

// Another user's process is closed to an unprivileged gateway, whichever thread is asked.
static bool ask_namespace(void *context, pid_t thread)
{
    struct question *question = context;
    struct process_stat process;

    question->answer = thread_namespace(thread, question->kind);
    return question->answer != 0 ||
           (errno == EACCES && process_read(thread, &process) && process.state != 'Z');
}

ino_t process_namespace(pid_t pid, const char *kind)
{
    struct question question = {kind, 0};

    process_ask_threads(pid, ask_namespace, &question);
    return question.answer;
}

// proc(5): NSpid ends with its number in its own namespace. What `docker exec` or nsenter starts
// there has a parent outside.
ino_t process_led_namespace(pid_t pid)
{
    char *text = read_status(pid);
    const char *line = text ? strstr(text, "\nNSpid:") : NULL;
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    ino_t pid_namespace =
        end && strncmp(end - 2, "\t1", 2) == 0 ? process_namespace(pid, "pid") : 0;

    free(text);
    return pid_namespace == process_namespace(getpid(), "pid") ? 0 : pid_namespace;
}
