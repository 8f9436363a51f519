// SPDX-License-Identifier: BSD-3-Clause
// Moves a sandbox's bytes between its commands, its files and its client.
#include "honeynet/shell/language/io.h"

#include "honeynet/shell/language/terminal.h"

enum {
    LOOKUP_STEPS = 10,
};

_Static_assert((int)CHUNK > (int)LIMIT_SHELL_LINE_BYTES, "a typed line must fit");

static struct open_file *open_new(struct process *p, enum open_kind kind, bool needs_buffer)
{
    struct open_file *file = scratch(p->shell, sizeof(*file));

    file->kind = kind;
    file->bytes = needs_buffer ? scratch(p->shell, CHUNK) : NULL;
    return file;
}

struct open_file *open_client(struct process *p, struct evbuffer *out)
{
    struct open_file *file = open_new(p, OPEN_CLIENT, !out);

    file->client = out;
    return file;
}

struct open_file *open_pipe(struct process *p)
{
    return open_new(p, OPEN_PIPE, true);
}

struct open_file *open_text(struct process *p, char *bytes, size_t size)
{
    struct open_file *file = open_new(p, OPEN_TEXT, false);

    file->bytes = bytes;
    file->size = size;
    return file;
}

struct open_file *open_capture(struct process *p)
{
    struct open_file *file = open_new(p, OPEN_TEXT, false);

    file->captured = string_new(p);
    return file;
}

