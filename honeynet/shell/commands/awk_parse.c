// SPDX-License-Identifier: BSD-3-Clause
// Parses a sandbox's awk program by recursive descent. After an error its text seems to have ended.
#include "honeynet/shell/commands/awk_parse.h"

#include <ctype.h>
#include <stdlib.h>

#include "honeynet/shell/language/io.h"

#define FUNCTIONS "length substr index split sub gsub match toupper tolower int sqrt sprintf"
#define KEYWORDS "in else getline function do print printf if while for delete next exit"

struct reader {
    struct process *p;
    const char *at;
    bool in_print; // where > begins a redirection
};

// From the loosest to the tightest. A sign stands before any shorter one that starts it.
static const struct {
    enum awk_kind kind;
    const char *signs[7];
} levels[] = {
    {AWK_OR, {"||"}},
    {AWK_AND, {"&&"}},
    {AWK_IN, {"in"}},
    {AWK_MATCH, {"~", "!~"}},
    {AWK_COMPARE, {"<=", ">=", "==", "!=", "<", ">"}},
    {AWK_JOIN, {""}},
    {AWK_ARITHMETIC, {"+", "-"}},
    {AWK_ARITHMETIC, {"*", "/", "%"}},
};

static struct awk_term *expression(struct reader *r);
static struct awk_term *unary(struct reader *r);

static const char *rest(struct reader *r)
{
    while (r->at += strspn(r->at, " \t\r"), text_after(r->at, "\\\n"))
        r->at += 2;
    return r->at += *r->at == '#' ? strcspn(r->at, "\n") : 0;
}

static bool take(struct reader *r, const char *token)
{
    const char *after = text_after(rest(r), token);

    if (!after || (isalpha((uint8_t)*token) && name_length(r->at) != strlen(token)))
        return false;
    r->at = after;
    return true;
}

static void refuse(struct reader *r)
{
    if (!r->p->status)
        complain(r->p, "line 1: syntax error at or near %.*s",
                 *r->at ? (int)strcspn(r->at, " \n") : 11, *r->at ? r->at : "end of file");
    r->at = "";
}

static void expect(struct reader *r, const char *token)
{
    if (!take(r, token))
        refuse(r);
}

static void skip_newlines(struct reader *r, bool semicolons)
{
    while (take(r, "\n") || (semicolons && take(r, ";")))
        continue;
}

static struct awk_term *term(struct reader *r, enum awk_kind kind, const char *text,
                             struct awk_term *first, struct awk_term *second)
{
    struct awk_term *made = scratch(r->p->shell, sizeof(*made));

    *made = (struct awk_term){.kind = kind, .text = text, .first = first};
    if (second)
        first->next = second;
    return made;
}

static struct awk_term *number(struct reader *r, double value)
{
    struct awk_term *made = term(r, AWK_NUMBER, NULL, NULL, NULL);

    made->number = value;
    return made;
}

static const char *take_name(struct reader *r)
{
    size_t size = name_length(rest(r));
    const char *name = copy_bytes(r->p, r->at, size);

    if (!*name || (islower((uint8_t)*name) && text_among(name, KEYWORDS)))
        refuse(r);
    else
        r->at += strlen(name);
    return name;
}

char *awk_unescape(struct process *p, const char *text)
{
    struct string *out = string_new(p);

    while (*text) {
        if (*text == '\\' && text[1] != '"' && text[1] != '/') {
            text = add_escape(out, text + 1, false);
        } else {
            text += *text == '\\';
            string_char(out, *text++);
        }
    }
    return out->bytes;
}

static char *take_quoted(struct reader *r, const char *close)
{
    const char *start = r->at;
    char *text;

    for (bool in_brackets = false; *r->at && (*r->at != *close || in_brackets);
         r->at += 1 + (*r->at == '\\' && r->at[1]))
        in_brackets = *close == '/' && (in_brackets ? *r->at != ']' : *r->at == '[');
    text = copy_bytes(r->p, start, (size_t)(r->at - start));
    expect(r, close);
    return text;
}

// With no `close`, it is what `print` is given.
static struct awk_term *list(struct reader *r, const char *close)
{
    struct awk_term *first = NULL, **last = &first;
    bool was_in_print = r->in_print;

    r->in_print = !close;
    for (bool more = !strchr(close ? close : ";\n}>|", *rest(r)); more; last = &(*last)->next) {
        *last = expression(r);
        if ((more = take(r, ",")))
            skip_newlines(r, false);
    }
    if (close)
        expect(r, close);
    r->in_print = was_in_print;
    return first;
}

