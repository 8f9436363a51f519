// SPDX-License-Identifier: BSD-3-Clause
// Builds and installs the sandbox's seccomp filter, Landlock domain and capability set.
#include "runner/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <pcap/pcap.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/library.h"
#include "runner/broker.h"

// Newer than Debian 12's headers.
enum {
    ACCESS_RESOLVE_UNIX = 1 << 16,
    ABI_REFER = 2,
    ABI_RESOLVE_UNIX = 9,
};

// Any domain forbids moving files between folders, unless a rule allows it. Executing is confined
// so that a script that starts with #!/proc/self/exe cannot get hold of our own program's file.
#define ACCESS_WITHIN_ROOT (LANDLOCK_ACCESS_FS_REFER | LANDLOCK_ACCESS_FS_EXECUTE)

#define HAS_BITS(index, bits) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bits, bits)
// The kernel ignores the upper half of an int.
#define INT_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

// These capabilities act only within the sandbox's own namespaces. CAP_SYS_ADMIN is left out, so
// that no mount can be undone.
static const cap_value_t kept_capabilities[] = {
    CAP_CHOWN,   CAP_DAC_OVERRIDE, CAP_FOWNER,    CAP_KILL,       CAP_SETGID,           CAP_SETUID,
    CAP_SETPCAP, CAP_NET_RAW,      CAP_NET_ADMIN, CAP_SYS_CHROOT, CAP_NET_BIND_SERVICE,
};

// These reach past the namespaces, or take arguments that a filter cannot read. Programs take
// ENOSYS for an older kernel, and do without.
static const int absent_calls[] = {
    SCMP_SYS(io_uring_setup),
    SCMP_SYS(io_uring_enter),
    SCMP_SYS(io_uring_register),
    SCMP_SYS(add_key),
    SCMP_SYS(request_key),
    SCMP_SYS(keyctl),
    SCMP_SYS(clone3),
    SCMP_SYS(openat2),
    SCMP_SYS(bpf),
    SCMP_SYS(perf_event_open),
    SCMP_SYS(userfaultfd),
    SCMP_SYS(syslog),
    SCMP_SYS(open_by_handle_at),
    SCMP_SYS(socketcall),
};

// Calls that set a file's mode. A set-user-ID file in a shared folder would be the caller's.
static const struct {
    int call;
    unsigned mode; // which argument
    bool opens;    // then the flags come just before, and say whether the mode is used
} mode_calls[] = {
    {SCMP_SYS(chmod), 1, false},   {SCMP_SYS(fchmod), 1, false}, {SCMP_SYS(fchmodat), 2, false},
    {CALL_FCHMODAT2, 2, false},    {SCMP_SYS(creat), 1, false},  {SCMP_SYS(mknod), 1, false},
    {SCMP_SYS(mknodat), 2, false}, {SCMP_SYS(open), 2, true},    {SCMP_SYS(openat), 3, true},
};

// Each of these returns nonzero if libseccomp refused a rule.

static int guard_mode_bit(scmp_filter_ctx rules, mode_t bit)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(mode_calls); i++) {
        int call = mode_calls[i].call;
        unsigned at = mode_calls[i].mode;

        // Set-group-ID is harmless on a folder, and tools preserve it. A filter cannot tell
        // a folder from a file, so the broker decides.
        if (bit == S_ISGID && broker_sets_mode(call)) {
            failed |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY, call, 1,
                                       SCMP_CMP(at, SCMP_CMP_MASKED_EQ, S_ISUID | bit, bit));
            continue;
        }
        if (!mode_calls[i].opens) {
            failed |= seccomp_rule_add(rules, refuse, call, 1, HAS_BITS(at, bit));
            continue;
        }
        failed |=
            seccomp_rule_add(rules, refuse, call, 2, HAS_BITS(at - 1, O_CREAT), HAS_BITS(at, bit));
        failed |= seccomp_rule_add(rules, refuse, call, 2, HAS_BITS(at - 1, O_TMPFILE),
                                   HAS_BITS(at, bit));
    }
    return failed;
}

