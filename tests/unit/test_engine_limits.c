// SPDX-License-Identifier: BSD-3-Clause
// The engine's limits: past each, nothing leaves, and other sandboxes keep their share.
#include "support/traffic.h"
#include "support/witness.h"

#include <stdlib.h>
#include <unistd.h>

static size_t sent_by(const struct rig *rig, enum gate gate)
{
    size_t count = 0;

    for (size_t i = 0; i < rig->sent_count; i++)
        count += rig->sent[i].frame.to == gate;
    return count;
}

TEST(rates_count_queries_and_segments)
{
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){0});
    size_t passed = 0;

    for (size_t i = 0; i < LIMIT_DNS_PER_SECOND; i++) {
        rig_send(rig, GATE_SANDBOX,
                 &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, 9, .dest_port = 53});
        passed += rig->sent_count;
    }
    // All came within a tenth of a second.
    WITNESS_ENFORCED(DNS_PER_SECOND, (size_t)10 * LIMIT_DNS_PER_SECOND,
                     passed == LIMIT_DNS_PER_SECOND / 10);
    assert_int_equal(rig->reasons[REASON_DNS_RATE], LIMIT_DNS_PER_SECOND - passed);
    witness_stopped(REASON_DNS_RATE, rig->record.head.reason, rig->sent_count);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .packets_per_second = 10});
    shake_hands(rig, syn(true, servers[1], 4000), GATE_UPLINK);
    build(&frame, &(struct recipe){GUEST4, servers[1], 0, 4000, 443, FLAG_ACK, .size = 60000});
    for (int second = 0; second < 5; second++) {
        rig_put(rig, GATE_SANDBOX, &frame, &(struct frame){.segment_size = 1000});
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

        rig_send(rig, GATE_SANDBOX, &client);
        passed += rig->sent_count == 1 && rig->sent[0].frame.to == GATE_UPLINK;
    }
    return passed;
}

TEST(past_a_limit_nothing_leaves)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .flows = 10});

    assert_int_equal(open_many(rig, 1, 15), 10);
    assert_int_equal(rig->reasons[REASON_FLOW_LIMIT], 5);
    witness_stopped(REASON_FLOW_LIMIT, rig->record.head.reason, sent_by(rig, GATE_UPLINK));
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .packets_per_second = 10});
    assert_int_equal(open_many(rig, 1, 15), 10);
    assert_int_equal(rig->reasons[REASON_PACKET_RATE], 5);
    witness_stopped(REASON_PACKET_RATE, rig->record.head.reason, sent_by(rig, GATE_UPLINK));
    rig_wait(rig, 1);
    assert_int_equal(open_many(rig, 100, 15), 10);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 200000});
    size_t passed = open_many(rig, 0, 65536);
    assert_in_range(passed, 45000, 49000);
    assert_int_equal(rig->reasons[REASON_NAT_EXHAUSTED], 65536 - passed);
    // One free port in some hundreds may still be found by chance.
    for (uint16_t port = 1; rig->record.head.reason != REASON_NAT_EXHAUSTED && port < 1000; port++)
        open_many(rig, UINT16_MAX - port, 1);
    witness_stopped(REASON_NAT_EXHAUSTED, rig->record.head.reason, sent_by(rig, GATE_UPLINK));
    // Another sandbox still reaches that server.
    struct engine_sandbox *greedy = rig->sandbox;
    rig->sandbox = rig_add_sandbox(rig, 1);
    assert_int_equal(open_many(rig, 1, 100), 100);
    engine_detach(rig->engine, greedy);
    rig_free(rig);

    rig = rig_new(&(struct rig_options){.policy = BY_ADDRESS});
    rig_send(rig, GATE_SANDBOX,
             &(struct recipe){GUEST4, servers[1], IPPROTO_ICMP, 1, .dest_port = 0x800});
    rig_stopped(rig, REASON_NEEDS_UPLINK);
    rig_only(rig, GATE_SANDBOX);
    rig_free(rig);
}

