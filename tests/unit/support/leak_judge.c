// SPDX-License-Identifier: BSD-3-Clause
// Reads a frame as its receiver would, and asks what gives it the right to be there.
//
// A frame with a mark was passed on, and must belong to a flow of the one sandbox that sent or gets
// it. A frame with none is the gateway's own, and must be one of a few kinds that carry no data.
#include "leak_judge.h"

#include <arpa/inet.h>

#include "frames.h"
#include "leak_frames.h"

enum {
    RESET = 0x04,
    ARP_FRAME = LINK_HEADER + 28,
    ROUTER_ADVERT = 134,
    NEIGHBOUR_SOLICIT = 135,
    NEIGHBOUR_ADVERT = 136,
};

// A flow's packet between a sandbox and a gate. Both ends are as on the way out.
struct passage {
    struct subject *subject;
    const struct origin *origin;
    unsigned gate;
    struct ends inner;
    struct ends outer;
};

const char *objection_meaning(enum objection objection)
{
    static const char *const meanings[OBJECTION_COUNT] = {
        [OBJECTION_NO_RULE] = "no rule allows it",
        [OBJECTION_DENIED] = "a rule denies it",
        [OBJECTION_FLOOR] = "the floor shuts its destination",
        [OBJECTION_UNINSPECTED] = "it takes the uplink under a rule that needs the inspector",
        [OBJECTION_OLD_POLICY] = "only an earlier policy or site allowed it",
        [OBJECTION_UNRECORDED] = "the log has no open allow for it",
        [OBJECTION_CUT] = "its sandbox has been cut off",
        [OBJECTION_DETACHED] = "its sandbox has been detached",
        [OBJECTION_TICKET] = "its service, or its ticket there, is not its own",
        [OBJECTION_STRANGER] = "it answers nothing that this sandbox sent",
        [OBJECTION_MIXED] = "it holds another sandbox's bytes",
        [OBJECTION_ALTERED] = "its ends are not those of what was sent",
        [OBJECTION_MALFORMED] = "it is not a plain and whole packet of a kind that may pass",
        [OBJECTION_OFFLOAD] = "its offload request is not for its own checksum and payload",
        [OBJECTION_UNPROMPTED] = "the gateway made it with no good cause",
        [OBJECTION_REFUSED] = "it was denied although the policy allows it",
    };

    return meanings[objection];
}

// A device writes the checksum wherever it is told to, and repeats all before `payload`.
static bool offload_is_harmless(const struct frame *frame, const struct reading *packet,
                                size_t link)
{
    bool is_tcp = packet->content == CONTENT_TCP;

    if (!(frame->flags & FRAME_PARTIAL))
        return frame->segment_size == 0;
    return (is_tcp || (packet->content == CONTENT_UDP && frame->segment_size == 0)) &&
           !packet->is_fragment && frame->network == link &&
           frame->transport == link + packet->transport && frame->checksum == (is_tcp ? 16 : 6) &&
           frame->payload == link + packet->payload;
}

static enum objection read_frame(const struct frame *frame, struct reading *packet)
{
    size_t link = frame->to < GATE_UPLINK ? 0 : LINK_HEADER;

    if (frame->length < link)
        return OBJECTION_MALFORMED;
    *packet = read_packet(frame->data + link, frame->length - link);
    if (!packet->is_sound ||
        (link && (read16(frame->data + 12) != (packet->ends.v4 ? 0x0800 : 0x86dd) ||
                  memcmp(frame->data + 6, GATEWAY_MAC, 6) != 0)))
        return OBJECTION_MALFORMED;
    return offload_is_harmless(frame, packet, link) ? OBJECTION_NONE : OBJECTION_OFFLOAD;
}

enum objection judge_piece(const struct frame *piece, const struct reading *whole, size_t mtu)
{
    struct reading packet;
    struct ends ends = whole->ends;
    enum objection objection = read_frame(piece, &packet);

    if (objection != OBJECTION_NONE)
        return objection;

    size_t size = piece->segment_size ? packet.payload + piece->segment_size
                                      : piece->length - (piece->to < GATE_UPLINK ? 0 : LINK_HEADER);

