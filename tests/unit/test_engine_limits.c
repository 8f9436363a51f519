// SPDX-License-Identifier: BSD-3-Clause
// The engine's limits: past each, nothing leaves, and other sandboxes keep their share.
#include "support/traffic.h"

#include <stdlib.h>
#include <unistd.h>

TEST(rates_count_queries_and_segments)
{
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){0});
    size_t passed = 0;

    for (size_t i = 0; i < LIMIT_DNS_PER_SECOND; i++) {
        rig_send(rig, GATE_GUEST,
                 &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, 9, .dest_port = 53});
        passed += rig->sent_count;
    }
    assert_int_equal(passed, LIMIT_DNS_PER_SECOND / 10);
    assert_int_equal(rig->reasons[REASON_DNS_RATE], LIMIT_DNS_PER_SECOND - passed);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .packets_per_second = 10});
    shake_hands(rig, syn(true, servers[1], 4000), GATE_UPLINK);
    build(&frame, &(struct recipe){GUEST4, servers[1], 0, 4000, 443, FLAG_ACK, .size = 60000});
    for (int second = 0; second < 5; second++) {
        rig_put(rig, GATE_GUEST, &frame, &(struct frame){.segment_size = 1000});
        assert_int_equal(rig->sent_count, second == 0);
        rig_wait(rig, 1);
    }
    rig_free(rig);
}

// Returns how many of `count` new flows reached the uplink.
static size_t open_many(struct rig *rig, uint16_t first_port, size_t count)
{
    size_t passed = 0;

    for (size_t i = 0; i < count; i++) {
        struct recipe client = syn(true, servers[1], (uint16_t)(first_port + i));

        rig_send(rig, GATE_GUEST, &client);
        passed += rig->sent_count == 1 && rig->sent[0].frame.to == GATE_UPLINK;
    }
    return passed;
}

TEST(past_a_limit_nothing_leaves)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .flows = 10});

    assert_int_equal(open_many(rig, 1, 15), 10);
    assert_int_equal(rig->reasons[REASON_FLOW_LIMIT], 5);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .packets_per_second = 10});
    assert_int_equal(open_many(rig, 1, 15), 10);
    assert_int_equal(rig->reasons[REASON_PACKET_RATE], 5);
    rig_wait(rig, 1);
    assert_int_equal(open_many(rig, 100, 15), 10);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 200000});
    size_t passed = open_many(rig, 0, 65536);
    assert_in_range(passed, 45000, 49000);
    assert_int_equal(rig->reasons[REASON_NAT_EXHAUSTED], 65536 - passed);
    // Another sandbox still reaches that server.
    struct guest *greedy = rig->guest;
    rig->guest = rig_add_guest(rig, 1);
    assert_int_equal(open_many(rig, 1, 100), 100);
    engine_detach(rig->engine, greedy);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){.policy = BY_ADDRESS});
    rig_send(rig, GATE_GUEST,
             &(struct recipe){GUEST4, servers[1], IPPROTO_ICMP, 1, .dest_port = 0x800});
    rig_stopped(rig, REASON_NEEDS_UPLINK);
    rig_only(rig, GATE_GUEST);
    rig_free(rig);
}

TEST(one_guest_cannot_fill_the_table_for_another)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 1000});
    struct guest *greedy = rig->guest;
    struct guest *modest = rig_add_guest(rig, 1);

    assert_int_equal(open_many(rig, 1, 2000), 750);
    assert_int_equal(rig->reasons[REASON_FLOW_TABLE_FULL], 1250);
    // The same addresses and ports, in another sandbox, are other flows.
    rig->guest = modest;
    assert_int_equal(open_many(rig, 1, 100), 100);
    assert_int_equal(open_flows(rig), 850);
    engine_detach(rig->engine, greedy);
    assert_int_equal(open_flows(rig), 100);
    rig_free(rig);
}

TEST(nothing_is_allowed_without_room_for_its_record)
{
    char path[] = "/tmp/spool.XXXXXX";
    int made = mkstemp(path);
    int fd = spool_file(path, false, NULL);
    struct spool *spool = spool_map(fd, -1, NULL);
    struct rig *rig =
        rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 65536, .spool = spool});
    size_t passed = open_many(rig, 1, 40000);
    size_t recorded = 0;
    uint64_t refused = 0;
    struct record record;

    unlink(path);
    assert_in_range(passed, 1000, 39000);
    for (int round = 0; round < 2; round++) {
        while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0) {
            recorded += record.head.verdict == VERDICT_ALLOW;
            refused += record.head.reason == REASON_LOG_FULL ? record.head.count : 0;
        }
        ring_release(spool_ring(spool));
        assert_true(recorders_flush(0));
    }
    assert_int_equal(recorded, passed);
    assert_int_equal(refused, 40000 - passed);
    assert_int_equal(open_many(rig, 50000, 1), 1);
    rig_free(rig);
    while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0)
        ring_release(spool_ring(spool));
    assert_true(recorders_flush(0));
    spool_free(spool);
    close(fd);
    close(made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_count_queries_and_segments),
        cmocka_unit_test(past_a_limit_nothing_leaves),
        cmocka_unit_test(one_guest_cannot_fill_the_table_for_another),
        cmocka_unit_test(nothing_is_allowed_without_room_for_its_record),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
