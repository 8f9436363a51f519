// SPDX-License-Identifier: BSD-3-Clause
// The flow table. Sandboxes choose its keys, so the hash has a secret.
//
// An index is an array of (hash, flow number) with linear probing, at most half full. Removal
// shifts later entries back, so there are no tombstones. It uses only as much of its array as the
// flows need, to stay in the cache. The memory is mapped at once and touched
// as it is used: freed flows are reused last in, first out.
#include "fastpath/flow.h"

#include <stdlib.h>
#include <sys/mman.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/limit.h"

enum {
    FIRST_MASK = 4095,
    TICK_SHIFT = 16, // a tick is about 65 ms
};

struct bucket {
    uint32_t hash;
    uint32_t number;
};

struct flow_table {
    struct flow *flows; // by number
    struct bucket *inner;
    struct bucket *outer;
    uint32_t mask; // of the part of each index that is in use
    uint32_t full_mask;
    uint32_t capacity;
    uint32_t count;
    uint32_t extent; // the highest number in use since the table was last empty
    uint32_t first_free;
    uint32_t sweep;
    uint8_t secret[XXH3_SECRET_SIZE_MIN];
};

_Static_assert(sizeof(struct flow_key) == 40, "a key has no padding");
_Static_assert(sizeof(struct flow) == 128, "a flow is two cache lines");

static const uint32_t idle_seconds[FLOW_STATE_COUNT] = {
    [FLOW_UNANSWERED] = LIMIT_UDP_SECONDS,
    [FLOW_ANSWERED] = LIMIT_UDP_ANSWERED_SECONDS,
    [FLOW_OPENING] = LIMIT_TCP_OPENING_SECONDS,
    [FLOW_OPEN] = LIMIT_TCP_OPEN_SECONDS,
    [FLOW_HALF_CLOSED] = LIMIT_TCP_HALF_CLOSED_SECONDS,
    [FLOW_CLOSED] = LIMIT_CLOSED_SECONDS,
};

static size_t memory_size(const struct flow_table *table)
{
    return ((size_t)table->capacity + 1) * sizeof(struct flow) +
           2 * ((size_t)table->full_mask + 1) * sizeof(struct bucket);
}

struct flow_table *flow_table_new(uint32_t capacity)
{
    struct flow_table *table = must_alloc(sizeof(*table));

    INVARIANT(capacity > 0 && capacity <= 1U << 28);
    table->capacity = capacity;
    while (table->full_mask < 2 * capacity - 1)
        table->full_mask = table->full_mask * 2 + 1;
    table->mask = table->full_mask & FIRST_MASK;
    table->flows = mmap(NULL, memory_size(table), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    INVARIANT(table->flows != MAP_FAILED);
    // Look-ups are spread over the whole table, so with small pages most would miss the TLB.
    madvise(table->flows, memory_size(table), MADV_HUGEPAGE);
    table->inner = (struct bucket *)(table->flows + capacity + 1);
    table->outer = table->inner + table->full_mask + 1;
    random_bytes(table->secret, sizeof(table->secret));
    return table;
}

void flow_table_free(struct flow_table *table)
{
    if (!table)
        return;
    munmap(table->flows, memory_size(table));
    free(table);
}

uint32_t flow_table_count(const struct flow_table *table)
{
    return table->count;
}

uint32_t flow_table_extent(const struct flow_table *table)
{
    return table->extent;
}

uint32_t flow_number(const struct flow_table *table, const struct flow *flow)
{
    return (uint32_t)(flow - table->flows);
}

struct flow *flow_at(const struct flow_table *table, uint32_t number)
{
    INVARIANT(number <= table->capacity);
    return number ? &table->flows[number] : NULL;
}

static inline struct flow_key4 key4_of(const struct flow_key *key)
{
    return flow_key4_of(key->src.words[3], key->dest.words[3], key->src_port, key->dest_port,
                        key->proto, key->sandbox);
}

static inline uint32_t hash_of4(const struct flow_table *table, struct flow_key4 key)
{
    return (uint32_t)XXH3_64bits_withSecret(&key, sizeof(key), table->secret,
                                            sizeof(table->secret));
}

// A flow's two addresses are of one family.
static inline uint32_t hash_of(const struct flow_table *table, const struct flow_key *key)
{
    if (addr_is_v4(&key->dest))
        return hash_of4(table, key4_of(key));
    return (uint32_t)XXH3_64bits_withSecret(key, sizeof(*key), table->secret,
                                            sizeof(table->secret));
}

uint32_t flow_hash(const struct flow_table *table, const struct flow_key *key)
{
    return hash_of(table, key);
}

uint32_t flow_hash4(const struct flow_table *table, struct flow_key4 key)
{
    return hash_of4(table, key);
}

// A prefetch that misses the TLB holds the processor up, so they stand close enough to overlap.
// Flows are marked as used once, so that a large table does not push all else out of the cache.
void flow_prefetch(const struct flow_table *table, const uint32_t *hashes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&table->inner[hashes[i] & table->mask]);
    for (size_t i = 0; i < count; i++) {
        const struct bucket *bucket = &table->inner[hashes[i] & table->mask];

        if (bucket->hash != hashes[i])
            bucket = &table->inner[(hashes[i] + 1) & table->mask];
        __builtin_prefetch(&table->flows[bucket->number], 1, 0);
        __builtin_prefetch((const char *)&table->flows[bucket->number] + 64, 1, 0);
    }
}

