// SPDX-License-Identifier: BSD-3-Clause
// Pauses, resumes and kills what runs in a sandbox, with its owner's rights.
#include "control/alarms/pause_kill.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "control/alarms/freezer.h"
#include "control/alarms/process_tree.h"
#include "control/alarms/vmm.h"
#include "control/background.h"
#include "control/log/event_log.h"
#include "control/ports/containers.h"
#include "control/ports/port.h"

// What the freezer calls a sandbox's servers. A sandbox that its VMM has paused is not in there.
#define SERVERS_OF(id) ((id) | UINT64_C(1) << 63)

// The thread reads only what never changes while the sandbox has a reference.
struct process_job {
    struct process_job *next;
    struct sandbox *sandbox;
    struct containers *containers; // if the sandbox is made of those
    struct process_roots roots;
    struct process_roots *servers;
    size_t server_count;
    enum process_action action;
    struct reply reply;
    bool done;
    bool frozen; // by a pause that no signal can undo
    size_t outsiders;
    struct error error;
};

bool pause_kill_open(struct sandbox *sandbox, struct fault *fault)
{
    pid_t pid = sandbox->spec->pid;
    struct process_stat process;

    if (pid == 0)
        return true;
    int pidfd = pidfd_open(pid, 0);
    bool own = process_may_be_signalled(pid, sandbox->owner.uid);

    if (pidfd < 0 || !process_read(pid, &process) || pidfd_send_signal(pidfd, 0, NULL, 0) != 0)
        fail_status(fault, 400, "there is no process %d", pid);
    else if (!own || pid == getpid() || process.parent == getpid())
        fail_status(fault, 403, "process %d is not yours to signal", pid);
    else if (identity_check(&sandbox->identity, IDENTITY_PROCESS, process.started, fault))
        sandbox->pidfd = pidfd;
    if (sandbox->pidfd < 0)
        fd_close(&pidfd);
    return sandbox->pidfd >= 0;
}

uint32_t pause_kill_lacks(const struct sandbox *sandbox)
{
    if (sandbox->pidfd >= 0 || sandbox->kind->open_containers)
        return 0;
    return 1U << ACTION_KILL | (sandbox->spec->vmm ? 0 : 1U << ACTION_PAUSE);
}

bool pause_kill_suits(const struct sandbox *sandbox, uint32_t actions, struct fault *fault)
{
    uint32_t lacking = actions & pause_kill_lacks(sandbox);

    if (lacking & 1U << ACTION_KILL)
        return fail_status(fault, 400, "'kill' has no target: attach the sandbox with --pid");
    return !lacking ||
           fail_status(fault, 400, "'pause' has no target: attach the sandbox with --pid or --vmm");
}

static bool ask_vmm(void *context, struct error *error)
{
    const struct process_job *job = context;

    return vmm_set_paused(job->sandbox->spec->vmm, job->action == PROCESS_PAUSE, error);
}

static bool has_processes(const struct process_job *job)
{
    return job->roots.pidfd >= 0 || job->containers;
}

static bool signal_process_tree(struct process_job *job, int signal)
{
    return has_processes(job) && process_tree_signal(&job->roots, signal, &job->error);
}

static bool call_vmm(struct process_job *job)
{
    return credentials_run(&job->sandbox->owner, ask_vmm, job, &job->error);
}

// The signal comes first because it is quick and always at hand. But any SIGCONT undoes it, as from
// a timer that was set beforehand, so the processes are then frozen too.
static void pause_process_tree(struct process_job *job)
{
    const struct sandbox *sandbox = job->sandbox;
    struct error cause;

    if (!has_processes(job))
        return;
    job->done = signal_process_tree(job, SIGSTOP);
    job->frozen = freezer_freeze(sandbox->id, &job->roots, &cause) && job->done;
    job->outsiders = process_tree_count_outsiders(job->sandbox->spec->pid);
    if (job->done && !job->frozen)
        fail(&job->error, "it could not be frozen, so a SIGCONT can wake it: %s", cause.text);
}

// The sandbox may have left work of its own running in them.
static void pause_servers(struct process_job *job)
{
    struct error cause;

    for (size_t i = 0; i < job->server_count; i++) {
        if (process_tree_signal(&job->servers[i], SIGSTOP, &cause) &&
            freezer_freeze(SERVERS_OF(job->sandbox->id), &job->servers[i], &cause))
            continue;
        if (job->frozen)
            fail(&job->error, "one of its servers could not be frozen: %s", cause.text);
        job->frozen = false;
    }
}

static bool resume_servers(struct process_job *job)
{
    bool resumed = freezer_thaw(SERVERS_OF(job->sandbox->id), &job->error);

    for (size_t i = 0; i < job->server_count; i++)
        resumed &= process_tree_signal(&job->servers[i], SIGCONT, &job->error);
    return resumed;
}

