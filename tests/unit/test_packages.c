// SPDX-License-Identifier: BSD-3-Clause
// A rule's `packages`: its keys, the shapes of mirrors' URLs, and the verdicts on them.
#include <stdio.h>
#include <stdlib.h>

#include "policy/packages/index.h"
#include "screener/jobs.h"
#include "support/packages.h"
#include "support/witness.h"

#define DIGEST "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// Each row is a target, and then its reason, and the name and version that its event would have.
static void check_rows(const char *policy, const char *const *rows)
{
    use_policy(policy);
    for (; *rows; rows++) {
        char *target = must_format("%.*s", (int)strcspn(*rows, " "), *rows);
        struct package package = package_at(target);
        char *seen = must_format(
            "%s %s%s%s%s%s", target, reason_name(ask("GET", "m.test", target).reason),
            *package.name ? " " : "", package.name, *package.version ? " " : "", package.version);

        assert_string_equal(seen, *rows);
        free(seen);
        free(target);
    }
}

#define CHECK_ROWS(policy, ...) check_rows(policy, (const char *const[]){__VA_ARGS__, NULL})

static void pip_has_many_spellings(void **state)
{
    (void)state;
    CHECK_ROWS(
        RULE("'pip'", "deny = ['Task.Lib', 'b2', 'corp-*'];"),
        "/simple/Task__lib/ package_denied task-lib",
        "/a/b/+simple/task%2Dlib package_denied task-lib",
        "//simple//task-lib/ package_denied task-lib", "/simple/corp_x/ package_denied corp-x",
        "/p/task_lib-2.0-1-py3-none-any.whl package_denied task-lib 2.0",
        "/p/Task.Lib-2-py3-none-any.WHL.metadata package_denied task-lib 2",
        "/p/task-lib-2.0-beta.tar.gz?x package_denied task-lib 2.0-beta",
        "/p/task-lib-2024-1.zip package_denied task-lib-2024 1",
        "/p/task_lib-1%212.0%2Bcpu.tar.gz package_denied task-lib 1!2.0+cpu",
        "/p/task_lib-2.0.tar.gz/ok-1.0.tar.gz package_denied task-lib 2.0",
        "/p/task_lib-2.0.tar.gz;ok-1.0.tar.gz package_denied task-lib 2.0",
        "/p/task_lib-2,0-py3-none-any.whl/ok-1.0.tar.gz package_denied task-lib",
        "/p/task_lib-v2-1,0-py3-none-any.whl package_denied task-lib",
        "/p/other-2,0.zip/ok-1.0.tar.gz package_url_unknown",
        "/pypi/task-lib/json package_denied task-lib", "/simple/ok/../task-lib/ path_ambiguous",
        "/simple/task%252Dlib/ path_ambiguous", "/simple/task-lib2/ allowed task-lib2",
        "/packages/b2/cd/ok-1.0.tar.gz?signature=1 allowed ok 1.0",
        "/p/task-lib-2d-1.0.tar.gz allowed task-lib-2d 1.0", "/simple/ package_url_unknown",
        "/simple/ok/?q=1 package_url_unknown", "/whl/cpu/ok/ package_url_unknown",
        "/p/ok-1.0.whl!/x-1.0.zip package_url_unknown", "/blobs/0123abcd package_url_unknown",
        "/files/simple/other--2.0.zip package_url_unknown",
        "/files/simple/task-lib--2.0.zip package_denied task-lib-2-0-zip",
        "/simple/task-lib-v2.0.exe package_denied task-lib-v2-0-exe",
        "/simple/task-lib-V2.0.exe package_denied task-lib-v2-0-exe",
        "/simple/task-lib--2.0.exe package_denied task-lib-2-0-exe",
        "/simple/task-lib-V2.0.tar.gz package_denied task-lib V2.0");
    CHECK_ROWS(RULE("'pip'", "only = 'ok'; index = 'https://m.test/whl/cpu';"),
               "/whl/cpu/OK/ allowed ok", "/whl/cpu/other/ package_denied other",
               "/whl/cpu/pip/ routine_request pip", "/any/pip-24.0.tar.gz package_denied pip 24.0",
               "/any/ok-1.0.tar.gz allowed ok 1.0", "/simple/ok/ package_url_unknown");
    assert_reason(ask("GET", "f.test", "/whl/cpu/ok/"), PACKAGE_URL_UNKNOWN);
}

