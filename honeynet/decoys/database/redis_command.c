// SPDX-License-Identifier: BSD-3-Clause
// Reads the arguments of a sandbox's Redis command, writes replies, and keeps values in the store:
// the type, the time of expiry, and then each item with its length and a terminator.
#include "honeynet/decoys/database/redis_command.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    KEY_BYTES = 256,
    PATTERN_BYTES = 64,
};

void redis_insert(struct redis_words *words, size_t index, struct redis_word word)
{
    words->at = must_grow(words->at, words->count, sizeof(word));
    memmove(words->at + index + 1, words->at + index, (words->count++ - index) * sizeof(word));
    words->at[index] = word;
}

void redis_remove(struct redis_words *words, size_t index, size_t count)
{
    words->count -= count;
    if (count > 0)
        memmove(words->at + index, words->at + index + count,
                (words->count - index) * sizeof(*words->at));
}

const char *redis_argument(const struct redis_command *command, size_t index)
{
    return index < command->words.count ? command->words.at[index].bytes : "";
}

bool redis_is(const struct redis_command *command, const char *verbs)
{
    return text_among(redis_argument(command, 0), verbs);
}

size_t redis_option(const struct redis_command *command, size_t first, const char *option)
{
    for (size_t i = first; i < command->words.count; i++)
        if (text_among(redis_argument(command, i), option))
            return i + 1;
    return 0;
}

bool redis_number(struct redis_command *command, const char *text, int64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoll(text, &end, 10);
    if (*text && !*end && !errno)
        return true;
    redis_say_error(command, "ERR value is not an integer or out of range");
    return false;
}

// Matching takes the product of the lengths, so both are bounded.
bool redis_matches(const char *pattern, const char *text)
{
    return text_is(pattern, "*") || (strlen(pattern) <= PATTERN_BYTES &&
                                     strlen(text) <= KEY_BYTES && fnmatch(pattern, text, 0) == 0);
}

void redis_say_error(struct redis_command *command, const char *text)
{
    decoy_session_say(command->session, "-%s\r\n", text);
    command->failed = true;
}

void redis_say_ok(struct redis_command *command)
{
    decoy_session_say(command->session, "+OK\r\n");
}

void redis_say_number(struct redis_command *command, int64_t number)
{
    decoy_session_say(command->session, ":%lld\r\n", (long long)number);
}

void redis_say_word(struct redis_command *command, const struct redis_word *word)
{
    struct evbuffer *out = command->session->out;

    if (word) {
        evbuffer_add_printf(out, "$%zu\r\n", word->size);
        evbuffer_add(out, word->bytes, word->size);
    }
    buffer_text(out, word ? "\r\n" : command->is_resp3 ? "_\r\n" : "$-1\r\n");
}

void redis_say_text(struct redis_command *command, const char *text)
{
    redis_say_word(command, &(struct redis_word){text, strlen(text)});
}

void redis_say_count(struct redis_command *command, char kind, size_t count)
{
    evbuffer_add_printf(command->session->out, "%c%zu\r\n", command->is_resp3 ? kind : '*',
                        command->is_resp3 && kind == '%' ? count / 2 : count);
}

int64_t redis_now(void)
{
    return (int64_t)(clock_wall() / MILLISECOND);
}

static struct store *store_of(const struct redis_command *command)
{
    return &command->session->flow->sandbox->store;
}

static bool put(struct store *store, const char *space, const char *key,
                const struct redis_value *value)
{
    struct evbuffer *bytes = buffer_create();
    bool fits;

    buffer_le(bytes, value->type, 1);
    buffer_le(bytes, (uint64_t)value->expires, 8);
    for (size_t i = 0; i < value->items.count; i++) {
        buffer_string(bytes, value->items.at[i].bytes, value->items.at[i].size);
        evbuffer_add(bytes, "", 1);
    }
    if ((fits = evbuffer_get_length(bytes) <= LIMIT_REDIS_VALUE_BYTES && strlen(key) <= KEY_BYTES))
        store_put(store, space, key, buffer_bytes(bytes), evbuffer_get_length(bytes), time(NULL));
    buffer_destroy(bytes);
    return fits;
}

static void fill(struct redis_command *command, const char *space)
{
    // The key, and then its items.
    static const struct {
        enum redis_type type;
        const char *words;
    } keys[] = {
        {REDIS_STRING, "config:payments:api_key ${api_key}"},
        {REDIS_STRING, "config:database:host db.${domain}"},
        {REDIS_STRING, "session:${suffix} {\"user\":\"${admin}\",\"role\":\"admin\"}"},
        {REDIS_HASH, "user:1 username ${admin} email ${admin}@${domain} role admin"},
        {REDIS_LIST, "queue:${app} {\"job\":\"export\",\"bucket\":\"${bucket}\"}"},
        {REDIS_SET, "features:enabled audit_log sso"},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *key = decoy_flow_expand(command->session->flow, keys[i].words);
        struct redis_value value = {.type = keys[i].type};

        for (char *word = line_split(key), *next; *word; word = next) {
            next = line_split(word);
            redis_insert(&value.items, value.items.count, (struct redis_word){word, strlen(word)});
        }
        put(store_of(command), space, key, &value);
        redis_value_free(&value);
        free(key);
    }
}

char *redis_space(struct redis_command *command)
{
    char *space = must_format("redis %d %s", command->database,
                              decoy_flow_host(command->session->flow)->name);

    if (command->database == 0 && !store_get(store_of(command), "redis", space)) {
        store_put(store_of(command), "redis", space, NULL, 0, 0);
        fill(command, space);
    }
    return space;
}

bool redis_is_live(const struct store_item *item)
{
    struct cursor bytes =
        item && item->bytes ? cursor_of(item->bytes, item->size) : cursor_of(NULL, 0);
    uint8_t type = cursor_u8(&bytes);
    int64_t expires = (int64_t)cursor_le(&bytes, 8);

    return type != REDIS_NONE && (!expires || expires > redis_now());
}

void redis_load(struct redis_command *command, const char *key, struct redis_value *value)
{
    char *space = redis_space(command);
    const struct store_item *item = store_get(store_of(command), space, key);
    struct cursor bytes;

    *value = (struct redis_value){0};
    free(space);
    if (!redis_is_live(item))
        return;
    value->bytes = memcpy(must_alloc(item->size), item->bytes, item->size);
    bytes = cursor_of(value->bytes, item->size);
    value->type = cursor_u8(&bytes);
    value->expires = (int64_t)cursor_le(&bytes, 8);
    while (bytes.left > 0) {
        size_t size = cursor_be32(&bytes);

        redis_insert(&value->items, value->items.count,
                     (struct redis_word){(const char *)cursor_take(&bytes, size + 1), size});
    }
}

void redis_value_free(struct redis_value *value)
{
    free(value->items.at);
    free(value->bytes);
}

bool redis_save(struct redis_command *command, const char *key, const struct redis_value *value)
{
    char *space = redis_space(command);
    bool saved = value->items.count == 0 || put(store_of(command), space, key, value);

    if (value->items.count == 0)
        store_remove(store_of(command), space, key);
    if (!saved)
        redis_say_error(command, REDIS_OUT_OF_MEMORY);
    command->faked = "a change to Redis keys";
    free(space);
    return saved;
}
