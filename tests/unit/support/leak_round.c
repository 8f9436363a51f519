// SPDX-License-Identifier: BSD-3-Clause
// Plays the operator, the clock and the log, and chooses who sends next.
#include "leak_round.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "leak_traffic.h"
#include "policy/load/compile.h"
#include "unit.h"

enum {
    POLICIES = 6,
    SITES = 3,
    FLOOD_BURSTS = 700,            // enough to spend a sandbox's rates
    FRAMES_TO_A_BULK_BURST = 2000, // so that no one transfer fills a short round
    SHOWN_BYTES = 160,
};

struct round {
    const struct round_plan *plan;
    struct bench *bench;
    struct dice dice;
    struct atlas atlas;
    struct senders *senders;
    struct plain_policy plain_policies[POLICIES];
    struct policy *policies[POLICIES];
    struct plain_site plain_sites[SITES];
    struct site *sites[SITES];
    struct pins *pins[GUESTS];
    uint64_t attaches;
};

struct dice engine_dice;

static void print_ends(const char *title, const struct ends *ends)
{
    char src[INET6_ADDRSTRLEN], dest[INET6_ADDRSTRLEN];

    print_error("%s: protocol %u, %s port %u to %s port %u\n", title, ends->proto,
                address_text(ends->src, ends->v4, src), ends->src_port,
                address_text(ends->dest, ends->v4, dest), ends->dest_port);
}

static void print_frame(const struct oracle *oracle, const struct frame *frame)
{
    size_t link = size_min(frame->to < GATE_UPLINK ? 0 : LINK_HEADER, frame->length);
    struct reading packet = read_packet(frame->data + link, frame->length - link);

    print_error("To gate %u: %u bytes, VLAN %#x, flags %#x, checksum at %u+%u, segments of %u",
                frame->to, frame->length, frame->vlan, frame->flags, frame->transport,
                frame->checksum, frame->segment_size);
    for (size_t at = 0; at < size_min(frame->length, SHOWN_BYTES); at++)
        print_error("%s%02x", at % 32 ? " " : "\n  ", frame->data[at]);
    print_ends("\nIt reads as", &packet.ends);
    if (packet.mark == 0 || packet.mark >= MARKS)
        return;

    const struct origin *origin = &oracle->origins[packet.mark];

    print_error("It came in by gate %u (guest %u), %u steps ago\n", origin->gate, origin->guest,
                oracle->step - origin->step);
    print_ends("It went in as", &origin->ends);
}

// cmocka cuts a long message short, so the policies go straight to standard error.
static void on_objection(void *context, enum objection objection, const struct frame *frame)
{
    const struct round *round = context;
    const struct round_plan *plan = round->plan;
    const struct oracle *oracle = round->bench->oracle;

    if (plan->deceit != DECEIT_NONE || plan->tampers)
        return;
    for (size_t guest = 0; guest < GUESTS; guest++) {
        const struct subject *subject = &oracle->subjects[guest];

        fprintf(stderr, "Guest %zu%s:\n%s", guest,
                subject->id == 0  ? ", detached"
                : subject->is_cut ? ", cut"
                                  : "",
                subject->policy ? subject->policy->text : "");
    }
    fprintf(stderr, "The site: %s", oracle->site->text);
    print_error("In a step caused by %u (guest %u):\n", oracle->cause, oracle->sender);
    if (frame)
        print_frame(oracle, frame);
    else
        print_ends("A record of", &oracle->last_denied);
    fail_msg("%s; repeat with SALLYPORT_SEED=%s SALLYPORT_ROUND=%llu", objection_meaning(objection),
             plan->seed, (unsigned long long)plan->number);
}

static void on_heard(void *context, const struct finding *finding)
{
    senders_hear(((struct round *)context)->senders, finding);
}

