// SPDX-License-Identifier: BSD-3-Clause
// Runs a sandbox's PostgreSQL queries. Parameters become literals, so SQLite binds nothing.
#include "honeynet/decoys/database/postgres_query.h"

#include <stdlib.h>

#include "honeynet/decoys/database/postgres_copy.h"

enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_FLOAT8 = 701,
    OID_DATE = 1082,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    YEAR_2000 = 946684800,
    PARAMETERS_MAX = 1000,
    // What a prepared statement is charged for itself, and for each of its parameters and columns.
    ITEM_COST = 64,
    STATEMENT_COST = 256 * ITEM_COST,
};

// Runs and records the first statement, and returns the rest. A failure leaves that unrun, so it
// goes into the same record.
static const char *run(struct decoy_session *session, struct sql_query query)
{
    struct postgres *postgres = session->state;
    const char *rest = postgres_copy_begin(session, query.text);

    if (!rest)
        rest = sql_run(&postgres->sql, query, &postgres->result);
    if (!postgres->copy_input)
        sql_log(session, query,
                postgres->result.error ? strlen(query.text) : (size_t)(rest - query.text),
                &postgres->result);
    return rest;
}

void postgres_script_step(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    const char *rest;

    if (!postgres->script_left) {
        free(postgres->script);
        postgres->script = NULL;
        postgres_send_ready(session);
        return;
    }
    rest = run(session, (struct sql_query){.text = postgres->script_left});
    postgres->script_left = *rest && !postgres->result.error ? rest : NULL;
    postgres->rows_left = UINT64_MAX;
    postgres->is_sending = !postgres_send_failure(session) && !postgres->copy_input;
    if (postgres->result.column_count > 0 && postgres->format == FORMAT_ROWS)
        postgres_send_columns(session, false);
}

void postgres_close_portal(struct postgres *postgres)
{
    json_decref(postgres->portal);
    postgres->portal = NULL;
    postgres->portal_has_run = false;
    sql_forget(&postgres->sql, &postgres->result);
}

static void refuse(struct decoy_session *session, const char *text, const char *message)
{
    struct postgres *postgres = session->state;

    sql_fail(&postgres->sql, &postgres->result, message);
    sql_log(session, (struct sql_query){.text = text}, strlen(text), &postgres->result);
    postgres->skipping = postgres_send_failure(session);
}

static void close_statement(struct decoy_session *session, const char *name)
{
    struct postgres *postgres = session->state;
    size_t cost = number_of(json_object_get(postgres->statements, name), "cost");

    decoy_sandbox_release(session->flow->sandbox, cost);
    postgres->reserved -= cost;
    json_object_del(postgres->statements, name);
}

// A client that names no type is told one. A number is likeliest after LIMIT or an id, or by a
// cast.
static void guess_types(json_t *types, const char *text)
{
    struct sql_tokens tokens;

    sql_tokens_read(&tokens, text, false);
    for (const struct sql_token *at = tokens.first; at < tokens.end; at++) {
        size_t index = at->kind == TOKEN_PARAMETER ? strtoul(at->text + 1, NULL, 10) - 1 : SIZE_MAX;

        if (index < PARAMETERS_MAX && at - tokens.first >= 2 &&
            !json_integer_value(json_array_get(types, index)) &&
            (sql_token_is(at - 1, "limit offset") || text_is(at[-2].text, "id") ||
             text_ends(at[-2].text, "_id") ||
             (sql_token_is(at + 1, "::") && sql_token_is(at + 2, "int integer bigint"))))
            json_array_set_new(types, index, json_integer(OID_INT8));
    }
    sql_tokens_free(&tokens);
}

static size_t count_parameters(const char *text)
{
    struct sql_tokens tokens;
    size_t count = 0;

    sql_tokens_read(&tokens, text, false);
    for (const struct sql_token *at = tokens.first; at < tokens.end; at++)
        if (at->kind == TOKEN_PARAMETER && strtoul(at->text + 1, NULL, 10) > count)
            count = strtoul(at->text + 1, NULL, 10);
    sql_tokens_free(&tokens);
    return size_min(count, PARAMETERS_MAX);
}

