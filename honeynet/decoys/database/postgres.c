// SPDX-License-Identifier: BSD-3-Clause
// A PostgreSQL server (protocol 3.0) that asks for a password in the clear and takes any.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/decoys/database/sql.h"
#include "honeynet/decoys/table.h"

enum {
    VERSION_3 = 0x30000,
    TLS_REQUEST = 80877103,
    GSS_REQUEST = 80877104,
    AUTH_OK = 0,
    AUTH_CLEARTEXT = 3,
    TEXT_OID = 25,
};

struct postgres {
    struct sql_session sql;
    bool started, logged_in;
    bool skipping;   // after an error in an extended query, until Sync
    char *statement; // the last that was parsed
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    struct cursor first = cursor_of(bytes, size);
    uint32_t length = cursor_be32(&first), code = cursor_be32(&first);

    return length < 10000 &&
           (code >> 16 == VERSION_3 >> 16 || code == TLS_REQUEST || code == GSS_REQUEST);
}

static void send_message(struct decoy_session *session, char type, const void *bytes, size_t size)
{
    evbuffer_add(session->out, &type, 1);
    buffer_be(session->out, size + 4, 4);
    evbuffer_add(session->out, bytes, size);
}

// Takes `body`.
static void send_built(struct decoy_session *session, char type, struct evbuffer *body)
{
    send_message(session, type, buffer_bytes(body), evbuffer_get_length(body));
    buffer_destroy(body);
}

static void send_error(struct decoy_session *session, const char *level, const char *code,
                       const char *text)
{
    struct evbuffer *body = buffer_create();

    evbuffer_add_printf(body, "S%s%cV%s%cC%s%cM%s%c%c", level, 0, level, 0, code, 0, text, 0, 0);
    send_built(session, 'E', body);
}

static void refuse(struct decoy_session *session, const char *text)
{
    send_error(session, "FATAL", "08P01", text);
    decoy_session_fail(session, text);
}

static void start(struct decoy_session *session, struct cursor *message)
{
    struct postgres *postgres = session->state;
    struct sql_session *sql = &postgres->sql;
    uint32_t code = cursor_be32(message);

    if (code == TLS_REQUEST || code == GSS_REQUEST) {
        session->start_tls = code == TLS_REQUEST && !session->flow->is_tls;
        buffer_text(session->out, session->start_tls ? "S" : "N");
        return;
    }
    if (code >> 16 != VERSION_3 >> 16) {
        char *text = must_format("unsupported frontend protocol %u.%u: server supports 3.0 to 3.0",
                                 code >> 16, code & 0xffff);

        send_error(session, "FATAL", "0A000", text);
        decoy_session_fail(session, text);
        free(text);
        return;
    }
    for (const char *key; *(key = cursor_string(message));) {
        const char *value = cursor_string(message);

        if (text_is(key, "user"))
            text_copy(sql->user, sizeof(sql->user), value);
        if (text_is(key, "database"))
            text_copy(sql->database, sizeof(sql->database), value);
    }
    postgres->started = true;
    send_message(session, 'R', (uint8_t[]){0, 0, 0, AUTH_CLEARTEXT}, 4);
}

static void log_in(struct decoy_session *session, const char *password)
{
    static const char *const settings[][2] = {
        {"server_version", SQL_POSTGRES_VERSION},
        {"server_encoding", "UTF8"},
        {"client_encoding", "UTF8"},
        {"DateStyle", "ISO, MDY"},
        {"TimeZone", "Etc/UTC"},
        {"integer_datetimes", "on"},
        {"standard_conforming_strings", "on"},
    };
    struct postgres *postgres = session->state;
    uint8_t key[8] = {0};

    send_message(session, 'R', (uint8_t[]){0, 0, 0, AUTH_OK}, 4);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        char *value = decoy_flow_expand(session->flow, settings[i][1]);
        struct evbuffer *body = buffer_create();

        evbuffer_add_printf(body, "%s%c%s%c", settings[i][0], 0, value, 0);
        send_built(session, 'S', body);
        free(value);
    }
    random_bytes(key + 2, sizeof(key) - 2); // a process id, and a secret
    send_message(session, 'K', key, sizeof(key));
    send_message(session, 'Z', "I", 1);
    postgres->logged_in = true;
    decoy_session_log_login(session, postgres->sql.user, password);
}

static void send_columns(struct decoy_session *session, const struct sql_result *result)
{
    struct evbuffer *body = buffer_create();

    buffer_be(body, result->column_count, 2);
    for (size_t i = 0; i < result->column_count; i++) {
        evbuffer_add(body, result->columns[i], strlen(result->columns[i]) + 1);
        buffer_be(body, 0, 6); // of no table
        buffer_be(body, TEXT_OID, 4);
        buffer_be(body, UINT64_MAX, 6); // of no fixed size, with no modifier
        buffer_be(body, 0, 2);          // as text
    }
    send_built(session, 'T', body);
}

