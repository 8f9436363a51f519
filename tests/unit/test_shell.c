// SPDX-License-Identifier: BSD-3-Clause
// What the decoy shell and a host's files do that bash cannot be asked: users, terminals, the log,
// and every limit.
#include <stdlib.h>

#include "honeynet/files/contents.h"
#include "honeynet/files/sftp.h"
#include "honeynet/shell/commands/table.h"
#include "tests/unit/support/shell_bench.h"
#include "tests/unit/support/unit.h"
#include "tests/unit/support/witness.h"

#define RUN(...) shell_bench_run(&bench, (struct shell_run){__VA_ARGS__}, NULL)

static struct decoy_bench bench;

static int open_bench(void **state)
{
    (void)state;
    decoy_bench_open(&bench, "aws");
    return 0;
}

static int close_bench(void **state)
{
    (void)state;
    decoy_bench_close(&bench);
    return 0;
}

static bool holds(struct evbuffer *buffer, const char *text)
{
    return evbuffer_search(buffer, text, strlen(text), NULL).pos >= 0;
}

static void assert_holds(struct evbuffer *buffer, const char *text)
{
    if (!holds(buffer, text))
        fail_msg("no \"%s\" in: %.*s", text, (int)evbuffer_get_length(buffer),
                 buffer_bytes(buffer));
}

