// SPDX-License-Identifier: BSD-3-Clause
// The parser's place in a text. It asks for another line only when a command is unfinished. After
// an error the text seems to have ended, so every loop stops and no caller need check.
#pragma once

#include "honeynet/shell/language/process.h"

#define WORD_ENDS " \t\n;&|()<>"

struct redirection {
    struct redirection *next, *next_document;
    int fd; // or -1 for the usual one
    const char *sign;
    char *word;
    struct string *document; // after << or <<-
};

struct parser {
    struct process *p;
    const char *text;
    size_t at;
    // Optional. Makes `text` longer by a line, or returns false.
    bool (*read_more)(struct parser *parser);
    const char *error; // the first
    size_t counted;    // `lines` is the number of newlines before this
    unsigned lines;
    struct redirection *documents; // whose text comes after the next newline
};

// The rest of the current line, at least.
const char *scan_rest(struct parser *parser);
unsigned scan_line(struct parser *parser);
void scan_blanks(struct parser *parser); // with any comment
void scan_newlines(struct parser *parser);
// Whether the keyword comes next.
bool scan_sees(struct parser *parser, const char *keyword);

// These go past it if it comes next. A newline is followed by any here-documents.
bool scan_take(struct parser *parser, const char *sign);
bool scan_keyword(struct parser *parser, const char *keyword);
bool scan_newline(struct parser *parser);

// Sets the error for what comes next. scan_expect() does so unless that is the token.
void scan_refuse(struct parser *parser);
void scan_expect(struct parser *parser, const char *token);
