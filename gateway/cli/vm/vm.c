// SPDX-License-Identifier: BSD-3-Clause
// `sallyport vm`: one microVM, booted behind the gateway and then thrown away.
#include "runner/vm/vm.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/ipc/server_wire.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/session.h"
#include "runner/mounts.h"
#include "runner/vm/guest.h"

#define SERVER_INIT "server"

enum {
    DEFAULT_MEGABYTES = 512,
    MIN_MEGABYTES = 32,
    MAX_MEGABYTES = 1 << 20,
    MAX_CPUS = 255,
    EXIT_CRASHED = 122,
    SIGNAL_STATUS = 128,
};

struct request {
    const char *vmm;
    const char *kernel;
    const char *initrd;
    const char *rootfs;
    const char *accel;
    const char *guest;
    struct strings guest_files;
    struct strings drives;
};

static bool read_number(const char *option, unsigned min, unsigned max, unsigned *out,
                        struct error *error)
{
    uint64_t number;

    if (!number_parse(optarg, max, &number) || number < min)
        return fail(error, "%s takes a number from %u to %u, not \"%s\"", option, min, max, optarg);
    *out = (unsigned)number;
    return true;
}

static bool take_option(int option, struct request *request, struct vm *vm, struct session *session,
                        struct error *error)
{
    const struct {
        int option;
        const char **text;
    } texts[] = {
        {'v', &request->vmm},    {'k', &request->kernel}, {'i', &request->initrd},
        {'r', &request->rootfs}, {'x', &request->accel},  {'a', &vm->append},
        {'p', &vm->program},     {'g', &request->guest},
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i].option == option) {
            *texts[i].text = optarg;
            return true;
        }
    }
    if (option == 'm')
        return read_number("--memory", MIN_MEGABYTES, MAX_MEGABYTES, &vm->megabytes, error);
    if (option == 'c')
        return read_number("--cpus", 1, MAX_CPUS, &vm->cpus, error);
    if (option == 'e')
        return session_variable_option(&vm->task->variables, optarg, error);
    if (option != 'd')
        return session_option(session, option, optarg, error);
    strings_add(&request->drives, "%s", optarg);
    return true;
}

static bool choose_vmm(const struct request *request, struct vm *vm, struct error *error)
{
    const char *accel = request->accel;

    vm->driver = request->vmm ? vmm_driver_find(request->vmm) : NULL;
    if (!vm->driver)
        return fail(error, "--vmm must be firecracker, cloud-hypervisor or qemu");
    if (accel && strcmp(accel, "kvm") != 0 && (strcmp(accel, "tcg") != 0 || !vm->driver->emulates))
        return fail(error, "--accel must be kvm, or with qemu tcg");
    vm->kvm = accel ? strcmp(accel, "kvm") == 0 : vm_kvm_usable();
    return true;
}

static void note_source(struct vm *vm, const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        strings_add(&vm->sources, "%s", real);
    free(real);
}

static bool use_guest(struct request *request, struct error *error)
{
    const struct {
        const char **path;
        const char *name;
    } files[] = {{&request->kernel, GUEST_KERNEL},
                 {&request->initrd, GUEST_INITRD},
                 {&request->rootfs, GUEST_ROOT}};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (*files[i].path)
            return fail(error, "--guest takes the place of --kernel, --initrd and --rootfs");
        strings_add(&request->guest_files, "%s/%s", request->guest, files[i].name);
        *files[i].path = request->guest_files.items[i];
    }
    return guest_check(request->guest, error);
}

static bool take_command(const struct request *request, char **argv, struct vm *vm,
                         struct error *error)
{
    if (!argv[0]) {
        bool has_variables = vm->task->variables.count > 0;

        vm->task = NULL;
        return !has_variables || fail(error, "--env needs a command");
    }
    if (!request->guest)
        return fail(error,
                    "unexpected argument \"%s\": a command needs --guest, and the kernel's "
                    "arguments go in --append",
                    argv[0]);
    vm->task->argv = argv;
    vm->task->interactive = isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    return true;
}

