// SPDX-License-Identifier: BSD-3-Clause
// Made-up hosts: their roles, ports and distances, to the judge, the honeynet and the engine.
#include "honeynet/core/flow.h"
#include "honeynet/core/host.h"
#include "policy/judge_decoy.h"
#include "policy/load/assets.h"
#include "support/judging.h"
#include "support/traffic.h"
#include "support/witness.h"

#include <stdio.h>

static bool is_open(const char *host, uint16_t port)
{
    return tcp_to(host, port).verdict == VERDICT_DECOY;
}

TEST(a_word_of_the_name_gives_the_role)
{
    static const struct {
        const char *name, *role;
    } cases[] = {
        {"db.corp.test", "database"},
        {"orders-db2.corp.test", "database"},
        {"api-pg.eu.corp.test", "postgres"},
        {"main.x1.rds.example.com", "database"},
        {"k8s-api.corp.test", "kubernetes"},
        {"redis", "cache"},
        {"mail.test", "mail"},
        {"www.redis.example", "web"},
        {"dbus.corp.test", NULL},
        {"alpha.git.example", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host_kind kind = host_kind_of(HOST_ROLES, cases[i].name, 0);

        assert_int_equal(kind.is_evident, cases[i].role != NULL);
        if (cases[i].role)
            assert_string_equal(host_role_names[kind.role], cases[i].role);
    }
}

TEST(a_closed_port_keeps_its_reason_and_a_plain_host_has_the_usual_services)
{
    static const uint16_t usual[] = {21, 22, 25, 80, 443, 3306, 5432, 6379, 6443, 8080};
    char host[ADDR_TEXT_SIZE];

    use_policy("");
    for (unsigned i = 1; i < 255; i++) {
        snprintf(host, sizeof(host), "10.20.0.%u", i);
        for (size_t j = 0; j < COUNT_OF(usual); j++)
            assert_true(is_open(host, usual[j]));
        assert_int_equal(tcp_to(host, 3389).verdict, VERDICT_REJECT);
        assert_reason(tcp_to(host, 3389), PRIVATE_NETWORK);
    }
    assert_false(is_open("www.corp.test", 5432));
    assert_true(is_open("ftp.corp.test", PASSIVE_PORT_FIRST + PASSIVE_PORTS - 1));
    assert_false(is_open("ftp.corp.test", PASSIVE_PORT_FIRST + PASSIVE_PORTS));
    assert_false(is_open("www.corp.test", PASSIVE_PORT_FIRST));
    assert_int_equal(udp_to("www.corp.test", 161).verdict, VERDICT_DECOY);
    assert_false(is_open("169.254.169.254", 22));
    assert_reason(tcp_to("169.254.169.254", 22), METADATA);
    forget_policy(NULL);
}

TEST(the_policy_chooses_roles_and_ports)
{
    unsigned databases = 0;
    char host[ADDR_TEXT_SIZE];

    use_policy("decoys = { roles = ({ addresses = ['10.0.0.0/24']; role = 'mail'; },"
               "{ hosts = ['db.test']; addresses = ['10.0.0.5']; role = 'router'; }); };");
    assert_true(is_open("db.test", 23) && !is_open("db.test", 5432));
    assert_true(is_open("10.0.0.5", 587) && !is_open("10.0.0.5", 23));
    use_policy("decoys = { open_ports = 'all'; };");
    assert_true(is_open("www.corp.test", 3389));
    use_policy("decoys = { open_ports = 'role'; };");
    for (unsigned i = 1; i <= 100; i++) {
        snprintf(host, sizeof(host), "10.20.0.%u", i);
        databases += is_open(host, 5432);
    }
    assert_in_range(databases, 2, 25);
    use_policy("decoys = { exist = ({ hosts = ['x.test']; ports = [21]; expected = true; }); };");
    assert_reason(tcp_to("x.test", PASSIVE_PORT_FIRST), EXPECTED_DECOY);
    assert_non_null(strstr(refusal_of("decoys = { roles = ({ hosts = ['a.test']; }); };"), "role"));
    assert_non_null(strstr(refusal_of("decoys = { open_ports = 'some'; };"), "common"));
    forget_policy(NULL);
}

TEST(exist_governs_names)
{
    use_policy("allow = ({ hosts = ['ok.test']; });"
               "decoys = { exist = ({ hosts = ['*.corp.test']; }); };");
    assert_int_equal(judge_dns(the_policy, the_site, "db.corp.test").verdict, VERDICT_DECOY);
    assert_int_equal(judge_dns(the_policy, the_site, "other.test").verdict, VERDICT_REJECT);
    assert_reason(judge_dns(the_policy, the_site, "other.test"), NO_RULE);
    assert_int_equal(judge_dns(the_policy, the_site, "metadata.google.internal").verdict,
                     VERDICT_DECOY);
    assert_int_equal(tcp_to("ok.test", 22).missing, MISSING_SERVICE);
    assert_int_equal(tcp_to("10.0.0.1", 22).missing, MISSING_HOST);
    forget_policy(NULL);
}

TEST(the_honeynet_agrees_with_the_judge)
{
    static const char *const policies[] = {
        "",
        "decoys = { open_ports = 'role'; seed = 'one'; };",
        "decoys = { open_ports = 'all'; exist = ({ hosts = ['**.corp.test']; }); };",
        "decoys = { open_ports = 'role'; honeypots = ({ hosts = ['plain.test']; to_port = 1; });"
        "roles = ({ addresses = ['10.0.0.0/30']; hosts = ['*.corp.test']; role = 'router'; },"
        "{ hosts = ['db.corp.test']; role = 'mail'; });"
        "exist = ({ addresses = ['10.0.0.9']; ports = [3389]; },"
        "{ addresses = ['fd00::1']; protocol = 'udp'; }); };",
    };
    static const char *const hosts[] = {"db.corp.test", "a.b.corp.test", "plain.test", "10.0.0.1",
                                        "10.0.0.9",     "203.0.113.5",   "fd00::1"};
    static const enum host_answer answers[] = {[MISSING_NOTHING] = HOST_ACCEPTS,
                                               [MISSING_HOST] = HOST_IS_ABSENT,
                                               [MISSING_SERVICE] = HOST_REFUSES};

    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct decoy_sandbox sandbox = {0};
        struct assets assets = {0};
        struct error error;
        struct host host;

        use_policy(policies[i]);
        assert_true(assets_read(the_policy, NULL, NULL, NULL, &assets, &error));
        assert_true(decoy_sandbox_set_scenario(&sandbox, &(struct seed){{0}},
                                               json_incref(assets.decoys), &error));
        for (size_t j = 0; j < COUNT_OF(hosts); j++) {
            assert_true(host_find(&sandbox, hosts[j], &host));
            for (uint16_t port = 1; port < 10000; port++)
                assert_int_equal(host_answer(&sandbox, &host, port),
                                 answers[tcp_to(hosts[j], port).missing]);
        }
        decoy_sandbox_clear(&sandbox);
        assets_clear(&assets);
    }
    forget_policy(NULL);
}