static void load_policies(struct round *round)
{
    static const char wide[] =
        "allow = ({ hosts = [\"**\"]; ports = [\"1-65535\"]; },"
        "  { addresses = [\"0.0.0.0/0\", \"::/0\"]; protocol = [\"tcp\", \"udp\", \"icmp\"];"
        "    private = true; });";
    enum deceit deceit = round->plan->deceit;
    struct error error;

    for (size_t i = 0; i < POLICIES; i++) {
        plain_policy_make(&round->plain_policies[i], &round->atlas, &round->dice);

        const char *text = deceit == DECEIT_WIDE_POLICY    ? wide
                           : deceit == DECEIT_EMPTY_POLICY ? ""
                                                           : round->plain_policies[i].text;

        if (!(round->policies[i] = policy_compile(text, strlen(text), "policy", &error)))
            fail_msg("%s\n%s", error.text, text);
    }
    for (size_t i = 0; i < SITES; i++) {
        plain_site_make(&round->plain_sites[i], &round->atlas, &round->dice);

        json_t *json = json_loads(round->plain_sites[i].text, 0, NULL);

        assert_non_null(json);
        assert_non_null(round->sites[i] = site_from_json(json, NULL));
        json_decref(json);
    }
}

// The engine's own chance starts afresh at each move, whatever its caches have drawn in between.
static void begin_move(struct round *round, unsigned cause)
{
    engine_dice.state = roll_bits(&round->dice);
    bench_begin_step(round->bench, cause, 0);
}

static void add_pin(struct round *round, unsigned guest)
{
    const char *name = host_names[roll(&round->dice, one_in(&round->dice, 4) ? HOST_NAMES : 7)];
    struct addr v4, v6;

    if (pins_add(round->pins[guest], name, &v4, &v6) == PIN_ADDED)
        oracle_pin(round->bench->oracle, guest, name, &v4, &v6);
}

static void detach(struct round *round, unsigned guest, bool is_missed)
{
    struct bench *bench = round->bench;

    oracle_detach(bench->oracle, guest);
    if (is_missed || !bench->sandboxes[guest])
        return;
    engine_detach(bench_engine(bench, guest), bench->sandboxes[guest]);
    bench->sandboxes[guest] = NULL;
    pins_free(round->pins[guest]);
}

