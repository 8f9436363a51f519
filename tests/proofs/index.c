// SPDX-License-Identifier: BSD-3-Clause
// Claim: a walk of the index finds exactly the targets that cover a name or an address, as
// docs/policy.md reads targets, and the most specific first. match.c assumes this. It has four
// parts:
// - from any point of a walk, next_prefix() asks for the longest prefix of the address that is in
//   use and has not been tried. By induction it asks for them all;
// - next_pattern() asks for each pattern that covers a name, once, and for no other;
// - index_hash() gives the same target the same hash;
// - under any such hash, index_probe() finds a target if it is in the table, and otherwise gives a
//   place at which it will be found. By induction that holds for a table filled in any order.
//
// Bounds: none for next_prefix(). Names and patterns have up to MOST_LETTERS bytes. A probe meets
// MOST_BUCKETS buckets, and prefixes that differ in their first byte, last byte and length.
//
// Assumptions: names are canonical, so no label is empty. The loader puts each target where
// index_probe() says, notes each prefix's length, and leaves some bucket unused. walk_next() probes
// for each target that is asked for. prefix_network() and addr_is_v4() are plain (prefix.c).
#include "plain_addr.h"

#ifndef MOST_BUCKETS
#define MOST_BUCKETS 4
#endif
#ifndef MOST_LETTERS
#define MOST_LETTERS 3
#endif

#define prefix_network plain_network
#define addr_is_v4 plain_is_v4

#include "policy/index.c"

#include "c_library.h"

static struct bucket buckets[MOST_BUCKETS];
static struct index the_index = {.size = MOST_BUCKETS};

static bool is_in_use(number addr, unsigned bits)
{
    return the_index.lengths[IS_IPV4(addr)][bits / 64] >> bits % 64 & 1;
}

void prove_index_address(void)
{
    number n = any_number();
    struct addr addr = addr_of(n);
    struct index_walk walk = index_walk(&the_index, NULL, &addr);
    struct target asked = {0};
    int longest = (int)any_up_to(129) - 1, other = (int)any_up_to(128);

    CLAIM(walk.step == 128, "a walk begins with the whole address");
    walk.step = longest;
    for (size_t family = 0; family < 2; family++)
        for (size_t word = 0; word < 3; word++)
            the_index.lengths[family][word] = nondet_u64();

    bool asks = next_prefix(&walk, &asked);
    int bits = asks ? asked.prefix.bits : -1;

    CLAIM(implies(other > bits && other <= longest, !is_in_use(n, other)),
          "no length that is in use is passed over");
    if (asks) {
        CLAIM(bits <= longest && walk.step == bits - 1 && is_in_use(n, bits),
              "a length is tried once, and only if it is in use");
        CLAIM(asked.kind == TARGET_PREFIX && number_of(asked.prefix.addr) == (n & MASK(bits)),
              "the address's own network is asked for");
    }

    COVER(bits == 0 && longest == 128);
    COVER(bits == 128 && IS_IPV4(n));
    COVER(!asks && longest == 128);
}

struct name {
    char *text;
    size_t length;
};

static struct name any_name(void)
{
    struct name name = {NEW_ARRAY(char, MOST_LETTERS + 1), any_up_to(MOST_LETTERS)};

    for (size_t i = 0; i < MOST_LETTERS; i++) {
        name.text[i] = (char)nondet_u8();
        ASSUME((name.text[i] != '\0') == (i < name.length));
        ASSUME(name.text[i] != '.' || (i > 0 && i + 1 < name.length && name.text[i - 1] != '.'));
    }
    return name;
}

// How specific a pattern is, or 0 if it does not cover the name. An exact name is the most so, then
// `*.`, then the longest `**.`, and `**` last.
static size_t rank_of(enum target_kind kind, struct name domain, struct name name)
{
    size_t found = kind == TARGET_ANY_LABELS && domain.length == 0;
    size_t labels = 0;

    for (size_t i = 0; i < MOST_LETTERS; i++) {
        if (i > 0 && name.text[i - 1] != '.')
            continue;
        if (i < name.length && strcmp(name.text + i, domain.text) == 0) {
            if (kind == TARGET_EXACT && labels == 0)
                found = MOST_LETTERS + 3;
            if (kind == TARGET_ONE_LABEL && labels == 1)
                found = MOST_LETTERS + 2;
            if (kind == TARGET_ANY_LABELS && labels >= 1)
                found = 1 + domain.length;
        }
        labels++;
    }
    return found;
}

struct plain_pattern {
    enum target_kind kind;
    struct name domain;
    size_t rank;
    unsigned times_asked;
    unsigned turn;
};

