// SPDX-License-Identifier: BSD-3-Clause
// Parses a sandbox's commands by recursive descent, straight from their characters.
#include "honeynet/shell/language/parse.h"

#include <ctype.h>

#include "honeynet/shell/language/scope.h"

static struct syntax *parse_list(struct parser *parser, bool is_line);
static struct syntax *parse_command(struct parser *parser);
static void skip_quoted(struct parser *parser, bool in_quotes);

// Goes past the closing character. With `nests`, quotes and substitutions inside are skipped whole.
static void skip_to(struct parser *parser, char close, bool escapes, bool nests)
{
    for (char c; (c = *scan_rest(parser)) != close;) {
        if (!c) {
            if (!parser->error)
                parser->error =
                    format_text(parser->p, "unexpected EOF while looking for matching `%c'", close);
            return;
        }
        if (nests && c == '(' && close == ')') {
            descend(parser->p);
            parser->at++;
            skip_to(parser, ')', true, true);
            ascend(parser->p);
        } else if (nests || (escapes && c == '\\')) {
            skip_quoted(parser, close == '"');
        } else {
            parser->at++;
        }
    }
    parser->at++;
}

// Goes past one character, or all of the quotation or substitution that it starts.
static void skip_quoted(struct parser *parser, bool in_quotes)
{
    if (!strchr("\\'\"`$<", *scan_rest(parser))) {
        parser->at++;
        return;
    }
    descend(parser->p);
    if (scan_take(parser, "\\")) {
        parser->at += *scan_rest(parser) != '\0';
    } else if (scan_take(parser, "`")) {
        skip_to(parser, '`', true, false);
    } else if (scan_take(parser, "${")) {
        skip_to(parser, '}', true, true);
    } else if (text_after(scan_rest(parser), "$((")) {
        parser->at += 2;
        skip_to(parser, ')', true, true);
    } else if (scan_take(parser, "$(") || (!in_quotes && scan_take(parser, "<("))) {
        parse_list(parser, false);
        scan_expect(parser, ")");
    } else if (!in_quotes && scan_take(parser, "$'")) {
        skip_to(parser, '\'', true, false);
    } else if (!in_quotes && scan_take(parser, "'")) {
        skip_to(parser, '\'', false, false);
    } else if (scan_take(parser, "\"")) {
        skip_to(parser, '"', true, true);
    } else if (!scan_take(parser, "$$")) {
        parser->at++;
    }
    ascend(parser->p);
}

size_t parse_length(struct process *p, const char *text)
{
    struct parser parser = {.p = p, .text = text};
    uint64_t mark = scratch_mark(p->shell);

    skip_quoted(&parser, false);
    scratch_release(p->shell, mark);
    return parser.error ? 0 : parser.at;
}

const char *assigned_value(const char *word)
{
    const char *at = word + name_length(word);

    if (at == word)
        return NULL;
    if (*at == '[' && strchr(at, ']'))
        at = strchr(at, ']') + 1;
    return text_after(at + (*at == '+'), "=");
}

static char *since(struct parser *parser, size_t start)
{
    return copy_bytes(parser->p, parser->text + start, parser->at - start);
}

// NULL if none comes next.
static char *take_word(struct parser *parser)
{
    size_t start;

    scan_blanks(parser);
    start = parser->at;
    while (!strchr(WORD_ENDS, *scan_rest(parser)) || text_after(scan_rest(parser), "<("))
        skip_quoted(parser, false);
    if (parser->at > start && *scan_rest(parser) == '(' &&
        assigned_value(parser->text + start) == parser->text + parser->at) {
        parser->at++;
        skip_to(parser, ')', true, true);
    }
    return parser->at > start ? since(parser, start) : NULL;
}

static char *need_word(struct parser *parser)
{
    char *word = take_word(parser);

    if (!word)
        scan_refuse(parser);
    return word ? word : copy_text(parser->p, "");
}

struct words *parse_array(struct process *p, const char *text)
{
    struct parser parser = {.p = p, .text = text};
    struct words *words = words_new(p);

    for (char *word; scan_newlines(&parser), word = take_word(&parser);)
        words_add(words, word);
    return words;
}

static struct syntax *new_syntax(struct parser *parser, enum syntax_kind kind)
{
    struct syntax *syntax = scratch(parser->p->shell, sizeof(*syntax));

    syntax->kind = kind;
    syntax->line = scan_line(parser);
    syntax->words = kind == SYNTAX_PIPELINE ? NULL : words_new(parser->p);
    return syntax;
}

static struct redirection *add_redirection(struct parser *parser, struct syntax *command, int fd,
                                           const char *sign, char *word)
{
    struct redirection **last = &command->redirections;

    for (; *last; last = &(*last)->next)
        spend(parser->p->shell, 1);
    *last = scratch(parser->p->shell, sizeof(**last));
    **last = (struct redirection){.fd = fd, .sign = sign, .word = word};
    return *last;
}

