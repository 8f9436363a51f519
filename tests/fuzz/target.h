// SPDX-License-Identifier: BSD-3-Clause
// A fuzz target: a function that gives bytes to a parser, and aborts if a promise is broken.
// libFuzzer and the unit test of past findings both run them.
#pragma once

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cursor.h"
#include "base/os/file.h"
#include "base/util.h"

typedef void seed_sink(const void *bytes, size_t size);

struct fuzz_target {
    const char *name;
    void (*run)(const void *subject, const uint8_t *bytes, size_t size);
    // Optional: seeds that only C can make. The others come from tests/fuzz/seeds.py.
    void (*seed)(const void *subject, seed_sink *take);
    const void *subject; // tells apart targets that share their functions
};

#define FUZZ_TARGET(id, ...)                                                  \
    static const struct fuzz_target id##_target = {.name = #id, __VA_ARGS__}; \
    REGISTRY_ADD(fuzz_targets, id##_target)

REGISTRY_DECLARE(fuzz_targets);

// On the prototype of a stand-in for a function of the gateway's. mk/fuzz.mk looks for it.
// It takes effect in every target, and not for calls from the file that defines the function.
#define FUZZ_REPLACES(function) __asm__("__wrap_" #function)
// Declares real_FUNCTION, by which a stand-in passes a call on.
#define FUZZ_REAL(function) __typeof__(function) real_##function __asm__("__real_" #function)

static inline const struct fuzz_target *fuzz_target_named(const char *name)
{
    const struct fuzz_target *target;

    REGISTRY_FOREACH (fuzz_targets, target) {
        if (strcmp(target->name, name) == 0)
            return target;
    }
    return NULL;
}

// A copy to free, of the exact size plus `zeroes`, so that the sanitizer sees a read past its end.
static inline void *fuzz_copy(const void *bytes, size_t size, size_t zeroes)
{
    return memcpy(must_alloc(size + zeroes), bytes, size);
}

// Takes what comes before the next `end`, or all that is left, and drops that byte.
static inline struct cursor fuzz_take_until(struct cursor *input, char end)
{
    const uint8_t *found = input->left > 0 ? memchr(input->at, end, input->left) : NULL;
    struct cursor part = cursor_child(input, found ? (size_t)(found - input->at) : input->left);

    cursor_skip(input, found != NULL);
    return part;
}

// Descriptors are given out lowest first, so a leak shows among the low ones.
static inline size_t fuzz_count_fds(void)
{
    struct pollfd fds[128];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = (struct pollfd){.fd = (int)i};
    // The closed ones are ready at once, so no signal can interrupt this.
    INVARIANT(poll(fds, COUNT_OF(fds), 0) > 0);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        count += !(fds[i].revents & POLLNVAL);
    return count;
}

// The input as a file, for a parser that takes a path. Close it with fd_close().
struct fuzz_file {
    int fd;
    char path[32];
};

static inline struct fuzz_file fuzz_file_of(const void *bytes, size_t size)
{
    struct error error;
    struct fuzz_file file = {.fd = memfd_of(bytes, size, &error)};

    INVARIANT(file.fd >= 0);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}

// Collects what is written to `out`.
struct fuzz_output {
    FILE *out;
    char *text;
    size_t size;
};

static inline FILE *fuzz_output_begin(struct fuzz_output *output)
{
    output->out = open_memstream(&output->text, &output->size);
    INVARIANT(output->out);
    return output->out;
}

// Returns the text, to free.
static inline char *fuzz_output_end(struct fuzz_output *output)
{
    INVARIANT(fclose(output->out) == 0);
    return output->text;
}

// Whether it is lines of printable ASCII.
static inline bool fuzz_is_plain(const char *text)
{
    while ((*text >= ' ' && *text <= '~') || *text == '\n')
        text++;
    return !*text;
}