TEST(one_sandbox_cannot_fill_the_table_for_another)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 1000});
    struct engine_sandbox *greedy = rig->sandbox;
    struct engine_sandbox *modest = rig_add_sandbox(rig, 1);

    assert_int_equal(open_many(rig, 1, 2000), 750);
    assert_int_equal(rig->reasons[REASON_FLOW_TABLE_FULL], 1250);
    witness_stopped(REASON_FLOW_TABLE_FULL, rig->record.head.reason, sent_by(rig, GATE_UPLINK));
    // The same addresses and ports, in another sandbox, are other flows.
    rig->sandbox = modest;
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
    int fd = spool_file(path, 0, NULL);
    struct spool *spool = spool_map(fd, -1, NULL);
    struct rig *rig =
        rig_new(&(struct rig_options){BY_ADDRESS, true, .table = 65536, .spool = spool});
    size_t passed = open_many(rig, 1, 40000);
    size_t recorded = 0, bytes = 0;
    uint64_t refused = 0;
    struct record record;

    unlink(path);
    assert_in_range(passed, 1000, 39000);
    for (int round = 0; round < 2; round++) {
        while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0) {
            recorded += record.head.verdict == VERDICT_ALLOW;
            bytes += round == 0 ? record_size(&record) : 0;
            refused += record.head.reason == REASON_LOG_FULL ? record.head.count : 0;
        }
        ring_release(spool_ring(spool));
        assert_true(recorders_flush(0));
    }
    assert_int_equal(recorded, passed);
    assert_in_range(bytes, LIMIT_SPOOL_BYTES / 2, LIMIT_SPOOL_BYTES);
    WITNESS_ENFORCED(SPOOL_BYTES, bytes / passed * 40000, refused == 40000 - passed);
    assert_int_equal(open_many(rig, 50000, 1), 1);
    rig_free(rig);
    while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0)
        ring_release(spool_ring(spool));
    assert_true(recorders_flush(0));
    spool_free(spool);
    close(fd);
    close(made);
}

struct timeout {
    const char *name;
    uint64_t seconds;
};

#define TIMEOUT(name) ((struct timeout){#name, LIMIT_##name})

static void expect_flow_to_last(struct rig *rig, struct timeout timeout, size_t resets)
{
    rig_wait(rig, timeout.seconds - 1);
    witness_enforced(timeout.name, timeout.seconds, timeout.seconds - 1, open_flows(rig) == 0);
    rig_wait(rig, 2);
    witness_enforced(timeout.name, timeout.seconds, timeout.seconds + 1, open_flows(rig) == 0);
    assert_int_equal(sent_by(rig, GATE_SANDBOX) + sent_by(rig, INSPECTOR), resets);
    for (size_t i = 0; i < resets; i++)
        assert_true(see(rig->sent[i].ip).transport[13] & FLAG_RST);
}

TEST(an_idle_tcp_flow_ends_by_its_state)
{
    enum {
        OPENING,
        OPEN,
        HALF_CLOSED,
        CLOSED
    };
    const struct timeout timeouts[] = {TIMEOUT(TCP_OPENING_SECONDS), TIMEOUT(TCP_OPEN_SECONDS),
                                       TIMEOUT(TCP_HALF_CLOSED_SECONDS), TIMEOUT(CLOSED_SECONDS)};

    for (int stage = OPENING; stage <= CLOSED; stage++) {
        struct rig *rig = rig_new(&(struct rig_options){.policy = BY_ADDRESS});
        struct recipe client = syn(true, servers[1], 4000);

        rig_send(rig, GATE_SANDBOX, &client);

        struct seen outer = rig_only(rig, INSPECTOR);
        struct recipe server = answer_to(&outer, FLAG_FIN | FLAG_ACK);
        if (stage >= OPEN)
            shake_hands(rig, client, INSPECTOR);
        client.flags = FLAG_FIN | FLAG_ACK;
        if (stage >= HALF_CLOSED)
            rig_send(rig, GATE_SANDBOX, &client);
        if (stage == CLOSED)
            rig_send(rig, INSPECTOR, &server);
        expect_flow_to_last(rig, timeouts[stage], stage == OPEN || stage == HALF_CLOSED ? 2 : 0);
        rig_send(rig, GATE_SANDBOX, &client);
        assert_int_equal(sent_by(rig, INSPECTOR), 0);
        rig_free(rig);
    }
}

