// SPDX-License-Identifier: BSD-3-Clause
// The judge's verdicts on names, handshakes and requests.
#include <stdlib.h>

#include "policy/judge_head.h"
#include "support/judging.h"
#include "support/witness.h"

static struct ruling dns(const char *name)
{
    return judge_dns(the_policy, the_site, name);
}

static struct ruling hello(const char *host, const char *sni, size_t size, bool ech)
{
    struct destination to = toward(IPPROTO_TCP, host, 443);

    return judge_hello(the_policy, the_site, &to, &(struct hello_facts){sni, size, ech});
}

#define HELLO(host, sni) hello(host, sni, sizeof(sni) - 1, false)
#define ASK(host, ...) ask_with(host, (struct request_facts){__VA_ARGS__})

static void an_empty_policy_allows_nothing(void **state)
{
    static const char *const texts[] = {"", "allow = ();", "allow = []; deny = ();"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        use_policy(texts[i]);
        assert_reason(dns("ok.test"), NO_RULE);
        assert_reason(tcp_to("ok.test", 443), NO_RULE);
        assert_reason(udp_to("192.0.2.1", 123), NO_RULE);
        assert_reason(ask("GET", "ok.test", "/"), NO_RULE);
        assert_int_equal(tcp_to("2001:db8::1", 443).verdict, VERDICT_DECOY);
    }
}

static void wildcards_count_labels(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['*.ok.test', '**.deep.test']; });");
    assert_true(tcp_to("a.ok.test", 443).by_wildcard);
    assert_int_equal(tcp_to("a.ok.test", 443).rule->budget.names, LIMIT_WILDCARD_NAMES);
    assert_reason(tcp_to("notok.test", 443), NO_RULE);
    assert_reason(tcp_to("ok.test", 443), NO_RULE);
    assert_reason(tcp_to("a.b.ok.test", 443), NO_RULE);
    assert_reason(tcp_to("a.b.c.deep.test", 443), ALLOWED);
    assert_reason(tcp_to("deep.test", 443), NO_RULE);
    assert_reason(HELLO("a.ok.test", "bad.test\0.ok.test"), NAME_MALFORMED);
}

static void ports_and_protocols_have_defaults(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['ok.test']; }, { addresses = ['192.0.2.0/24']; },"
               "{ hosts = ['no.test']; ports = [22, '8000-8100']; mode = 'raw'; });"
               "deny = ({ hosts = ['no.test']; });");
    assert_reason(tcp_to("ok.test", 80), ALLOWED);
    assert_true(tcp_to("ok.test", 80).needs_inspector);
    assert_reason(tcp_to("ok.test", 9999), PORT_NOT_ALLOWED);
    assert_int_equal(tcp_to("192.0.2.7", 9999).mode, MODE_RAW);
    assert_false(tcp_to("192.0.2.7", 9999).needs_inspector);
    assert_reason(udp_to("192.0.2.7", 443), PORT_NOT_ALLOWED);
    assert_reason(tcp_to("no.test", 8100), DENY_RULE);
}

static void quic_is_refused_without_an_alarm(void **state)
{
    (void)state;
    use_policy("on_deny = 'drop'; allow = ({ hosts = ['*.ok.test']; });"
               "deny = ({ hosts = ['no.ok.test']; protocol = 'tcp'; });");
    assert_reason(udp_to("a.ok.test", 443), QUIC);
    assert_int_equal(udp_to("a.ok.test", 443).verdict, VERDICT_REJECT);
    assert_int_equal(reason_alarms(REASON_QUIC, VERDICT_REJECT), 0);
    assert_reason(udp_to("a.ok.test", 4433), PORT_NOT_ALLOWED);
    assert_reason(udp_to("no.ok.test", 443), PORT_NOT_ALLOWED);
    assert_reason(udp_to("other.test", 443), NO_RULE);
}

