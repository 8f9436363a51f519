// SPDX-License-Identifier: BSD-3-Clause
// What the steps of a tap (tap.h) share. No length in a sandbox's bytes decides how much is held: a
// step looks at the start of a message, and lets the rest pass.
#pragma once

#include "honeynet/core/flow.h"

enum {
    TAP_MESSAGE_BYTES = 4096, // of a longer message, only this much is read
    TAP_LINE_BYTES = 2048, // a longer command is recorded in pieces, so that padding hides nothing
};

struct tap;

// Takes one message from tap->input; false if it must wait for more.
typedef bool tap_step(struct tap *tap);

struct tap {
    struct decoy_flow *flow;
    tap_step *step;
    struct evbuffer *input;
    char user[64];
    uint64_t passing; // bytes that step() is not to see. They go to the upload if `keeps`
    bool keeps;
    struct upload *upload; // the file being sent, or NULL
    char name[256];        // that file's
    char folder[256];      // where scp puts files

    char line[TAP_MESSAGE_BYTES + 1];
    size_t line_size;
    char first[TAP_LINE_BYTES + 1]; // the first line recorded since this was emptied
    bool is_exec;

    // For PostgreSQL.
    uint64_t message_left;  // of the message whose query is being read
    unsigned skipped_texts; // that come before its query
    unsigned awaited;       // times that the server has yet to say that it is ready for more
    unsigned queries;       // sent since that was last none
    bool reads_replies;
    struct evbuffer *replies; // the start of one message
    uint64_t reply_passing;
};

// The line is recorded as a command when it is ended, or full.
void tap_add_byte(struct tap *tap, uint8_t byte);
void tap_end_line(struct tap *tap);
// A command is recorded before it is passed on, so its failure is a second event. Any may be NULL.
void tap_log_failure(struct tap *tap, const char *command, const char *response, const int *status);
void tap_log_command(struct tap *tap, const char *text);
// Adds the next bytes to the upload, which begins if there is none.
void tap_keep_next(struct tap *tap, uint64_t size);
void tap_end_upload(struct tap *tap); // if there is one

// Gives the start of a message whose size is at `offset`, and counts from `from`. It lets all of
// the message pass. False until that start has come.
bool tap_peek_message(struct tap *tap, size_t offset, size_t from, struct cursor *message);

// The step for bytes of no known protocol, and the way to it from one that cannot go on.
tap_step tap_read_data, tap_give_up;
// In tap_files.c and tap_postgres.c. The first takes all input for one file.
tap_step tap_read_file, tap_read_scp, tap_read_sftp, tap_read_postgres_startup;
