// SPDX-License-Identifier: BSD-3-Clause
// The loop of a core.
//
// A port that is a descriptor is served whenever epoll reports it. A polled port is hot, and read
// in every round, until it has been idle for a moment; it then asks to be woken and leaves the
// list. Each round also answers one call from another thread, takes the frames that other cores
// handed over, and expires flows. With no busy port, the core sleeps in epoll until work is due.
#include "fastpath/io/loop.h"

#include <errno.h>
#include <rte_lcore.h>
#include <rte_ring.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "fastpath/io/dispatch.h"
#include "fastpath/io/dpdk.h"
#include "fastpath/io/guest_memory.h"

enum {
    HANDED_MAX = 512,
    EVENTS_AT_ONCE = 64,
    SPIN_MICROSECONDS = 50,
    ROUNDS_BETWEEN_EPOLLS = 16, // at the descriptors, while polled ports keep it busy
    FLUSH_MILLISECONDS = 250,
    DRAINED_FRAMES_MAX = 4096,
};

static size_t serve(struct core *core, struct port *port)
{
    struct frame frames[BURST];
    size_t count = port->kind->receive(port, frames);

    if (count > 0)
        dispatch(core, port->gate, port->sandbox, frames, count);
    if (port->failed)
        core_remove_port(core, port);
    return count;
}

// A port may rest once it has asked to be woken and has been found empty after that.
static bool can_stop_polling(struct core *core, struct port *port)
{
    port->kind->want_wake(port, true);
    if (serve(core, port) == 0)
        return true;
    core_start_polling(core, port);
    return false;
}

// Returns whether any is worth polling again at once.
static bool poll_hot_ports(struct core *core)
{
    bool busy = false;

    for (struct port **at = &core->hot, *port; (port = *at);) {
        if (core->now < port->throttled_until) {
            at = &port->next_hot;
            continue;
        }
        bool idle = serve(core, port) == 0;

        if (!idle)
            port->last_busy = core->now;
        else if (!core->woke_service && core->now - port->last_busy < SPIN_MICROSECONDS)
            idle = false;
        else if (port->kind->want_wake)
            idle = can_stop_polling(core, port);

        busy |= !idle;
        // It may only have lacked buffers, and a guest whose ring is full wakes nobody again.
        if (idle && port->kind->want_wake && burst_has_buffers()) {
            *at = port->next_hot;
            port->hot = false;
        } else {
            at = &port->next_hot;
        }
    }
    return busy;
}

static bool take_handed(struct core *core)
{
    struct frame frames[BURST];
    size_t count = rte_ring_dequeue_burst_elem(core->handed, frames, sizeof(*frames), BURST, NULL);

    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && frames[end].from == frames[start].from;)
            end++;
        dispatch(core, frames[start].from, NULL, frames + start, end - start);
    }
    return count > 0;
}

// A guest whose bursts cost too much must not hold the core up here either.
static void drain_on_core(struct core *core, void *context)
{
    struct port *port = context;
    size_t drained = 0, count = 1;

    while (count > 0 && drained + BURST <= DRAINED_FRAMES_MAX && core->now >= port->throttled_until)
        drained += count = serve(core, port);
}

void drain_port(struct port *port)
{
    if (port->reader)
        core_call(port->reader, drain_on_core, port);
}

static void drain_handed(struct core *core, void *context)
{
    (void)context;
    for (size_t left = HANDED_MAX / BURST; left > 0 && take_handed(core);)
        left--;
}

// The cores share a kernel interface, and each has its own queue of a DPDK device.
void drain_inside_link(struct core *owner)
{
    struct plant *plant = owner->plant;

    for (struct core *core = plant->cores; core < plant->cores + plant->core_count; core++) {
        if (core->inside->reader == core)
            drain_port(core->inside);
    }
    core_call(owner, drain_handed, NULL);
}

static void answer_call(struct core *core)
{
    void (*function)(struct core *, void *) =
        atomic_load_explicit(&core->call, memory_order_acquire);

    if (!function)
        return;
    atomic_store(&core->call, NULL);
    function(core, core->call_context);
    dispatch_flush(core);
    sem_post(&core->call_done);
}

