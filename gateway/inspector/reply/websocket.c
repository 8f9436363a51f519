// SPDX-License-Identifier: BSD-3-Clause
// Reads a server's frame headers. Headers and payloads are parted, the payloads are masked as one
// stream, and the two are joined again in their old order.
#include "inspector/reply/websocket.h"

#include <stdlib.h>

#include "base/util.h"
#include "proto/http/websocket_frame.h"

enum {
    LONGEST_HEADER = 10 + WEBSOCKET_CONTROL_BYTES
};

// A control frame may interrupt a message, so all of it counts as a header with no payload.
struct header {
    uint8_t bytes[LONGEST_HEADER];
    size_t size;       // 0 until it has all come
    size_t control_at; // where a control frame's data begins
    uint64_t payload;
    bool ends_message, is_control, is_close;
    const char *fault;
};

struct websocket {
    struct mask *mask;
    struct evbuffer *headers, *payloads; // that wait to be joined
    uint64_t to_read, to_write;          // of the present payload, on each side
    bool ends_message;
};

static void read_header(struct cursor *cursor, struct header *header)
{
    struct websocket_frame frame = websocket_frame_read(cursor);

    header->control_at = (size_t)(cursor->at - header->bytes);
    if (frame.reserved || frame.is_masked)
        header->fault = "a compressed or masked WebSocket frame";
    else if (frame.is_control && frame.size > WEBSOCKET_CONTROL_BYTES)
        header->fault = "a long WebSocket control frame";
    else if (frame.is_control)
        cursor_skip(cursor, frame.size);
    header->is_control = frame.is_control;
    header->is_close = frame.opcode == WEBSOCKET_CLOSE;
    header->payload = frame.is_control ? 0 : frame.size;
    header->ends_message = frame.is_final && !frame.is_control;
}

static struct header peek_header(struct evbuffer *from)
{
    struct header header = {0};
    size_t size = (size_t)evbuffer_copyout(from, header.bytes, sizeof(header.bytes));
    struct cursor cursor = cursor_of(header.bytes, size);

    read_header(&cursor, &header);
    header.size = cursor.failed ? 0 : size - cursor.left;
    return header;
}

static const char *part(struct websocket *websocket, struct evbuffer *in)
{
    while (evbuffer_get_length(in) > 0) {
        if (websocket->to_read == 0) {
            struct header header = peek_header(in);

            if (header.fault || header.size == 0)
                return header.fault;
            // The length must stay as it came, in whichever form, since join() reads it again.
            if (header.is_control)
                mask_text(websocket->mask, (char *)header.bytes + header.control_at,
                          header.size - header.control_at);
            // The server may say no more until the client has answered its Close.
            if (header.is_close)
                mask_flush(websocket->mask, websocket->payloads);
            evbuffer_drain(in, header.size);
            INVARIANT(evbuffer_add(websocket->headers, header.bytes, header.size) == 0);
            websocket->to_read = header.payload;
            websocket->ends_message = header.ends_message;
        }
        size_t size = size_min(websocket->to_read, evbuffer_get_length(in));

        mask_stream(websocket->mask, in, size, websocket->payloads);
        websocket->to_read -= size;
        if (websocket->to_read == 0 && websocket->ends_message)
            mask_end(websocket->mask, websocket->payloads);
    }
    return NULL;
}

static void join(struct websocket *websocket, struct evbuffer *out)
{
    for (;;) {
        size_t size = size_min(websocket->to_write, evbuffer_get_length(websocket->payloads));

        evbuffer_remove_buffer(websocket->payloads, out, size);
        websocket->to_write -= size;
        if (websocket->to_write > 0 || evbuffer_get_length(websocket->headers) == 0)
            return;
        struct header header = peek_header(websocket->headers);

        evbuffer_remove_buffer(websocket->headers, out, header.size);
        websocket->to_write = header.payload;
    }
}

const char *websocket_mask(struct websocket *websocket, struct evbuffer *in, struct evbuffer *out)
{
    const char *fault = part(websocket, in);

    join(websocket, out);
    return fault;
}

void websocket_end(struct websocket *websocket, struct evbuffer *out)
{
    mask_end(websocket->mask, websocket->payloads);
    join(websocket, out);
}

struct websocket *websocket_new(struct mask *mask)
{
    struct websocket *websocket = must_alloc(sizeof(*websocket));

    *websocket =
        (struct websocket){.mask = mask, .headers = evbuffer_new(), .payloads = evbuffer_new()};
    INVARIANT(websocket->headers && websocket->payloads);
    return websocket;
}

void websocket_free(struct websocket *websocket)
{
    if (!websocket)
        return;
    evbuffer_free(websocket->headers);
    evbuffer_free(websocket->payloads);
    free(websocket);
}

size_t websocket_buffered(const struct websocket *websocket)
{
    return evbuffer_get_length(websocket->headers) + evbuffer_get_length(websocket->payloads);
}
