// SPDX-License-Identifier: BSD-3-Clause
// One sandbox's name under every order of operations and faults, and what must hold throughout.
//
// A step is one callback of control's loop, or one request that a worker serves. `outside` begins
// operations and causes faults without end, but only while fewer than AT_ONCE are under way, and
// that keeps the states finite. It may stop at any moment, and then all must come to rest.
//
// tables.pml is printed from the C tables by tables.c. It has the states, the events, state_step()
// and the sets of roles. search.py gives AT_ONCE, WORKERS, the choices of their roles (CASTS), and
// SUM(f), which adds up f(w) over the workers.

// Spin reports an assertion's text, so each is a variable that is named for its claim.
hidden byte nothing_passes_after_a_cut, nothing_passes_after_a_halt_of_all,
    nothing_passes_after_the_fast_paths_own_cut, no_worker_knows_a_detached_sandbox,
    nothing_passes_under_an_old_policy, every_step_is_in_the_table, no_alarm_is_lost,
    a_release_forgives_all_before_it, no_slot_is_attached_twice, every_operation_ends,
    control_and_workers_agree, releases_come_one_at_a_time, the_model_has_room;
#define require(claim, condition) claim = (condition); assert(claim)

// What has been promised. Control's steps write these, and never read them.
bit cut_is_acknowledged;    // until a release
bit has_cut_itself;         // the fast path has; until that is acknowledged
bit policy_is_acknowledged; // the watched one

#define passes(w) (is_among(w, ROLES_TO_WORLD) && is_active(w))

byte life, quarantine;

#include "tables.pml"
#include "workers.pml"
#include "control.pml"

bit has_begun, has_stopped;

#define is_gone (life == 0 || life == LIFE_CLOSING)
#define faults_of(w) \
    ((workers[w].process != RUNNING || replies[w]??[true, _]) + (workers[w].spooled != NO_RECORD))
#define is_backlogged(w) (len(requests[w]) + len(replies[w]) >= AT_ONCE)
#define may_begin \
    (has_begun && !has_stopped && batch_count + SUM(faults_of) < AT_ONCE && !SUM(is_backlogged))

#define passes_after_a_cut(w) (cut_is_acknowledged && passes(w))
#define passes_after_its_own_cut(w) (has_cut_itself && is_among(w, ROLES_CUTS) && passes(w))
#define passes_under_an_old_policy(w) (policy_is_acknowledged && passes(w) && !workers[w].policy)
#define knows_it_when_gone(w) (is_gone && workers[w].knows)
#define has_a_record_when_gone(w) (is_gone && workers[w].spooled)
#define disagrees(w) \
    (workers[w].process != RUNNING || workers[w].knows != sandbox_is_live || \
     workers[w].cut != sandbox_is_cut || workers[w].policy != policy)
#define NEVER(claim, fault) :: d_step { SUM(fault) -> require(claim, false) }

inline check_rest()
{
    require(every_operation_ends,
            batch_count == 0 && references == 0 && cuts_pending == 0 && releases_pending == 0 &&
            (life == 0 || (sandbox_is_live && quarantine & QUARANTINE_SETTLED)));
    require(control_and_workers_agree, !SUM(disagrees) && (life == 0 || sandbox_is_cut == hold))
}

// All of control's callbacks wait in one queue.
active proctype control()
{
end:
    do :: atomic {
        if
        :: d_step { due?ON_SERVICES_ATTACHED, current -> on_services_attached() }
        :: d_step { due?ON_FASTPATH_ATTACHED, current -> on_fastpath_attached() }
        :: d_step { due?ON_REATTACHED, current -> on_reattached() }
        :: d_step { due?ON_FASTPATH_DETACHED, current -> on_fastpath_detached() }
        :: d_step { due?ON_FLOWS_ENDED, current -> on_flows_ended() }
        :: d_step { due?ON_SSHD_DETACHED, current -> on_sshd_detached() }
        :: d_step { due?ON_SERVICES_DETACHED, current -> on_services_detached() }
        :: d_step { due?SANDBOX_UNREF, current -> sandbox_unref() }
        :: d_step { due?ON_POLICY_APPLIED, current -> on_policy_applied() }
        :: d_step { due?ON_CUT, current -> on_cut() }
        :: d_step { due?ON_WORKERS_FLUSHED, current -> on_workers_flushed() }
        :: d_step { due?ON_RECONNECTED, current -> on_reconnected() }
        fi;
        d_step { free_batch(current) }
    } od
}

#define W (_pid - 1)
#define this workers[W]
#define may_fail (!has_stopped && batch_count + SUM(faults_of) < AT_ONCE)
#define may_alarm (is_active(W) && is_among(W, ROLES_EVENTS) && !this.spooled && may_begin)

inline record(w, kind)
{
    workers[w].spooled = kind;
    workers[w].cut = is_among(w, ROLES_CUTS);
    has_cut_itself = has_cut_itself || workers[w].cut
}

inline restart(w)
{
    workers[w].process = RUNNING;
    workers_attach_all(w)
}

active [WORKERS] proctype supervised_worker()
{
end:
    do
    // What it does.
    :: d_step { may_serve(W) -> serve(W, false) }
    :: d_step { may_serve(W) && this.process == RUNNING && may_fail -> serve(W, true) }
    :: d_step { may_alarm -> record(W, FIRST_RECORD) }
    :: d_step { may_alarm -> record(W, REPEATED_RECORD) }
    // It crashes, or is killed for its silence.
    :: d_step { this.process == RUNNING && may_begin -> kill_process(W) }
    // What control does about it.
    :: d_step { this.process == RUNNING && this.attach_waits -> build_attach(W) }
    :: d_step { this.process == RUNNING && len(replies[W]) > 0 -> read_reply(W) }
    :: d_step { this.spooled -> read_spool(W) }
    :: d_step { this.process == DYING -> reap(W); read_spool(W) }
    :: d_step { this.process == DOWN -> restart(W) }
    od
}

active proctype outside()
{
    atomic { if CASTS fi; has_begun = true }
    do
    :: d_step { life == 0 && may_begin -> begin_life(LIFE_ATTACHING, true) }
    :: d_step { life == 0 && may_begin -> begin_life(LIFE_RESTORING, true) }
    :: d_step { life == 0 && may_begin -> begin_life(LIFE_ATTACHING, false) }
    :: d_step { sandbox_is_live && may_begin -> lifecycle_set_policy(false) }
    :: d_step { sandbox_is_live && !policy && may_begin -> lifecycle_set_policy(true) }
    :: d_step { sandbox_is_live && may_begin -> lifecycle_detach() }
    // A user's halt of this sandbox alone is the same, but needs it to be live.
    :: d_step { life != 0 && may_begin -> api_halt_all() }
    // An alarm from the API, or from the watch on its link.
    :: d_step { life & (LIFE_LIVE | LIFE_DETACHING) && may_begin -> quarantine_begin(false) }
    :: d_step { may_begin -> release_approve() }
    :: d_step { true -> has_stopped = true }; break
    od;
    // A cycle through this label is work that never ends.
accept:
    timeout;
    d_step { check_rest() }
}

// It can act in any state, so these hold in all of them.
active proctype promises()
{
end:
    if
    NEVER(nothing_passes_after_a_cut, passes_after_a_cut)
    NEVER(nothing_passes_after_the_fast_paths_own_cut, passes_after_its_own_cut)
    NEVER(nothing_passes_under_an_old_policy, passes_under_an_old_policy)
    NEVER(no_worker_knows_a_detached_sandbox, knows_it_when_gone)
    NEVER(no_alarm_is_lost, has_a_record_when_gone)
    fi
}
