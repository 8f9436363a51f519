// SPDX-License-Identifier: BSD-3-Clause
// The `honeynet` process: accepts sandboxes' denied flows from the fast path and the inspector,
// and sends their uploads to control.
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/tls.h"
#include "base/turns.h"
#include "honeynet/decoys/table.h"
#include "honeynet/io/backend.h"
#include "honeynet/io/connection.h"
#include "honeynet/io/handover.h"

enum {
    BATCH = 32,               // from one socket, before the others get their turn
    QUEUE_BATCHES = 128,      // as many as can wait at one
    ACCEPT_PAUSE_US = 100000, // when descriptors run out
};

struct source;

// Both take one batch, and return whether more may wait. A flow may have ended by now, and what it
// had sent is recorded all the same.
static bool take_connections(struct source *source);
static bool take_datagrams(struct source *source);

static const struct {
    const char *name;
    bool (*take)(struct source *source);
} source_kinds[] = {
    {"tcp4", take_connections},
    {"tcp6", take_connections},
    {"udp4", take_datagrams},
    {"udp6", take_datagrams},
};

struct source {
    struct process *process;
    struct event *watch;
    bool (*take)(struct source *source);
};

struct process {
    struct honeynet honeynet;
    struct tickets *tickets;
    struct source sources[COUNT_OF(source_kinds)];
    struct handovers *handovers;
    struct event *resume;
};

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)fd, (void)what;
    for (size_t i = 0; i < COUNT_OF(process->sources); i++)
        event_add(process->sources[i].watch, NULL);
}

static bool take_connections(struct source *source)
{
    struct process *process = source->process;
    int listener = event_get_fd(source->watch);

    for (int i = 0; i < BATCH; i++) {
        struct sockaddr_storage peer;
        int fd = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct ticket ticket;

        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            event_del(source->watch);
            evtimer_add(process->resume, &(struct timeval){.tv_usec = ACCEPT_PAUSE_US});
        }
        if (fd < 0)
            return false;
        if (tickets_find_latest(process->tickets, (struct sockaddr *)&peer, &ticket))
            connection_open(&process->honeynet, fd, &ticket);
        else
            fd_close(&fd);
    }
    return true;
}

static void on_handover(void *honeynet, int fd, const struct ticket *ticket)
{
    connection_open(honeynet, fd, ticket);
}

static void on_channel(void *honeynet, int fd, const struct ticket *ticket)
{
    connection_open_channel(honeynet, fd, ticket);
}

static bool take_datagrams(struct source *source)
{
    static uint8_t bytes[65536];
    struct process *process = source->process;
    struct evbuffer *reply = buffer_create();
    int fd = event_get_fd(source->watch), count = 0;

    for (; count < BATCH; count++) {
        struct sockaddr_storage storage;
        struct sockaddr *peer = (struct sockaddr *)&storage;
        socklen_t peer_size = sizeof(storage);
        ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, peer, &peer_size);
        struct decoy_sandbox *sandbox;
        struct ticket ticket;
        struct decoy_flow flow;

        if (size < 0)
            break;
        if (!tickets_find_latest(process->tickets, peer, &ticket) ||
            !(sandbox = sandbox_table_find(process->honeynet.sandboxes, ticket.sandbox)))
            continue;
        decoy_flow_begin(&flow, sandbox, &ticket);
        turn_begin(ticket.sandbox, NULL);
        datagram_answer(&flow, bytes, (size_t)size, reply);
        turn_end();
        if (evbuffer_get_length(reply) > 0 && !sandbox->entry.cut)
            sendto(fd, buffer_bytes(reply), evbuffer_get_length(reply), 0, peer, peer_size);
        evbuffer_drain(reply, evbuffer_get_length(reply));
    }
    buffer_destroy(reply);
    return count == BATCH;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct source *source = context;

    (void)fd, (void)what;
    source->take(source);
}

static void take_waiting(void *context)
{
    struct process *process = context;

    for (struct source *at = process->sources; at < process->sources + COUNT_OF(source_kinds); at++)
        for (int batches = 0; batches < QUEUE_BATCHES && at->take(at); batches++)
            continue;
    handovers_take_waiting(process->handovers);
    handovers_take_waiting(process->honeynet.sshd);
}

static bool start(struct worker *worker, struct message *message, struct error *error)
{
    struct process *process = must_alloc(sizeof(*process));
    struct honeynet *honeynet = &process->honeynet;
    int fd;

    worker->state = process;
    turns_start(worker->base);
    honeynet->base = worker->base;
    honeynet->sandboxes = &worker->sandboxes;
    decoy_sandboxes_start(take_waiting, process);
    decoy_uploads_start(message);
    process->handovers = handovers_new(worker->base, message, "decoy", on_handover, honeynet);
    process->resume = evtimer_new(worker->base, on_resume, process);
    honeynet->sshd = handovers_new(worker->base, message, "ssh", on_channel, honeynet);
    if (!message_need_fd(message, "backends", &fd, error))
        return false;
    honeynet->backends = backends_new(worker->base, fd);
    if (!message_need_fd(message, "signer", &fd, error))
        return false;
    honeynet->signer = leaf_link_new(worker->base, fd);
    if (!(honeynet->tls = tls_server_context(error)) ||
        !message_need_fd(message, "tickets", &fd, error))
        return false;
    process->tickets = tickets_map(fd, false, error);
    fd_close(&fd);

    for (size_t i = 0; process->tickets && i < COUNT_OF(source_kinds); i++) {
        struct source *source = &process->sources[i];

        if (!message_need_fd(message, source_kinds[i].name, &fd, error))
            return false;
        if (source_kinds[i].take == take_connections)
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        source->process = process;
        source->take = source_kinds[i].take;
        source->watch = event_new(worker->base, fd, EV_READ | EV_PERSIST, on_ready, source);
        if (!source->watch || event_add(source->watch, NULL) < 0)
            return fail(error, "cannot watch the descriptor '%s'", source_kinds[i].name);
    }
    return process->tickets != NULL;
}

static void stop(struct worker *worker)
{
    struct process *process = worker->state;

    for (size_t i = 0; i < COUNT_OF(process->sources); i++)
        event_free(process->sources[i].watch);
    handovers_free(process->handovers);
    handovers_free(process->honeynet.sshd);
    backends_free(process->honeynet.backends);
    event_free(process->resume);
    leaf_link_free(process->honeynet.signer);
    SSL_CTX_free(process->honeynet.tls);
    tickets_free(process->tickets);
    turns_stop();
    free(process);
}

// It makes socket pairs for sshd and memory files for uploads. It connects only to honeypots, and
// its namespace has no route to the world. It has no connect(), with which it could redirect a
// socket of the host's network that an inspector passed it: see stream_connect().
static const char *const syscalls[] = {
    "accept4",    "recvfrom",     "sendto:fastopen", "shutdown", "setsockopt:tcp",
    "socketpair", "memfd_create", "fcntl",           "lseek",    "fstatfs",
    "socket",     "getsockopt",   "writev",          NULL,
};

static const struct worker_role honeynet_role = {
    .name = "honeynet",
    .confinement = {.syscalls = syscalls},
    .start = start,
    .stop = stop,
    .sandboxes = &decoy_sandbox_hooks,
};
WORKER_ROLE(honeynet_role);
