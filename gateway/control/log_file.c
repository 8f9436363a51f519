// SPDX-License-Identifier: BSD-3-Clause
// Appends lines to a file and rotates it.
#include "control/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/control.h"

enum {
    PATH_SIZE = 64,
    USUAL_ROOM = 1 << 20,
};

static off_t cut_torn_line(int fd)
{
    char block[4096];
    off_t size = lseek(fd, 0, SEEK_END);
    off_t whole = size;

    while (whole > 0) {
        size_t step = size_min((size_t)whole, sizeof(block));

        if (pread(fd, block, step, whole - (off_t)step) != (ssize_t)step)
            return size;
        const char *newline = memrchr(block, '\n', step);

        whole -= newline ? block + step - newline - 1 : (off_t)step;
        if (newline)
            break;
    }
    return whole < size && ftruncate(fd, whole) == 0 ? whole : size;
}

bool log_file_open(struct log_file *file, struct error *error)
{
    int fd = open(file->name, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0640);

    if (fd < 0 || (control.config->has_group && fchown(fd, -1, control.config->group) != 0)) {
        fail_errno(error, "cannot open %s/%s", control.state, file->name);
        fd_close(&fd);
        return false;
    }
    fd_close(&file->fd);
    file->fd = fd;
    file->size = (uint64_t)cut_torn_line(fd);
    return true;
}

char *log_file_reserve(struct log_file *file, size_t size)
{
    if (file->pending_size + size > file->room) {
        file->room = 2 * (file->pending_size + size);
        file->pending = must_resize(file->pending, file->room, 1);
    }
    return file->pending + file->pending_size;
}

bool log_file_flush(struct log_file *file)
{
    size_t written = 0;
    ssize_t step = 0;

    if (file->pending_size == 0)
        return true;
    while (written < file->pending_size &&
           (step = write(file->fd, file->pending + written, file->pending_size - written)) > 0)
        written += (size_t)step;

    bool whole = written == file->pending_size;

    if (whole == file->failing)
        diagnose(whole ? "%s/%s can be written again%s" : "cannot write %s/%s: %s", control.state,
                 file->name, whole ? "" : strerror(errno));
    if (whole) {
        file->size = (uint64_t)lseek(file->fd, 0, SEEK_CUR);
    } else if (written > 0) {
        const char *newline = memrchr(file->pending, '\n', written);

        written = newline ? (size_t)(newline + 1 - file->pending) : 0;
        file->size = (uint64_t)cut_torn_line(file->fd);
    }
    file->failing = !whole;
    file->pending_size -= written;
    if (written > 0)
        memmove(file->pending, file->pending + written, file->pending_size);
    if (whole && file->room > USUAL_ROOM) {
        file->room = USUAL_ROOM;
        file->pending = must_resize(file->pending, file->room, 1);
    }
    return whole;
}

bool log_file_is_full(const struct log_file *file)
{
    uint64_t max = number_of(control.config->log, "max_megabytes") << 20;

    return max > 0 && file->size >= max;
}

static char *generation(const char *name, unsigned age, char out[PATH_SIZE])
{
    snprintf(out, PATH_SIZE, age ? "%s.%u" : "%s", name, age);
    return out;
}

void log_file_rotate(struct log_file *file)
{
    char from[PATH_SIZE];
    char to[PATH_SIZE];
    struct error error;
    unsigned oldest = 0;

    // Only up to the first gap, so that a rotation that keeps failing discards nothing.
    while (oldest < number_of(control.config->log, "keep") &&
           access(generation(file->name, oldest, from), F_OK) == 0)
        oldest++;
    for (unsigned age = oldest; age > 0; age--)
        rename(generation(file->name, age - 1, from), generation(file->name, age, to));
    if (!log_file_open(file, &error))
        diagnose("%s", error.text);
}

int *log_file_open_all(const char *name, size_t *count)
{
    unsigned keep = (unsigned)number_of(control.config->log, "keep");
    int *fds = must_alloc((keep + 1) * sizeof(*fds));
    char path[PATH_SIZE];

    *count = 0;
    for (unsigned age = keep + 1; age-- > 0;) {
        fds[*count] = open(generation(name, age, path), O_RDONLY | O_CLOEXEC);
        *count += fds[*count] >= 0;
    }
    return fds;
}