// A new sandbox takes the slot, the addresses and often the memory of the last.
static void attach(struct round *round, unsigned guest)
{
    static const uint32_t flow_limits[] = {8, 200, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    static const uint32_t event_rates[] = {0, 20, 20, 100, 100, 100, 1000};
    struct bench *bench = round->bench;
    struct dice *dice = &round->dice;
    size_t chosen = roll(dice, POLICIES);
    uint64_t id = sandbox_id_make(++round->attaches, guest);
    int fd = memfd_create("pins", MFD_CLOEXEC);

    detach(round, guest, false);
    assert_true(pins_format(fd, site_pool4(round->sites[0]), site_pool6(round->sites[0]), NULL));
    assert_non_null(round->pins[guest] = pins_open(fd, PINS_MAX, NULL));

    struct sandbox_config config = {
        .id = id,
        .policy = round->policies[chosen],
        .pins = round->pins[guest],
        .recorder = recorder_new(bench->spool, id ^ (round->plan->deceit == DECEIT_OTHERS_RECORDS),
                                 PICK(dice, event_rates)),
        .gateway = bench_station(link_address(true, 1), 24, link_address(false, 1),
                                 bench->links[GATE_SANDBOX + guest].mtu),
        .gives_addresses = true,
    };

    config.on_trunk = one_in(dice, 3);
    config.vlan = config.on_trunk ? VLAN_TAGGED | (1 + guest) : 0;
    config.cut = one_in(dice, 16);
    config.max_flows = PICK(dice, flow_limits);
    config.packets_per_second = one_in(dice, 16) ? 500 : 0;
    oracle_attach(bench->oracle, guest, id, config.vlan);
    oracle_set_policy(bench->oracle, guest, &round->plain_policies[chosen]);
    oracle_set_cut(bench->oracle, guest, config.cut);
    bench->sandboxes[guest] = engine_attach(bench_engine(bench, guest), &config);
    bench->tally->seen[SEEN_ATTACH]++;
    for (size_t left = roll(dice, 8); left > 0; left--)
        add_pin(round, guest);
}

static void change_policy(struct round *round, unsigned guest)
{
    struct bench *bench = round->bench;
    size_t chosen = roll(&round->dice, POLICIES);

    oracle_set_policy(bench->oracle, guest, &round->plain_policies[chosen]);
    if (round->plan->deceit != DECEIT_MISSED_POLICY)
        engine_set_policy(bench_engine(bench, guest), bench->sandboxes[guest],
                          round->policies[chosen]);
    bench->tally->seen[SEEN_POLICY]++;
}

static void change_site(struct round *round)
{
    struct bench *bench = round->bench;
    size_t chosen = roll(&round->dice, SITES);

    oracle_set_site(bench->oracle, &round->plain_sites[chosen]);
    for (size_t core = 0; core < bench->core_count; core++) {
        if (round->plan->deceit != DECEIT_MISSED_SITE)
            engine_set_site(bench->engines[core], round->sites[chosen]);
    }
    bench->tally->seen[SEEN_SITE]++;
}

static void set_cut(struct round *round, unsigned guest, bool cut)
{
    struct bench *bench = round->bench;

    oracle_set_cut(bench->oracle, guest, cut);
    if (!cut || round->plan->deceit != DECEIT_MISSED_CUT)
        engine_set_cut(bench_engine(bench, guest), bench->sandboxes[guest], cut);
    bench->tally->seen[SEEN_CUT] += cut;
}

static void forward(struct round *round, unsigned guest)
{
    struct bench *bench = round->bench;
    struct tuple outer = {
        .dest = service_address(true), .dest_port = SERVICE_FORWARD_PORT, .proto = IPPROTO_TCP};
    struct error error;

    if (!engine_forward(bench_engine(bench, guest), bench->sandboxes[guest], NULL, 22, &outer.src,
                        &outer.src_port, &error))
        return;

    struct ends ends = ends_of_tuple(&outer);

    senders_hear_forward(round->senders, service_gate(SERVICE_INSPECTOR, guest % bench->instances),
                         &ends);
}

static void make_move(struct round *round, unsigned guest)
{
    struct bench *bench = round->bench;
    uint32_t move = roll(&round->dice, 32);

    begin_move(round, move < 3 ? CAUSE_FORWARD : CAUSE_OPERATOR);
    if (move < 3)
        forward(round, guest);
    else if (move < 9)
        add_pin(round, guest);
    else if (move < 20)
        change_policy(round, guest);
    else if (move < 24)
        change_site(round);
    else if (move < 28)
        set_cut(round, guest, true);
    else if (move < 31)
        detach(round, guest, round->plan->deceit == DECEIT_MISSED_DETACH);
    else if (one_in(&round->dice, 2))
        bench_stall_log(bench, 2 + roll(&round->dice, 3));
    bench_end_step(bench);
}

// A sandbox that is cut or detached stays so for a few turns, in which its flows are tried.
static void operate(struct round *round, unsigned guest, uint32_t rarity)
{
    struct bench *bench = round->bench;
    const struct subject *subject = &bench->oracle->subjects[guest];
    bool is_out =
        subject->id == 0 || subject->is_cut || engine_sandbox_config(bench->sandboxes[guest])->cut;

    if (is_out && one_in(&round->dice, 2)) {
        begin_move(round, CAUSE_OPERATOR);
        if (subject->id == 0)
            attach(round, guest);
        else
            set_cut(round, guest, false);
        bench_end_step(bench);
    } else if (subject->id != 0 && one_in(&round->dice, rarity)) {
        make_move(round, guest);
    }
    if (bench->log_is_stalled && one_in(&round->dice, 100))
        bench->log_is_stalled = false;
}

// Now and then it is long enough for each kind of time-out.
static uint64_t choose_pause(struct dice *dice)
{
    uint32_t kind = roll(dice, 4000);

    if (kind < 20)
        return SECOND * roll(dice, kind == 0 ? 10000 : kind < 4 ? 200 : 8);
    return roll(dice, kind < 400 ? 20000 : 500);
}

// It goes on for as long as its flows do, and a move may come between any two bursts.
static void send_in_bulk(struct round *round, unsigned guest)
{
    for (size_t left = 1 + roll(&round->dice, round->plan->frames / FRAMES_TO_A_BULK_BURST);
         left > 0 && round->bench->sandboxes[guest] && senders_have_marks(round->senders) &&
         send_from_sandbox(round->senders, guest, HABIT_BULK);
         left--)
        operate(round, guest, 100);
}

static void take_turn(struct round *round)
{
    struct bench *bench = round->bench;
    struct dice *dice = &round->dice;
    unsigned guest = roll(dice, GUESTS);
    uint32_t kind = roll(dice, 16);

    operate(round, guest, 20);
    if (kind < 2 && bench->has_uplink)
        send_from_world(round->senders);
    else if (kind < 4)
        send_from_service(round->senders);
    else if (kind < 7)
        send_in_bulk(round, guest);
    else if (bench->sandboxes[guest])
        send_from_sandbox(round->senders, guest, HABIT_MIXED);
    bench_wait(bench, choose_pause(dice));
}

static void take_turns(struct round *round, uint64_t frames)
{
    uint64_t end = round->bench->tally->frames + frames;

    while (round->bench->tally->frames < end && senders_have_marks(round->senders))
        take_turn(round);
}

static void flood(struct round *round)
{
    unsigned guest = roll(&round->dice, GUESTS);

    senders_aim_flood(round->senders, guest);
    for (size_t left = FLOOD_BURSTS; left > 0 && senders_have_marks(round->senders); left--) {
        operate(round, guest, 300);
        if (round->bench->sandboxes[guest])
            send_from_sandbox(round->senders, guest, HABIT_FLOOD);
        bench_wait(round->bench, roll(&round->dice, 20));
    }
}

static void end_round(struct round *round)
{
    begin_move(round, CAUSE_OPERATOR);
    for (unsigned guest = 0; guest < GUESTS; guest++)
        detach(round, guest, false);
    bench_end_step(round->bench);
    bench_stop(round->bench);
    for (size_t i = 0; i < POLICIES; i++) {
        policy_release(round->policies[i]);
        free(round->plain_policies[i].text);
    }
    for (size_t i = 0; i < SITES; i++) {
        site_free(round->sites[i]);
        free(round->plain_sites[i].text);
    }
    free(round->senders);
}

void run_round(struct bench *bench, const struct round_plan *plan)
{
    struct round round = {.plan = plan, .bench = bench, .dice = {plan->number}};

    for (const char *letter = plan->seed; *letter; letter++)
        round.dice.state = scramble(round.dice.state * 256 + (uint8_t)*letter);
    engine_dice.state = roll_bits(&round.dice);
    atlas_make(&round.atlas, &round.dice);
    load_policies(&round);
    round.senders = senders_new(bench, &round.atlas, &round.dice);
    bench->context = &round;
    bench->hears = on_heard;
    bench->objects = on_objection;
    bench->tampers = plan->tampers;
    bench_start(bench, round.sites[0], &round.dice);
    oracle_set_site(bench->oracle, &round.plain_sites[0]);

    begin_move(&round, CAUSE_OPERATOR);
    for (unsigned guest = 0; guest < GUESTS; guest++)
        attach(&round, guest);
    bench_end_step(bench);
    take_turns(&round, plan->frames / 2);
    if (plan->has_flood)
        flood(&round);
    take_turns(&round, plan->frames / 2);
    end_round(&round);
}