// The key is compared in pieces, since a memcmp() of the whole would not be inlined.
static inline bool same_key(const struct flow_key *a, const struct flow_key *b)
{
    return addr_equal(&a->src, &b->src) && addr_equal(&a->dest, &b->dest) &&
           memcmp(&a->src_port, &b->src_port, sizeof(*a) - offsetof(struct flow_key, src_port)) ==
               0;
}

struct flow *flow_find(const struct flow_table *table, const struct flow_key *key, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        const struct bucket *bucket = &table->inner[at & table->mask];

        if (bucket->number == 0)
            return NULL;
        if (bucket->hash == hash && same_key(&table->flows[bucket->number].key, key))
            return &table->flows[bucket->number];
    }
}

struct flow *flow_find4(const struct flow_table *table, struct flow_key4 key, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        const struct bucket *bucket = &table->inner[at & table->mask];
        struct flow *flow = &table->flows[bucket->number];

        if (bucket->number == 0)
            return NULL;
        if (bucket->hash == hash && addr_is_v4(&flow->key.dest) &&
            key4_of(&flow->key).addresses == key.addresses && key4_of(&flow->key).rest == key.rest)
            return flow;
    }
}

static void index_add(struct bucket *index, uint32_t mask, uint32_t hash, uint32_t number)
{
    uint32_t at = hash;

    while (index[at & mask].number != 0)
        at++;
    index[at & mask] = (struct bucket){hash, number};
}

static void index_remove(struct bucket *index, uint32_t mask, uint32_t hash, uint32_t number)
{
    uint32_t gap = hash & mask;

    for (; index[gap].number != number; gap = (gap + 1) & mask)
        INVARIANT(index[gap].number != 0);
    for (uint32_t at = (gap + 1) & mask; index[at].number != 0; at = (at + 1) & mask) {
        // An entry may move back as far as its own first choice.
        if (((at - index[at].hash) & mask) >= ((at - gap) & mask)) {
            index[gap] = index[at];
            gap = at;
        }
    }
    index[gap] = (struct bucket){0};
}

static struct flow_key outer_key(const struct flow_key *inner, uint16_t port)
{
    return (struct flow_key){.dest = inner->dest,
                             .src_port = port,
                             .dest_port = inner->dest_port,
                             .proto = inner->proto};
}

static void widen(struct flow_table *table)
{
    memset(table->inner, 0, ((size_t)table->mask + 1) * sizeof(struct bucket));
    memset(table->outer, 0, ((size_t)table->mask + 1) * sizeof(struct bucket));
    table->mask = (table->mask * 4 + 3) & table->full_mask;
    for (uint32_t number = 1; number <= table->extent; number++) {
        const struct flow *flow = &table->flows[number];
        struct flow_key outer = outer_key(&flow->key, flow->outer_port);

        if (flow->state != FLOW_FREE)
            index_add(table->inner, table->mask, hash_of(table, &flow->key), number);
        if (flow->has_outer)
            index_add(table->outer, table->mask, hash_of(table, &outer), number);
    }
}

struct flow *flow_add(struct flow_table *table, const struct flow_key *key, uint32_t hash,
                      uint64_t now)
{
    uint32_t number = table->first_free;

    if (table->count == table->capacity)
        return NULL;
    if (table->count > table->mask / 4 && table->mask < table->full_mask)
        widen(table);
    if (number != 0)
        table->first_free = table->flows[number].next;
    else
        number = ++table->extent;
    table->count++;
    index_add(table->inner, table->mask, hash, number);
    table->flows[number] = (struct flow){
        .key = *key,
        .state = key->proto == IPPROTO_TCP ? FLOW_OPENING : FLOW_UNANSWERED,
        .last_seen = (uint32_t)(now >> TICK_SHIFT),
        .started = (uint32_t)(now >> TICK_SHIFT),
    };
    return &table->flows[number];
}

