// SPDX-License-Identifier: BSD-3-Clause
// What loads, what is refused and in which words, and the files that a policy names.
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text.h"
#include "policy/load/assets.h"
#include "policy/load/compile.h"
#include "support/judging.h"

#define ROUTE(keys) "decoys = { routes = ({ hosts = ['a']; " keys " }); };"
#define SERVER(keys) "decoys = { servers = ({ hosts = ['a']; isolation = 'run'; " keys " }); };"
#define RULE(keys) "allow = ({ hosts = ['a.test']; " keys " });"
#define TIE(a, b) "allow = ({ hosts = ['a.test']; " a " },\n{ hosts = ['a.test']; " b " });"
#define SECRET "secret = { header = 'X-Key'; file = 'k'; };"

static const struct {
    const char *text;
    const char *error;
} refusals[] = {
    // What libconfig would misread.
    {"\n" RULE("ports = [4294967739];"), "p.conf:2: 4294967739 is out of range"},
    {RULE("ports = [0x1000001BB];"), "p.conf:1: 4294967739 is out of range"},
    {RULE("ports = [18446744073709552059];"), "is too large"},
    {RULE("ports = [0443];"), "octal"},
    {RULE("ports = [443.0];"), "not a whole number"},
    {"allow = ({ hosts = ['a'\n 'b']; });", "p.conf:2: a comma is missing"},
    {"allow = ({ hosts = ['a' /* */ 'b']; });", "a comma is missing"},
    {"allow = ();\n/* off\ndeny = ({ hosts = ['a']; });", "p.conf:2: this /* comment is never"},
    {"/* off\ndeny = ({ hosts = ['a']; });\n/* note */", "p.conf:1: this /* comment is not closed"},
    {"deny = ({ hosts = ['a\\x00.test']; });", "cannot hold \\x00"},
    {"deny = ({ hosts = ['a\\.test']; });", "unknown escape"},
    {"\n\n@include '/etc/passwd'", "p.conf:3: @include is not allowed"},
    {"# note\rdeny = ({ hosts = ['a']; });", "carriage return"},
    {"\xff\xfe", "UTF-16"},
    {"deny = ();\ndeny = ();", "p.conf:2: duplicate key 'deny'"},
    {"allow = (\n{ hosts = ['a]; });", "p.conf:2: this string is not closed"},
    {"allow = (\n{ hosts = ['a']; }\n{ hosts = ['b']; });", "p.conf:3: expected a comma or ')'"},
    {"\nallow = (\n{ hosts = ['a']; }", "p.conf:2: this '(' is never closed"},
    {"a = ((((((((((((((((((((((", "nest more than"},
    {"on_deny = reject;", "text goes in quotes: \"reject\""},
    // Keys and values.
    {"\nalow = ();", "p.conf:2: unknown key 'alow'; did you mean 'allow'?"},
    {RULE("\n\nmethod = ['GET'];"), "p.conf:3: unknown key 'method'; did you mean 'methods'?"},
    {RULE("secret = { headr = 'a'; };"), "did you mean 'header'?"},
    {RULE("quiet = true;"), "unknown key 'quiet'"},
    {RULE("profile = 'pipp';"), "did you mean 'pip'?"},
    {"version = 2; future = 1;", "version 1 only"},
    {"on_deny = 'allow';", "unknown 'on_deny' value 'allow'"},
    {"allow = ['a.test'];", "takes a list of rules"},
    {"allow = ({ ports = [1]; });", "needs 'hosts' or 'addresses'"},
    {RULE("methods = [];"), "'methods' is empty"},
    {RULE("private = 'true';"), "takes true or false"},
    {RULE("ports = ['9-1'];"), "not a range of ports"},
    {RULE("paths = ['public'];"), "starts with '/'"},
    {RULE("paths = ['/a?b=1'];"), "query"},
    {RULE("paths = ['/a/../b'];"), "dot segments"},
    {RULE("pins = ['abc'];"), "a key hash is"},
    {RULE("budget = { bytes_out = '1X'; };"), "takes a size"},
    {RULE("budget = { bytes_out = '99999999999T'; };"), "takes a size"},
    {"allow = ({ hosts = [\n'a.test',\n'https://u:p@b.test:8443/x'\n]; });",
     "is a URL, not a host name; write hosts = [\"b.test\"]; ports = [8443];"},
    {"allow = ({ hosts = [\n'a.test',\n'b..test'\n\n]; });", "p.conf:3:"},
    {"allow = ({ hosts = ['10.0.0.1']; });", "write addresses = [\"10.0.0.1\"]"},
    {"allow = ({ hosts = ['a*.test']; });", "not a host pattern"},
    {"allow = ({ hosts = ['*.']; });", "not a host pattern"},
    {"allow = ({ hosts = ['']; });", "not a well-formed host name"},
    {"allow = ({ addresses = ['10.0.0.1/8']; });", "did you mean \"10.0.0.0/8\"?"},
    {TIE("name = 'x';", "name = 'x';"), "p.conf:2: the rule on line 1 is also named"},
    // Parts that would not be enforced.
    {RULE("mode = 'sni'; paths = ['/a'];"), "'paths' would not be enforced"},
    {RULE("mode = 'raw'; " SECRET), "'secret' would not be enforced"},
    {"allow = ({ addresses = ['192.0.2.1']; methods = ['GET']; });", "would not be enforced"},
    {"deny = ({ addresses = ['192.0.2.1']; methods = ['GET']; });", "would not be enforced"},
    {"allow = ({ hosts = ['*.test']; " SECRET " });", "needs exact hosts"},
    {"allow = ({ hosts = ['*.test']; connect_to = '127.0.0.1:1'; });", "needs exact hosts"},
    {RULE("secret = { header = 'Host'; file = 'k'; };"), "not a header that can hold"},
    {RULE("connect_to = '169.254.169.254:80';"), "never name a metadata"},
    {RULE("connect_to = '[64:ff9b::a9fe:a9fe]:80';"), "never name a metadata"},
    {RULE("app = 'ssh';"), "'app' needs mode"},
    {RULE("protocol = 'udp';"), "needs mode = \"raw\""},
    {RULE("budget = { names = 5; };"), "the rule has none"},
    {TIE("mode = 'sni';", ""), "p.conf:2: rules \"allow[0]\" (line 1) and \"allow[1]\" both match"},
    {TIE("private = true;", ""), "disagree on 'private'"},
    {TIE("budget = { requests = 1; };", "methods = ['GET'];"), "disagree on 'budget'"},
    {TIE(SECRET "paths = ['/a/**'];", "paths = ['/*/b'];"), "disagree on 'secret'"},
    {TIE(SECRET "methods = ['HEAD'];", "profile = 'pip';"), "disagree on 'secret'"},
    {TIE(SECRET "methods = ['GET'];", "methods = ['HEAD'];"), "disagree on 'secret'"},
    {TIE(SECRET "methods = ['HEAD'];", "methods = ['GET'];"), "disagree on 'secret'"},
    {TIE(SECRET, "secret = { header = 'X-Key'; prefix = 'a '; file = 'k'; };"), "on 'secret'"},
    {"allow = ({ hosts = ['**.test']; mode = 'sni'; });\n"
     "deny = ({ hosts = ['*.a.test']; methods = ['PUT']; });",
     "p.conf:2: the methods or paths of deny rule \"deny[0]\" would not be enforced"},
    {"alarms = ({ on = ['metdata']; });", "did you mean 'metadata'?"},
    {"alarms = ({ do = ['kill']; });", "needs 'on'"},
    {"alarms = ({ on = 'scan'; do = 'webhook'; });", "has no target"},
    {"alarms = ({ on = 'scan'; exec = ['/bin/true']; });", "would never be used"},
    {"alarms = ({ on = 'scan'; do = 'exec'; exec = ['true']; });", "absolute path"},
    {"alarms = ({ on = 'scan'; do = 'webhook'; webhook = 'ftp://a.test'; });", "http://"},
    {"decoys = { honeytokens = ({ name = 'a'; value = 'short'; }); };", "8 to 256"},
    {"decoys = { sites = ({ hosts = ['*.test']; folder = 'a'; }); };", "not one exact host"},
    {"decoys = { sites = ({ hosts = ['a']; folder = 'a'; }, { hosts = ['a']; ports = [81]; folder "
     "= 'b'; }); };",
     "already serves"},
    {ROUTE("body = 'a'; file = 'b';"), "not both"},
    {ROUTE("status = 204; body = 'a';"), "has no body"},
    {ROUTE("status = 101;"), "200"},
    {ROUTE("paths = ['/a?b'];"), "a query is not part"},
    {ROUTE("needs = 'unlisted';"), "names no honeytoken"},
    {ROUTE("needs = { header = 'A'; };"), "its 'value'"},
    {ROUTE("headers = { Location = '/'; };"), "write headers ="},
    {ROUTE("headers = ['Content-Length: 1'];"), "leave it out"},
    {ROUTE("headers = ['A: b\\r\\nC: d'];"), "one line"},
    {"decoys = { servers = ({ hosts = ['a']; ports = [22]; }); };", "needs 'isolation'"},
    {SERVER(""), "needs 'ports'"},
    {SERVER("ports = [80];"), "needs a 'command'"},
    {SERVER("ports = ['80-90']; command = ['a'];"), "single ports"},
    {SERVER("ports = [22]; guest = 'g';"), "'guest' needs"},
    {SERVER("ports = [22]; name = 'A/b';"), "small letters"},
    {SERVER("ports = [22]; logins = ({ user = 'u'; needs = 'none'; });"), "honeytokens"},
    {SERVER("ports = [80]; command = ['a']; logins = ({ user = 'u'; });"), "must have 22"},
    {SERVER("ports = [22]; }, { hosts = ['a']; isolation = 'run'; ports = [80]; command = ['a'];"),
     "two servers are named"},
    {"decoys = { honeypots = ({ hosts = ['a']; to_port = 1; },"
     "{ hosts = ['a']; ports = [22]; to_port = 2; }); };",
     "already serves"},
};

