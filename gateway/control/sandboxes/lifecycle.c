// SPDX-License-Identifier: BSD-3-Clause
// The steps of attaching and detaching, each begun when the workers have acknowledged the last.
// control/sandboxes/state.h has the states.
//
// An attach opens the port, saves the sandbox, tells the services and then the fast path. A detach
// tells them in the other order, reads the last records, waits until no operation has a reference,
// closes the port and signs the receipt. A failed attach is undone by the same detach.
#include "control/sandboxes/lifecycle.h"

#include <stdlib.h>

#include "control/alarms/alarm.h"
#include "control/alarms/pause_kill.h"
#include "control/alarms/quarantine.h"
#include "control/api/event_stream.h"
#include "control/api/forward.h"
#include "control/capacity.h"
#include "control/descriptors.h"
#include "control/host.h"
#include "control/log/event_log.h"
#include "control/log/receipt.h"
#include "control/log/spools.h"
#include "control/log/warc_folder.h"
#include "control/ports/port.h"
#include "control/sandboxes/store.h"
#include "control/servers/permit.h"
#include "control/servers/routine.h"
#include "control/servers/server.h"
#include "control/workers/requests.h"

struct policy_change {
    struct sandbox *sandbox;
    struct reply reply;
    struct loaded_policy *loaded;
    struct alarms *former_alarms;
};

static void refresh_site(struct batch *batch)
{
    struct error error;

    if (!host_refresh(batch, &error))
        diagnose("%s", error.text);
}

static void log_policy(struct sandbox *sandbox, const char *action,
                       const struct loaded_policy *loaded, const struct credentials *user)
{
    struct record record;

    event_log_begin(&record, action);
    memcpy(record.head.policy, policy_digest(loaded->policy), DIGEST_SIZE);
    credentials_record(&record, user);
    record_text(&record, "control.port", sandbox->kind->name);
    if (sandbox_is_cut(sandbox))
        record_flag(&record, "control.halted", true);
    record_text(&record, "control.policy_path", loaded->path);
    event_log_append(sandbox, &record);
}

static void note_policy(struct sandbox *sandbox)
{
    struct policy_entry *entry = sandbox_add_policy(sandbox);

    memcpy(entry->digest, policy_digest(sandbox->loaded->policy), DIGEST_SIZE);
    entry->since = clock_wall() / SECOND;
    entry->sender = sandbox->loaded->sender.uid;
    memcpy(entry->sender_name, sandbox->loaded->sender.name, sizeof(entry->sender_name));
}

// Detaching

static void finish_detach(struct sandbox *sandbox)
{
    struct reply reply = sandbox->reply;
    struct fault *failure = sandbox->failure;
    bool had_prefixes = sandbox->spec->prefix_count > 0;
    json_t *outcome = NULL;
    struct error error;
    struct record record;

    // A sandbox that failed before its first event leaves no trace.
    if (sandbox->hash_chain.seq > 0) {
        spools_settle(sandbox);
        event_log_begin(&record, "detach");
        record_text(&record, "control.cause", sandbox->detach_cause);
        record_flag(&record, "control.halted", sandbox_is_cut(sandbox));
        record_text(&record, "sallyport.detail", failure ? failure->error.text : NULL);
        event_log_append(sandbox, &record);
        event_log_flush();
        outcome = json_pack("{sssbsoso}", "name", sandbox->name, "halted", sandbox_is_cut(sandbox),
                            "totals", totals_to_json(&sandbox->hash_chain.totals), "receipt",
                            receipt_issue(sandbox));
        event_stream_end(sandbox->name);
    }
    warc_folder_release(sandbox);
    server_routines_forget(sandbox);
    if (!sandbox_store_erase(sandbox, &error)) {
        diagnose("%s", error.text);
        reply = reply_with_fault(reply, 500, "it is detached, but %s", error.text);
    }
    reply = sandbox_store_sync(sandbox, reply);
    sandbox->failure = NULL;
    sandbox_free(sandbox);
    if (had_prefixes)
        refresh_site(NULL);
    if (failure) {
        json_decref(outcome);
        reply_fault(reply, failure);
    } else {
        reply_send(reply, 200, outcome);
    }
    free(failure);
}

