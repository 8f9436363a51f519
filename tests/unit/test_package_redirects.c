// SPDX-License-Identifier: BSD-3-Clause
// What a mirror's redirect lets through, and how long its word is kept.
#include <stdlib.h>

#include "inspector/packages/memory.h"
#include "policy/packages/index.h"
#include "policy/url.h"
#include "support/packages.h"
#include "support/witness.h"

static void a_redirect_does_not_vouch_for_what_is_denied(void **state)
{
    (void)state;
    use_policy(RULE("'pip'", "deny = 'task';"));

    struct package file = package_at("/ok-1.0.tar.gz");
    struct request_facts facts = {.target = "/blobs/1?signature=2", .redirected = &file};

    assert_reason(ask_with("f.test", facts), ALLOWED);
    facts.target = "/task-1.0.tar.gz";
    assert_reason(ask_with("f.test", facts), PACKAGE_DENIED);
    use_policy(RULE("'pip'", "deny = 'ok';"));
    facts.target = "/blobs/1";
    assert_reason(ask_with("f.test", facts), PACKAGE_DENIED);
}

static void a_guess_vouches_only_where_the_reply_is_read(void **state)
{
    (void)state;
    use_policy(RULE("'npm'", ""));

    struct package guess = package_at("/crates/task/1.0.0/download");
    struct request_facts facts = {.target = "/blobs/1?signature=2", .redirected = &guess};

    assert_reason(ask_with("f.test", facts), ALLOWED);
    assert_true(package_index_is_screened(rule_packages(policy_allow_rule(the_policy, 0)), &guess));
    use_policy(RULE("'npm'", "deny = 'task'; index = 'https://m.test/npm/';"));
    assert_reason(ask_with("f.test", facts), PACKAGE_URL_UNKNOWN);
    guess = package_at("/npm/download");
    assert_reason(ask_with("f.test", facts), ALLOWED);
}

// The name and version as which the target of a redirect is allowed.
static void check_target(const char *asked, const char *target, const char *expected)
{
    struct destination to = toward(IPPROTO_TCP, "f.test", 443);
    struct package redirected = package_at(asked), package;
    enum reason fault = package_check(rule_packages(policy_allow_rule(the_policy, 0)), &to, target,
                                      &redirected, &package);
    char *seen = must_format("%s %s", package.name, package.version);

    assert_int_equal(fault, REASON_NONE);
    assert_string_equal(seen, expected);
    free(seen);
}

static void a_store_may_call_a_file_anything(void **state)
{
    (void)state;
    use_policy(RULE("'npm'", "deny = '@corp/*';"));
    check_target("/a/-/a-1.0.0.tgz", "/550e8400-e29b-41d4-a716-446655440000.tgz", "a 1.0.0");
    check_target("/a/-/a-1.0.0.tgz", "/files/a-1.0.0.tgz?any=1", "a 1.0.0");
    check_target("/@s/a/-/a-1.0.0.tgz", "/files/a-1.0.0.tgz", "@s/a 1.0.0");
    check_target("/@s/a/-/a-1.0.0.tgz", "/files/a-2.0.0.tgz", "@s/a 2.0.0");
    check_target("/a", "/files/b-2.0.0.tgz", "b 2.0.0");
    use_policy(RULE("'npm'", "deny = 'a';"));
    check_target("/@s/a/-/a-1.0.0.tgz", "/files/a-1.0.0.tgz", "@s/a 1.0.0");
    check_target("/@s/a/-/a-1.0.0-rc-1.2.tgz", "/files/a-1.0.0-rc-1.2.tgz", "@s/a 1.0.0-rc-1.2");
    check_target("/@s/a/-/a-1.0.0.tgz", "/files/a-2.0.0.tgz", "@s/a 2.0.0");
    use_policy(RULE("'pip'", ""));
    check_target("/a-1.0.zip", "/17-a-1.0.zip", "a 1.0");
    check_target("/a-1.0.zip", "/simple/a/", "a ");
}

