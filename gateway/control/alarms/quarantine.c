// SPDX-License-Identifier: BSD-3-Clause
// Cuts sandboxes off. The workers are told first, since nothing else is as urgent, and the file is
// saved while they answer. Their answer lets the halt be logged, and a pause or a kill follows it.
#include "control/alarms/quarantine.h"

#include <stdlib.h>

#include "control/alarms/pause_kill.h"
#include "control/api/forward.h"
#include "control/log/event_log.h"
#include "control/servers/server.h"
#include "control/workers/requests.h"

struct cutting {
    struct sandbox *sandbox;
    struct halt halt; // its strings and credentials were the caller's, and are gone
    struct reply reply;
    bool logged;
    struct record record;
};

void quarantine_redo_actions(struct sandbox *sandbox)
{
    if (sandbox_is_cut(sandbox) && sandbox->quarantine->killed == sandbox->id)
        pause_kill_act(sandbox, PROCESS_KILL, (struct reply){0});
    else if (sandbox_is_cut(sandbox) && sandbox->quarantine->paused == sandbox->id)
        pause_kill_act(sandbox, PROCESS_PAUSE, (struct reply){0});
}

static void on_cut(void *context, const struct answer *answer)
{
    struct cutting *cutting = context;
    struct sandbox *sandbox = cutting->sandbox;

    (void)answer;
    if (--sandbox->cuts_pending == 0)
        state_step(&sandbox->state, SANDBOX_HALT_DONE);
    if (cutting->halt.on_cut)
        cutting->halt.on_cut(cutting->halt.context);
    cutting->record.head.time = clock_wall();
    if (cutting->logged)
        event_log_append(sandbox, &cutting->record);
    if (cutting->halt.actions & 1U << ACTION_KILL) {
        // What it has started in them is its own too, and killed containers stay attached.
        servers_stop(sandbox, "kill");
        pause_kill_act(sandbox, PROCESS_KILL, cutting->reply);
    } else if (cutting->halt.actions & 1U << ACTION_PAUSE) {
        servers_stop_starting(sandbox, "pause");
        pause_kill_act(sandbox, PROCESS_PAUSE, cutting->reply);
    } else if (cutting->reply.send) {
        reply_send(cutting->reply, 200, sandbox_describe(sandbox));
    }
    free(cutting);
    sandbox_unref(sandbox);
}

void quarantine_begin(struct sandbox *sandbox, const struct halt *halt, struct reply reply)
{
    struct cutting *cutting = must_alloc(sizeof(*cutting));
    uint32_t actions = halt->actions & ~pause_kill_lacks(sandbox);
    bool kills = actions & 1U << ACTION_KILL;
    bool pauses = !kills && actions & 1U << ACTION_PAUSE;
    bool fresh = !sandbox_is_cut(sandbox);
    struct error error;

    if (fresh)
        sandbox->quarantine = quarantine_new(halt->cause);
    state_step(&sandbox->state, SANDBOX_HALT);
    sandbox->cuts_pending++;
    workers_cut(sandbox_ref(sandbox), on_cut, cutting);
    forwards_cut(sandbox);
    sandbox_tell_port(sandbox);

    // Some VMMs take a second pause as an error.
    if (pauses && sandbox->quarantine->paused == sandbox->id) {
        pauses = false;
        actions = 0;
    } else if (pauses && sandbox->resume_due) {
        sandbox->resume_due = false;
        actions = 0;
    }
    cutting->sandbox = sandbox;
    cutting->halt = *halt;
    cutting->halt.actions = actions;
    cutting->reply = reply;
    cutting->logged = fresh || kills || pauses || halt->credentials;
    event_log_begin(&cutting->record, "halt");
    record_text(&cutting->record, "control.cause", halt->cause);
    if (kills)
        sandbox->quarantine->killed = sandbox->id;
    if (pauses)
        sandbox->quarantine->paused = sandbox->id;
    if (!kills && sandbox->quarantine->paused == sandbox->id)
        record_flag(&cutting->record, "control.paused", true);
    if (halt->credentials)
        credentials_record(&cutting->record, halt->credentials);
    record_text(&cutting->record, "control.reason", halt->reason);
    // Earlier approvals are void, because they were given without knowing of this halt.
    if (cutting->logged) {
        sandbox->quarantine->approval_count = 0;
        sandbox->halts_logged++;
        if (!quarantine_store_force(sandbox->name, sandbox->quarantine, &error))
            reply = reply_with_fault(reply, 500,
                                     "'%s' is cut off, but that would not outlast a restart: %s",
                                     sandbox->name, error.text);
        cutting->reply = quarantine_store_sync(sandbox->name, reply);
    }
}
