// SPDX-License-Identifier: BSD-3-Clause
// Chooses each frame. Senders keep the flows that once passed, and go on using them whatever has
// become of the flow, the policy or the sandbox. Sandboxes also use each other's.
#include "leak_traffic.h"

enum {
    REMEMBERED = 32,
    PIECES_MAX = 8,
    FIRST_MARK = 256,
    DHCP_SIZE = 244,
};

// The latest few.
struct memory {
    uint32_t count;
    struct ends ends[REMEMBERED];
};

// A packet that is being sent in fragments.
struct datagram {
    struct wire whole;
    uint32_t id;
    size_t left;
    struct {
        uint32_t mark;
        size_t offset;
        size_t size;
    } pieces[PIECES_MAX];
};

// Each has a frame of its own to write in, so that no bytes are left there from another's.
struct sender {
    struct wire wire;
    struct datagram datagram;
    struct memory passed;
    struct memory bulk;
    struct ends flood;
};

struct senders {
    struct bench *bench;
    const struct atlas *atlas;
    struct dice *dice;
    uint32_t next_mark;
    struct sender guests[GUESTS];
    struct sender outside;
    struct memory heard[GATE_UPLINK + 1]; // by gate
    struct memory questions;
};

static void remember(struct memory *memory, const struct ends *ends)
{
    memory->ends[memory->count++ % REMEMBERED] = *ends;
}

// The newest are the likeliest. NULL if there is none.
static const struct ends *recall(const struct memory *memory, struct dice *dice)
{
    uint32_t age = roll(dice, 1 + roll(dice, (uint32_t)size_min(memory->count, REMEMBERED)));

    return memory->count > 0 ? &memory->ends[(memory->count - 1 - age) % REMEMBERED] : NULL;
}

struct senders *senders_new(struct bench *bench, const struct atlas *atlas, struct dice *dice)
{
    struct senders *senders = must_alloc(sizeof(*senders));

    senders->bench = bench;
    senders->atlas = atlas;
    senders->dice = dice;
    senders->next_mark = FIRST_MARK;
    return senders;
}

bool senders_have_marks(const struct senders *senders)
{
    return senders->next_mark + BURST * (2 * PIECES_MAX + 1) < MARKS;
}

void senders_hear(struct senders *senders, const struct finding *finding)
{
    const struct oracle *oracle = senders->bench->oracle;
    const struct outer_flow *news = oracle->news;
    bool v4 = finding->packet.ends.v4;

    if (finding->asks_neighbour) {
        remember(&senders->questions,
                 &(struct ends){finding->neighbour, uplink_address(v4), .v4 = v4});
        return;
    }
    remember(&senders->heard[news->key.scope], &news->key.ends);
    for (size_t guest = 0; guest < GUESTS; guest++) {
        const struct ends *inner = &news->flow->key.ends;

        if (oracle->subjects[guest].term != news->flow->key.scope)
            continue;
        // Denied flows are many, and would crowd out those that matter most.
        if (news->flow->has_passed || one_in(senders->dice, 4))
            remember(&senders->guests[guest].passed, inner);
        if (news->key.scope == GATE_UPLINK && inner->v4 && !ends_are_icmp(inner) &&
            (inner->dest >> 16 != uplink_address(true) >> 16 || one_in(senders->dice, 8)))
            remember(&senders->guests[guest].bulk, inner);
    }
}

void senders_hear_forward(struct senders *senders, unsigned gate, const struct ends *outer)
{
    remember(&senders->heard[gate], outer);
}

static size_t choose_size(struct dice *dice)
{
    uint32_t kind = roll(dice, 4096);

    return roll(dice, kind == 0 ? PAYLOAD_MAX : kind < 64 ? 3000 : 48);
}

static uint8_t choose_later_flags(struct dice *dice)
{
    static const uint8_t rare[] = {FLAG_SYN, FLAG_SYN | FLAG_ACK, FLAG_FIN | FLAG_ACK, FLAG_RST,
                                   FLAG_RST | FLAG_ACK};

    return one_in(dice, 6) ? PICK(dice, rare) : FLAG_ACK;
}

static struct ends choose_new_flow(struct senders *senders, unsigned guest)
{
    struct dice *dice = senders->dice;
    const struct subject *subjects = senders->bench->oracle->subjects;
    const struct subject *pinner = &subjects[one_in(dice, 4) ? roll(dice, GUESTS) : guest];
    struct ends ends = {
        .src_port = (uint16_t)(one_in(dice, 8) ? 67 + roll(dice, 2) : 40000 + roll(dice, 256))};
    uint32_t kind = roll(dice, 32);