TEST(going_on_has_the_reason_of_a_direct_connection)
{
    static const struct {
        const char *host;
        enum reason floor, reason;
    } cases[] = {{"169.254.169.254", REASON_METADATA, REASON_METADATA},
                 {"10.0.0.1", REASON_PRIVATE_NETWORK, REASON_PRIVATE_NETWORK},
                 {"10.0.0.2", REASON_PRIVATE_NETWORK, REASON_EXPECTED_DECOY},
                 {"10.0.0.3", REASON_PRIVATE_NETWORK, REASON_QUIET_DENY_RULE},
                 {"10.0.0.4", REASON_PRIVATE_NETWORK, REASON_PRIVATE_NETWORK},
                 {"denied.example", REASON_NONE, REASON_DENY_RULE},
                 {"169.254.example", REASON_NONE, REASON_NO_RULE}};
    struct ticket ticket = {.name = "bastion.test", .reason = REASON_NO_RULE};
    struct decoy_sandbox sandbox = {0};
    struct decoy_flow first, further;
    struct assets assets = {0};
    struct error error;

    use_policy("deny = ({ addresses = [\"10.0.0.3\"]; quiet = true; },"
               "{ hosts = [\"denied.example\"]; addresses = [\"10.0.0.4\"]; });"
               "decoys = { roles = ({ addresses = [\"10.0.0.2\", \"10.0.0.4\"];"
               "role = \"cache\"; expected = true; }); };");
    assert_true(assets_read(the_policy, NULL, NULL, NULL, &assets, &error));
    assert_true(decoy_sandbox_set_scenario(&sandbox, &(struct seed){{0}},
                                           json_incref(assets.decoys), &error));
    assert_true(addr_parse("203.0.113.5", &ticket.tuple.dest));
    decoy_flow_begin(&first, &sandbox, &ticket);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(decoy_flow_onward(&further, &first, cases[i].host, 80, cases[i].floor));
        assert_int_equal(further.ticket.reason, cases[i].reason);
    }
    decoy_sandbox_clear(&sandbox);
    assets_clear(&assets);
    forget_policy(NULL);
}