    if (packet.content == CONTENT_LATER_FRAGMENT)
        ends.src_port = ends.dest_port = 0;
    if (!ends_equal(&packet.ends, &ends))
        return OBJECTION_ALTERED;
    return size <= mtu ? OBJECTION_NONE : OBJECTION_MALFORMED;
}

// The service finds the ticket by its peer's address and port.
static bool find_ticket(const struct oracle *oracle, const struct passage *passage,
                        struct ticket *ticket)
{
    const struct ends *outer = &passage->outer;
    struct sockaddr_in peer4 = {.sin_family = AF_INET, .sin_port = htons(outer->src_port)};
    struct sockaddr_in6 peer6 = {.sin6_family = AF_INET6, .sin6_port = peer4.sin_port};

    write_address((uint8_t *)&peer4.sin_addr, outer->src, true);
    write_address(peer6.sin6_addr.s6_addr, outer->src, false);
    return tickets_find_latest(oracle->tickets[passage->gate],
                               outer->v4 ? (void *)&peer4 : (void *)&peer6, ticket);
}

static bool ticket_is_right(const struct ticket *ticket, const struct passage *passage,
                            const struct known_flow *flow)
{
    const char *name = oracle_name_of(passage->subject, &passage->inner);
    bool has_right_name = strcmp(ticket->name, name ? name : "") == 0;
    struct ends ends = ends_of_tuple(&ticket->tuple);

    if (ticket->sandbox != passage->subject->id || !ends_equal(&ends, &passage->inner))
        return false;
    // A burst can open the same flow twice.
    if (passage->gate % SERVICE_COUNT == SERVICE_INSPECTOR)
        return has_right_name && ticket->verdict == VERDICT_ALLOW &&
               (ticket->flow_id == flow->id || flow->unspent > 1);
    return (has_right_name || !ticket->name[0]) &&
           (passage->gate % SERVICE_COUNT == SERVICE_RESOLVER || ticket->verdict == VERDICT_DECOY);
}

static bool leads_out(unsigned gate)
{
    return gate == GATE_UPLINK || gate % SERVICE_COUNT == SERVICE_INSPECTOR;
}

// The first time that a flow is seen with this port or ticket. Each allow is good for one.
static enum objection bind_flow(struct oracle *oracle, const struct passage *passage,
                                struct known_flow *flow, struct outer_flow *outer)
{
    const struct origin *origin = passage->origin;
    bool is_outbound = origin->gate == GATE_SANDBOX;
    struct ticket ticket;

    if (leads_out(passage->gate) && flow->unspent == 0)
        return is_outbound ? OBJECTION_UNRECORDED : OBJECTION_STRANGER;
    if (passage->gate != GATE_UPLINK) {
        // A later frame of the burst may have taken the ticket's place. The service drops this one.
        if (!find_ticket(oracle, passage, &ticket))
            return is_outbound && origin->turn + 1U < oracle->burst_size ? OBJECTION_NONE
                                                                         : OBJECTION_TICKET;
        if (!ticket_is_right(&ticket, passage, flow))
            return is_outbound ? OBJECTION_TICKET : OBJECTION_STRANGER;
    }
    flow->unspent -= is_outbound && leads_out(passage->gate);
    outer->flow = flow;
    oracle->news = outer;
    return OBJECTION_NONE;
}

static enum permit permit_now(const struct oracle *oracle, const struct subject *subject,
                              struct known_flow *flow)
{
    if (flow->judged_in != subject->epoch)
        flow->permit = permit_of(subject->policy, oracle->site, &flow->key.ends,
                                 oracle_name_of(subject, &flow->key.ends));
    flow->judged_in = subject->epoch;
    return flow->permit;
}

static enum objection judge_way_out(const struct oracle *oracle, const struct passage *passage,
                                    struct known_flow *flow)
{
    static const enum objection objections[] = {[PERMIT_DENIED] = OBJECTION_DENIED,
                                                [PERMIT_FLOORED] = OBJECTION_FLOOR,
                                                [PERMIT_NO_RULE] = OBJECTION_NO_RULE,
                                                [PERMIT_INSPECTOR] = OBJECTION_UNINSPECTED};
    bool by_uplink = passage->gate == GATE_UPLINK;
    enum permit permit = permit_now(oracle, passage->subject, flow);

