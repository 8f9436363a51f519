// SPDX-License-Identifier: BSD-3-Clause
// Confines SQLite, which reads a sandbox's SQL.
//
// Files: its only file system refuses to open anything. ATTACH (and so VACUUM), virtual tables and
// pragmas that do more than describe or check a table are denied as well.
// Time: SQLite calls the progress handler only where its program loops. So the allocator also fails
// once the time is up, which stops the compiler, and the length of programs and values is limited.
// The same two places pause the work when its turn is over (core/work.h), as a thread could be.
// Built-in functions whose work can grow faster than their input are replaced or removed.
#include "honeynet/sql/engine.h"

#include <stdlib.h>

#include "base/clock.h"
#include "honeynet/core/text.h"
#include "honeynet/core/work.h"

enum {
    PROGRESS_STEPS = 50,
    LOOK_MICROSECONDS = 200,
};

static const char linear_functions[] =
    "-> ->> abs acos asin atan atan2 avg ceil ceiling char coalesce cos count cume_dist "
    "current_date current_time current_timestamp date datetime degrees dense_rank exp first_value "
    "floor group_concat hex ifnull iif json json_array json_array_length json_extract "
    "json_group_array json_group_object json_object json_type json_valid julianday lag "
    "last_insert_rowid last_value lead ln log log10 log2 lower max min mod nth_value ntile nullif "
    "percent_rank pi pow power quote radians random randomblob rank round row_number sign sin sqrt "
    "strftime substr substring sum tan time trunc typeof unicode unixepoch upper";

static const int limits[][2] = {
    {SQLITE_LIMIT_LENGTH, LIMIT_SQL_VALUE_BYTES},
    {SQLITE_LIMIT_COLUMN, 250},
    {SQLITE_LIMIT_EXPR_DEPTH, 200},
    {SQLITE_LIMIT_COMPOUND_SELECT, 50},
    {SQLITE_LIMIT_VDBE_OP, 20000},
    {SQLITE_LIMIT_FUNCTION_ARG, 32},
    {SQLITE_LIMIT_ATTACHED, 0},
    {SQLITE_LIMIT_TRIGGER_DEPTH, 10},
    {SQLITE_LIMIT_WORKER_THREADS, 0},
};

static struct sql_engine *selected;

// The CPU clock costs a system call, so it is not read at every call.
static bool time_is_up(struct sql_engine *engine)
{
    uint64_t now;

    if (!engine->deadline)
        return false;
    if (engine->timed_out || (now = clock_steady()) < engine->next_look)
        return engine->timed_out;
    if (engine->may_pause) {
        work_yield();
        selected = engine;
    }
    engine->timed_out = work_clock() >= engine->deadline || work_is_hurried();
    engine->next_look = now + LOOK_MICROSECONDS;
    return engine->timed_out;
}

static int on_progress(void *engine)
{
    return time_is_up(engine);
}

bool sql_engine_interrupts(sqlite3_context *context)
{
    if (!time_is_up(selected))
        return false;
    sqlite3_result_error_code(context, SQLITE_INTERRUPT);
    return true;
}

// Each block starts with its size, which is what was charged for it.
static int memory_size(void *block)
{
    return (int)((uint64_t *)block)[-1];
}

static void memory_free(void *block)
{
    if (selected) {
        selected->memory -= (size_t)memory_size(block);
        decoy_sandbox_release(selected->sandbox, (size_t)memory_size(block));
    }
    free((uint64_t *)block - 1);
}

static void *memory_alloc(int wanted)
{
    size_t size = (size_t)wanted;
    uint64_t *block;

    if (selected) {
        if (time_is_up(selected) || selected->memory + size > LIMIT_SQL_MEMORY_BYTES ||
            !decoy_sandbox_reserve(selected->sandbox, size))
            return NULL;
        selected->memory += size;
    }
    block = must_resize(NULL, size + sizeof(*block), 1);
    *block = size;
    return block + 1;
}

static void *memory_resize(void *old, int size)
{
    void *block = memory_alloc(size);

    if (block) {
        memcpy(block, old, size_min((size_t)size, (size_t)memory_size(old)));
        memory_free(old);
    }
    return block;
}

static int memory_round(int size)
{
    return (size + 7) & ~7;
}

static int memory_start(void *unused)
{
    (void)unused;
    return SQLITE_OK;
}

static int refuse_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *got)
{
    (void)vfs, (void)name, (void)flags;
    file->pMethods = NULL;
    if (got)
        *got = 0;
    return SQLITE_CANTOPEN;
}

static int give_random(sqlite3_vfs *vfs, int size, char *out)
{
    (void)vfs;
    random_bytes(out, (size_t)size);
    return size;
}

static void start_library(void)
{
    static const sqlite3_mem_methods memory = {memory_alloc, memory_free,  memory_resize,
                                               memory_size,  memory_round, memory_start,
                                               NULL,         NULL};
    static sqlite3_vfs no_files;

    if (no_files.zName)
        return;
    INVARIANT(sqlite3_config(SQLITE_CONFIG_SINGLETHREAD) == SQLITE_OK &&
              sqlite3_config(SQLITE_CONFIG_MALLOC, &memory) == SQLITE_OK &&
              sqlite3_config(SQLITE_CONFIG_URI, 0) == SQLITE_OK &&
              sqlite3_initialize() == SQLITE_OK);
    no_files = *sqlite3_vfs_find(NULL);
    no_files.zName = "none";
    no_files.xOpen = refuse_file;
    no_files.xRandomness = give_random;
    INVARIANT(sqlite3_vfs_register(&no_files, true) == SQLITE_OK);
}