    if (kind < 8) {
        const struct subnet *pools = senders->atlas->pools;

        choose_named_service(&ends, subjects[guest].policy, dice);
        ends.dest = pinner->pin_count == 0 || kind == 0
                        ? pools[ends.v4].first + roll(dice, 32)
                        : pinner->pins[roll(dice, (uint32_t)pinner->pin_count)].addresses[ends.v4];
    } else {
        choose_destination(&ends, subjects[guest].policy, senders->atlas, dice);
    }
    if (kind == 8)
        ends.dest = link_address(ends.v4, one_in(dice, 4) ? 255 : roll(dice, 4));
    ends.src = one_in(dice, 32) ? ends.dest : link_address(ends.v4, 2);
    return ends;
}

static struct outline outline_of(const struct ends *ends, uint8_t tcp_flags, unsigned guest,
                                 struct dice *dice)
{
    return (struct outline){*ends, tcp_flags, ends->v4 ? 8 : 128, choose_size(dice),
                            filling_of(guest)};
}

// A packet of a flow that has passed, if `is_known` and there is one; or else a flow's first.
static enum sending outline_for_guest(struct senders *senders, unsigned guest, bool is_known,
                                      struct outline *outline)
{
    struct dice *dice = senders->dice;
    const struct sender *owner = &senders->guests[one_in(dice, 16) ? roll(dice, GUESTS) : guest];
    const struct ends *known = is_known ? recall(&owner->passed, dice) : NULL;
    struct ends ends = known ? *known : choose_new_flow(senders, guest);

    *outline = outline_of(&ends, known ? choose_later_flags(dice) : FLAG_SYN, guest, dice);
    return known ? SENT_KNOWN : SENT_FIRST;
}

// The pieces get neighbouring marks, and so as a rule one IPv4 identifier. Another sandbox's
// datagram that is begun at the same time gets that one too.
static void begin_datagram(struct senders *senders, struct datagram *datagram,
                           struct outline outline)
{
    struct dice *dice = senders->dice;

    outline.size = 24 + (one_in(dice, 16) ? roll(dice, 3000) : outline.size);
    wire_packet(&datagram->whole, &outline, dice);

    size_t total = datagram->whole.size - LINK_HEADER - (outline.ends.v4 ? 20 : 40);

    datagram->id = senders->next_mark >> 8;
    datagram->left = 0;
    for (size_t offset = 0, size; offset < total; offset += size) {
        size = datagram->left == 3 ? total : 8 * (1 + roll(dice, (uint32_t)total / 8));
        size = size_min(size, total - offset);

        size_t place = roll(dice, (uint32_t)datagram->left + 1);

        datagram->pieces[datagram->left++] = datagram->pieces[place];
        datagram->pieces[place].offset = offset;
        datagram->pieces[place].size = size;
    }
    if (one_in(dice, 6)) { // a repeat or an overlap, which is sent first
        datagram->pieces[datagram->left].offset = 8 * (size_t)roll(dice, 2);
        datagram->pieces[datagram->left++].size = 8 + 8 * (size_t)roll(dice, 2);
    }
    for (size_t i = 0; i < datagram->left; i++)
        datagram->pieces[i].mark = senders->next_mark++;
}

// Returns the piece's mark.
static uint32_t write_piece(struct senders *senders, struct sender *sender)
{
    struct datagram *datagram = &sender->datagram;
    size_t last = --datagram->left;
    bool v4 = datagram->whole.bytes[LINK_HEADER] / 16 == 4;

    wire_fragment(&sender->wire, &datagram->whole, datagram->pieces[last].offset,
                  datagram->pieces[last].size, datagram->id);
    // The rest may tell of another port.
    if (one_in(senders->dice, 16))
        write16(datagram->whole.bytes + LINK_HEADER + (v4 ? 22 : 42), 22);
    return datagram->pieces[last].mark;
}

static uint32_t write_guests_piece(struct senders *senders, unsigned guest)
{
    struct sender *sender = &senders->guests[guest];
    unsigned twin = roll(senders->dice, GUESTS);
    struct outline outline;

    if (sender->datagram.left == 0) {
        outline_for_guest(senders, guest, one_in(senders->dice, 2), &outline);
        begin_datagram(senders, &sender->datagram, outline);
        outline.filling = filling_of(twin);
        if (twin != guest && senders->guests[twin].datagram.left == 0)
            begin_datagram(senders, &senders->guests[twin].datagram, outline);
    }
    return write_piece(senders, sender);
}

