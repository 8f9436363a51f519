// SPDX-License-Identifier: BSD-3-Clause
// Holds gathered events, and gives each once: a run's lines by their numbers, and the runs by their
// times. Its memory is bounded by SALLYPORT_SORT_MEGABYTES.
#pragma once

#include "base/error.h"
#include "report/parse_queue.h"

struct sorter *sorter_new(size_t file_count, struct error *error);
void sorter_free(struct sorter *sorter);

// Before each file's lines. It keeps `path`.
void sorter_begin_file(struct sorter *sorter, const char *path);
// Takes an event that names a gateway. Fails if there is no room for it.
bool sorter_hold(struct sorter *sorter, const struct log_line *line, struct error *error);

// After the last line. Gives the numbers of gateways, and of lines that repeat another.
void sorter_sort(struct sorter *sorter, size_t *gateways, uint64_t *repeats);
void sorter_visit(const struct sorter *sorter, line_visitor *visit, void *context);
