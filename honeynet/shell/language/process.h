// SPDX-License-Identifier: BSD-3-Clause
// A command that is running, and the strings and lists that it makes in its task's pool.
#pragma once

#include "honeynet/shell/language/task.h"

enum {
    USER_FDS = 10,
    ALL_FDS = 12, // the last two are /dev/fd/63 and /dev/fd/62, for <(command)
};

struct options {
    const char *value[128]; // by letter: its last argument, "" if it takes none, or NULL
    char *order;            // the letters as they were given
    char **values;          // and the argument of each
};

// It owns nothing. A command runs on a copy of its parent's, which its redirections change.
struct process {
    struct shell *shell;
    struct scope *scope;
    struct open_file *fd[ALL_FDS]; // NULL if closed
    unsigned depth;
    bool is_tested; // it is a condition, so `set -e` does not apply
    bool is_alias;  // it is the text of an alias, and so is not looked up as one

    const char *name;
    char **args; // the operands, ending with NULL
    size_t count;
    const struct options *options;
    bool is_builtin;
    int status;      // 1 once it has complained
    int write_error; // an errno
};

// The bytes are always terminated.
struct string {
    struct shell *shell;
    char *bytes;
    size_t size, room;
};

struct words {
    struct shell *shell;
    char **at; // ends with NULL
    size_t count, room;
};

// Anything that calls itself does so between these, which bounds the stack.
void descend(struct process *p);
void ascend(struct process *p);

char *copy_bytes(struct process *p, const void *bytes, size_t size)
    __attribute__((returns_nonnull));
char *copy_text(struct process *p, const char *text) __attribute__((returns_nonnull));
char *format_text(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
// Moves a string from malloc() into the pool.
char *adopt_text(struct process *p, char *text);
char *text_replace(struct process *p, const char *text, const char *old, const char *new);
// As one word for the shell, in quotes only if it needs them.
char *quote_text(struct process *p, const char *text);

struct string *string_new(struct process *p) __attribute__((returns_nonnull));
// Returns the end of the string, with room for that many more bytes. It never pauses.
char *string_reserve(struct string *string, size_t size);
void string_add(struct string *string, const void *bytes, size_t size);
void string_text(struct string *string, const char *text);
void string_char(struct string *string, int c);
void string_print(struct string *string, const char *format, ...) PRINTF_LIKE(2, 3);
void string_vprint(struct string *string, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void string_cut(struct string *string, size_t size); // sets its size

struct words *words_new(struct process *p) __attribute__((returns_nonnull));
void words_add(struct words *words, const char *word); // does not copy it
void words_add_all(struct words *words, char *const *more);
// At each of the separators; empty parts are kept.
struct words *words_split(struct process *p, const char *text, const char *separators);
char *words_join(struct process *p, char *const *words, const char *separator);
// A stable sort. With no `compare` it is by strcmp().
void words_sort(struct words *words, int (*compare)(const char *a, const char *b, void *context),
                void *context);

// As fnmatch(), within the budget.
bool glob_matches(struct process *p, const char *pattern, const char *text, int flags);
// Reads a whole decimal integer.
bool integer_parse(const char *text, long long *value);
// Decodes what follows a backslash in echo, printf or $'...', and returns the rest.
const char *add_escape(struct string *out, const char *text, bool octal_needs_zero);
