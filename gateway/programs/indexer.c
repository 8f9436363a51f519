// SPDX-License-Identifier: BSD-3-Clause
// The program that indexes one WARC file (policy/load/indexer.h). The index goes to its standard
// output, and a line about it to its standard error. Its arguments are the most bytes that the file
// may unpack to and, optionally, the user to become.
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/ipc/worker.h"
#include "base/limit.h"
#include "base/os/file.h"
#include "base/os/program.h"
#include "base/os/syscall_filter.h"
#include "base/text.h"
#include "proto/warc/index.h"

static bool give_up_privilege(const char *user_text, struct error *error)
{
    static const struct confinement confinement = {0};
    struct rlimit output = {LIMIT_ARCHIVE_BYTES, LIMIT_ARCHIVE_BYTES};
    uint64_t user = 0;

    if (setrlimit(RLIMIT_FSIZE, &output) != 0)
        return fail_errno(error, "cannot limit the size of its index");
    if (!worker_load_libraries(error))
        return false;
    if (!user_text)
        return syscall_filter_load(NULL, NULL, error);
    INVARIANT(number_parse(user_text, UINT_MAX, &user));
    return confine_namespaces(-1, false, error) && confine(&confinement, (uid_t)user, error);
}

static bool index_input(size_t most, const char *user, struct error *outcome)
{
    static char buffer[1 << 16];
    size_t size = 0;

    // With a buffer of its own, the stream does not ask the kernel what kind of file it writes.
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    if (!give_up_privilege(user, outcome))
        return false;

    void *bytes = fd_map_sealed(CHILD_INPUT_FD, &size, outcome);

    if (!bytes)
        return size == 0 ? fail(outcome, "it is empty") : fail_errno(outcome, "cannot map it");
    return warc_index_build(cursor_of(bytes, size), most, stdout, outcome);
}

// It skips exit handlers, which cannot work without the privilege that it has dropped.
int main(int argc, char **argv)
{
    struct error outcome = {""};
    uint64_t most;

    close(PROGRAM_FD);

    bool ok = program_enter("sp-indexer") && argc > 1 &&
              number_parse(argv[1], LIMIT_ARCHIVE_BYTES, &most) &&
              index_input(most, argc > 2 ? argv[2] : NULL, &outcome);

    fd_write(STDERR_FILENO, outcome.text, strlen(outcome.text));
    _exit(!ok);
}