TEST(an_idle_udp_flow_ends_and_takes_no_more_answers)
{
    for (int answered = 0; answered < 2; answered++) {
        struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});

        rig_send(rig, GATE_SANDBOX,
                 &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, 4000, .dest_port = 9});

        struct seen outer = rig_only(rig, GATE_UPLINK);
        struct recipe answer = answer_to(&outer, 0);
        if (answered)
            rig_send(rig, GATE_UPLINK, &answer);
        expect_flow_to_last(rig, answered ? TIMEOUT(UDP_ANSWERED_SECONDS) : TIMEOUT(UDP_SECONDS),
                            0);
        rig_send(rig, GATE_UPLINK, &answer);
        assert_int_equal(rig->sent_count, 0);
        rig_free(rig);
    }
}

TEST(a_chain_of_extension_headers_is_read_only_so_far)
{
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
    struct recipe client = syn(false, servers[0], 4000);

    for (size_t past = 0; past < 2; past++) {
        size_t size = 8 * (LIMIT_EXTENSION_HEADERS + past);
        uint8_t *ip = frame.bytes + ETHERNET_HEADER, *chain = ip + IPV6_HEADER;

        build(&frame, &client);
        memmove(chain + size, chain, ip[5]);
        memset(chain, 0, size);
        ip[5] += size;
        ip[6] = IPPROTO_DSTOPTS;
        for (size_t at = 0; at < size; at += 8)
            chain[at] = at + 8 < size ? IPPROTO_DSTOPTS : IPPROTO_TCP;
        frame.size += size;
        rig_put(rig, GATE_SANDBOX, &frame, NULL);
        witness_stopped(past ? REASON_BAD_IP_HEADER : REASON_IP_OPTIONS, rig->record.head.reason,
                        rig->sent_count);
        WITNESS_ENFORCED(EXTENSION_HEADERS, size / 8,
                         rig->record.head.reason == REASON_BAD_IP_HEADER);
    }
    rig_free(rig);
}

TEST(one_frame_stands_for_only_so_many_segments)
{
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});

    shake_hands(rig, syn(true, servers[1], 4000), GATE_UPLINK);
    for (size_t past = 0; past < 2; past++) {
        size_t size = 200 * (LIMIT_FRAME_SEGMENTS - 1 + past) + 1;

        build(&frame, &(struct recipe){GUEST4, servers[1], 0, 4000, 443, FLAG_ACK, .size = size});
        rig_put(rig, GATE_SANDBOX, &frame, &(struct frame){.segment_size = 200});
        WITNESS_ENFORCED(FRAME_SEGMENTS, (size + 199) / 200, rig->sent_count == 0);
    }
    witness_stopped(REASON_BAD_OFFLOAD, rig->record.head.reason, rig->sent_count);
    rig_free(rig);
}

TEST(a_flood_of_denied_flows_meets_only_so_many_decoys_and_labels)
{
    const size_t decoys = LIMIT_DECOY_FLOWS_PER_SECOND;
    const size_t labels = LIMIT_SAMPLED_FLOWS_PER_SECOND;
    struct rig *rig = rig_new(&(struct rig_options){.uplink = true, .table = 65536});
    size_t met = 0, passed = 0;
    uint16_t port = 1;

    // The burst, and then one second's worth.
    for (size_t seconds = 5; seconds <= 6; seconds++) {
        for (size_t i = 0; i < 6 * decoys; i++) {
            rig_send(rig, GATE_SANDBOX,
                     &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, port++, 9, .size = 1});
            assert_int_equal(rig->sent_count, sent_by(rig, HONEYNET));
            met += rig->record.head.verdict == VERDICT_DECOY;
            passed += rig->sent_count;
        }
        WITNESS_ENFORCED(DECOY_DATAGRAMS_PER_SECOND, 6 * decoys,
                         passed == (seconds - 4) * LIMIT_DECOY_DATAGRAMS_PER_SECOND / 4);
        WITNESS_ENFORCED(DECOY_FLOWS_PER_SECOND, 6 * decoys, met == seconds * decoys);
        WITNESS_ENFORCED(SAMPLED_FLOWS_PER_SECOND, decoys, rig->samples == seconds * labels);
        assert_int_equal(rig->record.head.verdict, VERDICT_DROP);
        assert_int_equal(rig->reasons[REASON_NO_RULE], port - 1);
        rig_wait(rig, 1);
    }
    rig_free(rig);
}

