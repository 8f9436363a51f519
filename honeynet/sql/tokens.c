// SPDX-License-Identifier: BSD-3-Clause
// Cuts a sandbox's SQL into tokens, by the quoting rules of PostgreSQL or MySQL.
#include "honeynet/sql/tokens.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    NESTING_MAX = 40
};

#define UNCLOSED "incomplete input"

struct reader {
    struct sql_tokens *tokens;
    const char *at;
    char *out;
    bool is_mysql;
};

static bool in_word(char c)
{
    return isalnum((uint8_t)c) || c == '_' || (uint8_t)c >= 0x80;
}

// MySQL's /*!40100 ... */ holds options that mean nothing here, so it is a comment too.
static const char *skip_blanks(const char *at, bool is_mysql)
{
    for (;;) {
        at += strspn(at, " \t\r\n\f\v");
        if (text_after(at, "--") || (is_mysql && *at == '#')) {
            at += strcspn(at, "\n");
        } else if (text_after(at, "/*")) {
            const char *end = strstr(at + 2, "*/");

            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static void copy(struct reader *reader, size_t size)
{
    reader->out = mempcpy(reader->out, reader->at, size);
    reader->at += size;
}

static void read_quoted(struct reader *reader, bool has_escapes)
{
    static const char letters[] = "nrtb0Z", meanings[] = "\n\r\t\b\0\x1a";
    char quote = *reader->at++;

    for (; *reader->at != quote || *++reader->at == quote; reader->at++) {
        char c = *reader->at;

        if (!c) {
            reader->tokens->fault = UNCLOSED;
            return;
        }
        // In MySQL, \_ and \% stay as they are, for LIKE.
        if (has_escapes && c == '\\' && !strchr("_%", reader->at[1])) {
            const char *letter = strchr(letters, c = *++reader->at);

            if (letter)
                c = meanings[letter - letters];
        }
        *reader->out++ = c;
    }
}

// $tag$text$tag$
static bool read_dollar_quoted(struct reader *reader)
{
    const char *tag = reader->at, *end;
    size_t size = 1;

    while (in_word(tag[size]))
        size++;
    if (tag[size++] != '$')
        return false;
    reader->at += size;
    end = memmem(reader->at, strlen(reader->at), tag, size);
    copy(reader, end ? (size_t)(end - reader->at) : strlen(reader->at));
    if (end)
        reader->at += size;
    else
        reader->tokens->fault = UNCLOSED;
    return true;
}

static enum sql_token_kind read_token(struct reader *reader)
{
    static const char *const symbols[] = {"->>", "!~*", "<=>", "->", "::", "<=", ">=", "<>", "!=",
                                          "||",  "!~",  "~*",  "@@", ":=", "<<", ">>", "&&"};
    const char *at = reader->at;
    size_t size = 1;

    if (*at == '\'' || *at == '"' || (*at == '`' && reader->is_mysql)) {
        bool is_string = *at == '\'' || (*at == '"' && reader->is_mysql);

        read_quoted(reader, is_string && reader->is_mysql);
        return is_string ? TOKEN_STRING : TOKEN_NAME;
    }
    if (bytes_start(at, strnlen(at, 2), "e'")) {
        reader->at++;
        read_quoted(reader, true);
        return TOKEN_STRING;
    }
    if (bytes_start(at, strnlen(at, 2), "x'")) {
        size = 2 + strspn(at + 2, "0123456789abcdefABCDEF");
        if (at[size] != '\'')
            reader->tokens->fault = UNCLOSED;
        copy(reader, size + (at[size] == '\''));
        return TOKEN_VALUE;
    }
    if (*at == '$' && isdigit((uint8_t)at[1])) {
        copy(reader, 1 + strspn(at + 1, "0123456789"));
        return TOKEN_PARAMETER;
    }
    if (*at == '$' && !reader->is_mysql && read_dollar_quoted(reader))
        return TOKEN_STRING;
    if (isdigit((uint8_t)at[*at == '.'])) {
        while (in_word(at[size]) || at[size] == '.' ||
               (tolower((uint8_t)at[size - 1]) == 'e' && (at[size] == '-' || at[size] == '+')))
            size++;
        copy(reader, size);
        return TOKEN_VALUE;
    }
    if (in_word(*at)) {
        // PostgreSQL folds names that are not quoted.
        for (; in_word(*reader->at); reader->at++)
            *reader->out++ = (char)(reader->is_mysql ? *reader->at : tolower((uint8_t)*reader->at));
        return TOKEN_WORD;
    }
    for (size_t i = 0; size == 1 && i < COUNT_OF(symbols); i++)
        if (*at == *symbols[i] && text_after(at, symbols[i]))
            size = strlen(symbols[i]);
    copy(reader, size);
    return TOKEN_SYMBOL;
}

void sql_tokens_read(struct sql_tokens *tokens, const char *text, bool is_mysql)
{
    struct reader reader = {tokens, text, must_resize(NULL, strlen(text) + 1, 2), is_mysql};
    size_t count = 0;

    *tokens = (struct sql_tokens){.texts = reader.out};
    for (;;) {
        struct sql_token *token;

        reader.at = skip_blanks(reader.at, is_mysql);
        tokens->first = must_grow(tokens->first, count, sizeof(*token));
        token = &tokens->first[count];
        *token = (struct sql_token){.text = reader.out, .source = reader.at};
        if (*reader.at && *reader.at != ';')
            token->kind = read_token(&reader);
        token->source_end = reader.at;
        token->size = (size_t)(reader.out - token->text);
        *reader.out++ = '\0';
        if (token->kind == TOKEN_END)
            break;
        count++;
    }
    while (*reader.at == ';')
        reader.at = skip_blanks(reader.at + 1, is_mysql);
    tokens->end = tokens->first + count;
    tokens->rest = reader.at;
    sql_tokens_link(tokens);
}

void sql_tokens_link(struct sql_tokens *tokens)
{
    struct sql_token *open[NESTING_MAX];
    size_t depth = 0;

    for (struct sql_token *token = tokens->first; token < tokens->end; token++) {
        token->next = token + 1;
        if (sql_token_is(token, "(") && depth == NESTING_MAX)
            tokens->fault = "parser stack overflow";
        else if (sql_token_is(token, "("))
            open[depth++] = token;
        else if (sql_token_is(token, ")") && depth > 0)
            open[--depth]->next = token + 1;
    }
    tokens->end->next = tokens->end;
    if (depth > 0 && !tokens->fault)
        tokens->fault = UNCLOSED;
}

void sql_tokens_free(struct sql_tokens *tokens)
{
    free(tokens->first);
    free(tokens->texts);
}

bool sql_token_is(const struct sql_token *token, const char *words)
{
    return (token->kind == TOKEN_WORD || token->kind == TOKEN_SYMBOL) &&
           text_among(token->text, words);
}

static bool is_choice(const struct sql_token *token, const char *choices, size_t size)
{
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_SYMBOL)
        return false;
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = size_min(strcspn(choices + at, "| "), size - at);
        if (length == token->size && strncasecmp(choices + at, token->text, length) == 0)
            return true;
    }
    return false;
}

struct sql_token *sql_match(const char *pattern, struct sql_span span,
                            struct sql_span captures[SQL_CAPTURES])
{
    struct sql_token *at = span.first;
    size_t count = 1;

    while (*pattern) {
        const char *part = pattern;
        size_t size = strcspn(part, " ");
        struct sql_token *start = at;

        pattern += size + (part[size] == ' ');
        if (size == 1 && *part == '*') {
            while (at < span.end && !sql_token_is(at, ")") &&
                   !is_choice(at, pattern, strcspn(pattern, " ")))
                at = at->next;
        } else if (text_after(part, "[()]")) {
            if (at < span.end && sql_token_is(at, "("))
                at = at->next;
        } else if (size > 1 && *part == '[') {
            at += at < span.end && is_choice(at, part + 1, size - 2);
        } else {
            bool takes_any = size == 1 && (*part == '?' || *part == '\'');

            if (at >= span.end || !(!takes_any     ? is_choice(at, part, size)
                                    : *part == '?' ? !sql_token_is(at, ")")
                                                   : at->kind == TOKEN_STRING))
                return NULL;
            at = takes_any ? at->next : at + 1;
        }
        if (size == 1 && strchr("*?'", *part)) {
            INVARIANT(count < SQL_CAPTURES);
            captures[count++] = (struct sql_span){start, at};
        }
    }
    captures[0] = (struct sql_span){span.first, at};
    return at;
}
