// SPDX-License-Identifier: BSD-3-Clause
// The short way through the engine. All of a frame's bytes are hostile.
//
// It starts no flow and judges nothing. It knows one shape of frame, whose fields lie at fixed
// places, and stops at the first frame with anything unusual, before it has changed that frame. So
// it must accept no frame that the parser refuses, and tests/unit/test_shortcut.c compares the two.
#include "fastpath/shortcut.h"

#include "fastpath/lifetime.h"
#include "fastpath/rewrite.h"
#include "fastpath/triage.h"
#include "fastpath/uplink.h"
#include "proto/dhcp.h"

// Places in an Ethernet frame with an IPv4 header that has no options.
enum {
    AT_TYPE = 12,
    AT_IP = ETHERNET_HEADER,
    AT_LENGTH = AT_IP + 2,
    AT_FRAGMENT = AT_IP + 6,
    AT_HOPS = AT_IP + 8,
    AT_PROTO = AT_IP + 9,
    AT_IP_CHECKSUM = AT_IP + 10,
    AT_SRC = AT_IP + 12,
    AT_DEST = AT_IP + 16,
    AT_TRANSPORT = AT_IP + IPV4_HEADER,
    AT_SRC_PORT = AT_TRANSPORT,
    AT_DEST_PORT = AT_TRANSPORT + 2,
    AT_UDP_LENGTH = AT_TRANSPORT + 4,
    AT_TCP_ACK = AT_TRANSPORT + 8,
    AT_TCP_SIZE = AT_TRANSPORT + 12,
    AT_TCP_FLAGS = AT_TRANSPORT + 13,
};

enum {
    PLAIN_IPV4 = ETHER_IPV4 << 8 | 0x45,
    FRAGMENT_BITS = 0x3fff,
    FIRST_GROUP_OCTET = 224,
};

// What the uplink asks of a packet, read once for a burst.
struct way_out {
    bool ready;
    uint8_t ethernet[ETHERNET_HEADER];
    uint16_t mtu;
    uint32_t address;
    uint32_t netmask;
};