void sql_engine_select(struct sql_engine *engine, bool timed)
{
    start_library();
    selected = engine;
    engine->deadline = 0;
    if (timed) {
        engine->deadline = work_clock() + LIMIT_SQL_MILLISECONDS * MILLISECOND;
        engine->next_look = 0;
        engine->timed_out = false;
    }
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)context, (void)second, (void)database, (void)view;
    switch (action) {
    case SQLITE_PRAGMA:
        return text_among(first, "table_info index_list index_info foreign_key_list quick_check")
                   ? SQLITE_OK
                   : SQLITE_DENY;
    case SQLITE_ATTACH:
    case SQLITE_DETACH:
    case SQLITE_CREATE_VTABLE:
    case SQLITE_CREATE_TRIGGER:
    case SQLITE_CREATE_TEMP_TRIGGER:
        return SQLITE_DENY;
    default:
        return SQLITE_OK;
    }
}

static void refuse_function(sqlite3_context *context, int count, sqlite3_value **values)
{
    char *message = must_format("no such function: %s", (char *)sqlite3_user_data(context));

    (void)count, (void)values;
    sqlite3_result_error(context, message, -1);
    free(message);
}

// The authorizer is not asked about functions in a column's default, so they are covered up.
static int remove_functions(sqlite3 *db)
{
    static json_t *removed; // names and counts of arguments: the same for every connection
    sqlite3_stmt *list = NULL;
    json_t *row;
    size_t index;
    int code;

    if (!removed) {
        removed = json_array();
        code =
            sqlite3_prepare_v2(db, "SELECT name, narg FROM pragma_function_list", -1, &list, NULL);
        while (list && (code = sqlite3_step(list)) == SQLITE_ROW) {
            const char *name = (const char *)sqlite3_column_text(list, 0);

            if (!name)
                break;
            if (!text_among(name, linear_functions))
                json_array_append_new(removed,
                                      json_pack("[si]", name, sqlite3_column_int(list, 1)));
        }
        sqlite3_finalize(list);
        if (code != SQLITE_DONE) {
            json_decref(removed);
            removed = NULL;
            return SQLITE_NOMEM;
        }
    }
    json_array_foreach (removed, index, row) {
        const char *name = json_string_value(json_array_get(row, 0));
        int count = (int)json_integer_value(json_array_get(row, 1));

        code = sqlite3_create_function(db, name, count < 0 ? -1 : count, SQLITE_UTF8, (char *)name,
                                       refuse_function, NULL, NULL);
        if (code != SQLITE_OK)
            return code;
    }
    return SQLITE_OK;
}

static int load(struct sql_engine *engine, const void *image, size_t size)
{
    sqlite3_int64 most = LIMIT_SQL_DATABASE_BYTES;
    void *copy = sqlite3_malloc64(size + 1);
    int code;

    if (!copy)
        return SQLITE_NOMEM;
    code = sqlite3_deserialize(engine->db, "main", memcpy(copy, image, size), (sqlite3_int64)size,
                               (sqlite3_int64)size,
                               SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE);
    return code != SQLITE_OK
               ? code
               : sqlite3_file_control(engine->db, "main", SQLITE_FCNTL_SIZE_LIMIT, &most);
}

int sql_engine_open(struct sql_engine *engine, const void *image, size_t size)
{
    static const char *kept_modules[] = {"json_each", NULL};
    static const int switches[][2] = {
        {SQLITE_DBCONFIG_DEFENSIVE, 1},   {SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
        {SQLITE_DBCONFIG_DQS_DML, 0},     {SQLITE_DBCONFIG_DQS_DDL, 0},
        {SQLITE_DBCONFIG_ENABLE_FKEY, 1}, {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0},
    };
    int code = sqlite3_open_v2(":memory:", &engine->db, SQLITE_OPEN_READWRITE, NULL);

    if (code != SQLITE_OK || (code = load(engine, image, size)) != SQLITE_OK ||
        (code = remove_functions(engine->db)) != SQLITE_OK ||
        (code = sqlite3_exec(engine->db, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL)) !=
            SQLITE_OK)
        return code;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        sqlite3_limit(engine->db, limits[i][0], limits[i][1]);
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        INVARIANT(sqlite3_db_config(engine->db, switches[i][0], switches[i][1], NULL) == SQLITE_OK);
    sqlite3_drop_modules(engine->db, kept_modules);
    sqlite3_progress_handler(engine->db, PROGRESS_STEPS, on_progress, engine);
    return sqlite3_set_authorizer(engine->db, authorize, NULL);
}

void sql_engine_close(struct sql_engine *engine)
{
    INVARIANT(sqlite3_close(engine->db) == SQLITE_OK);
    engine->db = NULL;
}
