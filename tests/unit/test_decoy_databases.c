// SPDX-License-Identifier: BSD-3-Clause
// The database decoys without sockets: both dialects of SQL, Redis, and what confines them.
#include <stdlib.h>

#include "honeynet/sql/sql.h"
#include "tests/unit/support/decoy_bench.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

#define ENDLESS "with recursive s(n) as (select 1 union all select n + 1 from s) "
#define PG_TIMEOUT "canceling statement due to statement timeout"

static struct decoy_bench bench;
static struct decoy_flow flow;
static struct sql_client client, other;

static void connect_both(const struct sql_dialect *dialect)
{
    decoy_bench_open(&bench, "aws");
    decoy_flow_begin(&flow, bench.sandbox, &(struct ticket){.name = "db.test"});
    sql_client_begin(&client, &flow, dialect);
    sql_client_begin(&other, &flow, dialect);
}

// Closing the bench checks that all of SQLite's memory was given back.
static void disconnect(void)
{
    sql_client_end(&client);
    sql_client_end(&other);
    decoy_bench_close(&bench);
}

// Runs a script, and gives its first error, or the last statement's cells with bars between them.
static const char *ask(struct sql_client *asker, const char *text)
{
    static char answer[1000];
    struct sql_result result = {0};
    struct evbuffer *cells = buffer_create();
    size_t size;

    do
        text = sql_run(asker, (struct sql_query){.text = text}, &result);
    while (*text && !result.error);
    buffer_text(cells, result.message);
    for (const char *bar = ""; result.unread.left > 0; bar = "|") {
        const char *cell = sql_result_cell(&result, &size);

        evbuffer_add_printf(cells, "%s%s", bar, cell ? cell : "NULL");
    }
    answer[evbuffer_remove(cells, answer, sizeof(answer) - 1)] = '\0';
    buffer_destroy(cells);
    sql_forget(asker, &result);
    return answer;
}

static void assert_answers(const struct sql_dialect *dialect, const char *const (*cases)[2],
                           size_t count)
{
    size_t wrong = 0;

    connect_both(dialect);
    for (size_t i = 0; i < count; i++) {
        const char *answer = ask(&client, cases[i][0]);

        if (!text_is(answer, cases[i][1]) && ++wrong)
            print_error("%s\n  gave %s\n", cases[i][0], answer);
    }
    disconnect();
    assert_int_equal(wrong, 0);
}

static void postgres_is_understood(void **state)
{
    static const char *const cases[][2] = {
        {"select 1+1, '7'::int + 1, (1 + 2)::text || 'x', cast('2.6' as numeric)::int", "2|8|3x|3"},
        {"select $$a;'b$$, E'c\\'d', 'e''f' /* ; */ -- ;", "a;'b|c'd|e'f"},
        {"select 'Ab' like 'a%', 'Ab' ilike 'a%', 'a_' like 'a\\_', 'a*' like 'a[*]'", "0|1|1|0"},
        {"select 'users' ~ '^(user.*)$', 'x' !~ '^pg_', 'Bob' ~* 'a|^b', 'ab' ~ 'a$'", "1|1|1|0"},
        {"select '2024-03-01'::date - interval '1 day', extract(month from '2024-03-09')",
         "2024-02-29 00:00:00|3"},
        {"select left('abc', 2), split_part('a@b', '@', 2), md5(''), concat('a', null, 1)",
         "ab|b|d41d8cd98f00b204e9800998ecf8427e|a1"},
        {"select string_agg(id::text, ',') from public.users where id = any(array[1, 3])", "1,3"},
        {"select sum(n) from generate_series(1, 4) as n", "10"},
        {"create table t (id serial primary key, a numeric(5,2)); insert into t (a) values (1.5) "
         "returning *",
         "1|1.50"},
        {"select column_name, data_type from information_schema.columns where table_name = 't'",
         "id|integer|a|numeric"},
        {"begin; savepoint s; delete from t; rollback to s; commit; select count(*) from t", "1"},
        {"begin; declare c cursor for select id from users; fetch 2 from c; fetch c_ from c",
         "column \"c_\" does not exist"},
        {"select 1",
         "current transaction is aborted, commands ignored until end of transaction block"},
        {"commit; set search_path = a; show search_path", "a"},
        {"create table t (a int)", "relation \"t\" already exists"},
        {"create role bob; select rolname from pg_roles where rolname = 'bob'", "bob"},
        {"create role bob", "role \"bob\" already exists"},
        {"select proname from pg_catalog.pg_proc", ""},
        {"select passwd from pg_shadow", "permission denied"},
        {"create table k (id serial, a int, primary key (id)); insert into k (a) values (7); "
         "select * from k fetch first 1 row only",
         "1|7"},
        {"alter table k add column b int not null default 0 check (b < 9); select b from k", "0"},
        {"selekt 1", "syntax error at or near \"selekt\""},
        {"select 'a", "syntax error at end of input"},
        {"select 'a'::int", "invalid input syntax for type integer: \"a\""},
    };

    (void)state;
    assert_answers(&postgres_dialect, cases, COUNT_OF(cases));
}

