// SPDX-License-Identifier: BSD-3-Clause
// An engine with one guest, on a clock that the test moves, and with all that it sends kept.
#pragma once

#include "fastpath/engine.h"
#include "frames.h"

#define GUEST4 "192.168.127.2"
#define GUEST6 "fd5a:11::2"
#define UPLINK4 "192.0.2.9"
#define UPLINK6 "2001:db8:1::9"

enum {
    RIG_SENT_MAX = 80
};

struct rig_options {
    const char *policy;
    bool uplink; // whose routers have already answered, unless `router_unknown`
    bool router_unknown;
    uint32_t table;
    unsigned shards; // of which the rig is the first
    uint32_t flows;
    uint32_t packets_per_second;
    struct spool *spool;        // instead of keeping the records
    uint32_t events_per_second; // with a spool
};

struct sent {
    struct frame frame;
    struct built copy;
    const uint8_t *ip;
};

struct rig {
    struct engine *engine;
    struct engine_sandbox *sandbox;
    struct rig_options options;
    struct site *site;
    struct uplink_config uplink;
    struct tickets *tickets[SERVICE_COUNT];
    struct pins *pins;
    struct policy *policy;
    uint64_t now;
    // Since the last frame went in.
    size_t sent_count;
    struct sent sent[RIG_SENT_MAX];
    size_t record_count;
    struct record record;             // the last
    uint64_t reasons[REASON_NUMBERS]; // since the start, without follow-ups
    size_t samples;                   // since the start
};

struct rig *rig_new(const struct rig_options *options);
void rig_free(struct rig *rig);
struct engine_sandbox *rig_add_sandbox(struct rig *rig, size_t slot);
void rig_set_policy(struct rig *rig, const char *text);
void rig_wait(struct rig *rig, uint64_t seconds);
// The name's IPv4 or IPv6 address, until the next call.
const char *rig_pin(struct rig *rig, const char *name, bool v4);

// Puts a copy of the frame in by a gate. `offloads` may be NULL.
void rig_put(struct rig *rig, enum gate from, const struct built *built,
             const struct frame *offloads);
void rig_send(struct rig *rig, enum gate from, const struct recipe *recipe);
void rig_router_speaks(struct rig *rig, bool v4);

// Asserts that exactly one frame was sent, by this gate and with good checksums.
struct seen rig_only(const struct rig *rig, enum gate to);
// Asserts that the last frame got this reason, and nothing went to the uplink or the inspector.
void rig_stopped(const struct rig *rig, enum reason reason);
