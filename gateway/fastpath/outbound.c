// SPDX-License-Identifier: BSD-3-Clause
// Frames from a sandbox. All of their bytes are hostile.
//
// A burst goes through in passes, so that the cache misses of its flows overlap, and so that no
// pass stalls on reading wide what the last one wrote narrow. A frame leaves only by pass() or the
// shortcut, and only on the path that admit() gave its flow.
#include "fastpath/admit.h"
#include "fastpath/delay.h"
#include "fastpath/engine.h"
#include "fastpath/icmp.h"
#include "fastpath/link.h"
#include "fastpath/rewrite.h"
#include "fastpath/shortcut.h"
#include "fastpath/triage.h"
#include "fastpath/uplink.h"

struct step {
    struct packet packet;
    struct flow_key key;
    uint32_t hash;
    enum reason fault;
    bool is_ip;
};

static inline void read_frame(const struct engine_sandbox *sandbox, const struct frame *frame,
                              struct step *step)
{
    step->is_ip = false;
    step->packet.tuple = (struct tuple){0};
    if (frame->length < ETHERNET_HEADER) {
        step->fault = REASON_PACKET_TRUNCATED;
        return;
    }
    uint16_t type = load_be16(frame->data + 12);

    if (type == ETHER_VLAN || type == ETHER_QINQ || (frame->vlan && !sandbox->config.on_trunk)) {
        step->fault = REASON_UNEXPECTED_VLAN;
    } else if (!(frame->data[0] & 1) &&
               memcmp(frame->data, sandbox->config.gateway.mac, MAC_SIZE) != 0) {
        step->fault = REASON_NOT_FOR_GATEWAY;
    } else if (frame->data[MAC_SIZE] & 1) {
        step->fault = REASON_BAD_ADDRESS;
    } else if (type == ETHER_IPV4 || type == ETHER_IPV6) {
        step->is_ip = true;
        step->fault = frame_parse(frame, ETHERNET_HEADER, &step->packet);
    } else {
        step->fault = type == ETHER_ARP ? REASON_NONE : REASON_UNKNOWN_ETHERTYPE;
    }
}

// TCP is cut to size on the way out, and so is a datagram that may be fragmented.
static bool is_too_big(const struct engine *engine, const struct frame *frame,
                       const struct packet *packet)
{
    return packet->length > engine->config.uplink->station.mtu &&
           packet->tuple.proto != IPPROTO_TCP && !(frame->flags & FRAME_REASSEMBLED) &&
           (!packet->v4 || (packet->ip[6] & 0x40));
}

static void pass_to_uplink(struct engine *engine, struct engine_sandbox *sandbox,
                           const struct flow *flow, struct frame *frame,
                           const struct packet *packet)
{
    if (is_too_big(engine, frame, packet)) {
        send_icmp_error(engine, sandbox, frame, packet, ICMP_ERROR_TOO_BIG);
    } else if (!decrement_hop_limit(packet)) {
        send_icmp_error(engine, sandbox, frame, packet, ICMP_ERROR_OUT_OF_HOPS);
    } else {
        struct tuple outer = flow_outer_tuple(engine, flow);

        if (packet->tcp_flags & FLAG_SYN)
            clamp_segment_size(frame, packet,
                               (uint16_t)size_min(engine->config.uplink->station.mtu,
                                                  sandbox->config.gateway.mtu));
        rewrite(frame, packet, &outer);
        uplink_route(engine, sandbox, frame, packet);
    }
}

static void pass(struct engine *engine, struct engine_sandbox *sandbox, struct flow *flow,
                 struct frame *frame, const struct packet *packet)
{
    flow_see(engine, flow, packet, FROM_SANDBOX);
    journal_packet(engine, flow, packet);
    if (flow->path == PATH_UPLINK) {
        pass_to_uplink(engine, sandbox, flow, frame, packet);
    } else if (flow->path < PATH_UPLINK) {
        // Sandboxes share a honeynet's UDP socket, so each is held to a rate.
        if (flow->path == (enum path)SERVICE_HONEYNET && packet->tuple.proto == IPPROTO_UDP &&
            !rate_take_many(&sandbox->datagrams, engine->now, 1 + (packet->length - 1) / 1500))
            return;

        struct tuple outer = flow_outer_tuple(engine, flow);

        if (packet->tcp_flags & FLAG_SYN)
            clamp_segment_size(frame, packet, sandbox->config.gateway.mtu);
        rewrite(frame, packet, &outer);
        frame_hold(frame, packet, 0);
        frame->vlan = 0;
        frame->to = sandbox->gates[flow->path];
    } else if (flow->path == PATH_ECHO) {
        answer_echo(sandbox, frame, packet);
        delay_frame(engine, frame, &flow->key.dest);
    } else if (flow->verdict == VERDICT_REJECT) {
        admit_reject(engine, sandbox, frame, packet);
    }
}