static void faults_are_refused_with_line_and_cause(void **state)
{
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *said = refusal_of(refusals[i].text);

        if (!strstr(said, refusals[i].error) || strncmp(said, "p.conf:", 7) != 0)
            fail_msg("%s\ngave: %s", refusals[i].text, said);
    }
    assert_null(policy_compile("allow = ();\0deny = ();", 22, "p.conf", &error));
    assert_non_null(strstr(error.text, "control byte 0x00"));
}

static void untidy_files_read_as_the_clean_one(void **state)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf" RULE(""),
        "# note\r\nallow = (\r\n{ hosts = ['a.test']; }\r\n);\r\n",
        "allow = ({ hosts = ['a.test',]; ports = [443, /* last */ ], },\n# more\n);",
        RULE("") " # no newline",
        RULE("\xc2\xa0"),
        "allow = ({ hosts = [' A.Test. ']; });",
        "allow : [{ hosts : 'a.test' ports : 443L }] // it's fine",
        "/* paths = ['/a/**']; */ version = 1;" RULE("paths = ['/**', '/x/*/y'];"),
        TIE(SECRET "paths = ['/a/**'];", "paths = ['/b/**', '/*'];"),
        TIE("mode = 'raw'; ports = [22];", ""),
        "allow = ({ hosts = ['a.test']; mode = 'sni'; });"
        "deny = ({ hosts = ['*.a.test']; methods = ['PUT']; });",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        use_policy(texts[i]);
        assert_reason(tcp_to("a.test", 443), ALLOWED);
        assert_reason(tcp_to("b.test", 443), NO_RULE);
    }
    use_policy("allow = ({ hosts = ['*.B\xc3\xbc"
               "cher.test']; });");
    assert_reason(tcp_to("a.xn--bcher-kva.test", 443), ALLOWED);
}

