// SPDX-License-Identifier: BSD-3-Clause
// Keeps a host's databases and roles in the sandbox's store, and shows them to SQL as functions.
#include "honeynet/sql/server.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "honeynet/sql/functions.h"

EMBED(company_sql, "honeynet/sql/company.sql");

// In the store, a dropped database or role is empty, and a new one is a short mark.
#define NEW "new"

enum {
    HEADER_SIZE = 100,
    CHANGE_COUNTER_AT = 24,
    SPACE_SIZE = NAME_SIZE + 32,
    SETTINGS_MAX = 128,
    SETTING_BYTES = 256,
};

static const char *space_of(const struct sql_client *client, const char *kind,
                            char space[SPACE_SIZE])
{
    snprintf(space, SPACE_SIZE, "%s %s %s", client->dialect->name, kind,
             decoy_flow_host(client->flow)->name);
    return space;
}

static const struct store_item *find(const struct sql_client *client, const char *kind,
                                     const char *name)
{
    char space[SPACE_SIZE];

    return store_get(&client->flow->sandbox->store, space_of(client, kind, space), name);
}

static void put(const struct sql_client *client, const char *kind, const char *name,
                const void *bytes, size_t size)
{
    char space[SPACE_SIZE];

    store_put(&client->flow->sandbox->store, space_of(client, kind, space), name, bytes, size,
              time(NULL));
}

// The keys of the object are the names of each "database" or "role".
static json_t *list_names(struct sql_client *client, const char *kind)
{
    bool is_role = text_is(kind, "role");
    char *first = decoy_flow_expand(client->flow, is_role ? "${app} ${admin} readonly" : "${app}");
    char *all = must_format("%s %s",
                            !is_role                    ? client->dialect->system_databases
                            : client->dialect->is_mysql ? "root"
                                                        : "postgres",
                            first);
    const char *own = is_role ? client->user : client->database;
    json_t *names = json_object();
    char space[SPACE_SIZE];

    for (char *rest = all; rest;)
        json_object_set_new(names, strsep(&rest, " "), json_true());
    if (*own)
        json_object_set_new(names, own, json_true());
    space_of(client, kind, space);
    for (const struct store_item *item = NULL;
         (item = store_next(&client->flow->sandbox->store, space, item));) {
        if (item->size > 0)
            json_object_set_new(names, item->key, json_true());
        else
            json_object_del(names, item->key);
    }
    free(first);
    free(all);
    return names;
}

static bool has_name(struct sql_client *client, const char *kind, const char *name)
{
    json_t *names = list_names(client, kind);
    bool found = json_object_get(names, name);

    json_decref(names);
    return found;
}

bool sql_client_has_database(struct sql_client *client, const char *name)
{
    return has_name(client, "database", name);
}

bool sql_client_may_use(struct sql_client *client, const char *name)
{
    const struct store_item *item = find(client, "database", name);

    return !item || item->size > 0;
}

static void give_json(sqlite3_context *context, const json_t *value)
{
    sqlite3_result_text(context, json_dumps(value, JSON_COMPACT), -1, free);
}

static void give_error(sqlite3_context *context, const char *fault, const char *kind,
                       const char *name)
{
    char *message = must_format("%s %s: %.64s", fault, kind, name);

    sqlite3_result_error(context, message, -1);
    free(message);
}

static void run_names(sqlite3_context *context, const char **texts)
{
    json_t *names = list_names(sql_function_owner(context), sql_function_option(context));

    (void)texts;
    give_json(context, names);
    json_decref(names);
}

// Takes "database" or "role", a name, and a word that is empty unless the statement has an IF.
static void run_create_or_drop(sqlite3_context *context, const char **texts)
{
    struct sql_client *client = sql_function_owner(context);
    const char *mark = sql_function_option(context),
               *kind = text_is(texts[0], "role") ? "role" : "database";

    if (!*texts[1] || strlen(texts[1]) >= SQL_NAME_SIZE)
        give_error(context, "no such", kind, texts[1]);
    else if (has_name(client, kind, texts[1]) != !!*mark)
        put(client, kind, texts[1], mark, strlen(mark));
    else if (!*texts[2])
        give_error(context, *mark ? "duplicate" : "no such", kind, texts[1]);
}

