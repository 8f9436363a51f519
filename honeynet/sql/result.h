// SPDX-License-Identifier: BSD-3-Clause
// What came of one statement: its rows, a count, or an error in the server's own words.
#pragma once

#include "base/cursor.h"
#include "honeynet/sql/engine.h"
#include "honeynet/sql/rewrite.h"

enum sql_type {
    SQL_TEXT,
    SQL_BOOLEAN, // "0" or "1"
    SQL_INTEGER,
    SQL_BIGINT,
    SQL_REAL,
    SQL_NUMERIC,
    SQL_BYTES,
    SQL_TIMESTAMP,
    SQL_DATE,
};

struct sql_column {
    char name[64];
    enum sql_type type;
    int scale; // of SQL_NUMERIC: the digits after the point
};

// Zero it to begin.
struct sql_result {
    const struct sql_error *error; // or NULL
    char message[256];             // of the error
    const char *tag;               // such as "CREATE TABLE"; NULL for an empty statement
    const char *faked;
    uint64_t count; // of the rows that it gave or changed
    int64_t last_id;
    size_t column_count;
    struct sql_column *columns;
    char *cells; // SQLite's memory
    struct cursor unread;
};

// Its engine must be selected.
void sql_result_clear(struct sql_result *result);

// `message` is SQLite's, or one that the dialect's table of errors knows.
void sql_result_fail(struct sql_result *result, const struct sql_dialect *dialect,
                     const char *message);

// Names the columns as the server would. `prepared` may be NULL, and then there are no rows.
void sql_result_describe(struct sql_result *result, const struct sql_statement *statement,
                         sqlite3_stmt *prepared);
// Runs the statement to its end. Returns SQLite's result code.
int sql_result_collect(struct sql_result *result, sqlite3_stmt *prepared);

// The next cell, row by row: its terminated text, or NULL. There are more while `unread.left`.
const char *sql_result_cell(struct sql_result *result, size_t *size);
