// SPDX-License-Identifier: BSD-3-Clause
// The engine's short way, with its long way as the oracle.
#include "support/traffic.h"

#include <stdlib.h>
#include <unistd.h>

#include "fastpath/shortcut.h"

#define UDP_ANYWHERE "allow = ({ addresses = [\"0.0.0.0/0\"]; protocol = \"udp\"; });"

enum {
    HEADERS = ETHERNET_HEADER + IPV4_HEADER + TCP_HEADER,
};

// What became of a frame.
struct outcome {
    struct frame frame;
    uint8_t bytes[1600];
    uint64_t counted[REASON_NUMBERS];
    uint64_t packets, flow_bytes;
    uint32_t acked;
    size_t emitted;
};

static struct spool *spool;

static void read_spool(uint64_t counted[REASON_NUMBERS])
{
    struct record record;

    assert_true(recorders_flush(0));
    while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0)
        counted[record.head.reason] += record.head.count;
    ring_release(spool_ring(spool));
}

static struct flow *first_flow(const struct rig *rig)
{
    return flow_at(rig->engine->flows, 1);
}

// Whether the frame was taken. The long way takes all of a burst that begins with IPv6.
static bool put(struct rig *rig, const struct built *built, struct frame frame, bool by_shortcut,
                struct outcome *out)
{
    static struct built advert;
    struct flow before = *first_flow(rig);
    uint8_t *memory = must_alloc(built->size); // exact, so that the sanitizer sees a read past it
    bool taken = true;

    frame.data = memcpy(memory, built->bytes, built->size);
    frame.length = (uint32_t)built->size;
    frame.to = GATE_NONE;
    rig->sent_count = 0;
    if (by_shortcut) {
        taken = shortcut_take(rig->engine, rig->sandbox, &frame, 1);
    } else {
        build(&advert, &(struct recipe){GUEST6, "ff02::fb", IPPROTO_UDP, 5353, 5353, .size = 1});

        struct frame burst[] = {{.data = advert.bytes, .length = (uint32_t)advert.size}, frame};

        engine_from_sandbox(rig->engine, rig->sandbox, burst, 2);
        frame = burst[1];
    }
    memset(out, 0, sizeof(*out));
    memcpy(out->bytes, memory, built->size);
    out->frame = frame;
    out->packets = first_flow(rig)->packets[FROM_SANDBOX] - before.packets[FROM_SANDBOX];
    out->flow_bytes = first_flow(rig)->bytes[FROM_SANDBOX] - before.bytes[FROM_SANDBOX];
    out->acked = first_flow(rig)->acked[FROM_SANDBOX];
    out->emitted = rig->sent_count;
    assert_true(frame.data == memory);
    free(memory);
    return taken;
}

static uint64_t shape_of(const struct frame *frame)
{
    return (uint64_t)frame->length << 48 | (uint64_t)frame->transport << 40 |
           (uint64_t)frame->checksum << 32 | (uint64_t)frame->payload << 24 |
           (uint64_t)frame->network << 16 | (uint64_t)frame->flags << 8 | frame->to;
}

// Brings the sandbox to where the short way counts this denial, if it ever does.
static void flood(struct rig *rig, struct recipe recipe)
{
    static uint16_t port;

    for (int sent = 0; sent < 3 || rate_take_many(&rig->sandbox->refusals, rig->now, 0); sent++) {
        recipe.src_port = (uint16_t)(20000 + port++ % 40000);
        rig_send(rig, GATE_SANDBOX, &recipe);
        while (rate_take(&rig->sandbox->refusals, rig->now))
            continue;
    }
}

// Gives the frame to the short way, and if that takes it, to the long way, which must agree.
static bool ways_agree(struct rig *rig, const struct built *built, struct frame frame,
                       const struct recipe *denied)
{
    static struct outcome outcomes[2];
    uint64_t ignored[REASON_NUMBERS] = {0};

    for (size_t way = 0; way < 2; way++) {
        struct outcome *out = &outcomes[way];

        read_spool(ignored);
        if (denied)
            flood(rig, *denied);
        if (!put(rig, built, frame, way == 0, out)) {
            assert_memory_equal(out->bytes, built->bytes, built->size);
            assert_int_equal(out->packets + out->emitted, 0);
            assert_int_equal(out->frame.to, GATE_NONE);
            return false;
        }
        read_spool(out->counted);
    }
    assert_int_equal(shape_of(&outcomes[0].frame), shape_of(&outcomes[1].frame));
    assert_int_equal(outcomes[0].frame.vlan, outcomes[1].frame.vlan);
    assert_memory_equal(outcomes[0].bytes, outcomes[1].bytes,
                        sizeof(struct outcome) - offsetof(struct outcome, bytes));
    return true;
}

