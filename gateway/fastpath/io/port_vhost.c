// SPDX-License-Identifier: BSD-3-Clause
// A vhost-user port. The rings and their offload requests are a guest's.
//
// Three threads meet here. The main thread connects and disconnects. The library's thread tells of
// devices and rings; it holds a ring's lock while telling of that ring, so it must not wait for the
// core then. The core moves frames, and alone touches `device`.
#include "fastpath/io/port_vhost.h"

#include <fcntl.h>
#include <rte_cycles.h>
#include <rte_vhost.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "fastpath/io/dpdk.h"
#include "fastpath/io/guest_memory.h"
#include "fastpath/io/loop.h"
#include "fastpath/io/relay.h"

#define FEATURE(bit) (UINT64_C(1) << (bit))
#define CLIENT_FLAGS (RTE_VHOST_USER_CLIENT | RTE_VHOST_USER_NO_RECONNECT)
#define NO_SOCKET "/proc/none"

// Rings come in pairs, named here from the guest's side.
enum {
    SANDBOX_RECEIVES,
    SANDBOX_SENDS,
    RINGS_IN_PAIR
};

struct vhost_port {
    struct port port;
    struct core *core;
    size_t slot;
    char path[16]; // of its socket, in the process's private root
    struct relay *relay;
    bool complained;
    int device;
    unsigned turn;
    uint64_t metered_until;
    _Atomic unsigned ready[RINGS_IN_PAIR]; // bits, by pair
    int kicks[LIMIT_VHOST_QUEUE_PAIRS];    // copies of the descriptors that the guest signals
};

static struct vhost_port *_Atomic ports[LIMIT_SANDBOXES];
static size_t connected;
static uint64_t ticks_per_microsecond;

static struct vhost_port *own(const struct port *port)
{
    return CONTAINER_OF(port, struct vhost_port, port);
}

static void read_offloads(struct frame *frame, const struct rte_mbuf *mbuf)
{
    uint64_t checksum = mbuf->ol_flags & RTE_MBUF_F_TX_L4_MASK;

    if (checksum) {
        frame->flags |= FRAME_PARTIAL;
        frame->transport = (uint16_t)(mbuf->l2_len + mbuf->l3_len);
        frame->checksum =
            (uint16_t)proto_checksum_offset(checksum == RTE_MBUF_F_TX_TCP_CKSUM   ? IPPROTO_TCP
                                            : checksum == RTE_MBUF_F_TX_UDP_CKSUM ? IPPROTO_UDP
                                                                                  : IPPROTO_SCTP);
    }
    if (mbuf->ol_flags & RTE_MBUF_F_TX_TCP_SEG)
        frame->segment_size = mbuf->tso_segsz;
    if (mbuf->ol_flags & RTE_MBUF_F_TX_UDP_SEG)
        frame->flags |= FRAME_BAD_OFFLOAD;
}

static void write_offloads(const struct frame *frame, struct rte_mbuf *mbuf)
{
    bool tcp = frame->checksum == proto_checksum_offset(IPPROTO_TCP);

    mbuf->l2_len = frame->network;
    mbuf->l3_len = frame->transport - frame->network;
    mbuf->l4_len = frame->payload - frame->transport;
    mbuf->tso_segsz = frame->segment_size;
    mbuf->ol_flags =
        (tcp ? RTE_MBUF_F_TX_TCP_CKSUM : RTE_MBUF_F_TX_UDP_CKSUM) |
        (frame->data[frame->network] >> 4 == 4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6) |
        (frame->segment_size ? RTE_MBUF_F_TX_TCP_SEG : 0);
}

// The library copies a frame before we can see its size, and a guest can describe gigabytes. A
// burst that was slow may only have lost the processor, so later ones are timed by the dearer,
// exact clock.
static size_t dequeue(struct vhost_port *vhost, unsigned pair, struct rte_mbuf **mbufs)
{
    uint64_t now = vhost->core->now;
    bool metered = now < vhost->metered_until;
    uint64_t start = metered ? clock_read(CLOCK_THREAD_CPUTIME_ID) : rte_rdtsc();

    touching_sandbox = true;
    size_t count =
        rte_vhost_dequeue_burst(vhost->device, (uint16_t)(pair * RINGS_IN_PAIR + SANDBOX_SENDS),
                                large_buffers, mbufs, BURST);
    touching_sandbox = false;

    uint64_t cost = (metered ? clock_read(CLOCK_THREAD_CPUTIME_ID) : rte_rdtsc()) - start;
    if (cost > LIMIT_VHOST_BURST_MICROSECONDS * (metered ? 1 : ticks_per_microsecond)) {
        vhost->port.throttled_until = metered ? now + 21 * cost : 0;
        vhost->metered_until = (metered ? vhost->port.throttled_until : now) + 100 * MILLISECOND;
    }
    return count;
}

