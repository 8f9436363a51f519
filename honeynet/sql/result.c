// SPDX-License-Identifier: BSD-3-Clause
// Collects what SQLite made of a sandbox's statement, with the names and types that clients expect.
#include "honeynet/sql/result.h"

#include <stdio.h>
#include <stdlib.h>

#define NULL_CELL UINT32_MAX

void sql_result_clear(struct sql_result *result)
{
    free(result->columns);
    sqlite3_free(result->cells);
    *result = (struct sql_result){0};
}

// Returns a copy to free, in which the kind of error comes first and its subject last.
static char *normalise(const char *message)
{
    const char *column = strstr(message, " has no column named "), *name = strchr(message, ' ');
    char *text, *mark;

    if (column)
        text = must_format("no such column: %s", strrchr(column, ' ') + 1);
    else if (text_ends(message, " already exists"))
        text = must_format("already exists: %.*s", (int)strcspn(name + 1, " "), name + 1);
    else if (text_ends(message, " values were supplied") || strstr(message, " values for "))
        text = must_strdup("wrong count of values");
    else
        text = must_strdup(message);
    if ((mark = strstr(text, SQL_DISGUISE)))
        memmove(mark, mark + strlen(SQL_DISGUISE), strlen(mark + strlen(SQL_DISGUISE)) + 1);
    if ((mark = strstr(text, "\": syntax error")))
        *mark = '\0';
    return text;
}

void sql_result_fail(struct sql_result *result, const struct sql_dialect *dialect,
                     const char *message)
{
    const struct sql_error *error = dialect->errors;
    char *text = normalise(message);
    const char *subject;

    while (!(subject = text_after(text, error->start)))
        error++;
    sql_result_clear(result);
    result->error = error;
    snprintf(result->message, sizeof(result->message), "%s%.80s%s", error->before,
             error->after ? subject : "", error->after ? error->after : "");
    // Clients decode messages as UTF-8, and the subject may have been cut within a character.
    for (uint8_t *at = (uint8_t *)result->message; *at; at++) {
        uint32_t point;
        size_t size = *at < 0x80 ? 1 : utf8_decode(at, strlen((char *)at), &point);

        if (size == 0)
            *at = '?';
        else
            at += size - 1;
    }
    free(text);
}

// Cuts the list after the first SELECT or RETURNING at its commas.
static size_t find_items(const struct sql_tokens *tokens, struct sql_span *items, size_t most)
{
    struct sql_token *at = tokens->first;
    size_t count = 0;

    while (at < tokens->end && !sql_token_is(at, "select returning"))
        at = at->next;
    for (bool more = at < tokens->end; more && count < most; more = sql_token_is(at, ",")) {
        items[count].first = at += 1 + sql_token_is(at + 1, "distinct");
        while (at < tokens->end && (!sql_token_is(at, ", from where group order limit union") ||
                                    sql_token_is(at - 1, "as distinct")))
            at = at->next;
        if (at == items[count].first)
            return 0;
        items[count++].end = at;
    }
    return count;
}

static void name_column(struct sql_column *column, struct sql_span item, bool is_mysql)
{
    struct sql_token *first = item.first, *last = item.end - 1;
    struct sql_span captures[SQL_CAPTURES];
    bool ends_in_name = last->kind == TOKEN_NAME ||
                        (last->kind == TOKEN_WORD && !sql_token_is(last, "end null true false"));
    bool is_path = first == last || (last == first + 2 && sql_token_is(first + 1, ".") &&
                                     first->kind != TOKEN_SYMBOL);
    // An alias without AS follows something that ends an expression.
    bool is_alias = last > first && (sql_token_is(last - 1, "as ) end") ||
                                     (last[-1].kind != TOKEN_SYMBOL &&
                                      !sqlite3_keyword_check(last[-1].text, (int)last[-1].size) &&
                                      !sql_token_is(last, "day month year hour minute second")));

    if ((ends_in_name && (is_path || is_alias)) ||
        (last->kind == TOKEN_STRING && is_mysql && (first == last || is_alias)))
        text_copy(column->name, sizeof(column->name), last->text);
    else if (is_mysql)
        snprintf(column->name, sizeof(column->name), "%.*s",
                 (int)(last->source_end - first->source), first->source);
    else if (sql_match("? . ? ::", item, captures))
        text_copy(column->name, sizeof(column->name), first[2].text);
    else if (first->kind == TOKEN_WORD &&
             (sql_token_is(first, "case") || sql_token_is(first + 1, "::") ||
              (sql_token_is(first + 1, "(") &&
               (first[1].next == item.end || sql_token_is(first[1].next, ":: over filter")))))
        text_copy(column->name, sizeof(column->name), first->text);
    else
        text_copy(column->name, sizeof(column->name), "?column?");
}

