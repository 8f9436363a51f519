// SPDX-License-Identifier: BSD-3-Clause
// Reads the names that a sandbox asks for. Ordinary hosts have long labels too, such as a hash or
// an account, but a client asks for the same few again; a tunnel must make a new one for each
// query.
#include "resolver/tunnel.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    DOMAINS = 8,
    DATA_RUN = 20, // characters with no dot or hyphen between them
    ENOUGH_NAMES = 12,
    ENOUGH_BYTES = 1000,
    REMEMBERED = ENOUGH_BYTES / DATA_RUN,
};

#define WINDOW (600 * SECOND)
#define FNV_BASIS 2166136261u

struct domain {
    uint32_t key;
    uint32_t seen[REMEMBERED];
    size_t names;
    size_t bytes;
    uint64_t began;
    uint64_t last;
    bool reported;
};

struct tunnel_watch {
    struct domain domains[DOMAINS];
};

// FNV-1a, without case. A collision only makes two names count as one.
static uint32_t hash_more(uint32_t hash, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)tolower(bytes[i])) * 16777619u;
    return hash;
}

// Where the last two labels begin.
static size_t domain_offset(const uint8_t *name, size_t size)
{
    const uint8_t *dot = memrchr(name, '.', size);

    dot = dot ? memrchr(name, '.', (size_t)(dot - name)) : NULL;
    return dot ? (size_t)(dot - name) + 1 : 0;
}

// Only the long runs are hashed, so a name counts once whatever search domains are added to it.
static size_t measure_data(const uint8_t *name, size_t size, uint32_t *hash)
{
    size_t total = 0, run = 0;

    *hash = FNV_BASIS;
    for (size_t i = 0; i < size; i++) {
        if (name[i] != '.' && name[i] != '-') {
            run++;
            continue;
        }
        if (run >= DATA_RUN) {
            *hash = hash_more(*hash, name + i - run, run);
            total += run;
        }
        run = 0;
    }
    return total;
}

static struct domain *domain_for(struct tunnel_watch *watch, uint32_t key, uint64_t now)
{
    struct domain *chosen = &watch->domains[0];

    for (struct domain *at = watch->domains; at < watch->domains + DOMAINS; at++) {
        if (at->names > 0 && at->key == key) {
            chosen = at;
            break;
        }
        if (at->last < chosen->last)
            chosen = at;
    }
    if (chosen->names == 0 || chosen->key != key || now > chosen->began + WINDOW)
        *chosen = (struct domain){.key = key, .began = now};
    chosen->last = now;
    return chosen;
}

bool tunnel_watch_query(struct tunnel_watch **watch, const struct dns_question *question,
                        uint64_t now, struct tunnel_finding *out)
{
    const uint8_t *name = question->spelling;
    size_t offset = domain_offset(name, question->spelling_size);
    size_t domain_size = question->spelling_size - offset;
    uint32_t hash;
    size_t bytes = measure_data(name, offset, &hash);
    struct domain *domain;

    if (bytes == 0)
        return false;
    if (!*watch)
        *watch = must_alloc(sizeof(**watch));
    domain = domain_for(*watch, hash_more(FNV_BASIS, name + offset, domain_size), now);
    if (domain->reported)
        return false;
    for (size_t i = 0; i < domain->names; i++) {
        if (domain->seen[i] == hash)
            return false;
    }
    INVARIANT(domain->names < REMEMBERED);
    domain->seen[domain->names++] = hash;
    domain->bytes += bytes;
    if (domain->names < ENOUGH_NAMES || domain->bytes < ENOUGH_BYTES)
        return false;
    domain->reported = true;
    *out = (struct tunnel_finding){
        .domain_size = domain_size, .names = domain->names, .bytes = domain->bytes};
    memcpy(out->domain, name + offset, domain_size);
    return true;
}

void tunnel_watch_free(struct tunnel_watch *watch)
{
    free(watch);
}

void tunnel_describe(const struct tunnel_finding *finding, struct record *record)
{
    record_bytes(record, "tunnel.domain", finding->domain, finding->domain_size);
    record_number(record, "tunnel.names", finding->names);
    record_number(record, "tunnel.bytes", finding->bytes);
}