static void the_name_the_sni_and_the_host_must_agree(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['ok.test', 'also.test']; },"
               "{ hosts = ['blind.test']; mode = 'sni'; });");
    assert_reason(HELLO("ok.test", "OK.Test."), ALLOWED);
    assert_reason(ASK("ok.test", .host = "OK.Test.", .host_port = 443), ALLOWED);
    assert_reason(HELLO("denied.test", "Denied.Test."), NO_RULE);
    assert_reason(HELLO("denied.test", "ok.test"), NO_RULE);
    assert_reason(HELLO("ok.test", "also.test"), FRONTING);
    assert_reason(HELLO("blind.test", "denied.test"), FRONTING);
    assert_reason(ASK("ok.test", .host = "denied.test"), FRONTING);
    assert_reason(ASK("blind.test", .host = "denied.test"), FRONTING);
    assert_reason(ASK("ok.test", .host = "198.18.0.5"), FRONTING);
    assert_reason(ASK("ok.test", .host = ""), NAME_MISSING);
    assert_reason(ASK("ok.test", .host_port = 8443), PORT_MISMATCH);
    assert_reason(hello("blind.test", NULL, 0, false), NAME_MISSING);
    assert_reason(hello("blind.test", "blind.test", 10, true), ECH);
    assert_reason(hello("ok.test", "ok.test", 7, true), ALLOWED);
}

static void an_address_can_be_inspected(void **state)
{
    (void)state;
    use_policy(
        "allow = ({ addresses = ['2001:db8::/64']; mode = 'inspect'; methods = ['GET']; });");
    assert_true(tcp_to("2001:db8::1", 443).needs_inspector);
    assert_reason(hello("2001:db8::1", NULL, 0, false), ALLOWED);
    assert_reason(ASK("2001:db8::1", .host = "[2001:DB8::1]"), ALLOWED);
    assert_reason(ASK("2001:db8::1", .host = "a.test"), FRONTING);
    assert_reason(ask("PUT", "2001:db8::1", "/"), METHOD_NOT_ALLOWED);
}

static void look_ups_follow_on_deny_and_the_search_list(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['**', 'db.svc.cluster.local']; });"
               "deny = ({ hosts = ['no.test']; on_deny = 'reject'; }, { hosts = ['fake.test']; },"
               "{ hosts = ['part.test']; ports = [80]; });"
               "decoys = { exist = ({ hosts = ['vault.svc.cluster.local']; }); };");
    assert_int_equal(dns("no.test").verdict, VERDICT_REJECT);
    assert_int_equal(dns("fake.test").verdict, VERDICT_DECOY);
    assert_reason(dns("part.test"), ALLOWED);
    assert_reason(dns("ok.test.svc.cluster.local"), SEARCH_DOMAIN);
    assert_int_equal(dns("ok.test.svc.cluster.local").verdict, VERDICT_REJECT);
    assert_int_equal(reason_alarms(REASON_SEARCH_DOMAIN, VERDICT_REJECT), 0);
    assert_reason(dns("db.svc.cluster.local"), ALLOWED);
    assert_reason(dns("vault.svc.cluster.local"), ALLOWED);

    use_policy(
        "deny = ({ hosts = ['time.test']; protocol = 'udp'; ports = [123]; quiet = true; });");
    assert_reason(dns("time.test"), QUIET_DENY_RULE);
    assert_reason(tcp_to("time.test", 443), NO_RULE);
}

static void an_allowed_path_holds_under_every_reading(void **state)
{
    static const char *const allowed[] = {"/public/",
                                          "/public/a/b?x=/../",
                                          "/%70ublic/a",
                                          "/public/a%2fb",
                                          "/public//a",
                                          "/public/a;v=1",
                                          "/public/a...b",
                                          "/public/100%25",
                                          "/one/a.txt",
                                          "/@scope%2Fpkg",
                                          "/public/.hidden",
                                          "/public/%e0%a4%85",
                                          "/public/%f0%9f%98%80",
                                          "/public/a%A0",
                                          "/public/a\xa0?"};
    static const char *const ambiguous[] = {
        "/public/../secret",     "/public/%2e%2E/secret", "/public/..%2fsecret",
        "/public/..;/secret",    "/public/./a",           "/public/..",
        "/public/..\\secret",    "/public/a%5c..",        "/public/%252e%252e/",
        "/public/a%00",          "/public/%c0%ae%c0%ae/", "/public/%e0%80%ae/",
        "/public/%f0%80%80%ae/", "/public/a%7f",          "/public/a\x85",
        "/public/a\xa0",         "/public/%zz",           "/public/a%",
        "/public/a#b",           "/public/..%20/secret",  "*"};
    static const char *const denied[] = {"/public",      "/Public/a",      "/secret?/public/",
                                         "/one/a/b.txt", "/one/a%2fb.txt", "/one/a.key;.txt",
                                         "/public%2fa",  "//public/a",     "/@scope/pkg"};

    (void)state;
    use_policy("allow = ({ hosts = ['ok.test']; paths = ['/public/**', '/one/*.txt',"
               "'/@scope%2fpkg']; }, { hosts = ['any.test']; });");
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        assert_reason(ask("GET", "ok.test", allowed[i]), ALLOWED);
    for (size_t i = 0; i < COUNT_OF(ambiguous); i++) {
        assert_reason(ask("GET", "ok.test", ambiguous[i]), PATH_AMBIGUOUS);
        assert_reason(ask("GET", "any.test", ambiguous[i]), ALLOWED);
    }
    for (size_t i = 0; i < COUNT_OF(denied); i++)
        assert_reason(ask("GET", "ok.test", denied[i]), PATH_NOT_ALLOWED);
}

