// SPDX-License-Identifier: BSD-3-Clause
// Reads each log once, and hands every line to the visitor or to the sorter. Anyone may have edited
// them.
#include "report/merge.h"

#include "base/json.h"
#include "report/sorter.h"

#define RECEIPT_START "{\"v\":1,\"payload\":\""

struct reading {
    const struct merge *merge;
    line_visitor *visit;
    void *context;
    struct sorter *sorter; // NULL if the merge `streams`
    bool is_full;
    struct error why_full;
};

// A receipt that was cut short may have an event joined to it, and so counts as damage.
static bool is_receipt(const struct log_line *line)
{
    if (line->size < strlen(RECEIPT_START) ||
        memcmp(line->text, RECEIPT_START, strlen(RECEIPT_START)) != 0)
        return false;
    json_t *receipt = json_loadb(line->text, line->size, 0, NULL);
    bool is_whole = text_of(receipt, "signature") && !json_object_get(receipt, "sallyport");

    json_decref(receipt);
    return is_whole;
}

static bool take(void *context, const struct log_line *line)
{
    struct reading *reading = context;
    const struct merge *merge = reading->merge;

    if (is_receipt(line))
        return true;
    if (!reading->sorter || !line->entry || !*line->entry->gateway ||
        !merge->orders(merge->filter_context, line->entry))
        return reading->visit(reading->context, line);
    reading->is_full = !sorter_hold(reading->sorter, line, &reading->why_full);
    return !reading->is_full;
}

// LOG_LINE means that it was stopped.
static enum log_result read_file(const struct reading *reading, const char *path,
                                 struct parse_queue *queue, struct error *error)
{
    const struct merge *merge = reading->merge;
    struct log_line line = {.path = path};
    struct log_reader *reader = log_reader_open(path, merge->follow, error);
    enum log_result result;

    if (!reader)
        return LOG_FAILED;
    log_reader_narrow(reader, merge->sandboxes);
    if (reading->sorter)
        sorter_begin_file(reading->sorter, path);
    while ((result = log_reader_next(reader, &line.text, &line.size, error)) == LOG_LINE) {
        line.number = log_reader_line_number(reader);
        line.offset = log_reader_offset(reader, line.text);
        if (!parse_queue_add(queue, &line) ||
            (merge->streams && log_reader_may_wait(reader) && !parse_queue_flush(queue)))
            break;
    }
    log_reader_free(reader);
    return parse_queue_flush(queue) || result == LOG_FAILED ? result : LOG_LINE;
}

bool merge_read(struct merge *merge, line_visitor *visit, void *context, struct error *error)
{
    struct reading reading = {.merge = merge, .visit = visit, .context = context};
    enum log_result result = LOG_END;

    if (!merge->streams && !(reading.sorter = sorter_new(merge->path_count, error)))
        return false;
    struct parse_queue *queue = parse_queue_new(take, &reading);

    for (size_t i = 0; i < merge->path_count && result == LOG_END; i++)
        result = read_file(&reading, merge->paths[i], queue, error);
    parse_queue_free(queue);
    if (reading.is_full)
        *error = reading.why_full;
    if (reading.sorter && result == LOG_END) {
        sorter_sort(reading.sorter, &merge->gateways, &merge->repeats);
        sorter_visit(reading.sorter, visit, context);
    }
    sorter_free(reading.sorter);
    return result != LOG_FAILED && !reading.is_full;
}
