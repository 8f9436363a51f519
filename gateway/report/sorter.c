// SPDX-License-Identifier: BSD-3-Clause
// Puts gathered lines in order. Anyone may have edited them.
//
// A first pass notes each line's run, number and time. Sorting by run and number brings repeats
// together. Several processes write a run's events, so their times can step back: each line then
// takes the latest time of its run so far, and a second sort by time keeps every run in order. One
// gateway's lines that came in order need neither sort.
#include "report/sorter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"

#define MEMORY_VARIABLE "SALLYPORT_SORT_MEGABYTES"

enum {
    DEFAULT_MEGABYTES = 2048,
    RUN_BYTES = 256 // more than a run or a gateway takes in its table, beside its key
};

struct held {
    const char *text;
    uint64_t number; // in its file
    uint64_t seq;    // 0 for a gateway's own lines, which count as one more run
    uint64_t time;
    uint32_t run;
    uint32_t size;
    uint32_t file;
    bool is_copy;
    bool is_repeat;
};

struct mapping {
    char *bytes;
    size_t size;
    const char *path;
};

struct sorter {
    struct mapping *files;
    size_t file_count; // the last is being read
    struct held *lines;
    size_t count;
    size_t bytes;       // of memory, with what sorting will need
    uint64_t megabytes; // the most that it may take
    json_t *runs;       // each one's index, by its gateway, id and name
    size_t *latest;     // for each run, where in `lines` its last one is
    json_t *gateways;
    uint64_t last_control_time;
    bool is_disordered;
    bool needs_sorting;
};

// A file's lines stay in its pages, which the kernel can drop. Those of a pipe must be copied.
static struct mapping map_file(const char *path)
{
    struct stat status;

    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (struct mapping){.path = path};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *bytes = fstat(fd, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;

    fd_close(&fd);
    return bytes == MAP_FAILED ? (struct mapping){.path = path}
                               : (struct mapping){bytes, (size_t)status.st_size, path};
}

struct sorter *sorter_new(size_t file_count, struct error *error)
{
    const char *setting = getenv(MEMORY_VARIABLE);
    uint64_t megabytes = DEFAULT_MEGABYTES;

    if (setting && *setting && (!number_parse(setting, UINT32_MAX, &megabytes) || megabytes == 0)) {
        fail(error, MEMORY_VARIABLE " must be a whole number above 0, not '%s'", setting);
        return NULL;
    }
    struct sorter *sorter = must_alloc(sizeof(*sorter));

