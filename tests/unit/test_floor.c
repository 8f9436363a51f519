// SPDX-License-Identifier: BSD-3-Clause
// The floor, for addresses that a sandbox dials and that an allowed name resolves to.
#include "support/judging.h"

#define EVERYTHING "hosts = ['**']; addresses = ['0.0.0.0/0', '::/0'];"

static const struct {
    enum reason reason;
    const char *addresses[32];
} floor_table[] = {
    {REASON_METADATA,
     {"169.254.169.254",
      "169.254.0.0",
      "169.254.255.255",
      "169.254.170.2",
      "100.100.100.200",
      "192.0.0.192",
      "168.63.129.16",
      "fd00:ec2::254",
      "fd00:ec2:ffff::23",
      "fd20:ce::254",
      "fd00:c1::a9fe:a9fe",
      "fd00:a9fe:a9fe::1",
      "fd00:42::42",
      "fe80::a9fe:a9fe",
      "203.0.113.254",
      "::ffff:169.254.169.254",
      "::169.254.169.254",
      "::ffff:0:169.254.169.254",
      "64:ff9b::169.254.169.254",
      "64:ff9b:1::168.63.129.16",
      "2002:a9fe:a9fe::1",
      "2001:0:c000:201::5601:5601",
      "2001:0:a9fe:a9fe::1",
      "2001:db8::5efe:169.254.169.254",
      "2001:db8::200:5efe:168.63.129.16",
      "64:ff9b::203.0.113.254"}},
    {REASON_LOOPBACK,
     {"127.0.0.1", "127.255.255.255", "0.0.0.0", "0.255.255.255", "::1", "::", "64:ff9b::127.0.0.1",
      "2002:7f00:1::"}},
    {REASON_LINK_LOCAL, {"fe80::1", "febf:ffff::1"}},
    {REASON_MULTICAST, {"224.0.0.1", "239.255.255.255", "255.255.255.255", "ff02::1", "ff0e::1"}},
    {REASON_HOST_ADDRESS, {"192.0.2.1", "10.9.9.9", "2001:db8::1", "64:ff9b::192.0.2.1"}},
    {REASON_OTHER_SANDBOX, {"10.77.3.4"}},
    {REASON_UNPINNED, {"198.18.0.1", "198.19.255.255", "2001:2::9"}},
    {REASON_PRIVATE_NETWORK,
     {"10.0.0.0",      "10.255.255.255",  "172.16.0.0",        "172.31.255.255",
      "192.168.0.0",   "192.168.255.255", "100.64.0.0",        "100.127.255.255",
      "192.0.0.8",     "192.88.99.1",     "240.0.0.1",         "255.255.255.254",
      "fc00::1",       "fdff::1",         "fec0::1",           "100::1",
      "2001:10::1",    "5f00::1",         "64:ff9b::10.0.0.1", "2002:c0a8:101::1",
      "198.51.100.130"}},
    {REASON_ALLOWED,
     {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0", "100.63.255.255", "100.128.0.0",
      "169.253.255.255", "169.255.0.0", "168.63.129.17", "192.0.2.2", "198.51.100.1", "203.0.113.1",
      "198.17.255.255", "198.20.0.0", "223.255.255.255", "2001:db8::2", "3fff::1",
      "64:ff9b::192.0.2.2"}},
};

static struct ruling resolving_to(const char *text)
{
    struct destination to = toward(IPPROTO_TCP, "ok.test", 443);
    struct ruling allowed = tcp_to("ok.test", 443);
    struct addr resolved = address(text);

    assert_reason(allowed, ALLOWED);
    return judge_resolved(the_policy, the_site, &to, &allowed, &resolved);
}

static void check_table(bool is_private)
{
    use_site("{'metadata_addresses': ['203.0.113.254'], 'corporate_subnets': ['198.51.100.128/25'],"
             "'host_addresses': ['192.0.2.1', '10.9.9.9', '2001:db8::1'],"
             "'sandbox_subnets': ['10.77.0.0/16']}");
    for (size_t i = 0; i < COUNT_OF(floor_table); i++) {
        enum reason wanted = floor_table[i].reason;

        if (is_private && wanted == REASON_PRIVATE_NETWORK)
            wanted = REASON_ALLOWED;
        for (const char *const *text = floor_table[i].addresses; *text; text++) {
            struct ruling dialled = tcp_to(*text, 443), resolved = resolving_to(*text);

            if (dialled.reason != wanted || resolved.reason != wanted ||
                (resolved.verdict == VERDICT_ALLOW) != (wanted == REASON_ALLOWED))
                fail_msg("%s: %s and %s, not %s", *text, reason_name(dialled.reason),
                         reason_name(resolved.reason), reason_name(wanted));
        }
    }
}

static void the_floor_holds_in_every_mode(void **state)
{
    (void)state;
    use_policy("allow = ({" EVERYTHING "});");
    check_table(false);
    use_policy("allow = ({" EVERYTHING " mode = 'raw'; });");
    check_table(false);
    use_policy(
        "allow = ({ hosts = ['**']; mode = 'sni'; }, { addresses = ['0.0.0.0/0', '::/0']; });");
    check_table(false);
}

static void private_opens_only_private_ranges(void **state)
{
    (void)state;
    use_policy("allow = ({" EVERYTHING " private = true; });");
    check_table(true);
}