static void a_file_may_be_named_in_more_ways(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("'pip'", "deny = ['task', 'lib-2.0-compat'];"),
               "/simple/task-2.0.win32.exe package_denied task-2-0-win32-exe",
               "/simple/task-2.tbz package_denied task 2",
               "/p/lib-2.0-compat-1.0.tar.gz package_denied lib 2.0-compat-1.0",
               "/p/lib-2.0.tar.gz allowed lib 2.0",
               "/packages/task/2.0/ok-1.0.tar.gz package_denied task 2.0",
               "/pypi/task/2.0/json package_denied task 2.0", "/pypi/ok/2.0/json allowed ok 2.0");
    CHECK_ROWS(
        RULE("'pip'", "deny = ['task-v2', 'tool-v2-0', 'lib-*', 'a-v1-0-2024-01-05'];"),
        "/task-V2-1.0-py3-none-any.whl package_denied task V2-1.0",
        "/task-v2-1-py3-none-any.whl package_denied task v2-1",
        "/task-v2-1.0-3-py3-none-any.whl.metadata package_denied task v2-1.0-3",
        "/task-v2-1.0-py3.8.egg package_denied task v2-1.0",
        "/tool-V2.0-1.tar.gz package_denied tool V2.0-1",
        "/a-v1.0-2024-01-05-1.0.zip package_denied a v1.0-2024-01-05-1.0",
        "/task-v2-py3-none-any.whl allowed task v2", "/lib-2.0-1-py3-none-any.whl allowed lib 2.0",
        "/lib-v2.0-1-py3-none-any.whl allowed lib v2.0",
        "/lib-2.0-1.1-py3-none-any.whl allowed lib 2.0", "/lib-2.0-1.tar.gz allowed lib 2.0-1");
    CHECK_ROWS(RULE("'pip'", "only = 'lib';"),
               "/lib-v2-1.0-py3-none-any.whl package_denied lib v2-1.0",
               "/lib-v2.0-1.zip allowed lib v2.0-1",
               "/lib-2.0-compat-1.0.zip package_denied lib 2.0-compat-1.0",
               "/lib-2.0-compat-1.0-beta.zip package_denied lib 2.0-compat-1.0-beta",
               "/lib-2.0-compat-1.0-1.zip package_denied lib 2.0-compat-1.0-1",
               "/lib-2.0-compat-v1.0.zip package_denied lib 2.0-compat-v1.0",
               "/lib-2.0-compat-1.0%2Ba-2.0.zip package_denied lib 2.0-compat-1.0+a-2.0",
               "/lib-2.0-beta-1.zip allowed lib 2.0-beta-1",
               "/lib-2.0%2Bcu-11.8.zip allowed lib 2.0+cu-11.8");
    CHECK_ROWS(RULE("'npm'", "only = ['lib', '@corp/lib'];"),
               "/lib-2.0-compat-1.0.0.tgz package_denied lib 2.0-compat-1.0.0",
               "/@corp/x/lib-2.0-compat-1.0.0.tgz package_denied @corp/lib 2.0-compat-1.0.0",
               "/lib/-/lib-1.0.0-beta-1.2.tgz allowed lib 1.0.0-beta-1.2",
               "/lib/1.0.0-beta-1.2 allowed lib 1.0.0-beta-1.2");
    CHECK_ROWS(RULE("'npm'", "deny = ['tool-V2.0', '@corp/lib-2.0-compat', 'utf'];"),
               "/tool-V2.0-1.0.0-beta-1.2.tgz package_denied tool V2.0-1.0.0-beta-1.2",
               "/@corp/x/lib-2.0-compat-1.0.0.tgz package_denied @corp/lib 2.0-compat-1.0.0",
               "/lib-2.0-compat-1.0.0.tgz package_denied lib 2.0-compat-1.0.0",
               "/tool-2.0.0.tgz allowed tool 2.0.0", "/utf-8-1.0.0.tgz allowed utf-8 1.0.0");
    CHECK_ROWS(RULE("'cargo'", "only = 'lib';"),
               "/c/lib-1.0.0-beta-1.2.crate allowed lib 1.0.0-beta-1.2");
    CHECK_ROWS(RULE("'npm'", "deny = ['task', '@corp/lib'];"),
               "/task/2.0.0/files/index.js package_denied task 2.0.0",
               "/npm/@corp/lib/2.0.0/files/src/a.js package_denied @corp/lib 2.0.0",
               "/task@2.0.0/index.js package_denied task 2.0.0",
               "/@types/task/2.0.0 allowed @types/task 2.0.0");
    CHECK_ROWS(RULE("'cargo'", "deny = 'task';"),
               "/crates/task/2.0.0/download/ok/1.0.0/download package_denied task 2.0.0");
}

