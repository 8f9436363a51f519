// SPDX-License-Identifier: BSD-3-Clause
// SQL functions on a sandbox's values. Each does bounded work, and none starts once the time is up.
#include "honeynet/sql/functions.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/core/flow.h"

#define FLAGS (SQLITE_UTF8 | SQLITE_INNOCUOUS)

enum {
    PATTERN_BYTES = 1000,
    // Matching takes at most the product of the two lengths, and cannot be interrupted.
    MATCH_STEPS = 4 << 20,
};

struct binding {
    const struct sql_function_row *row;
    void *owner;
};

void *sql_function_owner(sqlite3_context *context)
{
    return ((struct binding *)sqlite3_user_data(context))->owner;
}

const char *sql_function_option(sqlite3_context *context)
{
    return ((struct binding *)sqlite3_user_data(context))->row->option;
}

static void call(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *texts[4] = {0};

    for (int i = 0; i < count; i++)
        if (!(texts[i] = (const char *)sqlite3_value_text(values[i])))
            return;
    if (!sql_engine_interrupts(context))
        ((struct binding *)sqlite3_user_data(context))->row->run(context, texts);
}

static sqlite3_str *new_text(sqlite3_context *context)
{
    return sqlite3_str_new(sqlite3_context_db_handle(context));
}

static void give_built(sqlite3_context *context, sqlite3_str *built)
{
    if (sqlite3_str_errcode(built) != SQLITE_OK)
        sqlite3_result_error_code(context, sqlite3_str_errcode(built));
    else
        sqlite3_result_text(context, sqlite3_str_length(built) ? sqlite3_str_value(built) : "", -1,
                            SQLITE_TRANSIENT);
    sqlite3_free(sqlite3_str_finish(built));
}

static char *add_literal(char *glob, char c)
{
    return strchr("*?[", c) ? glob + sprintf(glob, "[%c]", c) : mempcpy(glob, &c, 1);
}

static bool like_matches(const char *pattern, const char *text)
{
    char glob[3 * PATTERN_BYTES + 1], *out = glob;

    for (const char *at = pattern; *at; at++) {
        if (*at == '%' || *at == '_')
            *out++ = *at == '%' ? '*' : '?';
        else
            out = add_literal(out, *at == '\\' && at[1] ? *++at : *at);
    }
    *out = '\0';
    return sqlite3_strglob(glob, text) == 0;
}

// A regular expression engine can be made to run for hours. This knows the part that a glob can
// say: ^, $, ., .*, [a-z] and alternatives, which is all that psql sends.
static bool regex_matches(const char *pattern, const char *text)
{
    bool is_wrapped = text_after(pattern, "^(") && text_ends(pattern, ")$");
    const char *at = pattern;

    do {
        char glob[3 * PATTERN_BYTES + 3] = "*", *out = glob + !(is_wrapped || *at == '^');
        bool is_anchored = is_wrapped;

        for (; *at && *at != '|'; at++) {
            const char *set_end = *at == '[' ? strchr(at, ']') : NULL;

            is_anchored |= *at == '$';
            if (set_end) {
                out = mempcpy(out, at, (size_t)(set_end + 1 - at));
                at = set_end;
            } else if (*at == '.') {
                *out++ = at[1] == '*' || at[1] == '+' ? '*' : '?';
            } else if (!strchr("^$()*+?", *at)) {
                out = add_literal(out, *at == '\\' && at[1] ? *++at : *at);
            }
        }
        memcpy(out, "*", 2);
        out[!is_anchored] = '\0';
        if (sqlite3_strglob(glob, text) == 0)
            return true;
    } while (*at++);
    return false;
}

// The option has "i" to ignore case, and "r" for a regular expression.
static void run_match(sqlite3_context *context, const char **texts)
{
    const char *option = sql_function_option(context);
    char *copies[2];

    if (strlen(texts[0]) > PATTERN_BYTES || strlen(texts[0]) * strlen(texts[1]) > MATCH_STEPS) {
        sqlite3_result_error(context, "LIKE or GLOB pattern too complex", -1);
        return;
    }
    for (size_t i = 0; i < 2; i++) {
        copies[i] = must_strdup(texts[i]);
        for (char *at = copies[i]; strchr(option, 'i') && *at; at++)
            *at = (char)tolower((uint8_t)*at);
    }
    sqlite3_result_int(context,
                       (strchr(option, 'r') ? regex_matches : like_matches)(copies[0], copies[1]));
    free(copies[0]);
    free(copies[1]);
}

