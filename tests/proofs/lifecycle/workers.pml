// SPDX-License-Identifier: BSD-3-Clause
// The workers, and control's supervisor of them: batches, queues, deaths. model.pml has the theory.

mtype = { ATTACH, POLICY, CUT, DETACH, PING, FLUSH };

#define NO_BATCH 255
// What is under way can begin more, so these are wider. `the_model_has_room` checks them.
#define BATCHES (2 * AT_ONCE + WORKERS - 1)
#define QUEUE (2 * AT_ONCE + 1)

typedef Batch {
    mtype done;    // the callback
    byte open;
    byte worker;   // that ON_REATTACHED is about
    bit binding;
    bit refused;
    bit lost;
    bit overtaken; // for an approval: halts_logged has moved on
    bit watched;   // for a change of policy: see `policy`
};
Batch batches[BATCHES + 1]; // oldest first; the last stays empty
byte batch_count;
chan due = [BATCHES] of { mtype, byte }; // the callbacks that wait in the event loop

#define RUNNING 0
#define DYING 1 // it has been killed or has crashed, and may act until it is reaped
#define DOWN 2

typedef Worker {
    byte process;
    byte spooled; // an alarming record that control has not read
    // Its entry in the table of sandboxes.
    bit knows;
    bit cut;
    bit policy;
    // An attach is built only when it can be sent.
    bit attach_waits;
    bit attach_cut;
    bit attach_policy;
};
Worker workers[WORKERS];
byte roles[WORKERS];
chan requests[WORKERS] = [QUEUE] of { mtype, bit, byte }; // the op, its value and its batch
chan replies[WORKERS] = [QUEUE] of { bit, byte };         // whether it is refused, and the batch

#define is_among(w, set) ((set) >> roles[w] & 1)
#define is_active(w) (workers[w].knows && !workers[w].cut)
#define has_record(w) (workers[w].spooled != 0)
#define may_serve(w) \
    (len(requests[w]) > 0 && !(workers[w].attach_waits && requests[w]?[ATTACH, _, _]))

// These hold nothing from one step to the next.
hidden byte made, settled, op, value, is_refused, freed, slot, turn;

inline new_batch(is_binding, callback)
{
    require(the_model_has_room, batch_count < BATCHES);
    made = batch_count;
    batches[made].done = callback;
    batches[made].binding = is_binding;
    batches[made].open = 1;
    batch_count++
}

inline close_batch(batch)
{
    batches[batch].open--;
    if
    :: batches[batch].open == 0 -> due!batches[batch].done, batch
    :: else
    fi
}

#define renumbered(batch) (batch - (batch != NO_BATCH && batch > freed))

// The later ones move up, so that states do not differ only in how their batches are numbered.
inline free_batch(batch)
{
    freed = batch;
    batch_count--;
    for (slot : freed .. batch_count) {
        batches[slot].done = batches[slot + 1].done;
        batches[slot].open = batches[slot + 1].open;
        batches[slot].worker = batches[slot + 1].worker;
        batches[slot].binding = batches[slot + 1].binding;
        batches[slot].refused = batches[slot + 1].refused;
        batches[slot].lost = batches[slot + 1].lost;
        batches[slot].overtaken = batches[slot + 1].overtaken;
        batches[slot].watched = batches[slot + 1].watched
    }
    for (turn : 1 .. len(due)) {
        due?op, settled;
        due!op, renumbered(settled)
    }
    for (slot : 0 .. WORKERS - 1) {
        for (turn : 1 .. len(requests[slot])) {
            requests[slot]?op, value, settled;
            requests[slot]!op, value, renumbered(settled)
        }
        for (turn : 1 .. len(replies[slot])) {
            replies[slot]?is_refused, settled;
            replies[slot]!is_refused, renumbered(settled)
        }
        skip
    }
    skip
}

// No callback of a binding batch looks at its answer.
inline note_lost(batch, is_lost)
{
    batches[batch].lost = batches[batch].lost || (is_lost && !batches[batch].binding)
}

// The request joins the batch that was made last, if it is awaited.
inline send(w, request, request_value, is_awaited)
{
    require(the_model_has_room, len(requests[w]) + len(replies[w]) < QUEUE);
    if
    :: workers[w].process == DOWN -> note_lost(made, true)
    :: else ->
        batches[made].open = batches[made].open + (is_awaited);
        requests[w]!request, request_value, (is_awaited -> made : NO_BATCH)
    fi
}

inline settle(is_lost)
{
    if
    :: settled != NO_BATCH ->
        note_lost(settled, is_lost);
        close_batch(settled)
    :: else
    fi
}

inline kill_process(w)
{
    workers[w].process = DYING
}

inline read_reply(w)
{
    replies[w]?<is_refused, settled>;
    if
    :: is_refused && (settled == NO_BATCH || batches[settled].binding) -> kill_process(w)
    :: else ->
        replies[w]?is_refused, settled;
        if
        :: is_refused -> batches[settled].refused = true
        :: else
        fi;
        settle(false)
    fi
}

inline forget(w)
{
    workers[w].knows = false;
    workers[w].cut = false;
    workers[w].policy = 0
}

inline clear_attach(w)
{
    workers[w].attach_waits = false;
    workers[w].attach_cut = false;
    workers[w].attach_policy = 0
}

inline reap(w)
{
    workers[w].process = DOWN;
    forget(w);
    clear_attach(w);
    do
    :: len(replies[w]) > 0 ->
        replies[w]?is_refused, settled;
        settle(true)
    :: len(replies[w]) == 0 && len(requests[w]) > 0 ->
        requests[w]?op, value, settled;
        settle(true)
    :: else -> break
    od;
    skip
}

// base/ipc/sandbox_table.c. With `fails` the worker has a fault of its own, and changes nothing.
inline serve(w, fails)
{
    requests[w]?op, value, settled;
    is_refused = fails || ((op == POLICY || op == CUT) && !workers[w].knows);
    if
    :: op == ATTACH ->
        require(no_slot_is_attached_twice, !workers[w].knows);
        workers[w].knows = !is_refused;
        workers[w].cut = !is_refused && workers[w].attach_cut;
        workers[w].policy = !is_refused && workers[w].attach_policy;
        clear_attach(w)
    :: op == POLICY && !is_refused -> workers[w].policy = value
    :: op == CUT && !is_refused -> workers[w].cut = value
    :: op == DETACH && !is_refused -> forget(w)
    :: else
    fi;
    replies[w]!is_refused, settled
}
