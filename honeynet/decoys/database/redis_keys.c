// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's Redis commands on strings, and on keys of any type.
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/decoys/database/redis_command.h"

#define FAR_FUTURE (INT64_MAX / 4000)

static const char *const type_names[] = {"none", "string", "list", "set", "hash", "zset"};

static bool save_string(struct redis_command *command, const char *key, struct redis_word word,
                        int64_t expires)
{
    return redis_save(command, key, &(struct redis_value){REDIS_STRING, expires, {&word, 1}, NULL});
}

// `unit` is a verb or an option: a P in it means milliseconds, and AT a time since 1970.
static bool read_expiry(struct redis_command *command, const char *unit, size_t index,
                        int64_t *expires)
{
    if (!redis_number(command, redis_argument(command, index), expires))
        return false;
    if (*expires > FAR_FUTURE || *expires < -FAR_FUTURE) {
        redis_say_error(command, "ERR invalid expire time");
        return false;
    }
    *expires =
        *expires * ((*unit | 0x20) == 'p' ? 1 : 1000) + (strcasestr(unit, "at") ? 0 : redis_now());
    *expires += *expires == 0;
    return true;
}

static void run_set(struct redis_command *command)
{
    bool is_timed = redis_is(command, "SETEX PSETEX");
    bool gets = redis_is(command, "GETSET") || redis_option(command, 3, "GET"), sets;
    size_t timed = is_timed ? 2 : redis_option(command, 3, "EX PX EXAT PXAT");
    struct redis_value *old = &command->value;
    int64_t expires = 0;

    redis_load(command, redis_argument(command, 1), old);
    if (redis_option(command, 3, "KEEPTTL"))
        expires = old->expires;
    if (timed &&
        !read_expiry(command, redis_argument(command, is_timed ? 0 : timed - 1), timed, &expires))
        return;
    sets = is_timed || (old->type ? !redis_is(command, "SETNX") && !redis_option(command, 3, "NX")
                                  : !redis_option(command, 3, "XX"));
    if (sets &&
        !save_string(command, redis_argument(command, 1), command->words.at[2 + is_timed], expires))
        return;
    if (redis_is(command, "SETNX"))
        redis_say_number(command, sets);
    else if (!is_timed && (gets || !sets))
        redis_say_word(command, gets ? old->items.at : NULL);
    else
        redis_say_ok(command);
}

static void run_mset(struct redis_command *command)
{
    for (size_t i = 1; i + 1 < command->words.count; i += 2)
        if (!save_string(command, redis_argument(command, i), command->words.at[i + 1], 0))
            return;
    redis_say_ok(command);
}

static void run_get(struct redis_command *command)
{
    const struct redis_word *word = command->value.items.at;

    if (redis_is(command, "STRLEN"))
        redis_say_number(command, word ? (int64_t)word->size : 0);
    else
        redis_say_word(command, word);
    if (redis_is(command, "GETDEL"))
        redis_save(command, redis_argument(command, 1), &(struct redis_value){0});
}

static void run_mget(struct redis_command *command)
{
    size_t size = 0;

    redis_say_count(command, '*', command->words.count - 1);
    for (size_t i = 1; i < command->words.count; i++) {
        struct redis_value value = {0};

        // Naming one large key many times must not make a huge reply.
        if (size <= LIMIT_REDIS_VALUE_BYTES)
            redis_load(command, redis_argument(command, i), &value);
        for (size_t item = 0; item < value.items.count; item++)
            size += value.items.at[item].size + 1;
        redis_say_word(command, value.type == REDIS_STRING ? value.items.at : NULL);
        redis_value_free(&value);
    }
    command->faked = "the values of Redis keys";
}

static void run_append(struct redis_command *command)
{
    struct redis_word old =
        command->value.type ? *command->value.items.at : (struct redis_word){"", 0};
    struct redis_word more = command->words.at[2];
    char *joined = must_alloc(old.size + more.size + 1);

    memcpy(mempcpy(joined, old.bytes, old.size), more.bytes, more.size);
    if (save_string(command, redis_argument(command, 1),
                    (struct redis_word){joined, old.size + more.size}, command->value.expires))
        redis_say_number(command, (int64_t)(old.size + more.size));
    free(joined);
}

static void run_increment(struct redis_command *command)
{
    int64_t number, step;
    char text[24];

    if (!redis_number(command, command->value.type ? command->value.items.at->bytes : "0",
                      &number) ||
        !redis_number(command, redis_is(command, "INCR DECR") ? "1" : redis_argument(command, 2),
                      &step))
        return;
    if (redis_is(command, "INCR INCRBY") ? __builtin_add_overflow(number, step, &number)
                                         : __builtin_sub_overflow(number, step, &number))
        redis_say_error(command, "ERR increment or decrement would overflow");
    else if (save_string(
                 command, redis_argument(command, 1),
                 (struct redis_word){text, (size_t)sprintf(text, "%lld", (long long)number)},
                 command->value.expires))
        redis_say_number(command, number);
}