// Loopback must not hide what connect_to does not open, whichever of the two comes first.
static void the_strictest_of_two_embedded_addresses_counts(void **state)
{
    struct addr first = address("2002:e000:1::5efe:127.0.0.1");
    struct addr second = address("2002:7f00:1::5efe:224.0.0.1");

    (void)state;
    assert_int_equal(site_floor(NULL, &first), REASON_MULTICAST);
    assert_int_equal(site_floor(NULL, &second), REASON_MULTICAST);
    use_policy("allow = ({ hosts = ['ok.test']; connect_to = '[2002:7f00:1::5efe:c612:1]:80'; });");
    assert_reason(resolving_to("2002:7f00:1::5efe:198.18.0.1"), UPSTREAM_RESERVED);
}

// site_floor() has a bit for each /16 to spare IPv4 addresses the table, and none for NAT64's.
static void no_block_of_the_floor_is_spared_the_table(void **state)
{
    struct addr v4 = address("0.0.0.0"), translated = address("64:ff9b::");

    (void)state;
    use_site("{'metadata_addresses': ['11.1.0.0', '12.0.0.0/15'], 'pool_ipv4': '13.4.0.0/14',"
             "'corporate_subnets': ['14.3.0.0/17', '16.0.0.0/5'], 'host_addresses': ['15.7.0.0'],"
             "'sandbox_subnets': ['2001:db8::/32', '25.8.0.0/16', '26.128.0.0/9']}");
    for (uint32_t block = 0; block <= UINT16_MAX; block++) {
        v4.words[3] = translated.words[3] = htonl(block << 16);
        assert_int_equal(site_floor(the_site, &v4), site_floor(the_site, &translated));
    }
}

static void naming_a_metadata_service_opens_nothing(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['metadata', 'metadata.google.internal', 'instance-data'];"
               "addresses = ['169.254.169.254']; private = true; });");
    assert_reason(tcp_to("169.254.169.254", 80), METADATA);
    assert_reason(tcp_to("metadata", 80), METADATA);
    assert_reason(tcp_to("instance-data", 80), METADATA);
    assert_reason(judge_dns(the_policy, the_site, "metadata.google.internal"), METADATA);
    assert_int_equal(policy_outline(the_policy).warning_count, 4);
}

static void the_most_specific_prefix_decides_private(void **state)
{
    (void)state;
    use_policy("allow = ({ addresses = ['10.0.0.0/8']; private = true; },"
               "{ addresses = ['10.1.0.0/16']; });");
    assert_reason(tcp_to("10.2.0.1", 22), ALLOWED);
    assert_reason(tcp_to("10.1.0.1", 22), PRIVATE_NETWORK);
}

static void an_embedded_address_is_judged_too(void **state)
{
    (void)state;
    use_policy("allow = ({ addresses = ['::/0', '192.0.2.0/24']; }, { hosts = ['ok.test']; });"
               "deny = ({ addresses = ['192.0.2.9']; });");
    assert_reason(tcp_to("64:ff9b::192.0.2.8", 80), ALLOWED);
    assert_reason(tcp_to("64:ff9b::192.0.2.9", 80), DENY_RULE);
    assert_reason(tcp_to("64:ff9b::203.0.113.1", 80), NO_RULE);
    assert_reason(tcp_to("203.0.113.1", 80), NO_RULE);
    assert_reason(resolving_to("192.0.2.9"), DENY_RULE);
    assert_reason(resolving_to("2002:c000:209::1"), DENY_RULE);
}

static void connect_to_opens_one_address(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['ok.test']; connect_to = '127.0.0.1:8080'; });");
    assert_reason(resolving_to("127.0.0.1"), ALLOWED);
    assert_reason(resolving_to("127.0.0.2"), NEEDS_CONNECT_TO);
    use_policy("allow = ({ hosts = ['ok.test']; connect_to = '203.0.113.254:80'; });");
    use_site("{'metadata_addresses': ['203.0.113.254']}");
    assert_reason(resolving_to("203.0.113.254"), METADATA);
}

static void a_deny_rule_hides_the_alarm_only_if_quiet(void **state)
{
    (void)state;
    use_policy("deny = ({ addresses = ['169.254.0.0/16']; on_deny = 'drop'; },"
               "{ addresses = ['10.0.0.1']; quiet = true; });");
    assert_reason(tcp_to("169.254.169.254", 80), METADATA);
    assert_int_equal(tcp_to("169.254.169.254", 80).verdict, VERDICT_DROP);
    assert_reason(tcp_to("10.0.0.1", 80), QUIET_DENY_RULE);
    assert_int_equal(reason_alarms(REASON_QUIET_DENY_RULE, VERDICT_DECOY), 0);
}

static void any_prefix_can_be_the_pool(void **state)
{
    (void)state;
    use_policy("allow = ({" EVERYTHING "});");
    use_site("{'pool_ipv4': '10.200.0.0/16'}");
    assert_reason(tcp_to("ok.test", 443), ALLOWED);
    assert_reason(tcp_to("10.200.0.5", 443), UNPINNED);
    assert_reason(tcp_to("198.18.0.5", 443), PRIVATE_NETWORK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_floor_holds_in_every_mode, forget_policy),
        cmocka_unit_test_teardown(private_opens_only_private_ranges, forget_policy),
        cmocka_unit_test_teardown(the_strictest_of_two_embedded_addresses_counts, forget_policy),
        cmocka_unit_test_teardown(no_block_of_the_floor_is_spared_the_table, forget_policy),
        cmocka_unit_test_teardown(naming_a_metadata_service_opens_nothing, forget_policy),
        cmocka_unit_test_teardown(the_most_specific_prefix_decides_private, forget_policy),
        cmocka_unit_test_teardown(an_embedded_address_is_judged_too, forget_policy),
        cmocka_unit_test_teardown(connect_to_opens_one_address, forget_policy),
        cmocka_unit_test_teardown(a_deny_rule_hides_the_alarm_only_if_quiet, forget_policy),
        cmocka_unit_test_teardown(any_prefix_can_be_the_pool, forget_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
