// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's Redis commands on the connection and the server.
#include <stdlib.h>

#include "honeynet/decoys/database/redis_command.h"

enum {
    DATABASES = 16
};

static void say_template(struct redis_command *command, const char *template)
{
    char *text = decoy_flow_expand(command->session->flow, template);

    redis_say_text(command, text);
    free(text);
}

static void run_ping(struct redis_command *command)
{
    if (command->words.count > 1)
        redis_say_word(command, &command->words.at[1]);
    else
        decoy_session_say(command->session, "+PONG\r\n");
}

static void run_hello(struct redis_command *command)
{
    const char *version = redis_argument(command, 1);

    if (*version && !text_among(version, "2 3")) {
        redis_say_error(command, "NOPROTO unsupported protocol version");
        return;
    }
    command->is_resp3 = *version ? *version == '3' : command->is_resp3;
    redis_say_count(command, '%', 8);
    buffer_text(command->session->out, "$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n");
    say_template(command, "${redis_version}");
    evbuffer_add_printf(command->session->out,
                        "$5\r\nproto\r\n:%d\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n",
                        2 + command->is_resp3);
}

static void run_select(struct redis_command *command)
{
    uint64_t index;

    if (number_parse(redis_argument(command, 1), DATABASES - 1, &index)) {
        command->database = (int)index;
        redis_say_ok(command);
    } else {
        redis_say_error(command, "ERR DB index is out of range");
    }
}

static void run_info(struct redis_command *command)
{
    struct decoy_flow *flow = command->session->flow;
    struct redis_command each = {.session = command->session};
    struct evbuffer *text = buffer_create();

    decoy_flow_print(
        flow, text,
        "# Server\r\nredis_version:${redis_version}\r\nredis_mode:standalone\r\n"
        "os:Linux ${kernel} x86_64\r\narch_bits:64\r\nrun_id:${hash}\r\ntcp_port:%u\r\n"
        "uptime_in_days:${uptime_days}\r\nconfig_file:/etc/redis/redis.conf\r\n\r\n"
        "# Clients\r\nconnected_clients:${patch}\r\n\r\n# Memory\r\nused_memory:1187432\r\n"
        "used_memory_human:1.13M\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"
        "# Replication\r\nrole:master\r\nconnected_slaves:0\r\n\r\n# Keyspace\r\n",
        flow->ticket.tuple.dest_port);
    for (; each.database < DATABASES; each.database++) {
        char *space = redis_space(&each);
        size_t count = 0;

        for (const struct store_item *item = NULL;
             (item = store_next(&flow->sandbox->store, space, item));)
            count += redis_is_live(item);
        if (count > 0)
            evbuffer_add_printf(text, "db%d:keys=%zu,expires=0,avg_ttl=0\r\n", each.database,
                                count);
        free(space);
    }
    redis_say_word(
        command, &(struct redis_word){(const char *)buffer_bytes(text), evbuffer_get_length(text)});
    buffer_destroy(text);
}

static void run_accept(struct redis_command *command)
{
    if (redis_is(command, "CONFIG SAVE BGSAVE SLAVEOF REPLICAOF FLUSHALL FLUSHDB"))
        command->faked = "an administrative command to Redis";
    command->session->done = redis_is(command, "QUIT");
    redis_say_ok(command);
}

static void run_flush(struct redis_command *command)
{
    struct store *store = &command->session->flow->sandbox->store;

    for (struct redis_command each = {.session = command->session}; each.database < DATABASES;
         each.database++) {
        char *space = redis_space(&each);

        if (each.database == command->database || redis_is(command, "FLUSHALL"))
            for (const struct store_item *item; (item = store_next(store, space, NULL));)
                store_remove(store, space, item->key);
        free(space);
    }
    run_accept(command);
}

static void run_config(struct redis_command *command)
{
    static const char *const settings[][2] = {
        {"dir", "/var/lib/redis"}, {"dbfilename", "dump.rdb"}, {"save", "3600 1 300 100"},
        {"appendonly", "no"},      {"bind", "0.0.0.0"},        {"databases", "16"},
        {"maxmemory", "0"},        {"protected-mode", "no"},   {"requirepass", ""},
    };
    struct store *store = &command->session->flow->sandbox->store;
    char *space = must_format("redis config %s", decoy_flow_host(command->session->flow)->name);
    const char *name = redis_argument(command, 2), *value = redis_argument(command, 3);
    bool gets = text_among(redis_argument(command, 1), "GET");
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        count += redis_matches(name, settings[i][0]);
        if (text_among(redis_argument(command, 1), "SET") && text_among(name, settings[i][0]))
            store_put(store, space, settings[i][0], value, strlen(value), time(NULL));
    }
    if (gets)
        redis_say_count(command, '%', 2 * count);
    else
        run_accept(command);
    for (size_t i = 0; gets && i < COUNT_OF(settings); i++) {
        const struct store_item *item = store_get(store, space, settings[i][0]);

        if (redis_matches(name, settings[i][0])) {
            redis_say_text(command, settings[i][0]);
            redis_say_text(command, item && item->bytes ? item->bytes : settings[i][1]);
        }
    }
    free(space);
}

static void run_client(struct redis_command *command)
{
    const char *what = redis_argument(command, 1);

    if (text_among(what, "ID"))
        redis_say_number(command, command->session->flow->ticket.tuple.src_port);
    else if (text_among(what, "LIST INFO"))
        say_template(command, "id=7 addr=${address}:41822 fd=8 name= age=0 db=0 user=default\n");
    else if (text_among(what, "WHOAMI"))
        redis_say_text(command, "default");
    else if (text_among(what, "GETNAME"))
        redis_say_word(command, NULL);
    else
        redis_say_ok(command);
}

static void run_nothing(struct redis_command *command)
{
    if (redis_is(command, "PUBLISH"))
        redis_say_number(command, 0);
    else
        redis_say_count(command, '*', 0);
}

static void run_refuse(struct redis_command *command)
{
    char *text = must_format("NOPERM this user has no permissions to run the '%s' command",
                             redis_argument(command, 0));

    redis_say_error(command, text);
    free(text);
}

static void run_acl(struct redis_command *command)
{
    (text_among(redis_argument(command, 1), "WHOAMI") ? run_client : run_refuse)(command);
}

const struct redis_verb redis_server_verbs[] = {
    {"PING", 0, REDIS_NONE, run_ping},
    {"ECHO", 1, REDIS_NONE, run_ping},
    {"HELLO", 0, REDIS_NONE, run_hello},
    {"SELECT", 1, REDIS_NONE, run_select},
    {"INFO", 0, REDIS_NONE, run_info},
    {"FLUSHALL FLUSHDB", 0, REDIS_NONE, run_flush},
    {"CONFIG", 1, REDIS_NONE, run_config},
    {"CLIENT", 1, REDIS_NONE, run_client},
    {"ACL", 1, REDIS_NONE, run_acl},
    {"QUIT SAVE BGSAVE UNWATCH", 0, REDIS_NONE, run_accept},
    {"AUTH WATCH SLAVEOF REPLICAOF", 1, REDIS_NONE, run_accept},
    {"COMMAND SLOWLOG PUBSUB PUBLISH", 0, REDIS_NONE, run_nothing},
    {"EVAL EVALSHA SCRIPT FUNCTION MODULE DEBUG SHUTDOWN MONITOR SUBSCRIBE PSUBSCRIBE SYNC PSYNC "
     "REPLCONF MIGRATE DUMP RESTORE MEMORY CLUSTER",
     0, REDIS_NONE, run_refuse},
    {NULL, 0, REDIS_NONE, NULL},
};
