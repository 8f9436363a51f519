// SPDX-License-Identifier: BSD-3-Clause
// Reads the frames that a sandbox or a server sent.
#include "report/websocket_text.h"

#include "base/util.h"
#include "proto/http/coding.h"
#include "proto/http/websocket_frame.h"

struct reader {
    struct evbuffer *out;
    size_t most;
    struct http_decoder *decoder;
    struct evbuffer *coded;
    bool is_compressed; // the present message
};

static size_t room(const struct reader *reader)
{
    return reader->most - size_min(reader->most, evbuffer_get_length(reader->out));
}

static void unmask(const struct websocket_frame *frame, struct cursor payload, struct evbuffer *to)
{
    struct evbuffer_iovec space;

    if (payload.left == 0)
        return;
    INVARIANT(evbuffer_reserve_space(to, (ev_ssize_t)payload.left, &space, 1) == 1);
    space.iov_len = payload.left;
    for (size_t i = 0; i < payload.left; i++)
        ((uint8_t *)space.iov_base)[i] = payload.at[i] ^ frame->key[i % sizeof(frame->key)];
    evbuffer_commit_space(to, &space, 1);
}

static bool add_frame(struct reader *reader, const struct websocket_frame *frame,
                      struct cursor payload)
{
    bool is_whole = frame->is_final && payload.left == frame->size;

    // Any frame can carry a sandbox's text, so control frames are shown too.
    if (frame->is_control)
        evbuffer_add_printf(reader->out, "(%s) ",
                            frame->opcode == WEBSOCKET_CLOSE  ? "close"
                            : frame->opcode == WEBSOCKET_PING ? "ping"
                                                              : "pong");
    else if (frame->opcode != WEBSOCKET_CONTINUATION)
        reader->is_compressed = frame->reserved == WEBSOCKET_COMPRESSED;
    if (frame->is_control || !reader->is_compressed) {
        unmask(frame, payload, reader->out);
    } else {
        unmask(frame, payload, reader->coded);
        // The sender leaves this out (RFC 7692, 7.2.2).
        if (is_whole)
            evbuffer_add(reader->coded, "\0\0\xff\xff", 4);
        if (!http_decode(reader->decoder, reader->coded, reader->out, room(reader)))
            return false;
    }
    if (is_whole)
        evbuffer_add(reader->out, "\n", 1);
    return true;
}

bool websocket_text(struct cursor frames, struct evbuffer *out, size_t most)
{
    struct reader reader = {out, most, http_decoder_new(HTTP_CODING_DEFLATE), evbuffer_new(),
                            false};
    bool is_good = true;

    // All compressed messages together are one zlib stream, but for this header.
    INVARIANT(reader.coded && evbuffer_add(reader.coded, "\x78\x9c", 2) == 0);
    while (is_good && frames.left > 0 && room(&reader) > 0) {
        struct websocket_frame frame = websocket_frame_read(&frames);

        is_good =
            !frames.failed && !(frame.reserved & ~WEBSOCKET_COMPRESSED) &&
            add_frame(&reader, &frame, cursor_child(&frames, size_min(frame.size, frames.left)));
    }
    http_decoder_free(reader.decoder);
    evbuffer_free(reader.coded);
    return is_good;
}