static void alarms_and_privileges_are_listed(void **state)
{
    static const char *const wanted[] = {"private *.b.test",  "connect_to [::1]:8080",
                                         "file /k",           "webhook https://a.test/h",
                                         "program /bin/true", "honeypot 2222"};
    size_t count;

    (void)state;
    use_policy("allow = ({ hosts = ['*.b.test']; private = true; },"
               "{ hosts = ['a.test']; connect_to = '[0::1]:8080'; });"
               "alarms = ({ on = ['denied', 'external']; do = ['quarantine', 'webhook'];"
               "  webhook = { url = 'https://a.test/h'; key_file = '/k'; }; },"
               "{ on = 'scan'; count = 3; window = 9; do = ['quarantine', 'exec'];"
               "  exec = ['/bin/true', '']; });"
               "decoys = { seed = 7; honeypots = ({ hosts = ['a']; to_port = 2222; }); };");

    const struct alarm_rule *alarms = policy_alarms(the_policy, &count);

    assert_int_equal(count, 2);
    assert_int_equal(alarms[1].window, 9);

    const char **arguments = alarm_arguments(&alarms[1]);

    assert_string_equal(arguments[1], "");
    assert_null(arguments[2]);
    free((void *)arguments);
    assert_int_equal(policy_cutting_alarms(the_policy, NULL),
                     1 << ALARM_DENIED | 1 << ALARM_EXTERNAL);
    assert_string_equal(policy_seed(the_policy), "7");

    const struct privilege *privileges = policy_privileges(the_policy, &count);

    assert_int_equal(count, COUNT_OF(wanted));
    for (size_t i = 0; i < count; i++) {
        char line[80];

        snprintf(line, sizeof(line), "%s %s", privilege_kind_name(privileges[i].kind),
                 REL(privileges[i].text));
        assert_string_equal(line, wanted[i]);
    }
}