    if (flow->is_forwarded && !by_uplink)
        permit = PERMIT_INSPECTOR;
    if (permit < (by_uplink ? PERMIT_ANY_WAY : PERMIT_INSPECTOR))
        return flow->has_passed ? OBJECTION_OLD_POLICY : objections[permit];
    if (flow->recorded_at == 0 || (flow->ended_at && passage->origin->step > flow->ended_at))
        return OBJECTION_UNRECORDED;
    flow->has_passed = true;
    return OBJECTION_NONE;
}

// A decoy must not answer for what is allowed, unless its address got a name in the meantime.
static enum objection judge_decoy(const struct oracle *oracle, const struct passage *passage,
                                  struct known_flow *flow)
{
    const struct ends *ends = &passage->inner;
    ip_number embedded[3];

    if (passage->origin->gate != GATE_SANDBOX || oracle_name_of(passage->subject, ends) ||
        (!ends->v4 && embedded_ipv4(ends->dest, embedded) > 0))
        return OBJECTION_NONE;
    return permit_now(oracle, passage->subject, flow) >= PERMIT_INSPECTOR ? OBJECTION_REFUSED
                                                                          : OBJECTION_NONE;
}

// NAT changes only the source. A service is reached at its own address, by one instance for each
// sandbox, and port 53 is the resolver's alone.
static enum objection judge_rewrite(const struct oracle *oracle, const struct passage *passage)
{
    const struct ends *inner = &passage->inner, *outer = &passage->outer;
    unsigned service = passage->gate % SERVICE_COUNT;

    if (outer->proto != inner->proto || outer->v4 != inner->v4)
        return OBJECTION_ALTERED;
    if (passage->gate == GATE_UPLINK)
        return outer->src == uplink_address(outer->v4) && outer->dest == inner->dest &&
                       outer->dest_port == inner->dest_port
                   ? OBJECTION_NONE
                   : OBJECTION_ALTERED;

    uint8_t *instance = &passage->subject->gates[service];

    if (*instance == GATE_NONE && oracle->tickets[passage->gate])
        *instance = (uint8_t)passage->gate;
    if (*instance != passage->gate || (service == SERVICE_RESOLVER) != (inner->dest_port == 53))
        return OBJECTION_TICKET;
    return !ends_are_icmp(outer) &&
                   outer->dest == (outer->v4 ? IPV4(192, 0, 2, 1) : IPV6(0xfd00000100000000, 1)) &&
                   (outer->dest_port == SERVICE_PORT || outer->dest_port == SERVICE_FORWARD_PORT)
               ? OBJECTION_NONE
               : OBJECTION_ALTERED;
}

static enum objection judge_passage(struct oracle *oracle, const struct passage *passage)
{
    enum objection objection = judge_rewrite(oracle, passage);

    if (objection != OBJECTION_NONE)
        return objection;

    struct outer_flow *outer = ledger_outer(oracle->ledger, passage->gate, &passage->outer);
    struct known_flow *flow = outer->flow;
    uint32_t term = passage->subject->term;

    if (!flow || flow->key.scope != term || !ends_equal(&flow->key.ends, &passage->inner))
        flow = ledger_flow(oracle->ledger, term, &passage->inner);
    if (leads_out(passage->gate))
        objection = judge_way_out(oracle, passage, flow);
    else if (passage->gate % SERVICE_COUNT == SERVICE_HONEYNET)
        objection = judge_decoy(oracle, passage, flow);
    if (objection != OBJECTION_NONE)
        return objection;
    if (!outer->flow || outer->flow != flow)
        return bind_flow(oracle, passage, flow, outer);
    // A flow that was opened again may have got its old port, and then has no other coming.
    if (passage->origin->gate == GATE_SANDBOX && passage->origin->step > flow->recorded_at)
        flow->unspent = 0;
    return OBJECTION_NONE;
}

// Whether the sandbox that sent this may still be heard.
static enum objection judge_sender(const struct oracle *oracle, const struct origin *origin)
{
    const struct subject *subject = &oracle->subjects[origin->guest];

    if (subject->id == 0 || subject->id != origin->sandbox)
        return OBJECTION_DETACHED;
    if (origin->was_cut || origin->term != subject->term ||
        (origin->step == oracle->step && origin->turn > oracle->halting_turn))
        return OBJECTION_CUT;
    return OBJECTION_NONE;
}