static bool take_redirection(struct parser *parser, struct syntax *command)
{
    static const char *const signs[] = {"<<<", "<<-", "&>>", "<<", ">>", "<&",
                                        ">&",  "&>",  ">|",  "<>", "<",  ">"};
    struct redirection *redirection, **last = &parser->documents;
    const char *text;
    size_t i = 0;
    int fd;

    scan_blanks(parser);
    text = scan_rest(parser);
    fd = isdigit((uint8_t)*text) && text[1] != '&' ? *text++ - '0' : -1;
    while (i < COUNT_OF(signs) && !text_after(text, signs[i]))
        i++;
    if (i == COUNT_OF(signs) || text_after(text, "<("))
        return false;
    parser->at += (fd >= 0) + strlen(signs[i]);
    redirection = add_redirection(parser, command, fd, signs[i], need_word(parser));
    if (text_among(signs[i], "<< <<-")) {
        redirection->document = string_new(parser->p);
        for (; *last; last = &(*last)->next_document)
            spend(parser->p->shell, 1);
        *last = redirection;
    }
    return true;
}

// A list that may not be empty, and the token that ends it, unless that is NULL.
static struct syntax *parse_body(struct parser *parser, const char *end)
{
    struct syntax *list = parse_list(parser, false);

    if (!list)
        scan_refuse(parser);
    if (end)
        scan_expect(parser, end);
    return list;
}

static struct syntax *parse_if(struct parser *parser)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_IF);

    descend(parser->p);
    syntax->condition = parse_body(parser, "then");
    syntax->body = parse_body(parser, NULL);
    if (scan_keyword(parser, "elif")) {
        syntax->otherwise = new_syntax(parser, SYNTAX_PIPELINE);
        syntax->otherwise->body = parse_if(parser);
    } else if (scan_keyword(parser, "else")) {
        syntax->otherwise = parse_body(parser, "fi");
    } else {
        scan_expect(parser, "fi");
    }
    ascend(parser->p);
    return syntax;
}

// What stands between (( and )), from just after the former.
static char *take_arithmetic(struct parser *parser)
{
    size_t start = parser->at;
    char *text;

    skip_to(parser, ')', true, true);
    text = since(parser, start);
    if (!scan_take(parser, ")"))
        scan_refuse(parser);
    else
        text[strlen(text) - 1] = '\0';
    return text;
}

static struct syntax *parse_for(struct parser *parser)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_FOR);

    scan_blanks(parser);
    if (scan_take(parser, "((")) {
        syntax->kind = SYNTAX_COUNT;
        syntax->words = words_split(parser->p, take_arithmetic(parser), ";");
        if (syntax->words->count != 3 && !parser->error)
            parser->error = "syntax error: arithmetic expression required";
    } else {
        syntax->text = need_word(parser);
        scan_newlines(parser);
        if (scan_keyword(parser, "in"))
            for (char *word; (word = take_word(parser));)
                words_add(syntax->words, word);
        else
            words_add(syntax->words, "\"$@\"");
    }
    scan_blanks(parser);
    scan_take(parser, ";");
    scan_newlines(parser);
    scan_expect(parser, "do");
    syntax->body = parse_body(parser, "done");
    return syntax;
}

static struct syntax *parse_case(struct parser *parser)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_CASE), **last = &syntax->body;

    syntax->text = need_word(parser);
    scan_newlines(parser);
    scan_expect(parser, "in");
    for (; scan_newlines(parser), *scan_rest(parser) && !scan_sees(parser, "esac");
         last = &(*last)->next) {
        *last = new_syntax(parser, SYNTAX_GROUP);
        scan_take(parser, "(");
        do
            words_add((*last)->words, need_word(parser));
        while (scan_blanks(parser), scan_take(parser, "|"));
        scan_expect(parser, ")");
        (*last)->body = parse_list(parser, false);
        if (!scan_take(parser, ";;"))
            break;
    }
    scan_expect(parser, "esac");
    return syntax;
}

// Its bars and pairs of parentheses are part of the word.
static void skip_regex(struct parser *parser)
{
    while (!strchr(" \t\n)", *scan_rest(parser))) {
        if (scan_take(parser, "("))
            skip_to(parser, ')', true, true);
        else
            skip_quoted(parser, false);
    }
}

static struct syntax *parse_test(struct parser *parser)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_TEST);
    struct words *words = syntax->words;

    while (scan_newlines(parser), !parser->error && !scan_keyword(parser, "]]")) {
        size_t start = parser->at;

        if (words->count > 0 && text_is(words->at[words->count - 1], "=~"))
            skip_regex(parser);
        else if (*scan_rest(parser) && strchr("()<>", *scan_rest(parser)))
            parser->at++;
        else if (!scan_take(parser, "&&"))
            scan_take(parser, "||");
        words_add(words, parser->at > start ? since(parser, start) : need_word(parser));
    }
    return syntax;
}

