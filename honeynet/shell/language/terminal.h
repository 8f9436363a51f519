// SPDX-License-Identifier: BSD-3-Clause
// The client's end of a shell: what it is sent, and on a terminal the editing of what it types.
#pragma once

#include "honeynet/shell/language/process.h"

// Adds bytes to the shell's `out` or `err`, with CRLF on a terminal. It never pauses.
void terminal_add(struct shell *shell, struct evbuffer *to, const char *bytes, size_t size);
// The same for a command's output, which waits for room, counts, and is noted for the record.
void terminal_write(struct shell *shell, struct evbuffer *to, const char *bytes, size_t size);

// Waits for input, and on a terminal for a whole line. `room` is more than SHELL_LINE_BYTES.
// Returns 0 at the end of the input, or for Control-D.
size_t terminal_read(struct shell *shell, char *out, size_t room);
// Keeps a command line for the up arrow and `history`.
void terminal_remember(struct shell *shell, const char *line);
