// SPDX-License-Identifier: BSD-3-Clause
// Runs and records the SQL that the PostgreSQL and MySQL decoys are sent.
#pragma once

#include "honeynet/core/session.h"
#include "honeynet/sql/result.h"
#include "honeynet/sql/server.h"

struct sql_query {
    const char *text;
    const json_t *parameters; // for $1 and so on: literals in SQLite's syntax; or NULL
    bool only_describe;       // finds the columns, and changes nothing
    bool stands_alone;        // a second statement is a syntax error
};

// Runs the first statement, and returns the text after it. What the result held is freed.
const char *sql_run(struct sql_client *client, struct sql_query query, struct sql_result *result);

// Fails the result and, in PostgreSQL, the transaction. `message` is as for sql_result_fail().
void sql_fail(struct sql_client *client, struct sql_result *result, const char *message);
void sql_forget(struct sql_client *client, struct sql_result *result);

// Records the first `size` bytes of a query's text, with its parameters and its result.
void sql_log(struct decoy_session *session, struct sql_query query, size_t size,
             const struct sql_result *result);
// Records statements that were sent, but whose client left before their turn.
void sql_log_unrun(struct decoy_session *session, const char *text);
