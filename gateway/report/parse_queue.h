// SPDX-License-Identifier: BSD-3-Clause
// Parses lines on up to four processors, and gives them back in order on the caller's thread.
#pragma once

#include "report/entry.h"

struct log_line {
    const char *text; // not terminated, and without its ending
    size_t size;
    const char *path;
    uint64_t number;           // in that file, from 1
    uint64_t offset;           // in that file
    const struct entry *entry; // NULL unless it is an event
};

// The line lasts until it returns. Returns false to be given no more.
typedef bool line_visitor(void *context, const struct log_line *line);

struct parse_queue *parse_queue_new(line_visitor *visit, void *context);
// Lines that still wait are not given.
void parse_queue_free(struct parse_queue *queue);

// Copies the line, which needs no `entry`. Earlier lines may be visited meanwhile. False once the
// visitor has had enough.
bool parse_queue_add(struct parse_queue *queue, const struct log_line *line);
// Visits all that wait.
bool parse_queue_flush(struct parse_queue *queue);
