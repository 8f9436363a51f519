// SPDX-License-Identifier: BSD-3-Clause
// What a command reads and writes: the client, files, pipes and text in memory.
#pragma once

#include "honeynet/shell/language/scope.h"

enum {
    CHUNK = 16384,
    NO_DELIMITER = -1,
};

enum open_kind {
    OPEN_CLIENT,
    OPEN_FILE,
    OPEN_PIPE,
    OPEN_TEXT,
};

struct open_file {
    enum open_kind kind;
    char *bytes; // ready to be read, from `at` to `size`
    size_t at, size;
    struct evbuffer *client; // OPEN_CLIENT: where output goes
    bool is_filling;         // OPEN_CLIENT: a task is waiting for it
    char *path;              // OPEN_FILE
    uint64_t offset;
    bool may_write;
    struct string *captured;             // OPEN_TEXT: where output goes
    bool writer_is_done, reader_is_done; // OPEN_PIPE
};

struct open_file *open_client(struct process *p, struct evbuffer *out);
struct open_file *open_pipe(struct process *p);
struct open_file *open_text(struct process *p, char *bytes, size_t size); // does not copy them
struct open_file *open_capture(struct process *p);
// Takes O_ flags, and knows /dev/stdin and its kind. NULL with errno set if it cannot.
struct open_file *open_path(struct process *p, const char *path, int flags);
// For writing to the path that files_open() has given.
struct open_file *open_opened(struct process *p, const char *real);
// An operand to read, where "-" is the standard input. NULL, with a complaint, if it cannot.
struct open_file *open_input(struct process *p, const char *path);
bool is_terminal(const struct process *p, int fd);

// Adds some bytes: no more than `most`, and none past a delimiter. False at the end.
bool read_some(struct process *p, struct open_file *file, struct string *to, size_t most,
               int delimiter);
// Replaces the string with the next line and its delimiter, if it has one. False at the end.
bool read_line(struct process *p, struct open_file *file, struct string *line, int delimiter);
// Removes a newline from the end, and says whether there was one.
bool chomp(struct string *line);
struct string *read_all(struct process *p, struct open_file *file);

// A failure sets p->write_error. A write to a pipe that nobody reads ends the task.
void write_to(struct process *p, struct open_file *file, const void *bytes, size_t size);
void put(struct process *p, const void *bytes, size_t size);
void put_text(struct process *p, const char *text);
void put_line(struct process *p, const char *text);
void print(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);
void print_stderr(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);

// Prints a line after the command's name, sets p->status, and returns 1.
int complain(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);
// If there is an error, complains with its description at the end. Says whether there was one.
bool failed(struct process *p, int error, const char *format, ...) PRINTF_LIKE(3, 4);
// Prints an error that ends a script, or an interactive shell's line.
void shell_abort(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);
// Prints a line after the shell's own name.
void shell_complain(struct process *p, const char *format, ...) PRINTF_LIKE(2, 3);
