// SPDX-License-Identifier: BSD-3-Clause
// The engine's verdicts and rewrites, with no ports and a clock of our own.
#include "support/traffic.h"

#include "base/cursor.h"

static bool find_ticket(const struct rig *rig, enum gate gate, const struct seen *seen,
                        struct ticket *ticket)
{
    struct sockaddr_storage peer;
    struct addr addr;

    assert_true(addr_parse(seen->src, &addr));
    addr_to_socket(&addr, seen->src_port, &peer);
    return tickets_find(rig->tickets[gate], (struct sockaddr *)&peer, ticket);
}

TEST(an_allowed_name_goes_to_the_inspector_with_a_ticket)
{
    for (int v4 = 0; v4 < 2; v4++) {
        struct rig *rig = rig_new(&(struct rig_options){BY_NAME, .uplink = true});
        struct seen outer = shake_hands(rig, syn(v4, rig_pin(rig, "ok.test", v4), 4000), INSPECTOR);
        struct ticket ticket;

        assert_string_equal(outer.dest, v4 ? SERVICE_V4 : SERVICE_V6);
        assert_true(find_ticket(rig, INSPECTOR, &outer, &ticket));
        assert_string_equal(ticket.name, "ok.test");
        assert_string_equal(ticket.rule, "site");
        assert_int_equal(ticket.tuple.src_port, 4000);
        assert_int_equal(rig->reasons[REASON_ALLOWED], 1);

        // Another service cannot speak on this flow, nor can a wrong tag.
        struct recipe forged = answer_to(&outer, FLAG_ACK);
        rig_send(rig, HONEYNET, &forged);
        rig_only(rig, HONEYNET);
        forged.dest_port++;
        rig_send(rig, INSPECTOR, &forged);
        rig_only(rig, INSPECTOR);
        rig_free(rig);
    }
}

TEST(each_way_of_denying)
{
    for (int v4 = 0; v4 < 2; v4++) {
        struct rig *rig = rig_new(&(struct rig_options){.uplink = true});
        struct recipe tcp = syn(v4, servers[v4], 4000);
        struct recipe udp = {sandboxes[v4], servers[v4], IPPROTO_UDP, 4000, 9, .size = 5};
        struct recipe ping = {
            sandboxes[v4],       servers[v4], v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, 7,
            (v4 ? 8 : 128) << 8, .size = 9};

        shake_hands(rig, tcp, HONEYNET);
        rig_send(rig, GATE_SANDBOX, &ping);
        rig_wait(rig, 1);
        assert_int_equal(rig_only(rig, GATE_SANDBOX).dest_port >> 8, v4 ? 0 : 129);

        rig_set_policy(rig, "on_deny = \"reject\";");
        for (int repeat = 0; repeat < 2; repeat++) {
            rig_send(rig, GATE_SANDBOX, &tcp);
            assert_int_equal(rig_only(rig, GATE_SANDBOX).transport[13], FLAG_RST | FLAG_ACK);
            assert_int_equal(load_be32(rig_only(rig, GATE_SANDBOX).transport + 8), 101);
            assert_int_equal(rig->record_count, !repeat);
        }
        rig_send(rig, GATE_SANDBOX, &udp);
        assert_int_equal(rig_only(rig, GATE_SANDBOX).dest_port, v4 ? 0x303 : 0x104);

        rig_set_policy(rig, "on_deny = \"drop\";");
        rig_send(rig, GATE_SANDBOX, &udp);
        assert_int_equal(rig->sent_count, 0);
        assert_int_equal(rig->record.head.verdict, VERDICT_DROP);
        assert_int_equal(rig->record.head.reason, REASON_NO_RULE);
        rig_free(rig);
    }
}

TEST(dns_goes_to_the_resolver_even_where_an_address_rule_allows_it)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});

    rig_send(rig, GATE_SANDBOX,
             &(struct recipe){GUEST4, servers[1], IPPROTO_UDP, 9, 53, .size = 20});
    rig_only(rig, RESOLVER);
    shake_hands(rig, (struct recipe){GUEST6, servers[0], 0, 9, 53, .flags = FLAG_SYN}, RESOLVER);
    rig_free(rig);
}

