// SPDX-License-Identifier: BSD-3-Clause
// Rewrites the tokens of a sandbox's statement. Nothing here keeps SQLite safe: engine.c does.
#include "honeynet/sql/rewrite.h"

#include <ctype.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "base/limit.h"

enum {
    OUTPUT_MAX = 3 * LIMIT_DECOY_MESSAGE_BYTES,
    // Rules may repeat what they capture, so nesting them could take exponential time.
    STEPS_MAX = 2 * LIMIT_DECOY_MESSAGE_BYTES,
    DEPTH_MAX = 100,
};

struct writer {
    const struct sql_statement *statement;
    char *text;
    size_t size, steps, depth;
    bool overflowed;
};

// What the dialects share. Their own phrases come first.
static const struct sql_rule common_phrases[] = {
    {"now|clock_timestamp|sysdate|utc_timestamp|current_timestamp ( * )", "CURRENT_TIMESTAMP",
     NULL},
    {"current_database|database|schema ( )", "own_setting('database')", NULL},
    {"version ( )", "own_setting('version')", NULL},
    {"pg_sleep|sleep ( * )", "0", NULL},
    {"greatest ( * )", "max($1)", NULL},
    {"least ( * )", "min($1)", NULL},
    {"char_length|character_length|octet_length ( * )", "length($1)", NULL},
    {"left ( * , * )", "substr($1, 1, $2)", NULL},
    {"right ( * , * )", "substr($1, -($2))", NULL},
    {"position ( * in * )", "instr($2, $1)", NULL},
    {"substring ( * from * for * )", "substr($1, $2, $3)", NULL},
    {"substring ( * from * )", "substr($1, $2)", NULL},
    {"extract ( epoch from * )", "unixepoch($1)", NULL},
    {"extract ( ? from * )", "own_date_part(#1, datetime($2))", NULL},
    {"cast ( * as ? * )", "own_cast($1, #2)", NULL},
    {"for update|share [nowait]", "", NULL},
    {"serial|bigserial [not] [null] primary key", "integer PRIMARY KEY", NULL},
    {"serial|bigserial not null", "integer NOT NULL", NULL},
    {"gen_random_uuid|uuid ( )", "(own_uuid())", NULL},
    {"random|rand ( )", "(abs(random() % 1000000000) / 1e9)", NULL},
    {"using btree|hash", "", NULL},
    {NULL, NULL, NULL},
};

static bool is_name(const struct sql_token *token)
{
    return token->kind == TOKEN_WORD || token->kind == TOKEN_NAME;
}

static bool precedes_table(const struct sql_token *token)
{
    return sql_token_is(token, "from join into update table describe desc exists truncate");
}

// SQLite has no schemas. A table of the catalogue becomes information_schema_NAME or mysql_NAME.
static void remove_qualifiers(struct sql_statement *statement)
{
    struct sql_tokens *tokens = &statement->tokens;
    struct sql_token *kept = tokens->first;
    bool is_mysql = statement->dialect->is_mysql;

    for (struct sql_token *token = tokens->first; token <= tokens->end; token++) {
        bool is_table = kept > tokens->first && precedes_table(kept - 1);

        if (is_name(token) && sql_token_is(token + 1, ".") && is_name(token + 2)) {
            const char *schema = token->text, *source = token->source;

            if (text_among(schema, is_mysql ? "information_schema performance_schema mysql sys"
                                            : "information_schema")) {
                // The three texts lie side by side, so the two names can be joined in place.
                char *joint = (char *)schema + token->size;

                *joint = '_';
                memmove(joint + 1, token[2].text, token[2].size + 1);
                token += 2;
                token->text = schema;
                token->size = strlen(schema);
                statement->reads_catalog = true;
            } else if (is_mysql ? is_table : text_among(schema, "pg_catalog public")) {
                statement->database = is_mysql ? schema : NULL;
                token += 2;
            }
            token->source = source;
        }
        if (is_table && !is_mysql && text_after(token->text, "pg_"))
            statement->reads_catalog = true;
        *kept++ = *token;
    }
    tokens->end = kept - 1;
    sql_tokens_link(tokens);
}

