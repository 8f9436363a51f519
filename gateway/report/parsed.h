// SPDX-License-Identifier: BSD-3-Clause
// A line of JSON as a flat list of its members, which costs far less than jansson's tree. It
// accepts no object that jansson refuses, and of a key that is repeated it also gives the last
// value.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum member_type {
    MEMBER_OTHER, // null, or a fraction
    MEMBER_FALSE,
    MEMBER_TRUE,
    MEMBER_INTEGER,
    MEMBER_TEXT,
    MEMBER_ARRAY,
    MEMBER_OBJECT,
};

enum {
    MEMBER_BUCKETS = 64
};

// What an array or an object holds comes straight after it.
struct member {
    const char *key; // "" in an array
    union {
        const char *text;
        int64_t integer;
    };
    uint32_t key_size;
    uint32_t parent;
    uint32_t span;    // itself, and all that it holds
    uint32_t earlier; // in its bucket, or 0
    uint32_t end;     // of its value, in the line
    enum member_type type;
};

// It starts as zeroes, and may read any number of lines. The first member is the line's object.
struct parsed {
    const char *line; // the caller's, and not terminated
    size_t size;
    struct member *members;
    uint32_t buckets[MEMBER_BUCKETS];

    // The parser's own.
    struct yajl_handle_t *parser;
    char *texts;
    size_t text_room;
    uint32_t count, room, open, depth;
    const char *key;
    uint32_t key_size;
    bool is_unusual;
};

// False unless the line is one object. The line must last as long as the result is used.
bool parsed_read(struct parsed *parsed, const char *line, size_t size);
void parsed_clear(struct parsed *parsed);

static inline uint32_t member_bucket(uint32_t parent, const char *key, size_t size)
{
    uint32_t ends = size ? (uint8_t)key[0] * 5U + (uint8_t)key[size - 1] * 11U : 0;

    return (parent * 7 + (uint32_t)size * 3 + ends) % MEMBER_BUCKETS;
}

// NULL unless `object` is an object with that key. It is inline so that a literal key is hashed
// when the program is compiled.
static inline __attribute__((always_inline)) const struct member *
member_find(const struct parsed *parsed, const struct member *object, const char *key, size_t size)
{
    if (!object)
        return NULL;
    uint32_t parent = (uint32_t)(object - parsed->members);

    for (uint32_t at = parsed->buckets[member_bucket(parent, key, size)]; at;) {
        const struct member *member = &parsed->members[at];

        if (member->parent == parent && member->key_size == size &&
            memcmp(member->key, key, size) == 0)
            return member;
        at = member->earlier;
    }
    return NULL;
}

static inline bool member_is(const struct member *member, enum member_type type)
{
    return member && member->type == type;
}

// Visits what `holder` holds, if it is of that type.
#define MEMBER_FOREACH(holder, kind, each)                                                \
    for (const struct member *holder_ = (holder), *(each) = holder_ ? holder_ + 1 : NULL; \
         member_is(holder_, kind) && (each) < holder_ + holder_->span; (each) += (each)->span)
