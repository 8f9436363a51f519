// SPDX-License-Identifier: BSD-3-Clause
// Small helpers that every part uses: invariants, allocation, randomness and registries.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

// For the packet path: all that a FLAT function calls is compiled into it, but for what is ASIDE.
#define FLAT __attribute__((flatten))
#define ASIDE __attribute__((noinline))

// A broken invariant aborts, in every build. Never use it on input.
#define INVARIANT(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
_Noreturn void broken(const char *file, int line, const char *condition);

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

// These abort when memory runs out, which fails closed. must_alloc() zeroes.
void *must_alloc(size_t size) __attribute__((returns_nonnull, malloc));
void *must_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
// Makes room for one more in an array of `count` items that has grown only in this way.
void *must_grow(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

void random_bytes(void *out, size_t size);

// Closes *fd unless it is negative, and sets it to -1.
void fd_close(int *fd);

// A registry is a table whose rows stand in the files that implement them. Rows have no order.
#define REGISTRY_ADD(table, row) \
    static const void *const registered_##row __attribute__((used, section("table_" #table))) = &row
#define REGISTRY_DECLARE(table)                                               \
    extern const void *const table##_begin[] __asm__("__start_table_" #table) \
        __attribute__((weak));                                                \
    extern const void *const table##_end[] __asm__("__stop_table_" #table) __attribute__((weak))
#define REGISTRY_FOREACH(table, row) \
    for (const void *const *at_ = table##_begin; at_ != table##_end && ((row) = *at_); at_++)

// Builds a file of the source tree into the program as a terminated string. Write it on one line,
// from column 0, so that the Makefile sees the dependency.
#define EMBED(symbol, path)                                                                     \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection\n"); \
    extern const char symbol[] __attribute__((visibility("hidden")))