TEST(a_dropped_first_segment_cannot_change_the_package)
{
    CHECK_ROWS(RULE("'npm'", "only = ['lib', '@corp/lib'];"),
               "//lib/latest path_ambiguous lib latest", "//lib/1.0.0 path_ambiguous lib 1.0.0",
               "//lib path_ambiguous lib", "//n/lib allowed lib",
               "//n/lib-1.0.0.tgz allowed lib 1.0.0", "//lib/-/lib-1.0.0.tgz allowed lib 1.0.0");
    CHECK_ROWS(RULE("'npm'", "only = '@corp/*';"), "//n%2F@corp/lib path_ambiguous",
               "//n/@corp%2flib allowed @corp/lib", "/n%2F@corp/lib allowed @corp/lib",
               "/%2F@corp/lib/-/lib-1.0.0.tgz path_ambiguous");
    CHECK_ROWS(RULE("'go'", "deny = 'a.test/task'; index = 'https://m.test/go.proxy/';"),
               "//go.proxy/go.proxy/a.test/task/@v/list path_ambiguous go.proxy/a.test/task",
               "//go.proxy/a.test/lib/@v/list path_ambiguous a.test/lib");
    CHECK_ROWS(RULE("['go', 'npm']", "only = ['lib', 'a.test/lib'];"),
               "//sumdb/task/latest path_ambiguous", "//go/a.test/lib/@v/list allowed a.test/lib");
    CHECK_ROWS(RULE("['pip', 'npm']", "only = 'task-lib';"),
               "//simple/task.lib path_ambiguous task-lib",
               "//pypi/simple/task-lib/ allowed task-lib", "//npm/task-lib allowed task-lib");
    CHECK_ROWS(RULE("['pip', 'npm']", "deny = 'task';"), "//pypi/simple/lib/ allowed lib",
               "//pypi/simple/task/ package_denied task");
    CHECK_ROWS(
        RULE("'npm'", "deny = 'task'; index = ['https://m.test/', 'https://m.test/a/task/'];"),
        "//a/task/latest path_ambiguous latest");
    CHECK_ROWS(RULE("'pip'", "only = 'lib';"), "//simple/lib/ path_ambiguous lib",
               "//lib-1.0.tar.gz path_ambiguous lib 1.0", "//p/lib-1.0.tar.gz allowed lib 1.0");
    CHECK_ROWS(RULE("'cargo'", "only = 'lib';"), "//lib/1.0.0/download path_ambiguous lib 1.0.0",
               "//index/3/l/lib allowed lib");
    CHECK_ROWS(RULE("['pip', 'go']", "deny = 'task';"), "//latest path_ambiguous",
               "//simple/admin/ path_ambiguous admin",
               "//a.test/lib/@v/list path_ambiguous a.test/lib",
               "//a.test/b.test/lib/@v/list path_ambiguous a.test/b.test/lib");
    CHECK_ROWS(RULE("'npm'", "deny = 'task';"), "//@corp/lib path_ambiguous @corp/lib",
               "//@corp/lib/-/lib-1.0.0.tgz path_ambiguous @corp/lib 1.0.0",
               "//@corp/lib/-/@corp/lib-1.0.0.tgz path_ambiguous @corp/lib 1.0.0");
}

// nginx decodes a path for the server behind it when it is told to pass on $uri.
static void a_path_cannot_end_at_an_escaped_mark(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("'pip'", "deny = 'task';"),
               "/p/task-2.0.tar.gz%3F/ok-1.0.tar.gz package_denied task 2.0",
               "/p/task-2.0.tar.gz%23/ok-1.0.tar.gz package_denied task 2.0",
               "/p/task-2.0.tar.gz%20/ok-1.0.tar.gz package_denied task 2.0",
               "/p/ok-2.0.tar.gz::$DATA/ok-1.0.tar.gz package_url_unknown",
               "/simple/task%3F/simple/ok/ package_denied task",
               "/blobs/1%3F/ok-1.0.tar.gz package_url_unknown",
               "/My%20Project/simple/ok/ allowed ok");
}

