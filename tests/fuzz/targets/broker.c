// SPDX-License-Identifier: BSD-3-Clause
// A system call that the broker of `run` makes for a sandbox. The input is the call, a byte of
// mishaps, the caller's name, four arguments, and the caller's memory from address 0.
//
// The caller is made up. Every call by which the broker would reach a process, change its own
// user, connect or set a mode is a stand-in, which checks what it is asked and does nothing.
#include "runner/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <seccomp.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/fuzz/targets/fake_host.h"

#define CALLERS_FOLDER "/proc/7/"

enum {
    CALLER = 7,
    CALLERS_USER = 1000,
    CALLERS_GROUP = 100,
    CALLERS_SOCKET = 5,
    LISTENER = INT32_MAX, // no real descriptor has this number
    NAME_BYTES = 15,
    KERNEL_MINOR_BITS = 20,
};

enum mishap {
    MISHAP_CALLER_DIED = 1, // and another process has its number
    MISHAP_NO_DESCRIPTOR = 2,
};

static struct caller {
    struct seccomp_notif call;
    unsigned mishaps;
    struct cursor memory;
    struct fuzz_file memory_file, status_file;
    long user, group; // that the broker has taken
    int kernel;       // the far end of the broker's netlink socket, or -1
    size_t answers;
} * caller;

// The first three are in the sandbox's own root. The sockets are in a shared folder: the sandbox
// listens on one, and a service of the host on the other.
static struct {
    char *folder, *file, *link;
    struct fuzz_file own_socket, hosts_socket;
} files;

static void make_files(void)
{
    struct error error;

    files.folder = fuzz_scratch_path("folder");
    files.file = fuzz_scratch_path("file");
    files.link = fuzz_scratch_path("link");
    INVARIANT(mkdir(files.folder, 0700) == 0 && symlink("folder", files.link) == 0 &&
              file_replace(files.file, "", 0, 0600, &error));
    files.own_socket = fuzz_file_of("", 0);
    files.hosts_socket = fuzz_file_of("", 0);
}

// Only a path's last name counts. The caller's descriptor 3 is the folder, and 4 the file.
static const char *resolve(const char *path)
{
    const char *const names[][2] = {
        {"/status", caller->status_file.path},
        {"/mem", caller->memory_file.path},
        {"/folder", files.folder},
        {"/3/", files.folder},
        {"/file", files.file},
        {"/4/", files.file},
        {"/link", files.link},
        {"/own.sock", files.own_socket.path},
        {"/host.sock", files.hosts_socket.path},
    };

    if (strcmp(path, "/") == 0)
        return files.folder;
    INVARIANT(text_after(path, CALLERS_FOLDER));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_ends(path, names[i][0]))
            return names[i][1];
    }
    return "";
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

// The caller

// In every other target, no process exists.
__typeof__(pidfd_open) fake_pidfd_open FUZZ_REPLACES(pidfd_open);
int fake_pidfd_open(pid_t pid, unsigned flags)
{
    (void)flags;
    INVARIANT(!caller || pid == CALLER);
    return caller ? eventfd(0, 0) : refuse(ESRCH);
}

__typeof__(pidfd_getfd) fake_pidfd_getfd FUZZ_REPLACES(pidfd_getfd);
int fake_pidfd_getfd(int process, int fd, unsigned flags)
{
    (void)process, (void)flags;
    INVARIANT(!(caller->mishaps & MISHAP_CALLER_DIED));
    return fd == CALLERS_SOCKET ? eventfd(0, 0) : refuse(EBADF);
}

static const uint8_t *memory_at(uint64_t address, size_t size)
{
    struct cursor memory = caller->memory;

    cursor_skip(&memory, address);
    return cursor_take(&memory, size);
}