static bool is_taken(struct rig *rig, const struct recipe *recipe, const struct recipe *denied)
{
    static struct built built;

    build(&built, recipe);
    return ways_agree(rig, &built, (struct frame){0}, denied);
}

// Every length, each offload, and many values in each byte of the headers.
static void compare_mutations(struct rig *rig, const struct recipe *recipe, bool is_denied)
{
    static const struct frame offloads[] = {{.flags = FRAME_PARTIAL},
                                            {.flags = FRAME_BAD_OFFLOAD},
                                            {.segment_size = 4},
                                            {.vlan = VLAN_TAGGED | 7}};
    static const uint8_t values[] = {0, 1, 2, 4, 6, 7, 17, 18, 20, 27, 28, 39, 53, 64, 224, 255};
    static struct built model, built;
    const struct recipe *denied = is_denied ? recipe : NULL;

    build(&model, recipe);
    assert_true(ways_agree(rig, &model, (struct frame){0}, denied));
    for (size_t i = 0; i < COUNT_OF(offloads); i++)
        assert_false(ways_agree(rig, &model, offloads[i], denied));
    memcpy(built.bytes, model.bytes, model.size);
    for (built.size = 1; built.size < model.size + 8; built.size++)
        assert_int_equal(ways_agree(rig, &built, (struct frame){0}, denied),
                         built.size >= model.size);
    built.size = model.size;
    for (size_t at = 0; at < HEADERS; at++) {
        for (size_t i = 0; i < COUNT_OF(values) + 8; i++) {
            memcpy(built.bytes, model.bytes, model.size);
            built.bytes[at] = i < 8 ? model.bytes[at] ^ (uint8_t)(1 << i) : values[i - 8];
            if (at != ETHERNET_HEADER + 10 && at != ETHERNET_HEADER + 11)
                fix_ipv4_checksum(built.bytes + ETHERNET_HEADER);
            ways_agree(rig, &built, (struct frame){0}, denied);
        }
    }
}

static struct rig *new_rig(const char *policy)
{
    return rig_new(&(struct rig_options){policy, true, .spool = spool, .events_per_second = 1});
}

static struct recipe datagram(const char *dest, uint16_t dest_port)
{
    return (struct recipe){GUEST4, dest, IPPROTO_UDP, 4000, dest_port, .size = 20};
}

static void use_up_samples(struct rig *rig, const struct recipe *recipe)
{
    for (size_t i = 0; i < SAMPLES_PER_FLOW; i++) {
        assert_false(is_taken(rig, recipe, NULL));
        rig_send(rig, GATE_SANDBOX, recipe);
    }
}

TEST(a_known_flow_leaves_as_it_would_by_the_long_way)
{
    for (int tcp = 0; tcp < 2; tcp++) {
        struct rig *rig = new_rig(BY_ADDRESS);
        struct recipe recipe = tcp ? syn(true, servers[1], 4000) : datagram(servers[1], 9);

        if (tcp) {
            shake_hands(rig, recipe, GATE_UPLINK);
            recipe.flags = FLAG_ACK;
            recipe.size = 8;
        }
        use_up_samples(rig, &recipe);
        compare_mutations(rig, &recipe, false);
        recipe.size = 1450;
        assert_int_equal(is_taken(rig, &recipe, NULL), tcp);
        recipe.size = 8;
        engine_set_cut(rig->engine, rig->sandbox, true);
        assert_false(is_taken(rig, &recipe, NULL));
        rig_free(rig);
    }
}

TEST(each_udp_checksum_is_amended_alike)
{
    static struct built built;
    static struct outcome outcomes[2];
    struct rig *rig = new_rig(BY_ADDRESS);
    struct recipe recipe = datagram(servers[1], 9);

    use_up_samples(rig, &recipe);
    build(&built, &recipe);
    for (uint32_t sum = 0; sum <= UINT16_MAX; sum++) {
        memcpy(built.bytes + ETHERNET_HEADER + IPV4_HEADER + 6, &(uint16_t){(uint16_t)sum}, 2);
        assert_true(put(rig, &built, (struct frame){0}, true, &outcomes[0]));
        put(rig, &built, (struct frame){0}, false, &outcomes[1]);
        assert_memory_equal(outcomes[0].bytes, outcomes[1].bytes, built.size);
    }
    rig_free(rig);
}

TEST(the_router_and_the_packet_rate_are_heeded)
{
    struct rig *rig = new_rig(UDP_ANYWHERE);
    struct recipe far = datagram(servers[1], 9), near = datagram("192.0.2.77", 9);

    use_up_samples(rig, &far);
    use_up_samples(rig, &near);
    assert_false(is_taken(rig, &near, NULL));
    for (int i = 0; i < 2; i++) {
        assert_true(is_taken(rig, &far, NULL));
        rig_wait(rig, 20);
    }
    assert_false(is_taken(rig, &far, NULL));
    rig_router_speaks(rig, true);

    size_t passed = 0;

    rig->sandbox->packets = (struct rate){.per_second = 5, .burst = 5};
    for (int i = 0; i < 9; i++) {
        rig_send(rig, GATE_SANDBOX, &far);
        passed += rig->sent_count;
    }
    assert_int_equal(passed, 5);
    rig_free(rig);
}

