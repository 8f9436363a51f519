// SPDX-License-Identifier: BSD-3-Clause
// Coroutines on libc's contexts. It reads no input.
#include "honeynet/core/coroutine.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/util.h"

enum {
    GUARD_SIZE = 1 << 16
};

// AddressSanitizer must be told of each change of stack. Without it these are NULL.
void __sanitizer_start_switch_fiber(void **saved, const void *stack, size_t size)
    __attribute__((weak));
void __sanitizer_finish_switch_fiber(void *saved, const void **stack, size_t *size)
    __attribute__((weak));
void __asan_unpoison_memory_region(const volatile void *start, size_t size) __attribute__((weak));

struct side {
    ucontext_t context;
    const void *stack;
    size_t size;
};

struct coroutine {
    struct side own, caller;
    void (*run)(void *argument);
    void *argument;
    char *mapping;
    size_t mapped;
    bool started, ended;
};

static struct coroutine *starting; // makecontext() cannot pass a pointer

// This is swapcontext(), of which the sanitizer would warn.
static void change_side(struct side *from, struct side *to, bool for_good)
{
    volatile bool is_back = false;
    void *saved = NULL;

    INVARIANT(getcontext(&from->context) == 0);
    if (!is_back) {
        is_back = true;
        if (__sanitizer_start_switch_fiber)
            __sanitizer_start_switch_fiber(for_good ? NULL : &saved, to->stack, to->size);
        setcontext(&to->context);
    }
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(saved, &to->stack, &to->size);
}

static void enter(void)
{
    struct coroutine *coroutine = starting;

    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &coroutine->caller.stack, &coroutine->caller.size);
    coroutine->started = true;
    coroutine->run(coroutine->argument);
    coroutine->ended = true;
    change_side(&coroutine->own, &coroutine->caller, true);
}

static void prepare(struct coroutine *coroutine)
{
    INVARIANT(getcontext(&coroutine->own.context) == 0);
    coroutine->own.stack = coroutine->own.context.uc_stack.ss_sp = coroutine->mapping + GUARD_SIZE;
    coroutine->own.size = coroutine->own.context.uc_stack.ss_size = coroutine->mapped - GUARD_SIZE;
    makecontext(&coroutine->own.context, enter, 0);
}

struct coroutine *coroutine_new(void (*run)(void *argument), void *argument, size_t stack_size)
{
    char *mapping =
        mmap(NULL, stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct coroutine *coroutine;

    if (mapping == MAP_FAILED)
        return NULL;
    if (mprotect(mapping, GUARD_SIZE, PROT_NONE) != 0) {
        munmap(mapping, stack_size);
        return NULL;
    }
    coroutine = must_alloc(sizeof(*coroutine));
    *coroutine = (struct coroutine){
        .run = run, .argument = argument, .mapping = mapping, .mapped = stack_size};
    prepare(coroutine);
    return coroutine;
}

void coroutine_free(struct coroutine *coroutine)
{
    if (!coroutine)
        return;
    // The sanitizer frees its record of a stack only when that is left for good.
    if (coroutine->started && !coroutine->ended) {
        coroutine->ended = true;
        change_side(&coroutine->caller, &coroutine->own, false);
    }
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(coroutine->mapping, coroutine->mapped);
    munmap(coroutine->mapping, coroutine->mapped);
    free(coroutine);
}

bool coroutine_resume(struct coroutine *coroutine)
{
    starting = coroutine;
    if (!coroutine->ended)
        change_side(&coroutine->caller, &coroutine->own, false);
    return !coroutine->ended;
}

void coroutine_pause(struct coroutine *coroutine)
{
    change_side(&coroutine->own, &coroutine->caller, false);
    if (coroutine->ended)
        change_side(&coroutine->own, &coroutine->caller, true);
}
