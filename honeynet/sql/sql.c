// SPDX-License-Identifier: BSD-3-Clause
// Takes a sandbox's statement through rewriting, SQLite and the transaction's state.
//
// Clients ask the catalogue for far more than can be written down. So its tables are made only when
// a statement turns out to need them, and in a query of the catalogue any other table is empty, any
// other column or function is NULL, and what SQLite cannot parse gives no rows.
#include "honeynet/sql/sql.h"

#include <stdlib.h>

#include "honeynet/sql/functions.h"

enum {
    REPAIRS_MAX = 100
};

struct run {
    struct sql_client *client;
    sqlite3 *db;
    struct sql_statement statement;
    struct evbuffer *cleanup; // SQL that drops the catalogue's tables again
    int repairs;
};

void sql_forget(struct sql_client *client, struct sql_result *result)
{
    sql_engine_select(&client->engine, false);
    sql_result_clear(result);
}

void sql_fail(struct sql_client *client, struct sql_result *result, const char *message)
{
    sql_engine_select(&client->engine, false);
    sql_result_fail(result, client->dialect, message);
    client->is_aborted |= !client->dialect->is_mysql && sql_client_in_transaction(client);
}

static const char *missing(const struct run *run, const char *kind)
{
    return text_after(text_after(sqlite3_errmsg(run->db), "no such "), kind);
}

// NOLINTNEXTLINE(misc-no-recursion): REPAIRS_MAX bounds it.
static bool make_table(struct run *run, const char *wanted)
{
    char name[SQL_NAME_SIZE], *heading, *script;
    const char *paragraph, *end;
    bool made;

    if (!text_copy(name, sizeof(name), wanted) || !text_plain(name, "_") ||
        ++run->repairs > REPAIRS_MAX)
        return false;
    heading = must_format("CREATE TEMP TABLE %s ", name);
    paragraph = strcasestr(run->client->dialect->catalog, heading);
    if (paragraph && (end = strstr(paragraph, "\n\n"))) {
        char *template = must_format("DROP TABLE IF EXISTS temp.%s; %.*s", name,
                                     (int)(end - paragraph), paragraph);

        script = decoy_flow_expand(run->client->flow, template);
        free(template);
    } else {
        script = run->statement.reads_catalog && strchr(name, '_') ? must_format("%s(oid)", heading)
                                                                   : NULL;
    }
    if (script)
        evbuffer_add_printf(run->cleanup, "DROP TABLE IF EXISTS temp.%s;", name);
    do
        made = script && sqlite3_exec(run->db, script, NULL, NULL, NULL) == SQLITE_OK;
    while (!made && paragraph && missing(run, "table: ") &&
           make_table(run, missing(run, "table: ")));
    free(script);
    free(heading);
    return made;
}

// Supplies what the last attempt lacked; false if that is a real error.
static bool repair(struct run *run)
{
    char name[2 * SQL_NAME_SIZE];

    if (missing(run, "table: "))
        return make_table(run, missing(run, "table: "));
    if (!run->statement.reads_catalog || ++run->repairs > REPAIRS_MAX)
        return false;
    if (missing(run, "column: "))
        return sql_statement_nullify(&run->statement, missing(run, "column: "));
    return missing(run, "function: ") &&
           text_copy(name, sizeof(name), missing(run, "function: ")) &&
           sql_functions_add_null(run->db, name) == SQLITE_OK;
}

static const char *fault_of(const struct run *run, int code)
{
    if (run->client->engine.timed_out)
        return sqlite3_errstr(SQLITE_INTERRUPT);
    return code == SQLITE_ERROR || code == SQLITE_CONSTRAINT ? sqlite3_errmsg(run->db)
                                                             : sqlite3_errstr(code);
}

static int prepare(struct run *run, const char *template, sqlite3_stmt **prepared)
{
    int code;

    do {
        char *sql = sql_statement_rewrite(&run->statement, template);

        code = sql ? sqlite3_prepare_v2(run->db, sql, -1, prepared, NULL) : SQLITE_TOOBIG;
        free(sql);
    } while (code == SQLITE_ERROR && repair(run));
    return code;
}

static void execute(struct run *run, bool only_describe, struct sql_result *result)
{
    const char *sql = run->statement.rule->sql, *quiet = text_after(sql, "DO ");
    char *template = must_format("%s%s", quiet ? "SELECT " : "", quiet ? quiet : sql);
    sqlite3_stmt *prepared = NULL;
    int code = prepare(run, template, &prepared);

    if (code == SQLITE_OK ||
        (code == SQLITE_ERROR && run->statement.reads_catalog && !missing(run, "table: ")))
        sql_result_describe(result, &run->statement, prepared);
    if (prepared && text_is(result->columns[0].name, "Tables_in_"))
        text_copy(strchr(result->columns[0].name, '\0'), SQL_NAME_SIZE - strlen("Tables_in_"),
                  run->client->loaded);
    if (code == SQLITE_ERROR && result->column_count > 0 && text_is(result->tag, "SELECT"))
        code = SQLITE_OK;
    // A dry run of a SELECT finds the types of its expressions.
    if (prepared &&
        (!only_describe || (text_is(result->tag, "SELECT") && sqlite3_stmt_readonly(prepared))))
        code = sql_result_collect(result, prepared);
    if (code != SQLITE_OK) {
        sql_fail(run->client, result, fault_of(run, code));
    } else if (quiet) {
        result->column_count = result->count = result->unread.left = 0;
    } else if (prepared && !sqlite3_stmt_readonly(prepared) &&
               !text_among(result->tag, "BEGIN FETCH")) {
        result->faked = "a change to a database";
        result->count = text_among(result->tag, "INSERT UPDATE DELETE")
                            ? (uint64_t)sqlite3_changes(run->db)
                            : 0;
        result->last_id = text_is(result->tag, "INSERT") ? sqlite3_last_insert_rowid(run->db) : 0;
    } else if (result->count > 0) {
        result->faked = evbuffer_get_length(run->cleanup) > 0 ? "a list of a database's contents"
                                                              : "rows from a database";
    }
    sqlite3_finalize(prepared);
    free(template);
}

