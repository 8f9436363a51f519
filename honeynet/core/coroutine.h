// SPDX-License-Identifier: BSD-3-Clause
// A function with a stack of its own, which can pause and be resumed.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct coroutine;

// NULL if there is no memory for its stack.
struct coroutine *coroutine_new(void (*run)(void *argument), void *argument, size_t stack_size);
// Accepts NULL, and one that is paused. Nothing on its stack is cleaned up.
void coroutine_free(struct coroutine *coroutine);

// Runs it until it pauses. False if it has returned.
bool coroutine_resume(struct coroutine *coroutine);
// Called by the coroutine itself.
void coroutine_pause(struct coroutine *coroutine);