static void a_denied_path_holds_under_any_reading(void **state)
{
    static const char *const denied[] = {
        "/admin",     "/admin/",       "/ADMIN/x",    "//admin/x",   "/admin%2fx", "/admin;a/x",
        "/%61dmin",   "/;a/admin/x",   "/key",        "/a/b/key/",   "/key?x",     "/a/key;b",
        "/%20/admin", "/%20./admin/x", "//x/admin/a", "///x;a/admin"};

    (void)state;
    use_policy("allow = ({ hosts = ['ok.test']; });"
               "deny = ({ hosts = ['*.test']; paths = ['/admin/**', '/**/key']; });");
    assert_reason(tcp_to("ok.test", 443), ALLOWED);
    for (size_t i = 0; i < COUNT_OF(denied); i++)
        assert_reason(ask("GET", "ok.test", denied[i]), DENY_RULE);
    assert_reason(ask("GET", "ok.test", "/x/../admin/"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "/%2Fx/admin/a"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "//x%2fadmin/a"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "//%2F/x/admin/a"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "/x%2Fadmin/a"), ALLOWED);
    assert_reason(ask("GET", "ok.test", "//x/a%2Fb"), ALLOWED);
    assert_reason(ask("GET", "ok.test", "/administer"), ALLOWED);
    assert_reason(ask("GET", "ok.test", "/monkey"), ALLOWED);
    assert_reason(ask("GET", "ok.test", "//public/a"), ALLOWED);
}

// nginx decodes a path for the server behind it when it is told to pass on $uri.
TEST(a_path_may_end_at_an_escaped_mark)
{
    use_policy("allow = ({ hosts = ['ok.test']; },"
               "{ hosts = ['few.test']; paths = ['/**/*.tgz', '/docs/**', '/C%23/*.cs']; });"
               "deny = ({ hosts = ['ok.test']; paths = ['/admin', '/files/*.key']; });");
    assert_reason(ask("GET", "ok.test", "/admin%3F"), DENY_RULE);
    assert_reason(ask("GET", "ok.test", "/admin.%23/a"), DENY_RULE);
    assert_reason(ask("GET", "ok.test", "/files/a.key%3f.txt"), DENY_RULE);
    assert_reason(ask("GET", "ok.test", "/files/a%3Bb.key;x"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "/files/a%23b.key%3F.txt"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "ok.test", "/a%3F/admin"), ALLOWED);
    assert_reason(ask("GET", "few.test", "/secret%3F.tgz"), PATH_NOT_ALLOWED);
    assert_reason(ask("GET", "few.test", "/docs/..%3F"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "few.test", "/docs/C%23.html"), ALLOWED);
    assert_reason(ask("GET", "few.test", "/C%23/a.cs"), ALLOWED);
}

static void writing_cannot_pass_as_reading(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['read.test']; methods = ['get']; },"
               "{ hosts = ['chat.test']; methods = ['GET']; websocket = true; },"
               "{ hosts = ['all.test', 'most.test']; });"
               "deny = ({ hosts = ['most.test']; methods = ['POST']; });");
    assert_reason(ask("HEAD", "read.test", "/"), ALLOWED);
    assert_reason(ask("POST", "read.test", "/"), METHOD_NOT_ALLOWED);
    assert_reason(ASK("read.test", .has_body = true), BODY_NOT_ALLOWED);
    assert_reason(ASK("read.test", .method_override = "DELETE"), METHOD_NOT_ALLOWED);
    assert_reason(ASK("read.test", .websocket = true), WEBSOCKET_NOT_ALLOWED);
    assert_reason(ASK("chat.test", .websocket = true), ALLOWED);
    assert_reason(ASK("all.test", .websocket = true), ALLOWED);
    assert_reason(ASK("all.test", .has_body = true), ALLOWED);
    assert_reason(ask("PUT", "most.test", "/"), ALLOWED);
    assert_reason(ask("post", "most.test", "/"), DENY_RULE);
    assert_reason(ASK("most.test", .websocket = true), DENY_RULE);
    assert_reason(ASK("most.test", .has_body = true), DENY_RULE);
    assert_reason(ASK("most.test", .method_override = "POST"), DENY_RULE);
}

