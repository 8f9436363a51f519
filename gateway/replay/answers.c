// SPDX-License-Identifier: BSD-3-Clause
// Remembers a capture's DNS answers in two generations of a map, so that memory has a bound. A key
// is an address, an address and a name, or a family and a name.
#include "replay/answers.h"

#include "base/limit.h"
#include "base/name.h"

struct key {
    char bytes[sizeof(struct addr) + NAME_SIZE];
    size_t size;
};

static struct key key_of(const struct addr *addr, const char *name)
{
    struct key key;

    key.size = sizeof(*addr) + strnlen(name, NAME_SIZE);
    memcpy(key.bytes, addr, sizeof(*addr));
    memcpy(key.bytes + sizeof(*addr), name, key.size - sizeof(*addr));
    return key;
}

// 0.0.0.0 or ::
static struct key family_key(const struct addr *like, const char *name)
{
    struct addr family = addr_is_v4(like) ? addr_from_v4("\0\0\0") : (struct addr){0};

    return key_of(&family, name);
}

static const json_t *find(const struct answers *answers, struct key key)
{
    const json_t *value = json_object_getn(answers->recent, key.bytes, key.size);

    return value ? value : json_object_getn(answers->older, key.bytes, key.size);
}

static void put(struct answers *answers, struct key key, json_t *value)
{
    INVARIANT(json_object_setn_new_nocheck(answers->recent, key.bytes, key.size, value) == 0);
}

void answers_add(struct answers *answers, const char *name, const struct addr *addr)
{
    if (!answers->recent || json_object_size(answers->recent) >= LIMIT_REPLAY_ANSWERS) {
        json_decref(answers->older);
        answers->older = answers->recent;
        answers->recent = json_object();
    }
    put(answers, key_of(addr, ""), json_string_nocheck(name));
    put(answers, key_of(addr, name), json_true());
    put(answers, family_key(addr, name), json_true());
}

void answers_clear(struct answers *answers)
{
    json_decref(answers->recent);
    json_decref(answers->older);
    *answers = (struct answers){0};
}

const char *answers_latest(const struct answers *answers, const struct addr *addr)
{
    return json_string_value(find(answers, key_of(addr, "")));
}

bool answers_pair(const struct answers *answers, const char *name, const struct addr *addr)
{
    return find(answers, key_of(addr, name));
}

bool answers_know(const struct answers *answers, const char *name, const struct addr *like)
{
    return find(answers, family_key(like, name));
}
