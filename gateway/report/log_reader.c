// SPDX-License-Identifier: BSD-3-Clause
// Reads logs that the gateway may be writing and rotating at the same time.
#include "report/log_reader.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/events/line_index.h"
#include "base/limit.h"
#include "base/os/file.h"
#include "base/text.h"

#define LIVE_NAME "events.jsonl"

enum {
    POLL_MILLISECONDS = 100,
    LISTING_TRIES = 8,
    READ_BYTES = 128 << 10, // so much stays in the processor's cache
};

struct log_file {
    int fd;
    unsigned long age; // 0 for the live file, and N for events.jsonl.N
};

struct log_reader {
    char *folder; // or NULL
    char *path;   // of the live file
    bool follow;
    bool is_pipe;
    const char *sandboxes;
    struct line_ranges wanted; // of the present file
    size_t range;              // the next of those
    int fd;
    struct log_file *queue; // newest first
    size_t queued;
    bool begun;     // a line of the present file has been given
    bool skipping;  // the rest of a line that is too long
    uint64_t lines; // taken from the present file
    uint64_t bytes; // read from it
    size_t start, end;
    char buffer[LIMIT_LOG_LINE_BYTES + 1];
};

static bool same_file(int fd, const struct stat *other)
{
    struct stat own;

    return fstat(fd, &own) == 0 && file_is_same(&own, other);
}

static void shorten_queue(struct log_reader *reader, size_t length)
{
    while (reader->queued > length)
        close(reader->queue[--reader->queued].fd);
}

static void enqueue(struct log_reader *reader, int fd, unsigned long age)
{
    reader->queue = must_resize(reader->queue, reader->queued + 1, sizeof(*reader->queue));
    reader->queue[reader->queued++] = (struct log_file){fd, age};
}

static int newest_first(const void *left, const void *right)
{
    const struct log_file *a = left, *b = right;

    return (a->age > b->age) - (a->age < b->age);
}