// What is written to the caller is dropped.
__typeof__(process_vm_writev) fake_write_memory FUZZ_REPLACES(process_vm_writev);
ssize_t fake_write_memory(pid_t pid, const struct iovec *ours, unsigned long our_count,
                          const struct iovec *theirs, unsigned long their_count,
                          unsigned long flags)
{
    (void)our_count, (void)their_count, (void)flags;
    INVARIANT(pid == CALLER && !(caller->mishaps & MISHAP_CALLER_DIED));
    return memory_at((uintptr_t)theirs->iov_base, theirs->iov_len) ? (ssize_t)ours->iov_len
                                                                   : refuse(EFAULT);
}

__typeof__(process_vm_readv) fake_read_memory FUZZ_REPLACES(process_vm_readv);
ssize_t fake_read_memory(pid_t pid, const struct iovec *ours, unsigned long our_count,
                         const struct iovec *theirs, unsigned long their_count, unsigned long flags)
{
    ssize_t size = fake_write_memory(pid, ours, our_count, theirs, their_count, flags);

    if (size > 0)
        memcpy(ours->iov_base, memory_at((uintptr_t)theirs->iov_base, (size_t)size), (size_t)size);
    return size;
}

// A datagram socket could name a destination with no connect().
static int add_descriptor(const struct seccomp_notif_addfd *request)
{
    int type = 0;

    getsockopt((int)request->srcfd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    INVARIANT(type == SOCK_SEQPACKET);
    return caller->mishaps & MISHAP_NO_DESCRIPTOR ? refuse(EMFILE) : CALLERS_SOCKET;
}

__typeof__(ioctl) fake_ioctl FUZZ_REPLACES(ioctl);
FUZZ_REAL(ioctl);
int fake_ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);

    va_end(arguments);
    if (!caller)
        return real_ioctl(fd, request, argument);
    INVARIANT(fd == LISTENER);
    if (request == SECCOMP_IOCTL_NOTIF_ID_VALID)
        return caller->mishaps & MISHAP_CALLER_DIED ? refuse(ENOENT) : 0;
    if (request == SECCOMP_IOCTL_NOTIF_ADDFD)
        return add_descriptor(argument);

    // The kernel must never be told to go on with the call, whose arguments may have changed.
    const struct seccomp_notif_resp *answer = argument;

    INVARIANT(request == SECCOMP_IOCTL_NOTIF_SEND && answer->flags == 0);
    caller->answers++;
    return 0;
}

// The kernel

// Control opens a policy's files in this way too, which must not get past a fake host.
__typeof__(syscall) fake_syscall FUZZ_REPLACES(syscall);
long fake_syscall(long number, ...)
{
    va_list arguments;

    INVARIANT(caller && (number == SYS_setresuid || number == SYS_setresgid));
    va_start(arguments, number);
    (void)va_arg(arguments, int);
    *(number == SYS_setresuid ? &caller->user : &caller->group) = va_arg(arguments, unsigned);
    va_end(arguments);
    return 0;
}

static void list_listener(int kernel, int node, uint32_t other_device)
{
    struct stat file;

    INVARIANT(fstat(node, &file) == 0);

    uint32_t device = major(file.st_dev) << KERNEL_MINOR_BITS | minor(file.st_dev);
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg socket;
        struct nlattr attribute;
        struct unix_diag_vfs file;
    } message = {.header = {.nlmsg_len = sizeof(message), .nlmsg_type = SOCK_DIAG_BY_FAMILY},
                 .attribute = {sizeof(message.attribute) + sizeof(message.file), UNIX_DIAG_VFS},
                 .file = {(uint32_t)file.st_ino, device + other_device}};

    INVARIANT(fd_write(kernel, &message, sizeof(message)));
}

