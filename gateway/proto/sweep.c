// SPDX-License-Identifier: BSD-3-Clause
// Counts the distinct targets in a burst of denied flows, forwards and look-ups. It reads records,
// whose names, addresses and ports a sandbox chose.
#include "proto/sweep.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/name.h"

// Hashes of the values seen, sorted.
struct distinct {
    uint64_t *hashes;
    size_t count;
};

struct sweep_burst {
    struct event_head latest; // of the last probe that had a tuple
    uint64_t began, last;
    uint64_t probes;
    bool raised;
    struct distinct hosts, ports, targets; // for the totals
    // These decide. Links and look-ups can fill the others, and must not hide a scan that follows.
    struct distinct suspects; // targets that are no web pages
    struct distinct names;    // that did not resolve; the upper half of a hash is the domain's
};

static bool distinct_add(struct distinct *set, uint64_t hash)
{
    size_t at = 0;

    if (set->count == LIMIT_SCAN_TARGETS)
        return false;
    for (size_t high = set->count; at < high;) {
        size_t middle = (at + high) / 2;

        if (set->hashes[middle] == hash)
            return false;
        if (set->hashes[middle] < hash)
            at = middle + 1;
        else
            high = middle;
    }
    if (set->count % 32 == 0)
        set->hashes = must_resize(set->hashes, set->count + 32, sizeof(hash));
    memmove(set->hashes + at + 1, set->hashes + at, (set->count++ - at) * sizeof(hash));
    set->hashes[at] = hash;
    return true;
}

static bool is_probe(const struct record *record)
{
    const struct event_head *head = &record->head;
    struct field state;

    if (head->verdict == VERDICT_ALLOW || head->reason == REASON_NONE ||
        head->reason == REASON_SCAN || (head->flags & EVENT_FOLLOW_UP))
        return false;
    // These say nothing about where the sandbox meant to go.
    if (head->reason == REASON_LOG_FULL || head->reason == REASON_QUARANTINED ||
        head->reason == REASON_SERVER_ROUTINE)
        return false;
    // A name that resolves is counted when it is connected to.
    if (head->type == EVENT_DNS)
        return head->verdict != VERDICT_DECOY && head->reason == REASON_NO_RULE;
    if (head->type == EVENT_DECOY)
        return record_find(record, "decoy.forward", &state);
    return head->type == EVENT_FLOW &&
           ((head->flags & EVENT_FOLDED) ||
            ((head->flags & EVENT_HAS_TUPLE) && record_find(record, "flow.state", &state) &&
             state.text_size == 3 && memcmp(state.text, "new", 3) == 0));
}

// A page with many denied links is no scan.
static bool is_browsing(const struct record *record)
{
    uint16_t port = record->head.tuple.dest_port;
    struct field name;

    return (port == 80 || port == 443) && record_find(record, "sallyport.name", &name);
}

static void count_connection(struct sweep_burst *burst, const struct record *record)
{
    const struct tuple *tuple = &record->head.tuple;
    uint32_t port = (uint32_t)tuple->proto << 16 | tuple->dest_port;
    struct field name;
    // A name that is forwarded to has no address of its own.
    bool is_named = record->head.type == EVENT_DECOY &&
                    record_find(record, "sallyport.name", &name) && name.text;
    uint64_t host = is_named ? XXH64(name.text, name.text_size, 0)
                             : XXH64(&tuple->dest, sizeof(tuple->dest), 0);
    uint64_t target = XXH64(&host, sizeof(host), port);

    distinct_add(&burst->hosts, host);
    distinct_add(&burst->ports, port);
    distinct_add(&burst->targets, target);
    if (!burst->raised && !is_browsing(record))
        distinct_add(&burst->suspects, target);
}

// A page's links go to many domains, and a sweep stays in one. So this returns how many names have
// been tried beside this one. Those right below a top-level domain are not neighbours.
static size_t count_lookup(struct sweep_burst *burst, const struct record *record)
{
    char name[NAME_SIZE];
    struct field asked;
    size_t neighbours = 0;

    if (!record_find(record, "dns.rrname", &asked) ||
        !name_canonical((const char *)asked.text, asked.text_size, name))
        return 0;
    const char *domain = strchrnul(name, '.');
    uint64_t host = XXH64(name, strlen(name), 0), group = XXH64(domain, strlen(domain), 0) >> 32;

    distinct_add(&burst->hosts, host);
    distinct_add(&burst->targets, host);
    if (burst->names.count == LIMIT_SCAN_TARGETS)
        burst->names.count = 0;
    if ((*domain && !strchr(domain + 1, '.')) ||
        !distinct_add(&burst->names, group << 32 | host >> 32))
        return 0;
    for (size_t i = 0; i < burst->names.count; i++)
        neighbours += burst->names.hashes[i] >> 32 == group;
    return neighbours;
}

static void describe(const struct sweep_burst *burst, struct record *out)
{
    record_begin(out, EVENT_FLOW, burst->last, burst->latest.verdict, REASON_SCAN);
    record_flow(out, burst->latest.flow_id, &burst->latest.tuple);
    out->head.sandbox = burst->latest.sandbox;
    memcpy(out->head.policy, burst->latest.policy, DIGEST_SIZE);
    record_text(out, "flow.state", "scan");
    record_number(out, "scan.probes", burst->probes);
    record_number(out, "scan.hosts", burst->hosts.count);
    record_number(out, "scan.ports", burst->ports.count);
    record_number(out, "scan.targets", burst->targets.count);
    record_number(out, "scan.milliseconds", (burst->last - burst->began) / MILLISECOND);
}

bool sweep_finish(struct sweep *sweep, uint64_t now, struct record *out)
{
    struct sweep_burst *burst = sweep->burst;
    bool raised;

    if (!burst || now < burst->last || now - burst->last < LIMIT_SCAN_QUIET_SECONDS * SECOND)
        return false;
    raised = burst->raised;
    if (raised) {
        describe(burst, out);
        out->head.flags |= EVENT_FOLLOW_UP;
    }
    free(burst->hosts.hashes);
    free(burst->ports.hashes);
    free(burst->targets.hashes);
    free(burst->suspects.hashes);
    free(burst->names.hashes);
    free(burst);
    sweep->burst = NULL;
    return raised;
}

bool sweep_see(struct sweep *sweep, const struct record *record, struct record *out)
{
    const struct event_head *head = &record->head;
    struct sweep_burst *burst;
    size_t names = 0;
    bool ended;

    if (!is_probe(record))
        return false;
    ended = sweep_finish(sweep, head->time, out);
    if (!sweep->burst) {
        sweep->burst = must_alloc(sizeof(*sweep->burst));
        sweep->burst->began = head->time;
    }
    burst = sweep->burst;
    burst->probes += head->count;
    if (head->time > burst->last)
        burst->last = head->time;
    if (!(head->flags & EVENT_HAS_TUPLE))
        return ended;

    burst->latest = *head;
    if (head->type == EVENT_DNS)
        names = count_lookup(burst, record);
    else
        count_connection(burst, record);
    if (burst->raised || size_max(burst->suspects.count, names) < LIMIT_SCAN_THRESHOLD)
        return ended;
    burst->raised = true;
    describe(burst, out);
    return true;
}