static void run_count_keys(struct redis_command *command)
{
    struct store *store = &command->session->flow->sandbox->store;
    char *space = redis_space(command);
    int64_t count = 0;

    for (size_t i = 1; i < command->words.count; i++) {
        count += redis_is_live(store_get(store, space, redis_argument(command, i)));
        if (redis_is(command, "DEL UNLINK"))
            redis_save(command, redis_argument(command, i), &(struct redis_value){0});
    }
    redis_say_number(command, count);
    free(space);
}

static void run_describe(struct redis_command *command)
{
    struct redis_value *value = &command->value;
    int64_t left;

    redis_load(command, redis_argument(command, 1), value);
    left = value->expires - redis_now();
    if (redis_is(command, "TYPE"))
        decoy_session_say(command->session, "+%s\r\n", type_names[value->type]);
    else
        redis_say_number(command, !value->type               ? -2
                                  : !value->expires          ? -1
                                  : redis_is(command, "TTL") ? (left + 500) / 1000
                                                             : left);
}

static void run_expire(struct redis_command *command)
{
    struct redis_value *value = &command->value;
    int64_t expires = 0;
    bool changes;

    if (!redis_is(command, "PERSIST") &&
        !read_expiry(command, redis_argument(command, 0), 2, &expires))
        return;
    redis_load(command, redis_argument(command, 1), value);
    changes = value->type && (expires || value->expires);
    value->expires = expires;
    if (!changes || redis_save(command, redis_argument(command, 1), value))
        redis_say_number(command, changes);
}

static void run_rename(struct redis_command *command)
{
    redis_load(command, redis_argument(command, 1), &command->value);
    if (!command->value.type) {
        redis_say_error(command, "ERR no such key");
    } else if (redis_save(command, redis_argument(command, 2), &command->value)) {
        if (!text_is(redis_argument(command, 1), redis_argument(command, 2)))
            redis_save(command, redis_argument(command, 1), &(struct redis_value){0});
        redis_say_ok(command);
    }
}

// A scan gives everything at once, as Redis may.
static void run_keys(struct redis_command *command)
{
    const struct store *store = &command->session->flow->sandbox->store;
    size_t match = redis_is(command, "KEYS") ? 1 : redis_option(command, 2, "MATCH"),
           type = redis_option(command, 2, "TYPE");
    char *space = redis_space(command);
    struct redis_words keys = {0};

    for (const struct store_item *item = NULL; (item = store_next(store, space, item));)
        if (redis_is_live(item) &&
            (!match || redis_matches(redis_argument(command, match), item->key)) &&
            (!type || text_among(redis_argument(command, type), type_names[(uint8_t)*item->bytes])))
            redis_insert(&keys, keys.count, (struct redis_word){item->key, strlen(item->key)});
    if (redis_is(command, "DBSIZE")) {
        redis_say_number(command, (int64_t)keys.count);
    } else if (redis_is(command, "RANDOMKEY")) {
        redis_say_word(command, keys.at);
    } else {
        if (redis_is(command, "SCAN"))
            buffer_text(command->session->out, "*2\r\n$1\r\n0\r\n");
        redis_say_count(command, '*', keys.count);
        for (size_t i = 0; i < keys.count; i++)
            redis_say_word(command, &keys.at[i]);
    }
    command->faked = "a list of Redis keys";
    free(keys.at);
    free(space);
}

const struct redis_verb redis_key_verbs[] = {
    {"SET SETNX GETSET", 2, REDIS_NONE, run_set},
    {"SETEX PSETEX", 3, REDIS_NONE, run_set},
    {"MSET", 2, REDIS_NONE, run_mset},
    {"GET GETDEL STRLEN", 1, REDIS_STRING, run_get},
    {"MGET", 1, REDIS_NONE, run_mget},
    {"APPEND", 2, REDIS_STRING, run_append},
    {"INCR DECR", 1, REDIS_STRING, run_increment},
    {"INCRBY DECRBY", 2, REDIS_STRING, run_increment},
    {"DEL UNLINK EXISTS TOUCH", 1, REDIS_NONE, run_count_keys},
    {"TYPE TTL PTTL", 1, REDIS_NONE, run_describe},
    {"EXPIRE PEXPIRE EXPIREAT PEXPIREAT", 2, REDIS_NONE, run_expire},
    {"PERSIST", 1, REDIS_NONE, run_expire},
    {"RENAME", 2, REDIS_NONE, run_rename},
    {"KEYS SCAN", 1, REDIS_NONE, run_keys},
    {"DBSIZE RANDOMKEY", 0, REDIS_NONE, run_keys},
    {NULL, 0, REDIS_NONE, NULL},
};