static struct syntax *parse_function(struct parser *parser, const char *name)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_FUNCTION);
    size_t start;

    words_add(syntax->words, name);
    scan_blanks(parser);
    if (scan_take(parser, "("))
        scan_expect(parser, ")");
    scan_newlines(parser);
    start = parser->at;
    if (!scan_sees(parser, "{") && *scan_rest(parser) != '(')
        scan_refuse(parser);
    parse_command(parser);
    syntax->text = since(parser, start);
    return syntax;
}

static struct syntax *parse_simple(struct parser *parser)
{
    struct syntax *syntax = new_syntax(parser, SYNTAX_SIMPLE);

    for (char *word;;) {
        if (take_redirection(parser, syntax))
            continue;
        if (!(word = take_word(parser)))
            break;
        words_add(syntax->words, word);
    }
    if (syntax->words->count == 1 && *scan_rest(parser) == '(')
        return parse_function(parser, syntax->words->at[0]);
    if (syntax->words->count == 0 && !syntax->redirections)
        scan_refuse(parser);
    return syntax;
}

static struct syntax *parse_command(struct parser *parser)
{
    bool is_until = scan_keyword(parser, "until");
    struct syntax *syntax;

    descend(parser->p);
    if (is_until || scan_keyword(parser, "while")) {
        syntax = new_syntax(parser, SYNTAX_WHILE);
        syntax->is_negated = is_until;
        syntax->condition = parse_body(parser, "do");
        syntax->body = parse_body(parser, "done");
    } else if (scan_take(parser, "((")) {
        syntax = new_syntax(parser, SYNTAX_ARITHMETIC);
        syntax->text = take_arithmetic(parser);
    } else if (scan_take(parser, "(")) {
        syntax = new_syntax(parser, SYNTAX_SUBSHELL);
        syntax->body = parse_body(parser, ")");
    } else if (scan_keyword(parser, "{")) {
        syntax = new_syntax(parser, SYNTAX_GROUP);
        syntax->body = parse_body(parser, "}");
    } else {
        syntax = scan_keyword(parser, "if")         ? parse_if(parser)
                 : scan_keyword(parser, "for")      ? parse_for(parser)
                 : scan_keyword(parser, "case")     ? parse_case(parser)
                 : scan_keyword(parser, "[[")       ? parse_test(parser)
                 : scan_keyword(parser, "function") ? parse_function(parser, need_word(parser))
                                                    : parse_simple(parser);
    }
    while (take_redirection(parser, syntax))
        continue;
    ascend(parser->p);
    return syntax;
}

static struct syntax *parse_pipeline(struct parser *parser)
{
    struct syntax *pipeline = new_syntax(parser, SYNTAX_PIPELINE), **last = &pipeline->body;

    pipeline->is_timed = scan_keyword(parser, "time");
    pipeline->is_negated = scan_keyword(parser, "!");
    for (;; last = &(*last)->next) {
        *last = parse_command(parser);
        if (text_after(scan_rest(parser), "||") || !scan_take(parser, "|"))
            return pipeline;
        if (scan_take(parser, "&"))
            add_redirection(parser, *last, 2, ">&", copy_text(parser->p, "1"));
        scan_newlines(parser);
    }
}

static bool at_end_of_list(struct parser *parser, bool is_line)
{
    static const char *const ends[] = {"then", "else", "elif", "fi", "do", "done", "esac", "}"};

    if (!is_line)
        scan_newlines(parser);
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (scan_sees(parser, ends[i]))
            return true;
    return strchr(")\n", *scan_rest(parser)) || text_after(scan_rest(parser), ";;");
}

static struct syntax *parse_list(struct parser *parser, bool is_line)
{
    struct syntax *list = NULL, **last = &list;

    for (char after = 0; after || !at_end_of_list(parser, is_line); last = &(*last)->next) {
        *last = parse_pipeline(parser);
        (*last)->after = after;
        after = scan_take(parser, "&&") ? '&' : scan_take(parser, "||") ? '|' : 0;
        if (after)
            scan_newlines(parser);
        else if (scan_take(parser, "&"))
            (*last)->is_background = true;
        else if (text_after(scan_rest(parser), ";;") ||
                 (*scan_rest(parser) != '\n' && !scan_take(parser, ";")))
            break;
    }
    return list;
}

struct syntax *parse_line(struct parser *parser)
{
    struct syntax *list = parse_list(parser, true);

    if (!scan_newline(parser) && *scan_rest(parser))
        scan_refuse(parser);
    if (!parser->error)
        return list;
    parser->p->scope->line = scan_line(parser);
    return NULL;
}