static void a_target_that_may_end_early_cannot_hide_a_denied_file(void **state)
{
    static const char *const targets[] = {
        "/p/x-2.0.zip/task-1.0.tar.gz", "/p/x-2,0.zip/task-1.0.tar.gz",
        "/p/task-2,0.zip/lib-1.0.tar.gz", "/p/task-1.0.tar.gz;a=b"};

    (void)state;
    use_policy(RULE("'pip'", "deny = 'task';"));

    struct package asked = package_at("/p/lib-1.0.tar.gz");

    for (size_t i = 0; i < COUNT_OF(targets); i++)
        assert_reason(
            ask_with("f.test", (struct request_facts){.target = targets[i], .redirected = &asked}),
            PACKAGE_DENIED);
    check_target("/p/lib-1.0.tar.gz", "/p/lib-1.0.tar.gz;a=b", "lib 1.0");
    check_target("/p/lib-1.0.tar.gz", "/p/lib-1.0.tar.gz/content", "lib 1.0");
    check_target("/p/lib-1.0.tar.gz", "/task/0123abcd", "lib 1.0");
}

static void locations_are_resolved(void **state)
{
    static const char *const rows[][2] = {{"c/", "https://m.test/a/b/c/"},
                                          {"../../../c#d", "https://m.test/c"},
                                          {"./../c", "https://m.test/a/c"},
                                          {"/c", "https://m.test/c"},
                                          {"?y", "https://m.test/a/b/c?y"},
                                          {"//F.test:8443?y", "https://f.test:8443/?y"},
                                          {"HTTP://[2001:DB8::1]:80/c", "http://[2001:db8::1]/c"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *url = url_resolve("https://m.test/a/b/c?x=/", rows[i][0]);

        assert_string_equal(url, rows[i][1]);
        free(url);
    }
    assert_null(url_resolve("https://m.test/", "ftp://f.test/"));
}

static void the_oldest_of_what_mirrors_said_is_forgotten(void **state)
{
    struct mirror_memory *memory = mirror_memory_new();
    struct destination to = toward(IPPROTO_TCP, "f.test", 443);
    struct package package = {.name = "a", .file = "1.0"}, other = {.name = "b"};
    uint64_t date;

    (void)state;
    for (size_t count = 1; count <= LIMIT_PACKAGE_REDIRECTS + 1; count++) {
        mirror_memory_add_redirect(memory, count == 1 ? "https://f.test/a%2Fb" : "", &package);
        if (count >= LIMIT_PACKAGE_REDIRECTS)
            WITNESS_ENFORCED(PACKAGE_REDIRECTS, count,
                             !mirror_memory_find_redirect(memory, &to, true, "/a%2fb"));
        assert_null(mirror_memory_find_redirect(memory, &to, true, "/a/b"));
    }

    size_t half = LIMIT_PACKAGE_LISTING_BYTES / 2;

    mirror_memory_add_listing(memory, "rule", &package, "", "",
                              repeated("", "x", half, " 1\n1.0 7\n"));
    assert_true(mirror_memory_find_date(memory, "rule", &package, &date));
    assert_int_equal(date, 7);
    assert_false(mirror_memory_find_date(memory, "another", &package, &date));
    mirror_memory_add_listing(memory, "rule", &other, "", "", repeated("", "x", half, " 1\n"));
    WITNESS_ENFORCED(PACKAGE_LISTING_BYTES, 2 * half + 12,
                     !mirror_memory_find_date(memory, "rule", &package, &date));
    mirror_memory_free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_redirect_does_not_vouch_for_what_is_denied),
        cmocka_unit_test(a_guess_vouches_only_where_the_reply_is_read),
        cmocka_unit_test(a_store_may_call_a_file_anything),
        cmocka_unit_test(a_target_that_may_end_early_cannot_hide_a_denied_file),
        cmocka_unit_test(locations_are_resolved),
        cmocka_unit_test(the_oldest_of_what_mirrors_said_is_forgotten),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