static void send_rows(struct decoy_session *session, const struct sql_result *result)
{
    const char *word = result->word;
    char *tag = result->outcome == SQL_ROWS_FOUND
                    ? must_format("SELECT %zu", result->row_count)
                    : must_format("%s%s", word,
                                  text_is(word, "INSERT")             ? " 0 1"
                                  : text_among(word, "UPDATE DELETE") ? " 1"
                                                                      : "");

    for (size_t row = 0; row < result->row_count; row++) {
        struct evbuffer *body = buffer_create();

        buffer_be(body, result->column_count, 2);
        for (size_t i = 0; i < result->column_count; i++) {
            buffer_be(body, strlen(result->rows[row][i]), 4);
            buffer_text(body, result->rows[row][i]);
        }
        send_built(session, 'D', body);
    }
    send_message(session, 'C', tag, strlen(tag) + 1);
    free(tag);
}

// False if it failed.
static bool execute(struct decoy_session *session, const char *text, bool with_columns)
{
    static const char *const errors[][3] = {
        [SQL_BAD_SYNTAX] = {"42601", "syntax error at or near \"", "\""},
        [SQL_NO_TABLE] = {"42P01", "relation \"", "\" does not exist"},
        [SQL_NO_COLUMN] = {"42703", "column \"", "\" does not exist"},
        [SQL_NO_FUNCTION] = {"42883", "function ", "() does not exist"},
    };
    struct sql_result result;
    char *error = NULL;

    sql_run(session->flow, &((struct postgres *)session->state)->sql, text, &result);
    if (result.outcome >= SQL_BAD_SYNTAX) {
        const char *const *words = errors[result.outcome];

        error = must_format("%s%s%s", words[1], result.word, words[2]);
        send_error(session, "ERROR", words[0], error);
    } else if (result.outcome == SQL_EMPTY) {
        send_message(session, 'I', "", 0);
    } else {
        if (with_columns && result.outcome == SQL_ROWS_FOUND)
            send_columns(session, &result);
        send_rows(session, &result);
    }
    sql_log(session, text, &result, error);
    free(error);
    return result.outcome < SQL_BAD_SYNTAX;
}

static void take_extended(struct decoy_session *session, char type, struct cursor *message)
{
    struct postgres *postgres = session->state;
    const char *statement = postgres->statement ? postgres->statement : "";
    struct sql_result result;

    if (type == 'P') {
        cursor_string(message); // its name
        free(postgres->statement);
        postgres->statement = must_strdup(cursor_string(message));
        send_message(session, '1', "", 0);
    } else if (type == 'B' || type == 'C') {
        send_message(session, type == 'B' ? '2' : '3', "", 0);
    } else if (type == 'D') {
        if (cursor_u8(message) == 'S')
            send_message(session, 't', "\0", 2); // no parameters
        sql_run(session->flow, &postgres->sql, statement, &result);
        if (result.outcome == SQL_ROWS_FOUND)
            send_columns(session, &result);
        else
            send_message(session, 'n', "", 0);
    } else if (type == 'E') {
        postgres->skipping = !execute(session, statement, false);
    } else if (type != 'H') {
        refuse(session, "invalid frontend message type");
    }
}

static void take_message(struct decoy_session *session, char type, struct cursor *message)
{
    struct postgres *postgres = session->state;

    if (type == 'X') {
        session->done = true;
    } else if (!postgres->logged_in) {
        if (type == 'p')
            log_in(session, cursor_string(message));
        else
            refuse(session, "expected password response");
    } else if (type == 'Q' || type == 'S') {
        if (type == 'Q')
            execute(session, cursor_string(message), true);
        postgres->skipping = false;
        send_message(session, 'Z', "I", 1);
    } else if (!postgres->skipping) {
        take_extended(session, type, message);
    }
}

static bool step(struct decoy_session *session)
{
    bool started = ((struct postgres *)session->state)->started;
    struct cursor input = cursor_of(buffer_bytes(session->in), evbuffer_get_length(session->in)),
                  message;
    char type = (char)(started ? cursor_u8(&input) : 0);
    uint32_t length = cursor_be32(&input);

    if (!input.failed && (length < 4 || length > LIMIT_DECOY_MESSAGE_BYTES)) {
        refuse(session, "invalid message length");
        return false;
    }
    message = cursor_child(&input, length - 4);
    if (input.failed)
        return false;
    if (started)
        take_message(session, type, &message);
    else
        start(session, &message);
    evbuffer_drain(session->in, started + length);
    return true;
}

static void finish(struct decoy_session *session)
{
    struct postgres *postgres = session->state;

    if (postgres->started && !postgres->logged_in)
        decoy_session_log(session, (struct decoy_event){.action = "login",
                                                        .user = postgres->sql.user,
                                                        .detail = "the client gave no password"});
    free(postgres->statement);
}

const struct stream_decoy postgres_decoy = {.name = "postgres",
                                            .ports = {5432},
                                            .state_size = sizeof(struct postgres),
                                            .recognise = recognise,
                                            .step = step,
                                            .finish = finish};
