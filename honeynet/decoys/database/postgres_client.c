// SPDX-License-Identifier: BSD-3-Clause
// Writes PostgreSQL's replies: errors, and a result's rows as text, binary or COPY's lines.
#include "honeynet/decoys/database/postgres_client.h"

#include <stdlib.h>

static const struct {
    uint32_t oid;
    int16_t size;
    bool has_binary;
} types[] = {
    [SQL_TEXT] = {25, -1, true},   [SQL_BOOLEAN] = {16, 1, true},
    [SQL_INTEGER] = {23, 4, true}, [SQL_BIGINT] = {20, 8, true},
    [SQL_REAL] = {701, 8, true},   [SQL_NUMERIC] = {1700, -1, false},
    [SQL_BYTES] = {17, -1, true},  [SQL_TIMESTAMP] = {1114, 8, false},
    [SQL_DATE] = {1082, 4, false},
};

void postgres_send(struct decoy_session *session, char type, const void *bytes, size_t size)
{
    evbuffer_add(session->out, &type, 1);
    buffer_be(session->out, size + 4, 4);
    evbuffer_add(session->out, bytes, size);
}

void postgres_send_built(struct decoy_session *session, char type, struct evbuffer *body)
{
    postgres_send(session, type, buffer_bytes(body), evbuffer_get_length(body));
    buffer_destroy(body);
}

void postgres_send_error(struct decoy_session *session, const char *level, const char *state,
                         const char *text)
{
    struct evbuffer *body = buffer_create();

    evbuffer_add_printf(body, "S%s%cV%s%cC%s%cM%s%c%c", level, 0, level, 0, state, 0, text, 0, 0);
    postgres_send_built(session, 'E', body);
}

void postgres_send_ready(struct decoy_session *session)
{
    const struct sql_client *sql = &((struct postgres *)session->state)->sql;

    postgres_send(session, 'Z',
                  sql->is_aborted                  ? "E"
                  : sql_client_in_transaction(sql) ? "T"
                                                   : "I",
                  1);
}

bool postgres_send_failure(struct decoy_session *session)
{
    const struct sql_result *result = &((struct postgres *)session->state)->result;

    if (result->error)
        postgres_send_error(session, "ERROR", result->error->state, result->message);
    return result->error;
}

// One format stands for all columns.
static bool is_binary(const struct postgres *postgres, size_t column)
{
    const json_t *formats = json_object_get(postgres->portal, "formats");

    return json_integer_value(json_array_get(formats, json_array_size(formats) == 1 ? 0 : column));
}

void postgres_send_columns(struct decoy_session *session, bool may_be_binary)
{
    struct postgres *postgres = session->state;
    struct evbuffer *body = buffer_create();

    buffer_be(body, postgres->result.column_count, 2);
    for (size_t i = 0; i < postgres->result.column_count; i++) {
        struct sql_column *column = &postgres->result.columns[i];

        if ((may_be_binary || is_binary(postgres, i)) && !types[column->type].has_binary)
            column->type = SQL_TEXT;
        evbuffer_add(body, column->name, strlen(column->name) + 1);
        buffer_be(body, 0, 6); // of no table
        buffer_be(body, types[column->type].oid, 4);
        buffer_be(body, (uint16_t)types[column->type].size, 2);
        buffer_be(body, UINT32_MAX, 4); // with no modifier
        buffer_be(body, is_binary(postgres, i), 2);
    }
    postgres_send_built(session, 'T', body);
}

static void add_value(struct evbuffer *out, enum sql_type type, const char *cell, size_t size,
                      bool binary)
{
    union {
        double real;
        uint64_t bits;
    } number = {strtod(cell, NULL)};

    if (type == SQL_BOOLEAN && !binary) {
        buffer_text(out, *cell == '0' ? "f" : "t");
    } else if (type == SQL_BYTES && !binary) {
        buffer_text(out, "\\x");
        for (size_t i = 0; i < size; i++)
            evbuffer_add_printf(out, "%02x", (uint8_t)cell[i]);
    } else if (binary && types[type].has_binary && types[type].size > 0) {
        buffer_be(out, type == SQL_REAL ? number.bits : (uint64_t)strtoll(cell, NULL, 10),
                  (size_t)types[type].size);
    } else {
        evbuffer_add(out, cell, size);
    }
}