void flow_remove(struct flow_table *table, struct flow *flow)
{
    uint32_t number = flow_number(table, flow);

    INVARIANT(flow->state != FLOW_FREE);
    index_remove(table->inner, table->mask, hash_of(table, &flow->key), number);
    if (flow->has_outer) {
        struct flow_key key = outer_key(&flow->key, flow->outer_port);

        index_remove(table->outer, table->mask, hash_of(table, &key), number);
    }
    *flow = (struct flow){.next = table->first_free};
    table->first_free = number;
    if (--table->count == 0) {
        table->first_free = 0;
        table->extent = 0;
        table->mask &= FIRST_MASK;
    }
}

static struct flow *find_outer(const struct flow_table *table, const struct flow_key *key,
                               uint32_t hash)
{
    for (uint32_t at = hash; table->outer[at & table->mask].number != 0; at++) {
        const struct bucket *bucket = &table->outer[at & table->mask];
        struct flow *flow = &table->flows[bucket->number];

        if (bucket->hash != hash)
            continue;
        struct flow_key own = outer_key(&flow->key, flow->outer_port);
        if (same_key(&own, key))
            return flow;
    }
    return NULL;
}

bool flow_claim_outer(struct flow_table *table, struct flow *flow, uint16_t port)
{
    struct flow_key key = outer_key(&flow->key, port);
    uint32_t hash = hash_of(table, &key);

    INVARIANT(!flow->has_outer);
    if (find_outer(table, &key, hash))
        return false;
    flow->outer_port = port;
    flow->has_outer = true;
    index_add(table->outer, table->mask, hash, flow_number(table, flow));
    return true;
}

struct flow *flow_find_outer(const struct flow_table *table, const struct tuple *outbound)
{
    struct flow_key inner = flow_key_of(outbound, 0);
    struct flow_key key = outer_key(&inner, outbound->src_port);

    return find_outer(table, &key, hash_of(table, &key));
}

static void track_tcp(struct flow *flow, const struct packet *packet, enum direction direction)
{
    uint8_t flags = packet->tcp_flags;

    if (flags & FLAG_ACK)
        flow->acked[direction] = packet->ack;
    if (flags & FLAG_FIN)
        flow->finished |= 1 << direction;

    // Windows are not tracked, so a reset may be one that its receiver ignored. It therefore
    // counts only until its sender sends something else.
    if (flags & FLAG_RST) {
        flow->reset |= 1 << direction;
    } else if (flow->reset >> direction & 1 && flow->packets[!direction] > 0) {
        flow->reset &= 1 << !direction;
        flow->state = FLOW_OPEN;
    }

    if (flow->reset || flow->finished == 3)
        flow->state = FLOW_CLOSED;
    else if (flow->state == FLOW_OPENING && flow->packets[!direction] > 0 && (flags & FLAG_ACK) &&
             !(flags & FLAG_SYN))
        flow->state = FLOW_OPEN;
    if (flow->state == FLOW_OPEN && flow->finished)
        flow->state = FLOW_HALF_CLOSED;
}

void flow_track(struct flow *flow, const struct packet *packet, enum direction direction,
                uint64_t now)
{
    flow->last_seen = (uint32_t)(now >> TICK_SHIFT);
    flow->packets[direction]++;
    flow->bytes[direction] += packet->length;
    if (flow->key.proto == IPPROTO_TCP)
        track_tcp(flow, packet, direction);
    else if (direction == TO_SANDBOX && flow->state == FLOW_UNANSWERED &&
             flow->key.proto == IPPROTO_UDP)
        flow->state = FLOW_ANSWERED;
}

// A capture's clock may step back.
static uint64_t since(uint32_t tick, uint64_t now)
{
    int32_t ticks = (int32_t)((uint32_t)(now >> TICK_SHIFT) - tick);

    return ticks > 0 ? (uint64_t)ticks << TICK_SHIFT : 0;
}

uint64_t flow_duration(const struct flow *flow)
{
    return since(flow->started, (uint64_t)flow->last_seen << TICK_SHIFT);
}

void flow_table_expire(struct flow_table *table, uint64_t now, uint32_t budget, flow_visit *expired,
                       void *context)
{
    for (budget = (uint32_t)size_min(budget, table->extent); budget > 0 && table->count > 0;
         budget--) {
        table->sweep = table->sweep >= table->extent ? 1 : table->sweep + 1;

        struct flow *flow = &table->flows[table->sweep];
        if (flow->state != FLOW_FREE &&
            (now == UINT64_MAX || since(flow->last_seen, now) > idle_seconds[flow->state] * SECOND))
            expired(context, flow);
    }
}
