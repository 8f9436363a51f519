// SPDX-License-Identifier: BSD-3-Clause
// One client's view of a host's database server: its databases, roles and settings.
//
// Each database is an image in the sandbox's store. A client works on a copy, which it stores at
// each commit. So no client waits for another, and of two transactions that write, the later fails.
#pragma once

#include "honeynet/core/flow.h"
#include "honeynet/sql/dialect.h"
#include "honeynet/sql/engine.h"

enum {
    SQL_NAME_SIZE = 64
};

struct sql_client {
    struct decoy_flow *flow;
    const struct sql_dialect *dialect;
    char user[SQL_NAME_SIZE];
    char database[SQL_NAME_SIZE]; // empty in MySQL until one is chosen
    bool is_aborted;              // PostgreSQL: a statement of this transaction has failed
    json_t *settings;
    struct sql_engine engine;
    char loaded[SQL_NAME_SIZE]; // the database that the engine holds a copy of
    uint32_t stored_version, loaded_version;
};

void sql_client_begin(struct sql_client *client, struct decoy_flow *flow,
                      const struct sql_dialect *dialect);
void sql_client_end(struct sql_client *client);

const char *sql_client_setting(const struct sql_client *client, const char *name); // or NULL
bool sql_client_in_transaction(const struct sql_client *client);
bool sql_client_autocommits(const struct sql_client *client);

// Any name that a client logs in to or uses exists, with the company's tables, unless it was
// dropped.
bool sql_client_may_use(struct sql_client *client, const char *name);
bool sql_client_has_database(struct sql_client *client, const char *name); // in the server's list

// These need the engine selected, and return an error in SQLite's words or NULL.
// Outside a transaction, brings the copy up to date. NULL stands for the client's own database.
const char *sql_client_refresh(struct sql_client *client, const char *database);
// Outside a transaction, stores the copy if it has changed.
const char *sql_client_store(struct sql_client *client);
