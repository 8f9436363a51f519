// SPDX-License-Identifier: BSD-3-Clause
// Takes approvals, and lets sandboxes out of quarantine.
//
// An approval first waits until all that led to the quarantine is in the log. Otherwise a late
// record would halt the sandbox again for what was just forgiven, or a halt would be logged after
// its own release. A halt that comes during the wait voids it, as it does those already taken.
#include "control/alarms/release.h"

#include <stdlib.h>

#include "control/alarms/alarm.h"
#include "control/alarms/pause_kill.h"
#include "control/log/event_log.h"
#include "control/log/spools.h"
#include "control/workers/requests.h"

struct approving {
    struct sandbox *sandbox;
    struct credentials credentials;
    char *reason;
    struct reply reply;
    uint64_t halts_logged; // the sandbox's, when it was given
};

struct releasing {
    struct sandbox *sandbox;
    struct reply reply;
    json_t *outcome;
};

static void log_action(struct sandbox *sandbox, const char *name, const char *action,
                       const struct credentials *credentials, const char *reason)
{
    struct record record;

    event_log_begin(&record, action);
    record_text(&record, "control.name", sandbox ? NULL : name);
    if (credentials)
        credentials_record(&record, credentials);
    record_text(&record, "control.reason", reason);
    event_log_append(sandbox, &record);
}

static void on_resumed(void *context, int status, json_t *body)
{
    struct releasing *releasing = context;

    reply_send(releasing->reply, status, json_incref(status == 200 ? releasing->outcome : body));
    json_decref(releasing->outcome);
    json_decref(body);
    free(releasing);
}

static void on_reconnected(void *context, const struct answer *answer)
{
    struct releasing *releasing = context;
    struct sandbox *sandbox = releasing->sandbox;
    bool resumes = sandbox->resume_due;

    (void)answer;
    if (--sandbox->releases_pending == 0)
        state_step(&sandbox->state, SANDBOX_RELEASE_DONE);
    sandbox->resume_due = false;
    if (resumes)
        pause_kill_act(sandbox, PROCESS_RESUME, (struct reply){on_resumed, releasing});
    else
        on_resumed(releasing, 200, NULL);
    sandbox_unref(sandbox);
}

static void reconnect(struct sandbox *sandbox, json_t *outcome, struct reply reply)
{
    struct releasing *releasing = must_alloc(sizeof(*releasing));

    *releasing = (struct releasing){sandbox_ref(sandbox), reply, outcome};
    state_step(&sandbox->state, SANDBOX_RELEASE);
    sandbox->releases_pending++;
    sandbox->resume_due |= sandbox->quarantine->paused == sandbox->id;
    free(sandbox->quarantine);
    sandbox->quarantine = NULL;
    sandbox_tell_port(sandbox);
    workers_cut(sandbox, on_reconnected, releasing);
}

static bool is_revoked(const struct credentials *user)
{
    return user->is_remote && config_access(control.config, user->name) != ACCESS_APPROVER;
}

// Otherwise one person could count under an old name and a new one, and a stolen key's approval
// would outlast its revocation.
static void drop_revoked(struct quarantine *quarantine)
{
    size_t kept = 0;

    for (size_t i = 0; i < quarantine->approval_count; i++) {
        if (!is_revoked(&quarantine->approvals[i].user))
            quarantine->approvals[kept++] = quarantine->approvals[i];
    }
    quarantine->approval_count = kept;
}