static void take_parse(struct decoy_session *session, struct cursor *message)
{
    struct postgres *postgres = session->state;
    const char *name = cursor_string(message), *text = cursor_string(message);
    size_t count = count_parameters(text);
    size_t cost = strlen(name) + strlen(text) + count * ITEM_COST + STATEMENT_COST;
    json_t *types;

    close_statement(session, name);
    if (!decoy_sandbox_reserve(session->flow->sandbox, cost)) {
        refuse(session, text, sqlite3_errstr(SQLITE_NOMEM));
        return;
    }
    postgres->reserved += cost;
    types = json_array();
    cursor_be16(message);
    while (count-- > 0)
        json_array_append_new(types, json_integer(cursor_be32(message)));
    json_object_set_new_nocheck(postgres->statements, name,
                                json_pack("{so so sI}", "text", json_string_nocheck(text), "types",
                                          types, "cost", (json_int_t)cost));
    postgres_send(session, '1', "", 0);
}

static char *binary_literal(json_int_t oid, struct cursor value)
{
    uint64_t bits = value.left > 0 && *value.at >= 0x80 ? UINT64_MAX : 0;
    char date[DATE_SIZE];
    double real;

    while (value.left > 0)
        bits = bits << 8 | cursor_u8(&value);
    memcpy(&real, &bits, sizeof(real));
    if (oid == OID_FLOAT8)
        return must_format("%.17g", real);
    if (oid == OID_DATE)
        return must_format("'%s'",
                           date_format(YEAR_2000 + (time_t)(int16_t)bits * 86400, "%F", date));
    if (oid >= OID_TIMESTAMP)
        return must_format("'%s'", date_format(YEAR_2000 + (int64_t)bits / 1000000, "%F %T", date));
    return must_format("%lld", (long long)bits);
}

static json_t *literal_of(json_int_t oid, bool is_binary, struct cursor value)
{
    bool is_number = oid == OID_BOOL || oid == OID_INT2 || oid == OID_INT4 || oid == OID_INT8 ||
                     oid == OID_FLOAT8;
    char *text = must_alloc(2 * value.left + 4), *out = text;
    json_t *literal;

    if (is_binary &&
        (is_number || oid == OID_DATE || oid == OID_TIMESTAMP || oid == OID_TIMESTAMPTZ)) {
        free(text);
        text = binary_literal(oid, value);
    } else if (oid == OID_BOOL) {
        *text = strchr("tT1", cursor_u8(&value)) ? '1' : '0';
    } else if (is_binary && oid == OID_BYTEA) {
        hex_encode(stpcpy(text, "x'"), value.at, value.left);
        *strchr(text, '\0') = '\'';
    } else {
        for (*out++ = '\''; value.left > 0; out += *out != '\0')
            if ((*out = (char)cursor_u8(&value)) == '\'')
                *++out = '\'';
        *out = '\'';
    }
    // A number needs no quotes.
    if (is_number && *text == '\'' && strspn(text + 1, "0123456789.-") == strlen(text) - 2)
        literal = json_stringn_nocheck(text + 1, strlen(text) - 2);
    else
        literal = json_string_nocheck(text);
    free(text);
    return literal;
}

static json_t *read_formats(struct cursor *message)
{
    json_t *formats = json_array();

    for (size_t left = size_min(cursor_be16(message), PARAMETERS_MAX); left > 0 && !message->failed;
         left--)
        json_array_append_new(formats, json_integer(cursor_be16(message)));
    return formats;
}

static json_t *find_statement(struct decoy_session *session, const char *name)
{
    json_t *statement = json_object_get(((struct postgres *)session->state)->statements, name);
    char *message = must_format("no such statement: %s", name);

    if (!statement)
        refuse(session, name, message);
    free(message);
    return statement;
}

