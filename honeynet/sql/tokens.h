// SPDX-License-Identifier: BSD-3-Clause
// One SQL statement as words, strings and symbols, and patterns over them. SQLite does the parsing.
#pragma once

#include "honeynet/core/text.h"

enum sql_token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_NAME, // in quotes
    TOKEN_STRING,
    TOKEN_VALUE,     // a number, or bytes in hexadecimal
    TOKEN_PARAMETER, // $1
    TOKEN_SYMBOL,
};

struct sql_token {
    enum sql_token_kind kind;
    const char *text; // without quotes and escapes
    size_t size;
    const char *source, *source_end;
    struct sql_token *next; // after an opening parenthesis: what follows the closing one
    bool is_null;           // a column that the catalogue lacks
    bool is_plain;          // no phrase starts here, so a second rewriting need not look
};

struct sql_tokens {
    struct sql_token *first, *end; // `end` is a TOKEN_END
    const char *rest;              // the statements that follow
    const char *fault;             // an error in SQLite's words, or NULL
    char *texts;
};

struct sql_span {
    struct sql_token *first, *end;
};

enum {
    SQL_CAPTURES = 5
};

// Reads the first statement. The text must outlive the tokens.
void sql_tokens_read(struct sql_tokens *tokens, const char *text, bool is_mysql);
// Sets each `next`, as is needed again after tokens have been taken out.
void sql_tokens_link(struct sql_tokens *tokens);
void sql_tokens_free(struct sql_tokens *tokens);

// Whether it is one of these words or symbols, which spaces separate. Case does not matter.
bool sql_token_is(const struct sql_token *token, const char *words);

// Returns what follows the match, or NULL. The pattern's parts, with spaces between them, are:
//   a|b    one of these words or symbols        [a|b]  the same, or nothing
//   ?      any token, or a whole (...)          [()]   a whole (...), or nothing
//   *      all before the pattern's next part, or at the pattern's end, all that is left
//   '      a string
// ?, * and ' capture, from captures[1]; captures[0] is the whole match. It never backtracks.
struct sql_token *sql_match(const char *pattern, struct sql_span span,
                            struct sql_span captures[SQL_CAPTURES]);
