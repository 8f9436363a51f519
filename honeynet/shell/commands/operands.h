// SPDX-License-Identifier: BSD-3-Clause
// What many commands do with their operands and options.
#pragma once

#include "honeynet/shell/language/command.h"

#define FILES(p) (&(p)->scope->files)

// The operands, or this one if there are none.
char **operands_or(struct process *p, const char *otherwise);
// Reads a count such as 10 or 4K. False, with a complaint that names `what`, if it is none.
bool count_parse(struct process *p, const char *text, const char *what, uint64_t *count);
// As with -h: 512, 4.0K, 12M.
char *size_text(struct process *p, uint64_t size);
char *base_name(struct process *p, const char *path);
char *folder_name(struct process *p, const char *path);
// The name of a user or a group, or else its number.
char *user_name(struct process *p, uint32_t id);
char *group_name(struct process *p, uint32_t id);
// The format is a sandbox's.
char *time_format(struct process *p, time_t when, const char *format);
// Reads @seconds, a date and time in ISO's order, or such as "2 days ago".
bool time_parse(struct process *p, const char *text, time_t *when);
// Applies a mode such as 644 or u+x,go-w. False if it is malformed.
bool mode_apply(const char *text, mode_t umask, mode_t *mode);
uint64_t disk_kilobytes(const struct file_info *info);
// Copies the rest of one to the other.
void copy_stream(struct process *p, struct open_file *from, struct open_file *to);

// Visits a file and all below it, in order. What a visit allocates is freed after it.
struct walk {
    struct process *p;
    // Returns whether to go into a folder.
    bool (*before)(struct walk *walk, const char *path, const struct file_info *info);
    void (*after)(struct walk *walk, const char *path, const struct file_info *info); // optional
    void *context;
    const char *complaint; // before the quoted path of a file that is missing
    bool follows;          // a link at the top
    unsigned depth;
};

void walk_from(struct walk *walk, const char *path);
