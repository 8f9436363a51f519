// SPDX-License-Identifier: BSD-3-Clause
// Control's operations on one sandbox. An inline that is named after a function of control stands
// for it, and a name in capitals for a pointer to it. tie.py holds each to the C.

mtype = {
    ON_SERVICES_ATTACHED, ON_FASTPATH_ATTACHED, ON_REATTACHED, ON_FASTPATH_DETACHED, ON_FLOWS_ENDED,
    ON_SSHD_DETACHED, ON_SERVICES_DETACHED, CLOSE_PORT, SANDBOX_UNREF, FINISH_DETACH,
    ON_POLICY_APPLIED, ON_CUT, ON_WORKERS_FLUSHED, ON_RECONNECTED
};

// struct sandbox. Its `life` and `quarantine` are 0 while the name is not attached.
short known_to;
byte references, cuts_pending, releases_pending;
mtype on_unreferenced;
bit failure;
bit hold; // the name's file in holds/

// Control never looks into a policy, so it is enough to follow any one change. Those before it set
// the policy 0, and it and those after it set 1.
bit policy;

#define NO_RECORD 0
#define FIRST_RECORD 1 // of its reason
#define REPEATED_RECORD 2

#define sandbox_is_live (life == LIFE_LIVE)
#define sandbox_is_cut ((quarantine & QUARANTINE_CUT) != 0)
#define answer batches[current]

hidden byte current, at, is_fresh, source;

// workers/requests.c

inline queue_attach(w)
{
    send(w, ATTACH, 0, true);
    workers[w].attach_waits = workers[w].process != DOWN;
    workers[w].attach_cut = workers[w].attach_waits && sandbox_is_cut
}

inline build_attach(w)
{
    workers[w].attach_waits = false;
    workers[w].attach_cut = workers[w].attach_cut || sandbox_is_cut;
    workers[w].attach_policy = policy
}

inline workers_attach(which)
{
    for (at : 0 .. WORKERS - 1) {
        if
        :: is_among(at, which) ->
            known_to = known_to | 1 << roles[at];
            queue_attach(at)
        :: else
        fi
    }
}

inline send_to_those_who_know(which, request, request_value)
{
    for (at : 0 .. WORKERS - 1) {
        if
        :: is_among(at, (which) & known_to) -> send(at, request, request_value, true)
        :: else
        fi
    }
}

inline workers_detach(which)
{
    send_to_those_who_know(which, DETACH, 0);
    known_to = known_to & ~(which)
}

inline workers_cut_for_detach(role)
{
    send_to_those_who_know(1 << role, CUT, true)
}

#define is_awaited_in(request) (request != CUT || !sandbox_is_cut || is_among(at, ROLES_CUT_WAITS))

inline workers_change(request, request_value, callback)
{
    new_batch(true, callback);
    for (at : 0 .. WORKERS - 1) {
        if
        :: is_among(at, known_to) -> send(at, request, request_value, is_awaited_in(request))
        :: !is_among(at, known_to) && life == LIFE_DETACHING ->
            send(at, PING, 0, is_awaited_in(request))
        :: else
        fi
    }
    close_batch(made)
}

inline workers_policy(callback)
{
    workers_change(POLICY, policy, callback)
}

inline workers_cut(callback)
{
    workers_change(CUT, sandbox_is_cut, callback)
}

inline workers_flush(callback)
{
    new_batch(true, callback);
    send_to_those_who_know(known_to, FLUSH, 0);
    close_batch(made)
}

inline sandbox_ref()
{
    references++
}

inline reattach(w)
{
    new_batch(false, ON_REATTACHED);
    batches[made].worker = w;
    sandbox_ref();
    queue_attach(w);
    close_batch(made)
}

inline workers_attach_all(w)
{
    if
    :: is_among(w, known_to) -> reattach(w)
    :: else
    fi
}

// The end of a detach, in sandboxes/lifecycle.c

inline finish_detach()
{
    life = 0;
    quarantine = 0;
    failure = false;
    policy = 0;
    policy_is_acknowledged = false
}

inline close_port()
{
    state_step(SANDBOX_DETACH_DONE);
    on_unreferenced = FINISH_DETACH;
    sandbox_ref();
    // A port may take its time to close.
    new_batch(false, SANDBOX_UNREF);
    close_batch(made)
}

inline sandbox_unref()
{
    references--;
    if
    :: references == 0 && on_unreferenced == CLOSE_PORT -> close_port()
    :: references == 0 && on_unreferenced == FINISH_DETACH ->
        on_unreferenced = 0;
        finish_detach()
    :: else
    fi
}

// alarms/quarantine.c, and the records that lead there

inline overtake_approvals()
{
    for (at : 0 .. BATCHES - 1) {
        batches[at].overtaken = batches[at].done == ON_WORKERS_FLUSHED
    }
    skip
}

inline quarantine_begin(is_by_user)
{
    is_fresh = !sandbox_is_cut;
    state_step(SANDBOX_HALT);
    cuts_pending++;
    sandbox_ref();
    workers_cut(ON_CUT);
    if
    :: is_fresh || is_by_user ->
        hold = true;
        overtake_approvals()
    :: else
    fi
}

inline on_cut()
{
    cuts_pending--;
    if
    :: cuts_pending == 0 -> state_step(SANDBOX_HALT_DONE)
    :: else
    fi;
    cut_is_acknowledged = true;
    has_cut_itself = false;
    sandbox_unref()
}

