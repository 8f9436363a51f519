// SPDX-License-Identifier: BSD-3-Clause
// The shell's grammar. Words are kept as they were typed, for expand.h to read.
#pragma once

#include "honeynet/shell/language/scan.h"

enum syntax_kind {
    SYNTAX_SIMPLE,     // words
    SYNTAX_PIPELINE,   // body: its commands
    SYNTAX_GROUP,      // body
    SYNTAX_SUBSHELL,   // body
    SYNTAX_IF,         // condition, body, otherwise
    SYNTAX_WHILE,      // condition, body; `is_negated` for until
    SYNTAX_FOR,        // text: the name; words, body
    SYNTAX_COUNT,      // words: the three parts of for ((;;)); body
    SYNTAX_CASE,       // text: the word; body: its choices, each with words and a body
    SYNTAX_FUNCTION,   // words: the name; text: the source of the body
    SYNTAX_ARITHMETIC, // text
    SYNTAX_TEST,       // words
};

// A list is a chain of pipelines.
struct syntax {
    enum syntax_kind kind;
    struct syntax *next, *condition, *body, *otherwise;
    struct words *words;
    char *text;
    struct redirection *redirections;
    unsigned line;
    char after; // '&' if && comes before this pipeline, or '|' for ||
    bool is_negated, is_timed, is_background;
};

// Reads up to the newline that ends a whole command. NULL for an empty line, or with an error.
struct syntax *parse_line(struct parser *parser);
// The length of the quotation or substitution that starts the text, or 0 if it has no end.
size_t parse_length(struct process *p, const char *text);
// The words of an array, from just after its opening parenthesis.
struct words *parse_array(struct process *p, const char *text);
// Where the value starts, if the word is an assignment; or else NULL.
const char *assigned_value(const char *word);
