// SPDX-License-Identifier: BSD-3-Clause
// Stand-ins for the C library's calls that take a path or make a thread. While no fake host is
// entered, they pass each call on.
#include "tests/fuzz/targets/fake_host.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/os/pathname.h"
#include "base/os/unix_socket.h"
#include "certs/issuer.h"

// Control replaces many small files, which is far quicker in memory. Its spools need some room.
#define MEMORY_FOLDER "/dev/shm"
#define MEMORY_NEEDED (1ULL << 30)

static const struct fake_host *host;
static size_t diagnostics;
static char *scratch;

void fake_host_enter(const struct fake_host *entered)
{
    host = entered;
    diagnostics = 0;
}

size_t fake_host_leave(void)
{
    host = NULL;
    return diagnostics;
}

// Paths

static const char *resolve(const char *path)
{
    if (!host)
        return path;
    return host->resolve ? host->resolve(path) : "";
}

__typeof__(open) fake_open FUZZ_REPLACES(open);
FUZZ_REAL(open);
int fake_open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;

    va_end(arguments);
    return real_open(resolve(path), flags, mode);
}

// _FORTIFY_SOURCE turns some calls of open() and realpath() into these two.
int fake_fortified_open(const char *path, int flags) FUZZ_REPLACES(__open_2);
int fake_fortified_open(const char *path, int flags)
{
    return real_open(resolve(path), flags);
}

FUZZ_REAL(realpath);
char *fake_fortified_realpath(const char *path, char *out, size_t) FUZZ_REPLACES(__realpath_chk);
char *fake_fortified_realpath(const char *path, char *out, size_t room)
{
    (void)room;
    return real_realpath(resolve(path), out);
}

__typeof__(realpath) fake_realpath FUZZ_REPLACES(realpath);
char *fake_realpath(const char *path, char *out)
{
    return real_realpath(resolve(path), out);
}

// libFuzzer saves a finding in the mode "wb", which the gateway never uses.
__typeof__(fopen) fake_fopen FUZZ_REPLACES(fopen);
FUZZ_REAL(fopen);
FILE *fake_fopen(const char *path, const char *mode)
{
    return real_fopen(strcmp(mode, "wb") == 0 ? path : resolve(path), mode);
}

__typeof__(stat) fake_stat FUZZ_REPLACES(stat);
FUZZ_REAL(stat);
int fake_stat(const char *path, struct stat *status)
{
    return real_stat(resolve(path), status);
}

__typeof__(access) fake_access FUZZ_REPLACES(access);
FUZZ_REAL(access);
int fake_access(const char *path, int mode)
{
    return real_access(resolve(path), mode);
}

__typeof__(mkdir) fake_mkdir FUZZ_REPLACES(mkdir);
FUZZ_REAL(mkdir);
int fake_mkdir(const char *path, mode_t mode)
{
    return real_mkdir(resolve(path), mode);
}

// No target connects by a name that the gateway gives, whether or not it has entered a fake host.
__typeof__(unix_connect) fake_unix_connect FUZZ_REPLACES(unix_connect);
int fake_unix_connect(const char *path, int flags, struct error *error)
{
    (void)flags;
    if (host && host->connect)
        return host->connect();
    errno = ECONNREFUSED;
    fail_errno(error, "cannot connect to %s", path);
    return -1;
}

// Threads and diagnostics

__typeof__(pthread_create) fake_pthread_create FUZZ_REPLACES(pthread_create);
FUZZ_REAL(pthread_create);
int fake_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                        void *context)
{
    if (!host)
        return real_pthread_create(thread, attributes, work, context);
    if (!host->does_threads_work)
        return EAGAIN;
    work(context);
    return 0;
}

// A line for each input would fill the disk.
__typeof__(diagnose) count_diagnostic FUZZ_REPLACES(diagnose);
FUZZ_REAL(diagnose);
void count_diagnostic(const char *format, ...)
{
    struct error line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.text, sizeof(line.text), format, arguments);
    va_end(arguments);
    diagnostics++;
    if (!host || strstr(format, "invariant broken"))
        real_diagnose("%s", line.text);
}

struct fuzz_file fuzz_status_file(const char *name, size_t groups)
{
    struct fuzz_output status;

    fputs("Name:\t", fuzz_output_begin(&status));
    for (; *name; name++)
        fprintf(status.out, *name == '\n' ? "\\n" : *name == '\\' ? "\\\\" : "%c", *name);
    fputs("\nUmask:\t0022\nState:\tS (sleeping)\nTgid:\t7\nPid:\t7\nPPid:\t3\n"
          "Uid:\t1000\t1000\t1000\t1000\nGid:\t100\t100\t100\t100\nGroups:\t",
          status.out);
    for (size_t i = 0; i < groups; i++)
        fprintf(status.out, "%zu ", 100000 + i);
    fputs("\nNSpid:\t7\t1\nCapPrm:\t0000000000001000\nCapBnd:\t0000000000001000\n", status.out);
    fuzz_output_end(&status);

    struct fuzz_file file = fuzz_file_of(status.text, status.size);

    free(status.text);
    return file;
}

// The scratch folder

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    if (scratch)
        nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

// This is how libFuzzer ends when it is told to stop.
__typeof__(_Exit) clean_up_and_exit FUZZ_REPLACES(_Exit);
void clean_up_and_exit(int status)
{
    if (status == 0)
        remove_scratch();
    _exit(status);
}

char *fuzz_scratch_path(const char *name)
{
    struct statvfs memory;

    if (!scratch) {
        bool has_room = access(MEMORY_FOLDER, W_OK) == 0 && statvfs(MEMORY_FOLDER, &memory) == 0 &&
                        memory.f_bavail * memory.f_bsize >= MEMORY_NEEDED;

        scratch = mkdtemp(path_join(has_room ? MEMORY_FOLDER : "/tmp", "sallyport-fuzz-XXXXXX"));
        INVARIANT(scratch && atexit(remove_scratch) == 0);
    }
    return path_join(scratch, name);
}

const struct fuzz_ca *fuzz_ca(void)
{
    static struct fuzz_ca ca;
    struct error error;

    if (!ca.key) {
        ca = (struct fuzz_ca){fuzz_scratch_path("ca.key"), fuzz_scratch_path("ca.pem")};
        INVARIANT(issuer_make_root(ca.key, ca.certificate, &error));
    }
    return &ca;
}