inline read_spool(w)
{
    if
    :: workers[w].spooled == FIRST_RECORD || (workers[w].spooled && !sandbox_is_cut) ->
        quarantine_begin(false)
    :: else
    fi;
    workers[w].spooled = NO_RECORD
}

inline spools_drain()
{
    for (source : 0 .. WORKERS - 1) {
        read_spool(source)
    }
    skip
}

inline api_halt_all()
{
    if
    :: life != LIFE_CLOSING -> quarantine_begin(true)
    :: else -> require(nothing_passes_after_a_halt_of_all, !SUM(passes))
    fi
}

// alarms/release.c

inline reconnect()
{
    sandbox_ref();
    state_step(SANDBOX_RELEASE);
    releases_pending++;
    workers_cut(ON_RECONNECTED)
}

inline on_reconnected()
{
    // Control would wait for the last of several, but an approval's flush follows this batch.
    require(releases_come_one_at_a_time, releases_pending == 1);
    releases_pending--;
    state_step(SANDBOX_RELEASE_DONE);
    sandbox_unref()
}

// Only the last approval changes anything. One that a halt has overtaken excuses no traffic.
inline approve(is_informed)
{
    if
    :: (life == 0 && hold) || (sandbox_is_live && sandbox_is_cut) ->
        require(a_release_forgives_all_before_it, !SUM(has_record));
        hold = false;
        cut_is_acknowledged = cut_is_acknowledged && !(is_informed);
        if
        :: life != 0 -> reconnect()
        :: else
        fi
    :: else
    fi
}

inline on_workers_flushed()
{
    spools_drain();
    if
    :: quarantine == QUARANTINE_CUTTING && sandbox_is_live ->
        workers_flush(ON_WORKERS_FLUSHED);
        batches[made].overtaken = answer.overtaken
    :: else ->
        if
        :: !answer.overtaken -> approve(!answer.overtaken)
        :: else
        fi;
        sandbox_unref()
    fi
}

inline release_approve()
{
    if
    :: sandbox_is_cut && sandbox_is_live ->
        sandbox_ref();
        workers_flush(ON_WORKERS_FLUSHED)
    :: else -> approve(true)
    fi
}

// sandboxes/lifecycle.c

inline send_detach(which, callback)
{
    new_batch(true, callback);
    workers_detach(which);
    close_batch(made)
}

inline begin_detach(event)
{
    state_step(event);
    sandbox_ref();
    send_detach(1 << ROLE_FASTPATH, ON_FASTPATH_DETACHED)
}

inline on_fastpath_detached()
{
    new_batch(true, ON_FLOWS_ENDED);
    workers_detach(~(1 << ROLE_FASTPATH | 1 << ROLE_HONEYNET | 1 << ROLE_SSHD));
    workers_cut_for_detach(ROLE_HONEYNET);
    close_batch(made)
}

inline on_flows_ended()
{
    send_detach(1 << ROLE_SSHD, ON_SSHD_DETACHED)
}

inline on_sshd_detached()
{
    send_detach(1 << ROLE_HONEYNET, ON_SERVICES_DETACHED)
}

inline on_services_detached()
{
    spools_drain();
    on_unreferenced = CLOSE_PORT;
    sandbox_unref()
}

inline lifecycle_detach()
{
    begin_detach(SANDBOX_DETACH)
}

inline lifecycle_give_up()
{
    failure = failure || !(life & LIFE_ENDING);
    if
    :: sandbox_is_live -> lifecycle_detach()
    :: else
    fi
}

inline report_refusal()
{
    lifecycle_give_up()
}

inline on_reattached()
{
    if
    :: answer.refused && is_among(answer.worker, known_to) -> report_refusal()
    :: else
    fi;
    sandbox_unref()
}

inline fail_attach()
{
    failure = true;
    begin_detach(SANDBOX_ATTACH_FAILED)
}

inline check_answer()
{
    if
    :: failure || answer.refused || (answer.lost && life != LIFE_RESTORING) -> fail_attach()
    :: else
    fi
}

inline send_attach()
{
    new_batch(false, ON_SERVICES_ATTACHED);
    workers_attach(~(1 << ROLE_FASTPATH));
    close_batch(made)
}

inline on_services_attached()
{
    check_answer();
    if
    :: !failure ->
        new_batch(false, ON_FASTPATH_ATTACHED);
        workers_attach(1 << ROLE_FASTPATH);
        close_batch(made)
    :: else
    fi
}

inline on_fastpath_attached()
{
    check_answer();
    if
    :: !failure -> state_step(SANDBOX_ATTACH_DONE)
    :: else
    fi
}

inline begin_life(first, port_opens)
{
    life = first;
    quarantine = (hold -> QUARANTINE_QUARANTINED : QUARANTINE_FREE);
    if
    :: port_opens -> send_attach()
    :: else -> fail_attach()
    fi
}

inline lifecycle_set_policy(is_watched)
{
    policy = policy || is_watched;
    sandbox_ref();
    workers_policy(ON_POLICY_APPLIED);
    batches[made].watched = is_watched
}

inline on_policy_applied()
{
    spools_drain();
    policy_is_acknowledged = policy_is_acknowledged || answer.watched;
    sandbox_unref()
}