// A VMM that will not pause its guest is stopped itself, so resuming undoes both.
static void perform(void *context)
{
    struct process_job *job = context;
    uint64_t id = job->sandbox->id;

    switch (job->action) {
    case PROCESS_PAUSE:
        job->frozen = job->done = job->sandbox->spec->vmm && call_vmm(job);
        if (!job->done)
            pause_process_tree(job);
        pause_servers(job);
        break;
    case PROCESS_RESUME: {
        bool thawed = freezer_thaw(id, &job->error);

        job->done = signal_process_tree(job, SIGCONT);
        if (job->sandbox->spec->vmm)
            job->done = call_vmm(job);
        job->done &= resume_servers(job) && thawed;
        break;
    }
    case PROCESS_KILL:
        job->done = signal_process_tree(job, SIGKILL);
        break;
    case PROCESS_THAW:
        if (!resume_servers(job))
            diagnose("%s", job->error.text);
        if (!freezer_is_frozen(id))
            break;
        job->done = signal_process_tree(job, SIGSTOP);
        if (!freezer_thaw(id, &job->error))
            diagnose("%s", job->error.text);
        fail(&job->error, "it is being detached, so it is now only stopped: a SIGCONT wakes it");
        break;
    }
}

static bool is_alive(const struct process_job *job)
{
    if (job->containers)
        return containers_were_found(job->containers);
    return job->roots.pidfd >= 0 && poll(&(struct pollfd){job->roots.pidfd, POLLIN, 0}, 1, 0) == 0;
}

static void on_performed(void *context)
{
    static const char *const names[] = {[PROCESS_PAUSE] = "pause",
                                        [PROCESS_RESUME] = "resume",
                                        [PROCESS_KILL] = "kill",
                                        [PROCESS_THAW] = "thaw"};
    struct process_job *job = context;
    struct sandbox *sandbox = job->sandbox;
    struct record record;

    event_log_begin(&record, names[job->action]);
    record_flag(&record, "control.ok", job->done);
    if (job->action == PROCESS_PAUSE)
        record_flag(&record, "control.frozen", job->frozen);
    if (job->outsiders > 0)
        record_number(&record, "control.not_paused", job->outsiders);
    record_text(&record, "sallyport.detail", job->error.text);
    if (job->action != PROCESS_THAW || (job->done && is_alive(job)))
        event_log_append(sandbox, &record);
    if (job->done)
        reply_send(job->reply, 200, sandbox_describe(sandbox));
    else
        reply_fail(job->reply, 500, "'%s' is %s, but the %s failed: %s", sandbox->name,
                   sandbox_is_cut(sandbox) ? "in quarantine" : "released", names[job->action],
                   job->error.text);
    sandbox->process_jobs = job->next;
    if (job->next)
        background_run(perform, on_performed, job->next);
    containers_close(job->containers);
    while (job->server_count > 0)
        fd_close(&job->servers[--job->server_count].pidfd);
    free(job->servers);
    free(job);
    sandbox_unref(sandbox);
}

// Containers count as root's: only root attaches them, or whoever may do anything through Docker.
static void choose_roots(struct process_job *job)
{
    const struct sandbox *sandbox = job->sandbox;

    if (sandbox->kind->open_containers)
        job->containers = sandbox->kind->open_containers(sandbox, &job->error);
    job->roots = job->containers ? (struct process_roots){.pidfd = -1,
                                                          .contains = containers_contain,
                                                          .context = job->containers}
                                 : (struct process_roots){.user = sandbox->owner.uid,
                                                          .pid = sandbox->spec->pid,
                                                          .pidfd = sandbox->pidfd};
}

// A server's launcher goes on, and under `run` so does its init. They end it, and serve `exec`.
static void choose_servers(struct process_job *job)
{
    for (const struct sandbox *link = job->sandbox->server_links; link; link = link->next_link) {
        pid_t pid = link->spec->pid;
        int pidfd = sandbox_is_live(link) ? pidfd_open(pid, 0) : -1;

        if (pidfd < 0)
            continue;
        job->servers = must_grow(job->servers, job->server_count, sizeof(*job->servers));
        job->servers[job->server_count++] = (struct process_roots){
            .pid = pid, .pidfd = pidfd, .spares_root = process_led_namespace(pid) != 0};
    }
}

void pause_kill_act(struct sandbox *sandbox, enum process_action action, struct reply reply)
{
    struct process_job *job = must_alloc(sizeof(*job));
    struct process_job **last = &sandbox->process_jobs;

    job->sandbox = sandbox_ref(sandbox);
    job->action = action;
    job->reply = reply;
    choose_roots(job);
    choose_servers(job);
    while (*last)
        last = &(*last)->next;
    *last = job;
    if (sandbox->process_jobs == job)
        background_run(perform, on_performed, job);
}

void pause_kill_close(struct sandbox *sandbox)
{
    if (freezer_is_frozen(sandbox->id) || freezer_is_frozen(SERVERS_OF(sandbox->id)))
        pause_kill_act(sandbox, PROCESS_THAW, (struct reply){0});
}