static void a_query_may_only_be_a_signature(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("'pip'", "only = 'ok';"),
               "/ok-1.0.zip?X-Amz-Expires=9&X-Amz-Signature=a%2Fb allowed ok 1.0",
               "/ok-1.0.zip?sv=1&sp=r&sig=a& allowed ok 1.0",
               "/ok-1.0.zip?file=task-2.0.zip package_url_unknown ok 1.0",
               "/ok-1.0.zip?sig=a;file=b package_url_unknown ok 1.0",
               "/ok-1.0.zip?file[token=b package_url_unknown ok 1.0",
               "/task-1.0.zip?a package_denied task 1.0");
}

static void a_document_that_changes_has_no_date(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("['pip', 'npm']", "before = '2025-06-01';"),
               "/ok/latest package_undated ok latest", "/pypi/ok/1.0/json package_undated ok 1.0",
               "/ok/1.0.0 allowed ok 1.0.0");
}

static void cargos_git_index_is_closed(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("'cargo'", "before = '2025-06-01';"),
               "/index.git/info/refs?service=git-upload-pack package_url_unknown",
               "/index.git/info/refs package_url_unknown", "/index.git/HEAD package_url_unknown",
               "/index.git/objects/pack/pack-" DIGEST ".pack package_url_unknown",
               "/index.git/objects/01/" DIGEST " package_url_unknown");
    assert_reason(ask("POST", "m.test", "/index.git/git-upload-pack"), METHOD_NOT_ALLOWED);
}

static void npm_has_scopes_and_tags(void **state)
{
    (void)state;
    CHECK_ROWS(
        RULE("'npm'", "deny = ['task', '@corp/lib'];"), "/task package_denied task",
        "/repo/npm/TASK/ package_denied TASK", "/task/2.0.0 package_denied task 2.0.0",
        "/task/latest package_denied task latest", "/task/next package_denied task",
        "/@corp%2Flib package_denied @corp/lib", "/%40corp/lib/next package_denied @corp/lib",
        "/task/-/task-2.0.0-rc.1.tgz package_denied task 2.0.0-rc.1",
        "/ok/-/task-2.0.0.tgz package_denied task 2.0.0",
        "/task/-/ok-2.0.0.tgz package_denied task",
        "/@corp/lib/-/@corp/lib-2.0.0.tgz package_denied @corp/lib 2.0.0",
        "/download/@corp/lib/2.0.0/abc package_denied @corp/lib 2.0.0",
        "/download/@other/lib/2.0.0/abc allowed @other/lib 2.0.0",
        "/files/lib-2.0.0.tgz package_denied lib 2.0.0",
        "/-/package/task/dist-tags package_denied task", "/@types%2ftask allowed @types/task",
        "/lib/-/lib-1.0.0.tgz allowed lib 1.0.0",
        "/@other/lib/-/lib-1.0.0.tgz allowed @other/lib 1.0.0", "/task_ allowed task_",
        "/tar.gz allowed tar.gz", "/-/v1/search?text=task package_url_unknown",
        "/ok?write=true package_url_unknown", "/p/ok-1.0-py3-none-any.whl package_url_unknown");
    CHECK_ROWS(RULE("'npm'", "only = ['JSONStream', '@corp/*']; deny = ['npm', '@corp/task'];"
                             "index = 'https://m.test/npm/';"),
               "/npm/JSONStream allowed JSONStream", "/npm/jsonstream package_denied jsonstream",
               "/npm/@corp%2fa allowed @corp/a", "/npm/@corp%2ftask package_denied @corp/task",
               "/npm/other/JSONStream package_url_unknown");
    CHECK_ROWS(RULE("'npm'", "index = 'https://m.test/groups/5/-/packages/npm';"),
               "/groups/5/-/packages/npm/@a%2fb allowed @a/b",
               "/groups/5/-/packages/npm/-/ping package_url_unknown");
}