static struct plain_pattern any_pattern(struct name name)
{
    struct plain_pattern pattern = {any_up_to(TARGET_ANY_LABELS), any_name()};

    ASSUME(pattern.domain.length > 0 || pattern.kind == TARGET_ANY_LABELS);
    pattern.rank = rank_of(pattern.kind, pattern.domain, name);
    return pattern;
}

static void note(struct plain_pattern *pattern, const struct target *asked, unsigned turn)
{
    if (asked->kind == pattern->kind && strcmp(REL(asked->name), pattern->domain.text) == 0) {
        pattern->times_asked++;
        pattern->turn = turn;
    }
}

void prove_index_name(void)
{
    struct name name = any_name();
    struct plain_pattern one = any_pattern(name), other = any_pattern(name);
    struct index_walk walk = index_walk(&the_index, name.text, NULL);

    ASSUME(name.length > 0);
    for (unsigned turn = 0;; turn++) {
        struct target asked = {0};

        if (!next_pattern(&walk, &asked))
            break;
        note(&one, &asked, turn);
        note(&other, &asked, turn);
    }
    CLAIM(one.times_asked == (one.rank > 0), "a pattern is asked for once if it covers the name");
    CLAIM(implies(one.rank > other.rank && other.rank > 0, one.turn < other.turn),
          "the most specific pattern comes first");

    COVER(one.rank > 0 && one.kind == TARGET_ONE_LABEL && other.rank > 1 &&
          other.kind == TARGET_ANY_LABELS);
    COVER(one.rank == 0 && one.kind == TARGET_ANY_LABELS);
}

// A target of any kind. `key` is equal for two of them exactly when they are the same.
static const struct target *any_target(number *key)
{
    struct target *target = NEW(struct target);

    target->kind = any_up_to(TARGET_PREFIX);
    if (target->kind == TARGET_PREFIX) {
        uint8_t first = nondet_u8(), last = nondet_u8(), bits = any_up_to(128);

        target->prefix = (struct prefix){addr_of((number)first << 120 | last), bits};
        *key = first << 16 | last << 8 | bits;
    } else {
        struct name name = any_name();

        REL_SET(target->name, name.text);
        *key = 0;
        for (size_t i = 0; i < MOST_LETTERS; i++)
            *key = *key << 8 | (uint8_t)name.text[i];
    }
    *key = *key << 8 | target->kind;
    return target;
}

// Whether every bucket is in use from a hash's own up to this one.
static bool is_reached(uint32_t hash, size_t place)
{
    bool reached = true;

    for (size_t i = 0; i < MOST_BUCKETS; i++)
        if (((i - hash) & (MOST_BUCKETS - 1)) < ((place - hash) & (MOST_BUCKETS - 1)))
            reached &= buckets[i].target.offset != 0;
    return reached;
}

void prove_index_hash(void)
{
    number key, other_key;
    const struct target *target = any_target(&key), *other = any_target(&other_key);
    bool is_same_hash = index_hash(&the_index, target) == index_hash(&the_index, other);

    CLAIM(implies(key == other_key, is_same_hash), "the same target has the same hash");

    COVER(key == other_key && target->kind == TARGET_PREFIX);
    COVER(key != other_key && is_same_hash);
    COVER(!is_same_hash);
}

void prove_index_probe(void)
{
    number wanted, keys[MOST_BUCKETS];
    const struct target *target = any_target(&wanted);
    uint32_t hash = nondet_u8();
    bool is_present = false, has_room = false;

    REL_SET(the_index.buckets, buckets);
    for (size_t i = 0; i < MOST_BUCKETS; i++) {
        const struct target *other = any_target(&keys[i]);
        bool is_used = nondet_bool();

        REL_SET(buckets[i].target, is_used ? other : NULL);
        buckets[i].hash = keys[i] == wanted ? hash : nondet_u8();
        is_present |= is_used && keys[i] == wanted;
        has_room |= !is_used;
    }
    ASSUME(has_room);
    for (size_t i = 0; i < MOST_BUCKETS; i++)
        ASSUME(implies(buckets[i].target.offset, is_reached(buckets[i].hash, i)));

    const struct bucket *bucket = index_probe(&the_index, target, hash);
    bool is_right = false;

    for (size_t i = 0; i < MOST_BUCKETS; i++)
        is_right |= bucket == &buckets[i] && is_reached(hash, i) &&
                    (buckets[i].target.offset ? keys[i] == wanted : !is_present);
    CLAIM(is_right, "a probe gives the target's bucket, or an unused one at which it can be found");

    COVER(is_present && bucket == &buckets[0] && (hash & (MOST_BUCKETS - 1)) == MOST_BUCKETS - 2);
    COVER(!is_present && buckets[0].target.offset && buckets[0].hash == hash);
}