static size_t receive(struct port *port, struct frame *frames)
{
    struct vhost_port *vhost = own(port);
    unsigned ready = atomic_load_explicit(&vhost->ready[SANDBOX_SENDS], memory_order_relaxed);
    struct rte_mbuf *mbufs[BURST];
    size_t count = 0;

    while (vhost->device >= 0 && ready != 0 && count == 0) {
        unsigned later = ready >> vhost->turn << vhost->turn;
        unsigned pair = (unsigned)__builtin_ctz(later ? later : ready);

        ready &= ~(1U << pair);
        vhost->turn = pair + 1;
        count = dequeue(vhost, pair, mbufs);
    }
    for (size_t i = 0; i < count; i++) {
        struct frame offloads = {0};

        if (mbufs[i]->ol_flags)
            read_offloads(&offloads, mbufs[i]);
        frame_of_mbuf(&frames[i], mbufs[i]);
        frames[i].flags = offloads.flags;
        frames[i].transport = offloads.transport;
        frames[i].checksum = offloads.checksum;
        frames[i].segment_size = offloads.segment_size;
    }
    return count;
}

// One of the ready pairs, the same for all of a flow's frames.
static unsigned pair_for(const struct frame *frame, unsigned ready)
{
    if (ready & (ready - 1)) {
        const uint8_t *ports_at = frame->data + frame->transport;
        unsigned hash = frame->payload > frame->transport ? ports_at[1] + ports_at[3] / 2U : 0;

        for (hash %= (unsigned)__builtin_popcount(ready); hash > 0; hash--)
            ready &= ready - 1;
    }
    return (unsigned)__builtin_ctz(ready);
}

static size_t send_burst(struct port *port, struct frame *frames, size_t count)
{
    struct vhost_port *vhost = own(port);
    unsigned ready = atomic_load_explicit(&vhost->ready[SANDBOX_RECEIVES], memory_order_relaxed);
    struct rte_mbuf *mbufs[BURST];
    size_t sent = 0;

    for (size_t i = 0; i < count; i++) {
        mbufs[i] = frame_mbuf(&frames[i]);
        if (frames[i].flags & FRAME_PARTIAL)
            write_offloads(&frames[i], mbufs[i]);
    }
    touching_sandbox = true;
    for (size_t start = 0, end; vhost->device >= 0 && ready != 0 && start < count; start = end) {
        unsigned pair = pair_for(&frames[start], ready);

        for (end = start + 1; end < count && pair_for(&frames[end], ready) == pair;)
            end++;
        sent += rte_vhost_enqueue_burst(vhost->device,
                                        (uint16_t)(pair * RINGS_IN_PAIR + SANDBOX_RECEIVES),
                                        mbufs + start, (uint16_t)(end - start));
    }
    touching_sandbox = false;
    rte_pktmbuf_free_bulk(mbufs, (unsigned)count);
    return sent;
}

static void want_wake(struct port *port, bool wanted)
{
    struct vhost_port *vhost = own(port);
    unsigned ready = atomic_load(&vhost->ready[SANDBOX_SENDS]);

    touching_sandbox = true;
    for (unsigned pair = 0; vhost->device >= 0 && pair < LIMIT_VHOST_QUEUE_PAIRS; pair++) {
        if (ready >> pair & 1)
            rte_vhost_enable_guest_notification(
                vhost->device, (uint16_t)(pair * RINGS_IN_PAIR + SANDBOX_SENDS), wanted);
    }
    touching_sandbox = false;
    atomic_thread_fence(memory_order_seq_cst);
}

static struct vhost_port *port_of_device(int device)
{
    char path[sizeof(((struct vhost_port *)NULL)->path)];
    uint64_t slot;