static bool may_approve(const char *name, const struct quarantine *quarantine,
                        const struct credentials *credentials, struct fault *fault)
{
    const struct sandbox *sandbox = sandbox_by_name(name);

    if (!quarantine)
        return fail_status(fault, sandbox ? 409 : 404, "'%s' is not in quarantine", name);
    if (sandbox && !sandbox_is_live(sandbox))
        return fail_status(fault, 409, "'%s' is being attached or detached; try again", name);
    // One user can become any of these and keep their groups, so none is a second person.
    if (!credentials_is_root(credentials) && !credentials->is_remote &&
        credentials_is_subordinate(credentials))
        return fail_status(fault, 403, "user %u is in /etc/subuid, and so stands for another",
                           credentials->uid);
    if (is_revoked(credentials))
        return fail_status(fault, 403, "%s no longer has that role", CREDENTIALS_TEXT(credentials));
    if (!event_log_writable())
        return fail_status(fault, 503, "an approval must be logged, and the log cannot be written");
    for (size_t i = 0; i < quarantine->approval_count; i++) {
        if (credentials_equal(&quarantine->approvals[i].user, credentials))
            return fail_status(fault, 403, "%s has approved already; it takes another user",
                               CREDENTIALS_TEXT(credentials));
    }
    return true;
}

static void approve(const char *name, struct quarantine *quarantine,
                    const struct credentials *credentials, const char *reason, struct reply reply)
{
    struct sandbox *sandbox = sandbox_by_name(name);
    uint64_t needed = number_of(control.config->all, "release_approvals");
    struct fault fault;

    if (!may_approve(name, quarantine, credentials, &fault)) {
        reply_fault(reply, &fault);
        return;
    }
    drop_revoked(quarantine);
    quarantine_add_approval(quarantine, credentials, reason, clock_wall() / SECOND);
    bool released = quarantine->approval_count >= needed;

    if (!(released ? quarantine_store_erase(name, &fault.error)
                   : quarantine_store_save(name, quarantine, &fault.error))) {
        quarantine->approval_count--;
        reply_fail(reply, 500, "the approval was not taken: %s", fault.error.text);
        return;
    }
    json_t *described = quarantine_describe(quarantine);
    json_t *outcome =
        json_pack("{sssbsOsI}", "name", name, "released", released, "approvals",
                  json_object_get(described, "approvals"), "approvals_needed", (json_int_t)needed);

    json_decref(described);
    reply = quarantine_store_sync(name, reply);
    log_action(sandbox, name, "approve", credentials, reason);
    if (released && sandbox)
        alarms_reset(sandbox);
    if (released)
        log_action(sandbox, name, "release", NULL, NULL);
    if (released && sandbox)
        reconnect(sandbox, outcome, reply);
    else
        reply_send(reply, 200, outcome);
}

static void on_workers_flushed(void *context, const struct answer *answer)
{
    struct approving *approving = context;
    struct sandbox *sandbox = approving->sandbox;

    (void)answer;
    spools_drain();
    if (sandbox->state.quarantine == QUARANTINE_CUTTING && sandbox_is_live(sandbox)) {
        workers_flush(sandbox, on_workers_flushed, approving);
        return;
    }
    if (approving->halts_logged != sandbox->halts_logged)
        reply_fail(approving->reply, 409,
                   "'%s' was halted again while this approval waited; see why, and try again",
                   sandbox->name);
    else
        approve(sandbox->name, sandbox->quarantine, &approving->credentials, approving->reason,
                approving->reply);
    sandbox_unref(sandbox);
    free(approving->reason);
    free(approving);
}

void release_approve(const char *name, const struct credentials *credentials, const char *reason,
                     struct reply reply)
{
    struct sandbox *sandbox = sandbox_by_name(name);

    if (sandbox && sandbox_is_cut(sandbox) && sandbox_is_live(sandbox)) {
        struct approving *approving = must_alloc(sizeof(*approving));

        *approving = (struct approving){sandbox_ref(sandbox), *credentials, must_strdup(reason),
                                        reply, sandbox->halts_logged};
        workers_flush(sandbox, on_workers_flushed, approving);
        return;
    }
    struct quarantine *detached = sandbox ? NULL : quarantine_store_load(name);

    approve(name, sandbox ? sandbox->quarantine : detached, credentials, reason, reply);
    free(detached);
}
