// SPDX-License-Identifier: BSD-3-Clause
// Moves frames between ports and the engine. It decides nothing: a frame goes where `to` says.
#include "fastpath/io/dispatch.h"

#include "base/cursor.h"
#include "fastpath/io/capture.h"
#include "fastpath/io/dpdk.h"
#include "fastpath/io/trunk.h"

enum {
    BYTES_OF_WORK = 16384
};

static void insert_tag(struct frame *frame)
{
    frame->data = memmove(frame->data - VLAN_TAG, frame->data, 2 * (size_t)MAC_SIZE);
    store_be16(frame->data + 12, ETHER_VLAN);
    store_be16(frame->data + 14, frame->vlan & VLAN_ID_MASK);
    frame->length += VLAN_TAG;
    frame->network += VLAN_TAG;
    frame->transport += VLAN_TAG;
    frame->payload += VLAN_TAG;
}

static void count_lost(struct core *core, struct fastpath_sandbox *sandbox, size_t count)
{
    core->lost += count;
    if (sandbox)
        sandbox->lost += count;
}

// A large frame counts as several, so that a download is seen to be heavy too.
static void count_service_work(struct core *core, const struct frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        core->batching.work += 1 + frames[i].length / BYTES_OF_WORK;
}

static void send_outbox(struct core *core, struct outbox *outbox)
{
    struct port *port = outbox->port;
    size_t count = outbox->count;

    if (outbox->sandbox && outbox->sandbox->capture_count > 0)
        capture_frames(outbox->sandbox, outbox->frames, count, core->wall);
    for (size_t i = 0; port == core->inside && i < count; i++) {
        if (outbox->frames[i].vlan)
            insert_tag(&outbox->frames[i]);
    }
    if (port->gate < GATE_UPLINK)
        count_service_work(core, outbox->frames, count);
    count_lost(core, outbox->sandbox, count - port->kind->send(port, outbox->frames, count));
    outbox->count = 0;
    core->woke_kernel |= !port->kind->polled;
    core->woke_service |= port->gate < GATE_UPLINK;
}

void dispatch_flush(struct core *core)
{
    for (size_t i = 0; i < core->outbox_count; i++) {
        if (core->outboxes[i].count > 0)
            send_outbox(core, &core->outboxes[i]);
    }
    core->outbox_count = 0;
}

// The outbox for this port and sandbox, with room for a frame.
static inline struct outbox *outbox_for(struct core *core, struct port *port,
                                        struct fastpath_sandbox *sandbox)
{
    for (size_t i = 0; i < core->outbox_count; i++) {
        struct outbox *outbox = &core->outboxes[i];

        if (outbox->port == port && outbox->sandbox == sandbox) {
            if (outbox->count == BURST)
                send_outbox(core, outbox);
            return outbox;
        }
    }
    if (core->outbox_count == COUNT_OF(core->outboxes))
        dispatch_flush(core);

    struct outbox *outbox = &core->outboxes[core->outbox_count++];
    outbox->port = port;
    outbox->sandbox = sandbox;
    return outbox;
}

struct output {
    struct core *core;
    struct port *port;
    struct fastpath_sandbox *sandbox;
};

static uint8_t *room_for_piece(void *context, const struct frame *piece)
{
    const struct output *output = context;
    struct outbox *outbox = outbox_for(output->core, output->port, output->sandbox);
    struct frame *frame = &outbox->frames[outbox->count];

    *frame = *piece;
    if (!frame_allocate(frame)) {
        count_lost(output->core, output->sandbox, 1);
        return NULL;
    }
    outbox->count++;
    return frame->data;
}

static bool make_fit(struct output *output, struct frame *frame, size_t mtu)
{
    struct fitting fitting = {output->port->offloads, mtu, room_for_piece, output};

    // An mbuf cannot describe the very largest frames.
    if (output->port->kind->polled && frame->length > UINT16_MAX - VLAN_TAG)
        fitting.offloads &= OFFLOAD_CHECKSUM;
    return fit(frame, &fitting);
}

static inline void route(struct core *core, struct frame *frame)
{
    struct output output = {.core = core};
    size_t mtu;

    if (frame->to < GATE_SANDBOX) {
        output.port = core->gates[frame->to];
        mtu = output.port->mtu;
    } else if (frame->to == GATE_SANDBOX) {
        output.sandbox = engine_sandbox_config(frame->sandbox)->port;
        output.port = output.sandbox->port ? output.sandbox->port : core->inside;
        mtu = output.sandbox->mtu;
    } else {
        if (frame->to == GATE_SHARD)
            core_hand_over(&core->plant->cores[frame->shard], frame);
        else
            frame_release(frame);
        return;
    }
    if (fits_as_it_is(frame, mtu) || make_fit(&output, frame, mtu)) {
        struct outbox *outbox = outbox_for(core, output.port, output.sandbox);

        outbox->frames[outbox->count++] = *frame;
    } else {
        frame_release(frame);
    }
}

void dispatch_emit(void *context, const struct frame *frame)
{
    struct core *core = context;
    struct frame copy = *frame;

    if (!frame_allocate(&copy)) {
        core->lost++;
        return;
    }
    memcpy(copy.data, frame->data, frame->length);
    route(core, &copy);
}

void dispatch_sample(void *context, const struct sample *sample, const uint8_t *ip, size_t size)
{
    struct plant *plant = ((struct core *)context)->plant;

    pthread_mutex_lock(&plant->samples_lock);
    ring_push(plant->samples, sample, sizeof(*sample), ip, size, false);
    pthread_mutex_unlock(&plant->samples_lock);
}

static void from_sandbox(struct core *core, struct fastpath_sandbox *sandbox, struct frame *frames,
                         size_t count)
{
    if (sandbox->capture_count > 0)
        capture_frames(sandbox, frames, count, core->wall);
    engine_from_sandbox(core->engine, sandbox->in_engine, frames, count);
}

static void from_inside(struct core *core, struct frame *frames, size_t count)
{
    struct fastpath_sandbox *owners[BURST];

    trunk_sort(core->plant->trunk, core, frames, count, owners);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && owners[end] == owners[start];)
            end++;
        if (owners[start])
            from_sandbox(core, owners[start], frames + start, end - start);
    }
}

void dispatch(struct core *core, enum gate from, struct fastpath_sandbox *sandbox,
              struct frame *frames, size_t count)
{
    struct rte_mbuf *dropped[BURST];
    unsigned dropped_count = 0;

    INVARIANT(count <= BURST);
    for (size_t i = 0; i < count; i++)
        frames[i].from = (uint8_t)from;
    if (sandbox)
        from_sandbox(core, sandbox, frames, count);
    else if (from == GATE_SANDBOX)
        from_inside(core, frames, count);
    else if (from == GATE_UPLINK)
        engine_from_uplink(core->engine, frames, count);
    else
        engine_from_service(core->engine, from, frames, count);
    if (from < GATE_UPLINK)
        count_service_work(core, frames, count);
    for (size_t i = 0; i < count; i++) {
        if (frames[i].to == GATE_NONE)
            dropped[dropped_count++] = frames[i].buffer;
        else
            route(core, &frames[i]);
    }
    if (dropped_count > 0)
        rte_pktmbuf_free_bulk(dropped, dropped_count);
    dispatch_flush(core);
}