static struct awk_term *primary(struct reader *r)
{
    struct awk_term *made;
    const char *name;

    descend(r->p);
    if (isdigit((uint8_t)*rest(r)) || (*r->at == '.' && isdigit((uint8_t)r->at[1]))) {
        made = number(r, strtod(r->at, (char **)&r->at));
    } else if (take(r, "\"")) {
        made = term(r, AWK_STRING, awk_unescape(r->p, take_quoted(r, "\"")), NULL, NULL);
    } else if (take(r, "/")) {
        made = term(r, AWK_REGEX, text_replace(r->p, take_quoted(r, "/"), "\\/", "/"), NULL, NULL);
        made->regex = regex_new(r->p, made->text, REGEX_EXTENDED);
    } else if (take(r, "(")) {
        made = term(r, AWK_LIST, NULL, list(r, ")"), NULL);
    } else if (take(r, "$")) {
        made = term(r, AWK_FIELD, NULL, primary(r), NULL);
    } else if (name = take_name(r), islower((uint8_t)*name) && text_among(name, FUNCTIONS)) {
        made = term(r, AWK_CALL, name, take(r, "(") ? list(r, ")") : NULL, NULL);
    } else {
        if (*r->at == '(' && !r->p->status)
            complain(r->p, "line 1: function %s never defined", name);
        made = term(r, AWK_VARIABLE, name, take(r, "[") ? list(r, "]") : NULL, NULL);
    }
    ascend(r->p);
    return made;
}

static struct awk_term *assignment(struct reader *r, const char *sign, struct awk_term *place,
                                   struct awk_term *value)
{
    if (place->kind != AWK_VARIABLE && place->kind != AWK_FIELD)
        refuse(r);
    return term(r, AWK_ASSIGN, sign, place, value);
}

static const char *take_step(struct reader *r)
{
    return take(r, "++") ? "+" : take(r, "--") ? "-" : NULL;
}

// An assignment begins wherever its place ends, since nothing else may follow that with an =.
static struct awk_term *operand(struct reader *r)
{
    struct awk_term *made = primary(r);
    bool is_place = made->kind == AWK_VARIABLE || made->kind == AWK_FIELD;
    const char *sign = is_place ? take_step(r) : NULL;

    if (sign) {
        made = assignment(r, sign, made, number(r, 1));
        made->number = 1;
    } else if (is_place && *r->at && strchr("+-*/%^=", *r->at) &&
               (r->at[1] == '=') == (*r->at != '=')) {
        sign = copy_bytes(r->p, r->at, *r->at != '=');
        r->at += strlen(sign) + 1;
        return assignment(r, sign, made, expression(r));
    }
    return take(r, "^") ? term(r, AWK_ARITHMETIC, "^", made, unary(r)) : made;
}

static struct awk_term *unary(struct reader *r)
{
    const char *sign = take_step(r);
    struct awk_term *made;

    descend(r->p);
    if (sign)
        made = assignment(r, sign, primary(r), number(r, 1));
    else if ((sign = take(r, "-") ? "-" : take(r, "+") ? "+" : NULL))
        made = term(r, AWK_ARITHMETIC, sign, number(r, 0), unary(r));
    else
        made = take(r, "!") ? term(r, AWK_NOT, NULL, unary(r), NULL) : operand(r);
    ascend(r->p);
    return made;
}

static const char *take_sign(struct reader *r, size_t level)
{
    const char *at = rest(r);

    if (levels[level].kind == AWK_JOIN)
        return (isalnum((uint8_t)*at) || (*at && strchr("_\"$(", *at))) &&
                       !(text_after(at, "in") && name_length(at) == 2)
                   ? ""
                   : NULL;
    for (const char *const *sign = levels[level].signs; *sign; sign++)
        if (!(r->in_print && **sign == '>') && take(r, *sign))
            return *sign;
    return NULL;
}

static struct awk_term *binary(struct reader *r, size_t level)
{
    struct awk_term *left;

    if (level == COUNT_OF(levels))
        return unary(r);
    descend(r->p);
    left = binary(r, level + 1);
    for (const char *sign; (sign = take_sign(r, level));) {
        if (levels[level].kind == AWK_OR || levels[level].kind == AWK_AND)
            skip_newlines(r, false);
        left = levels[level].kind == AWK_IN
                   ? term(r, AWK_IN, take_name(r), left, NULL)
                   : term(r, levels[level].kind, sign, left, binary(r, level + 1));
    }
    ascend(r->p);
    return left;
}

