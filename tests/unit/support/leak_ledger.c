// SPDX-License-Identifier: BSD-3-Clause
// Two hash tables that only grow, and a set of bits.
#include "leak_ledger.h"

#include <string.h>

#include "base/util.h"
#include "leak_dice.h"

enum {
    BUCKETS = LEDGER_ENTRIES, // a round fills far fewer than it may
    USED_BITS = 1 << 20,
};

struct index {
    uint32_t count;
    uint32_t buckets[BUCKETS]; // an entry's place plus one, or 0
};

struct ledger {
    struct index flow_index;
    struct index outer_index;
    uint8_t used[USED_BITS / 8];
    struct known_flow flows[LEDGER_ENTRIES];
    struct outer_flow outers[LEDGER_ENTRIES];
};

struct ledger *ledger_new(void)
{
    return must_alloc(sizeof(struct ledger));
}

void ledger_clear(struct ledger *ledger)
{
    memset(ledger, 0, offsetof(struct ledger, flows));
}

static inline uint64_t hash_of(uint64_t scope, const struct ends *ends)
{
    ip_number addresses = ends->src * 31 + ends->dest;
    uint64_t rest = (uint64_t)ends->proto << 32 | (uint64_t)ends->src_port << 16 | ends->dest_port;

    return scramble((uint64_t)(addresses >> 64) * 0x9e3779b1 + (uint64_t)addresses +
                    (rest ^ scope << 40) * UINT64_C(0x9e3779b97f4a7c15));
}

// Each entry has `size` bytes, and begins with its key.
static inline void *find_or_add(struct index *index, void *entries, size_t size, uint32_t scope,
                                const struct ends *ends)
{
    size_t at = hash_of(scope, ends) % BUCKETS;
    struct ledger_key *key;

    for (; index->buckets[at] != 0; at = (at + 1) % BUCKETS) {
        key = (void *)((char *)entries + (index->buckets[at] - 1) * size);
        if (key->scope == scope && ends_equal(&key->ends, ends))
            return key;
    }
    INVARIANT(index->count < LEDGER_ENTRIES - 1);
    key = memset((char *)entries + index->count * size, 0, size);
    *key = (struct ledger_key){*ends, scope};
    index->buckets[at] = ++index->count;
    return key;
}

struct known_flow *ledger_flow(struct ledger *ledger, uint32_t term, const struct ends *ends)
{
    return find_or_add(&ledger->flow_index, ledger->flows, sizeof(struct known_flow), term, ends);
}

struct outer_flow *ledger_outer(struct ledger *ledger, unsigned gate, const struct ends *ends)
{
    return find_or_add(&ledger->outer_index, ledger->outers, sizeof(struct outer_flow), gate, ends);
}

void ledger_add_used(struct ledger *ledger, uint64_t sandbox, const struct ends *ends)
{
    size_t bit = hash_of(sandbox, ends) % USED_BITS;

    ledger->used[bit / 8] |= (uint8_t)(1 << bit % 8);
}

bool ledger_was_used(const struct ledger *ledger, uint64_t sandbox, const struct ends *ends)
{
    size_t bit = hash_of(sandbox, ends) % USED_BITS;

    return ledger->used[bit / 8] >> bit % 8 & 1;
}
