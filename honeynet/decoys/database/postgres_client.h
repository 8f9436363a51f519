// SPDX-License-Identifier: BSD-3-Clause
// What the parts of the PostgreSQL decoy share: a client's state, and the messages that it is sent.
#pragma once

#include "honeynet/sql/sql.h"

// How the rows of a result are sent.
enum postgres_format {
    FORMAT_ROWS,
    FORMAT_COPY_TEXT,
    FORMAT_COPY_CSV,
};

struct postgres {
    struct sql_client sql;
    bool started, logged_in;
    bool skipping; // after an error in an extended query, until Sync

    char *script; // of a simple query
    const char *script_left;

    struct sql_result result;
    bool is_sending;
    uint64_t rows_left; // before the portal is suspended
    enum postgres_format format;
    char delimiter;

    // The extended protocol. There is one portal, whatever its name.
    json_t *statements; // by name: {"text", "types" of the parameters, "columns": their types}
    json_t *portal;     // one of those, with "values" and "formats"
    bool portal_has_run;
    size_t reserved;

    // COPY FROM STDIN.
    char *copy_query, *copy_target;
    struct evbuffer *copy_input;
    bool copy_skips_line, copy_has_begun;
    uint64_t copy_count;
};

void postgres_send(struct decoy_session *session, char type, const void *bytes, size_t size);
void postgres_send_built(struct decoy_session *session, char type,
                         struct evbuffer *body); // takes it
void postgres_send_error(struct decoy_session *session, const char *level, const char *state,
                         const char *text);
void postgres_send_ready(struct decoy_session *session);

// With `may_be_binary`, a type that has no binary form here is given as text.
void postgres_send_columns(struct decoy_session *session, bool may_be_binary);
// Sends the result's error, and returns whether there was one.
bool postgres_send_failure(struct decoy_session *session);
// Sends the next row, or ends the result and clears `is_sending`.
void postgres_send_next(struct decoy_session *session);
// One line of COPY's output, from the next row or else from the columns' names.
void postgres_send_copy_line(struct decoy_session *session, bool is_header);
