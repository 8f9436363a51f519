// SPDX-License-Identifier: BSD-3-Clause
// What makes SQLite sound like PostgreSQL or MySQL. It is all tables, each ending with a zero row.
#pragma once

#include <stdbool.h>

// `pattern` is for sql_match(). In `sql`:
//   $1  what the pattern captured, itself rewritten. $0 is the whole statement
//   #1  the capture's last token, as a string
//   $<  the operand before the match, which is taken out of the text so far
struct sql_rule {
    const char *pattern;
    // For a statement, also: "" does nothing, "DO x" is "SELECT x" without the row, and "!message"
    // fails with that message.
    const char *sql;
    const char *tag; // of a statement: PostgreSQL's name for it
};

// A message that starts with `start` becomes `before`, the rest of it (if `after`), and `after`.
struct sql_error {
    const char *start;
    const char *state;
    unsigned code; // MySQL's
    const char *before, *after;
};

struct sql_dialect {
    const char *name;
    bool is_mysql;
    const struct sql_rule *statements;      // the first that matches a whole statement is used
    const struct sql_rule *phrases;         // are replaced wherever they stand
    const struct sql_rule *catalog_phrases; // come first in a query of the catalogue; may be NULL
    const char *catalog;                    // paragraphs of SQL, each of which makes one table
    const char *system_databases;           // with spaces between them
    const char *const (*settings)[2];       // names and first values, which may hold ${facts}
    const struct sql_error *errors;         // the last has an empty `start`
};

extern const struct sql_dialect postgres_dialect, mysql_dialect;
