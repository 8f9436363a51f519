// SPDX-License-Identifier: BSD-3-Clause
// SQL functions of the real servers that SQLite lacks, or whose own could take too long.
#pragma once

#include "honeynet/sql/engine.h"

// The arguments come as text, and none is NULL: a call with one gives NULL.
typedef void sql_function(sqlite3_context *context, const char **texts);

struct sql_function_row {
    const char *name;
    int count; // of arguments: at most 3
    sql_function *run;
    const char *option; // for sql_function_option()
};

// The rows end with a NULL name. `owner` is for sql_function_owner(). Both give SQLite's result
// code.
int sql_functions_add(sqlite3 *db, const struct sql_function_row *rows, void *owner);
int sql_functions_add_common(sqlite3 *db);
// Adds one that gives NULL for any arguments.
int sql_functions_add_null(sqlite3 *db, const char *name);

void *sql_function_owner(sqlite3_context *context);
const char *sql_function_option(sqlite3_context *context);