// The next cell as the client gets it, to destroy; or NULL.
static struct evbuffer *next_value(struct postgres *postgres, size_t column)
{
    size_t size;
    const char *cell = sql_result_cell(&postgres->result, &size);
    struct evbuffer *value = cell ? buffer_create() : NULL;

    if (cell)
        add_value(value, postgres->result.columns[column].type, cell, size,
                  is_binary(postgres, column));
    return value;
}

static void send_row(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    struct evbuffer *body = buffer_create();

    buffer_be(body, postgres->result.column_count, 2);
    for (size_t i = 0; i < postgres->result.column_count; i++) {
        struct evbuffer *value = next_value(postgres, i);

        if (value)
            buffer_string(body, buffer_bytes(value), evbuffer_get_length(value));
        else
            buffer_be(body, UINT32_MAX, 4);
        buffer_destroy(value);
    }
    postgres_send_built(session, 'D', body);
}

static void add_field(struct evbuffer *line, const struct postgres *postgres, const char *text)
{
    static const char specials[] = "\\\n\r\t", letters[] = "\\nrt";
    bool is_csv = postgres->format == FORMAT_COPY_CSV;
    bool is_quoted =
        is_csv && (!*text || strpbrk(text, "\"\r\n") || strchr(text, postgres->delimiter));

    evbuffer_add(line, "\"", is_quoted);
    for (; *text; text++) {
        const char *special = is_csv ? NULL : strchr(specials, *text);

        if (is_csv ? *text == '"' : special || *text == postgres->delimiter)
            buffer_text(line, is_csv ? "\"" : "\\");
        evbuffer_add(line, special ? &letters[special - specials] : text, 1);
    }
    evbuffer_add(line, "\"", is_quoted);
}

void postgres_send_copy_line(struct decoy_session *session, bool is_header)
{
    struct postgres *postgres = session->state;
    struct evbuffer *line = buffer_create();

    for (size_t i = 0; i < postgres->result.column_count; i++) {
        struct evbuffer *value = is_header ? NULL : next_value(postgres, i);

        evbuffer_add(line, &postgres->delimiter, i > 0);
        if (is_header)
            add_field(line, postgres, postgres->result.columns[i].name);
        else if (value && evbuffer_add(value, "", 1) == 0)
            add_field(line, postgres, (const char *)buffer_bytes(value));
        else if (postgres->format == FORMAT_COPY_TEXT)
            buffer_text(line, "\\N");
        buffer_destroy(value);
    }
    buffer_text(line, "\n");
    postgres_send_built(session, 'd', line);
}

static void send_tag(struct decoy_session *session, const struct sql_result *result)
{
    char *tag =
        text_among(result->tag, "SELECT INSERT UPDATE DELETE FETCH COPY")
            ? must_format("%s %s%llu", result->tag, text_is(result->tag, "INSERT") ? "0 " : "",
                          (unsigned long long)result->count)
            : must_strdup(result->tag);

    postgres_send(session, 'C', tag, strlen(tag) + 1);
    free(tag);
}

void postgres_send_next(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    struct sql_result *result = &postgres->result;

    postgres->is_sending = result->unread.left > 0 && postgres->rows_left-- > 0;
    if (postgres->is_sending && postgres->format == FORMAT_ROWS) {
        send_row(session);
    } else if (postgres->is_sending) {
        postgres_send_copy_line(session, false);
    } else if (result->unread.left > 0) {
        postgres_send(session, 's', "", 0);
    } else {
        if (postgres->format != FORMAT_ROWS)
            postgres_send(session, 'c', "", 0);
        if (result->tag)
            send_tag(session, result);
        else
            postgres_send(session, 'I', "", 0);
        postgres->format = FORMAT_ROWS;
        sql_forget(&postgres->sql, result);
    }
}
