// SPDX-License-Identifier: BSD-3-Clause
// Builds a seccomp filter from lists of names, and says which call it has refused.
#include "base/os/syscall_filter.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/vfio.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text.h"

// What the frame, the allocator, libevent and OpenSSL need. glibc probes a few files by itself and
// copes with a refusal.
static const char *const frame_syscalls[] = {
    "read",
    "write",
    "close",
    "recvmsg",
    "sendmsg",
    "pread64",
    "mmap",
    "munmap",
    "mremap",
    "madvise",
    "brk",
    "futex",
    "getpid",
    "getrandom",
    "newfstatat",
    "clock_gettime",
    "epoll_ctl",
    "epoll_wait",
    "mprotect",
    "exit_group",
    "-openat",
    "restart_syscall",
    "rt_sigprocmask", // glibc 2.41 blocks signals in getrandom()
    "sysinfo",        // before 2.37, qsort() asks how much memory there is
    // abort() must end as SIGABRT, and not as a fault of these lists.
    "gettid",
    "tgkill:abort",
#ifdef __SANITIZE_ADDRESS__
    // The sanitizers' own needs, most of them to print a report.
    "sigaltstack",
    "sched_yield",
    "rt_sigaction",
    "rt_sigreturn",
    "prlimit64",
    "getrlimit",
    "pipe2",
    "prctl",
    "-readlink",
    "-stat",
    "-ioctl",
#endif
    NULL,
};

// Calls that do the first one's job. Which of them is made depends on the processor and on the C
// library's version; and the clock's calls are made only where the vDSO cannot read the clock.
static const char *const equivalents[][3] = {
    {"access", "faccessat", "faccessat2"},
    {"clock_gettime", "gettimeofday", "time"},
    {"clock_nanosleep", "nanosleep"},
    {"epoll_wait", "epoll_pwait", "epoll_pwait2"},
    {"newfstatat", "fstat"},
    {"openat", "open"},
    {"poll", "ppoll"},
    {"readlink", "readlinkat"},
    {"unlinkat", "unlink"},
};

static int report_channel = -1;

static int allow_sockets(scmp_filter_ctx filter)
{
    static const int families[] = {AF_INET, AF_INET6};
    static const int kinds[][2] = {
        {SOCK_STREAM, 0}, {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, 0}, {SOCK_DGRAM, IPPROTO_UDP}};
    int status = 0;

    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (size_t j = 0; status == 0 && j < COUNT_OF(kinds); j++)
            status = seccomp_rule_add(
                filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, families[i]),
                SCMP_A1(SCMP_CMP_MASKED_EQ, 0xf, kinds[j][0]), SCMP_A2(SCMP_CMP_EQ, kinds[j][1]));
    }
    return status;
}

static int allow_tcp_options(scmp_filter_ctx filter)
{
    static const int options[][2] = {{SOL_SOCKET, SO_LINGER}, {IPPROTO_TCP, TCP_NODELAY}};
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(options); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setsockopt), 2,
                                  SCMP_A1(SCMP_CMP_EQ, options[i][0]),
                                  SCMP_A2(SCMP_CMP_EQ, options[i][1]));
    return status;
}

// A driver acknowledges its device's interrupts, or asks the kernel about its link.
static int allow_driver_ioctls(scmp_filter_ctx filter)
{
    static const unsigned requests[] = {VFIO_DEVICE_SET_IRQS, SIOCGIFFLAGS};
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(requests); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, requests[i]));
    return status;
}

static int allow_batch_policy(scmp_filter_ctx filter)
{
    static const int policies[] = {SCHED_OTHER, SCHED_BATCH};
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(policies); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sched_setscheduler), 2,
                                  SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A1(SCMP_CMP_EQ, policies[i]));
    return status;
}

static int add_call(scmp_filter_ctx filter, const char *name, bool refused)
{
    int number = seccomp_syscall_resolve_name(name);

    if (number == __NR_SCMP_ERROR)
        return -ENOSYS;
    if (number < 0) // this processor has no such call
        return 0;
    if (!refused && (number == SCMP_SYS(mmap) || number == SCMP_SYS(mprotect)))
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 1,
                                SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    int status =
        seccomp_rule_add(filter, refused ? SCMP_ACT_ERRNO(EACCES) : SCMP_ACT_ALLOW, number, 0);

    return status == -EEXIST ? 0 : status;
}

