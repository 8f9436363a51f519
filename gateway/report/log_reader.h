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

// Lets the reader of a state folder pass over lines that its index knows to be whole events, of
// other sandboxes than these or of none. The gateway's control events are still given. `sandboxes`
// is a list with commas, which is kept, or NULL for all.
void log_reader_narrow(struct log_reader *reader, const char *sandboxes);

// Gives the next line, without its ending or a byte-order mark, until the next call. Blank lines
// are skipped, and one that is too long is given as an empty line. A UTF-16 or compressed file is
// an error. Standard output is flushed before any wait.
enum log_result log_reader_next(struct log_reader *reader, const char **line, size_t *size,
                                struct error *error);

// False if the next line is sure to come without waiting for a writer.
bool log_reader_may_wait(const struct log_reader *reader);

// Where the line just given is in its file: its number from 1, and the offset of its first byte.
// Both leave out what log_reader_narrow() passed over.
uint64_t log_reader_line_number(const struct log_reader *reader);
uint64_t log_reader_offset(const struct log_reader *reader, const char *line);