static bool open_each(struct log_reader *reader, DIR *folder, struct error *error)
{
    const struct dirent *file;

    shorten_queue(reader, 0);
    rewinddir(folder);
    while ((file = readdir(folder))) {
        uint64_t age = 0;
        int fd;

        if (!reader->follow && fnmatch(LIVE_NAME ".[0-9]*.[gxz][zs]*", file->d_name, 0) == 0)
            diagnose("%s/%s is left out, because it is compressed; unpack it first", reader->folder,
                     file->d_name);
        if (strcmp(file->d_name, LIVE_NAME) != 0 &&
            (fnmatch(LIVE_NAME ".*", file->d_name, 0) != 0 ||
             !number_parse(file->d_name + sizeof(LIVE_NAME), UINT32_MAX, &age)))
            continue;
        fd = openat(dirfd(folder), file->d_name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            enqueue(reader, fd, age);
        else if (errno != ENOENT)
            return fail_errno(error, "cannot open %s/%s", reader->folder, file->d_name);
    }
    if (reader->queued > 0)
        qsort(reader->queue, reader->queued, sizeof(*reader->queue), newest_first);
    return true;
}

// A rotation in the middle of a listing could hide a file, so it is repeated until nothing moved.
static bool queue_folder(struct log_reader *reader, struct error *error)
{
    DIR *folder = opendir(reader->folder);
    struct stat before, after;
    bool listed = true;

    if (!folder)
        return fail_errno(error, "cannot open %s", reader->folder);
    for (int try = 0; listed && try < LISTING_TRIES; try++) {
        fstat(dirfd(folder), &before);
        listed = open_each(reader, folder, error);
        fstat(dirfd(folder), &after);
        if (memcmp(&before.st_mtim, &after.st_mtim, sizeof(after.st_mtim)) == 0)
            break;
    }
    closedir(folder);
    return listed;
}

static bool queue_file(struct log_reader *reader, struct error *error)
{
    int fd = strcmp(reader->path, "-") == 0 ? dup(STDIN_FILENO)
                                            : open(reader->path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(error, "cannot open %s", reader->path);
    enqueue(reader, fd, 0);
    return true;
}

// Queues the files that came after the one being read, if the live file is now another.
static bool queue_newer(struct log_reader *reader, struct error *error)
{
    struct stat live, own;

    if (stat(reader->path, &live) < 0)
        return true;
    if (same_file(reader->fd, &live)) {
        if (live.st_size < lseek(reader->fd, 0, SEEK_CUR))
            lseek(reader->fd, 0, SEEK_SET);
        return true;
    }
    if (!(reader->folder ? queue_folder(reader, error) : queue_file(reader, error)))
        return false;
    for (size_t i = 0; i < reader->queued; i++) {
        if (fstat(reader->fd, &own) == 0 && same_file(reader->queue[i].fd, &own))
            shorten_queue(reader, i);
    }
    return true;
}

struct log_reader *log_reader_open(const char *path, bool follow, struct error *error)
{
    struct log_reader *reader = must_alloc(sizeof(*reader));
    struct stat status;
    bool found = strcmp(path, "-") != 0 && stat(path, &status) == 0;
    bool opened;

    reader->fd = -1;
    reader->folder = found && S_ISDIR(status.st_mode) ? must_strdup(path) : NULL;
    reader->path = reader->folder ? must_format("%s/" LIVE_NAME, path) : must_strdup(path);
    reader->is_pipe = !found || !(reader->folder || S_ISREG(status.st_mode));
    // A pipe's end is final.
    reader->follow = follow && !reader->is_pipe;
    opened = reader->folder ? queue_folder(reader, error) : queue_file(reader, error);
    if (opened &&
        (reader->queued > 0 || follow ||
         fail(error,
              "%s has no " LIVE_NAME ": name a log, or the gateway's state folder with --state",
              path)))
        return reader;
    log_reader_free(reader);
    return NULL;
}

void log_reader_free(struct log_reader *reader)
{
    if (!reader)
        return;
    shorten_queue(reader, 0);
    fd_close(&reader->fd);
    free(reader->wanted.ranges);
    free(reader->queue);
    free(reader->folder);
    free(reader->path);
    free(reader);
}

void log_reader_narrow(struct log_reader *reader, const char *sandboxes)
{
    reader->sandboxes = reader->folder ? sandboxes : NULL;
}

static void begin_next_file(struct log_reader *reader)
{
    fd_close(&reader->fd);
    reader->fd = reader->queue[--reader->queued].fd;
    reader->begun = false;
    reader->lines = reader->bytes = 0;
    if (!reader->sandboxes)
        return;
    free(reader->wanted.ranges);
    reader->wanted = line_index_find(reader->folder, reader->fd, reader->sandboxes);
    reader->range = 0;
    lseek(reader->fd, (off_t)reader->wanted.indexed, SEEK_SET);
}

// Reads the ranges that the index gave, and then what follows the part that it covers.
static ssize_t read_some(struct log_reader *reader, char *out, size_t room)
{
    if (reader->range == reader->wanted.count) {
        fflush(stdout);
        return reader->fd < 0 ? 0 : read(reader->fd, out, room);
    }
    struct line_range *range = &reader->wanted.ranges[reader->range];
    ssize_t size = pread(reader->fd, out, size_min(room, range->size), (off_t)range->offset);

    if (size > 0) {
        range->offset += (uint64_t)size;
        range->size -= (uint64_t)size;
        reader->range += range->size == 0;
    } else if (size == 0) {
        reader->range = reader->wanted.count; // the file has been cut short meanwhile
    }
    return size;
}

// With `last`, what is left counts as a line without its newline.
static bool take_line(struct log_reader *reader, bool last, const char **line, size_t *size)
{
    char *start = reader->buffer + reader->start;
    size_t left = reader->end - reader->start;
    const char *newline = memchr(start, '\n', left);

    if (!newline && !(last && (left > 0 || reader->skipping)))
        return false;
    reader->lines++;
    *line = start;
    *size = newline ? (size_t)(newline - start) : left;
    reader->start += *size + (newline != NULL);
    return true;
}

static ssize_t fill(struct log_reader *reader)
{
    ssize_t size;

    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    if (reader->end == sizeof(reader->buffer)) {
        reader->skipping = true;
        reader->end = 0;
    }
    size = read_some(reader, reader->buffer + reader->end,
                     size_min(sizeof(reader->buffer) - reader->end, READ_BYTES));
    reader->end += size > 0 ? (size_t)size : 0;
    reader->bytes += size > 0 ? (size_t)size : 0;
    return size;
}

static enum log_result next_raw_line(struct log_reader *reader, const char **line, size_t *size,
                                     struct error *error)
{
    while (!take_line(reader, false, line, size)) {
        ssize_t got = fill(reader);

        if (got < 0 && errno != EINTR) {
            fail_errno(error, "cannot read %s", reader->path);
            return LOG_FAILED;
        }
        if (got != 0)
            continue;
        if (reader->queued == 0 && reader->follow) {
            // The old file is read once more after this, for what was written just before it was
            // renamed.
            poll(NULL, 0, POLL_MILLISECONDS);
            if (!queue_newer(reader, error))
                return LOG_FAILED;
            continue;
        }
        if (take_line(reader, true, line, size))
            break;
        if (reader->queued == 0)
            return LOG_END;
        begin_next_file(reader);
    }
    return LOG_LINE;
}

enum log_result log_reader_next(struct log_reader *reader, const char **line, size_t *size,
                                struct error *error)
{
    enum log_result result;

    while ((result = next_raw_line(reader, line, size, error)) == LOG_LINE) {
        // Files that were joined can have a mark on any line, but only a first line tells what kind
        // of file this is: later ones are damage.
        const char *text = file_text_start(reader->path, *line, *size, error);
        bool too_long = reader->skipping;

        if (!text && !reader->begun)
            return LOG_FAILED;
        reader->begun = true;
        reader->skipping = false;
        if (text) {
            *size -= (size_t)(text - *line);
            *line = text;
        }
        while (*size > 0 && isspace((uint8_t)(*line)[*size - 1]))
            --*size;
        if (too_long)
            *size = 0;
        if (too_long || *size > 0)
            break;
    }
    return result;
}

bool log_reader_may_wait(const struct log_reader *reader)
{
    const char *next = reader->buffer + reader->start;

    // A blank line would be skipped, so only one that begins as an event does is sure to be given.
    return (reader->follow || reader->is_pipe) &&
           !(memchr(next, '\n', reader->end - reader->start) && *next == '{');
}

uint64_t log_reader_line_number(const struct log_reader *reader)
{
    return reader->lines;
}

uint64_t log_reader_offset(const struct log_reader *reader, const char *line)
{
    return reader->bytes - (uint64_t)(reader->buffer + reader->end - line);
}
