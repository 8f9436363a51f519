// SPDX-License-Identifier: BSD-3-Clause
// Runs a sandbox's MySQL commands, and writes their results in the text protocol.
#include "honeynet/decoys/database/mysql_query.h"

#include <stdlib.h>

enum {
    COM_QUIT = 1,
    COM_INIT_DB = 2,
    COM_QUERY = 3,
    COM_FIELD_LIST = 4,
    COM_STATISTICS = 9,
    COM_PING = 14,
    COM_STMT_PREPARE = 22,
    COM_STMT_SEND_LONG_DATA = 24,
    COM_STMT_CLOSE = 25,
    COM_RESET_CONNECTION = 31,

    IN_TRANSACTION = 1,
    MORE_RESULTS = 8,
    BINARY_CHARSET = 63,
    NULL_VALUE = 0xfb,
};

void mysql_send(struct decoy_session *session, struct evbuffer *body)
{
    buffer_le(session->out, evbuffer_get_length(body), 3);
    buffer_le(session->out, ((struct mysql *)session->state)->sequence++, 1);
    evbuffer_add(session->out, buffer_bytes(body), evbuffer_get_length(body));
    buffer_destroy(body);
}

static void add_number(struct evbuffer *body, uint64_t number)
{
    if (number >= NULL_VALUE)
        buffer_le(body, number >> 16 ? 0xfe : 0xfc, 1);
    buffer_le(body, number, number < NULL_VALUE ? 1 : number >> 16 ? 8 : 2);
}

static void add_text(struct evbuffer *body, const char *text, size_t size)
{
    add_number(body, size);
    evbuffer_add(body, text, size);
}

static unsigned status_of(const struct mysql *mysql)
{
    return (sql_client_in_transaction(&mysql->sql) ? IN_TRANSACTION : 0) |
           (sql_client_autocommits(&mysql->sql) ? MYSQL_AUTOCOMMIT : 0) |
           (mysql->script && *mysql->script_left ? MORE_RESULTS : 0);
}

void mysql_send_outcome(struct decoy_session *session)
{
    struct mysql *mysql = session->state;
    struct sql_result *result = &mysql->result;
    struct evbuffer *body = buffer_create();

    if (result->error) {
        buffer_le(body, result->error->code << 8 | 0xff, 3);
        evbuffer_add_printf(body, "#%s%s", result->error->state, result->message);
    } else {
        add_number(body, 0);
        add_number(body, result->count);
        add_number(body, (uint64_t)result->last_id);
        buffer_le(body, status_of(mysql), 4); // and no warnings
    }
    mysql_send(session, body);
    sql_forget(&mysql->sql, result);
}

static void send_end(struct decoy_session *session)
{
    struct evbuffer *body = buffer_create();

    buffer_le(body, 0xfe, 3); // and no warnings
    buffer_le(body, status_of(session->state), 2);
    mysql_send(session, body);
}

static void send_columns(struct decoy_session *session, const struct sql_result *result)
{
    static const uint8_t types[] = {
        [SQL_TEXT] = 0xfd,  [SQL_BOOLEAN] = 1,   [SQL_INTEGER] = 3,
        [SQL_BIGINT] = 8,   [SQL_REAL] = 5,      [SQL_NUMERIC] = 0xf6,
        [SQL_BYTES] = 0xfc, [SQL_TIMESTAMP] = 7, [SQL_DATE] = 10,
    };
    struct evbuffer *body = buffer_create();

    add_number(body, result->column_count);
    mysql_send(session, body);
    for (const struct sql_column *column = result->columns;
         column < result->columns + result->column_count; column++) {
        body = buffer_create();
        add_text(body, "def", 3);
        buffer_le(body, 0, 3); // of no schema or table
        add_text(body, column->name, strlen(column->name));
        add_text(body, column->name, strlen(column->name));
        add_number(body, 12); // the size of the rest
        buffer_le(body, column->type == SQL_TEXT ? MYSQL_UTF8MB4 : BINARY_CHARSET, 2);
        buffer_le(body, 1024, 4);
        buffer_le(body, types[column->type], 3); // with no flags
        buffer_le(body, (uint64_t)column->scale, 3);
        mysql_send(session, body);
    }
    send_end(session);
}

static void send_row(struct decoy_session *session, struct sql_result *result)
{
    struct evbuffer *body = buffer_create();

    for (size_t i = 0, size; i < result->column_count; i++) {
        const char *cell = sql_result_cell(result, &size);

        if (cell)
            add_text(body, cell, size);
        else
            buffer_le(body, NULL_VALUE, 1);
    }
    mysql_send(session, body);
}

// A failure leaves the rest of the script unrun, so that goes into the same record.
static void run_next(struct decoy_session *session)
{
    struct mysql *mysql = session->state;
    struct sql_query query = {.text = mysql->script_left, .stands_alone = !mysql->sends_scripts};
    const char *rest = sql_run(&mysql->sql, query, &mysql->result);

    mysql->script_left = mysql->result.error ? strchr(rest, '\0') : rest;
    sql_log(session, query, (size_t)(mysql->script_left - query.text), &mysql->result);
    mysql->is_sending = mysql->result.column_count > 0;
    if (mysql->is_sending)
        send_columns(session, &mysql->result);
    else
        mysql_send_outcome(session);
}

void mysql_script_step(struct decoy_session *session)
{
    struct mysql *mysql = session->state;

    if (!mysql->is_sending) {
        run_next(session);
    } else if ((mysql->is_sending = mysql->result.unread.left > 0)) {
        send_row(session, &mysql->result);
    } else {
        send_end(session);
        sql_forget(&mysql->sql, &mysql->result);
    }
    if (!mysql->is_sending && !*mysql->script_left) {
        free(mysql->script);
        mysql->script = NULL;
    }
}

void mysql_take_command(struct decoy_session *session, struct cursor *packet)
{
    struct mysql *mysql = session->state;
    uint8_t command = cursor_u8(packet);
    char *text = must_alloc(packet->left + 1);
    struct evbuffer *body;

    // A NUL would hide the rest of the query from the record.
    for (char *at = text; packet->left > 0; at++)
        if (!(*at = (char)cursor_u8(packet)))
            *at = '?';
    switch (command) {
    case COM_QUERY:
    case COM_INIT_DB:
        mysql->script_left = mysql->script =
            must_format(command == COM_QUERY ? "%s" : "USE `%s`", text);
        break;
    case COM_QUIT:
        session->done = true;
        break;
    case COM_PING:
    case COM_RESET_CONNECTION:
        mysql_send_outcome(session);
        break;
    case COM_FIELD_LIST:
        send_end(session);
        break;
    case COM_STATISTICS:
        decoy_flow_print(
            session->flow, body = buffer_create(),
            "Uptime: ${uptime_days}4817  Threads: 3  Questions: 48213  Slow queries: 0");
        mysql_send(session, body);
        break;
    case COM_STMT_SEND_LONG_DATA:
    case COM_STMT_CLOSE: // these have no reply
        break;
    default:
        sql_fail(&mysql->sql, &mysql->result,
                 command == COM_STMT_PREPARE ? "prepared" : "unknown command");
        sql_log(session, (struct sql_query){.text = text}, strlen(text), &mysql->result);
        mysql_send_outcome(session);
    }
    free(text);
}