static struct awk_term *expression(struct reader *r)
{
    struct awk_term *made = binary(r, 0);

    descend(r->p);
    if (take(r, "?")) {
        made = term(r, AWK_CHOICE, NULL, made, expression(r));
        expect(r, ":");
        made->first->next->next = expression(r);
    }
    ascend(r->p);
    return made;
}

// An expression that may be left out, and the token after it.
static struct awk_term *part(struct reader *r, const char *end)
{
    struct awk_term *made = text_after(rest(r), end) ? number(r, 1) : expression(r);

    expect(r, end);
    return made;
}

static struct awk_term *statement(struct reader *r);

static struct awk_term *loop(struct reader *r, bool is_for)
{
    struct awk_term *start, *condition, *step;

    expect(r, "(");
    start = is_for && *rest(r) != ';' ? expression(r) : number(r, 1);
    if (start->kind == AWK_IN && start->first->kind == AWK_VARIABLE && take(r, ")"))
        return term(r, AWK_EACH, start->text, start->first, statement(r));
    if (is_for)
        expect(r, ";");
    condition = part(r, is_for ? ";" : ")");
    step = condition->next = is_for ? part(r, ")") : number(r, 1);
    step->next = statement(r);
    return term(r, AWK_LOOP, NULL, start, condition);
}

static struct awk_term *simple(struct reader *r)
{
    static const char *const jumps[] = {"next", "exit", "break", "continue"};
    const char *verb = take(r, "printf") ? "printf" : take(r, "print") ? "print" : NULL;
    struct awk_term *made;

    for (size_t i = 0; !verb && i < COUNT_OF(jumps); i++)
        if (take(r, jumps[i]))
            return term(r, AWK_JUMP, jumps[i], list(r, NULL), NULL);
    if (!verb)
        return take(r, "delete") ? term(r, AWK_DELETE, NULL, primary(r), NULL) : expression(r);
    made = list(r, NULL);
    if (!made || made->kind != AWK_LIST || made->next)
        made = term(r, AWK_LIST, NULL, made, NULL);
    made = term(r, AWK_PRINT, verb, made, NULL);
    if ((made->number = take(r, ">>")) || take(r, ">"))
        made->first->next = expression(r);
    return made;
}

static struct awk_term *statement(struct reader *r)
{
    struct awk_term *made, **last;
    bool is_for;

    descend(r->p);
    skip_newlines(r, false);
    if (take(r, "{")) {
        made = term(r, AWK_BLOCK, NULL, NULL, NULL);
        for (last = &made->first; skip_newlines(r, true), !strchr("}", *rest(r));
             last = &(*last)->next)
            *last = statement(r);
        expect(r, "}");
    } else if (take(r, "if")) {
        expect(r, "(");
        made = term(r, AWK_CHOICE, NULL, part(r, ")"), NULL);
        made->first->next = statement(r);
        skip_newlines(r, true);
        made->first->next->next = take(r, "else") ? statement(r) : number(r, 0);
    } else if ((is_for = take(r, "for")) || take(r, "while")) {
        made = loop(r, is_for);
    } else {
        made = *rest(r) == ';' ? number(r, 0) : simple(r);
        if (!strchr(";\n}", *rest(r)))
            refuse(r);
    }
    ascend(r->p);
    return made;
}

struct awk_term *awk_parse(struct process *p, const char *program)
{
    struct reader reader = {.p = p, .at = program}, *r = &reader;
    struct awk_term *rules = term(r, AWK_BLOCK, NULL, NULL, NULL);

    for (struct awk_term **last = &rules->first; skip_newlines(r, true), *rest(r);
         last = &(*last)->next) {
        const char *when = take(r, "BEGIN") ? "BEGIN" : take(r, "END") ? "END" : "";
        struct awk_term *pattern = *rest(r) == '{' ? NULL : expression(r);

        if (pattern && take(r, ","))
            pattern->next = expression(r);
        *last = term(r, AWK_RULE, when,
                     *rest(r) == '{'
                         ? statement(r)
                         : term(r, AWK_PRINT, "print", term(r, AWK_LIST, NULL, NULL, NULL), NULL),
                     pattern);
    }
    return p->status ? NULL : rules;
}
