// SPDX-License-Identifier: BSD-3-Clause
// One Redis command, its reply, and the keys that it works on.
#pragma once

#include "honeynet/core/session.h"

#define REDIS_OUT_OF_MEMORY "OOM command not allowed when used memory > 'maxmemory'."

// It is terminated too.
struct redis_word {
    const char *bytes;
    size_t size;
};

// Zero it to begin. It does not own the bytes.
struct redis_words {
    struct redis_word *at;
    size_t count;
};

enum redis_type {
    REDIS_NONE,
    REDIS_STRING, // one word
    REDIS_LIST,
    REDIS_SET,
    REDIS_HASH, // fields and values in turn
    REDIS_ZSET, // members and scores in turn, lowest first
};

struct redis_value {
    enum redis_type type;
    int64_t expires; // in milliseconds since 1970, or 0
    struct redis_words items;
    char *bytes; // of the items, as they were loaded
};

struct redis_command {
    struct decoy_session *session;
    struct redis_words words;
    int database;
    bool is_resp3;
    struct redis_value value; // of the first key, if the verb has a type
    const char *faked;
    bool failed;
};

struct redis_verb {
    const char *names;
    size_t arguments;     // at least
    enum redis_type type; // that its first key must have, if it exists
    void (*run)(struct redis_command *command);
};

// Each ends with a zero row.
extern const struct redis_verb redis_key_verbs[], redis_collection_verbs[], redis_server_verbs[];

void redis_insert(struct redis_words *words, size_t index, struct redis_word word);
void redis_remove(struct redis_words *words, size_t index, size_t count);

// Whether the verb is one of these.
bool redis_is(const struct redis_command *command, const char *verbs);
const char *redis_argument(const struct redis_command *command, size_t index); // "" if absent
// The index of the argument after this option, looking from `first`; or 0.
size_t redis_option(const struct redis_command *command, size_t first, const char *option);
// False, after sending the error, unless the text is a whole number.
bool redis_number(struct redis_command *command, const char *text, int64_t *number);
bool redis_matches(const char *pattern, const char *text);

void redis_say_error(struct redis_command *command, const char *text);
void redis_say_ok(struct redis_command *command);
void redis_say_number(struct redis_command *command, int64_t number);
void redis_say_word(struct redis_command *command, const struct redis_word *word); // or NULL
void redis_say_text(struct redis_command *command, const char *text);
// Begins an array ('*'), or what RESP 3 has for a map ('%') or a set ('~'), of so many words.
void redis_say_count(struct redis_command *command, char kind, size_t count);

int64_t redis_now(void);
// The store's collection for the command's database, to free. A host's first has a few keys.
char *redis_space(struct redis_command *command);
void redis_load(struct redis_command *command, const char *key, struct redis_value *value);
void redis_value_free(struct redis_value *value);
// A value with no items is removed. False, after sending the error, if it is too large.
bool redis_save(struct redis_command *command, const char *key, const struct redis_value *value);
bool redis_is_live(const struct store_item *item);