static void cargo_has_folders_by_length(void **state)
{
    (void)state;
    CHECK_ROWS(RULE("'cargo'", "deny = ['task_lib', 'x', 'xyz'];"), "/index/config.json allowed",
               "/ta/sk/task-lib package_denied task-lib",
               "/index/TA/sk/Task_Lib package_denied task-lib", "/1/x package_denied x",
               "/3/x/xyz package_denied xyz", "/zz/zz/task-lib package_denied task-lib",
               "/api/v1/crates/task_lib/2.0.0/download package_denied task-lib 2.0.0",
               "/crates/task-lib/task-lib-2.0.0%2Bb.crate package_denied task-lib 2.0.0+b",
               "/c/task-lib/2.0.0.crate package_denied task-lib 2.0.0", "/3/x/xor allowed xor",
               "/2/ab allowed ab", "/crates/sha-1/sha-1-0.9.8.crate allowed sha-1 0.9.8",
               "/api/v1/crates?q=task package_url_unknown");
    assert_string_equal(package_at("/c/task-lib/2.0.0/" DIGEST).version, "2.0.0");
    assert_reason(ask("GET", "m.test", "/c/task-lib/2.0.0/" DIGEST), PACKAGE_DENIED);
}

static void go_has_escapes_and_nested_modules(void **state)
{
    (void)state;
    CHECK_ROWS(
        RULE("'go'", "deny = 'a.test/Corp/task';"),
        "/a.test/!corp/task/@v/list package_denied a.test/Corp/task",
        "/go/a.test/corp/%21task/@latest package_denied a.test/corp/Task",
        "/a.test/corp/task/v2/@v/v2.0.0-!r!c.zip package_denied a.test/corp/task/v2 v2.0.0-RC",
        "/a.test/corp/task.git/@v/main.info package_denied a.test/corp/task.git main",
        "/proxy.test/a.test/corp/task/@v/list package_denied a.test/corp/task",
        "/sumdb/s.test/lookup/a.test/corp/task@v1.0.0 package_denied a.test/corp/task v1.0.0",
        "/a.test/corp/tasks/@v/v1.0.0.mod allowed a.test/corp/tasks v1.0.0",
        "/sumdb/s.test/supported allowed", "/tile/8/0/x001/234.p/5 allowed",
        "/a.test/corp/task/@v/v1.0.0.zip/sumdb/x/latest package_denied a.test/corp/task",
        "/a.test/corp/task/@V/v1.0.0.zip/sumdb/x/latest package_denied a.test/corp/task",
        "/lookup/a.test/corp/task@v1.0.0/sumdb/x/latest package_denied a.test/corp/task",
        "/@team/go/sumdb/s.test/supported allowed", "/tile/1.0.0 package_url_unknown",
        "/blobs/abc.zip package_url_unknown");
    CHECK_ROWS(RULE("'go'", "only = 'a.test/corp/lib';"),
               "/a.test/corp/lib/sub/@v/list allowed a.test/corp/lib/sub",
               "/a.test/corp/@v/list routine_request a.test/corp",
               "/b.test/a.test/corp/lib/@v/list package_denied b.test/a.test/corp/lib");
    CHECK_ROWS(RULE("'go'", "only = 'a.test/*/lib';"),
               "/a.test/corp/@v/list routine_request a.test/corp",
               "/a.test/corp/task/@v/list package_denied a.test/corp/task");
}

