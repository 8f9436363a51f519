// SPDX-License-Identifier: BSD-3-Clause
// Holds the compiled policy against a naive matcher, on seeded random policies and requests. The
// reference scans every rule, and turns each pattern into a regular expression.
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/path.h"
#include "support/judging.h"

#define PICK(array) ((size_t)nrand48(seed) % COUNT_OF(array))

static unsigned short seed[3] = {2024, 11, 5};

// From the most specific down, wherever two can cover the same host.
static const char *const targets[] = {
    "a.b.test",     "b.test",    "c.test",      "*.a.b.test",    "*.b.test",      "**.b.test",
    "*.test",       "**.test",   "**",          "192.0.2.1",     "192.0.2.0/31",  "192.0.2.0/25",
    "192.0.2.0/24", "0.0.0.0/0", "2001:db8::1", "2001:db8::/65", "2001:db8::/63", "::/0"};
static const char *const hosts[] = {
    "a.b.test",    "b.test",      "c.test",      "x.a.b.test",      "y.x.a.b.test",   "ab.test",
    "test",        "b.example",   "192.0.2.1",   "192.0.2.0",       "192.0.2.127",    "192.0.2.128",
    "203.0.113.1", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "2001:db8:0:2::1"};
static const char *const patterns[] = {NULL,    NULL,   "/a",      "/a/*", "/a/**",  "/*/b",
                                       "/**/b", "/**b", "/a/**/b", "/*b*", "/*/*/*", "/b/**/a/*"};
static const char *const paths[] = {"/",      "/a",   "/a/",   "/a/b",     "/a/c/b", "/ab",  "/b",
                                    "/b/a/c", "/c/b", "/a/cb", "/b/c/a/b", "/cbc",   "/a/b/"};
static const char *const methods[] = {NULL, NULL, "GET", "POST"};
static const char *const sent_methods[] = {"GET", "HEAD", "POST", "PUT"};
static const uint16_t ports[] = {0, 0, 80, 443, 8080};

struct plain_rule {
    bool deny;
    size_t target;
    uint16_t port;
    const char *method;
    const char *pattern;
};

static bool glob_matches(const char *glob, const char *text, char separator)
{
    char expression[256] = "^", *at = expression + 1;
    regex_t compiled;

    for (; *glob; glob++) {
        if (strncmp(glob, "/**/", 4) == 0) {
            at = stpcpy(at, "(/.*)?");
            glob += 2;
        } else if (strncmp(glob, "**", 2) == 0) {
            at = stpcpy(at, ".*");
            glob++;
        } else {
            at += sprintf(at, *glob == '*' ? "[^%c]*" : "[%c]", *glob == '*' ? separator : *glob);
        }
    }
    stpcpy(at, "$");
    assert_int_equal(regcomp(&compiled, expression, REG_EXTENDED | REG_NOSUB), 0);

    bool matched = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return matched;
}

static bool is_prefix(const char *text)
{
    struct prefix prefix;

    return prefix_parse(text, &prefix);
}

static bool covers(const char *target, const char *host)
{
    struct prefix prefix;
    struct addr addr;

    if (!prefix_parse(target, &prefix))
        return !is_prefix(host) && glob_matches(target, host, '.');
    return addr_parse(host, &addr) && prefix_contains(&prefix, &addr);
}

// A deny also takes the path with its final slash added or removed.
static bool path_matches(const struct plain_rule *rule, const char *path)
{
    size_t size = strlen(path);
    char other[32];

    snprintf(other, sizeof(other), path[size - 1] == '/' ? "%.*s" : "%.*s/",
             (int)size - (path[size - 1] == '/'), path);
    return !rule->pattern || glob_matches(rule->pattern, path, '/') ||
           (rule->deny && glob_matches(rule->pattern, other, '/'));
}

// The target of the rule that allows the request, or SIZE_MAX.
static size_t reference(const struct plain_rule *rules, size_t count,
                        const struct request_facts *request, uint16_t port)
{
    size_t best = SIZE_MAX;

    for (const struct plain_rule *rule = rules; rule < rules + count; rule++) {
        bool any_port = rule->deny || is_prefix(targets[rule->target]);
        bool by_port = rule->port ? rule->port == port : any_port || port == 80 || port == 443;
        bool by_method = !rule->method || strcmp(rule->method, request->method) == 0 ||
                         (rule->method[0] == 'G' && request->method[0] == 'H');

        if (!by_port || !by_method || !covers(targets[rule->target], request->host) ||
            !path_matches(rule, request->target))
            continue;
        if (rule->deny)
            return SIZE_MAX;
        best = size_min(best, rule->target);
    }
    return best;
}