static void close_port(struct sandbox *sandbox)
{
    state_step(&sandbox->state, SANDBOX_DETACH_DONE);
    alarms_close(sandbox);
    sandbox->on_unreferenced = finish_detach;
    sandbox_ref(sandbox);
    pause_kill_close(sandbox);
    if (sandbox->port)
        sandbox->kind->close(sandbox);
    sandbox_unref(sandbox);
}

// The last records may raise alarms, whose actions must end before the port is closed.
static void on_services_detached(void *context, const struct answer *answer)
{
    struct sandbox *sandbox = context;

    (void)answer;
    spools_drain();
    alarms_end_sweep(sandbox, UINT64_MAX);
    sandbox->on_unreferenced = close_port;
    sandbox_unref(sandbox);
}

static void send_detach(struct sandbox *sandbox, unsigned roles, batch_fn *done)
{
    struct batch *batch = batch_new(true, done, sandbox);

    workers_detach(sandbox, roles, batch);
    batch_close(batch);
}

static void on_sshd_detached(void *sandbox, const struct answer *answer)
{
    (void)answer;
    send_detach(sandbox, 1U << ROLE_HONEYNET, on_services_detached);
}

static void on_flows_ended(void *sandbox, const struct answer *answer)
{
    (void)answer;
    send_detach(sandbox, 1U << ROLE_SSHD, on_sshd_detached);
}

// What was sent by SSH passes from the honeynet to sshd and back, so they are told in that order.
static void on_fastpath_detached(void *context, const struct answer *answer)
{
    struct sandbox *sandbox = context;
    struct batch *batch = batch_new(true, on_flows_ended, sandbox);

    (void)answer;
    workers_detach(sandbox, ROLES_SERVICES & ~(1U << ROLE_HONEYNET | 1U << ROLE_SSHD), batch);
    workers_cut_for_detach(sandbox, ROLE_HONEYNET, batch);
    batch_close(batch);
}

static void begin_detach(struct sandbox *sandbox, enum sandbox_event event, const char *cause)
{
    state_step(&sandbox->state, event);
    sandbox->detach_cause = cause;
    event_drop(&sandbox->pid_ended);
    forwards_cut(sandbox);
    servers_stop(sandbox, "detach");
    send_detach(sandbox_ref(sandbox), ROLES_FASTPATH, on_fastpath_detached);
}

void lifecycle_detach(struct sandbox *sandbox, const char *cause, struct reply reply)
{
    sandbox->reply = reply;
    begin_detach(sandbox, SANDBOX_DETACH, cause);
}

// While it is being attached, the next step finds the failure.
void lifecycle_give_up(struct sandbox *sandbox, const struct error *refusal)
{
    if (sandbox->state.life & LIFE_ENDING)
        return;
    diagnose("detaching %s, which a restarted worker refused: %s", sandbox->name, refusal->text);
    sandbox_fail(sandbox, &(struct fault){500, *refusal});
    if (sandbox_is_live(sandbox))
        lifecycle_detach(sandbox, "not_restored", (struct reply){0});
}

// Attaching

static void fail_attach(struct sandbox *sandbox, const struct fault *fault)
{
    sandbox_fail(sandbox, fault);
    begin_detach(sandbox, SANDBOX_ATTACH_FAILED,
                 sandbox->state.life == LIFE_RESTORING ? "not_restored" : "attach_failed");
}