    if (rte_vhost_get_ifname(device, path, sizeof(path)) < 0 ||
        !number_parse(path + 1, LIMIT_SANDBOXES - 1, &slot))
        return NULL;
    return ports[slot];
}

struct device_change {
    struct vhost_port *vhost;
    int device;
    uint64_t features;
};

// The library would send a guest offloads that it never agreed to.
static void apply_device(struct core *core, void *context)
{
    const struct device_change *change = context;
    struct port *port = &change->vhost->port;
    uint64_t features = change->features;

    change->vhost->device = change->device;
    port->offloads = 0;
    if (features & FEATURE(VIRTIO_NET_F_GUEST_CSUM))
        port->offloads = OFFLOAD_CHECKSUM |
                         (features & FEATURE(VIRTIO_NET_F_GUEST_TSO4) ? OFFLOAD_TCP4 : 0) |
                         (features & FEATURE(VIRTIO_NET_F_GUEST_TSO6) ? OFFLOAD_TCP6 : 0);
    core_start_polling(core, port);
}

static int on_device_up(int device)
{
    struct device_change change = {port_of_device(device), device, 0};

    if (!change.vhost || rte_vhost_get_negotiated_features(device, &change.features) < 0)
        return -1;
    core_call(change.vhost->core, apply_device, &change);
    return 0;
}

static void on_device_down(int device)
{
    struct device_change change = {port_of_device(device), -1, 0};

    if (change.vhost)
        core_call(change.vhost->core, apply_device, &change);
}

static void forget_kick(struct vhost_port *vhost, size_t pair)
{
    if (vhost->kicks[pair] >= 0)
        epoll_ctl(vhost->core->epoll, EPOLL_CTL_DEL, vhost->kicks[pair], NULL);
    fd_close(&vhost->kicks[pair]);
}

// The kick is watched for edges and never read, so whatever kind of file a VMM gave, it cannot
// block us. Being writable, it reports once at the start, for frames that already wait.
static void watch_kick(struct vhost_port *vhost, int device, uint16_t ring)
{
    struct epoll_event watch = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = &vhost->port};
    int *kick = &vhost->kicks[ring / RINGS_IN_PAIR];
    struct rte_vhost_vring state;

    if (rte_vhost_get_vhost_vring(device, ring, &state) == 0 &&
        (*kick = fcntl(state.kickfd, F_DUPFD_CLOEXEC, 0)) >= 0)
        epoll_ctl(vhost->core->epoll, EPOLL_CTL_ADD, *kick, &watch);
}

static int on_ring_change(int device, uint16_t ring, int ready)
{
    struct vhost_port *vhost = port_of_device(device);
    unsigned pair = ring / RINGS_IN_PAIR;

    if (!vhost || pair >= LIMIT_VHOST_QUEUE_PAIRS)
        return 0;
    if (ready)
        atomic_fetch_or(&vhost->ready[ring % RINGS_IN_PAIR], 1U << pair);
    else
        atomic_fetch_and(&vhost->ready[ring % RINGS_IN_PAIR], ~(1U << pair));
    if (ring % RINGS_IN_PAIR == SANDBOX_SENDS) {
        forget_kick(vhost, pair);
        if (ready)
            watch_kick(vhost, device, ring);
    }
    return 0;
}

// Makes the library dial `path`. It is offered nothing that would have it wait for a VMM.
static bool library_dial(const char *path)
{
    static const struct rte_vhost_device_ops callbacks = {.new_device = on_device_up,
                                                          .destroy_device = on_device_down,
                                                          .vring_state_changed = on_ring_change};
    uint64_t protocol =
        FEATURE(VHOST_USER_PROTOCOL_F_MQ) | FEATURE(VHOST_USER_PROTOCOL_F_LOG_SHMFD) |
        FEATURE(VHOST_USER_PROTOCOL_F_REPLY_ACK) | FEATURE(VHOST_USER_PROTOCOL_F_NET_MTU) |
        FEATURE(VHOST_USER_PROTOCOL_F_STATUS);
    uint64_t unwanted = FEATURE(VIRTIO_NET_F_HOST_UFO) | FEATURE(VIRTIO_NET_F_GUEST_UFO) |
                        FEATURE(VIRTIO_F_RING_PACKED);

    if (rte_vhost_driver_register(path, CLIENT_FLAGS) < 0)
        return false;
    if (rte_vhost_driver_disable_features(path, unwanted) == 0 &&
        rte_vhost_driver_set_protocol_features(path, protocol) == 0 &&
        rte_vhost_driver_callback_register(path, &callbacks) == 0 &&
        rte_vhost_driver_start(path) == 0)
        return true;
    rte_vhost_driver_unregister(path);
    return false;
}

