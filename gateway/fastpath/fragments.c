// SPDX-License-Identifier: BSD-3-Clause
// Reassembly of sandboxes' and the uplink's fragments. Any overlap but an exact repeat drops the
// whole datagram (RFC 5722).
#include "fastpath/fragments.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/limit.h"
#include "proto/checksum.h"

enum {
    BLOCK = 8, // offsets count in these
    DATA_MAX = IP_PACKET_MAX - IPV4_HEADER,
};

struct storage {
    uint8_t present[(DATA_MAX / BLOCK + 8) / 8];
    uint8_t first_header[IPV6_HEADER];
    uint8_t front[FRAGMENTS_HEADROOM + IPV6_HEADER];
    uint8_t data[DATA_MAX];
};

struct datagram {
    struct tuple tuple;
    uint32_t owner;
    uint32_t id;
    uint32_t received;
    uint32_t highest; // the end of the furthest fragment
    bool has_last;
    uint64_t deadline;
    struct storage *storage;
};

struct fragments {
    fragments_lost *lost;
    void *context;
    struct storage *storage;
    size_t count;
    struct datagram datagrams[LIMIT_DATAGRAMS]; // those in use come first, oldest first
};

struct fragments *fragments_new(fragments_lost *lost, void *context)
{
    struct fragments *fragments = must_alloc(sizeof(*fragments));

    fragments->lost = lost;
    fragments->context = context;
    fragments->storage = must_alloc(LIMIT_DATAGRAMS * sizeof(struct storage));
    for (size_t i = 0; i < LIMIT_DATAGRAMS; i++)
        fragments->datagrams[i].storage = &fragments->storage[i];
    return fragments;
}

void fragments_free(struct fragments *fragments)
{
    if (!fragments)
        return;
    free(fragments->storage);
    free(fragments);
}

static void release(struct fragments *fragments, struct datagram *datagram, enum reason reason)
{
    struct datagram gone = *datagram;
    struct datagram *last = &fragments->datagrams[--fragments->count];

    memmove(datagram, datagram + 1, (size_t)(last - datagram) * sizeof(*datagram));
    last->storage = gone.storage;
    if (reason != REASON_NONE)
        fragments->lost(fragments->context, gone.owner, &gone.tuple, reason);
}

// Counts an owner's datagrams and finds its oldest.
static size_t owned(struct fragments *fragments, uint32_t owner, struct datagram **oldest)
{
    size_t count = 0;

    for (size_t i = 0; i < fragments->count; i++) {
        if (fragments->datagrams[i].owner == owner && count++ == 0)
            *oldest = &fragments->datagrams[i];
    }
    return count;
}

static void make_room(struct fragments *fragments, uint32_t owner)
{
    struct datagram *victim = fragments->datagrams;
    size_t most = owned(fragments, owner, &victim);

    if (most < LIMIT_SANDBOX_DATAGRAMS) {
        if (fragments->count < LIMIT_DATAGRAMS)
            return;
        for (size_t i = 0; i < fragments->count && most < LIMIT_SANDBOX_DATAGRAMS; i++) {
            struct datagram *oldest = victim;
            size_t count = owned(fragments, fragments->datagrams[i].owner, &oldest);

            if (count > most) {
                most = count;
                victim = oldest;
            }
        }
    }
    release(fragments, victim, REASON_FRAGMENT_LIMIT);
}

static struct datagram *find_or_start(struct fragments *fragments, uint32_t owner,
                                      const struct packet *packet, uint64_t now)
{
    const struct tuple *tuple = &packet->tuple;

    for (size_t i = 0; i < fragments->count; i++) {
        struct datagram *datagram = &fragments->datagrams[i];

        if (datagram->id == packet->fragment_id && datagram->owner == owner &&
            datagram->tuple.proto == tuple->proto &&
            addr_equal(&datagram->tuple.src, &tuple->src) &&
            addr_equal(&datagram->tuple.dest, &tuple->dest))
            return datagram;
    }
    make_room(fragments, owner);

    struct datagram *datagram = &fragments->datagrams[fragments->count++];
    *datagram = (struct datagram){.tuple = *tuple,
                                  .owner = owner,
                                  .id = packet->fragment_id,
                                  .deadline = now + LIMIT_FRAGMENT_SECONDS * SECOND,
                                  .storage = datagram->storage};
    memset(datagram->storage->present, 0, sizeof(datagram->storage->present));
    return datagram;
}