void sql_statement_read(struct sql_statement *statement, const struct sql_dialect *dialect,
                        const char *text)
{
    struct sql_tokens *tokens = &statement->tokens;

    *statement = (struct sql_statement){.dialect = dialect};
    sql_tokens_read(tokens, text, dialect->is_mysql);
    remove_qualifiers(statement);
    if (dialect->is_mysql &&
        sql_match("show [full] tables from|in ?", (struct sql_span){tokens->first, tokens->end},
                  statement->captures))
        statement->database = statement->captures[1].first->text;
    for (const struct sql_rule *rule = dialect->statements; rule->pattern; rule++) {
        if (sql_match(rule->pattern, (struct sql_span){tokens->first, tokens->end},
                      statement->captures) == tokens->end) {
            statement->rule = rule;
            return;
        }
    }
}

static void write_bytes(struct writer *writer, const char *bytes, size_t size)
{
    writer->overflowed |= size > OUTPUT_MAX - writer->size;
    if (!writer->overflowed) {
        memcpy(writer->text + writer->size, bytes, size);
        writer->size += size;
    }
}

static void write_text(struct writer *writer, const char *text)
{
    write_bytes(writer, text, strlen(text));
}

static void write_quoted(struct writer *writer, const struct sql_token *token, char quote)
{
    bool is_binary = quote == '\'' && strlen(token->text) < token->size;

    write_bytes(writer, "x", is_binary);
    write_bytes(writer, &quote, 1);
    for (const char *at = token->text; at < token->text + token->size; at++) {
        char piece[3] = {*at, quote};

        if (is_binary)
            hex_encode(piece, at, 1);
        write_bytes(writer, piece, is_binary || *at == quote ? 2 : 1);
    }
    write_bytes(writer, &quote, 1);
}

static void write_token(struct writer *writer, const struct sql_token *token)
{
    static const char *const hidden[] = {"sqlite_", "pragma_", "own_"};

    if (token->is_null) {
        write_text(writer, "NULL");
    } else if (token->kind == TOKEN_PARAMETER) {
        const char *value = json_string_value(
            json_array_get(writer->statement->parameters, strtoul(token->text + 1, NULL, 10) - 1));

        write_text(writer, value ? value : "NULL");
    } else if (token->kind == TOKEN_STRING || token->kind == TOKEN_NAME) {
        write_quoted(writer, token, token->kind == TOKEN_STRING ? '\'' : '"');
    } else {
        // Asking for sqlite_master or sqlite_version() must not give the game away.
        for (size_t i = 0; i < COUNT_OF(hidden); i++)
            if (bytes_start(token->text, token->size, hidden[i]))
                write_text(writer, SQL_DISGUISE);
        write_text(writer, token->text);
    }
}

static void write_span(struct writer *writer, struct sql_span span);

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it.
static void write_rule(struct writer *writer, const char *sql, const struct sql_span *captures,
                       size_t operand_start)
{
    char *operand = NULL;

    if (strstr(sql, "$<")) {
        operand =
            must_format("%.*s", (int)(writer->size - operand_start), writer->text + operand_start);
        writer->steps += writer->size - operand_start;
        writer->size = operand_start;
    }
    for (; *sql; sql++) {
        bool is_capture = sql[1] >= '0' && sql[1] < '0' + SQL_CAPTURES;

        if (operand && text_after(sql, "$<")) {
            write_text(writer, operand);
            sql++;
        } else if (is_capture && *sql == '$') {
            write_span(writer, captures[*++sql - '0']);
        } else if (is_capture && *sql == '#') {
            const struct sql_span *span = &captures[*++sql - '0'];

            if (span->first < span->end)
                write_quoted(writer, span->end - 1, '\'');
            else
                write_text(writer, "''");
        } else {
            write_bytes(writer, sql, 1);
        }
    }
    free(operand);
}