static void a_host_answers_as_a_server_would(void **state)
{
    static const struct {
        const char *command, *output;
        int status;
    } cases[] = {
        {"id; sudo id -un", "groups=1001(deploy),4(adm),27(sudo)\nroot\n", 0},
        {"cat /etc/shadow", "cat: /etc/shadow: Permission denied", 1},
        {"sudo cat /etc/shadow | grep -c ^root:", "1\n", 0},
        {"ls /root", "Permission denied", 2},
        {"sudo touch /tmp/roots; rm /tmp/roots", "Operation not permitted", 1},
        {"echo x >>/etc/passwd", "bash: line 1: /etc/passwd: Permission denied", 1},
        {"echo x | sudo tee /etc/motd >/dev/null; stat -c %U:%a /etc/motd", "root:644", 0},
        {"sudo chown deploy:adm /etc/motd; ls -l /etc/motd", "1 deploy adm 2 ", 0},
        {"sudo -u www-data sudo id", "a password is required", 1},
        {"sudo su - deploy -c pwd", "/home/deploy", 0},
        {"cp /bin/echo /tmp/x; /tmp/x copied; sudo rm /bin/rev; rev",
         "copied\nbash: line 1: rev: command not found", 127},
        {"find / -perm -4000 2>/dev/null", "/usr/bin/sudo", 1},
        {"ps aux | grep -c '[s]shd'; ps -o comm= -p 1", "2\nsystemd", 0},
        {"ps -ef | head -n 2", "PPID", 0},
        {"pgrep -l nginx", " nginx\n", 0},
        {"sudo ss -ltnp | grep -c -e :22.*sshd -e :3306", "1\n", 0},
        {"ip a | grep -c \"inet $(hostname -I)/24\"", "1\n", 0},
        {"df -h /", "78G      23G       55G  29% /\n", 0},
        {"free -m", "7807", 0},
        {"df -j", "invalid option -- 'j'", 2},
        {"systemctl is-active nginx; systemctl is-active none", "active\ninactive\n", 3},
        {"echo '* * * * * id' | crontab -; crontab -l", "* * * * * id\n", 0},
        {"curl -sS https://example.test/a", "(7) Failed to connect to example.test port 443", 7},
        {"ssh -p 2222 me@db.test id", "connect to host db.test port 2222: No route to host", 255},
        {"s=$(date +%s); sleep 1m; echo $((($(date +%s) - s) / 60))", "1\n", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int status = RUN(.command = cases[i].command);

        assert_holds(bench.said, cases[i].output);
        assert_int_equal(status, cases[i].status);
    }
}

static void every_program_exists_and_its_script_is_sound(void **state)
{
    char *names = must_strdup(contents_programs), *rest = names;

    (void)state;
    for (const char *name; (name = strsep(&rest, " "));) {
        char *command = must_format("/bin/%s | head", name);

        assert_non_null(command_find(name));
        RUN(.host = "db.test", .command = command);
        if (holds(bench.said, ": line ") || holds(bench.said, "Killed"))
            fail_msg("%s: %.*s", name, (int)evbuffer_get_length(bench.said),
                     buffer_bytes(bench.said));
        free(command);
    }
    free(names);
}

static void each_line_is_recorded_with_its_status(void **state)
{
    (void)state;
    assert_int_equal(
        RUN(.command = "bash", .input = "cat .npmrc\nif true\nthen (exit 3); fi\ncat >f\nsent"), 0);
    assert_holds(bench.log, "a shell command that showed npm_token");
    assert_holds(bench.log, "\"exit_status\":3");
    assert_holds(bench.log, "\"request\":\"if true\\u000athen (exit 3); fi\"");
    assert_holds(bench.log, "\"faked\":\"upload over SSH: cat >f\"");
    assert_holds(bench.log, "\"input\":\"sent\"");

    assert_int_equal(RUN(.command = "cat >unfinished", .input = "part", .stays_open = true), -1);
    assert_holds(bench.log, "\"exit_status\":129");
    assert_holds(bench.log, "\"input\":\"part\"");
    assert_int_equal(RUN(.command = "python3 -", .input = "import os"), 127);
    assert_holds(bench.log, "\"input\":\"import os\"");
    assert_int_equal(RUN(.command = "read -t 5", .stays_open = true), 142);
    RUN(.input = "while :; do :; done\nnever run\n", .steps = 50);
    assert_holds(bench.log, "never run");
}

static void a_terminal_edits_prompts_and_interrupts(void **state)
{
    (void)state;
    assert_int_equal(RUN(.terminal = true,
                         .input = "cd /tmp\rjunk\025echo ac\033[Db\r\033[A\177\177x\r"
                                  "for i in 1\rdo echo n$i; done\rcat\rtyped\r\003echo s$?\r"
                                  "sudo -i\rf() { f; }; f\rpwd\rexit\rls /etc/ssh\rnone\rexit 4\r"),
                     4);
    assert_holds(bench.said, "deploy@app:~$ cd /tmp\r\ndeploy@app:/tmp$ ");
    assert_holds(bench.said, "\r\nabc\r\n");
    assert_holds(bench.said, "\r\nax\r\n");
    assert_holds(bench.said, "> do echo n$i; done\r\nn1\r\n");
    assert_holds(bench.said, "typed\r\ntyped\r\n^C\r\n");
    assert_holds(bench.said, "\r\ns130\r\n");
    assert_holds(bench.said, "Killed\r\nroot@app:~# pwd\r\n/root\r\n");
    assert_holds(bench.said, "ssh_config  sshd_config\r\n");
    assert_holds(bench.said, "-bash: none: command not found\r\n");
}

static bool is_killed(const char *command, const char *cause)
{
    evbuffer_drain(bench.log, SIZE_MAX);
    return RUN(.command = command) == 137 && holds(bench.log, cause);
}

static void a_line_has_a_budget(void **state)
{
    (void)state;
    // Each round of a loop takes a step or more.
    WITNESS_ENFORCED(SHELL_STEPS, 2 * (uint64_t)LIMIT_SHELL_STEPS,
                     is_killed("for ((i = 0; i < 20000000; i++)); do :; done", "steps"));
    WITNESS_ENFORCED(SHELL_DEPTH, 20,
                     is_killed("f() { (($1)) && f $(($1 - 1)); }; f 20", "nested"));
    WITNESS_ENFORCED(SHELL_DEPTH, 300,
                     is_killed("f() { (($1)) && f $(($1 - 1)); }; f 300", "nested"));
    WITNESS_ENFORCED(SHELL_MEMORY_BYTES, 8 << 20,
                     is_killed("head -c 8M /dev/zero | tail -c 1", "memory"));
    WITNESS_ENFORCED(SHELL_MEMORY_BYTES, 17 << 20,
                     is_killed("head -c 17M /dev/zero | tail -c 1", "memory"));
    WITNESS_ENFORCED(SHELL_OUTPUT_BYTES, 65 << 20, is_killed("head -c 65M /dev/zero", "printed"));
    assert_true(is_killed(":() { : | : & }; :", "the command"));
    assert_true(is_killed("while :; do bash; done", "steps"));
    assert_true(is_killed("echo {1..9}{1..9}{1..9}{1..9}{1..9}{1..9}{1..9}{1..9}", "the command"));
    assert_true(is_killed(
        "echo aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab | grep -E '(a*)*\\1$c|(a+)+$'", "steps"));
    assert_true(is_killed("head -c 1M /dev/zero | tr -c a a | grep -E 'b|.*x.*y'", "steps"));
    assert_int_equal(bench.sandbox->buffered, 0);
}

static void a_large_file_keeps_only_its_size(void **state)
{
    (void)state;
    for (int past = 0; past < 2; past++) {
        char *command = must_format("head -c %d /dev/zero >f && stat -c %%s f && head -c 1 f",
                                    LIMIT_FILE_BYTES + past);

        RUN(.command = command);
        assert_holds(bench.said, past ? "16777217\n" : "16777216\n");
        WITNESS_ENFORCED(FILE_BYTES, LIMIT_FILE_BYTES + past,
                         holds(bench.said, "Input/output error"));
        free(command);
    }
}

static void files_are_charged_to_their_sandbox(void **state)
{
    size_t before = (RUN(.command = ":"), bench.sandbox->charged);

    (void)state;
    assert_int_equal(
        RUN(.command = "mkdir d; for i in {1..200}; do head -c 500K /dev/zero >d/$i || exit; done"),
        1);
    assert_holds(bench.said, "No space left on device");
    assert_int_equal(RUN(.command = "rm -r d"), 0);
    assert_int_equal(bench.sandbox->charged, before);
}

static void the_host_used_longest_ago_starts_afresh(void **state)
{
    (void)state;
    for (int hosts = LIMIT_FILE_HOSTS; hosts <= LIMIT_FILE_HOSTS + 1; hosts++) {
        RUN(.command = "touch mine");
        for (int i = 1; i < hosts; i++) {
            char *host = must_format("h%d.test", i);

            assert_int_equal(RUN(.host = host, .command = "test -e mine"), 1);
            free(host);
        }
        WITNESS_ENFORCED(FILE_HOSTS, hosts, RUN(.command = "test -e mine") == 1);
    }
}

static void sftp_has_only_so_many_handles(void **state)
{
    static const char open_root[] = "\0\0\0\x0a\x0b\0\0\0\1\0\0\0\1/";
    struct evbuffer *packets = buffer_create();

    (void)state;
    for (int count = 1; count <= LIMIT_SFTP_HANDLES + 1; count++) {
        evbuffer_add(packets, open_root, sizeof(open_root) - 1);
        decoy_bench_session(&bench, &sftp_decoy, buffer_bytes(packets),
                            evbuffer_get_length(packets), 512);
        WITNESS_ENFORCED(SFTP_HANDLES, count, holds(bench.said, "Failure"));
    }
    buffer_destroy(packets);
}

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, open_bench, close_bench)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_host_answers_as_a_server_would),
        BENCH_TEST(every_program_exists_and_its_script_is_sound),
        BENCH_TEST(each_line_is_recorded_with_its_status),
        BENCH_TEST(a_terminal_edits_prompts_and_interrupts),
        BENCH_TEST(a_line_has_a_budget),
        BENCH_TEST(a_large_file_keeps_only_its_size),
        BENCH_TEST(files_are_charged_to_their_sandbox),
        BENCH_TEST(the_host_used_longest_ago_starts_afresh),
        BENCH_TEST(sftp_has_only_so_many_handles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
