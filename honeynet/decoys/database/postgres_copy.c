// SPDX-License-Identifier: BSD-3-Clause
// Turns a sandbox's COPY into a SELECT, or into an INSERT for each line that it sends.
#include "honeynet/decoys/database/postgres_copy.h"

#include <stdlib.h>

static char *source_of(struct sql_span span)
{
    return span.first == span.end
               ? must_strdup("")
               : must_format("%.*s", (int)(span.end[-1].source_end - span.first->source),
                             span.first->source);
}

// Both spellings have the same words: CSV HEADER, and (FORMAT csv, HEADER true). Gives the
// header's.
static bool read_options(struct postgres *postgres, struct sql_span options)
{
    bool has_header = false;

    postgres->format = FORMAT_COPY_TEXT;
    postgres->delimiter = '\0';
    for (const struct sql_token *at = options.first; at < options.end; at++) {
        if (text_among(at->text, "csv"))
            postgres->format = FORMAT_COPY_CSV;
        if (sql_token_is(at, "header"))
            has_header = !sql_token_is(at + 1, "false off");
        if (sql_token_is(at, "delimiter"))
            postgres->delimiter = at[1 + sql_token_is(at + 1, "as")].text[0];
    }
    if (!postgres->delimiter)
        postgres->delimiter = postgres->format == FORMAT_COPY_CSV ? ',' : '\t';
    return has_header;
}

// Runs the SELECT that gives the rows, or for COPY FROM only their columns.
static void select_rows(struct postgres *postgres, struct sql_span target, bool is_out)
{
    struct sql_span parts[SQL_CAPTURES] = {0};
    bool is_query = sql_match("( * )", target, parts);
    bool has_columns = !is_query && sql_match("* ( * )", target, parts);
    char *first = source_of(is_query || has_columns ? parts[1] : target);
    char *columns = has_columns ? source_of(parts[2]) : must_strdup("*");
    char *text = is_query
                     ? must_strdup(first)
                     : must_format("SELECT %s FROM %s%s", columns, first, is_out ? "" : " LIMIT 0");

    sql_run(&postgres->sql, (struct sql_query){.text = text}, &postgres->result);
    free(first);
    free(columns);
    free(text);
}

static void send_start(struct decoy_session *session, char type, size_t columns)
{
    struct evbuffer *body = buffer_create();

    buffer_be(body, columns, 3); // as text
    while (columns-- > 0)
        buffer_be(body, 0, 2);
    postgres_send_built(session, type, body);
}

static void run_quietly(struct postgres *postgres, const char *text)
{
    struct sql_result result = {0};

    sql_run(&postgres->sql, (struct sql_query){.text = text}, &result);
    if (result.error && !postgres->result.error) {
        sql_forget(&postgres->sql, &postgres->result);
        postgres->result = result;
    } else {
        sql_forget(&postgres->sql, &result);
    }
}

const char *postgres_copy_begin(struct decoy_session *session, const char *text)
{
    struct postgres *postgres = session->state;
    struct sql_result *result = &postgres->result;
    struct sql_span parts[SQL_CAPTURES];
    struct sql_tokens tokens;
    bool is_out, has_header;

    sql_tokens_read(&tokens, text, false);
    if (tokens.fault ||
        !sql_match("copy * to|from ? *", (struct sql_span){tokens.first, tokens.end}, parts)) {
        sql_tokens_free(&tokens);
        return NULL;
    }
    is_out = sql_token_is(parts[1].end, "to");
    has_header = read_options(postgres, parts[3]);
    if (sql_token_is(parts[2].first, "stdin stdout"))
        select_rows(postgres, parts[1], is_out);
    else
        sql_fail(&postgres->sql, result,
                 sql_token_is(parts[2].first, "program")
                     ? "copy with a file: pg_execute_server_program"
                 : is_out ? "copy with a file: pg_write_server_files"
                          : "copy with a file: pg_read_server_files");
    if (result->error) {
        postgres->format = FORMAT_ROWS;
    } else {
        result->tag = "COPY";
        send_start(session, is_out ? 'H' : 'G', result->column_count);
    }
    if (!result->error && is_out && has_header)
        postgres_send_copy_line(session, true);
    if (!result->error && !is_out) {
        postgres->copy_query = source_of(parts[0]);
        postgres->copy_target = source_of(parts[1]);
        postgres->copy_input = buffer_create();
        postgres->copy_skips_line = has_header;
        postgres->copy_count = 0;
        postgres->copy_has_begun = !sql_client_in_transaction(&postgres->sql);
        run_quietly(postgres, "BEGIN");
    }
    sql_tokens_free(&tokens);
    return tokens.rest;
}