static enum reason insert(struct datagram *datagram, const struct packet *packet)
{
    struct storage *storage = datagram->storage;
    const uint8_t *data = packet->ip + packet->transport;
    size_t start = packet->fragment_offset;
    size_t size = packet->length - packet->transport;
    size_t end = start + size;

    if (packet->held < packet->length)
        return REASON_PACKET_TRUNCATED;
    if (size == 0 || end > DATA_MAX || (packet->more_fragments && size % BLOCK != 0) ||
        (datagram->has_last && end > datagram->highest) ||
        (!packet->more_fragments && end < datagram->highest))
        return REASON_BAD_FRAGMENT;

    size_t blocks = (size + BLOCK - 1) / BLOCK;
    size_t known = 0;
    for (size_t block = start / BLOCK; block < start / BLOCK + blocks; block++) {
        known += storage->present[block / 8] >> block % 8 & 1;
        storage->present[block / 8] |= (uint8_t)(1 << block % 8);
    }
    if (known > 0)
        return known == blocks && memcmp(storage->data + start, data, size) == 0
                   ? REASON_NONE
                   : REASON_FRAGMENT_OVERLAP;

    memcpy(storage->data + start, data, size);
    if (start == 0)
        memcpy(storage->first_header, packet->ip, packet->v4 ? IPV4_HEADER : IPV6_HEADER);
    datagram->received += (uint32_t)size;
    datagram->has_last |= !packet->more_fragments;
    if (end > datagram->highest)
        datagram->highest = (uint32_t)end;
    return REASON_NONE;
}

static uint8_t *complete(const struct datagram *datagram, size_t *size)
{
    struct storage *storage = datagram->storage;
    bool v4 = addr_is_v4(&datagram->tuple.src);
    size_t header = v4 ? IPV4_HEADER : IPV6_HEADER;
    uint8_t *ip = (uint8_t *)storage + offsetof(struct storage, data) - header;

    *size = header + datagram->received;
    memcpy(ip, storage->first_header, header);
    if (v4) {
        ip[0] = 0x45;
        store_be16(ip + 2, (uint16_t)*size);
        store_be16(ip + 6, 0);
        sum_seal_ipv4(ip, header);
    } else {
        store_be16(ip + 4, (uint16_t)datagram->received);
        ip[6] = datagram->tuple.proto;
    }
    return ip;
}

uint8_t *fragments_add(struct fragments *fragments, uint32_t owner, const struct packet *packet,
                       uint64_t now, size_t *size)
{
    struct datagram *datagram = find_or_start(fragments, owner, packet, now);
    enum reason fault = insert(datagram, packet);
    uint8_t *whole = NULL;

    if (fault == REASON_NONE) {
        if (!datagram->has_last || datagram->received < datagram->highest)
            return NULL;
        whole = complete(datagram, size);
    }
    release(fragments, datagram, fault);
    return whole;
}

bool fragments_expire(struct fragments *fragments, uint64_t now)
{
    while (fragments->count > 0 && fragments->datagrams[0].deadline <= now)
        release(fragments, fragments->datagrams, REASON_FRAGMENT_TIMEOUT);
    return fragments->count > 0;
}

void fragments_forget(struct fragments *fragments, uint32_t owner)
{
    struct datagram *oldest = NULL;

    while (owned(fragments, owner, &oldest) > 0)
        release(fragments, oldest, REASON_NONE);
}