TEST(a_core_has_only_its_share_of_the_tickets)
{
    struct rig *rig = rig_new(
        &(struct rig_options){BY_ADDRESS, .table = 200000, .shards = LIMIT_FAST_PATH_CORES});
    size_t share = LIMIT_TICKETS / LIMIT_FAST_PATH_CORES, passed = 0;

    for (size_t port = 1; port < share; port++) {
        open_many(rig, (uint16_t)port, 1);
        passed += sent_by(rig, INSPECTOR);
    }
    // The last quarter is kept for other sandboxes.
    WITNESS_ENFORCED(TICKETS, (share + 1) * LIMIT_FAST_PATH_CORES, passed == share / 4 * 3);
    witness_stopped(REASON_FLOW_TABLE_FULL, rig->record.head.reason, sent_by(rig, INSPECTOR));
    rig_free(rig);
}

TEST(a_busy_sandbox_leaves_the_last_nat_ports_alone)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
    size_t light = LIMIT_NAT_LIGHT_FLOWS, high[2] = {0};

    for (size_t flows = 1; flows <= 4 * light; flows++) {
        open_many(rig, (uint16_t)flows, 1);
        high[flows > light] += rig_only(rig, GATE_UPLINK).src_port > 1024 + (65536 - 1024) / 4 * 3;
    }
    assert_true(high[0] > 0);
    WITNESS_ENFORCED(NAT_LIGHT_FLOWS, 4 * light, high[1] == 0);
    rig_free(rig);
}

TEST(the_oldest_packet_that_awaits_its_router_is_dropped)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .router_unknown = true});
    size_t most = LIMIT_WAITING_PACKETS;

    for (size_t size = 0; size <= most; size++)
        rig_send(rig, GATE_SANDBOX,
                 &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, 4000, 9, .size = size});
    rig_router_speaks(rig, true);
    WITNESS_ENFORCED(WAITING_PACKETS, most + 1, rig->sent_count == most);
    for (size_t i = 0; i < most; i++)
        assert_int_equal(see(rig->sent[i].ip).transport_size, UDP_HEADER + 1 + i);
    rig_free(rig);
}

// Sends a datagram to a host on the uplink's subnet, and returns whether its MAC was asked for.
static bool is_asked_for(struct rig *rig, size_t host)
{
    char text[ADDR_TEXT_SIZE];
    struct addr addr;

    snprintf(text, sizeof(text), "2001:db8:1::1:%zx", host);
    assert_true(addr_parse(text, &addr));
    rig_send(rig, GATE_SANDBOX, &(struct recipe){GUEST6, text, IPPROTO_UDP, 4000, .dest_port = 9});

    bool asked = rig_only(rig, GATE_UPLINK).proto == IPPROTO_ICMPV6;
    if (asked)
        rig_send(rig, GATE_UPLINK,
                 &(struct recipe){text, UPLINK6, IPPROTO_ICMPV6, .dest_port = 136 << 8, .hops = 255,
                                  .payload = &addr, .size = sizeof(addr)});
    assert_string_equal(rig_only(rig, GATE_UPLINK).dest, text);
    return asked;
}

