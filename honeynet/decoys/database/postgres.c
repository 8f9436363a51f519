// SPDX-License-Identifier: BSD-3-Clause
// A PostgreSQL server (protocol 3.0) that asks for a password in the clear and takes any.
#include <stdlib.h>

#include "base/text.h"
#include "honeynet/decoys/database/postgres_copy.h"
#include "honeynet/decoys/database/postgres_query.h"
#include "honeynet/decoys/table.h"

enum {
    VERSION_3 = 0x30000,
    CANCEL_REQUEST = 80877102,
    TLS_REQUEST = 80877103,
    GSS_REQUEST = 80877104,
    AUTH_OK = 0,
    AUTH_CLEARTEXT = 3,
    REPORTED_SETTINGS = 9, // the first of the dialect's
};

static bool recognise(const uint8_t *bytes, size_t size)
{
    struct cursor first = cursor_of(bytes, size);
    uint32_t length = cursor_be32(&first), code = cursor_be32(&first);

    return length < 10000 &&
           (code >> 16 == VERSION_3 >> 16 || (code >= CANCEL_REQUEST && code <= GSS_REQUEST));
}

static void refuse(struct decoy_session *session, const char *text)
{
    postgres_send_error(session, "FATAL", "08P01", text);
    decoy_session_fail(session, text);
}

static void start(struct decoy_session *session, struct cursor *message)
{
    struct postgres *postgres = session->state;
    struct sql_client *sql = &postgres->sql;
    uint32_t code = cursor_be32(message);

    if (code == TLS_REQUEST || code == GSS_REQUEST) {
        session->start_tls = code == TLS_REQUEST && !session->flow->is_tls;
        buffer_text(session->out, session->start_tls ? "S" : "N");
        return;
    }
    // No query runs for long enough to be cancelled.
    if ((session->done = code == CANCEL_REQUEST))
        return;
    if (code >> 16 != VERSION_3 >> 16) {
        char *text = must_format("unsupported frontend protocol %u.%u: server supports 3.0 to 3.0",
                                 code >> 16, code & 0xffff);

        postgres_send_error(session, "FATAL", "0A000", text);
        decoy_session_fail(session, text);
        free(text);
        return;
    }
    sql_client_begin(sql, session->flow, &postgres_dialect);
    for (const char *key; *(key = cursor_string(message));) {
        const char *value = cursor_string(message);

        if (text_is(key, "user"))
            text_copy(sql->user, sizeof(sql->user), value);
        if (text_is(key, "database"))
            text_copy(sql->database, sizeof(sql->database), value);
    }
    if (!*sql->database)
        text_copy(sql->database, sizeof(sql->database), sql->user);
    postgres->statements = json_object();
    postgres->started = true;
    // Tells a client of a later protocol that this is 3.0, with no options.
    if (code != VERSION_3)
        postgres_send(session, 'v', (uint8_t[8]){0, 3}, 8);
    postgres_send(session, 'R', (uint8_t[]){0, 0, 0, AUTH_CLEARTEXT}, 4);
}

static void log_in(struct decoy_session *session, const char *password)
{
    struct postgres *postgres = session->state;
    uint8_t key[8] = {0};

    postgres_send(session, 'R', (uint8_t[]){0, 0, 0, AUTH_OK}, 4);
    postgres->logged_in = true;
    decoy_session_log_login(session, postgres->sql.user, password);
    if (!sql_client_may_use(&postgres->sql, postgres->sql.database)) {
        char *message = must_format("database \"%s\" does not exist", postgres->sql.database);

        postgres_send_error(session, "FATAL", "3D000", message);
        decoy_session_fail(session, message);
        free(message);
        return;
    }
    for (size_t i = 0; i < REPORTED_SETTINGS; i++) {
        const char *name = postgres_dialect.settings[i][0];
        struct evbuffer *body = buffer_create();

        evbuffer_add_printf(body, "%s%c%s%c", name, 0, sql_client_setting(&postgres->sql, name), 0);
        postgres_send_built(session, 'S', body);
    }
    random_bytes(key + 2, sizeof(key) - 2); // a process id, and a secret
    postgres_send(session, 'K', key, sizeof(key));
    postgres_send_ready(session);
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
    } else if (postgres->copy_input) {
        postgres_copy_take(session, type, message);
    } else if (type == 'Q') {
        postgres_close_portal(postgres);
        postgres->skipping = false;
        postgres->script_left = postgres->script = must_strdup(cursor_string(message));
    } else if (type == 'S') {
        postgres->skipping = false;
        postgres_send_ready(session);
    } else if (type == 'F') {
        postgres_send_error(session, "ERROR", "42501", "permission denied for function");
        postgres_send_ready(session);
    } else if (!type || !strchr("PBDECHdcf", type)) {
        refuse(session, "invalid frontend message type");
    } else if (!postgres->skipping && strchr("PBDEC", type)) {
        postgres_take_extended(session, type, message);
    }
}

static bool take_next(struct decoy_session *session)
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

// One step is one statement or one row, so that a long script takes turns with other sandboxes.
static bool step(struct decoy_session *session)
{
    struct postgres *postgres = session->state;

    if (postgres->is_sending)
        postgres_send_next(session);
    else if (postgres->copy_input)
        return postgres_copy_step(session) || take_next(session);
    else if (postgres->script)
        postgres_script_step(session);
    else
        return take_next(session);
    return true;
}

static void finish(struct decoy_session *session)
{
    struct postgres *postgres = session->state;

    if (!postgres->started)
        return;
    if (!postgres->logged_in)
        decoy_session_log(session, (struct decoy_event){.action = "login",
                                                        .user = postgres->sql.user,
                                                        .detail = "the client gave no password"});
    if (postgres->copy_input)
        postgres_copy_take(session, 'f', &(struct cursor){0});
    if (postgres->script && postgres->script_left)
        sql_log_unrun(session, postgres->script_left);
    postgres_close_portal(postgres);
    sql_client_end(&postgres->sql);
    decoy_sandbox_release(session->flow->sandbox, postgres->reserved);
    json_decref(postgres->statements);
    free(postgres->script);
}

const struct stream_decoy postgres_decoy = {.name = "postgres",
                                            .ports = {5432},
                                            .state_size = sizeof(struct postgres),
                                            .recognise = recognise,
                                            .step = step,
                                            .finish = finish};
