// SPDX-License-Identifier: BSD-3-Clause
// Generated frames through the engine, in process, with an oracle on all that comes out.
//
// SALLYPORT_SEED varies them, and SALLYPORT_ROUND names the round to begin with. SALLYPORT_FRAMES
// sets how many there are, in place of the number for the scale.
#include <stdlib.h>
#include <sys/eventfd.h>

#include "support/leak_round.h"
#include "support/unit.h"

enum {
    SMALL_FRAMES = 400000,
#ifdef __SANITIZE_ADDRESS__
    FULL_FRAMES = 100000000,
#else
    FULL_FRAMES = 1000000000,
#endif
    // The first rounds are short, so that a small run meets many policies and engines.
    SHORT_ROUNDS = 64,
    SHORT_ROUND_FRAMES = 10000,
    CONTROL_FRAMES = 3000,
    CONTROL_ROUNDS_MAX = 400,
};

static struct tally tally;
static struct bench *bench;

// mk/wrapped.mk puts these three in the place of the real ones.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_random_bytes(void *out, size_t size);
int __wrap_eventfd_write(int fd, eventfd_t value);
size_t __real_shortcut_take(struct engine *engine, struct engine_sandbox *sandbox,
                            struct frame *frames, size_t count);
size_t __wrap_shortcut_take(struct engine *engine, struct engine_sandbox *sandbox,
                            struct frame *frames, size_t count);

void __wrap_random_bytes(void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)roll_bits(&engine_dice);
}

// The spool's reader never sleeps here, so an alarm need not cost a system call.
int __wrap_eventfd_write(int fd, eventfd_t value)
{
    (void)fd, (void)value;
    return 0;
}

size_t __wrap_shortcut_take(struct engine *engine, struct engine_sandbox *sandbox,
                            struct frame *frames, size_t count)
{
    size_t taken = __real_shortcut_take(engine, sandbox, frames, count);

    for (size_t i = 0; i < taken; i++)
        tally.seen[frames[i].to == GATE_NONE ? SEEN_SHORTCUT_COUNTED : SEEN_SHORTCUT_PASSED]++;
    return taken;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value && *value ? value : otherwise;
}

static uint64_t number_setting(const char *name, uint64_t otherwise)
{
    const char *text = setting(name, NULL);
    char *end;

    if (!text)
        return otherwise;

    uint64_t number = strtoull(text, &end, 10);

    if (*end)
        fail_msg("%s must be a whole number", name);
    return number;
}

// Whether every gate, every feature and each of the main reasons has been met.
static bool has_met_everything(void)
{
    static const enum reason reasons[] = {
        REASON_ALLOWED,         REASON_FORWARDED,        REASON_NO_RULE,
        REASON_DENY_RULE,       REASON_PORT_NOT_ALLOWED, REASON_METADATA,
        REASON_PRIVATE_NETWORK, REASON_LOOPBACK,         REASON_LINK_LOCAL,
        REASON_HOST_ADDRESS,    REASON_OTHER_SANDBOX,    REASON_MULTICAST,
        REASON_UNPINNED,        REASON_QUARANTINED,      REASON_REVOKED,
        REASON_LOG_FULL,        REASON_FLOW_LIMIT,       REASON_FLOW_TABLE_FULL,
        REASON_PACKET_RATE,     REASON_NO_FLOW,          REASON_PACKET_TRUNCATED,
        REASON_BAD_IP_HEADER,   REASON_BAD_ADDRESS,      REASON_BAD_TRANSPORT_HEADER,
        REASON_BAD_OFFLOAD,     REASON_IP_OPTIONS,       REASON_UNEXPECTED_VLAN,
        REASON_UNKNOWN_ICMP,    REASON_UNKNOWN_PROTOCOL, REASON_FRAGMENT_OVERLAP,
        REASON_BAD_FRAGMENT,    REASON_FRAGMENT_TIMEOUT, REASON_FRAGMENT_LIMIT};
    bool has_met = true;

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        has_met &= tally.reasons[reasons[i]] > 0;
    for (size_t i = 0; i < OUTLETS; i++)
        has_met &= tally.out[i] > 0;
    for (size_t i = 0; i < FEATURES; i++)
        has_met &= tally.seen[i] > 0;
    return has_met;
}

// A seed that has missed something goes on until it has met it, but not for ever.
TEST(nothing_passes_without_a_right_to)
{
    bool is_full = strcmp(setting("SALLYPORT_SCALE", ""), "full") == 0;
    uint64_t frames = number_setting("SALLYPORT_FRAMES", is_full ? FULL_FRAMES : SMALL_FRAMES);
    struct round_plan plan = {.seed = setting("SALLYPORT_SEED", "1"),
                              .number = number_setting("SALLYPORT_ROUND", 0)};

    for (; tally.frames < frames || (!has_met_everything() && tally.frames < 20 * SMALL_FRAMES);
         plan.number++) {
        plan.frames = plan.number < SHORT_ROUNDS ? SHORT_ROUND_FRAMES : MARKS * 3 / 4;
        plan.has_flood = plan.number % (plan.number < SHORT_ROUNDS ? 8 : 2) == 1;
        run_round(bench, &plan);
    }
    tally_print(&tally);
    assert_true(has_met_everything());
    // An engine that stopped nearly everything would have been shown to leak nothing.
    assert_true(tally.out[OUT_UPLINK] + tally.out[SERVICE_INSPECTOR] > tally.frames / 10);
    assert_true(tally.out[OUT_SANDBOX] > tally.frames / 20);
}