static void read_clocks(struct core *core, bool both)
{
    uint64_t now = clock_steady();

    core->wall = both ? clock_wall() : core->wall + (now - core->now);
    core->now = now;
    engine_set_time(core->engine, core->now, core->wall);
}

static int milliseconds_until(const struct core *core, uint64_t due)
{
    // A port that cannot wake us is looked at now and then.
    if (core->hot)
        return 1;
    if (due == UINT64_MAX)
        return -1;
    return due > core->now ? (int)((due - core->now) / MILLISECOND) + 1 : 0;
}

static void serve_descriptors(struct core *core, int timeout)
{
    struct epoll_event events[EVENTS_AT_ONCE];

    if (timeout != 0 && core->plant->core_count > 1) {
        atomic_store(&core->asleep, true);
        if (!rte_ring_empty(core->handed))
            timeout = 0;
    }
    int count = epoll_wait(core->epoll, events, EVENTS_AT_ONCE, timeout);

    atomic_store_explicit(&core->asleep, false, memory_order_relaxed);
    core->woke_kernel = false;
    core->woke_service &= timeout == 0;
    read_clocks(core, true);
    for (int i = 0; i < count; i++) {
        struct port *port = events[i].data.ptr;

        if (port && port->kind->polled)
            core_start_polling(core, port);
        else if (port)
            serve(core, port);
    }
}

static _Noreturn void loop(struct core *core)
{
    uint64_t due = 0;
    uint64_t flush_due = UINT64_MAX;
    bool busy = true;

    for (unsigned round = 0;; round++) {
        if (!busy || core->woke_kernel || round % ROUNDS_BETWEEN_EPOLLS == 0)
            serve_descriptors(core, busy ? 0 : milliseconds_until(core, size_min(due, flush_due)));
        else
            read_clocks(core, false);
        // Calls come only here, where no event for a port that they might free is in hand.
        answer_call(core);
        busy = poll_hot_ports(core);
        if (core->plant->core_count > 1)
            busy |= take_handed(core);

        due = size_min(engine_tick(core->engine), batching_tick(&core->batching, core->now));
        dispatch_flush(core);
        if (core->now >= flush_due) {
            recorders_flush(core->wall);
            flush_due = UINT64_MAX;
        }
        if (flush_due == UINT64_MAX && recorders_pending())
            flush_due = core->now + FLUSH_MILLISECONDS * MILLISECOND;
    }
}

static void *run(void *context)
{
    struct core *core = context;

    // This gives the thread a cache of buffers; without one it only runs slower.
    rte_thread_register();
    touching_sandbox = false;
    batching_init(&core->batching);
    sem_post(&core->call_done);
    semaphore_wait(&core->plant->go);
    read_clocks(core, true);
    loop(core);
}

bool core_start(struct core *core, int cpu, struct error *error)
{
    struct epoll_event watch = {.events = EPOLLIN | EPOLLET};
    char name[16];

    snprintf(name, sizeof(name), "sp-core%u", core->number % LIMIT_FAST_PATH_CORES);
    core->epoll = epoll_create1(EPOLL_CLOEXEC);
    core->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (core->epoll < 0 || core->wake < 0 ||
        epoll_ctl(core->epoll, EPOLL_CTL_ADD, core->wake, &watch) < 0)
        return fail_errno(error, "cannot set a core up");
    core->handed =
        rte_ring_create_elem(name, sizeof(struct frame), HANDED_MAX, SOCKET_ID_ANY, RING_F_SC_DEQ);
    if (!core->handed)
        return fail(error, "cannot set a core up: %s", dpdk_last_error());
    pthread_mutex_init(&core->call_lock, NULL);
    sem_init(&core->call_done, 0, 0);
    if ((errno = pthread_create(&core->thread, NULL, run, core)) != 0)
        return fail_errno(error, "cannot start a core");
    pthread_setname_np(core->thread, name);
    semaphore_wait(&core->call_done);
    if (cpu < 0)
        return true;

    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    return (errno = pthread_setaffinity_np(core->thread, sizeof(only), &only)) == 0 ||
           fail_errno(error, "cannot run a core on processor %d", cpu);
}
