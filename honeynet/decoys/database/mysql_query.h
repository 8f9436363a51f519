// SPDX-License-Identifier: BSD-3-Clause
// The commands of a MySQL client that has logged in, and the packets that it is sent.
#pragma once

#include "honeynet/sql/sql.h"

enum {
    MYSQL_SALT_SIZE = 20,
    MYSQL_UTF8MB4 = 45,
    MYSQL_AUTOCOMMIT = 2,
};

struct mysql {
    struct sql_client sql;
    char salt[MYSQL_SALT_SIZE + 1];
    uint8_t sequence;
    bool named, logged_in;
    bool sends_scripts; // several statements in one query

    char *script;
    const char *script_left;
    struct sql_result result;
    bool is_sending;
};

void mysql_send(struct decoy_session *session, struct evbuffer *body); // takes it
// Sends the result's error, or else OK.
void mysql_send_outcome(struct decoy_session *session);

void mysql_take_command(struct decoy_session *session, struct cursor *packet);
// While there is a `script`: runs one statement of it, or sends one row.
void mysql_script_step(struct decoy_session *session);
