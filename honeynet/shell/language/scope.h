// SPDX-License-Identifier: BSD-3-Clause
// What one shell or subshell knows: its variables, functions, settings, user and folder.
#pragma once

#include "honeynet/files/files.h"
#include "honeynet/shell/language/process.h"

// Why the commands that are running must stop early.
enum leaving {
    LEAVING_NOT,
    LEAVING_BREAK,
    LEAVING_CONTINUE,
    LEAVING_RETURN,
    LEAVING_LINE,
    LEAVING_SHELL,
};

// Every variable is an array. Other things are kept as variables too, under names that no variable
// can have: "@" for the arguments, "0", "function NAME", "alias NAME" and "trap EXIT".
struct variable {
    struct variable *next;
    unsigned level; // of the function to which it is local, or 0
    bool is_exported, is_readonly;
    size_t count, size;
    char text[]; // the name and then each value, all terminated
};

struct scope {
    struct pool *pool;
    struct variable *variables; // the innermost first
    unsigned level;
    struct files files;
    int status;
    enum leaving leaving;
    unsigned loops, loops_to_leave, calls;
    unsigned line;
    size_t option_at; // where getopts is, inside a word
    bool exits_on_error, refuses_unset, fails_pipes, traces, never_globs, drops_globs, globs_dots;
    bool exports_all, is_interactive, is_login;
};

// Gives the process a copy of its scope. A new program gets only what is exported.
void scope_fork(struct process *p, bool is_new_program);
// Sets what login(1) sets, for the scope's user.
void scope_log_in(struct process *p);
// Forgets the local variables above a level.
void scope_return_to(struct process *p, unsigned level);

// The length of the variable's name that starts the text, or 0.
size_t name_length(const char *text);

// It lives until a variable is next set. NULL if there is none.
struct variable *variable_find(struct process *p, const char *name);
// These give copies. The first is NULL if the variable is unset, and the second empty.
char *variable_get(struct process *p, const char *name);
struct words *variable_values(struct process *p, const char *name);
const char *variable_or(struct process *p, const char *name, const char *otherwise);

// These give NULL if it is read-only. `values` ends with NULL.
struct variable *variable_set_all(struct process *p, const char *name, char *const *values,
                                  bool is_local);
struct variable *variable_set(struct process *p, const char *name, const char *value);
void variable_export(struct process *p, const char *name, const char *value);
void variable_unset(struct process *p, const char *name);
// The names that begin with a prefix such as "alias ", or with "" those of true variables. Sorted.
struct words *variable_names(struct process *p, const char *prefix);