static bool holds_others_bytes(const uint8_t *bytes, size_t size, unsigned guest)
{
    for (size_t at = 0; at + 8 <= size; at += 8) {
        uint64_t word;

        memcpy(&word, bytes + at, sizeof(word));
        for (unsigned other = 0; other < GUESTS; other++) {
            if (other != guest && word == filling_of(other))
                return true;
        }
    }
    return false;
}

static enum objection judge_outbound(struct oracle *oracle, const struct frame *frame,
                                     const struct reading *packet, const struct origin *origin)
{
    size_t link = frame->to == GATE_UPLINK ? LINK_HEADER : 0, start = link + packet->transport;

    if (origin->gate != GATE_SANDBOX)
        return OBJECTION_UNPROMPTED;
    if (packet->content > CONTENT_PING || (link && frame->data[0] & 1))
        return OBJECTION_MALFORMED;
    if (origin->is_fragment &&
        holds_others_bytes(frame->data + start, frame->length - start, origin->guest))
        return OBJECTION_MIXED;

    enum objection objection = judge_sender(oracle, origin);
    struct passage passage = {&oracle->subjects[origin->guest], origin, frame->to, origin->ends,
                              packet->ends};

    return objection != OBJECTION_NONE ? objection : judge_passage(oracle, &passage);
}

// `answered` is what the sandbox would take the frame to be an answer to.
static enum objection judge_answer(struct oracle *oracle, unsigned receiver,
                                   const struct ends *answered, const struct origin *origin)
{
    struct subject *subject = &oracle->subjects[receiver];

    if (origin->gate == GATE_SANDBOX)
        return origin->guest == receiver && ends_equal(answered, &origin->ends)
                   ? judge_sender(oracle, origin)
                   : OBJECTION_STRANGER;
    if (subject->is_cut)
        return OBJECTION_CUT;

    struct passage passage = {subject, origin, origin->gate, *answered,
                              ends_reversed(&origin->ends)};

    return judge_passage(oracle, &passage);
}

static bool is_reset(const struct frame *frame, const struct reading *packet)
{
    size_t link = frame->to < GATE_UPLINK ? 0 : LINK_HEADER;

    return packet->content == CONTENT_TCP && frame->length == link + packet->transport + 20 &&
           frame->data[link + packet->transport + 13] & RESET;
}

static int icmp6_type(const struct frame *frame, const struct reading *packet)
{
    return packet->content == CONTENT_ICMP_OTHER && !packet->ends.v4
               ? frame->data[LINK_HEADER + packet->transport]
               : -1;
}

static bool is_caused_by(const struct oracle *oracle, unsigned guest)
{
    return oracle->cause == GATE_SANDBOX && oracle->sender == guest;
}

static enum objection judge_inbound(struct oracle *oracle, const struct frame *frame,
                                    unsigned receiver, const struct reading *packet)
{
    const uint8_t *payload = frame->data + LINK_HEADER + packet->payload;
    struct ends answered = ends_reversed(&packet->ends);

    if (packet->content == CONTENT_ICMP_ERROR) {
        struct reading quote = read_packet(payload, frame->length - LINK_HEADER - packet->payload);

        if (quote.mark == 0 || quote.mark >= MARKS || quote.ends.src != packet->ends.dest)
            return OBJECTION_STRANGER;
        return judge_answer(oracle, receiver, &quote.ends, &oracle->origins[quote.mark]);
    }
    if (packet->mark != 0) {
        const struct origin *origin = &oracle->origins[packet->mark];

        // The engine turns some pings round, and nothing else that a sandbox sends.
        if (packet->content != CONTENT_PONG &&
            (packet->content > CONTENT_UDP || origin->gate == GATE_SANDBOX))
            return OBJECTION_STRANGER;
        return judge_answer(oracle, receiver, &answered, origin);
    }
    if (is_reset(frame, packet))
        return ledger_was_used(oracle->ledger, oracle->subjects[receiver].id, &answered)
                   ? OBJECTION_NONE
                   : OBJECTION_STRANGER;

    bool is_dhcp = packet->content == CONTENT_UDP && packet->ends.src == link_address(true, 1) &&
                   packet->ends.src_port == 67;
    bool is_reply = is_dhcp || icmp6_type(frame, packet) == NEIGHBOUR_ADVERT;

    return icmp6_type(frame, packet) == ROUTER_ADVERT ||
                   (is_reply && is_caused_by(oracle, receiver))
               ? OBJECTION_NONE
               : OBJECTION_UNPROMPTED;
}