TEST(what_cannot_be_used_is_dropped_by_name)
{
    // Changes to an allowed IPv4 (or IPv6) SYN with 8 bytes of options.
    static const struct {
        size_t offset;
        uint8_t value;
        enum reason reason;
        bool v6;
    } cases[] = {
        {0, 0x06, REASON_NOT_FOR_GATEWAY, false},
        {6, 0x03, REASON_BAD_ADDRESS, false},
        {12, 0x88, REASON_UNKNOWN_ETHERTYPE, false},
        {12, 0x81, REASON_UNEXPECTED_VLAN, false},
        {14, 0x44, REASON_BAD_IP_HEADER, false},
        {14, 0x55, REASON_BAD_IP_HEADER, false},
        {16, 0x01, REASON_PACKET_TRUNCATED, false},
        {17, 0x00, REASON_BAD_IP_HEADER, false},
        {17, 0x13, REASON_BAD_IP_HEADER, false},
        {17, 0x20, REASON_PACKET_TRUNCATED, false},
        {20, 0x20, REASON_BAD_FRAGMENT, false},
        {23, IPPROTO_GRE, REASON_UNKNOWN_PROTOCOL, false},
        {23, IPPROTO_IPV6, REASON_UNKNOWN_PROTOCOL, false},
        {23, IPPROTO_ICMP, REASON_UNKNOWN_ICMP, false},
        {23, IPPROTO_ICMPV6, REASON_BAD_TRANSPORT_HEADER, false},
        {23, IPPROTO_UDP, REASON_BAD_TRANSPORT_HEADER, false},
        {24, 0x00, REASON_BAD_IP_HEADER, false},
        {26, 224, REASON_BAD_ADDRESS, false},
        {46, 0x40, REASON_BAD_TRANSPORT_HEADER, false},
        {46, 0xf0, REASON_BAD_TRANSPORT_HEADER, false},
        {47, 0, REASON_BAD_TRANSPORT_HEADER, false},
        {47, FLAG_SYN | FLAG_FIN, REASON_BAD_TRANSPORT_HEADER, false},
        {47, FLAG_ACK, REASON_NO_FLOW, false},
        {47, FLAG_FIN | FLAG_ACK, REASON_NO_FLOW, false},
        {19, 0xff, REASON_PACKET_TRUNCATED, true},
        {20, IPPROTO_ROUTING, REASON_PACKET_TRUNCATED, true},
        {22, 0xff, REASON_BAD_ADDRESS, true},
    };
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct recipe recipe = syn(!cases[i].v6, servers[!cases[i].v6], 4000);

        recipe.mss = 1460;
        build(&frame, &recipe);
        frame.bytes[cases[i].offset] = cases[i].value;
        if (!cases[i].v6 && cases[i].offset != 24)
            fix_ipv4_checksum(frame.bytes + 14);
        rig_put(rig, GATE_SANDBOX, &frame, NULL);
        assert_int_equal(rig->record_count, 1);
        rig_stopped(rig, cases[i].reason);
        assert_true(rig->sent_count == 0 || rig->sent[0].frame.to == GATE_SANDBOX);
    }
    for (size_t size = frame.size; size-- > 0;) {
        frame.size = size;
        frame.bytes[22] = 0xfd;
        rig_put(rig, GATE_SANDBOX, &frame, NULL);
        assert_int_equal(rig->record.head.reason, REASON_PACKET_TRUNCATED);
        assert_int_equal(rig->sent_count, 0);
    }
    rig_send(rig, GATE_SANDBOX,
             &(struct recipe){GUEST6, "::ffff:198.51.100.1", 0, 1, 443, .flags = 2});
    assert_int_equal(rig->record.head.reason, REASON_BAD_ADDRESS);
    assert_int_equal(open_flows(rig), 0);
    rig_free(rig);
}

