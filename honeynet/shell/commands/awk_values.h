// SPDX-License-Identifier: BSD-3-Clause
// The values, variables and fields of a running awk program.
#pragma once

#include "honeynet/shell/language/process.h"

enum {
    AWK_BUCKETS = 1024,
};

// Text that came as input compares as a number if it looks like one.
struct awk_value {
    const char *text; // NULL for a number
    double number;
    bool is_input, is_unset;
};

struct awk_memory {
    struct process *p;
    struct pool *pool, *record_pool;
    struct awk_cell *buckets[AWK_BUCKETS];
    TAILQ_HEAD(, awk_cell) cells; // oldest first
    char **fields;                // $0 and then the rest, in `record_pool`
    size_t field_count;
};

struct awk_memory *awk_memory_new(struct process *p);

const char *awk_text(struct process *p, struct awk_value value);
double awk_number(struct awk_value value);
bool awk_is_number(struct awk_value value);

// `key` is NULL for a variable that is no array. Values are copied both ways.
struct awk_value awk_get(struct awk_memory *memory, const char *name, const char *key);
void awk_set(struct awk_memory *memory, const char *name, const char *key, struct awk_value value);
bool awk_has(struct awk_memory *memory, const char *name, const char *key);
void awk_delete(struct awk_memory *memory, const char *name, const char *key); // NULL for all
struct words *awk_keys(struct awk_memory *memory, const char *name);

struct awk_value awk_field(struct awk_memory *memory, size_t number);
void awk_set_field(struct awk_memory *memory, size_t number, const char *text);
// At a separator as FS gives one.
struct words *awk_split(struct process *p, const char *text, const char *separator);