// A quick test by the first letter, since every rule is tried at every token.
static bool may_start(const char *pattern, const struct sql_token *token)
{
    int letter = tolower((uint8_t)*token->text);

    for (const char *at = pattern; *at && *at != ' '; at++)
        if (*at == letter && (at == pattern || at[-1] == '|'))
            return true;
    return false;
}

static const struct sql_rule *find_phrase(const struct sql_statement *statement,
                                          struct sql_span span, struct sql_span *captures)
{
    const struct sql_rule *lists[] = {statement->reads_catalog ? statement->dialect->catalog_phrases
                                                               : NULL,
                                      statement->dialect->phrases, common_phrases};

    if (span.first->is_null || span.first->is_plain ||
        (span.first->kind != TOKEN_WORD && span.first->kind != TOKEN_SYMBOL) ||
        sql_token_is(span.first, "( ) ."))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct sql_rule *rule = lists[i]; rule && rule->pattern; rule++)
            if (may_start(rule->pattern, span.first) && sql_match(rule->pattern, span, captures))
                return rule;
    span.first->is_plain = true;
    return NULL;
}

// Whether the token goes on with the operand before it, as in a.b and f(x).
static bool continues_operand(const struct sql_token *token)
{
    const struct sql_token *before = token - 1;

    return sql_token_is(token, ".") || sql_token_is(before, ".") ||
           (sql_token_is(token, "(") && before->kind == TOKEN_WORD &&
            (!sqlite3_keyword_check(before->text, (int)before->size) ||
             sql_token_is(before, "replace")));
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it.
static void write_span(struct writer *writer, struct sql_span span)
{
    size_t operand_start = writer->size;

    writer->overflowed |= ++writer->depth > DEPTH_MAX;
    for (struct sql_token *token = span.first; token < span.end && !writer->overflowed;) {
        struct sql_span captures[SQL_CAPTURES];
        const struct sql_rule *rule =
            find_phrase(writer->statement, (struct sql_span){token, span.end}, captures);

        if (token > span.first && !(rule ? !!strstr(rule->sql, "$<") : continues_operand(token))) {
            write_text(writer, " ");
            operand_start = writer->size;
        }
        if (rule) {
            write_rule(writer, rule->sql, captures, operand_start);
            token = captures[0].end;
        } else if (token->next > token + 1) {
            write_text(writer, "(");
            write_span(writer, (struct sql_span){token + 1, token->next - 1});
            write_text(writer, ")");
            token = token->next;
        } else {
            write_token(writer, token);
            token += token->is_null && sql_token_is(token + 1, ".") ? 3 : 1;
        }
        writer->overflowed |= ++writer->steps > STEPS_MAX;
    }
    writer->depth--;
}

char *sql_statement_rewrite(const struct sql_statement *statement, const char *sql)
{
    struct writer writer = {.statement = statement, .text = must_resize(NULL, OUTPUT_MAX + 1, 1)};

    write_rule(&writer, sql, statement->captures, 0);
    writer.text[writer.size] = '\0';
    if (!writer.overflowed)
        return writer.text;
    free(writer.text);
    return NULL;
}

bool sql_statement_nullify(struct sql_statement *statement, const char *column)
{
    const char *dot = strchr(column, '.');
    size_t size = dot ? (size_t)(dot - column) : strlen(column);
    bool found = false;

    for (struct sql_token *token = statement->tokens.first + 1; token < statement->tokens.end;
         token++) {
        if (token->is_null || !is_name(token) || token->size != size ||
            strncasecmp(token->text, column, size) != 0 || sql_token_is(token - 1, ". as") ||
            sql_token_is(token + 1, "(") || sql_token_is(token + 1, ".") != !!dot ||
            (dot && strcasecmp(token[2].text, dot + 1) != 0))
            continue;
        found = token->is_null = true;
    }
    return found;
}
