// SPDX-License-Identifier: BSD-3-Clause
// Reads an event log line by line: a state folder's, from its oldest rotated file on, or any file.
#pragma once

#include "base/error.h"

struct log_reader;

enum log_result {
    LOG_LINE,
    LOG_END,
    LOG_FAILED,
};

// `path` is a state folder, a file, or "-" for standard input. With `follow`, the reader waits for
// more at the end and goes on into the next file after a rotation.
struct log_reader *log_reader_open(const char *path, bool follow, struct error *error);
void log_reader_free(struct log_reader *reader);

// Gives the next line, without its ending or a byte-order mark, until the next call. Blank lines
// are skipped, and one that is too long is given as an empty line. A UTF-16 or compressed file is
// an error. Standard output is flushed before any wait.
enum log_result log_reader_next(struct log_reader *reader, const char **line, size_t *size,
                                struct error *error);

// Where the line just given is in its file: its number from 1, and the offset of its first byte.
uint64_t log_reader_line_number(const struct log_reader *reader);
uint64_t log_reader_offset(const struct log_reader *reader, const char *line);
