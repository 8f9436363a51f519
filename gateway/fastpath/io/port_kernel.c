// SPDX-License-Identifier: BSD-3-Clause
// Ports that are descriptors: TAP and TUN devices, and packet sockets. Each frame has a virtio
// header, so that 64 KB frames and unfinished checksums pass both ways. A guest may have written
// that header.
#include <errno.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <stdlib.h>
#include <unistd.h>

#include "fastpath/io/dpdk.h"
#include "fastpath/io/port.h"

enum {
    TAP_HEADER = sizeof(struct virtio_net_hdr_v1),
    PACKET_HEADER = sizeof(struct virtio_net_hdr),
    BURST_BYTES = 192 * 1024, // a burst should still be in the cache when it is sent
};

static void read_offloads(struct frame *frame, const uint8_t *bytes)
{
    struct virtio_net_hdr header;

    memcpy(&header, bytes, sizeof(header));
    if (header.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
        frame->flags |= FRAME_PARTIAL;
        frame->transport = header.csum_start;
        frame->checksum = header.csum_offset;
    }
    unsigned kind = header.gso_type & ~VIRTIO_NET_HDR_GSO_ECN;
    if (kind == VIRTIO_NET_HDR_GSO_NONE)
        return;
    frame->segment_size = header.gso_size;
    if ((kind != VIRTIO_NET_HDR_GSO_TCPV4 && kind != VIRTIO_NET_HDR_GSO_TCPV6) ||
        header.gso_size == 0)
        frame->flags |= FRAME_BAD_OFFLOAD;
}

static void write_offloads(const struct frame *frame, uint8_t *bytes, size_t size)
{
    struct virtio_net_hdr_v1 header = {0};

    if (frame->flags & FRAME_PARTIAL) {
        header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
        header.csum_start = frame->transport;
        header.csum_offset = frame->checksum;
    }
    if (frame->segment_size) {
        header.gso_type = frame->data[frame->network] >> 4 == 4 ? VIRTIO_NET_HDR_GSO_TCPV4
                                                                : VIRTIO_NET_HDR_GSO_TCPV6;
        header.gso_size = frame->segment_size;
        header.hdr_len = frame->payload;
    }
    memcpy(bytes, &header, size);
}

static ssize_t read_tap(struct port *port, struct frame *frame)
{
    ssize_t size = read(port->fd, frame->data - TAP_HEADER, TAP_HEADER + FRAME_BYTES_MAX);

    // Its device has been deleted.
    port->failed |= size < 0 && errno == EBADFD;
    if (size >= TAP_HEADER)
        read_offloads(frame, frame->data - TAP_HEADER);
    return size - TAP_HEADER;
}

// The kernel takes a frame's outer VLAN tag off, and reports it beside the frame.
static ssize_t read_packet(struct port *port, struct frame *frame)
{
    struct iovec room = {frame->data - PACKET_HEADER, PACKET_HEADER + FRAME_BYTES_MAX};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
    } beside;
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = &beside,
                             .msg_controllen = sizeof(beside)};
    ssize_t size = recvmsg(port->fd, &message, MSG_DONTWAIT);
    struct tpacket_auxdata facts;

    if (size < PACKET_HEADER)
        return -1;
    read_offloads(frame, frame->data - PACKET_HEADER);
    // A frame whose tag is unknown could pass for another sandbox's.
    if (!CMSG_FIRSTHDR(&message) || beside.header.cmsg_type != PACKET_AUXDATA)
        return 0;
    memcpy(&facts, beside.space + CMSG_LEN(0), sizeof(facts));
    if (facts.tp_status & TP_STATUS_VLAN_VALID) {
        if ((facts.tp_status & TP_STATUS_VLAN_TPID_VALID) && facts.tp_vlan_tpid != ETHER_VLAN)
            return 0;
        frame->vlan = VLAN_TAGGED | (facts.tp_vlan_tci & VLAN_ID_MASK);
    }
    return size - PACKET_HEADER;
}

static size_t receive(struct port *port, struct frame *frames,
                      ssize_t (*read_one)(struct port *, struct frame *))
{
    size_t count = 0;

    for (size_t bytes = 0; count < BURST && bytes < BURST_BYTES; count++) {
        struct frame *frame = &frames[count];

        *frame = (struct frame){.length = FRAME_BYTES_MAX};
        if (!frame_allocate(frame))
            break;

        ssize_t size = read_one(port, frame);
        if (size < 0) {
            frame_release(frame);
            break;
        }
        // A TAP reports the whole length of a frame that it had to cut.
        frame->length = size <= FRAME_BYTES_MAX ? (uint32_t)size : 0;
        bytes += frame->length;
    }
    return count;
}

static size_t send_each(struct port *port, struct frame *frames, size_t count, size_t header)
{
    size_t sent = 0;

    for (struct frame *frame = frames; frame < frames + count; frame++) {
        write_offloads(frame, frame->data - header, header);
        sent += write(port->fd, frame->data - header, header + frame->length) > 0;
        frame_release(frame);
    }
    return sent;
}

static size_t receive_tap(struct port *port, struct frame *frames)
{
    return receive(port, frames, read_tap);
}

static size_t receive_packet(struct port *port, struct frame *frames)
{
    return receive(port, frames, read_packet);
}

static size_t send_tap(struct port *port, struct frame *frames, size_t count)
{
    return send_each(port, frames, count, TAP_HEADER);
}

static size_t send_packet(struct port *port, struct frame *frames, size_t count)
{
    return send_each(port, frames, count, PACKET_HEADER);
}

// Control holds the last descriptor, so this is not the close that blocks.
static void close_port(struct port *port)
{
    fd_close(&port->fd);
    free(port);
}

static struct port *new_port(const struct port_kind *kind, int fd)
{
    struct port *port = must_alloc(sizeof(*port));

    *port = (struct port){.kind = kind, .fd = fd, .offloads = OFFLOAD_ALL};
    return port;
}

struct port *port_tap(int fd)
{
    static const struct port_kind kind = {
        .receive = receive_tap, .send = send_tap, .close = close_port};

    return new_port(&kind, fd);
}

struct port *port_packet(int fd)
{
    static const struct port_kind kind = {
        .receive = receive_packet, .send = send_packet, .close = close_port};

    return new_port(&kind, fd);
}
