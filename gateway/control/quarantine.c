// SPDX-License-Identifier: BSD-3-Clause
// Cuts sandboxes off and lets them go again.
#include "control/quarantine.h"

#include <stdlib.h>

#include "control/alarm.h"
#include "control/briefing.h"
#include "control/holds.h"
#include "control/journal.h"
#include "control/target.h"
#include "control/tunnel.h"

struct cutting {
    struct sandbox *sandbox;
    struct halt halt; // only its numbers and its hook are still good
    struct reply reply;
    bool logged;
    struct record record;
};

struct releasing {
    struct sandbox *sandbox;
    struct reply reply;
    json_t *outcome;
    bool paused;
};

// A hold names, by its id, the sandbox that it paused or killed: a later namesake was neither.
static bool was_subject(const struct sandbox *sandbox, const char *deed)
{
    return number_of(sandbox->hold, deed) == sandbox->id;
}

void quarantine_resume_deeds(struct sandbox *sandbox)
{
    if (was_subject(sandbox, "killed"))
        target_act(sandbox, DEED_KILL, (struct reply){0});
    else if (was_subject(sandbox, "paused"))
        target_act(sandbox, DEED_PAUSE, (struct reply){0});
}

static void on_cut(void *context, const struct answer *answer)
{
    struct cutting *cutting = context;
    struct sandbox *sandbox = cutting->sandbox;

    (void)answer;
    if (cutting->halt.on_cut)
        cutting->halt.on_cut(cutting->halt.context);
    cutting->record.head.time = clock_wall();
    if (cutting->logged)
        journal_append(sandbox, &cutting->record);
    if (cutting->halt.actions & 1U << ACTION_KILL)
        target_act(sandbox, DEED_KILL, cutting->reply);
    else if (cutting->halt.actions & 1U << ACTION_PAUSE)
        target_act(sandbox, DEED_PAUSE, cutting->reply);
    else if (cutting->reply.send)
        reply_send(cutting->reply, 200, sandbox_describe(sandbox));
    free(cutting);
    sandbox_unpin(sandbox);
}

void quarantine_begin(struct sandbox *sandbox, const struct halt *halt, struct reply reply)
{
    struct cutting *cutting = must_alloc(sizeof(*cutting));
    uint32_t actions = halt->actions & ~target_lacks(sandbox);
    bool kills = actions & 1U << ACTION_KILL;
    bool pauses = !kills && actions & 1U << ACTION_PAUSE;
    bool fresh = !sandbox->hold;

    if (fresh)
        sandbox->hold = hold_new(halt->cause);
    brief_cut(sandbox_pin(sandbox), on_cut, cutting);
    tunnels_cut(sandbox);

    // Some VMMs take a second pause as an error.
    if (pauses && was_subject(sandbox, "paused")) {
        pauses = false;
        actions = 0;
    }
    cutting->sandbox = sandbox;
    cutting->halt = *halt;
    cutting->halt.actions = actions;
    cutting->reply = reply;
    cutting->logged = fresh || kills || pauses || halt->caller;
    journal_begin(&cutting->record, "halt");
    record_text(&cutting->record, "control.cause", halt->cause);
    if (pauses || kills)
        json_object_set_new(sandbox->hold, kills ? "killed" : "paused",
                            json_integer((json_int_t)sandbox->id));
    if (!kills && was_subject(sandbox, "paused"))
        record_flag(&cutting->record, "control.paused", true);
    if (halt->caller)
        record_number(&cutting->record, "control.uid", halt->caller->uid);
    record_text(&cutting->record, "control.reason", halt->reason);
    // Approvals were given for what was known then.
    if (cutting->logged) {
        json_array_clear(json_object_get(sandbox->hold, "approvals"));
        cutting->reply = hold_save(sandbox->name, sandbox->hold, reply);
    }
}

static void log_step(struct sandbox *sandbox, const char *name, const char *action,
                     const struct caller *caller, const char *reason)
{
    struct record record;

    journal_begin(&record, action);
    record_text(&record, "control.name", sandbox ? NULL : name);
    if (caller)
        record_number(&record, "control.uid", caller->uid);
    record_text(&record, "control.reason", reason);
    journal_append(sandbox, &record);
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

    (void)answer;
    if (releasing->paused)
        target_act(sandbox, DEED_RESUME, (struct reply){on_resumed, releasing});
    else
        on_resumed(releasing, 200, NULL);
    sandbox_unpin(sandbox);
}

static void release(struct sandbox *sandbox, json_t *outcome, struct reply reply)
{
    struct releasing *releasing = must_alloc(sizeof(*releasing));

    *releasing =
        (struct releasing){sandbox_pin(sandbox), reply, outcome, was_subject(sandbox, "paused")};
    json_decref(sandbox->hold);
    sandbox->hold = NULL;
    brief_cut(sandbox, on_reconnected, releasing);
}

static bool may_approve(const char *name, const json_t *hold, const struct caller *caller,
                        struct fault *fault)
{
    const struct sandbox *sandbox = sandbox_by_name(name);
    const json_t *approvals = json_object_get(hold, "approvals");

    if (!hold)
        return refuse(fault, sandbox ? 409 : 404, "'%s' is not in quarantine", name);
    if (sandbox && sandbox->phase != PHASE_LIVE)
        return refuse(fault, 409, "'%s' is being attached or detached; try again", name);
    // One user can become any of these and keep their groups, so none is a second person.
    if (!caller_is_root(caller) && caller_is_subordinate(caller))
        return refuse(fault, 403, "user %u is in /etc/subuid, and so stands for another",
                      caller->uid);
    if (!journal_writable())
        return refuse(fault, 503, "an approval must be logged, and the log cannot be written");
    for (size_t i = 0; i < json_array_size(approvals); i++) {
        if (number_of(json_array_get(approvals, i), "uid") == caller->uid)
            return refuse(fault, 403, "user %u has approved already; it takes another user",
                          caller->uid);
    }
    return true;
}

void quarantine_approve(const char *name, const struct caller *caller, const char *reason,
                        struct reply reply)
{
    struct sandbox *sandbox = sandbox_by_name(name);
    json_t *hold = sandbox ? json_incref(sandbox->hold) : hold_load(name);
    json_t *approvals = json_object_get(hold, "approvals");
    uint64_t needed = number_of(control.config->all, "release_approvals");
    struct fault fault;

    if (!may_approve(name, hold, caller, &fault)) {
        json_decref(hold);
        reply_fault(reply, &fault);
        return;
    }
    json_array_append_new(approvals,
                          json_pack("{sIsssI}", "uid", (json_int_t)caller->uid, "reason", reason,
                                    "time", (json_int_t)(clock_wall() / SECOND)));
    log_step(sandbox, name, "approve", caller, reason);
    bool released = json_array_size(approvals) >= needed;
    json_t *outcome = json_pack("{sssbsOsI}", "name", name, "released", released, "approvals",
                                approvals, "approvals_needed", (json_int_t)needed);

    if (released && sandbox)
        alarms_forget(sandbox);
    if (released) {
        hold_erase(name);
        log_step(sandbox, name, "release", NULL, NULL);
    } else {
        reply = hold_save(name, hold, reply);
    }
    if (released && sandbox)
        release(sandbox, outcome, reply);
    else
        reply_send(reply, 200, outcome);
    json_decref(hold);
}
