// SPDX-License-Identifier: BSD-3-Clause
// What keeps a shell within bounds: its tasks, its memory and its budget.
//
// Each command line, and each part of a pipeline, runs as a task, which is a coroutine. A task
// pauses when it must wait or its time is up, and its parent then pauses too, up to shell_step().
// All that a task holds is in its pool. So one that passes a limit, or whose client has left, is
// simply never resumed, and its parent frees it. Hence two rules for all code in a task:
//
// - Allocation never fails, but nothing may be held outside a pool, unless defer() frees it.
// - Whatever allocates, reads or writes may pause, and other sessions may then change the files.
#pragma once

#include <sys/queue.h>

#include "honeynet/core/flow.h"

enum {
    HISTORY_LINES = 100,
    BYTES_A_STEP = 128, // for copying and searching
};

enum fault {
    FAULT_NONE,
    FAULT_INTERRUPT,
    FAULT_STEPS,
    FAULT_DEPTH,
    FAULT_MEMORY,
    FAULT_OUTPUT,
};

struct pool {
    struct shell *shell;
    LIST_HEAD(, block) blocks; // newest first
};

struct task {
    struct pool pool;
    struct coroutine *coroutine;
    char *adopted; // from malloc(), and on its way into the pool
    bool ended;
};

// What will be recorded of the command line that is running.
struct line_record {
    struct shell *shell;
    struct line_record *outer; // the line that started this one's shell
    const char *user;
    struct string *text;
    char response[201];
    size_t response_size;
    struct honeytoken_scan scan;
    char shown[HONEYTOKEN_NAME_SIZE]; // the first credential in its output
    struct upload *input;             // what it has read from the client
    bool wrote_file, is_answered;
    int status;
    enum fault fault;
};

struct process;

struct shell {
    struct decoy_flow *flow;
    struct evbuffer *in, *out, *err;
    bool terminal, input_ended, after_return, has_begun_line, has_exited;
    bool hides_input; // the next line is a password
    unsigned width;
    // The layers above give these: commands/table.h, and run.h for substitutions.
    const struct command *(*find_command)(const char *name);
    int (*run_subshell)(struct process *p, const char *text);

    bool (*ask)(void *context, const char *command);
    void *context;
    struct line_record *asked; // the line that waits for an answer, or NULL

    struct pool pool; // lives as long as the shell
    struct task *root, *task;
    struct line_record *line; // or NULL
    enum fault fault;
    uint64_t steps, output; // of this command line
    uint64_t progress;      // grows with any work
    uint64_t checked, pause_at;
    uint64_t blocks_made;
    size_t memory;

    char *history[HISTORY_LINES]; // a ring
    size_t history_count;
    time_t started, slept; // `sleep` returns at once, and moves the shell's clock
    unsigned pid;
    int status;
};

// Memory is zeroed, but for what a block grows by.
void *pool_alloc(struct pool *pool, size_t size) __attribute__((returns_nonnull));
// These two never pause. A block keeps its place in its pool.
void *pool_resize(struct shell *shell, void *memory, size_t size) __attribute__((returns_nonnull));
void pool_free(struct shell *shell, void *memory); // accepts NULL
void pool_clear(struct pool *pool);

// The rest use the pool of the running task.
void *scratch(struct shell *shell, size_t size) __attribute__((returns_nonnull));
// A block that is given to `clean` before it is freed. That must not pause.
void *defer(struct shell *shell, size_t size, void (*clean)(void *memory))
    __attribute__((returns_nonnull));
struct pool *pool_new(struct shell *shell);
// scratch_release() frees what has been made since the mark, and scratch_keep() moves it.
uint64_t scratch_mark(const struct shell *shell);
void scratch_release(struct shell *shell, uint64_t mark);
void scratch_keep(struct shell *shell, uint64_t mark, struct pool *pool);

// Counts work against the line's budget. A step is about as much as a short call to malloc().
void spend(struct shell *shell, uint64_t steps);
// Ends the command line.
_Noreturn void fault(struct shell *shell, enum fault cause);
time_t shell_time(const struct shell *shell);

// A task lives in its parent's pool. The first, made outside any task, is NULL if memory is short.
struct task *task_new(struct shell *shell, void (*run)(void *argument), void *argument);
// Runs it until it pauses. False if it has ended.
bool task_resume(struct task *task);
void task_pause(struct shell *shell);
_Noreturn void task_exit(struct shell *shell);