TEST(options_are_refused_also_on_an_open_flow)
{
    static const uint8_t source_route[] = {0x83, 7, 4, 203, 0, 113, 10, 0};
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
    struct recipe recipe = syn(true, servers[1], 4000);

    shake_hands(rig, recipe, GATE_UPLINK);
    recipe.flags = FLAG_ACK;
    build(&frame, &recipe);
    memmove(frame.bytes + 42, frame.bytes + 34, 20);
    memcpy(frame.bytes + 34, source_route, sizeof(source_route));
    frame.bytes[14] += 2;
    frame.bytes[17] += 8;
    frame.size += 8;
    fix_ipv4_checksum(frame.bytes + 14);
    rig_put(rig, GATE_SANDBOX, &frame, NULL);
    assert_int_equal(rig->sent_count, 0);
    rig_stopped(rig, REASON_IP_OPTIONS);
    rig_free(rig);
}

TEST(an_offload_request_must_match_the_packet)
{
    // A checksum aimed at the destination address would change it after the verdict.
    static const struct frame requests[] = {
        {.flags = FRAME_PARTIAL, .transport = 14, .checksum = 16},
        {.flags = FRAME_PARTIAL, .transport = 34, .checksum = 2},
        {.flags = FRAME_PARTIAL, .transport = 34, .checksum = 16, .segment_size = 4},
        {.flags = FRAME_BAD_OFFLOAD},
    };
    static struct built frame;
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
    struct recipe recipe = syn(true, servers[1], 4000);

    recipe.size = 1300;
    build(&frame, &recipe);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        rig_put(rig, GATE_SANDBOX, &frame, &requests[i]);
        rig_stopped(rig, REASON_BAD_OFFLOAD);
        assert_int_equal(rig->sent_count, 0);
    }
    assert_int_equal(rig->reasons[REASON_BAD_OFFLOAD], COUNT_OF(requests));
    rig_put(rig, GATE_SANDBOX, &frame,
            &(struct frame){.flags = FRAME_PARTIAL, .transport = 34, .checksum = 16});
    assert_int_equal(rig->sent[0].frame.to, GATE_UPLINK);
    rig_free(rig);
}

TEST(nat_carries_only_answers_back)
{
    for (int v4 = 0; v4 < 2; v4++) {
        struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
        struct recipe client = syn(v4, servers[v4], 4000);

        client.mss = 1460;
        rig_send(rig, GATE_SANDBOX, &client);
        assert_int_equal(load_be16(rig_only(rig, GATE_UPLINK).transport + 23), v4 ? 1360 : 1340);

        struct seen outer = shake_hands(rig, client, GATE_UPLINK);
        assert_string_equal(outer.src, uplinks[v4]);

        struct recipe strangers[] = {answer_to(&outer, FLAG_ACK), answer_to(&outer, FLAG_ACK),
                                     answer_to(&outer, FLAG_ACK), answer_to(&outer, FLAG_ACK),
                                     answer_to(&outer, FLAG_SYN)};
        strangers[0].src = v4 ? "198.51.100.2" : "2001:db8:2::2";
        strangers[1].src_port++;
        strangers[2].proto = IPPROTO_UDP;
        strangers[3].dest = v4 ? "192.0.2.10" : "2001:db8:1::10";
        for (size_t i = 0; i < COUNT_OF(strangers); i++) {
            rig_send(rig, GATE_UPLINK, &strangers[i]);
            assert_int_equal(rig->sent_count, 0);
        }

        struct recipe udp = {sandboxes[v4], servers[v4], IPPROTO_UDP, 4000, 9, .size = 1400};
        rig_send(rig, GATE_SANDBOX, &udp);
        assert_int_equal(load_be32(rig_only(rig, GATE_SANDBOX).transport + 4), 1400);
        udp.size = 4;
        udp.hops = 1;
        rig_send(rig, GATE_SANDBOX, &udp);
        assert_int_equal(rig_only(rig, GATE_SANDBOX).dest_port >> 8, v4 ? 11 : 3);

        udp.hops = 2;
        rig_send(rig, GATE_SANDBOX, &udp);
        rig_send(rig, GATE_UPLINK,
                 &(struct recipe){servers[v4], uplinks[v4], v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, 0,
                                  v4 ? 0x303 : 0x104, .payload = rig->sent[0].ip,
                                  .size = rig->sent[0].copy.size - ETHERNET_HEADER});

        struct seen quoted = see(rig_only(rig, GATE_SANDBOX).transport + ICMP_HEADER);
        assert_string_equal(quoted.src, sandboxes[v4]);
        assert_int_equal(quoted.src_port, 4000);
        rig_free(rig);
    }
}