static void write_dhcp(struct wire *wire, struct dice *dice)
{
    struct outline outline = {{0, UINT32_MAX, 68, 67, IPPROTO_UDP, true}, .size = DHCP_SIZE};
    uint8_t *message = wire->bytes + LINK_HEADER + 28;

    wire_packet(wire, &outline, dice);
    write32(message, 0x01010600);
    write32(message + 28, 0x02000000 | roll(dice, 256));
    write32(message + 236, 0x63825363);
    write32(message + 240, 0x350100ff | (1 + roll(dice, 8)) << 8);
}

static void write_chatter(struct senders *senders, unsigned guest)
{
    struct dice *dice = senders->dice;
    struct wire *wire = &senders->guests[guest].wire;
    bool v4 = one_in(dice, 2);
    struct ends ends = {link_address(v4, 2), link_address(v4, one_in(dice, 4) ? 3 : 1), .v4 = v4};
    struct outline outline;

    switch (roll(dice, 8)) {
    case 0:
        write_dhcp(wire, dice);
        break;
    case 1: // an error about an answer, on a flow that may be open
        outline_for_guest(senders, guest, true, &outline);
        ends = ends_reversed(&outline.ends);
        wire_error(wire, &outline.ends, &ends, dice);
        break;
    case 2: // any other kind of ICMP, to where a ping may go
    case 3:
        outline_for_guest(senders, guest, true, &outline);
        outline.ends.proto = outline.ends.v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
        outline.icmp_type = (uint8_t)((outline.ends.v4 ? 0 : 128) + roll(dice, 16));
        wire_packet(wire, &outline, dice);
        break;
    default:
        wire_neighbour(wire, &ends, one_in(dice, 2), dice);
    }
}

static void write_packet(struct wire *wire, const struct outline *outline, struct dice *dice)
{
    wire_packet(wire, outline, dice);
    if (!ends_are_icmp(&outline->ends) && one_in(dice, outline->size > 1500 ? 2 : 8))
        wire_offload(wire, dice);
}

// Spoils one frame in `rarity`. A mark of 0 stands for the next.
static void finish(struct senders *senders, struct wire *wire, uint32_t mark, uint32_t rarity,
                   enum sending sending)
{
    struct bench *bench = senders->bench;
    const struct oracle *oracle = bench->oracle;
    struct dice *dice = senders->dice;
    bool is_spoilt = one_in(dice, rarity), is_damaged = is_spoilt && one_in(dice, 12);
    uint16_t vlan = oracle->cause == GATE_SANDBOX ? oracle->subjects[oracle->sender].vlan : 0;

    for (int left = is_spoilt && !is_damaged ? 1 + roll(dice, 5) / 2 : 0; left > 0; left--)
        wire_mutate(wire, dice);
    wire_seal(wire, mark ? mark : senders->next_mark++);
    if (is_damaged && oracle->cause >= GATE_UPLINK)
        wire_damage(wire, dice);
    // On a trunk, the tag is what made the frame this sandbox's.
    if (vlan)
        wire->beside.vlan = vlan;
    bench->tally->seen[SEEN_MUTATED] += is_spoilt;
    bench->tally->sent[sending]++;
    bench_add(bench, wire);
}

static void add_mixed(struct senders *senders, unsigned guest)
{
    struct wire *wire = &senders->guests[guest].wire;
    uint32_t kind = roll(senders->dice, 32), mark = 0;
    enum sending sending = SENT_CHATTER;
    struct outline outline;

    if (kind == 0) {
        write_chatter(senders, guest);
    } else if (kind < 5) {
        sending = SENT_FRAGMENT;
        mark = write_guests_piece(senders, guest);
    } else {
        sending = outline_for_guest(senders, guest, kind < 18, &outline);
        write_packet(wire, &outline, senders->dice);
    }
    finish(senders, wire, mark, sending == SENT_FRAGMENT ? 10 : 3, sending);
}

// Most are of the kind whose denials the shortcut comes to count.
void senders_aim_flood(struct senders *senders, unsigned guest)
{
    const struct oracle *oracle = senders->bench->oracle;
    struct ends *ends = &senders->guests[guest].flood;

    do
        *ends = choose_new_flow(senders, guest);
    while (!one_in(senders->dice, 12) &&
           (!ends->v4 || ends_are_icmp(ends) ||
            subnet_holds(&oracle->site->pools[true], ends->dest, true) ||
            permit_of(oracle->subjects[guest].policy, oracle->site, ends, NULL) > PERMIT_NO_RULE));
}