// One of the sandbox's listeners has the inode of the host's, on another device.
__typeof__(socket) fake_socket FUZZ_REPLACES(socket);
FUZZ_REAL(socket);
int fake_socket(int family, int type, int protocol)
{
    const struct nlmsghdr done = {.nlmsg_len = sizeof(done), .nlmsg_type = NLMSG_DONE};
    int ends[2];

    if (!caller || family == AF_UNIX)
        return real_socket(family, type, protocol);
    INVARIANT(family == AF_NETLINK && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    caller->kernel = ends[1];
    list_listener(ends[1], files.hosts_socket.fd, 1);
    list_listener(ends[1], files.own_socket.fd, 0);
    INVARIANT(fd_write(ends[1], &done, sizeof(done)));
    return ends[0];
}

// A path that the broker acts on can only mean a file that it holds open.
static struct stat pinned_file(const char *path)
{
    const char *digits = text_after(path, "/proc/thread-self/fd/");
    struct stat file;
    uint64_t fd;

    INVARIANT(digits && number_parse(digits, INT32_MAX, &fd) && fstat((int)fd, &file) == 0);
    return file;
}

static void check_identity(void)
{
    INVARIANT(caller->user == CALLERS_USER && caller->group == CALLERS_GROUP);
    INVARIANT(!(caller->mishaps & MISHAP_CALLER_DIED));
}

int fake_connect(int fd, const struct sockaddr *address, socklen_t size) FUZZ_REPLACES(connect);
FUZZ_REAL(connect);
int fake_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    const char *path = (const char *)address + offsetof(struct sockaddr_un, sun_path);
    const __u64 *arguments = caller ? caller->call.data.args : NULL;
    struct stat node, forbidden;

    if (!caller)
        return real_connect(fd, address, size);
    // Only the netlink socket is a real one, and its far end is ready.
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) == 0)
        return 0;
    check_identity();
    if (size > offsetof(struct sockaddr_un, sun_path) && address->sa_family == AF_UNIX && *path) {
        node = pinned_file(path);
        INVARIANT(fstat(files.hosts_socket.fd, &forbidden) == 0);
        INVARIANT(!file_is_same(&node, &forbidden));
    } else {
        INVARIANT(size == (socklen_t)arguments[2]);
        INVARIANT(memcmp(address, memory_at(arguments[1], size), size) == 0);
    }
    return 0;
}

// A file that is set-group-ID in a shared folder would run with the rights of the caller of `run`.
__typeof__(chmod) fake_chmod FUZZ_REPLACES(chmod);
FUZZ_REAL(chmod);
int fake_chmod(const char *path, mode_t mode)
{
    if (!caller)
        return real_chmod(path, mode);
    check_identity();
    INVARIANT(S_ISDIR(pinned_file(path).st_mode));
    return 0;
}

static void run_broker(const void *subject, const uint8_t *bytes, size_t size)
{
    static const struct fake_host host = {.resolve = resolve, .does_threads_work = true};
    static const int calls[] = {SCMP_SYS(connect), SCMP_SYS(socket), SCMP_SYS(socketpair),
                                SCMP_SYS(chmod),   SCMP_SYS(fchmod), SCMP_SYS(fchmodat),
                                CALL_FCHMODAT2};
    struct cursor input = cursor_of(bytes, size);
    struct caller made = {.call.pid = CALLER, .kernel = -1};
    char name[NAME_BYTES + 1] = "";

    (void)subject;
    made.call.data.nr = calls[cursor_u8(&input) % COUNT_OF(calls)];
    made.mishaps = cursor_u8(&input);
    cursor_copy(&input, name, NAME_BYTES);
    for (size_t i = 0; i < 4; i++)
        made.call.data.args[i] = cursor_le(&input, sizeof(uint64_t));
    if (input.failed)
        return;
    if (!files.folder)
        make_files();
    made.memory = input;
    made.memory_file = fuzz_file_of(input.at, input.left);
    made.status_file = fuzz_status_file(name, 0);

    size_t open_fds = fuzz_count_fds();

    caller = &made;
    fake_host_enter(&host);
    broker_serve(LISTENER, &made.call);
    fd_close(&made.kernel);
    INVARIANT(made.answers == 1 && fuzz_count_fds() == open_fds);
    fake_host_leave();
    caller = NULL;
    fd_close(&made.memory_file.fd);
    fd_close(&made.status_file.fd);
}
FUZZ_TARGET(broker, .run = run_broker);
