// SPDX-License-Identifier: BSD-3-Clause
// libFuzzer's entry points. One program holds every target; libFuzzer ignores flags with two
// dashes.
//
//     fuzzer --list
//     fuzzer --target=NAME [--seed-into=FOLDER] [libFuzzer's flags, folders or files]
#include <seccomp.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/os/syscall_filter.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct fuzz_target *chosen;
static const char *seed_folder;

static const char *flag(char **arguments, const char *prefix)
{
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0)
            return *arguments + strlen(prefix);
    }
    return NULL;
}

static void write_seed(const void *bytes, size_t size)
{
    static unsigned number;
    char *path = must_format("%s/sample-%u", seed_folder, number++);
    struct error error;

    if (!file_replace(path, bytes, size, 0644, &error)) {
        diagnose("%s", error.text);
        exit(2);
    }
    free(path);
}

static void on_forbidden_call(int number, siginfo_t *facts, void *context)
{
    char name[SYSCALL_NAME_SIZE];

    (void)number, (void)context;
    broken(__FILE__, __LINE__, syscall_name(facts->si_syscall, name));
}

// Stand-ins keep every target from these. If the gateway ever gets past one, the kernel stops the
// call, and the input is a finding.
static void forbid_effects_on_the_host(void)
{
    static const char *const calls[] = {
        "kill",    "pidfd_open", "pidfd_getfd", "process_vm_readv", "process_vm_writev",
        "setns",   "unshare",    "mount",       "umount2",          "open_tree",
        "chroot",  "pivot_root", "setuid",      "setresuid",        "setgroups",
        "openat2", "mknodat",    "execveat"};
    struct sigaction action = {.sa_sigaction = on_forbidden_call, .sa_flags = SA_SIGINFO};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    INVARIANT(filter && sigaction(SIGSYS, &action, NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        INVARIANT(
            !seccomp_rule_add(filter, SCMP_ACT_TRAP, seccomp_syscall_resolve_name(calls[i]), 0));
    INVARIANT(!seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(socket), 1,
                                SCMP_A0(SCMP_CMP_NE, AF_UNIX)));
    INVARIANT(seccomp_load(filter) == 0);
    seccomp_release(filter);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    const char *name = flag(*arguments, "--target=");

    (void)count;
    if (flag(*arguments, "--list")) {
        REGISTRY_FOREACH (fuzz_targets, chosen)
            puts(chosen->name);
        exit(0);
    }
    chosen = name ? fuzz_target_named(name) : NULL;
    if (!chosen) {
        diagnose("give --target=NAME, with a name from --list");
        exit(2);
    }
    // The unit tests' rigs check with cmocka, which would otherwise exit without a word.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    forbid_effects_on_the_host();
    if (flag(*arguments, "-dict="))
        mutator_read_words(flag(*arguments, "-dict="));
    seed_folder = flag(*arguments, "--seed-into=");
    if (seed_folder && chosen->seed)
        chosen->seed(chosen->subject, write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->run(chosen->subject, bytes, size);
    return 0;
}