static void run_use(sqlite3_context *context, const char **texts)
{
    struct sql_client *client = sql_function_owner(context);

    if (client->dialect->is_mysql && sql_client_may_use(client, texts[0]))
        text_copy(client->database, sizeof(client->database), texts[0]);
    else
        give_error(context, "no such", "database", texts[0]);
}

static char *setting_name(const char *name, char out[SQL_NAME_SIZE])
{
    text_copy(out, SQL_NAME_SIZE, name);
    for (char *at = out; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return out;
}

const char *sql_client_setting(const struct sql_client *client, const char *name)
{
    char key[SQL_NAME_SIZE];

    return text_of(client->settings, setting_name(name, key));
}

static void run_setting(sqlite3_context *context, const char **texts)
{
    const struct sql_client *client = sql_function_owner(context);
    const char *value = text_is(texts[0], "user")       ? client->user
                        : text_is(texts[0], "database") ? client->database
                        : text_is(texts[0], "loaded")   ? client->loaded
                                                        : sql_client_setting(client, texts[0]);
    uint64_t number;

    if (!value && *texts[0] != '@')
        give_error(context, "no such", "setting", texts[0]);
    else if (value && client->dialect->is_mysql && number_parse(value, INT64_MAX, &number))
        sqlite3_result_int64(context, (sqlite3_int64)number);
    else if (value && (*value || !text_is(texts[0], "database")))
        sqlite3_result_text(context, value, -1, SQLITE_TRANSIENT);
}

static void run_set(sqlite3_context *context, const char **texts)
{
    const struct sql_client *client = sql_function_owner(context);
    char key[SQL_NAME_SIZE];

    if (strlen(texts[1]) > SETTING_BYTES || (json_object_size(client->settings) >= SETTINGS_MAX &&
                                             !sql_client_setting(client, texts[0]))) {
        sqlite3_result_error(context, "out of memory", -1);
        return;
    }
    json_object_set_new(client->settings, setting_name(texts[0], key), json_text(texts[1]));
    sqlite3_result_text(context, texts[1], -1, SQLITE_TRANSIENT);
}

static void run_settings(sqlite3_context *context, const char **texts)
{
    (void)texts;
    give_json(context, ((struct sql_client *)sql_function_owner(context))->settings);
}

void sql_client_begin(struct sql_client *client, struct decoy_flow *flow,
                      const struct sql_dialect *dialect)
{
    *client = (struct sql_client){.flow = flow,
                                  .dialect = dialect,
                                  .settings = json_object(),
                                  .engine.sandbox = flow->sandbox};
    for (const char *const(*setting)[2] = dialect->settings; (*setting)[0]; setting++) {
        char *value = decoy_flow_expand(flow, (*setting)[1]), key[SQL_NAME_SIZE];

        json_object_set_new(client->settings, setting_name((*setting)[0], key), json_text(value));
        free(value);
    }
}

void sql_client_end(struct sql_client *client)
{
    sql_engine_select(&client->engine, false);
    sql_engine_close(&client->engine);
    json_decref(client->settings);
}

bool sql_client_in_transaction(const struct sql_client *client)
{
    return client->engine.db && !sqlite3_get_autocommit(client->engine.db);
}

bool sql_client_autocommits(const struct sql_client *client)
{
    return !client->dialect->is_mysql ||
           !text_among(sql_client_setting(client, "autocommit"), "0 off false");
}

static int open_engine(struct sql_client *client, const struct store_item *item)
{
    static const struct sql_function_row functions[] = {
        {"own_databases", 0, run_names, "database"},
        {"own_roles", 0, run_names, "role"},
        {"own_create", 3, run_create_or_drop, NEW},
        {"own_drop", 3, run_create_or_drop, ""},
        {"own_use", 1, run_use, NULL},
        {"own_setting", 1, run_setting, NULL},
        {"own_set", 2, run_set, NULL},
        {"own_settings", 0, run_settings, NULL},
        {NULL, 0, NULL, NULL},
    };
    struct sql_engine *engine = &client->engine;
    bool has_image = item && item->bytes && item->size >= HEADER_SIZE;
    int code;

    sql_engine_close(engine);
    if ((code = sql_engine_open(engine, has_image ? item->bytes : "",
                                has_image ? item->size : 0)) != SQLITE_OK ||
        (code = sql_functions_add_common(engine->db)) != SQLITE_OK)
        return code;
    return sql_functions_add(engine->db, functions, client);
}

// SQLite counts the commits in the image's header.
static uint32_t version_of(const void *image, size_t size)
{
    return image && size >= HEADER_SIZE ? load_be32((const uint8_t *)image + CHANGE_COUNTER_AT)
                                        : UINT32_MAX - (uint32_t)size;
}

static uint32_t stored_version(const struct store_item *item)
{
    return item ? version_of(item->bytes, item->size) : 0;
}

static const void *copy_of(struct sql_client *client, size_t *size)
{
    sqlite3_int64 length = 0;
    const void *image =
        sqlite3_serialize(client->engine.db, "main", &length, SQLITE_SERIALIZE_NOCOPY);

    *size = image ? (size_t)length : 0;
    return image;
}

const char *sql_client_refresh(struct sql_client *client, const char *database)
{
    const char *name = database            ? database
                       : *client->database ? client->database
                                           : decoy_flow_fact(client->flow, "app");
    const struct store_item *item = find(client, "database", name);
    bool is_open = sql_client_in_transaction(client), is_same = text_is(name, client->loaded);
    const void *image;
    size_t size;
    int code;

    if (is_same && (is_open || stored_version(item) == client->stored_version))
        return NULL;
    // A transaction that has only read may move to another database, as mysqldump's does.
    if (is_open && sqlite3_txn_state(client->engine.db, "main") == SQLITE_TXN_WRITE)
        return database ? "a transaction spans databases" : NULL;
    client->loaded[0] = '\0';
    code = open_engine(client, item);
    if (code == SQLITE_OK && !item && !text_among(name, client->dialect->system_databases)) {
        char *script = decoy_flow_expand(client->flow, company_sql);

        code = sqlite3_exec(client->engine.db, script, NULL, NULL, NULL);
        free(script);
    } else if (code == SQLITE_OK && !item && client->dialect->is_mysql && text_is(name, "mysql")) {
        // mysqldump takes these two for granted.
        code = sqlite3_exec(client->engine.db,
                            "CREATE TABLE general_log (event_time timestamp, argument text);"
                            "CREATE TABLE slow_log (start_time timestamp, sql_text text)",
                            NULL, NULL, NULL);
    }
    if (code != SQLITE_OK) {
        sql_engine_close(&client->engine);
        return sqlite3_errstr(code);
    }
    text_copy(client->loaded, sizeof(client->loaded), name);
    image = copy_of(client, &size);
    client->loaded_version = version_of(image, size);
    client->stored_version = stored_version(item);
    if (is_open)
        sqlite3_exec(client->engine.db, "BEGIN", NULL, NULL, NULL);
    return NULL;
}

const char *sql_client_store(struct sql_client *client)
{
    const void *image;
    size_t size;

    if (!*client->loaded || sql_client_in_transaction(client))
        return NULL;
    image = copy_of(client, &size);
    if (size == 0 || version_of(image, size) == client->loaded_version)
        return NULL;
    if (stored_version(find(client, "database", client->loaded)) != client->stored_version) {
        client->loaded[0] = '\0';
        return "database is locked";
    }
    put(client, "database", client->loaded, image, size);
    client->loaded_version = client->stored_version = version_of(image, size);
    return NULL;
}
