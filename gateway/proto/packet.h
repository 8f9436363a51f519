// SPDX-License-Identifier: BSD-3-Clause
// Reads IP and transport headers. The fast path and replay both judge what this returns.
#pragma once

#include "base/addr.h"
#include "base/reason.h"

enum {
    MAC_SIZE = 6,
    ETHERNET_HEADER = 14,
    VLAN_TAG = 4,
    IPV4_HEADER = 20,
    IPV6_HEADER = 40,
    FRAGMENT_HEADER = 8,
    TCP_HEADER = 20,
    UDP_HEADER = 8,
    ICMP_HEADER = 8,
    IP_PACKET_MAX = 65535,
};

enum ether_type {
    ETHER_IPV4 = 0x0800,
    ETHER_ARP = 0x0806,
    ETHER_VLAN = 0x8100,
    ETHER_IPV6 = 0x86dd,
    ETHER_QINQ = 0x88a8,
};

enum tcp_flag {
    FLAG_FIN = 0x01,
    FLAG_SYN = 0x02,
    FLAG_RST = 0x04,
    FLAG_PSH = 0x08,
    FLAG_ACK = 0x10,
    FLAG_CWR = 0x80,
};

enum icmp_kind {
    ICMP_KIND_OTHER,
    ICMP_KIND_ECHO_REQUEST,
    ICMP_KIND_ECHO_REPLY,
    ICMP_KIND_ERROR,
};

struct packet {
    // Ports are 0 in a fragment and in other protocols. For ICMP see struct tuple.
    struct tuple tuple;
    const uint8_t *ip;
    uint32_t length;    // by the IP header, so without link padding
    uint32_t held;      // bytes at `ip`, up to `length`; fewer only in a capture
    uint16_t transport; // offset of the transport header, or of a fragment's data
    uint16_t payload;   // offset of what follows the transport header
    bool v4;
    bool has_options; // IPv4 options, or an IPv6 extension header other than Fragment
    bool is_fragment;
    bool more_fragments;
    uint8_t tcp_flags;
    uint16_t fragment_offset;
    uint32_t fragment_id;
    uint32_t seq;
    uint32_t ack;
};

// Reads the packet at `ip`, of either version. `held` bytes are there, out of `on_wire` (the same
// but in a capture), and they must include every header but TCP's options. Checksums are not
// checked. When it fails on the transport header, the addresses and the protocol are still filled
// in.
enum reason packet_parse(struct packet *packet, const uint8_t *ip, size_t held, size_t on_wire);

// The tuple of the packet that an ICMP error quotes.
bool packet_quoted(const struct packet *error, struct tuple *out);

enum icmp_kind packet_icmp_kind(const struct tuple *tuple);

static inline bool proto_is_icmp(uint8_t proto)
{
    return proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6;
}

// Where the checksum lies in a TCP, UDP or ICMP header.
static inline size_t proto_checksum_offset(uint8_t proto)
{
    return proto == IPPROTO_TCP ? 16 : proto == IPPROTO_UDP ? 6 : 2;
}

static inline size_t packet_payload_size(const struct packet *packet)
{
    return packet->length - packet->payload;
}

static inline bool packet_opens_tcp(const struct packet *packet)
{
    return (packet->tcp_flags & (FLAG_SYN | FLAG_ACK)) == FLAG_SYN;
}

// The tuple of the flow that a packet would be the answer to.
struct tuple tuple_answered(const struct tuple *tuple);