static void one_rule_may_have_several_ecosystems(void **state)
{
    (void)state;
    CHECK_ROWS(
        RULE("['pip', 'npm', 'cargo', 'go']", "deny = ['task_lib', '@a/lib', 'a.test/task'];"),
        "/simple/task.lib/ package_denied task-lib", "/npm/task_lib package_denied task_lib",
        "/npm/@a/lib/1.0.0 package_denied @a/lib 1.0.0",
        "/npm/@a/b.c/-/b.c-1.0.0.tgz allowed @a/b.c 1.0.0",
        "/ta/sk/task-lib package_denied task-lib",
        "/a.test/task/@v/list package_denied a.test/task");
    CHECK_ROWS(RULE("['pip', 'npm', 'cargo']",
                    "only = ['A.b', 'c']; index = { pip = 'https://m.test/p';"
                    "npm = 'https://m.test/n'; cargo = 'https://m.test/c'; };"),
               "/p/A.b/ allowed a-b", "/n/A.b allowed A.b", "/n/a-b package_denied a-b",
               "/c/config.json allowed", "/c/1/c allowed c");
    assert_int_equal(package_at("/n/c/1.0.0").ecosystem, ECOSYSTEM_NPM);
    CHECK_ROWS(RULE("['pip', 'go']", "only = ['a.test/lib', 'ok'];"),
               "/a.test/lib/@v/v0.0.0-2022-c0b.zip allowed a.test/lib v0.0.0-2022-c0b",
               "/a.test/lib/@v/v1.2.4-0.2022-c0b.zip allowed a.test/lib v1.2.4-0.2022-c0b",
               "/a.test/x/@v/v1.2.4-0.2022-c0b.zip package_denied a.test/x v1.2.4-0.2022-c0b",
               "/a.test/lib/@v/task-1.0.zip package_denied task 1.0");
}

static void no_wider_rule_undoes_it(void **state)
{
    (void)state;
    use_policy("allow = ({ hosts = '**'; }, { hosts = 'm.test'; paths = '/pypi/**';"
               "  profile = 'pip'; packages = { deny = 'task'; }; });");
    assert_int_equal(ask("GET", "m.test", "/pypi/simple/task/").verdict, VERDICT_DECOY);
    assert_int_equal(ask("GET", "m.test", "/pypi/search").verdict, VERDICT_REJECT);
    assert_reason(ask("POST", "m.test", "/pypi/simple/task/"), METHOD_NOT_ALLOWED);
    assert_reason(ask("GET", "m.test", "/x/../pypi/simple/task/"), PATH_AMBIGUOUS);
    assert_reason(ask("GET", "m.test", "/debian/Release"), ALLOWED);
}