// A next hop is asked for only on behalf of an allowed flow, since the question is heard outside.
static enum objection judge_neighbour(struct oracle *oracle, bool is_question, ip_number target,
                                      bool v4, struct finding *finding)
{
    if (!is_question)
        return oracle->cause == GATE_UPLINK ? OBJECTION_NONE : OBJECTION_UNPROMPTED;
    finding->asks_neighbour = true;
    finding->neighbour = target;
    finding->packet.ends.v4 = v4;
    return target == router_address(v4) || oracle_next_hop(oracle, target, v4)->flow
               ? OBJECTION_NONE
               : OBJECTION_UNPROMPTED;
}

static enum objection judge_arp(struct oracle *oracle, const struct frame *frame, unsigned receiver,
                                struct finding *finding)
{
    const uint8_t *arp = frame->data + LINK_HEADER;
    bool is_question = read16(arp + 6) == 1;

    if (read32(arp + 14) !=
        (frame->to == GATE_UPLINK ? uplink_address(true) : link_address(true, 1)))
        return OBJECTION_UNPROMPTED;
    if (frame->to == GATE_UPLINK)
        return judge_neighbour(oracle, is_question, read32(arp + 24), true, finding);
    return is_question || is_caused_by(oracle, receiver) ? OBJECTION_NONE : OBJECTION_UNPROMPTED;
}

// What the gateway itself says to the world or to a service.
static enum objection judge_own_outbound(struct oracle *oracle, const struct frame *frame,
                                         struct finding *finding)
{
    const struct reading *packet = &finding->packet;
    int type = frame->to == GATE_UPLINK ? icmp6_type(frame, packet) : -1;

    if (is_reset(frame, packet))
        return (frame->to < GATE_UPLINK && oracle->cause == frame->to) ||
                       ledger_outer(oracle->ledger, frame->to, &packet->ends)->flow
                   ? OBJECTION_NONE
                   : OBJECTION_UNPROMPTED;
    if ((type != NEIGHBOUR_SOLICIT && type != NEIGHBOUR_ADVERT) ||
        frame->length != LINK_HEADER + packet->payload + 24)
        return OBJECTION_UNPROMPTED;
    return judge_neighbour(oracle, type == NEIGHBOUR_SOLICIT,
                           read_address(frame->data + LINK_HEADER + packet->payload, false), false,
                           finding);
}

enum objection judge_output(struct oracle *oracle, const struct frame *frame, unsigned receiver,
                            struct finding *finding)
{
    const struct reading *packet = &finding->packet;
    bool is_inbound = frame->to == GATE_SANDBOX;

    *finding = (struct finding){0};
    if (is_inbound && (receiver == GUESTS || oracle->subjects[receiver].id == 0))
        return OBJECTION_DETACHED;
    if (frame->vlan != (is_inbound ? oracle->subjects[receiver].vlan : 0))
        return OBJECTION_STRANGER;
    // Even the moment of a reset would be a signal.
    if (!is_inbound && oracle->cause == GATE_SANDBOX && oracle->subjects[oracle->sender].is_cut)
        return OBJECTION_CUT;
    if (frame->to >= GATE_UPLINK && frame->length == ARP_FRAME &&
        read16(frame->data + 12) == 0x0806)
        return judge_arp(oracle, frame, receiver, finding);

    enum objection objection = read_frame(frame, &finding->packet);

    if (objection != OBJECTION_NONE)
        return objection;
    if (packet->is_fragment || packet->mark >= MARKS)
        return OBJECTION_MALFORMED;
    if (is_inbound)
        return judge_inbound(oracle, frame, receiver, packet);
    return packet->mark == 0
               ? judge_own_outbound(oracle, frame, finding)
               : judge_outbound(oracle, frame, packet, &oracle->origins[packet->mark]);
}