// SQLite has no booleans, so they are known by their operators.
static bool is_condition(struct sql_span item)
{
    for (const struct sql_token *at = item.first; at < item.end && !sql_token_is(at, "case as");
         at = at->next)
        if (sql_token_is(at, "= < > <= >= <> != ~ !~ true false not is in like ilike exists "
                             "between bool boolean pg_is_in_recovery") ||
            (text_after(at->text, "has_") && text_ends(at->text, "_privilege")))
            return true;
    return false;
}

static void type_column(struct sql_column *column, const char *declared)
{
    static const struct {
        const char *start;
        enum sql_type type;
    } types[] = {
        {"bool", SQL_BOOLEAN},     {"int", SQL_INTEGER},         {"smallint", SQL_INTEGER},
        {"tinyint", SQL_INTEGER},  {"bigint", SQL_BIGINT},       {"real", SQL_REAL},
        {"double", SQL_REAL},      {"float", SQL_REAL},          {"numeric(", SQL_NUMERIC},
        {"decimal(", SQL_NUMERIC}, {"timestamp", SQL_TIMESTAMP}, {"datetime", SQL_TIMESTAMP},
        {"date", SQL_DATE},        {"bytea", SQL_BYTES},         {"blob", SQL_BYTES},
    };
    const char *comma = strchr(declared, ',');

    for (size_t i = 0; column->type == SQL_TEXT && i < COUNT_OF(types); i++)
        if (bytes_start(declared, strlen(declared), types[i].start))
            column->type = types[i].type;
    column->scale = comma ? (int)size_min(strtoul(comma + 1, NULL, 10), 15) : 0;
}

// The item that gave a column, or NULL if that was a star. Items after a star count from the end.
static const struct sql_span *item_of(const struct sql_span *items, size_t item_count,
                                      size_t column, size_t column_count)
{
    size_t before = 0, after = 0;

    while (before < item_count && !sql_token_is(items[before].end - 1, "*"))
        before++;
    while (after < item_count && !sql_token_is(items[item_count - 1 - after].end - 1, "*"))
        after++;
    if (before == item_count && item_count != column_count)
        return NULL;
    return column < before                  ? &items[column]
           : column_count - column <= after ? &items[item_count - (column_count - column)]
                                            : NULL;
}

void sql_result_describe(struct sql_result *result, const struct sql_statement *statement,
                         sqlite3_stmt *prepared)
{
    struct sql_span items[256];
    size_t item_count = text_is(statement->rule->sql, "$0")
                            ? find_items(&statement->tokens, items, COUNT_OF(items))
                            : 0;
    bool is_mysql = statement->dialect->is_mysql;

    result->column_count = prepared ? (size_t)sqlite3_column_count(prepared) : item_count;
    result->columns = must_alloc((result->column_count + 1) * sizeof(*result->columns));
    for (size_t i = 0; i < result->column_count; i++) {
        struct sql_column *column = &result->columns[i];
        const char *name = prepared ? sqlite3_column_name(prepared, (int)i) : NULL;
        const char *declared = prepared ? sqlite3_column_decltype(prepared, (int)i) : NULL;
        const struct sql_span *item = item_of(items, item_count, i, result->column_count);

        if (item) {
            name_column(column, *item, is_mysql);
            if (!is_mysql && is_condition(*item))
                column->type = SQL_BOOLEAN;
        } else {
            text_copy(column->name, sizeof(column->name),
                      name && !strstr(name, "own_") ? name : "?column?");
        }
        if (declared)
            type_column(column, declared);
    }
}

