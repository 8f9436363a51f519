// SPDX-License-Identifier: BSD-3-Clause
// The policies, addresses and TCP exchanges that the engine's tests share.
#pragma once

#include "rig.h"
#include "unit.h"

#define INSPECTOR ((enum gate)SERVICE_INSPECTOR)
#define RESOLVER ((enum gate)SERVICE_RESOLVER)
#define HONEYNET ((enum gate)SERVICE_HONEYNET)
#define BY_NAME "allow = ({ name = \"site\"; hosts = [\"ok.test\"]; });"
#define WORLD "addresses = [\"198.51.100.0/24\", \"2001:db8:2::/64\"];"
#define BY_ADDRESS \
    "allow = ({" WORLD "}, {" WORLD "protocol = \"udp\";}, {" WORLD "protocol = \"icmp\";});"

static const char *const sandboxes[] = {GUEST6, GUEST4};
static const char *const servers[] = {"2001:db8:2::1", "198.51.100.1"};
static const char *const uplinks[] = {UPLINK6, UPLINK4};

static inline struct recipe syn(bool v4, const char *dest, uint16_t src_port)
{
    return (struct recipe){sandboxes[v4], dest, 0, src_port, 443, FLAG_SYN, .seq = 100};
}

static inline struct recipe answer_to(const struct seen *seen, uint8_t flags)
{
    return (struct recipe){seen->dest,     seen->src, seen->proto, seen->dest_port,
                           seen->src_port, flags,     .seq = 500,  .ack = 101};
}

// Opens a TCP connection, and returns it as the far end saw it.
static inline struct seen shake_hands(struct rig *rig, struct recipe client, enum gate far_end)
{
    rig_send(rig, GATE_SANDBOX, &client);

    struct seen outer = rig_only(rig, far_end);
    struct recipe server = answer_to(&outer, FLAG_SYN | FLAG_ACK);
    rig_send(rig, far_end, &server);
    if (far_end == HONEYNET && rig->sent_count == 0)
        rig_wait(rig, 1); // a far decoy answers late

    struct seen back = rig_only(rig, GATE_SANDBOX);
    assert_string_equal(back.src, client.dest);
    assert_string_equal(back.dest, client.src);
    assert_int_equal(back.src_port, client.dest_port);
    assert_int_equal(back.dest_port, client.src_port);

    client.flags = FLAG_ACK;
    client.ack = 501;
    rig_send(rig, GATE_SANDBOX, &client);
    rig_only(rig, far_end);
    return outer;
}

static inline uint64_t open_flows(const struct rig *rig)
{
    struct traffic traffic = {0};

    engine_count(rig->engine, NULL, &traffic);
    return traffic.flows;
}