static void profiles_fetch_and_never_publish(void **state)
{
    static const char *const hosts[] = {"read-only", "pip", "npm",       "apt",
                                        "cargo",     "go",  "git-fetch", "oci-pull"};
    static const char *const writes[] = {"POST", "PUT", "PATCH", "DELETE"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        char *text = must_format("allow = ({ hosts = ['m.test']; profile = '%s'; });", hosts[i]);

        use_policy(text);
        free(text);
        assert_reason(ask("GET", "m.test", "/a/objects/@v/list"), ALLOWED);
        assert_reason(ASK("m.test", .target = "/a/objects/@v/list", .websocket = true),
                      WEBSOCKET_NOT_ALLOWED);
        for (size_t j = 0; j < COUNT_OF(writes); j++)
            assert_int_not_equal(ask(writes[j], "m.test", "/a/objects/@v/list").verdict,
                                 VERDICT_ALLOW);
    }
    use_policy("allow = ({ hosts = ['git.test']; profile = 'git-fetch'; paths = ['/team/**']; },"
               "{ hosts = ['m.test']; profile = ['go', 'npm']; });");
    assert_reason(ask("GET", "m.test", "/@scope%2fpkg"), ALLOWED);
    assert_reason(ask("GET", "git.test", "/team/a.git/info/refs?service=git-upload-pack"), ALLOWED);
    assert_reason(ask("POST", "git.test", "/team/a.git/git-upload-pack"), ALLOWED);
    assert_reason(ask("POST", "git.test", "/other/a.git/git-upload-pack"), PATH_NOT_ALLOWED);
    assert_reason(ask("GET", "git.test", "/team/a.git/info/refs?service=git-receive-pack"),
                  PATH_NOT_ALLOWED);
    assert_reason(
        ask("GET", "git.test", "/team/a.git/info/refs%3Fservice=git-receive-pack&a=/info/refs"),
        PATH_NOT_ALLOWED);
    assert_reason(ask("POST", "git.test", "/team/a.git/git-receive-pack"), PATH_NOT_ALLOWED);
}

static void the_most_specific_rule_that_matches_decides(void **state)
{
    (void)state;
    use_policy("allow = ({ name = 'any'; hosts = ['**.test']; mode = 'raw'; app = 'SSH'; },"
               "{ name = 'one'; hosts = ['*.a.test']; methods = ['GET']; },"
               "{ name = 'api'; hosts = ['api.a.test']; paths = ['/v1/**'];"
               "  secret = { header = 'Authorization'; file = 'k'; }; });");
    assert_string_equal(rule_app(tcp_to("x.y.a.test", 443).rule), "ssh");
    assert_rule(ask("GET", "api.a.test", "/v1/x"), "api");
    assert_rule(ask("GET", "api.a.test", "/v2/x"), "one");
    assert_reason(ask("PUT", "api.a.test", "/v2/x"), PATH_NOT_ALLOWED);
}

static void pins_cannot_be_dodged_by_plain_http(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = ['ok.test'];"
               "pins = ['sha256//AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAI=']; });");

    struct destination to = toward(IPPROTO_TCP, "ok.test", 80);
    struct request_facts plain = {.host = "ok.test", .method = "GET", .target = "/"};
    const struct rule *rule = ask("GET", "ok.test", "/").rule;

    assert_int_equal(rule_pin(rule, 0)[0] + 10 * rule_pin(rule, 0)[31], 21);
    assert_reason(judge_request(the_policy, the_site, &to, &plain), TLS_REQUIRED);
}