// Returns whether the statement is still to be run: real servers let a needless BEGIN or COMMIT
// pass.
static bool enter(struct run *run, struct sql_result *result)
{
    struct sql_client *client = run->client;
    const char *sql = run->statement.rule->sql;
    bool is_open = sql_client_in_transaction(client), ends = text_among(sql, "COMMIT ROLLBACK");

    if (client->is_aborted && !ends && !text_is(result->tag, "ROLLBACK")) {
        sql_fail(client, result, "transaction is aborted");
        return false;
    }
    if (client->is_aborted && ends) {
        sqlite3_exec(run->db, result->tag = "ROLLBACK", NULL, NULL, NULL);
        is_open = false;
    }
    client->is_aborted = false;
    if (!is_open && !sql_client_autocommits(client) &&
        text_among(result->tag, "INSERT UPDATE DELETE SAVEPOINT"))
        sqlite3_exec(run->db, "BEGIN", NULL, NULL, NULL);
    // In MySQL, a change of the schema commits.
    if (client->dialect->is_mysql && is_open && text_is(result->tag, "DDL"))
        sqlite3_exec(run->db, "COMMIT", NULL, NULL, NULL);
    return ends ? is_open : !is_open || !text_is(sql, "BEGIN");
}

static void run_statement(struct run *run, bool only_describe, struct sql_result *result)
{
    struct sql_client *client = run->client;
    const struct sql_statement *statement = &run->statement;
    const char *fault = statement->tokens.fault, *sql = statement->rule ? statement->rule->sql : "";
    bool was_open = sql_client_in_transaction(client);
    char *message = NULL;

    if (!fault && !statement->rule)
        fault = message = must_format(
            "near \"%.*s",
            (int)(statement->tokens.first->source_end - statement->tokens.first->source),
            statement->tokens.first->source);
    if (!fault && statement->database && !sql_client_has_database(client, statement->database))
        fault = message = must_format("no such database: %s", statement->database);
    if (fault || !statement->rule || (fault = text_after(sql, "!")) ||
        (fault = sql_client_refresh(client, statement->database))) {
        sql_fail(client, result,
                 client->engine.timed_out ? sqlite3_errstr(SQLITE_INTERRUPT) : fault);
        free(message);
        return;
    }
    run->db = client->engine.db;
    result->tag = statement->rule->tag;
    client->engine.may_pause = true;
    if (only_describe || enter(run, result))
        execute(run, only_describe, result);
    client->engine.may_pause = false;
    // SQLite rolls back by itself when it runs out of time or room.
    client->is_aborted |=
        result->error && was_open && !client->dialect->is_mysql && !text_is(sql, "COMMIT");
    if (!result->error && !result->faked && (!*sql || text_after(sql, "DO own_")) &&
        sql_token_is(statement->tokens.first, "create alter drop grant revoke"))
        result->faked = "a change to a database server";
}

const char *sql_run(struct sql_client *client, struct sql_query query, struct sql_result *result)
{
    struct run run = {.client = client, .cleanup = buffer_create()};
    const char *fault;

    sql_forget(client, result);
    sql_engine_select(&client->engine, true);
    sql_statement_read(&run.statement, client->dialect, query.text);
    run.statement.parameters = query.parameters;
    if (query.stands_alone && *run.statement.tokens.rest)
        run.statement.tokens.fault = "near \";";
    if (run.statement.tokens.first < run.statement.tokens.end)
        run_statement(&run, query.only_describe, result);
    sql_engine_select(&client->engine, false);
    if (evbuffer_get_length(run.cleanup) > 0 && evbuffer_add(run.cleanup, "", 1) == 0)
        sqlite3_exec(run.db, (const char *)buffer_bytes(run.cleanup), NULL, NULL, NULL);
    if ((fault = sql_client_store(client)))
        sql_fail(client, result, fault);
    buffer_destroy(run.cleanup);
    sql_tokens_free(&run.statement.tokens);
    return run.statement.tokens.rest;
}

void sql_log(struct decoy_session *session, struct sql_query query, size_t size,
             const struct sql_result *result)
{
    struct evbuffer *request = buffer_create();
    char *response = result->error ? must_strdup(result->message)
                     : result->column_count || result->count
                         ? must_format("%llu %s", (unsigned long long)result->count,
                                       result->count == 1 ? "row" : "rows")
                         : must_strdup("OK");
    json_t *parameter;
    size_t index;

    while (size > 0 && strchr(" \r\n", query.text[size - 1]))
        size--;
    evbuffer_add(request, query.text, size);
    json_array_foreach (query.parameters, index, parameter)
        evbuffer_add_printf(request, "%s $%zu = %s", index ? "," : " --", index + 1,
                            json_string_value(parameter));
    evbuffer_add(request, "", 1);
    decoy_session_log(session, (struct decoy_event){.action = "command",
                                                    .request = (const char *)buffer_bytes(request),
                                                    .response = response,
                                                    .faked = result->faked,
                                                    .failed = result->error != NULL});
    buffer_destroy(request);
    free(response);
}

void sql_log_unrun(struct decoy_session *session, const char *text)
{
    decoy_session_log(session, (struct decoy_event){.action = "command",
                                                    .request = text,
                                                    .detail = "the client left before it was run",
                                                    .failed = true});
}
