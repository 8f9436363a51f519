// SPDX-License-Identifier: BSD-3-Clause
// Finds the other programs relative to this one, and keeps those of different versions apart.
#include "base/os/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/pathname.h"
#include "base/util.h"

#define SELF "/proc/self/exe"
#define VARIABLE "SALLYPORT_PARENT_VERSION"
// The messages between processes may change with any change of source, not only with a release.
#define VERSION SALLYPORT_VERSION "+" SOURCE_DIGEST

enum {
    VARIABLES = 16
};

// The Makefile gives the names.
static const char *const names[] = {"sallyport", PROGRAM_NAMES};
static int opened[COUNT_OF(names)];

char *programs_folder(struct error *error)
{
    static const char *const places[] = {"libexec", "../libexec/sallyport"};
    char self[PATH_MAX] = "";
    char *found = NULL;

    if (readlink(SELF, self, sizeof(self) - 1) < 0) {
        fail_errno(error, "cannot read " SELF);
        return NULL;
    }
    char *folder = path_folder(self);

    for (size_t i = 0; !found && i < COUNT_OF(places); i++) {
        char *path = path_join(folder, places[i]);

        found = realpath(path, NULL);
        free(path);
    }
    if (!found)
        fail(error,
             "cannot find its other programs in %s/%s or %s/%s; install it with `make install`, "
             "and link to it instead of copying it",
             folder, places[0], folder, places[1]);
    free(folder);
    return found;
}

// Beside a copy of `sallyport` in a folder such as /tmp, anybody could have put a program.
static bool is_trusted(int fd, const char *path, struct error *error)
{
    struct stat self, other;

    if (stat(SELF, &self) != 0 || fstat(fd, &other) != 0)
        return fail_errno(error, "cannot examine %s", path);
    return other.st_uid == 0 || other.st_uid == self.st_uid ||
           fail(error, "%s belongs neither to root nor to the owner of sallyport", path);
}

static int open_file(const char *name, struct error *error)
{
    char *folder = programs_folder(error);

    if (!folder)
        return -1;
    char *path = strcmp(name, "sallyport") == 0 ? must_strdup(SELF) : path_join(folder, name);
    int fd = open(path, O_PATH | O_CLOEXEC);
    int kept = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, PROGRAM_FD + 1);

    if (kept < 0 && errno == ENOENT)
        fail(error, "the program %s is missing; install Sallyport again", path);
    else if (kept < 0)
        fail_errno(error, "cannot open %s", path);
    else if (!is_trusted(kept, path, error))
        fd_close(&kept);
    fd_close(&fd);
    free(path);
    free(folder);
    return kept;
}

int program_open(const char *name, struct error *error)
{
    size_t i = 0;

    while (strcmp(names[i], name) != 0)
        INVARIANT(++i < COUNT_OF(names));
    if (opened[i] <= 0)
        opened[i] = open_file(name, error);
    return opened[i];
}

bool programs_open(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(names[i], "replay") != 0 && program_open(names[i], error) < 0)
            return false;
    }
    return true;
}

// A worker may be taken over, so it gets none of the secrets that an environment can hold.
static void choose_environment(char *chosen[VARIABLES])
{
    static const char *const kept[] = {"OPENSSL_",      "SSL_CERT_",      "LD_LIBRARY_PATH=",
                                       "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "LSAN_OPTIONS="};
    size_t count = 0;

    chosen[count++] = (char *)VARIABLE "=" VERSION;
    for (char **variable = environ; *variable && count < VARIABLES - 1; variable++) {
        for (size_t i = 0; i < COUNT_OF(kept); i++) {
            if (strncmp(*variable, kept[i], strlen(kept[i])) == 0)
                chosen[count++] = *variable;
        }
    }
    chosen[count] = NULL;
}

pid_t program_spawn(const char *name, const char *const *arguments, int input, int output,
                    int diagnostics, struct error *error)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    char *environment[VARIABLES];
    int file = program_open(name, error);
    pid_t pid;

    if (file < 0)
        return -1;
    choose_environment(environment);
    posix_spawn_file_actions_init(&files);
    // These come first, since they may have the numbers that the next two take.
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, diagnostics, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, input, CHILD_INPUT_FD);
    posix_spawn_file_actions_adddup2(&files, file, PROGRAM_FD);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (output < 0)
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, PROGRAM_FD + 1);
    posix_spawn_file_actions_addchdir_np(&files, "/");
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int result =
        posix_spawn(&pid, PROGRAM_PATH, &files, &attributes, (char *const *)arguments, environment);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (result == 0)
        return pid;
    errno = result;
    fail_errno(error, "cannot run the program \"%s\"", name);
    return -1;
}

// PROGRAM_FD is not used here, since the user may have passed a file as /dev/fd/4.
void program_exec(const char *name, char **argv, struct error *error)
{
    int fd = program_open(name, error);

    if (fd < 0)
        return;
    setenv(VARIABLE, VERSION, 1);
    fexecve(fd, argv, environ);
    fail_errno(error, "cannot run the program \"%s\"", name);
}

bool program_enter(const char *title)
{
    const char *wanted = getenv(VARIABLE);
    bool same = wanted && strcmp(wanted, VERSION) == 0;
    char self[PATH_MAX] = "";

    prctl(PR_SET_NAME, title);
    if (same || readlink(SELF, self, sizeof(self) - 1) < 0)
        return same;
    if (wanted)
        diagnose("%s is version " VERSION ", but sallyport is %s; install Sallyport again", self,
                 wanted);
    else
        diagnose("%s is started by `sallyport`, not by hand", self);
    return false;
}
