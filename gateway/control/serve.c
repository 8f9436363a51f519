// SPDX-License-Identifier: BSD-3-Clause
// Starts the gateway's parts in order, says when it is ready, and stops them again.
#include "control/serve.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/netns.h"
#include "base/os/program.h"
#include "base/text.h"
#include "control/alarms/alarm.h"
#include "control/alarms/alert.h"
#include "control/alarms/quarantine_store.h"
#include "control/alarms/webhook.h"
#include "control/api/event_stream.h"
#include "control/api/refusals.h"
#include "control/api/remote.h"
#include "control/api/routes.h"
#include "control/background.h"
#include "control/capacity.h"
#include "control/descriptors.h"
#include "control/docker/driver.h"
#include "control/gather.h"
#include "control/host.h"
#include "control/log/event_log.h"
#include "control/log/gateway_name.h"
#include "control/log/quota.h"
#include "control/log/receipt.h"
#include "control/log/spools.h"
#include "control/ports/link_monitor.h"
#include "control/readiness.h"
#include "control/reload.h"
#include "control/sandboxes/blob.h"
#include "control/sandboxes/configured.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/store.h"
#include "control/servers/server.h"
#include "control/state_folder.h"
#include "control/workers/service_net.h"
#include "control/workers/start.h"
#include "policy/load/indexer.h"

#define STOP_POLL (2 * MILLISECOND)
#define REPLY_GRACE (2 * SECOND)

enum {
    BAD_INPUT = 2,
    TICKS_PER_STATS = 60,
};

static struct serve_options options;
static struct configured_sandboxes *configured;
static struct event *stopper;
static enum {
    STARTING,
    RESTORING,
    READY
} stage;
static int exit_status;

static void log_action(const char *action)
{
    struct record record;

    event_log_begin(&record, action);
    record_text(&record, "control.version", SALLYPORT_VERSION);
    event_log_append(NULL, &record);
    event_log_flush();
}

// sd_notify(3)
static void notify_systemd(const char *message)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!path || options.temporary || !text_copy(address.sun_path, sizeof(address.sun_path), path))
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        sendto(fd, message, strlen(message), MSG_DONTWAIT, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    fd_close(&fd);
}

// Stopping. Each step returns whether it is done, and is tried again shortly if not.

static bool settle_sandboxes(void)
{
    bool settled = stage != RESTORING && reload_idle();

    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (sandbox_is_live(sandbox) && sandbox->spec->transient)
            lifecycle_detach(sandbox, "gateway_stopped", (struct reply){0});
        servers_stop(sandbox, "gateway_stopped");
        settled &= sandbox->references == 0 && (sandbox_is_live(sandbox) || stage == STARTING);
    }
    return settled;
}

static bool stop_workers(void)
{
    supervisor_stop();
    return true;
}

static bool close_ports_and_logs(void)
{
    link_monitor_listen(false);
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        event_drop(&sandbox->pid_ended);
        alarms_end_sweep(sandbox, UINT64_MAX);
        alarms_close(sandbox);
        // The port itself stays, for the next start to find.
        background_close(&sandbox->port_fd);
    }
    quarantine_store_retry();
    service_nets_close();
    quota_tick(UINT64_MAX);
    refusals_flush();
    receipts_stop();
    log_action("stop");
    event_log_stop();
    event_stream_end_all();
    return true;
}

static bool finish_replies(void)
{
    static uint64_t deadline;

    if (deadline == 0)
        deadline = clock_steady() + REPLY_GRACE;
    return background_idle() && (server_idle() || clock_steady() > deadline);
}

static void on_stopping(evutil_socket_t fd, short what, void *context)
{
    // The workers' last records may raise alarms, which are settled in their turn.
    static bool (*const steps[])(void) = {settle_sandboxes,     stop_workers,
                                          supervisor_stopped,   settle_sandboxes,
                                          close_ports_and_logs, finish_replies};
    static size_t next;

    (void)fd, (void)what, (void)context;
    while (next < COUNT_OF(steps) && steps[next]())
        next++;
    if (next == COUNT_OF(steps))
        event_base_loopbreak(control.base);
    else
        timer_start(stopper, STOP_POLL);
}

static void stop(const char *failure)
{
    if (control.stopping)
        return;
    if (failure)
        diagnose("cannot start: %s", failure);
    exit_status = failure ? EXIT_FAILURE : EXIT_SUCCESS;
    control.stopping = true;
    notify_systemd("STOPPING=1");
    server_stop();
    timer_start(stopper, 0);
}

// Running

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what, (void)context;
    if (number != SIGHUP)
        stop(NULL);
    else if (stage == READY && !control.stopping)
        reload();
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    static unsigned ticks;

    (void)fd, (void)what, (void)context;
    if (control.stopping)
        return;
    supervisor_tick();
    if (stage == READY) {
        readiness_tick();
        reload_resolver_file();
    }
    alarms_tick();
    quarantine_store_retry();
    quota_tick(clock_steady());
    // Even with nothing to write, this notices a file that has been emptied.
    event_log_flush();
    receipts_flush();
    if (++ticks % TICKS_PER_STATS == 0) {
        metrics_log_stats();
        refusals_flush();
    }
}