    sorter->megabytes = megabytes;
    sorter->files = must_alloc(file_count * sizeof(struct mapping));
    sorter->runs = json_object();
    sorter->gateways = json_object();
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    for (size_t i = 0; i < sorter->count; i++) {
        if (sorter->lines[i].is_copy)
            free((char *)sorter->lines[i].text);
    }
    for (size_t i = 0; i < sorter->file_count; i++) {
        if (sorter->files[i].bytes)
            munmap(sorter->files[i].bytes, sorter->files[i].size);
    }
    json_decref(sorter->gateways);
    json_decref(sorter->runs);
    free(sorter->latest);
    free(sorter->lines);
    free(sorter->files);
    free(sorter);
}

void sorter_begin_file(struct sorter *sorter, const char *path)
{
    sorter->files[sorter->file_count++] = map_file(path);
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static void join_run(struct sorter *sorter, const struct entry *entry, struct held *held)
{
    char *key = entry_run_key(entry->gateway, entry->sandbox,
                              entry_number(entry, "sallyport", "sandbox_id"));
    const json_t *known = json_object_get(sorter->runs, key);

    held->run =
        (uint32_t)(known ? (size_t)json_integer_value(known) : json_object_size(sorter->runs));
    if (known) {
        const struct held *last = &sorter->lines[sorter->latest[held->run]];

        sorter->needs_sorting |=
            held->seq != last->seq ? held->seq < last->seq : held->time <= last->time;
    } else {
        sorter->bytes += RUN_BYTES + strlen(key) + strlen(entry->gateway);
        sorter->latest = must_grow(sorter->latest, held->run, sizeof(size_t));
        json_object_set_new_nocheck(sorter->runs, key, json_integer(held->run));
        json_object_set_new(sorter->gateways, entry->gateway, json_true());
    }
    sorter->latest[held->run] = sorter->count;
    free(key);
}

bool sorter_hold(struct sorter *sorter, const struct log_line *line, struct error *error)
{
    const struct entry *entry = line->entry;
    const struct mapping *map = &sorter->files[sorter->file_count - 1];
    struct held held = {
        .number = line->number,
        .seq = entry_number(entry, "sallyport", "seq"),
        .time = entry->time,
        .size = (uint32_t)line->size,
        .file = (uint32_t)sorter->file_count - 1,
        // The file may have grown, or been rotated, since it was mapped.
        .is_copy = !map->bytes || line->offset + line->size > map->size ||
                   memcmp(map->bytes + line->offset, line->text, line->size) != 0,
    };

    join_run(sorter, entry, &held);
    // qsort() takes up to as much again as the array.
    sorter->bytes += 2 * sizeof(held) + (held.is_copy ? line->size : 0);
    if (sorter->bytes > sorter->megabytes << 20)
        return fail(error,
                    "putting these lines in order would take over %" PRIu64
                    " MiB of memory; raise " MEMORY_VARIABLE
                    ", select fewer lines, or name files in place of a pipe or folders",
                    sorter->megabytes);
    held.text = held.is_copy ? memcpy(must_resize(NULL, line->size, 1), line->text, line->size)
                             : map->bytes + line->offset;
    // One process writes all control events, so in a log as it was written their times only rise.
    if (entry->has_time && entry_is(entry, "control")) {
        sorter->is_disordered |= held.time < sorter->last_control_time;
        sorter->last_control_time = held.time;
    }
    sorter->lines = must_grow(sorter->lines, sorter->count, sizeof(held));
    sorter->lines[sorter->count++] = held;
    return true;
}

static int by_arrival(const void *left, const void *right)
{
    const struct held *a = left, *b = right;

    return a->file != b->file ? compare(a->file, b->file) : compare(a->number, b->number);
}

// It gives 0 only for the same bytes.
static int by_run(const void *left, const void *right)
{
    const struct held *a = left, *b = right;

    return a->run != b->run     ? compare(a->run, b->run)
           : a->seq != b->seq   ? compare(a->seq, b->seq)
           : a->time != b->time ? compare(a->time, b->time)
           : a->size != b->size ? compare(a->size, b->size)
                                : memcmp(a->text, b->text, a->size);
}

static int by_time(const void *left, const void *right)
{
    const struct held *a = left, *b = right;

    return a->time != b->time ? compare(a->time, b->time) : by_run(a, b);
}

void sorter_sort(struct sorter *sorter, size_t *gateways, uint64_t *repeats)
{
    struct held *lines = sorter->lines;

    *repeats = 0;
    *gateways = json_object_size(sorter->gateways);
    if (!sorter->needs_sorting && !sorter->is_disordered && *gateways <= 1)
        return;
    qsort(lines, sorter->count, sizeof(*lines), by_run);
    for (size_t i = 1; i < sorter->count; i++) {
        lines[i].is_repeat = by_run(&lines[i - 1], &lines[i]) == 0;
        *repeats += lines[i].is_repeat;
    }
    for (size_t i = 1; i < sorter->count; i++) {
        if (lines[i].run != lines[i - 1].run)
            continue;
        sorter->is_disordered |= lines[i].seq > 0 && by_arrival(&lines[i - 1], &lines[i]) > 0;
        if (lines[i].time < lines[i - 1].time)
            lines[i].time = lines[i - 1].time;
    }
    // One gateway's own order says more than its clock does.
    qsort(lines, sorter->count, sizeof(*lines),
          sorter->is_disordered || *gateways > 1 ? by_time : by_arrival);
}

void sorter_visit(const struct sorter *sorter, line_visitor *visit, void *context)
{
    struct parse_queue *queue = parse_queue_new(visit, context);
    bool wanted = true;

    for (size_t i = 0; wanted && i < sorter->count; i++) {
        const struct held *held = &sorter->lines[i];
        struct log_line line = {.text = held->text,
                                .size = held->size,
                                .path = sorter->files[held->file].path,
                                .number = held->number};

        wanted = held->is_repeat || parse_queue_add(queue, &line);
    }
    parse_queue_flush(queue);
    parse_queue_free(queue);
}
