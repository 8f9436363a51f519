// SPDX-License-Identifier: BSD-3-Clause
// The grammar of awk, without functions of the user's, getline and pipes.
#pragma once

#include "honeynet/shell/language/regex.h"

// The parts of each kind of term are given in order.
enum awk_kind {
    AWK_NUMBER,
    AWK_STRING,
    AWK_REGEX,
    AWK_VARIABLE, // with any subscripts
    AWK_FIELD,
    AWK_CALL,       // arguments
    AWK_LIST,       // terms in parentheses
    AWK_ARITHMETIC, // left, right; `text` is the sign
    AWK_COMPARE,
    AWK_MATCH,
    AWK_JOIN,
    AWK_AND,
    AWK_OR,
    AWK_NOT,
    AWK_IN,     // subscript; `text` is the array
    AWK_CHOICE, // condition, then, otherwise; also the `if` statement
    AWK_ASSIGN, // place, value; `text` is the sign before the =, and `number` 1 for x++
    AWK_BLOCK,
    AWK_PRINT, // a list, and any file; `text` is "print" or "printf", and `number` 1 for >>
    AWK_LOOP,  // start, condition, step, body
    AWK_EACH,  // variable, body; `text` is the array
    AWK_DELETE,
    AWK_JUMP, // any status; `text` is "next", "exit", "break" or "continue"
    AWK_RULE, // body, any pattern, and any that ends its range; `text` is "BEGIN", "END" or ""
};

struct awk_term {
    enum awk_kind kind;
    const char *text;
    double number;
    struct regex *regex;
    struct awk_term *first, *next; // its parts, and the next part of its parent
};

// A block of rules. NULL, with a complaint, if the program is wrong.
struct awk_term *awk_parse(struct process *p, const char *program);
// Decodes the escapes of a string.
char *awk_unescape(struct process *p, const char *text);