TEST(a_packet_that_waits_for_its_router_is_revoked_too)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, true, .router_unknown = true});
    struct recipe client = syn(true, servers[1], 4000);

    rig_send(rig, GATE_SANDBOX, &client);
    assert_int_equal(load_be16(rig->sent[0].copy.bytes + 12), ETHER_ARP);
    rig_set_policy(rig, "");
    rig_router_speaks(rig, true);
    assert_int_equal(rig->sent_count, 0);
    rig_free(rig);
}

TEST(a_new_policy_resets_both_ends_of_what_it_no_longer_allows)
{
    struct rig *rig = rig_new(&(struct rig_options){
        "allow = ({ hosts = [\"ok.test\"]; }, {" WORLD "});", .uplink = true});
    struct recipe kept = syn(true, rig_pin(rig, "ok.test", true), 4000);
    struct recipe revoked = syn(true, servers[1], 4001);

    shake_hands(rig, kept, INSPECTOR);
    shake_hands(rig, revoked, GATE_UPLINK);
    rig_set_policy(rig, BY_NAME);
    assert_int_equal(rig->reasons[REASON_REVOKED], 1);
    assert_int_equal(rig->sent_count, 2);
    assert_int_equal(load_be32(see(rig->sent[0].ip).transport + 4), 101);
    assert_int_equal(load_be32(see(rig->sent[1].ip).transport + 4), 501);

    kept.flags = revoked.flags = FLAG_ACK;
    rig_send(rig, GATE_SANDBOX, &revoked);
    rig_only(rig, GATE_SANDBOX);
    rig_send(rig, GATE_SANDBOX, &kept);
    rig_only(rig, INSPECTOR);
    rig_free(rig);
}

TEST(an_alarm_that_quarantines_cuts_the_port_at_once)
{
    struct rig *rig = rig_new(&(struct rig_options){
        BY_ADDRESS "alarms = ({ on = [\"metadata\"]; do = [\"kill\"]; });", .uplink = true});
    struct recipe open = syn(true, servers[1], 4000);
    struct recipe other = syn(true, "203.0.113.10", 4001);
    struct recipe metadata = syn(true, "169.254.169.254", 4002);

    shake_hands(rig, open, GATE_UPLINK);
    shake_hands(rig, other, HONEYNET);
    rig_send(rig, GATE_SANDBOX, &metadata);
    assert_int_equal(rig->record.head.reason, REASON_METADATA);
    assert_int_equal(open_flows(rig), 0);
    rig_send(rig, GATE_SANDBOX, &open);
    assert_int_equal(rig->sent_count, 0);
    rig_stopped(rig, REASON_QUARANTINED);

    struct recipe late = open; // it acknowledges data that was on its way
    late.flags = FLAG_ACK;
    late.ack = 777;
    rig_send(rig, GATE_SANDBOX, &late);
    rig_stopped(rig, REASON_QUARANTINED);
    assert_int_equal(rig_only(rig, GATE_SANDBOX).transport[13], FLAG_RST);
    assert_int_equal(load_be32(rig_only(rig, GATE_SANDBOX).transport + 4), late.ack);

    engine_set_cut(rig->engine, rig->sandbox, false);
    shake_hands(rig, open, GATE_UPLINK);
    rig_free(rig);
}

