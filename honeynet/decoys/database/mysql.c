// SPDX-License-Identifier: BSD-3-Clause
// A MySQL server (protocol 10, with mysql_native_password) that lets any user in.
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "honeynet/decoys/database/mysql_query.h"
#include "honeynet/decoys/table.h"

#define PLUGIN "mysql_native_password"

enum {
    CAN_NAME_DATABASE = 0x8,
    CAN_PROTOCOL_41 = 0x200,
    CAN_TLS = 0x800,
    CAN_NAME_PLUGIN = 0x80000,
    CAN_SEND_SCRIPTS = 0x10000,
    // The flags above, long passwords and flags, transactions, salted passwords and many results.
    CAPABILITIES = CAN_NAME_DATABASE | CAN_PROTOCOL_41 | CAN_TLS | CAN_NAME_PLUGIN |
                   CAN_SEND_SCRIPTS | 0x5 | 0x2000 | 0x8000 | 0x20000,
};

static void greet(struct decoy_session *session)
{
    struct mysql *mysql = session->state;
    struct evbuffer *body = buffer_create();

    sql_client_begin(&mysql->sql, session->flow, &mysql_dialect);
    random_id(ALPHABET_MIXED, mysql->salt, MYSQL_SALT_SIZE);
    evbuffer_add_printf(body, "\x0a%s%c", sql_client_setting(&mysql->sql, "version"), 0);
    buffer_le(body, session->flow->ticket.tuple.src_port, 4); // as the connection's id
    evbuffer_add_printf(body, "%.8s%c", mysql->salt, 0);
    buffer_le(body, CAPABILITIES & 0xffff, 2);
    buffer_le(body, MYSQL_UTF8MB4, 1);
    buffer_le(body, MYSQL_AUTOCOMMIT, 2);
    buffer_le(body, CAPABILITIES >> 16, 2);
    buffer_le(body, MYSQL_SALT_SIZE + 1, 1);
    evbuffer_add(body, (uint8_t[10]){0}, 10);
    evbuffer_add_printf(body, "%s%c" PLUGIN "%c", mysql->salt + 8, 0, 0);
    mysql_send(session, body);
}

// The proof is SHA1(password) XOR SHA1(salt, SHA1(SHA1(password))).
static bool password_matches(const struct mysql *mysql, struct cursor proof, const char *password)
{
    uint8_t once[SHA_DIGEST_LENGTH], salted[MYSQL_SALT_SIZE + SHA_DIGEST_LENGTH],
        mask[SHA_DIGEST_LENGTH];

    memcpy(salted, mysql->salt, MYSQL_SALT_SIZE);
    if (!password || proof.left != sizeof(mask) ||
        !EVP_Q_digest(NULL, "SHA1", NULL, password, strlen(password), once, NULL) ||
        !EVP_Q_digest(NULL, "SHA1", NULL, once, sizeof(once), salted + MYSQL_SALT_SIZE, NULL) ||
        !EVP_Q_digest(NULL, "SHA1", NULL, salted, sizeof(salted), mask, NULL))
        return false;
    for (size_t i = 0; i < sizeof(mask); i++)
        mask[i] ^= once[i];
    return memcmp(mask, proof.at, sizeof(mask)) == 0;
}

// The client sends only a hash of its password, so each honeytoken is tried against that.
static void log_in(struct decoy_session *session, struct cursor proof)
{
    struct mysql *mysql = session->state;
    struct decoy_sandbox *sandbox = session->flow->sandbox;
    json_t *listed = json_object_get(sandbox->scenario, "honeytokens");
    char derived[HONEYTOKEN_SIZE];
    const char *password = NULL;

    for (size_t i = 0; !password && i < HONEYTOKEN_KINDS + json_array_size(listed); i++) {
        const char *candidate =
            i < HONEYTOKEN_KINDS ? honeytoken_derive(&sandbox->seed, i, derived)
                                 : text_of(json_array_get(listed, i - HONEYTOKEN_KINDS), "value");

        if (password_matches(mysql, proof, candidate))
            password = candidate;
    }
    if (password)
        decoy_flow_scan(session->flow, NULL, password, strlen(password),
                        &(struct decoy_event){.user = mysql->sql.user});
    mysql->logged_in = true;
    decoy_session_log_login(session, mysql->sql.user, password);
    if (!sql_client_may_use(&mysql->sql, mysql->sql.database)) {
        char *message = must_format("no such database: %s", mysql->sql.database);

        sql_fail(&mysql->sql, &mysql->result, message);
        decoy_session_fail(session, mysql->result.message);
        free(message);
    }
    mysql_send_outcome(session);
}

static void take_hello(struct decoy_session *session, struct cursor *packet)
{
    struct mysql *mysql = session->state;
    uint64_t abilities = cursor_le(packet, 4);
    struct evbuffer *body;
    struct cursor proof;

    cursor_skip(packet, 28);
    // A request for TLS is the start of a hello, which then comes again in full.
    if (abilities & CAN_TLS && !packet->failed && packet->left == 0 && !session->flow->is_tls) {
        session->start_tls = true;
        return;
    }
    text_copy(mysql->sql.user, sizeof(mysql->sql.user), cursor_string(packet));
    proof = cursor_child(packet, cursor_u8(packet));
    if (packet->failed || !(abilities & CAN_PROTOCOL_41)) {
        sql_fail(&mysql->sql, &mysql->result, "bad handshake");
        mysql_send_outcome(session);
        decoy_session_fail(session, "the handshake is malformed");
        return;
    }
    if (abilities & CAN_NAME_DATABASE)
        text_copy(mysql->sql.database, sizeof(mysql->sql.database), cursor_string(packet));
    mysql->named = true;
    mysql->sends_scripts = abilities & CAN_SEND_SCRIPTS;
    if (!(abilities & CAN_NAME_PLUGIN) || text_is(cursor_string(packet), PLUGIN)) {
        log_in(session, proof);
        return;
    }
    body = buffer_create();
    evbuffer_add_printf(body, "\xfe" PLUGIN "%c%s%c", 0, mysql->salt, 0); // asks it to switch
    mysql_send(session, body);
}

static bool step(struct decoy_session *session)
{
    struct mysql *mysql = session->state;
    struct cursor input = cursor_of(buffer_bytes(session->in), evbuffer_get_length(session->in));
    size_t length = cursor_le(&input, 3);
    uint8_t sequence = cursor_u8(&input);
    struct cursor packet = cursor_child(&input, length);

    if (mysql->script) {
        mysql_script_step(session);
        return true;
    }
    if (input.failed)
        return false;
    mysql->sequence = sequence + 1;
    if (mysql->logged_in)
        mysql_take_command(session, &packet);
    else if (mysql->named)
        log_in(session, packet);
    else
        take_hello(session, &packet);
    evbuffer_drain(session->in, length + 4);
    return true;
}

static void finish(struct decoy_session *session)
{
    struct mysql *mysql = session->state;

    if (mysql->script && *mysql->script_left)
        sql_log_unrun(session, mysql->script_left);
    sql_forget(&mysql->sql, &mysql->result);
    sql_client_end(&mysql->sql);
    free(mysql->script);
}

const struct stream_decoy mysql_decoy = {.name = "mysql",
                                         .ports = {3306},
                                         .state_size = sizeof(struct mysql),
                                         .greet = greet,
                                         .step = step,
                                         .finish = finish};