// Adds one field as a literal, and returns the character that ended it, or NUL if more must come.
static char read_field(const struct postgres *postgres, struct cursor *line,
                       struct evbuffer *values)
{
    static const char letters[] = "nrt", meanings[] = "\n\r\t";
    bool is_csv = postgres->format == FORMAT_COPY_CSV, in_quotes = false, is_null = is_csv;
    struct evbuffer *field = buffer_create();
    char c;

    for (c = (char)cursor_u8(line);
         !line->failed && (in_quotes || (c != '\n' && c != postgres->delimiter));
         c = (char)cursor_u8(line)) {
        if (c == '\r' && !in_quotes)
            continue;
        is_null = false;
        if (is_csv && c == '"' &&
            !(in_quotes && line->left > 0 && *line->at == '"' && cursor_skip(line, 1))) {
            in_quotes = !in_quotes;
            continue;
        }
        if (!is_csv && c == '\\') {
            is_null = (c = (char)cursor_u8(line)) == 'N';
            if (c && strchr(letters, c))
                c = meanings[strchr(letters, c) - letters];
        }
        evbuffer_add(field, (char[]){c, c}, c == '\'' ? 2 : c != '\0');
    }
    if (is_null)
        buffer_text(values, "NULL");
    else
        evbuffer_add_printf(values, "'%.*s'", (int)evbuffer_get_length(field), buffer_bytes(field));
    buffer_destroy(field);
    return c;
}

bool postgres_copy_step(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    const uint8_t *bytes = buffer_bytes(postgres->copy_input);
    struct cursor line = cursor_of(bytes, evbuffer_get_length(postgres->copy_input));
    bool is_last = bytes_start(bytes, line.left, "\\.");
    struct evbuffer *insert = buffer_create();

    evbuffer_add_printf(insert, "INSERT INTO %s VALUES (", postgres->copy_target);
    while (read_field(postgres, &line, insert) != '\n' && !line.failed)
        buffer_text(insert, ",");
    evbuffer_add(insert, ")", 2);
    if (!line.failed && !is_last && !postgres->copy_skips_line) {
        run_quietly(postgres, (const char *)buffer_bytes(insert));
        postgres->copy_count++;
    }
    buffer_destroy(insert);
    if (line.failed)
        return false;
    postgres->copy_skips_line = false;
    evbuffer_drain(postgres->copy_input, (size_t)(line.at - bytes));
    if (postgres->result.error)
        postgres_copy_end(session);
    return true;
}

void postgres_copy_take(struct decoy_session *session, char type, struct cursor *message)
{
    struct postgres *postgres = session->state;
    size_t waiting = evbuffer_get_length(postgres->copy_input);

    if (type == 'H' || type == 'S')
        return;
    if (type == 'd' && waiting <= LIMIT_SQL_VALUE_BYTES) {
        evbuffer_add(postgres->copy_input, message->at, message->left);
        return;
    }
    if (type != 'c') {
        sql_fail(&postgres->sql, &postgres->result,
                 type == 'd' ? sqlite3_errstr(SQLITE_TOOBIG) : "copy failed");
    } else if (waiting > 0) {
        buffer_text(postgres->copy_input, "\n");
        postgres_copy_step(session);
    }
    if (postgres->copy_input)
        postgres_copy_end(session);
}

void postgres_copy_end(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    struct sql_result *result = &postgres->result;

    if (postgres->copy_has_begun)
        run_quietly(postgres, result->error ? "ROLLBACK" : "COMMIT");
    result->count = postgres->copy_count;
    result->faked = result->error ? NULL : "a change to a database";
    sql_log(session, (struct sql_query){.text = postgres->copy_query}, strlen(postgres->copy_query),
            result);
    postgres->format = FORMAT_ROWS;
    postgres->is_sending = !postgres_send_failure(session);
    if (result->error && postgres->script)
        postgres->script_left = NULL;
    postgres->skipping = result->error && !postgres->script;
    free(postgres->copy_query);
    free(postgres->copy_target);
    buffer_destroy(postgres->copy_input);
    postgres->copy_input = NULL;
}