// A worker that died is told of every sandbox when it starts again, so a restored sandbox need not
// be given up.
static bool check_answer(struct sandbox *sandbox, const struct answer *answer)
{
    if (!sandbox->failure && !answer->refused &&
        (!answer->lost || sandbox->state.life == LIFE_RESTORING))
        return true;
    fail_attach(sandbox, &(struct fault){answer->refused ? 500 : 503, answer->error});
    return false;
}

static void on_pid_ended(evutil_socket_t fd, short what, void *sandbox)
{
    (void)fd, (void)what;
    lifecycle_detach(sandbox, "process_ended", (struct reply){0});
}

static void on_fastpath_attached(void *context, const struct answer *answer)
{
    struct sandbox *sandbox = context;
    struct reply reply = sandbox->reply;
    bool restored = sandbox->state.life == LIFE_RESTORING;

    if (!check_answer(sandbox, answer))
        return;
    state_step(&sandbox->state, SANDBOX_ATTACH_DONE);
    sandbox->reply = (struct reply){0};
    if (sandbox->pidfd >= 0) {
        sandbox->pid_ended =
            event_new(control.base, sandbox->pidfd, EV_READ, on_pid_ended, sandbox);
        event_add(sandbox->pid_ended, NULL);
    }
    if (sandbox->kind->start)
        sandbox->kind->start(sandbox);
    if (restored)
        quarantine_redo_actions(sandbox);
    reply_send(reply, 201, restored ? NULL : sandbox_describe(sandbox));
}

static void on_services_attached(void *context, const struct answer *answer)
{
    struct sandbox *sandbox = context;

    if (!check_answer(sandbox, answer))
        return;
    struct batch *batch = batch_new(false, on_fastpath_attached, sandbox);

    workers_attach(sandbox, ROLES_FASTPATH, batch);
    batch_close(batch);
}

static void send_attach(struct sandbox *sandbox)
{
    struct batch *batch = batch_new(false, on_services_attached, sandbox);

    capacity_warn(sandbox_count());
    log_policy(sandbox, sandbox->state.life == LIFE_RESTORING ? "restore" : "attach",
               sandbox->loaded, &sandbox->owner);
    if (sandbox->spec->prefix_count > 0)
        refresh_site(batch);
    workers_attach(sandbox, ROLES_SERVICES, batch);
    batch_close(batch);
}

static bool make_pins(struct sandbox *sandbox, struct fault *fault)
{
    const char *name = sandbox->spec->pins_from;
    const struct sandbox *from = name ? sandbox_by_name(name) : NULL;

    if (name && (!from || !sandbox_is_live(from)))
        return fail_status(fault, 400, "'pins_from' names '%s', which is not attached", name);
    if (from && !credentials_is_root(&sandbox->owner) &&
        !credentials_equal(&from->owner, &sandbox->owner))
        return fail_status(fault, 403, "'pins_from' names another user's sandbox");
    fault->status = 500;
    return sandbox_store_make_pins(sandbox, from, &fault->error);
}

static bool acquire_port_and_process(struct sandbox *sandbox, struct fault *fault)
{
    fault->status = 400;
    return servers_permitted(sandbox, sandbox->loaded, fault) && pause_kill_open(sandbox, fault) &&
           pause_kill_suits(sandbox, policy_actions(sandbox->loaded->policy), fault) &&
           sandbox->kind->open(sandbox, fault);
}

struct spec *lifecycle_admit(const json_t *request, const struct credentials *credentials,
                             struct fault *fault)
{
    fault->status = 503;
    struct spec *spec = descriptors_suffice_to_attach(sandbox_count() + 1, &fault->error)
                            ? spec_from_request(request, credentials, control.config, fault)
                            : NULL;

    if (spec && quarantine_store_admit(spec->name, fault) &&
        (event_log_writable() ||
         fail_status(fault, 503, "the log cannot be written; make room on its disk")))
        return spec;
    spec_free(spec);
    return NULL;
}

