// SPDX-License-Identifier: BSD-3-Clause
// Puts gathered lines in order. Anyone may have edited them.
//
// A first pass notes each line's run, number and time. Sorting by run and number brings repeats
// together. Several processes write a run's events, so their times can step back: each line then
// takes the latest time of its run so far, and a second sort by time keeps every run in order.
#include "report/merge.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"

#define RECEIPT_START "{\"v\":1,\"payload\":\""

struct held {
    const char *text;
    uint64_t number; // in its file
    uint64_t seq;    // 0 for a gateway's own lines, which count as one more run
    uint64_t time;
    size_t run;
    uint32_t size;
    uint32_t file;
    bool is_copy;
    bool is_repeat;
};

struct mapping {
    char *bytes;
    size_t size;
};

struct sorter {
    struct merge *merge;
    struct mapping *files;
    struct held *lines;
    size_t count;
    json_t *runs; // each one's index, by its gateway, id and name
    json_t *gateways;
    uint64_t last_control_time;
    bool is_disordered;
};

// A file's lines stay in its pages, which the kernel can drop. Those of a pipe must be copied.
static struct mapping map_file(const char *path)
{
    struct stat status;

    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (struct mapping){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *bytes = fstat(fd, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;

    fd_close(&fd);
    return bytes == MAP_FAILED ? (struct mapping){0}
                               : (struct mapping){bytes, (size_t)status.st_size};
}

static size_t index_of(json_t *indexes, const char *key)
{
    if (!json_object_get(indexes, key))
        json_set_number(indexes, key, json_object_size(indexes));
    return number_of(indexes, key);
}

static void hold(struct sorter *sorter, const struct entry *entry, const struct merged_line *line,
                 size_t file, uint64_t offset)
{
    const struct mapping *map = &sorter->files[file];
    char *key = must_format("%zu %" PRIu64 " %s", index_of(sorter->gateways, entry->gateway),
                            entry_number(entry, "sallyport", "sandbox_id"), entry->sandbox);
    struct held held = {
        .number = line->number,
        .seq = entry_number(entry, "sallyport", "seq"),
        .run = index_of(sorter->runs, key),
        .size = (uint32_t)line->size,
        .file = (uint32_t)file,
        // The file may have grown, or been rotated, since it was mapped.
        .is_copy = !map->bytes || offset + line->size > map->size ||
                   memcmp(map->bytes + offset, line->text, line->size) != 0,
    };

    free(key);
    held.text =
        held.is_copy ? memcpy(must_alloc(line->size), line->text, line->size) : map->bytes + offset;
    // One process writes all control events, so in a log as it was written their times only rise.
    if (timestamp_parse(entry->timestamp, &held.time) && entry_is(entry, "control")) {
        sorter->is_disordered |= held.time < sorter->last_control_time;
        sorter->last_control_time = held.time;
    }
    sorter->lines = must_grow(sorter->lines, sorter->count, sizeof(held));
    sorter->lines[sorter->count++] = held;
}

static bool take(struct sorter *sorter, const struct merged_line *line, size_t file,
                 uint64_t offset)
{
    static const char key[] = "\"gateway\"";
    const struct merge *merge = sorter->merge;
    json_t *event = !merge->streams && memmem(line->text, line->size, key, strlen(key))
                        ? entry_parse(line->text, line->size)
                        : NULL;
    struct entry entry;

    if (!event)
        return false;
    entry_read(event, &entry);
    bool taken = *entry.gateway && merge->orders(merge->filter_context, &entry);

    if (taken)
        hold(sorter, &entry, line, file, offset);
    json_decref(event);
    return taken;
}

// A receipt that was cut short may have an event joined to it, and so counts as damage.
static bool is_receipt(const struct merged_line *line)
{
    if (line->size < strlen(RECEIPT_START) ||
        memcmp(line->text, RECEIPT_START, strlen(RECEIPT_START)) != 0)
        return false;
    json_t *receipt = json_loadb(line->text, line->size, 0, NULL);
    bool is_whole = text_of(receipt, "signature") && !json_object_get(receipt, "sallyport");

    json_decref(receipt);
    return is_whole;
}

// LOG_LINE means that the visitor stopped it.
static enum log_result read_file(struct sorter *sorter, size_t file, merge_visitor *visit,
                                 void *context, struct error *error)
{
    struct merged_line line = {.path = sorter->merge->paths[file]};
    struct log_reader *reader = log_reader_open(line.path, sorter->merge->follow, error);
    enum log_result result = LOG_FAILED;

    if (!sorter->merge->streams)
        sorter->files[file] = map_file(line.path);
    while (reader &&
           (result = log_reader_next(reader, &line.text, &line.size, error)) == LOG_LINE) {
        line.number = log_reader_line_number(reader);
        if (!is_receipt(&line) &&
            !take(sorter, &line, file, log_reader_offset(reader, line.text)) &&
            !visit(context, &line))
            break;
    }
    log_reader_free(reader);
    return result;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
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

static void put_in_order(struct sorter *sorter)
{
    struct held *lines = sorter->lines;

    qsort(lines, sorter->count, sizeof(*lines), by_run);
    for (size_t i = 1; i < sorter->count; i++) {
        lines[i].is_repeat = by_run(&lines[i - 1], &lines[i]) == 0;
        sorter->merge->repeats += lines[i].is_repeat;
    }
    for (size_t i = 1; i < sorter->count; i++) {
        if (lines[i].run != lines[i - 1].run)
            continue;
        sorter->is_disordered |= lines[i].seq > 0 && by_arrival(&lines[i - 1], &lines[i]) > 0;
        if (lines[i].time < lines[i - 1].time)
            lines[i].time = lines[i - 1].time;
    }
    sorter->merge->gateways = json_object_size(sorter->gateways);
    // One gateway's own order says more than its clock does.
    qsort(lines, sorter->count, sizeof(*lines),
          sorter->is_disordered || sorter->merge->gateways > 1 ? by_time : by_arrival);
}

bool merge_read(struct merge *merge, merge_visitor *visit, void *context, struct error *error)
{
    struct sorter sorter = {
        .merge = merge,
        .files = must_alloc(merge->path_count * sizeof(struct mapping)),
        .runs = json_object(),
        .gateways = json_object(),
    };
    enum log_result result = LOG_END;

    for (size_t i = 0; i < merge->path_count && result == LOG_END; i++)
        result = read_file(&sorter, i, visit, context, error);
    bool wanted = result == LOG_END;

    if (wanted && sorter.count > 0)
        put_in_order(&sorter);
    for (size_t i = 0; i < sorter.count; i++) {
        const struct held *held = &sorter.lines[i];
        struct merged_line line = {held->text, held->size, merge->paths[held->file], held->number};

        wanted = wanted && (held->is_repeat || visit(context, &line));
        if (held->is_copy)
            free((char *)held->text);
    }
    for (size_t i = 0; i < merge->path_count; i++) {
        if (sorter.files[i].bytes)
            munmap(sorter.files[i].bytes, sorter.files[i].size);
    }
    json_decref(sorter.gateways);
    json_decref(sorter.runs);
    free(sorter.lines);
    free(sorter.files);
    return result != LOG_FAILED;
}
