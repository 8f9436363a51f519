// SPDX-License-Identifier: BSD-3-Clause
// Changes to packets that are too rare to be inline. It reads sandboxes' TCP options.
#include "fastpath/rewrite.h"

enum {
    OPTION_END,
    OPTION_NOTHING,
    OPTION_SEGMENT_SIZE,
};

ASIDE void clamp_segment_size(const struct frame *frame, const struct packet *packet, uint16_t mtu)
{
    size_t start = (size_t)packet->transport + TCP_HEADER;
    struct cursor options = cursor_of(packet->ip + start, packet->payload - start);
    uint16_t most = (uint16_t)(mtu - start);

    for (uint8_t kind; (kind = cursor_u8(&options)) != OPTION_END;) {
        if (kind == OPTION_NOTHING)
            continue;
        size_t size = cursor_u8(&options);
        if (size < 2)
            return;

        struct cursor value = cursor_child(&options, size - 2);
        if (kind != OPTION_SEGMENT_SIZE || value.left != 2 || load_be16(value.at) <= most)
            continue;

        uint8_t *transport = packet_bytes(packet) + packet->transport;
        size_t header = (size_t)packet->payload - packet->transport;
        uint64_t before = sum_bytes(transport, header);

        store_be16((uint8_t *)value.at, most);
        if (!(frame->flags & FRAME_PARTIAL))
            amend_transport(packet, before, sum_bytes(transport, header));
    }
}