static int add_with_equivalents(scmp_filter_ctx filter, const char *name, bool refused)
{
    int status = add_call(filter, name, refused);

    for (size_t i = 0; i < COUNT_OF(equivalents); i++) {
        const char *const *row = equivalents[i];

        for (size_t j = 1; strcmp(row[0], name) == 0 && j < COUNT_OF(equivalents[i]); j++)
            status = status || !row[j] ? status : add_call(filter, row[j], refused);
    }
    return status;
}

static int add_rule(scmp_filter_ctx filter, const char *name)
{
    if (strcmp(name, "tgkill:abort") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 2,
                                SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()),
                                SCMP_A2(SCMP_CMP_EQ, SIGABRT));
    if (strcmp(name, "ioctl:driver") == 0)
        return allow_driver_ioctls(filter);
    if (strcmp(name, "sched_setscheduler:batch") == 0)
        return allow_batch_policy(filter);
    if (strcmp(name, "prctl:name") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 1,
                                SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME));
    if (strcmp(name, "socket") == 0)
        return allow_sockets(filter);
    if (strcmp(name, "socket:unix") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                                SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    // A datagram pair could be connected afresh, to an abstract socket of the host.
    if (strcmp(name, "socketpair") == 0 || strcmp(name, "socketpair:packets") == 0)
        return seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
            SCMP_A1(SCMP_CMP_MASKED_EQ, 0xf, strchr(name, ':') ? SOCK_SEQPACKET : SOCK_STREAM));
    if (strcmp(name, "setsockopt:tcp") == 0)
        return allow_tcp_options(filter);
    if (strcmp(name, "sendto:fastopen") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 0);
    // Any worker may be passed a socket of the host's network by an inspector that was taken over.
    if (strcmp(name, "sendto") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 1,
                                SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    if (strcmp(name, "sendmsg") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), 1,
                                SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    if (strcmp(name, "clone") == 0) {
        // A filter cannot read the flags of clone3(), and glibc falls back on ENOSYS.
        int status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

        return status ? status
                      : seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                         SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    }
    bool refused = name[0] == '-';

    return add_with_equivalents(filter, name + refused, refused);
}

static bool add_rules(scmp_filter_ctx filter, const char *const *names, struct error *error)
{
    for (; names && *names; names++) {
        int status = add_rule(filter, *names);

        // The first rule for a call stands, so a role's own come first.
        if (status < 0 && status != -EEXIST)
            return fail(error, "cannot filter the system call %s: %s", *names, strerror(-status));
    }
    return true;
}

// The refused call has not been made. It may have come from inside malloc(), so a worker sends only
// its number, and control looks the name up.
static void on_refusal(int signal, siginfo_t *facts, void *context)
{
    char text[64];

    (void)context;
    if (report_channel >= 0) {
        int size = snprintf(text, sizeof(text), "{\"refused_call\":%d}", facts->si_syscall);

        fd_write(report_channel, text, (size_t)size);
    } else {
        diagnose("killed by its filter, for the system call %s",
                 syscall_name(facts->si_syscall, text));
    }
    // SIGSYS is blocked here, so the kernel kills the process for a second refused call.
    syscall(SYS_getppid);
    _exit(128 + signal);
}

bool syscall_filter_load(const char *const *names, const char *const *more, struct error *error)
{
    struct sigaction action = {.sa_sigaction = on_refusal, .sa_flags = SA_SIGINFO};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

    sigfillset(&action.sa_mask);
    INVARIANT(sigaction(SIGSYS, &action, NULL) == 0);
    if (!filter)
        return fail(error, "cannot filter system calls: the kernel needs CONFIG_SECCOMP_FILTER");
    bool loaded = add_rules(filter, names, error) && add_rules(filter, more, error) &&
                  add_rules(filter, frame_syscalls, error);
    if (loaded &&
        (seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
         seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) < 0 || seccomp_load(filter) < 0))
        loaded = fail(error, "cannot filter system calls: the kernel needs CONFIG_SECCOMP_FILTER");
    seccomp_release(filter);
    return loaded;
}

void syscall_filter_report_to(int channel)
{
    report_channel = channel;
}

char *syscall_name(int number, char out[SYSCALL_NAME_SIZE])
{
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

    if (!name || !text_copy(out, SYSCALL_NAME_SIZE, name))
        snprintf(out, SYSCALL_NAME_SIZE, "%d", number);
    free(name);
    return out;
}