static int count_characters(const char *text, const char *end)
{
    int count = 0;

    for (; text < end; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void run_length(sqlite3_context *context, const char **texts)
{
    sqlite3_result_int(context, count_characters(texts[0], strchr(texts[0], '\0')));
}

static void run_instr(sqlite3_context *context, const char **texts)
{
    const char *found = strstr(texts[0], texts[1]);

    sqlite3_result_int(context, found ? count_characters(texts[0], found) + 1 : 0);
}

static void run_replace(sqlite3_context *context, const char **texts)
{
    sqlite3_str *out = new_text(context);
    const char *at = texts[0], *found;

    for (; *texts[1] && !sqlite3_str_errcode(out) && (found = strstr(at, texts[1]));
         at = found + strlen(texts[1])) {
        sqlite3_str_append(out, at, (int)(found - at));
        sqlite3_str_appendall(out, texts[2]);
    }
    sqlite3_str_appendall(out, at);
    give_built(context, out);
}

static void run_split_part(sqlite3_context *context, const char **texts)
{
    const char *at = texts[0], *end = *texts[1] ? strstr(at, texts[1]) : NULL;

    for (long part = strtol(texts[2], NULL, 10); part > 1 && *at; part--) {
        at = end ? end + strlen(texts[1]) : "";
        end = *at ? strstr(at, texts[1]) : NULL;
    }
    sqlite3_result_text(context, at, end ? (int)(end - at) : -1, SQLITE_TRANSIENT);
}

// The option names the sides.
static void run_trim(sqlite3_context *context, const char **texts)
{
    const char *sides = sql_function_option(context), *start = texts[0], *end = strchr(start, '\0');
    bool is_cut[256] = {0};

    for (const char *at = texts[1] ? texts[1] : " "; *at; at++)
        is_cut[(uint8_t)*at] = true;
    while (strchr(sides, 'l') && is_cut[(uint8_t)*start])
        start++;
    while (strchr(sides, 'r') && end > start && is_cut[(uint8_t)end[-1]])
        end--;
    sqlite3_result_text(context, start, (int)(end - start), SQLITE_TRANSIENT);
}

static void run_repeat(sqlite3_context *context, const char **texts)
{
    sqlite3_str *out = new_text(context);

    for (long left = *texts[0] ? strtol(texts[1], NULL, 10) : 0;
         left > 0 && !sqlite3_str_errcode(out); left--)
        sqlite3_str_appendall(out, texts[0]);
    give_built(context, out);
}

static void run_digest(sqlite3_context *context, const char **texts)
{
    char digest[DIGEST_TEXT_SIZE];

    digest_text(sql_function_option(context), texts[0], strlen(texts[0]), digest);
    sqlite3_result_text(context, digest, -1, SQLITE_TRANSIENT);
}

static void run_uuid(sqlite3_context *context, const char **texts)
{
    char id[UUID_SIZE];

    (void)texts;
    sqlite3_result_text(context, random_uuid(id), -1, SQLITE_TRANSIENT);
}

static void run_cast(sqlite3_context *context, const char **texts)
{
    const char *text = texts[0], *type = texts[1];
    bool is_whole =
        text_among(type, "int int2 int4 int8 integer smallint bigint oid signed unsigned");
    char *end;
    double number = strtod(text, &end);

    if (is_whole || text_among(type, "numeric decimal real float float4 float8 double")) {
        if (*end || end == text) {
            char *message =
                must_format("not a number: %s: \"%.40s\"", is_whole ? "integer" : "numeric", text);

            sqlite3_result_error(context, message, -1);
            free(message);
        } else if (is_whole) {
            sqlite3_result_int64(context,
                                 strchr(text, '.') ? llround(number) : strtoll(text, NULL, 10));
        } else {
            sqlite3_result_double(context, number);
        }
    } else if (text_among(type, "bool boolean")) {
        sqlite3_result_int(context, text_among(text, "1 t true y yes on"));
    } else {
        sqlite3_result_text(context, text, text_among(type, "date") ? (int)strnlen(text, 10) : -1,
                            SQLITE_TRANSIENT);
    }
}

// Takes a unit and a time as datetime() writes it. With an option, it truncates to the unit.
static void run_date_part(sqlite3_context *context, const char **texts)
{
    static const char *const units[] = {"year", "month", "day", "hour", "minute", "second"};
    char start[] = "0000-01-01 00:00:00";

    for (size_t i = 0; i < COUNT_OF(units) && strlen(texts[1]) == strlen(start); i++) {
        if (!text_among(texts[0], units[i]))
            continue;
        if (sql_function_option(context))
            sqlite3_result_text(context, memcpy(start, texts[1], 4 + 3 * i), -1, SQLITE_TRANSIENT);
        else
            sqlite3_result_int64(context, strtol(texts[1] + (i ? 2 + 3 * i : 0), NULL, 10));
    }
}

// It leaves out what is NULL. With user data, the first value is a separator.
static void run_concat(sqlite3_context *context, int count, sqlite3_value **values)
{
    int first = sqlite3_user_data(context) && count > 0;
    const char *separator = first ? (const char *)sqlite3_value_text(values[0]) : "", *before = "";
    sqlite3_str *out = new_text(context);

    for (int i = first; separator && i < count; i++) {
        const char *text = (const char *)sqlite3_value_text(values[i]);

        if (text) {
            sqlite3_str_appendf(out, "%s%s", before, text);
            before = separator;
        }
    }
    give_built(context, out);
}

static void run_null(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)context, (void)count, (void)values;
}

int sql_functions_add_null(sqlite3 *db, const char *name)
{
    return sqlite3_create_function(db, name, -1, FLAGS, NULL, run_null, NULL, NULL);
}

int sql_functions_add(sqlite3 *db, const struct sql_function_row *rows, void *owner)
{
    int code = SQLITE_OK;

    for (const struct sql_function_row *row = rows; row->name && code == SQLITE_OK; row++) {
        struct binding *binding = must_alloc(sizeof(*binding));

        *binding = (struct binding){row, owner};
        code = sqlite3_create_function_v2(db, row->name, row->count, FLAGS, binding, call, NULL,
                                          NULL, free);
    }
    return code;
}

int sql_functions_add_common(sqlite3 *db)
{
    // SQLite calls the functions like, match, regexp and glob for the operators of those names.
    static const struct sql_function_row rows[] = {
        {"like", 2, run_match, ""},
        {"like", 3, run_match, ""},
        {"match", 2, run_match, "i"},
        {"regexp", 2, run_match, "r"},
        {"glob", 2, run_match, "ri"},
        {"length", 1, run_length, NULL},
        {"instr", 2, run_instr, NULL},
        {"replace", 3, run_replace, NULL},
        {"trim", 1, run_trim, "lr"},
        {"trim", 2, run_trim, "lr"},
        {"ltrim", 1, run_trim, "l"},
        {"ltrim", 2, run_trim, "l"},
        {"rtrim", 1, run_trim, "r"},
        {"rtrim", 2, run_trim, "r"},
        {"repeat", 2, run_repeat, NULL},
        {"split_part", 3, run_split_part, NULL},
        {"md5", 1, run_digest, "MD5"},
        {"sha1", 1, run_digest, "SHA1"},
        {"own_sha256", 1, run_digest, "SHA256"},
        {"own_uuid", 0, run_uuid, NULL},
        {"own_cast", 2, run_cast, NULL},
        {"own_date_part", 2, run_date_part, NULL},
        {"own_date_trunc", 2, run_date_part, "truncate"},
        {NULL, 0, NULL, NULL},
    };

    return sql_functions_add(db, rows, NULL) ||
                   sqlite3_create_function(db, "concat", -1, FLAGS, NULL, run_concat, NULL, NULL) ||
                   sqlite3_create_function(db, "concat_ws", -1, FLAGS, db, run_concat, NULL, NULL)
               ? SQLITE_NOMEM
               : SQLITE_OK;
}