static void mysql_is_understood(void **state)
{
    static const char *const cases[][2] = {
        {"select \"a\\\"b\", 7 / 2, 7 div 2, 'Ab' like 'a%', if(1, 'y', 'n') # ;",
         "a\"b|3.5|3|1|y"},
        {"set @x = 2 + 3; select @x, @y, @@session.autocommit, database()", "5|NULL|1|NULL"},
        {"create database d; use d; create table `t` (id int(11) not null auto_increment, a "
         "enum('x'), primary key (id), key k (a)) engine=InnoDB; show tables",
         "t"},
        {"insert into t values (1, 'x'); insert into d.t values (1, 'y') on duplicate key update a "
         "= 'z'; select * from t",
         "1|z"},
        {"describe t", "id|int|NO|PRI|NULL|auto_increment|a|text|YES||NULL|"},
        {"set autocommit = 0; delete from t; rollback; select count(*) from t", "1"},
        {"set autocommit = 1; show databases like 'd'; use shop; show tables; use sys; show "
         "databases like 'd'; use d",
         ""},
        {"describe users", "Table 'users' doesn't exist"},
        {"drop database d; use d", "Unknown database 'd'"},
        {"select @@absent", "Unknown system variable 'absent'"},
        {"select load_file('/etc/passwd')", "NULL"},
    };

    (void)state;
    assert_answers(&mysql_dialect, cases, COUNT_OF(cases));
}

// This goes round the dialects, whose rules already refuse most of it.
static void sqlite_itself_refuses_files_and_unbounded_functions(void **state)
{
    static const char *const refused[] = {
        "ATTACH 'x' AS x",
        "ATTACH ':memory:' AS x",
        "VACUUM INTO 'x'",
        "SELECT load_extension('x')",
        "PRAGMA temp_store = FILE",
        "PRAGMA writable_schema = 1",
        "SELECT * FROM pragma_database_list",
        "UPDATE sqlite_schema SET sql = ''",
        "CREATE VIRTUAL TABLE v USING fts5(a)",
        "SELECT * FROM dbstat",
        "SELECT fts3_tokenizer('simple')",
        "CREATE TRIGGER g AFTER INSERT ON users BEGIN SELECT 1; END",
        "SELECT printf('%.2000000000c', 'x')",
        "CREATE TABLE d (a DEFAULT (format('%d', 1))); INSERT INTO d DEFAULT VALUES",
        "SELECT repeat('a', 60000) LIKE '%' || repeat('a', 900) || 'b'",
    };
    sqlite3 *file;

    (void)state;
    connect_both(&postgres_dialect);
    assert_string_equal(ask(&client, "select sqlite_version()"),
                        "function sqlite_version() does not exist");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (sqlite3_exec(client.engine.db, refused[i], NULL, NULL, NULL) == SQLITE_OK)
            fail_msg("%s was let through", refused[i]);
    assert_int_equal(sqlite3_open_v2("/dev/null", &file, SQLITE_OPEN_READONLY, NULL),
                     SQLITE_CANTOPEN);
    sqlite3_close(file);
    disconnect();
}

static void a_commit_is_seen_by_others_and_the_later_writer_fails(void **state)
{
    (void)state;
    connect_both(&postgres_dialect);
    assert_string_equal(ask(&client, "begin; update users set role = 'first'"), "");
    assert_string_equal(ask(&other, "select role from users where id = 1"), "admin");
    assert_string_equal(ask(&other, "update users set role = 'second'"), "");
    assert_string_equal(ask(&client, "commit"),
                        "could not serialize access due to concurrent update");
    assert_string_equal(ask(&client, "select role from users where id = 1"), "second");
    disconnect();
}