// Only families that a network namespace confines are allowed. AF_VSOCK, for one, is not.
static int guard_sockets(scmp_filter_ctx rules, int call, bool brokered)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    int failed = seccomp_rule_add(rules, refuse, call, 1, SCMP_A0(SCMP_CMP_GT, AF_PACKET));

    for (unsigned family = 0; family < AF_PACKET; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6 && family != AF_NETLINK)
            failed |= seccomp_rule_add(rules, refuse, call, 1, SCMP_A0(SCMP_CMP_EQ, family));
    // For this family SOCK_RAW (3) is another name for SOCK_DGRAM (2).
    if (brokered)
        failed |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY, call, 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, 0xe, SOCK_DGRAM));
    return failed;
}

static int guard(scmp_filter_ctx rules, bool brokered)
{
    static const unsigned terminal_requests[] = {TIOCSTI, TIOCLINUX, TIOCSETD};
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int failed = seccomp_attr_set(rules, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));

    for (size_t i = 0; i < COUNT_OF(absent_calls); i++)
        failed |= seccomp_rule_add(rules, SCMP_ACT_ERRNO(ENOSYS), absent_calls[i], 0);
    for (size_t i = 0; i < COUNT_OF(terminal_requests); i++)
        failed |=
            seccomp_rule_add(rules, refuse, SCMP_SYS(ioctl), 1, INT_IS(1, terminal_requests[i]));
    // In a mount namespace of its own, the command could rename what is a mount point in ours.
    failed |= seccomp_rule_add(rules, refuse, SCMP_SYS(unshare), 1, HAS_BITS(0, CLONE_NEWUSER));
    failed |= seccomp_rule_add(rules, refuse, SCMP_SYS(clone), 1, HAS_BITS(0, CLONE_NEWUSER));
    // The command must not be able to starve init, which answers the filter's notifications. The id
    // of any of its threads would serve, so a process may set only its own limits.
    failed |= seccomp_rule_add(rules, refuse, SCMP_SYS(prlimit64), 2, SCMP_A0(SCMP_CMP_NE, 0),
                               SCMP_A2(SCMP_CMP_NE, 0));
    if (brokered)
        failed |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0);
    failed |= guard_mode_bit(rules, S_ISUID);
    failed |= guard_mode_bit(rules, S_ISGID);
    failed |= guard_sockets(rules, SCMP_SYS(socket), brokered);
    return failed | guard_sockets(rules, SCMP_SYS(socketpair), brokered);
}

// Releases the rules.
static bool compile(scmp_filter_ctx rules, struct sock_fprog *out, struct error *error)
{
    int fd = memfd_create("filter", MFD_CLOEXEC);
    size_t size = 0;

    if (fd >= 0 && seccomp_export_bpf(rules, fd) == 0)
        out->filter = (void *)fd_read(fd, BPF_MAXINSNS * sizeof(*out->filter), &size, error);
    out->len = (unsigned short)(size / sizeof(*out->filter));
    seccomp_release(rules);
    fd_close(&fd);
    return out->filter || fail(error, "cannot compile the seccomp filter: it may be too large");
}

static bool kills(uint32_t result)
{
    uint32_t action = result & SECCOMP_RET_ACTION_FULL;

    return action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_KILL_PROCESS;
}

// A process can have one listener, so the two programs become one. Where the profile would let a
// call through it goes on to the guard, and where it would kill it notifies.
static void put_profile_first(struct filter *filter)
{
    size_t first = filter->profile.len;
    size_t total = first + filter->program.len;
    struct sock_filter *code = must_resize(NULL, total, sizeof(*code));

    memcpy(code, filter->profile.filter, first * sizeof(*code));
    memcpy(code + first, filter->program.filter, filter->program.len * sizeof(*code));
    for (size_t i = 0; i < first; i++) {
        uint32_t action = code[i].k & SECCOMP_RET_ACTION_FULL;

        if (code[i].code != (BPF_RET | BPF_K))
            continue;
        if (kills(action))
            code[i].k = SECCOMP_RET_USER_NOTIF;
        else if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
            code[i] =
                (struct sock_filter){.code = BPF_JMP | BPF_JA, .k = (uint32_t)(first - i - 1)};
    }
    free(filter->program.filter);
    filter->program = (struct sock_fprog){(unsigned short)total, code};
}