static inline uint32_t load_word(const uint8_t *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

static inline size_t tcp_header_size(const uint8_t *bytes)
{
    return (size_t)(bytes[AT_TCP_SIZE] >> 4) * 4;
}

// `size` bytes follow the IP header. A TCP segment must be a bare SYN, or have an ACK and no SYN.
static inline bool transport_is_plain(const uint8_t *bytes, size_t size)
{
    if (bytes[AT_PROTO] == IPPROTO_UDP)
        return load_be16(bytes + AT_UDP_LENGTH) == size;
    if (bytes[AT_PROTO] != IPPROTO_TCP || size < TCP_HEADER)
        return false;

    uint8_t flags = bytes[AT_TCP_FLAGS];

    return tcp_header_size(bytes) >= TCP_HEADER && tcp_header_size(bytes) <= size &&
           (flags & FLAG_SYN ? !(flags & (FLAG_ACK | FLAG_FIN | FLAG_RST)) : flags & FLAG_ACK);
}

static inline bool is_plain(const struct engine_sandbox *sandbox, const struct frame *frame)
{
    const uint8_t *bytes = frame->data;

    if (frame->flags & (FRAME_PARTIAL | FRAME_BAD_OFFLOAD) || frame->segment_size != 0 ||
        (frame->vlan && !sandbox->config.on_trunk) || frame->length < AT_TRANSPORT + UDP_HEADER ||
        load_be32(bytes + AT_TYPE) >> 8 != PLAIN_IPV4 ||
        memcmp(bytes, sandbox->config.gateway.mac, MAC_SIZE) != 0 || bytes[MAC_SIZE] & 1)
        return false;

    size_t length = load_be16(bytes + AT_LENGTH);
    uint16_t port = load_be16(bytes + AT_DEST_PORT);

    return length >= IPV4_HEADER + UDP_HEADER && AT_IP + length <= frame->length &&
           !(load_be16(bytes + AT_FRAGMENT) & FRAGMENT_BITS) &&
           sum_fold(sum_bytes(bytes + AT_IP, IPV4_HEADER)) == 0xffff && port != 0 &&
           port != DNS_SERVER_PORT && transport_is_plain(bytes, length - IPV4_HEADER);
}

static inline struct way_out way_out_of(const struct engine *engine)
{
    const uint8_t *router = uplink_carries(engine, true) ? uplink_router4(engine) : NULL;

    if (!router)
        return (struct way_out){.ready = false};

    const struct station *self = &engine->config.uplink->station;
    struct way_out way = {
        .ready = true,
        .mtu = self->mtu,
        .address = self->ipv4.addr.words[3],
        .netmask = htonl((uint32_t)(UINT64_MAX << (128 - self->ipv4.bits))),
    };

    write_ethernet(way.ethernet, router, self->mac, ETHER_IPV4);
    return way;
}

static inline void translate(uint8_t *bytes, uint8_t *checksum, uint32_t address, uint16_t port)
{
    uint64_t old_address = load_word(bytes + AT_SRC);
    uint16_t sum = sum_amend(sum_load(checksum), old_address + sum_load(bytes + AT_SRC_PORT),
                             (uint64_t)address + htons(port));

    // In UDP, 0 means that there is no checksum.
    if (bytes[AT_PROTO] == IPPROTO_TCP)
        sum_store(checksum, sum);
    else if (sum_load(checksum) != 0)
        sum_store(checksum, sum ? sum : 0xffff);
    sum_store(bytes + AT_IP_CHECKSUM,
              sum_amend(sum_load(bytes + AT_IP_CHECKSUM), old_address + htons(0x100), address));
    bytes[AT_HOPS]--;
    memcpy(bytes + AT_SRC, &address, sizeof(address));
    sum_store(bytes + AT_SRC_PORT, htons(port));
}

static inline bool forward(struct engine *engine, const struct way_out *way, struct flow *flow,
                           struct frame *frame, uint8_t proto)
{
    uint8_t *bytes = frame->data;
    bool tcp = proto == IPPROTO_TCP;
    struct packet packet = {.length = load_be16(bytes + AT_LENGTH),
                            .tcp_flags = tcp ? bytes[AT_TCP_FLAGS] : 0,
                            .ack = tcp ? load_be32(bytes + AT_TCP_ACK) : 0};

    // A host on the uplink's own subnet is not reached through the router.
    if (flow->path != PATH_UPLINK || flow->samples > 0 || !way->ready || bytes[AT_HOPS] <= 1 ||
        (tcp ? packet.tcp_flags & FLAG_SYN : packet.length > way->mtu) ||
        !((load_word(bytes + AT_DEST) ^ way->address) & way->netmask))
        return false;
    flow_see(engine, flow, &packet, FROM_SANDBOX);
    frame->length = AT_IP + packet.length;
    frame->vlan = 0;
    frame->network = AT_IP;
    frame->transport = AT_TRANSPORT;
    frame->checksum = (uint16_t)proto_checksum_offset(proto);
    frame->payload = (uint16_t)(AT_TRANSPORT + (tcp ? tcp_header_size(bytes) : UDP_HEADER));
    frame->to = GATE_UPLINK;
    translate(bytes, bytes + AT_TRANSPORT + proto_checksum_offset(proto), way->address,
              flow->outer_port);
    memcpy(bytes, way->ethernet, ETHERNET_HEADER);
    return true;
}

// All that the judge reads of an IPv4 flow whose address has no name.
static inline uint64_t destination_of(uint32_t address, uint16_t port, uint8_t proto)
{
    return (uint64_t)proto << 48 | (uint64_t)port << 32 | ntohl(address);
}

// The hash needs no secret, since one denial merely takes the place of another.
static inline struct denial *denial_for(struct engine *engine, uint64_t destination)
{
    return &engine->denials[destination * UINT64_C(0x9e3779b97f4a7c15) >> (64 - DENIAL_BITS)];
}

void shortcut_note_denial(struct engine *engine, const struct engine_sandbox *sandbox,
                          const struct tuple *tuple, const struct ruling *ruling)
{
    // An address of the pool can get a name at any time, a watched rule has counts of its own, and
    // DHCP is told from other datagrams by its source port.
    if (!addr_is_v4(&tuple->dest) || site_in_pool(engine->config.site, &tuple->dest) ||
        rule_name_if_watched(ruling->rule) || tuple->dest_port == DHCP_SERVER_PORT)
        return;

    uint64_t destination = destination_of(tuple->dest.words[3], tuple->dest_port, tuple->proto);

    *denial_for(engine, destination) = (struct denial){sandbox->epoch, destination, ruling->reason};
}

// A source that no host could have, and a segment that opens nothing, have reasons of their own.
static inline bool count_denial(struct engine *engine, struct engine_sandbox *sandbox,
                                const uint8_t *bytes)
{
    uint64_t destination = destination_of(load_word(bytes + AT_DEST),
                                          load_be16(bytes + AT_DEST_PORT), bytes[AT_PROTO]);
    const struct denial *denial = denial_for(engine, destination);

    return denial->destination == destination && denial->epoch == sandbox->epoch &&
           bytes[AT_SRC] != 0 && bytes[AT_SRC] < FIRST_GROUP_OCTET &&
           (bytes[AT_PROTO] == IPPROTO_UDP || bytes[AT_TCP_FLAGS] & FLAG_SYN) &&
           !rate_take_many(&sandbox->refusals, engine->now, 0) &&
           recorder_count_if_over_rate(sandbox->config.recorder, EVENT_FLOW, VERDICT_DROP,
                                       denial->reason, engine->wall);
}

static inline bool take(struct engine *engine, struct engine_sandbox *sandbox,
                        const struct way_out *way, struct frame *frame, struct flow_key4 key,
                        uint32_t hash)
{
    struct flow *flow = flow_find4(engine->flows, key, hash);

    if (!flow)
        return count_denial(engine, sandbox, frame->data);
    // With a constant, each protocol gets code of its own.
    return flow->key.proto == IPPROTO_UDP ? forward(engine, way, flow, frame, IPPROTO_UDP)
                                          : forward(engine, way, flow, frame, IPPROTO_TCP);
}

FLAT size_t shortcut_take(struct engine *engine, struct engine_sandbox *sandbox,
                          struct frame *frames, size_t count)
{
    const struct flow_table *table = engine->flows;
    uint16_t slot = (uint16_t)engine_slot(sandbox);
    struct flow_key4 keys[BURST];
    uint32_t hashes[BURST];
    size_t ready = 0;
    size_t taken = 0;

    for (; ready < count && is_plain(sandbox, &frames[ready]); ready++) {
        const uint8_t *bytes = frames[ready].data;
        struct flow_key4 key = flow_key4_of(load_word(bytes + AT_SRC), load_word(bytes + AT_DEST),
                                            load_be16(bytes + AT_SRC_PORT),
                                            load_be16(bytes + AT_DEST_PORT), bytes[AT_PROTO], slot);

        keys[ready] = key;
        hashes[ready] = flow_hash4(table, key);
    }
    if (ready == 0 || sandbox->config.cut)
        return 0;

    struct way_out way = way_out_of(engine);

    flow_prefetch(table, hashes, ready);
    for (; taken < ready && rate_take_many(&sandbox->packets, engine->now, 0) &&
           take(engine, sandbox, &way, &frames[taken], keys[taken], hashes[taken]);
         taken++)
        rate_take(&sandbox->packets, engine->now);
    return taken;
}
