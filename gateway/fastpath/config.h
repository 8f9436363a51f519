// SPDX-License-Identifier: BSD-3-Clause
// What an engine and each of its sandboxes are set up with, and the counts that they keep.
#pragma once

#include "base/events/recorder.h"
#include "base/ipc/pins.h"
#include "base/ipc/sample.h"
#include "fastpath/frame.h"
#include "policy/judge.h"

// One side of a link. A family that is not in use has a prefix of 0 bits.
struct station {
    uint8_t mac[MAC_SIZE];
    struct prefix ipv4; // its own address, with the link's prefix length
    struct prefix ipv6;
    uint16_t mtu;
};

struct uplink_config {
    struct station station;
    struct addr gateway4;
    struct addr gateway6;
};

struct engine_config {
    uint32_t max_flows;
    unsigned shard;
    unsigned shards;
    const struct site *site;
    struct tickets *tickets[SERVICE_GATES]; // NULL past a service's last instance
    const struct uplink_config *uplink;     // or NULL
    // Sends a frame that the engine made. The bytes last only for the call.
    void (*emit)(void *context, const struct frame *frame);
    // Optional: shows the classifier a packet.
    void (*sample)(void *context, const struct sample *sample, const uint8_t *ip, size_t size);
    void *context;
};

// The engine borrows the policy and the pins, and takes the recorder.
struct sandbox_config {
    uint64_t id;
    const struct policy *policy;
    const struct pins *pins;
    struct recorder *recorder;
    struct station gateway;
    bool gives_addresses; // by DHCP and router advertisement
    bool on_trunk;        // its frames may have had a tag, which replies get too
    uint16_t vlan;        // the tag that all of its frames have, if it has one
    bool cut;
    uint32_t max_flows;
    uint32_t packets_per_second;
    void *port;
    // If this is a server's link: the sandbox whose traffic it counts as, and the server's name.
    uint64_t owner;
    char server[RULE_NAME_SIZE];
};

// All but `flows` only grow.
struct traffic {
    uint64_t packets_in;
    uint64_t bytes_in;
    uint64_t packets_out;
    uint64_t bytes_out;
    uint64_t housekeeping;
    uint64_t unsolicited; // from the uplink
    uint64_t flows;
    uint64_t flows_total;
};