static void take_bind(struct decoy_session *session, struct cursor *message)
{
    struct postgres *postgres = session->state;
    json_t *statement, *formats, *values;

    postgres_close_portal(postgres);
    cursor_string(message); // the portal's name
    if (!(statement = find_statement(session, cursor_string(message))))
        return;
    formats = read_formats(message);
    values = json_array();
    for (size_t i = 0, count = size_min(cursor_be16(message), PARAMETERS_MAX);
         i < count && !message->failed; i++) {
        uint32_t size = cursor_be32(message);
        json_int_t oid = json_integer_value(json_array_get(json_object_get(statement, "types"), i));
        bool is_binary =
            json_integer_value(json_array_get(formats, json_array_size(formats) == 1 ? 0 : i));

        json_array_append_new(
            values, size == UINT32_MAX ? json_string("NULL")
                                       : literal_of(oid, is_binary, cursor_child(message, size)));
    }
    json_decref(formats);
    postgres->portal = json_copy(statement);
    json_object_set_new(postgres->portal, "values", values);
    json_object_set_new(postgres->portal, "formats", read_formats(message));
    postgres_send(session, '2', "", 0);
}

// Describing a portal runs it, since only the values show the types of SQLite's columns.
static bool run_portal(struct decoy_session *session)
{
    struct postgres *postgres = session->state;
    const json_t *promised = json_object_get(postgres->portal, "columns");

    if (!postgres->portal) {
        refuse(session, "", "no such statement: ");
    } else if (!postgres->portal_has_run) {
        postgres->portal_has_run = true;
        run(session, (struct sql_query){.text = text_of(postgres->portal, "text"),
                                        .parameters = json_object_get(postgres->portal, "values")});
        for (size_t i = 0; i < size_min(json_array_size(promised), postgres->result.column_count);
             i++)
            postgres->result.columns[i].type =
                (enum sql_type)json_integer_value(json_array_get(promised, i));
        postgres->skipping = postgres_send_failure(session);
    }
    return !postgres->skipping;
}

static void send_description(struct decoy_session *session, bool may_be_binary)
{
    if (((struct postgres *)session->state)->result.column_count > 0)
        postgres_send_columns(session, may_be_binary);
    else
        postgres_send(session, 'n', "", 0);
}

static void describe_statement(struct decoy_session *session, json_t *statement)
{
    struct postgres *postgres = session->state;
    struct sql_query query = {.text = text_of(statement, "text"), .only_describe = true};
    json_t *types = json_object_get(statement, "types"), *type, *columns;
    struct evbuffer *body;
    size_t index;

    postgres_close_portal(postgres);
    sql_run(&postgres->sql, query, &postgres->result);
    if ((postgres->skipping = postgres_send_failure(session))) {
        sql_log(session, query, strlen(query.text), &postgres->result);
        return;
    }
    guess_types(types, query.text);
    body = buffer_create();
    buffer_be(body, json_array_size(types), 2);
    json_array_foreach (types, index, type)
        buffer_be(body, json_integer_value(type) ? (uint64_t)json_integer_value(type) : OID_TEXT,
                  4);
    postgres_send_built(session, 't', body);
    send_description(session, true);
    json_object_set_new(statement, "columns", columns = json_array());
    for (size_t i = 0; i < postgres->result.column_count; i++)
        json_array_append_new(columns, json_integer(postgres->result.columns[i].type));
}

static bool is_copy(const json_t *portal)
{
    const char *text = text_of(portal, "text");

    return text && bytes_start(text + strspn(text, " \t\r\n"),
                               strlen(text + strspn(text, " \t\r\n")), "copy");
}

void postgres_take_extended(struct decoy_session *session, char type, struct cursor *message)
{
    struct postgres *postgres = session->state;
    bool is_statement = (type == 'D' || type == 'C') && cursor_u8(message) == 'S';
    json_t *statement;

    if (type == 'P') {
        take_parse(session, message);
    } else if (type == 'B') {
        take_bind(session, message);
    } else if (type == 'C') {
        if (is_statement)
            close_statement(session, cursor_string(message));
        postgres_send(session, '3', "", 0);
    } else if (is_statement) {
        if ((statement = find_statement(session, cursor_string(message))))
            describe_statement(session, statement);
    } else if (type == 'D') {
        if (is_copy(postgres->portal) || run_portal(session))
            send_description(session, false);
    } else if (run_portal(session)) {
        cursor_string(message); // the portal's name
        postgres->rows_left = cursor_be32(message);
        postgres->rows_left -= postgres->rows_left == 0;
        postgres->is_sending = !postgres->copy_input;
    }
}
