// SPDX-License-Identifier: BSD-3-Clause
// Accounts for the time and memory of a shell, which runs a sandbox's commands.
#include "honeynet/shell/language/task.h"

#include <stdlib.h>

#include "base/clock.h"
#include "honeynet/core/coroutine.h"

enum {
    STEPS_BETWEEN_CHECKS = 64,
    STACK_BYTES = 1 << 20, // far more than SHELL_DEPTH allows to be touched
    TASK_BYTES = 65536,    // what a stack is taken to cost
    TASK_STEPS = 500,
    MALLOC_OVERHEAD = 16,
};

struct block {
    LIST_ENTRY(block) link;
    uint64_t number;
    size_t cost;
    void (*clean)(void *memory);
    max_align_t memory[];
};

static bool reserve(struct shell *shell, size_t size)
{
    if (size > LIMIT_SHELL_MEMORY_BYTES - shell->memory ||
        !decoy_sandbox_reserve(shell->flow->sandbox, size))
        return false;
    shell->memory += size;
    return true;
}

static void release(struct shell *shell, size_t size)
{
    shell->memory -= size;
    decoy_sandbox_release(shell->flow->sandbox, size);
}

static size_t cost_of(size_t size)
{
    return size_min(size, LIMIT_SHELL_MEMORY_BYTES) + sizeof(struct block) + MALLOC_OVERHEAD;
}

// The cost has been reserved.
static void *add_block(struct pool *pool, size_t size, size_t cost, void (*clean)(void *memory))
{
    struct block *block = must_alloc(sizeof(*block) + size);

    block->number = ++pool->shell->blocks_made;
    block->cost = cost;
    block->clean = clean;
    LIST_INSERT_HEAD(&pool->blocks, block, link);
    return block->memory;
}

void *pool_alloc(struct pool *pool, size_t size)
{
    spend(pool->shell, 1 + cost_of(size) / BYTES_A_STEP);
    if (!reserve(pool->shell, cost_of(size)))
        fault(pool->shell, FAULT_MEMORY);
    return add_block(pool, size, cost_of(size), NULL);
}

void *pool_resize(struct shell *shell, void *memory, size_t size)
{
    struct block *block = CONTAINER_OF(memory, struct block, memory);

    INVARIANT(cost_of(size) >= block->cost);
    if (!reserve(shell, cost_of(size) - block->cost))
        fault(shell, FAULT_MEMORY);
    block = must_resize(block, 1, sizeof(*block) + size);
    block->cost = cost_of(size);
    // Its neighbours still point to where it was.
    *block->link.le_prev = block;
    if (block->link.le_next)
        block->link.le_next->link.le_prev = &block->link.le_next;
    return block->memory;
}

void pool_free(struct shell *shell, void *memory)
{
    struct block *block;

    if (!memory)
        return;
    block = CONTAINER_OF(memory, struct block, memory);
    LIST_REMOVE(block, link);
    if (block->clean)
        block->clean(memory);
    release(shell, block->cost);
    free(block);
}

static void free_since(struct pool *pool, uint64_t mark)
{
    for (struct block *block = LIST_FIRST(&pool->blocks), *next; block && block->number > mark;
         block = next) {
        next = LIST_NEXT(block, link);
        pool_free(pool->shell, block->memory);
    }
}

void pool_clear(struct pool *pool)
{
    free_since(pool, 0);
}

void *scratch(struct shell *shell, size_t size)
{
    return pool_alloc(&shell->task->pool, size);
}

void *defer(struct shell *shell, size_t size, void (*clean)(void *memory))
{
    void *memory = scratch(shell, size);

    CONTAINER_OF(memory, struct block, memory)->clean = clean;
    return memory;
}

static void clean_pool(void *pool)
{
    pool_clear(pool);
}

struct pool *pool_new(struct shell *shell)
{
    struct pool *pool = defer(shell, sizeof(*pool), clean_pool);

    pool->shell = shell;
    return pool;
}

uint64_t scratch_mark(const struct shell *shell)
{
    return shell->blocks_made;
}

void scratch_release(struct shell *shell, uint64_t mark)
{
    free_since(&shell->task->pool, mark);
}

void scratch_keep(struct shell *shell, uint64_t mark, struct pool *pool)
{
    for (struct block *block;
         (block = LIST_FIRST(&shell->task->pool.blocks)) && block->number > mark;) {
        LIST_REMOVE(block, link);
        LIST_INSERT_HEAD(&pool->blocks, block, link);
    }
}

void spend(struct shell *shell, uint64_t steps)
{
    shell->progress += steps;
    if ((shell->steps += steps) > LIMIT_SHELL_STEPS)
        fault(shell, FAULT_STEPS);
    if (shell->progress - shell->checked < STEPS_BETWEEN_CHECKS)
        return;
    shell->checked = shell->progress;
    if (clock_steady() >= shell->pause_at)
        task_pause(shell);
}

void fault(struct shell *shell, enum fault cause)
{
    shell->fault = cause;
    shell->progress++;
    for (;;)
        task_pause(shell);
}

time_t shell_time(const struct shell *shell)
{
    return time(NULL) + shell->slept;
}

static void clean_task(void *memory)
{
    struct task *task = memory;

    pool_clear(&task->pool);
    coroutine_free(task->coroutine);
    free(task->adopted);
}

struct task *task_new(struct shell *shell, void (*run)(void *argument), void *argument)
{
    struct task *task = NULL;

    if (shell->task)
        spend(shell, TASK_STEPS);
    if (reserve(shell, TASK_BYTES)) {
        task = add_block(shell->task ? &shell->task->pool : &shell->pool, sizeof(*task), TASK_BYTES,
                         clean_task);
        task->pool.shell = shell;
        if ((task->coroutine = coroutine_new(run, argument, STACK_BYTES)))
            return task;
    }
    if (shell->task)
        fault(shell, FAULT_MEMORY);
    return NULL;
}

bool task_resume(struct task *task)
{
    struct shell *shell = task->pool.shell;
    struct task *parent = shell->task;

    if (task->ended)
        return false;
    shell->task = task;
    if (!coroutine_resume(task->coroutine))
        task->ended = true;
    shell->task = parent;
    shell->progress += task->ended;
    return !task->ended;
}

void task_pause(struct shell *shell)
{
    coroutine_pause(shell->task->coroutine);
}

void task_exit(struct shell *shell)
{
    shell->task->ended = true;
    for (;;)
        task_pause(shell);
}