static void write_rules(FILE *out, const struct plain_rule *rules, size_t count, bool deny)
{
    fprintf(out, "%s = (", deny ? "deny" : "allow");
    for (size_t i = 0; i < count; i++) {
        const char *target = targets[rules[i].target];

        if (rules[i].deny != deny)
            continue;
        fprintf(out, "{ name = '%zu'; %s = ['%s']; %s", i,
                is_prefix(target) ? "addresses" : "hosts", target, deny ? "" : "mode = 'inspect';");
        if (rules[i].port)
            fprintf(out, "ports = [%u];", rules[i].port);
        if (rules[i].method)
            fprintf(out, "methods = ['%s'];", rules[i].method);
        if (rules[i].pattern)
            fprintf(out, "paths = ['%s'];", rules[i].pattern);
        fputs("},\n", out);
    }
    fputs(");", out);
}

static char *random_policy(struct plain_rule *rules, size_t count)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    for (size_t i = 0; i < count; i++) {
        rules[i] = (struct plain_rule){.deny = nrand48(seed) % 5 == 0};
        rules[i].target = PICK(targets);
        rules[i].port = ports[PICK(ports)];
        if (rules[i].deny && is_prefix(targets[rules[i].target]))
            continue;
        rules[i].method = methods[PICK(methods)];
        rules[i].pattern = patterns[PICK(patterns)];
    }
    write_rules(out, rules, count, false);
    write_rules(out, rules, count, true);
    fclose(out);
    return text;
}

static void the_judge_agrees_with_the_reference(void **state)
{
    size_t outcomes[2] = {0};

    (void)state;
    for (size_t round = 0; round < 200; round++) {
        struct plain_rule rules[32];
        size_t count = 1 + PICK(rules);
        char *text = random_policy(rules, count);

        use_policy(text);
        for (size_t i = 0; i < 60; i++) {
            struct request_facts request = {.host = hosts[PICK(hosts)]};

            request.method = sent_methods[PICK(sent_methods)];
            request.target = paths[PICK(paths)];

            struct destination to = toward(IPPROTO_TCP, request.host, ports[2 + nrand48(seed) % 3]);
            struct ruling ruling = judge_request(the_policy, the_site, &to, &request);
            size_t got = ruling.verdict == VERDICT_ALLOW
                             ? rules[strtoul(ruling.rule->name, NULL, 10)].target
                             : SIZE_MAX;

            if (got != reference(rules, count, &request, to.port))
                fail_msg("%s %s:%u%s is %s under\n%s", request.method, request.host, to.port,
                         request.target, reason_name(ruling.reason), text);
            outcomes[got != SIZE_MAX]++;
        }
        free(text);
    }
    assert_true(outcomes[0] > 1000 && outcomes[1] > 1000);
}

static void patterns_that_share_a_path_overlap(void **state)
{
    uint16_t symbols[2][LIMIT_RULE_PATH_BYTES];

    (void)state;
    for (size_t i = 2; i < COUNT_OF(patterns); i++) {
        for (size_t j = 2; j < COUNT_OF(patterns); j++) {
            struct pattern a = {0}, b = {0};

            assert_null(pattern_compile(patterns[i], symbols[0], &a));
            assert_null(pattern_compile(patterns[j], symbols[1], &b));
            for (size_t k = 0; k < COUNT_OF(paths) && !patterns_overlap(&a, &b); k++)
                if (glob_matches(patterns[i], paths[k], '/') &&
                    glob_matches(patterns[j], paths[k], '/'))
                    fail_msg("%s and %s share %s", patterns[i], patterns[j], paths[k]);
        }
    }
}

static void ten_thousand_rules_each_match_their_own(void **state)
{
    char *text, host[32], name[32];
    size_t size;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    fputs("allow = (", out);
    for (int i = 0; i < 10000; i++)
        fprintf(out, "{ hosts = ['*.h%d.test']; addresses = ['2001:db8:%x::/48']; },", i, i);
    fputs(");", out);
    fclose(out);
    use_policy(text);
    free(text);
    for (int i = 0; i < 10000; i++) {
        snprintf(name, sizeof(name), "allow[%d]", i);
        snprintf(host, sizeof(host), i % 2 ? "a.h%d.test" : "2001:db8:%x::1", i);
        assert_rule(tcp_to(host, 443), name);
    }
    assert_reason(tcp_to("a.h10000.test", 443), NO_RULE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_judge_agrees_with_the_reference),
        cmocka_unit_test(patterns_that_share_a_path_overlap),
        cmocka_unit_test(ten_thousand_rules_each_match_their_own),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