void lifecycle_attach(struct spec *spec, struct loaded_policy *loaded, struct reply reply)
{
    struct fault fault;
    struct sandbox *sandbox = sandbox_new(spec, 0, &fault);

    if (!sandbox) {
        loaded_policy_release(loaded);
        reply_fault(reply, &fault);
        return;
    }
    sandbox->loaded = loaded;
    sandbox->owner = loaded->sender;
    sandbox->attached = clock_wall() / SECOND;
    sandbox->reply = reply;
    random_bytes(sandbox->seed.bytes, sizeof(sandbox->seed.bytes));
    note_policy(sandbox);
    if (!make_pins(sandbox, &fault) || !acquire_port_and_process(sandbox, &fault)) {
        fail_attach(sandbox, &fault);
    } else if (!sandbox_store_save(sandbox, &fault.error)) {
        fault.status = 500;
        fail_attach(sandbox, &fault);
    } else {
        send_attach(sandbox);
    }
}

bool lifecycle_reopen(struct sandbox *sandbox, struct error *error)
{
    struct fault fault = {.status = 409};

    if (!descriptors_suffice_to_restore(sandbox_count(), error))
        return false;
    if (sandbox->spec->transient)
        sandbox_fail(sandbox, &(struct fault){409, {"it was transient"}});
    // Even a sandbox that has failed has its port opened, so that closing it clears what the last
    // run left.
    if (!sandbox->kind->open(sandbox, &fault))
        sandbox_fail(sandbox, &fault);
    return true;
}

void lifecycle_restore(struct sandbox *sandbox, struct reply reply)
{
    sandbox->reply = reply;
    if (sandbox->failure)
        fail_attach(sandbox, sandbox->failure);
    else
        send_attach(sandbox);
}

// Changing the policy

static void on_policy_applied(void *context, const struct answer *answer)
{
    struct policy_change *change = context;

    (void)answer;
    spools_drain();
    alarms_drop(change->sandbox, change->former_alarms);
    log_policy(change->sandbox, "policy", change->loaded, &change->loaded->sender);
    reply_send(change->reply, 200, sandbox_describe(change->sandbox));
    loaded_policy_release(change->loaded);
    sandbox_unref(change->sandbox);
    free(change);
}

// Nothing changes unless it is saved, or else a restart would bring the old policy back.
static bool replace_policy(struct sandbox *sandbox, struct loaded_policy *loaded,
                           struct fault *fault)
{
    struct loaded_policy *former = sandbox->loaded;
    struct error error;

    if (sandbox->policy_count >= LIMIT_POLICY_CHANGES)
        return fail_status(fault, 429,
                           "this sandbox has had %d policies; halt it, or attach a new one",
                           LIMIT_POLICY_CHANGES);
    sandbox->loaded = loaded;
    note_policy(sandbox);
    if (sandbox_store_save(sandbox, &error)) {
        loaded_policy_release(former);
        return true;
    }
    sandbox->loaded = former;
    sandbox->policy_count--;
    return fail_status(fault, 500, "the old policy stays in force, though a halt would work: %s",
                       error.text);
}

bool lifecycle_set_policy(struct sandbox *sandbox, struct loaded_policy *loaded, struct reply reply)
{
    struct alarms *former_alarms = alarms_current(sandbox);
    struct fault fault = {.status = 400};

    if (!pause_kill_suits(sandbox, policy_actions(loaded->policy), &fault) ||
        !servers_permitted(sandbox, loaded, &fault) || !replace_policy(sandbox, loaded, &fault)) {
        loaded_policy_release(loaded);
        reply_fault(reply, &fault);
        return false;
    }
    struct policy_change *change = must_alloc(sizeof(*change));

    *change = (struct policy_change){sandbox_ref(sandbox), sandbox_store_sync(sandbox, reply),
                                     loaded_policy_ref(loaded), former_alarms};
    servers_follow_policy(sandbox);
    workers_policy(sandbox, on_policy_applied, change);
    return true;
}
