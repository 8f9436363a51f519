// SPDX-License-Identifier: BSD-3-Clause
// Runs the indexer. Its index is sealed unread, and its message is treated as hostile text.
#include "policy/load/indexer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/program.h"
#include "base/text.h"

static char confined_user[16]; // in digits, or ""

void indexer_confine_as(uid_t user)
{
    snprintf(confined_user, sizeof(confined_user), "%u", user);
}

// Returns its wait status.
static int await(pid_t pid)
{
    struct pollfd exit = {pidfd_open(pid, 0), POLLIN, 0};
    int status = 0;

    while (exit.fd >= 0 && poll(&exit, 1, INDEXER_SECONDS * 1000) < 0 && errno == EINTR)
        continue;
    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    fd_close(&exit.fd);
    return status;
}

static bool read_outcome(int status, int message, struct error *outcome)
{
    char text[sizeof(outcome->text)];
    ssize_t size = pread(message, text, sizeof(text), 0);

    if (WIFSIGNALED(status))
        return fail(outcome,
                    "the indexer was ended by signal %d; it may have lacked memory or time",
                    WTERMSIG(status));
    text_printable(outcome->text, sizeof(outcome->text), text, size < 0 ? 0 : (size_t)size);
    return WEXITSTATUS(status) == 0;
}

int indexer_run(int warc, size_t most_bytes, struct error *outcome)
{
    char most[24];

    snprintf(most, sizeof(most), "%zu", most_bytes);

    const char *const arguments[] = {"sallyport", most, *confined_user ? confined_user : NULL,
                                     NULL};
    int index = memfd_create("archive", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int message = memfd_create("message", MFD_CLOEXEC);
    pid_t pid = -1;

    if (index < 0 || message < 0)
        fail_errno(outcome, "cannot make a file in memory");
    else
        pid = program_spawn("indexer", arguments, warc, index, message, outcome);

    bool ok =
        pid > 0 && read_outcome(await(pid), message, outcome) &&
        (fcntl(index, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 ||
         fail_errno(outcome, "cannot seal its index"));

    fd_close(&message);
    if (!ok)
        fd_close(&index);
    return index;
}