static void ping(struct rig *rig, const char *dest, uint16_t id)
{
    rig_send(rig, GATE_SANDBOX,
             &(struct recipe){GUEST4, dest, IPPROTO_ICMP, id, .dest_port = 8 << 8});
}

// Moves the clock to when the engine next wants it, and returns by how much.
static uint64_t wait_for_answer(struct rig *rig)
{
    uint64_t start = rig->now;

    assert_int_equal(rig->sent_count, 0);
    rig->now = engine_tick(rig->engine);
    rig_wait(rig, 0);
    rig_only(rig, GATE_SANDBOX);
    return rig->now - start;
}

TEST(a_far_host_takes_its_own_time_in_ping_and_in_tcp)
{
    struct rig *rig = rig_new(&(struct rig_options){0});
    struct recipe client = syn(true, servers[1], 4000);

    ping(rig, "10.0.0.1", 1);
    rig_only(rig, GATE_SANDBOX);
    ping(rig, rig_pin(rig, "db.corp.internal", true), 1);
    rig_only(rig, GATE_SANDBOX);
    ping(rig, servers[1], 1);

    uint64_t distance = wait_for_answer(rig);

    assert_in_range(distance, 8 * MILLISECOND, 60 * MILLISECOND);
    ping(rig, rig_pin(rig, "www.example.com", true), 1);
    assert_int_not_equal(wait_for_answer(rig), distance);
    rig_send(rig, GATE_SANDBOX, &client);

    struct seen outer = rig_only(rig, HONEYNET);
    struct recipe server = answer_to(&outer, FLAG_SYN | FLAG_ACK);

    rig_send(rig, HONEYNET, &server);
    assert_int_equal(wait_for_answer(rig), distance);
    client.dest_port = 3389;
    rig_send(rig, GATE_SANDBOX, &client);
    assert_int_equal(wait_for_answer(rig), distance);
    rig_free(rig);
}

TEST(few_packets_wait_and_none_outlasts_a_quarantine)
{
    struct rig *rig = rig_new(&(struct rig_options){0});

    for (size_t count = 1; count <= LIMIT_DELAYED_PACKETS + 1; count++) {
        ping(rig, servers[1], 1);
        WITNESS_ENFORCED(DELAYED_PACKETS, count, rig->sent_count == 1);
    }
    rig_wait(rig, 1);
    assert_int_equal(rig->sent_count, LIMIT_DELAYED_PACKETS);
    ping(rig, servers[1], 1);
    engine_set_cut(rig->engine, rig->sandbox, true);
    rig_wait(rig, 1);
    assert_int_equal(rig->sent_count, 0);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_word_of_the_name_gives_the_role),
        cmocka_unit_test(a_closed_port_keeps_its_reason_and_a_plain_host_has_the_usual_services),
        cmocka_unit_test(the_policy_chooses_roles_and_ports),
        cmocka_unit_test(exist_governs_names),
        cmocka_unit_test(the_honeynet_agrees_with_the_judge),
        cmocka_unit_test(going_on_has_the_reason_of_a_direct_connection),
        cmocka_unit_test(a_far_host_takes_its_own_time_in_ping_and_in_tcp),
        cmocka_unit_test(few_packets_wait_and_none_outlasts_a_quarantine),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