static void what_a_scenario_leaves_out_refuses(void **state)
{
    (void)state;
    use_policy("decoys = { exist = ({ addresses = ['10.0.0.5']; ports = [22]; });"
               "sites = ({ hosts = ['wiki.test']; folder = 'w'; }); };");

    struct destination ping = toward(IPPROTO_ICMP, "10.0.0.5", 8 << 8);

    assert_int_equal(tcp_to("10.0.0.5", 22).verdict, VERDICT_DECOY);
    assert_int_equal(judge_flow(the_policy, the_site, &ping).verdict, VERDICT_DECOY);
    assert_int_equal(tcp_to("10.0.0.5", 23).verdict, VERDICT_REJECT);
    assert_int_equal(tcp_to("10.0.0.6", 22).verdict, VERDICT_REJECT);
    assert_reason(tcp_to("10.0.0.6", 22), PRIVATE_NETWORK);
    assert_int_equal(tcp_to("wiki.test", 443).verdict, VERDICT_DECOY);
    assert_int_equal(tcp_to("169.254.169.254", 80).verdict, VERDICT_DECOY);
}

static void a_rule_cannot_be_dodged_by_another_spelling(void **state)
{
    static const char *const paths[] = {"/secret.", "/secret%20", "/admin./x", "/admin.%20./x"};

    (void)state;
    use_policy("allow = ({ hosts = ['ok.test']; }, { addresses = ['::/0']; },"
               "{ addresses = ['203.0.113.7']; mode = 'inspect'; methods = ['GET']; });"
               "deny = ({ hosts = ['ok.test']; paths = ['/secret', '/admin/**']; },"
               "{ hosts = ['ok.test']; methods = ['DELETE']; }, { hosts = ['**.local']; });");
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_reason(ask("GET", "ok.test", paths[i]), DENY_RULE);
    assert_reason(ask("GET", "ok.test", "/secret.txt"), ALLOWED);
    assert_reason(ASK("ok.test", .method_override = "DELETE,x"), DENY_RULE);

    struct destination to = toward(IPPROTO_TCP, "ok.test", 443);
    struct http_field fields[] = {{.name = "X_HTTP_Method.Override", .value = "DELETE"},
                                  {.name = "x-http-method", .value = "GET"}};
    struct http_field many[] = {fields[1], fields[1], fields[1], fields[1]};
    struct http_head head = {.method = "POST",
                             .target = "/",
                             .authority = "ok.test",
                             .fields = fields,
                             .field_count = 1};

    assert_reason(judge_head(the_policy, the_site, &to, &head, true, NULL), DENY_RULE);
    head.fields = many;
    assert_reason(judge_head(the_policy, the_site, &to, &head, true, NULL), ALLOWED);
    head.field_count = LIMIT_METHOD_OVERRIDES + 1;
    assert_int_equal(head.field_count, COUNT_OF(many));
    WITNESS_ENFORCED(METHOD_OVERRIDES, head.field_count,
                     judge_head(the_policy, the_site, &to, &head, true, NULL).reason ==
                         REASON_METHOD_NOT_ALLOWED);
    assert_reason(tcp_to("64:ff9b::203.0.113.7", 443), NO_RULE);
    assert_reason(dns("ok.test.cluster.local"), SEARCH_DOMAIN);
    assert_reason(dns("printer.local"), DENY_RULE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_policy_allows_nothing),
        cmocka_unit_test(wildcards_count_labels),
        cmocka_unit_test(ports_and_protocols_have_defaults),
        cmocka_unit_test(quic_is_refused_without_an_alarm),
        cmocka_unit_test(the_name_the_sni_and_the_host_must_agree),
        cmocka_unit_test(an_address_can_be_inspected),
        cmocka_unit_test(a_rule_cannot_be_dodged_by_another_spelling),
        cmocka_unit_test(look_ups_follow_on_deny_and_the_search_list),
        cmocka_unit_test(an_allowed_path_holds_under_every_reading),
        cmocka_unit_test(a_denied_path_holds_under_any_reading),
        cmocka_unit_test(a_path_may_end_at_an_escaped_mark),
        cmocka_unit_test(writing_cannot_pass_as_reading),
        cmocka_unit_test(profiles_fetch_and_never_publish),
        cmocka_unit_test(the_most_specific_rule_that_matches_decides),
        cmocka_unit_test(pins_cannot_be_dodged_by_plain_http),
        cmocka_unit_test(what_a_scenario_leaves_out_refuses),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
