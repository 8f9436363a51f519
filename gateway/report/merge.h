// SPDX-License-Identifier: BSD-3-Clause
// Reads logs as a collector leaves them: the lines of several gateways, in any order and with
// repeats. It gives each line once, each run's lines by their numbers, and the runs by their times.
// Lines that differ are never taken for repeats, so their reader still sees a change or a gap.
#pragma once

#include "report/log_reader.h"
#include "report/parse_queue.h"

typedef bool merge_filter(const void *context, const struct entry *entry);

struct merge {
    char *const *paths; // each as for log_reader_open()
    size_t path_count;
    bool follow;           // needs `streams`
    bool streams;          // give every line as it comes, and keep none
    const char *sandboxes; // as for log_reader_narrow()

    // Lines that this refuses cost no memory. Like those that are no events or name no gateway,
    // they are given first, as they come.
    merge_filter *orders;
    const void *filter_context;

    // These are set before the first ordered line is given.
    size_t gateways;
    uint64_t repeats;
};

// Receipts among the lines are passed over. Fails if a log cannot be read, or if the lines to order
// need more memory than SALLYPORT_SORT_MEGABYTES allows.
bool merge_read(struct merge *merge, line_visitor *visit, void *context, struct error *error);