// The descriptor that a path stands for, or -1.
static int fd_of_path(const struct process *p, const char *path, bool reads)
{
    static const char *const names[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    const char *number = text_after(path, "/dev/fd/");
    uint64_t fd;

    for (int i = 0; i < 3; i++)
        if (text_is(path, names[i]))
            return i;
    if (text_is(path, "/dev/tty") && p->shell->terminal)
        return reads ? 0 : 2;
    if (!number || !number_parse(number, 63, &fd))
        return -1;
    return fd < USER_FDS ? (int)fd : fd >= 62 ? USER_FDS + 63 - (int)fd : -1;
}

struct open_file *open_opened(struct process *p, const char *real)
{
    struct open_file *file = open_new(p, OPEN_FILE, false);

    file->path = copy_text(p, real);
    file->may_write = true;
    return file;
}

struct open_file *open_path(struct process *p, const char *path, int flags)
{
    bool reads = (flags & O_ACCMODE) == O_RDONLY;
    int fd = fd_of_path(p, path, reads), error;
    char real[FILE_PATH_SIZE];
    struct open_file *file;

    spend(p->shell, LOOKUP_STEPS);
    if (fd >= 0) {
        errno = ENOENT;
        return p->fd[fd];
    }
    if ((error = files_open(&p->scope->files, path, flags, 0666, real))) {
        errno = error;
        return NULL;
    }
    file = open_opened(p, real);
    file->bytes = reads ? scratch(p->shell, CHUNK) : NULL;
    file->may_write = !reads;
    file->offset = flags & O_APPEND ? FILE_END : 0;
    return file;
}

struct open_file *open_input(struct process *p, const char *path)
{
    struct open_file *file = open_path(p, text_is(path, "-") ? "/dev/stdin" : path, O_RDONLY);

    if (!file)
        failed(p, errno, "%s", path);
    return file;
}

bool is_terminal(const struct process *p, int fd)
{
    return p->shell->terminal && p->fd[fd] && p->fd[fd]->kind == OPEN_CLIENT;
}

// False at the end. Nothing pauses between a true result and the caller's use of the bytes.
static bool fill(struct process *p, struct open_file *file)
{
    size_t size = CHUNK;

    while (file->at == file->size &&
           (file->is_filling || (file->kind == OPEN_PIPE && !file->writer_is_done)))
        task_pause(p->shell);
    if (file->at < file->size || !file->bytes)
        return file->at < file->size;
    if (file->kind == OPEN_CLIENT) {
        file->is_filling = true;
        size = terminal_read(p->shell, file->bytes, CHUNK);
        file->is_filling = false;
    } else if (file->kind == OPEN_FILE &&
               files_read(&p->scope->files, file->path, file->offset, file->bytes, &size) == 0) {
        file->offset += size;
    } else {
        size = 0;
    }
    file->at = 0;
    file->size = size;
    return size > 0;
}

bool read_some(struct process *p, struct open_file *file, struct string *to, size_t most,
               int delimiter)
{
    struct line_record *line = p->shell->line;
    const char *bytes, *end;
    size_t size;

    if (!file || most == 0 || !fill(p, file))
        return false;
    bytes = file->bytes + file->at;
    size = size_min(most, file->size - file->at);
    if (delimiter != NO_DELIMITER && (end = memchr(bytes, delimiter, size)))
        size = (size_t)(end + 1 - bytes);
    file->at += size;
    if (file->kind == OPEN_CLIENT && line && line->input)
        upload_add(line->input, bytes, size);
    string_add(to, bytes, size);
    return true;
}

bool read_line(struct process *p, struct open_file *file, struct string *line, int delimiter)
{
    string_cut(line, 0);
    while (read_some(p, file, line, CHUNK, delimiter) &&
           (uint8_t)line->bytes[line->size - 1] != delimiter)
        continue;
    return line->size > 0;
}

bool chomp(struct string *line)
{
    bool has_newline = line->size > 0 && line->bytes[line->size - 1] == '\n';

    string_cut(line, line->size - has_newline);
    return has_newline;
}

struct string *read_all(struct process *p, struct open_file *file)
{
    struct string *all = string_new(p);

    while (read_some(p, file, all, CHUNK, NO_DELIMITER))
        continue;
    return all;
}

static void write_pipe(struct process *p, struct open_file *pipe, const char *bytes, size_t size)
{
    while (size > 0) {
        size_t part;

        if (pipe->at == pipe->size)
            pipe->at = pipe->size = 0;
        // As in a real pipe, a little may be written although the reader has gone.
        if ((part = size_min(size, CHUNK - pipe->size)) == 0) {
            if (pipe->reader_is_done)
                task_exit(p->shell);
            task_pause(p->shell);
            continue;
        }
        memcpy(pipe->bytes + pipe->size, bytes, part);
        pipe->size += part;
        bytes += part;
        size -= part;
        spend(p->shell, 1 + part / BYTES_A_STEP);
    }
}

static void write_file(struct process *p, struct open_file *file, const void *bytes, size_t size)
{
    int error = files_write(&p->scope->files, file->path, file->offset, bytes, size);

    if (error && error != ENOENT) // a file that has been removed can still be written
        p->write_error = error;
    if (!error && file->offset != FILE_END)
        file->offset += size;
    if (p->shell->line && !text_is(file->path, "/dev/null"))
        p->shell->line->wrote_file = true;
    spend(p->shell, 3 + size / BYTES_A_STEP);
}

void write_to(struct process *p, struct open_file *file, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (file && file->client)
        terminal_write(p->shell, file->client, bytes, size);
    else if (file && file->captured)
        string_add(file->captured, bytes, size);
    else if (file && file->kind == OPEN_PIPE)
        write_pipe(p, file, bytes, size);
    else if (file && file->may_write)
        write_file(p, file, bytes, size);
    else
        p->write_error = EBADF;
}

void put(struct process *p, const void *bytes, size_t size)
{
    write_to(p, p->fd[1], bytes, size);
}

void put_text(struct process *p, const char *text)
{
    put(p, text, strlen(text));
}

void put_line(struct process *p, const char *text)
{
    put_text(p, text);
    put(p, "\n", 1);
}

enum {
    OF_SHELL = 1,
    OF_COMMAND = 2,
};

// A message with a prefix is also given a newline, and the description of any error.
static PRINTF_LIKE(5, 0) void say(struct process *p, int fd, unsigned prefixes, int error,
                                  const char *format, va_list arguments)
{
    uint64_t mark = scratch_mark(p->shell);
    struct string *text = string_new(p);
    int write_error = p->write_error;

    if ((prefixes & OF_SHELL) || (prefixes && p->is_builtin)) {
        string_print(text, "%s: ", variable_or(p, "0", "bash"));
        if (!p->scope->is_interactive)
            string_print(text, "line %u: ", p->scope->line);
    }
    if (prefixes & OF_COMMAND)
        string_print(text, "%s: ", p->name);
    string_vprint(text, format, arguments);
    if (prefixes)
        string_print(text, "%s%s\n", error ? ": " : "", error ? strerror(error) : "");
    write_to(p, p->fd[fd], text->bytes, text->size);
    if (fd == 2)
        p->write_error = write_error;
    scratch_release(p->shell, mark);
}

#define SAY(fd, prefixes, error)                        \
    do {                                                \
        va_list arguments;                              \
                                                        \
        va_start(arguments, format);                    \
        say(p, fd, prefixes, error, format, arguments); \
        va_end(arguments);                              \
    } while (0)

void print(struct process *p, const char *format, ...)
{
    SAY(1, 0, 0);
}

void print_stderr(struct process *p, const char *format, ...)
{
    SAY(2, 0, 0);
}

int complain(struct process *p, const char *format, ...)
{
    SAY(2, OF_COMMAND, 0);
    return p->status = 1;
}

bool failed(struct process *p, int error, const char *format, ...)
{
    spend(p->shell, LOOKUP_STEPS);
    if (error) {
        SAY(2, OF_COMMAND, error);
        p->status = 1;
    }
    return error != 0;
}

void shell_complain(struct process *p, const char *format, ...)
{
    SAY(2, OF_SHELL, 0);
}

void shell_abort(struct process *p, const char *format, ...)
{
    if (p->scope->leaving < LEAVING_LINE) {
        SAY(2, OF_SHELL, 0);
        p->scope->leaving = p->scope->is_interactive ? LEAVING_LINE : LEAVING_SHELL;
    }
}