static void each_limit_fails_the_statement_and_no_more(void **state)
{
    (void)state;
    connect_both(&postgres_dialect);
    WITNESS_ENFORCED(SQL_MILLISECONDS, UINT32_MAX,
                     text_is(ask(&client, ENDLESS "select count(*) from s"), PG_TIMEOUT));
    WITNESS_ENFORCED(SQL_MEMORY_BYTES, 200 * 60000,
                     text_is(ask(&client, ENDLESS "select randomblob(60000) from s limit 200"),
                             "out of memory"));
    for (int size = LIMIT_SQL_VALUE_BYTES - 1; size <= LIMIT_SQL_VALUE_BYTES + 1; size += 2) {
        char *query = must_format("select length(repeat('a', %d))", size);

        WITNESS_ENFORCED(SQL_VALUE_BYTES, size,
                         text_is(ask(&client, query), "requested length too large"));
        free(query);
    }
    WITNESS_ENFORCED(SQL_DATABASE_BYTES, 20 * 60000,
                     strstr(ask(&client, "create table big as " ENDLESS
                                         "select randomblob(60000) from s limit 20"),
                            "No space left") != NULL);
    assert_string_equal(ask(&client, "select count(*) from users"), "5");
    assert_in_range(bench.sandbox->buffered, 10000, LIMIT_SQL_MEMORY_BYTES);
    disconnect();
}

static const char *ask_redis(const char *lines)
{
    evbuffer_drain(bench.said, SIZE_MAX);
    decoy_bench_session(&bench, &redis_decoy, lines, strlen(lines), 4096);
    evbuffer_add(bench.said, "", 1);
    for (char *at = (char *)buffer_bytes(bench.said); (at = strpbrk(at, "\r\n"));)
        *at = *at == '\r' ? ',' : ' ';
    return (const char *)buffer_bytes(bench.said);
}

static void redis_keeps_each_type(void **state)
{
    static const char *const cases[][2] = {
        {"set n 41\nincr n\nset n 1 nx\nappend n x\nincr n\n",
         "+OK, :42, $-1, :3, -ERR value is not an integer or out of range, "},
        {"hset h a 1 b 2\nhincrby h a 4\nhdel h b\nhgetall h\n", ":2, :5, :1, *2, $1, a, $1, 5, "},
        {"rpush l a b a c\nlrem l -1 a\nlpop l\nlrange l -9 9\n",
         ":4, :1, $1, a, *2, $1, b, $1, c, "},
        {"sadd s a a b\nsrem s a\nsmembers s\nspop s\nexists s\n",
         ":2, :1, *1, $1, b, $1, b, :0, "},
        {"zadd z 9 a 2 b\nzrange z 0 -1\n", ":2, *2, $1, b, $1, a, "},
        {"get h\n", "-WRONGTYPE Operation against a key holding the wrong kind of value, "},
        {"setex e 60 v\nttl e\npersist e\nttl e\nexpireat e 1\nget e\nttl e\n",
         "+OK, :60, :1, :-1, :1, $-1, :-2, "},
        {"scan 0 match ? type list\nselect 1\ndbsize\n", "*2, $1, 0, *1, $1, l, +OK, :0, "},
        {"multi\nset m 1\nincr m\nexec\n", "+OK, +QUEUED, +QUEUED, *2, +OK, :2, "},
        {"multi\nincr m\ndiscard\nget m\n", "+OK, +QUEUED, +OK, $1, 2, "},
        {"multi\nget\nexec\n", "+OK, -ERR wrong number of arguments for 'get' command, -EXECABORT "
                               "Transaction discarded because of previous errors., "},
        {"flushall\nkeys *\n", "+OK, *0, "},
    };
    char *append = must_format("append big %0*d\n", LIMIT_REDIS_VALUE_BYTES / 5 + 1, 0);

    (void)state;
    decoy_bench_open(&bench, "aws");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(ask_redis(cases[i][0]), cases[i][1]);
    for (int i = 1; i <= 5; i++)
        WITNESS_ENFORCED(REDIS_VALUE_BYTES, i * (LIMIT_REDIS_VALUE_BYTES / 5 + 1),
                         text_after(ask_redis(append), "-OOM") != NULL);
    decoy_bench_close(&bench);
    free(append);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(postgres_is_understood),
        cmocka_unit_test(mysql_is_understood),
        cmocka_unit_test(sqlite_itself_refuses_files_and_unbounded_functions),
        cmocka_unit_test(a_commit_is_seen_by_others_and_the_later_writer_fails),
        cmocka_unit_test(each_limit_fails_the_statement_and_no_more),
        cmocka_unit_test(redis_keeps_each_type),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