static void what_would_not_be_enforced_is_refused(void **state)
{
    static const char *const rows[][2] = {
        {RULE("'go'", "before = '2025-06-01';"), "its author sets"},
        {RULE("['cargo', 'git-fetch']", ""), "under the profile \"git-fetch\""},
        {"allow = { hosts = 'm.test'; packages = {}; };", "needs a 'profile'"},
        {RULE("'pip'", "deny = 'task==2.0';"), "with no version"},
        {RULE("'npm'", "deny = 'task@2';"), "with no version"},
        {RULE("'npm'", "deny = '@corp';"), "not the name"},
        {RULE("'go'", "deny = 'task';"), "not the name"},
        {RULE("'pip'", "only = [];"), "is empty"},
        {RULE("'pip'", "befor = '2025-06-01';"), "before"},
        {RULE("'pip'", "before = '2025-02-30';"), "takes a day"},
        {RULE("'pip'", "before = '06/01/2025';"), "takes a day"},
        {RULE("'pip'", "before = '2025-06-01 noon';"), "takes a day"},
        {RULE("'pip'", "index = 'https://other.test/simple/';"), "does not allow the host"},
        {RULE("'pip'", "index = 'https://m.test:8443/simple/';"), "does not allow the host"},
        {RULE("'pip'", "index = 'https://a:b@m.test/simple/';"), "no password"},
        {RULE("'pip'", "index = 'https://m.test/a/../b';"), "plain folder"},
        {RULE("['pip', 'npm']", "index = 'https://m.test/a';"), "say whose each 'index' is"},
        {RULE("'pip'", "index = { npm = 'https://m.test/a'; };"), "npm"},
        {"allow = ({ hosts = 'm.test'; profile = 'git-fetch'; },"
         "         { hosts = 'm.test'; profile = 'cargo'; packages = {}; });",
         "disagree on 'packages'"},
        {"allow = ({ hosts = 'm.test'; profile = 'npm'; },"
         "         { hosts = 'm.test'; profile = 'pip'; packages = {}; });",
         "disagree on 'packages'"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (!strstr(refusal_of(rows[i][0]), rows[i][1]))
            assert_string_equal(refusal_of(rows[i][0]), rows[i][1]);
    use_policy("allow = ({ hosts = 'm.test'; profile = 'pip'; packages = { deny = 'A_b'; }; },"
               "         { hosts = 'm.test'; profile = 'pip'; packages = { deny = 'a-b'; }; });");
    assert_int_equal(package_typed_date("2025-06-01T02:00:00+02:00"),
                     package_typed_date("2025-06-01"));
}

static bool is_refused_with(const char *key, const char *item, size_t count)
{
    char *head =
        must_format("allow = { hosts = 'm.test'; profile = 'pip'; packages = { %s = [", key);
    char *text = repeated(head, item, count, "]; }; };");
    bool refused = strstr(refusal_of(text), "has more than");

    free(text);
    free(head);
    return refused;
}

static bool is_unknown(const char *before, const char *item, size_t count, const char *after)
{
    char *target = repeated(before, item, count, after);
    enum reason reason = ask("GET", "m.test", target).reason;

    free(target);
    return reason == REASON_PACKAGE_URL_UNKNOWN;
}

static void limits_hold(void **state)
{
    (void)state;
    WITNESS_ENFORCED(PACKAGE_NAMES, LIMIT_PACKAGE_NAMES + 1,
                     is_refused_with("deny", "'a',", LIMIT_PACKAGE_NAMES + 1));
    WITNESS_ENFORCED(PACKAGE_INDEXES, LIMIT_PACKAGE_INDEXES + 1,
                     is_refused_with("index", "'https://m.test',", LIMIT_PACKAGE_INDEXES + 1));
    use_policy(RULE("'npm'", ""));
    assert_true(is_unknown("/@s/", "a", LIMIT_PACKAGE_NAME_BYTES, ""));
    use_policy(RULE("'pip'", ""));
    for (size_t more = 0; more < 2; more++) {
        size_t bytes = LIMIT_PACKAGE_NAME_BYTES + more, count = LIMIT_PACKAGE_URL_SEGMENTS + more;

        WITNESS_ENFORCED(PACKAGE_NAME_BYTES, bytes, is_unknown("/simple/", "a", bytes, "/"));
        WITNESS_ENFORCED(PACKAGE_URL_SEGMENTS, count, is_unknown("", "/simple", count, "/"));
    }
}

static enum reason screen_batch(const char *body)
{
    struct screener_input input = {.bytes = must_strdup(body), .size = strlen(body)};
    struct screener_output output = {0};

    screen_lfs_batch(&input, &output);
    free(input.bytes);
    return output.answer.reason;
}

static void an_lfs_batch_must_plainly_download(void **state)
{
    static const char *const bodies[] = {
        "{\"operation\": \"upload\"}", "{\"objects\": []}", "[]",
        "{\"operation\": \"download\", \"OPERATION\": \"upload\"}",
        "{\"operation\": \"upload\", \"operation\": \"download\"}"};

    (void)state;
    assert_int_equal(screen_batch("{\"operation\": \"download\", \"objects\": []}"),
                     REASON_ALLOWED);
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        witness_stopped(REASON_LFS_NOT_DOWNLOAD, screen_batch(bodies[i]), 0);
}

static void an_index_is_sought_below_the_files_prefix(void **state)
{
    (void)state;
    use_policy(RULE("'pip'", ""));
    assert_int_equal(package_at("/pypi/packages/ab/cd/ok-1.0.zip").prefix_segments, 1);
    assert_int_equal(package_at("/root/pypi/+f/ab/cd/ok-1.0.zip").prefix_segments, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pip_has_many_spellings),
        cmocka_unit_test(npm_has_scopes_and_tags),
        cmocka_unit_test(cargo_has_folders_by_length),
        cmocka_unit_test(go_has_escapes_and_nested_modules),
        cmocka_unit_test(one_rule_may_have_several_ecosystems),
        cmocka_unit_test(a_file_may_be_named_in_more_ways),
        cmocka_unit_test(a_dropped_first_segment_cannot_change_the_package),
        cmocka_unit_test(a_path_cannot_end_at_an_escaped_mark),
        cmocka_unit_test(a_query_may_only_be_a_signature),
        cmocka_unit_test(a_document_that_changes_has_no_date),
        cmocka_unit_test(cargos_git_index_is_closed),
        cmocka_unit_test(no_wider_rule_undoes_it),
        cmocka_unit_test(what_would_not_be_enforced_is_refused),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(an_lfs_batch_must_plainly_download),
        cmocka_unit_test(an_index_is_sought_below_the_files_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