static bool open_files(struct request *request, struct vm *vm, struct error *error)
{
    if (!request->kernel)
        return fail(error, "--guest or --kernel is missing");
    if (request->drives.count + (request->rootfs != NULL) > LIMIT_VM_DRIVES)
        return fail(error, "a guest can have at most %d drives", LIMIT_VM_DRIVES);
    if (!vm_file_open(&vm->kernel, request->kernel, true, error) ||
        (request->initrd && !vm_file_open(&vm->initrd, request->initrd, true, error)))
        return false;
    note_source(vm, request->kernel);
    note_source(vm, request->initrd);
    note_source(vm, request->rootfs);
    vm->has_root = request->rootfs != NULL;
    if (vm->has_root && !vm_file_copy(&vm->drives[vm->drive_count++], request->rootfs, error))
        return false;
    for (size_t i = 0; i < request->drives.count; i++) {
        char *path = request->drives.items[i];
        char *suffix = strrchr(path, ':');
        bool read_only = suffix && strcmp(suffix, ":ro") == 0;

        if (read_only)
            *suffix = '\0';
        note_source(vm, path);
        if (!vm_file_open(&vm->drives[vm->drive_count++], path, read_only, error))
            return false;
    }
    return true;
}

static bool parse(int argc, char **argv, struct vm *vm, struct session *session,
                  struct error *error)
{
    static const struct option options[] = {
        SESSION_OPTIONS,
        {"vmm", required_argument, NULL, 'v'},
        {"vmm-program", required_argument, NULL, 'p'},
        {"kernel", required_argument, NULL, 'k'},
        {"initrd", required_argument, NULL, 'i'},
        {"rootfs", required_argument, NULL, 'r'},
        {"drive", required_argument, NULL, 'd'},
        {"append", required_argument, NULL, 'a'},
        {"memory", required_argument, NULL, 'm'},
        {"cpus", required_argument, NULL, 'c'},
        {"accel", required_argument, NULL, 'x'},
        {"guest", required_argument, NULL, 'g'},
        {"env", required_argument, NULL, 'e'},
        {0},
    };
    // The guest's first program copies the files of the initrd to that folder.
    static char init[] = "/run/.init/" SERVER_INIT, *server_argv[] = {init, NULL};
    struct request request = {0};
    bool ok = true;

    for (int option; ok && (option = command_option(argc, argv, "+", options)) != -1;)
        ok = take_option(option, &request, vm, session, error);
    ok = ok && take_command(&request, session->server ? server_argv : argv + optind, vm, error) &&
         choose_vmm(&request, vm, error) && (!request.guest || use_guest(&request, error)) &&
         open_files(&request, vm, error);
    vm->is_built = request.guest != NULL;
    strings_clear(&request.guest_files);
    strings_clear(&request.drives);
    return ok;
}

// The guest could read the keys from a drive, or write to the log.
static bool check_files(const struct vm *vm, const struct session *session, struct error *error)
{
    struct mounts mounts = {0};
    struct strings parts = {0};
    bool ok = mounts_read(&mounts, error);

    for (size_t i = 0; i < session->state_folders.count; i++)
        mounts_add_parts(&mounts, session->state_folders.items[i], &parts);
    for (size_t i = 0; ok && i < vm->sources.count; i++)
        if (path_within_any(vm->sources.items[i], &parts))
            ok =
                fail(error, "cannot give the guest %s: it is part of the state folder. Move it out",
                     vm->sources.items[i]);
    strings_clear(&parts);
    mounts_clear(&mounts);
    return ok;
}

// This gateway's CA may not be the one that the guest was built with.
static bool extend_initrd(struct vm *vm, const struct session *session, struct error *error)
{
    const struct server_files *server = session->server;
    char *ca = client_ca(session->state, error);
    struct initrd more;

    initrd_begin(&more);
    if (vm->task)
        task_pack(vm->task, &more);
    if (server) {
        initrd_add(&more, SERVER_INIT, server->init, server->init_size);
        initrd_add(&more, SERVER_INIT SERVER_SETUP_ENDING, server->setup, server->setup_size);
    }
    bool ok = ca && initrd_add_trust(&more, ca, error);

    initrd_end(&more);
    ok = ok && vm_file_extend(&vm->initrd, more.bytes, more.size, error);
    free(more.bytes);
    free(ca);
    return ok;
}

