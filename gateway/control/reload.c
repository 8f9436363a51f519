// SPDX-License-Identifier: BSD-3-Clause
// Applies a changed configuration file to a running gateway.
#include "control/reload.h"

#include <signal.h>

#include "control/api/remote.h"
#include "control/api/server.h"
#include "control/host.h"
#include "control/log/event_log.h"
#include "control/resolv_conf.h"
#include "control/sandboxes/compile_queue.h"
#include "control/sandboxes/configured.h"
#include "control/workers/start.h"

struct reloading {
    struct config *fresh;
    struct configured_sandboxes *configured;
};

static bool busy;
static bool again;

static bool differs(const json_t *a, const json_t *b, const char *key)
{
    const json_t *first = json_object_get(a, key);
    const json_t *second = json_object_get(b, key);

    return first != second && !json_equal(first, second);
}

static bool check_fixed(const struct config *fresh, struct error *error)
{
    static const char *const top[] = {"pool_ipv4",
                                      "pool_ipv6",
                                      "max_flows",
                                      "cores",
                                      "cpus",
                                      "eal",
                                      "uplink",
                                      "ca",
                                      "worker_uid_base",
                                      "inspectors",
                                      "honeynets",
                                      "docker_driver",
                                      "metrics_listen",
                                      "max_sandboxes",
                                      "assured_streams",
                                      "shared_streams",
                                      "archives_megabytes"};
    static const char *const inside[] = {"interface", "device", "mtu", "trusted_source"};

    for (size_t i = 0; i < COUNT_OF(top); i++) {
        if (differs(control.config->all, fresh->all, top[i]))
            return fail(error, "a change to '%s' takes a restart", top[i]);
    }
    for (size_t i = 0; i < COUNT_OF(inside); i++) {
        if (differs(control.config->inside, fresh->inside, inside[i]))
            return fail(error, "a change to 'inside.%s' takes a restart", inside[i]);
    }
    return !differs(control.config->remote, fresh->remote, "listen") ||
           fail(error, "a change to 'remote.listen' takes a restart");
}

// A worker reads its settings and files only when it starts. Its clients start again with it, since
// an inspector would otherwise keep connections that were made by the old settings.
static void restart_outdated(const struct config *fresh, unsigned changed_files)
{
    unsigned outdated = 0; // bits, 1 << role

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        bool changed = role_table[role].start & changed_files;

        for (const char *const *key = role_table[role].settings; key && *key; key++)
            changed |= differs(control.config->all, fresh->all, *key);
        outdated |= (unsigned)changed << role;
    }
    FOR_EACH_WORKER (worker) {
        if (outdated & (1U << worker.role | role_table[worker.role].client_of))
            supervisor_restart(worker, NULL);
    }
}

static void finish(const char *failure)
{
    struct record record;

    event_log_begin(&record, "reload");
    record_flag(&record, "control.ok", !failure);
    record_text(&record, "sallyport.detail", failure);
    event_log_append(NULL, &record);
    busy = false;
    if (again)
        raise(SIGHUP);
    again = false;
}

static void on_applied(void *context, int status, json_t *body)
{
    (void)context;
    if (status != 200)
        diagnose("the reload is incomplete: %s", text_of(body, "error"));
    finish(text_of(body, "error"));
    json_decref(body);
}

static void on_site_applied(void *configured, const struct answer *answer)
{
    (void)answer;
    configured_apply(configured, (struct reply){on_applied, NULL});
}

static void keep_old(struct reloading *job, const char *cause)
{
    diagnose("the old configuration stays: %s", cause);
    configured_free(job->configured);
    config_free(job->fresh);
    finish(cause);
}

static void compile_policies(void *context)
{
    struct reloading *job = context;

    job->configured = configured_compile(job->fresh);
}

static void on_compiled(void *context)
{
    struct reloading *job = context;
    struct error error = {"the gateway is stopping"};
    unsigned changed_files = 0;

    if (control.stopping || !configured_check(job->configured, job->fresh, &error) ||
        !workers_read_files(job->fresh, &changed_files, &error)) {
        keep_old(job, error.text);
        return;
    }
    remote_revoke(job->fresh);
    restart_outdated(job->fresh, changed_files);
    config_free(control.config);
    control.config = job->fresh;
    struct batch *batch = batch_new(true, on_site_applied, job->configured);

    if (!host_refresh(batch, &error) || !server_share(&error))
        diagnose("%s", error.text);
    batch_close(batch);
}

void reload(void)
{
    static struct reloading job;
    struct error error;

    again = busy;
    if (busy)
        return;
    busy = true;
    event_log_reopen();
    job = (struct reloading){.fresh = config_load(control.config_path, &error)};
    if (job.fresh && check_fixed(job.fresh, &error))
        compile_queue_run(0, false, compile_policies, on_compiled, &job);
    else
        keep_old(&job, error.text);
}

// Takes over a key that came from the resolver file, if it has changed there.
static bool follow(const json_t *now, const char *key)
{
    json_t *value = json_object_get(now, key);

    if (!json_object_get(control.config->from_host, key) || !differs(control.config->all, now, key))
        return false;
    json_object_set(control.config->all, key, value);
    json_object_update_existing_new(control.config->site, json_pack("{sO}", key, value));
    return true;
}

void reload_resolver_file(void)
{
    json_t *now = busy ? NULL : resolv_conf_read();
    struct record record;
    struct error error;

    // A file with no name server is being rewritten, or its link is down for the moment.
    if (json_array_size(json_object_get(now, "nameservers")) > 0) {
        if (follow(now, "search_domains") && !host_refresh(NULL, &error))
            diagnose("%s", error.text);
        // c-ares opens files when it is given a server, so only a new dialer can take one.
        if (follow(now, "nameservers")) {
            supervisor_restart((struct worker_id){ROLE_DIALER, 0}, NULL);
            event_log_begin(&record, "nameservers");
            event_log_append(NULL, &record);
        }
    }
    json_decref(now);
}

bool reload_idle(void)
{
    return !busy;
}