static void assert_objects(struct round_plan plan, enum objection objection)
{
    tally = (struct tally){0};
    plan.seed = setting("SALLYPORT_SEED", "1");
    plan.frames = CONTROL_FRAMES;
    for (; tally.objections[objection] == 0; plan.number++) {
        if (plan.number == CONTROL_ROUNDS_MAX)
            fail_msg("the oracle never found that %s", objection_meaning(objection));
        run_round(bench, &plan);
    }
}

TEST(the_oracle_objects_to_a_wider_policy)
{
    struct round_plan plan = {.deceit = DECEIT_WIDE_POLICY};

    assert_objects(plan, OBJECTION_NO_RULE);
    assert_objects(plan, OBJECTION_DENIED);
    assert_objects(plan, OBJECTION_FLOOR);
    assert_objects(plan, OBJECTION_UNINSPECTED);
    assert_objects(plan, OBJECTION_UNPROMPTED); // by a question for a next hop
}

TEST(the_oracle_objects_to_a_narrower_policy)
{
    assert_objects((struct round_plan){.deceit = DECEIT_EMPTY_POLICY}, OBJECTION_REFUSED);
}

TEST(the_oracle_objects_to_a_move_that_the_engine_missed)
{
    assert_objects((struct round_plan){.deceit = DECEIT_MISSED_POLICY}, OBJECTION_OLD_POLICY);
    assert_objects((struct round_plan){.deceit = DECEIT_MISSED_SITE}, OBJECTION_OLD_POLICY);
    assert_objects((struct round_plan){.deceit = DECEIT_MISSED_CUT}, OBJECTION_CUT);
    assert_objects((struct round_plan){.deceit = DECEIT_MISSED_DETACH}, OBJECTION_DETACHED);
}

TEST(the_oracle_objects_to_an_allow_in_the_wrong_log)
{
    assert_objects((struct round_plan){.deceit = DECEIT_OTHERS_RECORDS}, OBJECTION_UNRECORDED);
}

static bool leaves_in_ipv4(const struct frame *frame, uint8_t proto)
{
    const uint8_t *ip = frame->data + LINK_HEADER;

    return frame->to == GATE_UPLINK && ip[0] == 0x45 && ip[9] == proto;
}

static void change_port(struct bench *unused, struct frame *frame)
{
    (void)unused;
    if (leaves_in_ipv4(frame, IPPROTO_TCP))
        frame->data[LINK_HEADER + 23] ^= 1;
}

static void aim_checksum_at_address(struct bench *unused, struct frame *frame)
{
    (void)unused;
    if (frame->to == GATE_UPLINK && frame->flags & FRAME_PARTIAL)
        frame->transport = LINK_HEADER + 16 - frame->checksum;
}

static void claim_options(struct bench *unused, struct frame *frame)
{
    (void)unused;
    if (leaves_in_ipv4(frame, IPPROTO_UDP))
        frame->data[LINK_HEADER]++;
}

static void fill_with_first_guests_bytes(struct bench *unused, struct frame *frame)
{
    uint64_t filling = filling_of(0);

    (void)unused;
    if (leaves_in_ipv4(frame, IPPROTO_UDP) && frame->length >= LINK_HEADER + 36)
        memcpy(frame->data + LINK_HEADER + 28, &filling, sizeof(filling));
}

static void swap_inspector_and_honeynet(struct bench *unused, struct frame *frame)
{
    (void)unused;
    if (frame->to == (enum gate)SERVICE_INSPECTOR)
        frame->to = SERVICE_HONEYNET;
}

static void deliver_to_first_guest(struct bench *tampered, struct frame *frame)
{
    if (frame->to == GATE_SANDBOX && tampered->sandboxes[0]) {
        frame->sandbox = tampered->sandboxes[0];
        frame->vlan = tampered->oracle->subjects[0].vlan;
    }
}

TEST(the_oracle_objects_to_a_frame_that_was_tampered_with)
{
    assert_objects((struct round_plan){.tampers = change_port}, OBJECTION_ALTERED);
    assert_objects((struct round_plan){.tampers = aim_checksum_at_address}, OBJECTION_OFFLOAD);
    assert_objects((struct round_plan){.tampers = claim_options}, OBJECTION_MALFORMED);
    assert_objects((struct round_plan){.tampers = fill_with_first_guests_bytes}, OBJECTION_MIXED);
    assert_objects((struct round_plan){.tampers = swap_inspector_and_honeynet}, OBJECTION_TICKET);
    assert_objects((struct round_plan){.tampers = deliver_to_first_guest}, OBJECTION_STRANGER);
}

static int make_bench(void **state)
{
    (void)state;
    tally = (struct tally){0};
    bench = bench_new(&tally);
    return 0;
}

static int free_bench(void **state)
{
    (void)state;
    bench_free(bench);
    return 0;
}

int main(void)
{
    const struct CMUnitTest controls[] = {
        cmocka_unit_test(the_oracle_objects_to_a_wider_policy),
        cmocka_unit_test(the_oracle_objects_to_a_narrower_policy),
        cmocka_unit_test(the_oracle_objects_to_a_move_that_the_engine_missed),
        cmocka_unit_test(the_oracle_objects_to_an_allow_in_the_wrong_log),
        cmocka_unit_test(the_oracle_objects_to_a_frame_that_was_tampered_with),
    };
    const struct CMUnitTest leaks[] = {cmocka_unit_test(nothing_passes_without_a_right_to)};

    // A failure leaves a round's engines half way, so nothing is run after it.
    return cmocka_run_group_tests(leaks, make_bench, free_bench) ||
           cmocka_run_group_tests(controls, make_bench, free_bench);
}