static void *pcap; // loaded once there is a profile

bool filter_build(struct filter *filter, const char *profile_path, struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ALLOW);

    *filter = (struct filter){.landlock = abi >= ABI_REFER ? ACCESS_WITHIN_ROOT : 0};
    if (abi >= ABI_RESOLVE_UNIX)
        filter->landlock |= ACCESS_RESOLVE_UNIX;
    if (!rules || guard(rules, abi < ABI_RESOLVE_UNIX) != 0) {
        seccomp_release(rules);
        return fail(error, "cannot build the seccomp filter; the kernel must be 5.14 or later");
    }
    if (!compile(rules, &filter->program, error))
        return false;
    if (!profile_path)
        return true;
    // Debian keeps a name of its own for it.
    pcap = library_open("libpcap.so.0.8", error);
    if (!pcap)
        pcap = library_open("libpcap.so.1", error);
    if (!pcap)
        return false;
    rules = profile_load(profile_path, error);
    if (!rules || !compile(rules, &filter->profile, error))
        return false;
    put_profile_first(filter);
    return true;
}

void filter_clear(struct filter *filter)
{
    free(filter->program.filter);
    free(filter->profile.filter);
    *filter = (struct filter){0};
}

static bool keeps(cap_value_t capability)
{
    for (size_t i = 0; i < COUNT_OF(kept_capabilities); i++)
        if (kept_capabilities[i] == capability)
            return true;
    return false;
}

bool filter_keeps_capability(const char *name)
{
    cap_value_t capability;

    return cap_from_name(name, &capability) == 0 && keeps(capability);
}

bool filter_enter_landlock(const struct filter *filter, struct error *error)
{
    if (!filter->landlock)
        return true;
    struct landlock_ruleset_attr handled = {.handled_access_fs = filter->landlock};
    struct landlock_path_beneath_attr root = {ACCESS_WITHIN_ROOT, open("/", O_PATH | O_CLOEXEC)};
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    bool ok = (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &root, 0) == 0 &&
               syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
              fail_errno(error, "cannot enter a Landlock domain");

    fd_close(&ruleset);
    close(root.parent_fd);
    return ok;
}

bool filter_prepare(struct error *error)
{
    // execve() gives root exactly the bounding set.
    for (cap_value_t capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (!keeps(capability) && prctl(PR_CAPBSET_DROP, capability) != 0)
            return fail_errno(error, "cannot drop capability %d", capability);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fail_errno(error, "cannot forbid new privileges");
    return true;
}

int filter_install(const struct filter *filter)
{
    // With the second flag (Linux 5.19), a signal cannot restart a call that the broker is making.
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter->program);

    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                     &filter->program);
    return (int)fd;
}

// The program is classic BPF, so libpcap can run it, given its words in network order.
bool filter_forbids(const struct filter *filter, const struct seccomp_data *call)
{
    struct bpf_program program = {filter->profile.len, (void *)filter->profile.filter};
    struct pcap_pkthdr header = {.caplen = sizeof(*call), .len = sizeof(*call)};
    uint32_t words[sizeof(*call) / sizeof(uint32_t)];

    if (filter->profile.len == 0)
        return false;
    memcpy(words, call, sizeof(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = htobe32(words[i]);
    return kills((uint32_t)LIBRARY_CALL(pcap, pcap_offline_filter)(&program, &header,
                                                                   (const uint8_t *)words));
}
