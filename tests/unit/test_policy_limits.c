// SPDX-License-Identifier: BSD-3-Clause
// A policy at each of its limits loads, and one that is just past it is refused.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/file.h"
#include "policy/load/assets.h"
#include "support/judging.h"
#include "support/repeated.h"
#include "support/witness.h"

static void assert_says(const char *error, const char *words)
{
    if (!strstr(error, words))
        fail_msg("no \"%s\" in \"%s\"", words, error);
}

static void each_list_and_text_has_its_limit(void **state)
{
#define RULE "allow = ({ hosts = ['a.test']; "
#define NAMED(name) #name, LIMIT_##name
    const struct {
        const char *name;
        size_t most;
        const char *before, *item, *after, *error;
    } rows[] = {
        {NAMED(POLICY_BYTES), "", " ", "", "a policy is at most"},
        {NAMED(POLICY_RULES), "deny = (", "{ hosts = ['n#.test']; },", ");", "rules; one"},
        {NAMED(POLICY_RULES_PER_HOST), "deny = (", "{ hosts = ['a.test']; ports = [#]; },", ");",
         "rules name \"a.test\""},
        {NAMED(POLICY_ALARMS), "alarms = (", "{ on = ['denied']; do = ['quarantine']; },", ");",
         " alarms"},
        {NAMED(POLICY_HONEYTOKENS), "decoys = { honeytokens = (",
         "{ name = 'n#'; value = 'a-long-enough-token-#'; },", "); };", " honeytokens"},
        {NAMED(RULE_ITEMS), RULE "ports = [", "#,", "]; });", "'ports' has more than"},
        {NAMED(RULE_ITEMS), RULE "methods = [", "'GET',", "]; });", "'methods' has more than"},
        {NAMED(RULE_ITEMS), RULE "paths = [", "'/#',", "]; });", "'paths' has more than"},
        {"RULE_PATH_BYTES", LIMIT_RULE_PATH_BYTES - 1, RULE "paths = ['/", "a", "']; });",
         "too long"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *fits = repeated(rows[i].before, rows[i].item, rows[i].most, rows[i].after);
        char *past = repeated(rows[i].before, rows[i].item, rows[i].most + 1, rows[i].after);

        use_policy(fits);
        witness_enforced(rows[i].name, rows[i].most, rows[i].most + 1,
                         strstr(refusal_of(past), rows[i].error));
        free(fits);
        free(past);
    }
    forget_policy(NULL);
}

// No policy that has a meaning comes near these, so at the limit it is refused for another fault.
static void so_has_the_syntax(void **state)
{
    (void)state;
    for (size_t past = 0; past < 2; past++) {
        char *deep = repeated("a = ", "(", LIMIT_POLICY_DEPTH + past, "");
        char *wide = repeated("", "key# = 1;", LIMIT_POLICY_KEYS + past, "");

        assert_says(refusal_of(deep), past ? "nest more than" : "never closed");
        assert_says(refusal_of(wide), past ? "keys in one group" : "unknown key");
        WITNESS_ENFORCED(POLICY_DEPTH, LIMIT_POLICY_DEPTH + past,
                         strstr(refusal_of(deep), "nest more than"));
        WITNESS_ENFORCED(POLICY_KEYS, LIMIT_POLICY_KEYS + past,
                         strstr(refusal_of(wide), "keys in one group"));
        free(deep);
        free(wide);
    }
}

static void rules_are_compared_only_for_so_long(void **state)
{
    char *rule = repeated("{ hosts = ['a.test']; ports = [", "#0,", LIMIT_RULE_ITEMS, "]; },");
    size_t pairs = LIMIT_POLICY_OVERLAP_STEPS / (LIMIT_RULE_ITEMS * LIMIT_RULE_ITEMS);
    size_t count = 1;

    (void)state;
    while (count * (count - 1) / 2 <= pairs)
        count++;

    char *fits = repeated("allow = (", rule, count / 2, ");");
    char *past = repeated("allow = (", rule, count, ");");
    use_policy(fits);
    WITNESS_ENFORCED(POLICY_OVERLAP_STEPS,
                     count * (count - 1) / 2 * LIMIT_RULE_ITEMS * LIMIT_RULE_ITEMS,
                     strstr(refusal_of(past), "too many rules overlap"));
    forget_policy(NULL);
    free(rule);
    free(fits);
    free(past);
}

static void a_path_too_long_to_judge_is_denied(void **state)
{
    char *fits = repeated("/", "a", LIMIT_JUDGED_PATH_BYTES - 1, "");
    char *past = must_format("%sa", fits);

    (void)state;
    use_policy(RULE "paths = ['/*']; });");
    assert_reason(ask("GET", "a.test", fits), ALLOWED);
    WITNESS_ENFORCED(JUDGED_PATH_BYTES, strlen(past),
                     ask("GET", "a.test", past).reason == REASON_PATH_AMBIGUOUS);
    forget_policy(NULL);
    free(fits);
    free(past);
}

static int open_the_same(void *context, const char *path, int flags, struct error *error)
{
    (void)path, (void)flags, (void)error;
    return dup(*(int *)context);
}

// The error, or "", for a policy with so many secrets of that size.
static const char *read_secrets(size_t count, size_t size)
{
    static struct error error;
    char *secret = repeated("", "s", size, "");
    char *text = repeated("allow = (",
                          "{ hosts = ['n#.test']; secret = { header = 'Key'; file = '/k#'; }; },",
                          count, ");");
    int fd = memfd_of(secret, size, NULL);
    struct assets assets;

    use_policy(text);
    bool read = assets_read(the_policy, NULL, open_the_same, &fd, &assets, &error);
    if (read)
        assets_clear(&assets);
    forget_policy(NULL);
    close(fd);
    free(secret);
    free(text);
    return read ? "" : error.text;
}

static void its_files_are_bounded_in_size_and_number(void **state)
{
    size_t size = LIMIT_SECRET_BYTES, files = LIMIT_ASSET_FILES;
    size_t large_files = LIMIT_ASSET_BYTES / size;

    (void)state;
    assert_string_equal(read_secrets(1, size), "");
    WITNESS_ENFORCED(SECRET_BYTES, size + 1, strstr(read_secrets(1, size + 1), "8192 bytes"));
    assert_string_equal(read_secrets(files, 1), "");
    WITNESS_ENFORCED(ASSET_FILES, files + 1, strstr(read_secrets(files + 1, 1), "names more than"));
    WITNESS_ENFORCED(ASSET_BYTES, (large_files + 1) * size,
                     strstr(read_secrets(large_files + 1, size), "bytes in all"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_list_and_text_has_its_limit),
        cmocka_unit_test(so_has_the_syntax),
        cmocka_unit_test(rules_are_compared_only_for_so_long),
        cmocka_unit_test(a_path_too_long_to_judge_is_denied),
        cmocka_unit_test(its_files_are_bounded_in_size_and_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
