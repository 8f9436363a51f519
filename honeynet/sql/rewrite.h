// SPDX-License-Identifier: BSD-3-Clause
// Turns a statement of PostgreSQL's or MySQL's into SQLite's, by a dialect's rules.
#pragma once

#include "base/json.h"
#include "honeynet/sql/dialect.h"
#include "honeynet/sql/tokens.h"

// Stands before those of a sandbox's words that would name something of SQLite's or ours.
#define SQL_DISGUISE "_0_"

struct sql_statement {
    const struct sql_dialect *dialect;
    struct sql_tokens tokens;
    const json_t *parameters;    // literals in SQLite's syntax; those that are missing are NULL
    const struct sql_rule *rule; // or NULL, if no server has such a statement
    struct sql_span captures[SQL_CAPTURES];
    bool reads_catalog;
    const char *database; // that a MySQL statement names, or NULL
};

// Reads the first statement of the text, and finds its rule. Free the tokens afterwards.
void sql_statement_read(struct sql_statement *statement, const struct sql_dialect *dialect,
                        const char *text);

// Fills in a rule's `sql`. Returns a string to free, or NULL if it would be too long.
char *sql_statement_rewrite(const struct sql_statement *statement, const char *sql);

// Rewrites `name` or `table.name` as NULL from now on. False if it is not in the statement.
bool sql_statement_nullify(struct sql_statement *statement, const char *column);