// A column of SQLite's can hold anything, and a driver fails on a value that belies its type.
static enum sql_type type_with(enum sql_type type, sqlite3_stmt *prepared, int index, bool is_first)
{
    int stored = sqlite3_column_type(prepared, index);
    int64_t number = sqlite3_column_int64(prepared, index);
    bool is_free = is_first && type == SQL_TEXT;

    switch (stored) {
    case SQLITE_INTEGER:
        if (is_free || (type == SQL_BOOLEAN && number != 0 && number != 1) ||
            (type == SQL_INTEGER && (number > INT32_MAX || number < INT32_MIN)))
            return SQL_BIGINT;
        return type >= SQL_BYTES ? SQL_TEXT : type;
    case SQLITE_FLOAT:
        return type == SQL_NUMERIC                                 ? type
               : is_free || (type != SQL_TEXT && type < SQL_BYTES) ? SQL_REAL
                                                                   : SQL_TEXT;
    case SQLITE_BLOB:
        return SQL_BYTES;
    default:
        return type == SQL_BYTES || (type > SQL_BYTES && number >= 1000 &&
                                     sqlite3_column_bytes(prepared, index) >= 10)
                   ? type
                   : SQL_TEXT;
    }
}

static void add_cell(sqlite3_str *cells, struct sql_column *column, sqlite3_stmt *prepared,
                     int index, bool *is_typed)
{
    char number[400];
    const char *text = NULL;
    uint32_t size = NULL_CELL;

    if (sqlite3_column_type(prepared, index) != SQLITE_NULL) {
        column->type = type_with(column->type, prepared, index, !*is_typed);
        *is_typed = true;
        if (column->type == SQL_NUMERIC) {
            size = (uint32_t)snprintf(number, sizeof(number), "%.*f", column->scale,
                                      sqlite3_column_double(prepared, index));
            text = number;
        } else {
            text = sqlite3_column_blob(prepared, index);
            size = text ? (uint32_t)sqlite3_column_bytes(prepared, index) : 0;
        }
    }
    sqlite3_str_append(cells, (const char *)&size, sizeof(size));
    if (text)
        sqlite3_str_append(cells, text, (int)size);
    sqlite3_str_appendchar(cells, 1, '\0');
}

int sql_result_collect(struct sql_result *result, sqlite3_stmt *prepared)
{
    sqlite3_str *cells = sqlite3_str_new(NULL);
    bool *is_typed = must_alloc(result->column_count + 1);
    size_t size;
    int code;

    while ((code = sqlite3_str_errcode(cells)) == SQLITE_OK &&
           (code = sqlite3_step(prepared)) == SQLITE_ROW) {
        for (size_t i = 0; i < result->column_count; i++)
            add_cell(cells, &result->columns[i], prepared, (int)i, &is_typed[i]);
        result->count++;
    }
    size = (size_t)sqlite3_str_length(cells);
    result->cells = sqlite3_str_finish(cells);
    result->unread = cursor_of(result->cells, size);
    free(is_typed);
    return code == SQLITE_DONE ? SQLITE_OK : code;
}

const char *sql_result_cell(struct sql_result *result, size_t *size)
{
    uint32_t length;
    const uint8_t *text;

    cursor_copy(&result->unread, &length, sizeof(length));
    *size = length == NULL_CELL ? 0 : length;
    text = cursor_take(&result->unread, *size + 1);
    return length == NULL_CELL ? NULL : (const char *)text;
}
