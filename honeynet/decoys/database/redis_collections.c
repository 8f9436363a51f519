// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's Redis commands on lists, sets, hashes and sorted sets. Each is a plain array.
#include <stdio.h>
#include <stdlib.h>

#include "honeynet/decoys/database/redis_command.h"

static size_t stride_of(const struct redis_command *command)
{
    return command->value.type >= REDIS_HASH ? 2 : 1;
}

static bool is_same(struct redis_word a, struct redis_word b)
{
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

// The index of the member or field that this argument names, or else the count of items.
static size_t find(const struct redis_command *command, size_t argument)
{
    const struct redis_words *items = &command->value.items;
    size_t index = 0, stride = stride_of(command);

    while (index < items->count && !is_same(items->at[index], command->words.at[argument]))
        index += stride;
    return index;
}

static bool save(struct redis_command *command)
{
    return redis_save(command, redis_argument(command, 1), &command->value);
}

static void save_and_count(struct redis_command *command, size_t count)
{
    if (save(command))
        redis_say_number(command, (int64_t)count);
}

// Returns whether it is new.
static bool put_pair(struct redis_command *command, size_t argument, struct redis_word value)
{
    struct redis_words *items = &command->value.items;
    size_t index = find(command, argument);
    bool is_new = index == items->count;

    redis_remove(items, index, is_new ? 0 : 2);
    if (command->value.type == REDIS_ZSET) {
        double score = strtod(value.bytes, NULL);
        size_t low = 0, high = items->count / 2;

        while (low < high) {
            size_t middle = (low + high) / 2;

            if (strtod(items->at[2 * middle + 1].bytes, NULL) <= score)
                low = middle + 1;
            else
                high = middle;
        }
        index = 2 * low;
    }
    redis_insert(items, index, value);
    redis_insert(items, index, command->words.at[argument]);
    return is_new;
}

static void run_add_pairs(struct redis_command *command)
{
    bool is_sorted = command->value.type == REDIS_ZSET;
    size_t added = 0;

    if (command->words.count % 2) {
        redis_say_error(command, "ERR syntax error");
        return;
    }
    for (size_t i = 2; i < command->words.count; i += 2)
        if (!redis_is(command, "HSETNX") || find(command, i) == command->value.items.count)
            added += put_pair(command, i + is_sorted, command->words.at[i + !is_sorted]);
    if (!redis_is(command, "HMSET"))
        save_and_count(command, added);
    else if (save(command))
        redis_say_ok(command);
}

static const struct redis_word *value_of(const struct redis_command *command, size_t argument)
{
    size_t index = find(command, argument);

    return index < command->value.items.count ? &command->value.items.at[index + 1] : NULL;
}

static void run_hincrby(struct redis_command *command)
{
    const struct redis_word *old = value_of(command, 2);
    int64_t number, step;
    char text[24];

    if (!redis_number(command, old ? old->bytes : "0", &number) ||
        !redis_number(command, redis_argument(command, 3), &step))
        return;
    number = (int64_t)((uint64_t)number + (uint64_t)step);
    put_pair(command, 2,
             (struct redis_word){text, (size_t)sprintf(text, "%lld", (long long)number)});
    save_and_count(command, (size_t)number);
}

static void run_get_values(struct redis_command *command)
{
    size_t end = redis_is(command, "HMGET") ? command->words.count : 3, size = 0;

    if (redis_is(command, "HMGET"))
        redis_say_count(command, '*', end - 2);
    for (size_t i = 2; i < end; i++) {
        // Naming one large field many times must not make a huge reply.
        const struct redis_word *value =
            size <= LIMIT_REDIS_VALUE_BYTES ? value_of(command, i) : NULL;

        size += value ? value->size : 0;
        redis_say_word(command, value);
    }
}

static void run_add(struct redis_command *command)
{
    struct redis_words *items = &command->value.items;
    size_t before = command->value.type == REDIS_SET ? items->count : 0;

    for (size_t i = 2; i < command->words.count; i++)
        if (command->value.type == REDIS_LIST || find(command, i) == items->count)
            redis_insert(items, redis_is(command, "LPUSH") ? 0 : items->count,
                         command->words.at[i]);
    save_and_count(command, items->count - before);
}

static void run_remove(struct redis_command *command)
{
    struct redis_words *items = &command->value.items;
    size_t before = items->count;

    for (size_t i = 2, index; i < command->words.count; i++)
        if ((index = find(command, i)) < items->count)
            redis_remove(items, index, stride_of(command));
    save_and_count(command, (before - items->count) / stride_of(command));
}

static void run_lrem(struct redis_command *command)
{
    struct redis_words *items = &command->value.items;
    size_t count = items->count, removed = 0;
    int64_t most;

    if (!redis_number(command, redis_argument(command, 2), &most))
        return;
    // A negative count works from the tail, so the items that stay gather there.
    for (size_t step = 0; step < count; step++) {
        size_t i = most < 0 ? count - 1 - step : step;

        if (is_same(items->at[i], command->words.at[3]) &&
            (!most || (most < 0 ? -(int64_t)removed > most : (int64_t)removed < most)))
            removed++;
        else
            items->at[most < 0 ? i + removed : i - removed] = items->at[i];
    }
    redis_remove(items, most < 0 ? 0 : count - removed, removed);
    save_and_count(command, removed);
}

static void run_has(struct redis_command *command)
{
    redis_say_number(command, find(command, 2) < command->value.items.count);
}

static void run_length(struct redis_command *command)
{
    redis_say_number(command, (int64_t)(command->value.items.count / stride_of(command)));
}

static void run_all(struct redis_command *command)
{
    const struct redis_words *items = &command->value.items;
    size_t match = redis_option(command, 3, "MATCH"), stride = stride_of(command);
    struct redis_words chosen = {0};

    for (size_t i = 0; i < items->count; i++)
        if (!redis_is(command, i % 2 ? "HKEYS" : "HVALS") &&
            (!match ||
             redis_matches(redis_argument(command, match), items->at[i - i % stride].bytes)))
            redis_insert(&chosen, chosen.count, items->at[i]);
    if (redis_is(command, "HSCAN SSCAN ZSCAN"))
        buffer_text(command->session->out, "*2\r\n$1\r\n0\r\n");
    redis_say_count(command,
                    redis_is(command, "HGETALL")    ? '%'
                    : redis_is(command, "SMEMBERS") ? '~'
                                                    : '*',
                    chosen.count);
    for (size_t i = 0; i < chosen.count; i++)
        redis_say_word(command, &chosen.at[i]);
    free(chosen.at);
}

static void run_range(struct redis_command *command)
{
    struct redis_words *items = &command->value.items;
    size_t stride = stride_of(command),
           width = stride == 2 && redis_option(command, 4, "WITHSCORES") ? 2 : 1;
    int64_t length = (int64_t)(items->count / stride), first, last;
    size_t count;

    if (!redis_number(command, redis_argument(command, 2), &first) ||
        !redis_number(command, redis_argument(command, redis_is(command, "LINDEX") ? 2 : 3), &last))
        return;
    first = first >= 0 ? first : first < -length ? 0 : first + length;
    last = last >= length ? length - 1 : last < 0 ? last + length : last;
    count = first <= last ? (size_t)(last - first + 1) : 0;
    if (redis_is(command, "LINDEX")) {
        redis_say_word(command, count ? &items->at[first] : NULL);
    } else if (redis_is(command, "LTRIM")) {
        redis_remove(items, 0, count ? (size_t)first : 0);
        items->count = count;
        if (save(command))
            redis_say_ok(command);
    } else {
        redis_say_count(command, '*', count * width);
        for (int64_t i = first; i <= last; i++)
            for (size_t part = 0; part < width; part++)
                redis_say_word(
                    command,
                    &items->at[(size_t)(redis_is(command, "ZREVRANGE") ? length - 1 - i : i) *
                                   stride +
                               part]);
    }
}

// A blocking pop of an empty list times out at once.
static void run_pop(struct redis_command *command)
{
    struct redis_words *items = &command->value.items;
    bool blocks = redis_is(command, "BLPOP BRPOP"), has_count = !blocks && command->words.count > 2;
    int64_t count = 1;

    if (has_count && !redis_number(command, redis_argument(command, 2), &count))
        return;
    if (items->count == 0) {
        redis_say_word(command, NULL);
        return;
    }
    count = (int64_t)size_min((size_t)count, items->count);
    if (blocks || has_count)
        redis_say_count(command, '*', (size_t)count + blocks);
    if (blocks)
        redis_say_word(command, &command->words.at[1]);
    if (redis_is(command, "LPOP BLPOP")) {
        for (int64_t i = 0; i < count; i++)
            redis_say_word(command, &items->at[i]);
        redis_remove(items, 0, (size_t)count);
    } else {
        while (count-- > 0)
            redis_say_word(command, &items->at[--items->count]);
    }
    save(command);
}

const struct redis_verb redis_collection_verbs[] = {
    {"HSET HMSET HSETNX", 3, REDIS_HASH, run_add_pairs},
    {"HGET HMGET", 2, REDIS_HASH, run_get_values},
    {"HINCRBY", 3, REDIS_HASH, run_hincrby},
    {"HDEL", 2, REDIS_HASH, run_remove},
    {"HEXISTS", 2, REDIS_HASH, run_has},
    {"HLEN", 1, REDIS_HASH, run_length},
    {"HGETALL HKEYS HVALS HSCAN", 1, REDIS_HASH, run_all},
    {"LPUSH RPUSH", 2, REDIS_LIST, run_add},
    {"LPOP RPOP BLPOP BRPOP", 1, REDIS_LIST, run_pop},
    {"LRANGE LTRIM LINDEX", 2, REDIS_LIST, run_range},
    {"LREM", 3, REDIS_LIST, run_lrem},
    {"LLEN", 1, REDIS_LIST, run_length},
    {"SADD", 2, REDIS_SET, run_add},
    {"SREM", 2, REDIS_SET, run_remove},
    {"SPOP", 1, REDIS_SET, run_pop},
    {"SISMEMBER", 2, REDIS_SET, run_has},
    {"SCARD", 1, REDIS_SET, run_length},
    {"SMEMBERS SSCAN", 1, REDIS_SET, run_all},
    {"ZADD", 3, REDIS_ZSET, run_add_pairs},
    {"ZSCORE", 2, REDIS_ZSET, run_get_values},
    {"ZREM", 2, REDIS_ZSET, run_remove},
    {"ZCARD", 1, REDIS_ZSET, run_length},
    {"ZRANGE ZREVRANGE", 3, REDIS_ZSET, run_range},
    {"ZSCAN", 1, REDIS_ZSET, run_all},
    {NULL, 0, REDIS_NONE, NULL},
};