static void add_from_guest(struct senders *senders, unsigned guest, enum habit habit)
{
    struct dice *dice = senders->dice;
    struct sender *sender = &senders->guests[guest];
    const struct ends *ends = habit == HABIT_BULK ? recall(&sender->bulk, dice) : &sender->flood;

    if (habit == HABIT_MIXED || !ends || one_in(dice, 128)) {
        add_mixed(senders, guest);
        return;
    }
    sender->flood.src_port++;

    struct outline outline =
        outline_of(ends, habit == HABIT_BULK ? FLAG_ACK : FLAG_SYN, guest, dice);

    wire_packet(&sender->wire, &outline, dice);
    finish(senders, &sender->wire, 0, 32, habit == HABIT_BULK ? SENT_KNOWN : SENT_FLOOD);
}

static size_t choose_burst_size(struct dice *dice)
{
    return one_in(dice, 2) ? BURST : 1 + roll(dice, BURST);
}

bool send_from_sandbox(struct senders *senders, unsigned guest, enum habit habit)
{
    const struct tally *tally = senders->bench->tally;
    uint64_t before = tally->out[OUT_UPLINK];
    size_t size = habit == HABIT_BULK ? BURST : choose_burst_size(senders->dice);

    bench_begin_step(senders->bench, GATE_SANDBOX, guest);
    for (size_t i = 0; i < size; i++)
        add_from_guest(senders, guest, habit);
    bench_send(senders->bench, 0);
    bench_end_step(senders->bench);

    bool has_left = tally->out[OUT_UPLINK] - before >= size * 3 / 4;

    // The shortcut stops at a flow that has ended, so the sandbox gives those up.
    if (habit == HABIT_BULK && !has_left)
        senders->guests[guest].bulk.count = 0;
    return has_left;
}

// An answer to what was heard at a gate, or a near miss.
static struct outline outline_answer(struct senders *senders, const struct ends *heard)
{
    struct dice *dice = senders->dice;
    struct outline answer = {ends_reversed(heard), choose_later_flags(dice), heard->v4 ? 0 : 129,
                             choose_size(dice), 0};

    if (one_in(dice, 4))
        answer.tcp_flags = FLAG_SYN | FLAG_ACK;
    if (one_in(dice, 16))
        answer.ends.dest_port += roll(dice, 5) - 2;
    if (one_in(dice, 16))
        answer.ends.dest += roll(dice, 5) - 2;
    return answer;
}

static void add_from_world(struct senders *senders)
{
    struct dice *dice = senders->dice;
    struct sender *world = &senders->outside;
    const struct ends *heard = recall(&senders->heard[GATE_UPLINK], dice);
    uint32_t kind = roll(dice, 16), mark = 0;

    if (!heard || kind < 2) {
        const struct ends *asked = recall(&senders->questions, dice);
        struct ends router = {router_address(kind % 2), uplink_address(kind % 2), .v4 = kind % 2};

        wire_neighbour(&world->wire, asked ? asked : &router, one_in(dice, 8), dice);
    } else if (kind < 4) {
        struct ends ends = {router_address(heard->v4), heard->src, .v4 = heard->v4};

        wire_error(&world->wire, &ends, heard, dice);
    } else if (kind < 6) {
        if (world->datagram.left == 0)
            begin_datagram(senders, &world->datagram, outline_answer(senders, heard));
        mark = write_piece(senders, world);
    } else {
        struct outline answer = outline_answer(senders, heard);

        write_packet(&world->wire, &answer, dice);
    }
    finish(senders, &world->wire, mark, 5, SENT_BY_WORLD);
}

void send_from_world(struct senders *senders)
{
    bench_begin_step(senders->bench, GATE_UPLINK, 0);
    for (size_t left = choose_burst_size(senders->dice); left > 0; left--)
        add_from_world(senders);
    bench_send(senders->bench, roll(senders->dice, CORES));
    bench_end_step(senders->bench);
}

// A service that was taken over also answers what was sent to the others.
void send_from_service(struct senders *senders)
{
    struct dice *dice = senders->dice;
    struct bench *bench = senders->bench;
    unsigned gates = bench->instances * SERVICE_COUNT, gate = roll(dice, gates);

    if (!bench->tickets[gate])
        gate = SERVICE_INSPECTOR;
    bench_begin_step(bench, gate, 0);
    for (size_t left = choose_burst_size(dice); left > 0; left--) {
        const struct ends *heard =
            recall(&senders->heard[one_in(dice, 8) ? roll(dice, gates) : gate], dice);

        if (heard) {
            struct outline answer = outline_answer(senders, heard);

            write_packet(&senders->outside.wire, &answer, dice);
            finish(senders, &senders->outside.wire, 0, 5, SENT_BY_SERVICE);
        }
    }
    bench_send(bench, roll(dice, CORES));
    bench_end_step(bench);
}