static void an_image_is_sealed_and_works_at_any_address(void **state)
{
    static const char text[] = "allow = ( { name = \"web\"; hosts = [\"a.test\"]; } );";
    struct error error;
    int fd = policy_compile_to_fd(text, strlen(text), "p.conf", &error);
    struct policy *first = policy_from_fd(fd, &error), *second = policy_from_fd(fd, &error);
    struct destination to = toward(IPPROTO_TCP, "a.test", 443);

    (void)state;
    assert_ptr_not_equal(first, second);
    policy_release(first);
    assert_string_equal(rule_name(judge_flow(second, NULL, &to).rule), "web");
    assert_int_equal(pwrite(fd, "x", 1, 0), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
    assert_ptr_equal(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    policy_release(second);
    close(fd);
}

static void only_an_image_is_mapped(void **state)
{
    char bytes[4096] = "allow = ();";
    struct error error;
    int fd = memfd_of(bytes, sizeof(bytes), &error);

    (void)state;
    assert_null(policy_from_fd(fd, &error));
    assert_non_null(strstr(error.text, "not compiled by this version"));
    assert_null(policy_from_fd(-1, &error));
    close(fd);
}

static void the_digest_is_that_of_the_text(void **state)
{
    struct error error;
    struct policy *policy = policy_from_file(NULL, &error);
    char digest[2 * DIGEST_SIZE + 1];

    (void)state;
    hex_encode(digest, policy_digest(policy), DIGEST_SIZE);
    assert_string_equal(digest, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    policy_release(policy);
}

static int count_opens(void *count, const char *path, int flags, struct error *error)
{
    int fd = open(path, flags);

    ++*(int *)count;
    if (fd < 0)
        fail_errno(error, "cannot open %s", path);
    return fd;
}

static void put(const char *path, const char *text)
{
    struct error error;

    assert_true(file_replace(path, text, strlen(text), 0600, &error));
}

static void assert_unreadable(const char *folder, const char *words)
{
    struct assets assets;
    struct error error;

    assert_false(assets_read(the_policy, folder, NULL, NULL, &assets, &error));
    assert_null(assets.inspector.bytes);
    assert_null(strstr(error.text, "hunter2"));
    if (!strstr(error.text, words))
        fail_msg("%s", error.text);
}

static int erase(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void assets_keep_secrets_from_the_honeynet(void **state)
{
    char folder[] = "/tmp/sallyport-assets-XXXXXX";
    struct assets assets;
    struct error error;
    int opens = 0;

    (void)state;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder) | mkdir("w", 0700) | mkdir("w/d", 0700), 0);
    put("k", "hunter2\r\n");
    put("w/d/i.html", "<h1>");
    use_policy(RULE(
        "name = 'm'; secret = { header = 'A'; prefix = 'Bearer '; file = 'k'; };") "decoys = { "
                                                                                   "cloud = 'gcp'; "
                                                                                   "sites = ({ "
                                                                                   "addresses = "
                                                                                   "['10.0.0.5']; "
                                                                                   "folder = 'w'; "
                                                                                   "});"
                                                                                   "honeytokens = "
                                                                                   "({ name = 't'; "
                                                                                   "value = "
                                                                                   "'planted-value'"
                                                                                   "; }); };");
    assert_true(assets_read(the_policy, folder, count_opens, &opens, &assets, &error));
    assert_int_equal(opens, 4);

    const struct rule_asset *table = (void *)assets.inspector.bytes;
    const char *decoys = assets.decoys_file + sizeof("<h1>");

    assert_string_equal(REL(table[policy_allow_rule(the_policy, 0)->asset_index].secret),
                        "Bearer hunter2");
    assert_null(REL_OR_NULL(table[0].secret));
    assert_null(strstr(decoys, "hunter2"));
    assert_non_null(strstr(decoys, "{\"version\":1,\"cloud\":\"gcp\",\"installs\":false,"));
    assert_non_null(strstr(decoys, "[{\"name\":\"t\",\"value\":\"planted-value\"}]"));
    assert_non_null(strstr(decoys, "\"hosts\":[\"10.0.0.5\"]"));
    assert_non_null(strstr(decoys, "\"files\":{\"/d/i.html\":[0,4]}"));
    assert_string_equal(assets.decoys_file, "<h1>");
    assets_clear(&assets);

    assert_unreadable(NULL, "must be an absolute path");
    assert_int_equal(symlink("../k", "w/link"), 0);
    assert_unreadable(folder, "no links");
    put("k", "hunter2\r\nX-Evil: 1");
    assert_unreadable(folder, "p.conf:1: k: the file has several lines");
    use_policy(RULE("ca = 'k';"));
    assert_unreadable(folder, "expected PEM certificates");
    assert_int_equal(unlink("k") | mkfifo("k", 0600), 0);
    assert_unreadable(folder, "not a regular file");
    assert_int_equal(nftw(folder, erase, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_refused_with_line_and_cause),
        cmocka_unit_test(untidy_files_read_as_the_clean_one),
        cmocka_unit_test(alarms_and_privileges_are_listed),
        cmocka_unit_test(an_image_is_sealed_and_works_at_any_address),
        cmocka_unit_test(only_an_image_is_mapped),
        cmocka_unit_test(the_digest_is_that_of_the_text),
        cmocka_unit_test(assets_keep_secrets_from_the_honeynet),
    };

    return cmocka_run_group_tests(tests, NULL, forget_policy);
}