void vhost_prepare(void)
{
    ticks_per_microsecond = rte_get_tsc_hz() / SECOND;
    guest_memory_guard();
    // The first attempt starts the library's thread, and then finds nothing to dial. The path stays
    // registered, since DPDK 24.11 would otherwise end that thread, and later make another.
    INVARIANT(rte_vhost_driver_register(NO_SOCKET, CLIENT_FLAGS) == 0 &&
              rte_vhost_driver_start(NO_SOCKET) < 0);
}

// Our end of a new connection from the library, or -1.
static int accept_library(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int connection = -1;

    text_copy(address.sun_path, sizeof(address.sun_path), path);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        listen(listener, 1) == 0 && library_dial(path)) {
        connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            rte_vhost_driver_unregister(path);
    }
    unlinkat(AT_FDCWD, path, 0);
    fd_close(&listener);
    return connection;
}

// Only once, since a VMM may dial again every second.
static void complain(struct vhost_port *vhost, const char *what, int limit)
{
    if (!vhost->complained)
        diagnose("a VMM is not served: there may be at most %d %s", limit, what);
    vhost->complained = true;
}

static void on_vmm_left(void *context, bool too_many_queues)
{
    if (too_many_queues)
        complain(own(context), "queue pairs in a guest", LIMIT_VHOST_QUEUE_PAIRS);
    vhost_disconnect(context);
}

bool vhost_connect(struct port *port, struct event_base *base, int socket, struct error *error)
{
    struct vhost_port *vhost = own(port);

    if (connected >= LIMIT_VHOST_GUESTS) {
        complain(vhost, "vhost-user guests", LIMIT_VHOST_GUESTS);
        fd_close(&socket);
        return fail(error, "too many VMMs are connected");
    }
    int library = vhost->relay ? -1 : accept_library(vhost->path);

    if (library < 0) {
        fd_close(&socket);
        return vhost->relay ? fail(error, "a VMM is connected already")
                            : fail(error, "cannot serve another VMM: %s", dpdk_last_error());
    }
    vhost->relay = relay_new(base, socket, library, on_vmm_left, port);
    connected++;
    return true;
}

void vhost_disconnect(struct port *port)
{
    struct vhost_port *vhost = own(port);

    if (!vhost->relay)
        return;
    // The guest's memory is still mapped, even if its VMM has gone.
    drain_port(port);
    // Ending the connection first frees the library's thread, should it be writing to it.
    relay_free(vhost->relay);
    vhost->relay = NULL;
    connected--;
    rte_vhost_driver_unregister(vhost->path);
    for (size_t pair = 0; pair < LIMIT_VHOST_QUEUE_PAIRS; pair++)
        forget_kick(vhost, pair);
    vhost->ready[SANDBOX_RECEIVES] = 0;
    vhost->ready[SANDBOX_SENDS] = 0;
}

bool vhost_is_connected(const struct port *port)
{
    return own(port)->relay != NULL;
}

static void close_port(struct port *port)
{
    INVARIANT(!vhost_is_connected(port));
    ports[own(port)->slot] = NULL;
    free(own(port));
}

static const struct port_kind vhost_kind = {.receive = receive,
                                            .send = send_burst,
                                            .want_wake = want_wake,
                                            .close = close_port,
                                            .polled = true};

struct port *port_vhost(struct core *core, size_t slot)
{
    struct vhost_port *vhost = must_alloc(sizeof(*vhost));

    vhost->port = (struct port){.kind = &vhost_kind, .fd = -1};
    vhost->core = core;
    vhost->slot = slot;
    vhost->device = -1;
    snprintf(vhost->path, sizeof(vhost->path), "/%zu", slot);
    for (size_t pair = 0; pair < LIMIT_VHOST_QUEUE_PAIRS; pair++)
        vhost->kicks[pair] = -1;
    ports[slot] = vhost;
    return &vhost->port;
}

bool port_is_vhost(const struct port *port)
{
    return port && port->kind == &vhost_kind;
}