static void count_housekeeping(struct engine *engine, struct engine_sandbox *sandbox,
                               bool well_formed)
{
    if (well_formed)
        sandbox->traffic.housekeeping++;
    else
        journal_fault(engine, sandbox, NULL, REASON_BAD_LINK_MESSAGE);
}

// Answers a TCP segment that has no flow with a reset. It raises no alarm, since such segments are
// usual after a flow has been ended or the gateway restarted.
static void refuse_stray(struct engine *engine, struct engine_sandbox *sandbox,
                         const struct frame *frame, const struct packet *packet)
{
    if (packet->tcp_flags & FLAG_RST) {
        sandbox->traffic.housekeeping++;
        return;
    }
    journal_fault(engine, sandbox, &packet->tuple, REASON_NO_FLOW);
    admit_reject(engine, sandbox, frame, packet);
}

// A packet that belongs to no flow. Returns the flow that it starts, if any.
static struct flow *first_packet(struct engine *engine, struct engine_sandbox *sandbox,
                                 struct frame *frame, const struct packet *packet)
{
    const struct tuple *tuple = &packet->tuple;
    enum reason fault;
    enum triage kind = triage(packet, &fault);

    if (kind == TRIAGE_DROP)
        admit_fault(engine, sandbox, tuple, fault);
    else if (kind == TRIAGE_DHCP)
        count_housekeeping(engine, sandbox, link_dhcp(engine, sandbox, frame, packet));
    else if (kind == TRIAGE_NEIGHBOUR)
        count_housekeeping(engine, sandbox, link_discovery(engine, sandbox, frame, packet));
    else if (kind == TRIAGE_HOUSEKEEPING || link_is_broadcast(sandbox, &tuple->dest))
        count_housekeeping(engine, sandbox, true);
    else if (tuple->proto == IPPROTO_TCP && !packet_opens_tcp(packet))
        refuse_stray(engine, sandbox, frame, packet);
    else if (kind == TRIAGE_DNS)
        return admit_dns(engine, sandbox, frame, packet);
    else if (proto_is_icmp(tuple->proto) && link_is_gateway(sandbox, &tuple->dest))
        answer_echo(sandbox, frame, packet);
    else
        return admit(engine, sandbox, frame, packet);
    return NULL;
}

static void take_packet(struct engine *engine, struct engine_sandbox *sandbox, struct frame *frame,
                        const struct step *step)
{
    const struct packet *packet = &step->packet;
    struct flow *flow =
        packet->has_options ? NULL : flow_find(engine->flows, &step->key, step->hash);

    // All sandboxes share the resolver's socket, so each is held to a rate.
    if (packet->tuple.dest_port == DNS_SERVER_PORT && packet->tuple.proto == IPPROTO_UDP &&
        !rate_take(&sandbox->queries, engine->now)) {
        journal_fault(engine, sandbox, &packet->tuple, REASON_DNS_RATE);
        return;
    }
    // A SYN for a closed flow starts a new connection with the same ports.
    if (flow && packet_opens_tcp(packet) && flow->state == FLOW_CLOSED && flow->path != PATH_NONE) {
        flow_end(engine, flow, REASON_NONE);
        flow = NULL;
    }
    if (!flow)
        flow = first_packet(engine, sandbox, frame, packet);
    if (flow)
        pass(engine, sandbox, flow, frame, packet);
}