TEST(each_frame_of_a_mixed_burst_is_taken_once)
{
    static struct built built[4];
    struct rig *rig = new_rig(BY_ADDRESS);
    struct recipe recipe = datagram(servers[1], 9);

    use_up_samples(rig, &recipe);
    // Each bit of the pattern spoils one frame.
    for (unsigned pattern = 0; pattern < 1 << COUNT_OF(built); pattern++) {
        uint64_t expected = first_flow(rig)->packets[FROM_SANDBOX];
        struct frame burst[COUNT_OF(built)];

        for (size_t i = 0; i < COUNT_OF(built); i++) {
            build(&built[i], &recipe);
            built[i].bytes[ETHERNET_HEADER + 10] ^= pattern >> i & 1;
            burst[i] = (struct frame){.data = built[i].bytes, .length = (uint32_t)built[i].size};
        }
        engine_from_sandbox(rig->engine, rig->sandbox, burst, COUNT_OF(burst));
        for (size_t i = 0; i < COUNT_OF(built); i++) {
            assert_int_equal(burst[i].to, pattern >> i & 1 ? GATE_NONE : GATE_UPLINK);
            expected += burst[i].to == GATE_UPLINK;
        }
        assert_int_equal(first_flow(rig)->packets[FROM_SANDBOX], expected);
    }
    rig_free(rig);
}

static struct rig *flooded_rig(const char *policy, const struct recipe *recipe)
{
    struct rig *rig = new_rig(policy);

    for (int i = 0; i < 5; i++)
        flood(rig, *recipe);
    return rig;
}

TEST(a_flood_is_counted_as_it_would_be_by_the_long_way)
{
    const struct recipe recipes[] = {datagram(servers[1], 9), syn(true, "10.0.0.1", 4000)};

    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        struct rig *rig = flooded_rig("", &recipes[i]);

        compare_mutations(rig, &recipes[i], true);
        // With its rates restored, the sandbox meets a decoy again.
        flood(rig, recipes[i]);
        rig_wait(rig, 1);
        rig_send(rig, GATE_SANDBOX, &recipes[i]);
        rig_only(rig, HONEYNET);
        rig_free(rig);
    }
}

TEST(some_denials_are_never_remembered)
{
    const struct {
        const char *policy;
        struct recipe recipe;
    } cases[] = {
        {"", datagram("198.18.0.9", 9)},
        {"", datagram(servers[1], 67)},
        {"deny = ({ name = \"x\"; addresses = [\"198.51.100.1\"]; });"
         "alarms = ({ rules = [\"x\"]; do = [\"pause\"]; });",
         datagram(servers[1], 9)},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = flooded_rig(cases[i].policy, &cases[i].recipe);

        assert_false(is_taken(rig, &cases[i].recipe, &cases[i].recipe));
        rig_free(rig);
    }
}

TEST(a_denial_holds_for_one_sandbox_policy_and_site)
{
    struct recipe recipe = datagram(servers[1], 9), other = datagram(servers[1], 10);
    static struct built built;
    static struct outcome outcome;

    build(&built, &recipe);
    for (int change = 0; change < 3; change++) {
        struct rig *rig = flooded_rig("", &recipe);

        assert_true(put(rig, &built, (struct frame){0}, true, &outcome));
        if (change == 0) {
            rig_set_policy(rig, "");
        } else if (change == 1) {
            engine_set_site(rig->engine, rig->site);
        } else {
            engine_detach(rig->engine, rig->sandbox);
            rig->sandbox = rig_add_sandbox(rig, 0);
        }
        for (int i = 0; i < 5; i++)
            flood(rig, other);
        assert_false(put(rig, &built, (struct frame){0}, true, &outcome));
        rig_free(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_known_flow_leaves_as_it_would_by_the_long_way),
        cmocka_unit_test(each_udp_checksum_is_amended_alike),
        cmocka_unit_test(the_router_and_the_packet_rate_are_heeded),
        cmocka_unit_test(each_frame_of_a_mixed_burst_is_taken_once),
        cmocka_unit_test(a_flood_is_counted_as_it_would_be_by_the_long_way),
        cmocka_unit_test(some_denials_are_never_remembered),
        cmocka_unit_test(a_denial_holds_for_one_sandbox_policy_and_site),
    };
    char path[] = "/tmp/spool.XXXXXX";

    close(mkstemp(path));

    int fd = spool_file(path, false, NULL);

    unlink(path);
    spool = spool_map(fd, -1, NULL);
    close(fd);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
