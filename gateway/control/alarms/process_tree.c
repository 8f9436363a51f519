// SPDX-License-Identifier: BSD-3-Clause
// Finds a process's descendants in /proc, where they have chosen their own names.
#include "control/alarms/process_tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/text.h"

enum {
    PID_LIMIT = 1 << 22, // the kernel's PID_MAX_LIMIT
    PASSES = 256,
};

struct member {
    pid_t pid;
    uint64_t started;
};

struct process_tree {
    const struct process_roots *roots;
    uint8_t *known; // a bit for each pid
    struct member *members;
    size_t count;
    pid_t not_permitted;                     // one that the user may not signal, or 0
    ino_t pid_namespace;                     // the PID namespace whose every process belongs, or 0
    int signal;                              // for each as it is found, or 0
    void (*visit)(void *context, pid_t pid); // the same, or NULL
    void *context;
};

static bool is_known(const struct process_tree *tree, pid_t pid)
{
    return pid > 0 && pid < PID_LIMIT && tree->known[pid / 8] & 1U << pid % 8;
}

static void send_to(struct process_tree *tree, const struct member *member, int signal)
{
    struct process_stat process;

    if (tree->roots->spares_root && member->pid == tree->roots->pid)
        return;
    int pidfd = pidfd_open(member->pid, 0);

    if (pidfd >= 0 && process_read(member->pid, &process) && process.started == member->started) {
        if (!process_may_be_signalled(member->pid, tree->roots->user)) {
            if (!process.ended && pidfd_send_signal(pidfd, 0, NULL, 0) == 0)
                tree->not_permitted = member->pid;
        } else if (pidfd_send_signal(pidfd, signal, NULL, 0) == 0 && tree->visit) {
            tree->visit(tree->context, member->pid);
        }
    }
    fd_close(&pidfd);
}

static void add_member(struct process_tree *tree, pid_t pid, const struct process_stat *process)
{
    tree->members = must_grow(tree->members, tree->count, sizeof(struct member));
    tree->members[tree->count] = (struct member){pid, process->started};
    tree->known[pid / 8] |= 1U << pid % 8;
    send_to(tree, &tree->members[tree->count++], tree->signal);
}

// The next process that is not known yet, or 0. The gateway never counts, whoever started it.
static pid_t next_unknown(const struct process_tree *tree, DIR *proc, struct process_stat *process)
{
    uint64_t pid;

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        if (number_parse(entry->d_name, PID_LIMIT - 1, &pid) && (pid_t)pid != getpid() &&
            !is_known(tree, (pid_t)pid) && process_read((pid_t)pid, process))
            return (pid_t)pid;
    }
    return 0;
}

// Looks at every process once, and returns whether it found a new member.
static bool find_more(struct process_tree *tree)
{
    const struct process_roots *roots = tree->roots;
    DIR *proc = opendir("/proc");
    size_t before = tree->count;
    struct process_stat process;

    for (pid_t pid; (pid = next_unknown(tree, proc, &process));) {
        if (is_known(tree, process.parent) ||
            (roots->contains && roots->contains(roots->context, pid)) ||
            (tree->pid_namespace && process_namespace(pid, "pid") == tree->pid_namespace))
            add_member(tree, pid, &process);
    }
    if (proc)
        closedir(proc);
    return tree->count > before;
}

static bool collect(struct process_tree *tree, const struct process_stat *root, struct error *error)
{
    pid_t pid = tree->roots->pid;

    tree->known = must_alloc(PID_LIMIT / 8);
    if (pid != 0)
        add_member(tree, pid, root);
    for (int passes = 0; passes < PASSES; passes++)
        if (!find_more(tree))
            return true;
    return fail(error, "the sandbox's processes kept multiplying");
}

static void process_tree_clear(struct process_tree *tree)
{
    free(tree->members);
    free(tree->known);
}

static bool is_running(const struct process_roots *roots, struct process_stat *process)
{
    return roots->pid == 0 ||
           (process_read(roots->pid, process) && pidfd_send_signal(roots->pidfd, 0, NULL, 0) == 0);
}

bool process_tree_signal(const struct process_roots *roots, int signal, struct error *error)
{
    pid_t pid = roots->pid;
    struct process_stat process;

    if (!is_running(roots, &process))
        return signal != SIGSTOP || fail(error, "process %d has ended", pid);
    // They are stopped before they are killed, or an orphan would lose its place in the tree. The
    // kernel itself kills all of a PID namespace with its init.
    struct process_tree tree = {.roots = roots,
                                .signal = signal == SIGKILL ? SIGSTOP : signal,
                                .pid_namespace =
                                    signal == SIGKILL ? 0 : process_led_namespace(pid)};
    bool whole = collect(&tree, &process, error);

    for (size_t i = tree.count; i-- > 0;)
        send_to(&tree, &tree.members[i], signal);
    process_tree_clear(&tree);
    if (tree.not_permitted != 0 && signal != SIGCONT)
        return fail(error, "process %d is not user %u's to signal", tree.not_permitted,
                    roots->user);
    return whole;
}

bool process_tree_each(const struct process_roots *roots, void (*visit)(void *context, pid_t pid),
                       void *context, struct error *error)
{
    pid_t pid = roots->pid;
    struct process_stat process;

    if (!is_running(roots, &process))
        return fail(error, "process %d has ended", pid);
    struct process_tree tree = {.roots = roots,
                                .pid_namespace = process_led_namespace(pid),
                                .visit = visit,
                                .context = context};
    bool whole = collect(&tree, &process, error);

    process_tree_clear(&tree);
    return whole;
}

size_t process_tree_count_outsiders(pid_t pid)
{
    ino_t network = process_namespace(pid, "net");
    struct process_stat process;
    struct error ignored;
    size_t count = 0;

    if (!network || network == process_namespace(getpid(), "net") || !process_read(pid, &process))
        return 0;
    struct process_roots roots = {.pid = pid};
    struct process_tree tree = {.roots = &roots, .pid_namespace = process_led_namespace(pid)};
    DIR *proc = collect(&tree, &process, &ignored) ? opendir("/proc") : NULL;

    for (pid_t other; (other = next_unknown(&tree, proc, &process));)
        count += process_namespace(other, "net") == network;
    if (proc)
        closedir(proc);
    process_tree_clear(&tree);
    return count;
}