// The port is attached before the VMM runs, so the guest is never without its gateway.
static bool start(struct vm *vm, struct session *session, struct error *error)
{
    char *folder = session_temporary_path();
    bool ok = vm_create(vm, folder, error);
    json_t *request = session->request;

    free(folder);
    if (!ok)
        return false;
    json_object_set_new(request, "vmm", json_sprintf("%s:%s", vm->driver->name, vm->api_socket));
    if (vm->driver->uses_tap) {
        json_object_set_new(request, "netns", json_sprintf("/proc/%d/ns/net", vm->pid));
        json_object_set_new(request, "interface", json_string(VM_TAP));
        json_object_set_new(request, "create_tap", json_true());
    } else {
        json_object_set_new(request, "vhost_user", json_string(vm->port_socket));
    }
    return session_attach(session, vm->pid, error) && vm_start(vm, error);
}

// Returns the exit status, or -1 with an error. A crash has its cause there too.
static int supervise(const struct vm *vm, struct session *session, bool *crashed,
                     struct error *error)
{
    struct signalfd_siginfo signal;
    enum session_wake wake;

    while ((wake = session_wait(session, vm->pidfd, &signal)) == SESSION_SIGNAL) {
        int number = (int)signal.ssi_signo;

        if (number == SIGTSTP)
            raise(SIGSTOP);
        else if (number != SIGWINCH && number != SIGCONT)
            return SIGNAL_STATUS + number;
    }
    enum vm_end end = wake == SESSION_OVER ? VM_SHUT_DOWN : vm_how_it_ended(vm, error);

    *crashed = end == VM_CRASHED;
    if (end == VM_SHUT_DOWN)
        return vm->task && wake == SESSION_READABLE ? vm->task->status : 0;
    return *crashed ? EXIT_CRASHED : -1;
}

static int vm_main(int argc, char **argv)
{
    // Static, because the thread that copies the console may outlive this function.
    static struct task task;
    struct vm vm = {.task = &task, .megabytes = DEFAULT_MEGABYTES, .cpus = 1};
    struct session session;
    struct error error;
    bool crashed = false;
    int status = -1;

    session_init(&session, "vm");
    if (parse(argc, argv, &vm, &session, &error) && session_open(&session, &error) &&
        check_files(&vm, &session, &error) &&
        (!vm.is_built || extend_initrd(&vm, &session, &error)) && start(&vm, &session, &error))
        status = supervise(&vm, &session, &crashed, &error);
    if (status < 0)
        session_fail(&session, &error);
    vm_destroy(&vm);
    status = session_close(&session, status);
    strings_clear(&task.variables);
    if (crashed && status == EXIT_CRASHED)
        diagnose("%s", error.text);
    return status;
}

static const struct command vm_command = {
    .name = "vm",
    .summary = "Boot a single-use microVM behind the gateway",
    .usage = "--vmm VMM (--guest G | --kernel K) [OPTIONS] [-- COMMAND]",
    .help = "Options:\n"
            "  --vmm VMM        firecracker, cloud-hypervisor or qemu\n"
            "  --guest G        A folder from `sallyport guest`, in place of the next three\n"
            "  --kernel K       The guest's kernel\n"
            "  --initrd I       Its initial file system\n"
            "  --rootfs R       A raw image. The guest gets a throwaway copy as /dev/vda\n"
            "  --drive F[:ro]   A further raw image, written in place; may be repeated\n"
            "  --env K[=V]      Set a variable of the command, or pass on the caller's\n"
            "  --append TEXT    More for the kernel's command line\n"
            "  --memory MB      512 by default\n"
            "  --cpus N         1 by default\n"
            "  --accel kvm|tcg  For QEMU; by default KVM where it works\n"
            "  --vmm-program P  The VMM, if it is not in PATH\n" SESSION_HELP "\n"
            "It exits as the command did, or without one 0 when the guest shuts down; 122 if\n"
            "the guest crashes, 123 if halted, 124 on timeout and 125 on its own or the VMM's\n"
            "failure.\n"
            "\n"
            "Examples:\n"
            "  sallyport vm --vmm qemu --guest guest --policy p.conf -- make test\n"
            "  sallyport vm --vmm firecracker --kernel vmlinux --rootfs root.ext4 \\\n"
            "      --policy p.conf --timeout 600\n",
    .run = vm_main,
    .usage_status = EXIT_OWN_FAILURE,
};
COMMAND(vm_command);