TEST(a_forgotten_neighbour_is_asked_for_again)
{
    struct rig *rig = rig_new(&(struct rig_options){
        "allow = ({ addresses = [\"2001:db8:1::1:0/112\"]; protocol = \"udp\"; });", true,
        .router_unknown = true});
    size_t hosts = LIMIT_NEIGHBOURS + 1, again = 0;

    for (size_t host = 0; host < hosts; host++)
        assert_true(is_asked_for(rig, host) && !is_asked_for(rig, host));
    for (size_t host = 0; host < hosts; host++)
        again += is_asked_for(rig, host);
    WITNESS_ENFORCED(NEIGHBOURS, hosts, again > 0 && again <= hosts / 2);
    rig_free(rig);
}

TEST(a_detach_writes_what_was_only_counted)
{
    char path[] = "/tmp/spool.XXXXXX";
    int made = mkstemp(path);
    int fd = spool_file(path, 0, NULL);
    struct spool *spool = spool_map(fd, -1, NULL);
    struct rig *rig = rig_new(
        &(struct rig_options){"on_deny = \"drop\";", .spool = spool, .events_per_second = 1});
    struct record record;
    uint64_t denials = 0;

    unlink(path);
    open_many(rig, 1, 100);
    rig_free(rig);
    while (ring_next(spool_ring(spool), &record, sizeof(record)) > 0)
        denials += record.head.reason == REASON_NO_RULE ? record.head.count : 0;
    assert_int_equal(denials, 100);
    spool_free(spool);
    close(fd);
    close(made);
}

TEST(a_reset_that_awaits_its_neighbour_goes_with_its_sandbox)
{
    const char *server = "2001:db8:1::1:0";
    struct rig *rig = rig_new(&(struct rig_options){
        "allow = ({ addresses = [\"2001:db8:1::1:0/112\"]; protocol = \"udp\"; },"
        "         { addresses = [\"2001:db8:1::1:0\"]; });",
        true, .router_unknown = true, .table = 65536});
    struct addr addr;

    assert_true(addr_parse(server, &addr) && is_asked_for(rig, 0));
    shake_hands(rig, syn(false, server, 4000), GATE_UPLINK);
    rig_wait(rig, 1);
    for (size_t host = 1; host <= (size_t)2 * LIMIT_NEIGHBOURS; host++)
        is_asked_for(rig, host);
    rig_wait(rig, 0);
    engine_detach(rig->engine, rig->sandbox);
    assert_int_equal(rig_only(rig, GATE_UPLINK).proto, IPPROTO_ICMPV6);

    rig->sandbox = rig_add_sandbox(rig, 0);
    rig_send(rig, GATE_UPLINK,
             &(struct recipe){server, UPLINK6, IPPROTO_ICMPV6, .dest_port = 136 << 8, .hops = 255,
                              .payload = &addr, .size = sizeof(addr)});
    assert_int_equal(rig->sent_count, 0);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_count_queries_and_segments),
        cmocka_unit_test(past_a_limit_nothing_leaves),
        cmocka_unit_test(one_sandbox_cannot_fill_the_table_for_another),
        cmocka_unit_test(nothing_is_allowed_without_room_for_its_record),
        cmocka_unit_test(an_idle_tcp_flow_ends_by_its_state),
        cmocka_unit_test(an_idle_udp_flow_ends_and_takes_no_more_answers),
        cmocka_unit_test(a_chain_of_extension_headers_is_read_only_so_far),
        cmocka_unit_test(one_frame_stands_for_only_so_many_segments),
        cmocka_unit_test(a_flood_of_denied_flows_meets_only_so_many_decoys_and_labels),
        cmocka_unit_test(a_core_has_only_its_share_of_the_tickets),
        cmocka_unit_test(a_busy_sandbox_leaves_the_last_nat_ports_alone),
        cmocka_unit_test(the_oldest_packet_that_awaits_its_router_is_dropped),
        cmocka_unit_test(a_forgotten_neighbour_is_asked_for_again),
        cmocka_unit_test(a_detach_writes_what_was_only_counted),
        cmocka_unit_test(a_reset_that_awaits_its_neighbour_goes_with_its_sandbox),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
