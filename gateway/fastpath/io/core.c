// SPDX-License-Identifier: BSD-3-Clause
// A core's set of ports, and the ways in which other threads reach it.
#include "fastpath/io/core.h"

#include <errno.h>
#include <rte_ring.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "fastpath/io/dpdk.h"

void core_start_polling(struct core *core, struct port *port)
{
    port->last_busy = core->now;
    if (port->kind->want_wake)
        port->kind->want_wake(port, false);
    if (!port->hot) {
        port->hot = true;
        port->next_hot = core->hot;
        core->hot = port;
    }
}

bool core_add_port(struct core *core, struct port *port)
{
    struct epoll_event watch = {.events = EPOLLIN, .data.ptr = port};

    port->reader = core;
    if (!port->kind->polled)
        return epoll_ctl(core->epoll, EPOLL_CTL_ADD, port->fd, &watch) == 0;
    core_start_polling(core, port);
    return true;
}

void core_remove_port(struct core *core, struct port *port)
{
    if (!port->kind->polled)
        epoll_ctl(core->epoll, EPOLL_CTL_DEL, port->fd, NULL);
    if (!port->hot)
        return;

    struct port **at = &core->hot;
    while (*at != port)
        at = &(*at)->next_hot;
    *at = port->next_hot;
    port->hot = false;
}

void core_hand_over(struct core *core, const struct frame *frame)
{
    struct frame handed = *frame;

    handed.flags |= FRAME_HANDED_OVER;
    if (rte_ring_enqueue_elem(core->handed, &handed, sizeof(handed)) < 0)
        frame_release(frame);
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_exchange(&core->asleep, false))
        eventfd_write(core->wake, 1);
}

void semaphore_wait(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        INVARIANT(errno == EINTR);
}

void core_call(struct core *core, void (*function)(struct core *core, void *context), void *context)
{
    pthread_mutex_lock(&core->call_lock);
    core->call_context = context;
    atomic_store(&core->call, function);
    eventfd_write(core->wake, 1);
    semaphore_wait(&core->call_done);
    pthread_mutex_unlock(&core->call_lock);
}