// Starting

static void on_configured(void *context, int status, json_t *body)
{
    struct error error;

    (void)context;
    stage = READY;
    if (status != 200)
        stop(text_of(body, "error"));
    json_decref(body);
    if (!control.stopping &&
        !(docker_driver_start(options.docker_driver, &error) && server_start(api_route, &error)))
        stop(error.text);
    if (control.stopping)
        return;
    remote_serve(api_route);
    event_log_flush();
    if (!options.quiet) {
        puts("ready");
        fflush(stdout);
    }
    notify_systemd("READY=1");
    if (options.ready_fd >= 0)
        fd_write(options.ready_fd, "ready\n", strlen("ready\n"));
    fd_close(&options.ready_fd);
}

// A sandbox that could not be restored does not stop the start. The log has the cause.
static void on_restored(void *context, int status, json_t *body)
{
    (void)context, (void)status;
    json_decref(body);
    configured_apply(configured, (struct reply){on_configured, NULL});
}

// Every port is opened first, so that a start which runs short has changed nothing.
static bool reopen_ports(void *context, struct error *error)
{
    (void)context;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        if (!lifecycle_reopen(sandbox, error))
            return false;
    }
    return true;
}

static void on_workers_started(const char *failure)
{
    struct error error;

    if (!failure && !control.stopping && !netns_run_many(reopen_ports, NULL, &error))
        failure = error.text;
    if (failure || control.stopping) {
        stop(failure);
        return;
    }
    struct gather *gather = gather_new((struct reply){on_restored, NULL});

    stage = RESTORING;
    readiness_tick();
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));) {
        configured_revise(configured, sandbox);
        lifecycle_restore(sandbox, gather_add(gather));
    }
    gather_close(gather);
}

static void make_loop(void)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP};
    struct event_config *settings = event_config_new();
    sigset_t none;

    event_config_set_flag(settings, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    control.base = event_base_new_with_config(settings);
    event_config_free(settings);
    INVARIANT(control.base);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        event_add(evsignal_new(control.base, handled[i], on_signal, NULL), NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    stopper = evtimer_new(control.base, on_stopping, NULL);
    timer_start(event_new(control.base, -1, EV_PERSIST, on_tick, NULL), SECOND);
}

static bool load_signing_keys(struct error *error)
{
    int lock = state_folder_lock_keys(error);
    bool started = lock >= 0 && receipts_start(error) && webhooks_start(error);

    fd_close(&lock);
    return started;
}

static int start(struct error *error)
{
    static const struct supervisor_hooks hooks = {workers_on_start, workers_on_death,
                                                  on_workers_started};
    pid_t parent = getppid();
    unsigned changed = 0;

    control.config = config_load(options.config, error);
    if (!control.config || !workers_read_files(control.config, &changed, error))
        return BAD_INPUT;
    roles_configure(control.config->all, control.temporary);
    if (!capacity_configure(control.config->all, descriptors_raise_limit(), error))
        return EXIT_FAILURE;
    make_loop();
    if (!programs_open(error) ||
        !state_folder_enter(options.state, options.ca_folder, options.evidence_folder, error))
        return EXIT_FAILURE;
    if (options.die_with_parent && (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent))
        raise(SIGTERM);
    indexer_confine_as(control_spare_user(ROLE_COUNT));
    blob_limit_archives(number_of(control.config->all, "archives_megabytes"));
    if (!workers_open_authority(error) || !background_start(error) || !gateway_name_load(error) ||
        !workers_prepare(error) || !sandbox_store_load(error))
        return EXIT_FAILURE;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_next(sandbox));)
        alarms_restore(sandbox);
    configured = configured_compile(control.config);
    if (!configured_check(configured, control.config, error))
        return BAD_INPUT;
    event_log_set_listener(event_stream_send);
    if (!host_start(error) || !load_signing_keys(error) ||
        !spools_start(alerts_recover, alarms_see, error))
        return EXIT_FAILURE;
    log_action("start");
    supervisor_start(&hooks);
    return EXIT_SUCCESS;
}

int serve(const struct serve_options *given)
{
    struct error error;

    options = *given;
    control.temporary = options.temporary;
    control.discards_uploads = options.discards_uploads;
    control.takes_devices = options.takes_devices;
    control.config_path = options.config ? must_strdup(options.config) : NULL;
    // Short-lived threads would otherwise each leave an arena behind.
    mallopt(M_ARENA_MAX, 1);
    exit_status = start(&error);
    if (exit_status == EXIT_SUCCESS)
        event_base_dispatch(control.base);
    else
        diagnose("%s", error.text);
    state_folder_leave();
    return exit_status;
}