TEST(flows_expire_by_their_state)
{
    struct rig *rig = rig_new(&(struct rig_options){.policy = BY_ADDRESS});
    struct recipe closing = syn(true, servers[1], 4001);
    struct seen idle = shake_hands(rig, syn(true, servers[1], 4000), INSPECTOR);
    struct seen outer = shake_hands(rig, closing, INSPECTOR);
    struct recipe last = answer_to(&outer, FLAG_FIN | FLAG_ACK);
    struct ticket ticket;

    closing.flags = FLAG_FIN | FLAG_ACK;
    rig_send(rig, GATE_SANDBOX, &closing);
    rig_wait(rig, 60);
    assert_int_equal(open_flows(rig), 2);
    rig_send(rig, INSPECTOR, &last);
    rig_wait(rig, LIMIT_CLOSED_SECONDS + 1);
    assert_int_equal(open_flows(rig), 1);
    assert_int_equal(rig->sent_count, 0);
    assert_false(find_ticket(rig, INSPECTOR, &outer, &ticket));
    assert_true(find_ticket(rig, INSPECTOR, &idle, &ticket));

    rig_wait(rig, LIMIT_TCP_OPEN_SECONDS);
    assert_int_equal(open_flows(rig), 0);
    assert_int_equal(rig->sent_count, 2);
    assert_int_equal(engine_tick(rig->engine), UINT64_MAX);
    rig_free(rig);
}

TEST(a_reset_that_nobody_heeded_closes_nothing)
{
    for (int from_sandbox = 0; from_sandbox < 2; from_sandbox++) {
        struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
        struct recipe client = syn(true, servers[1], 4000);
        struct seen outer = shake_hands(rig, client, GATE_UPLINK);
        struct recipe segment = from_sandbox ? client : answer_to(&outer, 0);

        segment.flags = FLAG_RST;
        rig_send(rig, from_sandbox ? GATE_SANDBOX : GATE_UPLINK, &segment);
        segment.flags = FLAG_ACK;
        rig_send(rig, from_sandbox ? GATE_SANDBOX : GATE_UPLINK, &segment);
        rig_wait(rig, 60);
        rig_set_policy(rig, "");
        assert_int_equal(rig->reasons[REASON_REVOKED], 1);
        rig_free(rig);
    }
}

TEST(a_number_without_its_ack_flag_does_not_aim_the_reset)
{
    struct rig *rig = rig_new(&(struct rig_options){BY_ADDRESS, .uplink = true});
    struct recipe client = syn(true, servers[1], 4000);

    shake_hands(rig, client, GATE_UPLINK);
    client.ack = 9999;
    rig_send(rig, GATE_SANDBOX, &client);
    rig_set_policy(rig, "");
    assert_int_equal(rig->sent_count, 2);
    assert_int_equal(load_be32(see(rig->sent[0].ip).transport + 4), 101);
    assert_int_equal(load_be32(see(rig->sent[1].ip).transport + 4), 501);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allowed_name_goes_to_the_inspector_with_a_ticket),
        cmocka_unit_test(each_way_of_denying),
        cmocka_unit_test(dns_goes_to_the_resolver_even_where_an_address_rule_allows_it),
        cmocka_unit_test(what_cannot_be_used_is_dropped_by_name),
        cmocka_unit_test(options_are_refused_also_on_an_open_flow),
        cmocka_unit_test(an_offload_request_must_match_the_packet),
        cmocka_unit_test(nat_carries_only_answers_back),
        cmocka_unit_test(a_packet_that_waits_for_its_router_is_revoked_too),
        cmocka_unit_test(a_new_policy_resets_both_ends_of_what_it_no_longer_allows),
        cmocka_unit_test(an_alarm_that_quarantines_cuts_the_port_at_once),
        cmocka_unit_test(flows_expire_by_their_state),
        cmocka_unit_test(a_reset_that_nobody_heeded_closes_nothing),
        cmocka_unit_test(a_number_without_its_ack_flag_does_not_aim_the_reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