static ASIDE void take_fragment(struct engine *engine, struct engine_sandbox *sandbox,
                                const struct frame *frame, const struct packet *packet)
{
    if (packet->has_options) {
        admit_fault(engine, sandbox, &packet->tuple, REASON_IP_OPTIONS);
        return;
    }
    struct frame whole = {.vlan = frame->vlan, .flags = FRAME_REASSEMBLED, .to = GATE_NONE};
    struct step step;

    if (!engine_reassemble(engine, (uint32_t)engine_slot(sandbox), frame, packet, &whole))
        return;
    read_frame(sandbox, &whole, &step);
    step.key = flow_key_of(&step.packet.tuple, engine_slot(sandbox));
    step.hash = flow_hash(engine->flows, &step.key);
    if (step.fault != REASON_NONE || !step.is_ip || step.packet.is_fragment)
        admit_fault(engine, sandbox, &packet->tuple, step.fault ? step.fault : REASON_BAD_FRAGMENT);
    else
        take_packet(engine, sandbox, &whole, &step);
    if (whole.to != GATE_NONE)
        engine->config.emit(engine->config.context, &whole);
}

// The reset that ended a flow is ignored by a sandbox that held data which it had not acknowledged.
// Its next segment gives the number that it will accept.
static bool outlived_reset(const struct step *step)
{
    return step->fault == REASON_NONE && step->is_ip && !step->packet.is_fragment &&
           step->packet.tuple.proto == IPPROTO_TCP && (step->packet.tcp_flags & FLAG_ACK);
}

static void take_frame(struct engine *engine, struct engine_sandbox *sandbox, struct frame *frame,
                       const struct step *step)
{
    enum reason fault = step->fault;

    if (sandbox->config.cut)
        fault = REASON_QUARANTINED;
    else if (!rate_take_many(&sandbox->packets, engine->now,
                             size_min(frame_segments(frame), LIMIT_FRAME_SEGMENTS)))
        fault = REASON_PACKET_RATE;

    if (fault != REASON_NONE) {
        bool has_tuple = step->packet.tuple.proto != 0;

        journal_fault(engine, sandbox, has_tuple ? &step->packet.tuple : NULL, fault);
        if (fault == REASON_QUARANTINED && outlived_reset(step))
            admit_reject(engine, sandbox, frame, &step->packet);
    } else if (!step->is_ip) {
        count_housekeeping(engine, sandbox, link_arp(engine, sandbox, frame));
    } else if (step->packet.is_fragment) {
        take_fragment(engine, sandbox, frame, &step->packet);
    } else {
        take_packet(engine, sandbox, frame, step);
    }
}

static ASIDE FLAT void take_frames(struct engine *engine, struct engine_sandbox *sandbox,
                                   struct frame *frames, size_t count)
{
    struct step steps[BURST];
    uint32_t hashes[BURST] = {0};

    for (size_t i = 0; i < count; i++)
        read_frame(sandbox, &frames[i], &steps[i]);
    for (size_t i = 0; i < count; i++)
        steps[i].key = flow_key_of(&steps[i].packet.tuple, engine_slot(sandbox));
    for (size_t i = 0; i < count; i++)
        hashes[i] = steps[i].hash = flow_hash(engine->flows, &steps[i].key);
    flow_prefetch(engine->flows, hashes, count);
    for (size_t i = 0; i < count; i++)
        take_frame(engine, sandbox, &frames[i], &steps[i]);
}

void engine_from_sandbox(struct engine *engine, struct engine_sandbox *sandbox,
                         struct frame *frames, size_t count)
{
    uint64_t bytes = 0;

    INVARIANT(count <= BURST);
    for (size_t i = 0; i < count; i++) {
        bytes += frames[i].length;
        frames[i].to = GATE_NONE;
    }
    sandbox->traffic.packets_in += count;
    sandbox->traffic.bytes_in += bytes;

    // After a burst that was of no use to the shortcut, it is first shown a single frame.
    size_t taken = 0;

    if (sandbox->missed_shortcut)
        taken = shortcut_take(engine, sandbox, frames, size_min(count, 1));
    if (!sandbox->missed_shortcut || taken > 0)
        taken += shortcut_take(engine, sandbox, frames + taken, count - taken);
    sandbox->missed_shortcut = taken == 0;
    if (taken < count)
        take_frames(engine, sandbox, frames + taken, count - taken);
}
