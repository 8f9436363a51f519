// SPDX-License-Identifier: BSD-3-Clause
// Gives the same command lines to the decoy shell and to this machine's bash and coreutils, each
// in an empty folder, and compares their output, their errors and their exit statuses.
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/support/shell_bench.h"
#include "tests/unit/support/unit.h"

struct result {
    struct evbuffer *streams[2];
    int status;
};

static struct result run_bash(const char *folder, const char *command)
{
    const char *arguments[] = {"bash", "-c", command, NULL};
    const char *environment[] = {"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC", NULL};
    struct result result = {{buffer_create(), buffer_create()}, 0};
    int fds[] = {memfd_create("out", 0), memfd_create("err", 0)};
    posix_spawn_file_actions_t actions;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < 2; i++) {
        fcntl(fds[i], F_SETFL, O_APPEND);
        posix_spawn_file_actions_adddup2(&actions, fds[i], i + 1);
    }
    assert_int_equal(
        posix_spawn(&pid, "/bin/bash", &actions, NULL, (char **)arguments, (char **)environment),
        0);
    assert_int_equal(waitpid(pid, &result.status, 0), pid);
    result.status = WEXITSTATUS(result.status);
    for (int i = 0; i < 2; i++) {
        lseek(fds[i], 0, SEEK_SET);
        while (evbuffer_read(result.streams[i], fds[i], 4096) > 0)
            continue;
        close(fds[i]);
    }
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static bool differs(const char *what, struct evbuffer *real, struct evbuffer *decoy, bool is_exact)
{
    int size = (int)evbuffer_get_length(real), other = (int)evbuffer_get_length(decoy);

    if (is_exact
            ? size == other && memcmp(buffer_bytes(real), buffer_bytes(decoy), (size_t)size) == 0
            : !size == !other)
        return false;
    printf("bash's %s:\n%.*s\nthe decoy's:\n%.*s\n", what, size, buffer_bytes(real), other,
           buffer_bytes(decoy));
    return true;
}

static bool agrees(const char *setup, const char *line)
{
    char folder[] = "/tmp/sallyport-shell-XXXXXX";
    char *command = must_format("%s; %s", setup, line + (*line == '~'));
    struct evbuffer *errors = buffer_create();
    struct decoy_bench bench;
    struct result real;
    bool is_wrong;
    int status;

    assert_non_null(mkdtemp(folder));
    real = run_bash(folder, command);
    assert_int_equal(nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
    decoy_bench_open(&bench, "aws");
    shell_bench_run(&bench, (struct shell_run){.command = "rm -r .[a-z]* *"}, NULL);
    status = shell_bench_run(&bench, (struct shell_run){.command = command}, errors);
    is_wrong = differs("output", real.streams[0], bench.said, true);
    is_wrong |= differs("errors", real.streams[1], errors, *line != '~') || status != real.status;
    if (is_wrong)
        printf("^^^ status %d, and the decoy's %d, for: %s\n\n", real.status, status, line);
    decoy_bench_close(&bench);
    buffer_destroy(errors);
    buffer_destroy(real.streams[0]);
    buffer_destroy(real.streams[1]);
    free(command);
    return !is_wrong;
}

static void the_decoy_answers_as_bash_does(void **state)
{
    const char *at = shell_cases;
    char *setup = shell_case_next(&at);
    int count = 0, wrong = 0;

    (void)state;
    umask(022);
    for (char *line; (line = shell_case_next(&at)); free(line), count++)
        wrong += !agrees(setup, line);
    free(setup);
    assert_int_equal(wrong, 0);
    assert_true(count > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_decoy_answers_as_bash_does)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
