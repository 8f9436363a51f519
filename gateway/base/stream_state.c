// SPDX-License-Identifier: BSD-3-Clause
// What a stream's owner may ask about it. It reads no input.
#include "base/limit.h"
#include "base/stream.h"
#include "base/stream_io.h"

struct evbuffer *stream_input(struct stream *stream)
{
    return stream->input;
}

struct evbuffer *stream_output(struct stream *stream)
{
    return stream->output;
}

SSL *stream_ssl(const struct stream *stream)
{
    return stream->ssl;
}

int stream_fd(const struct stream *stream)
{
    return stream->fd;
}

struct event_base *stream_base(const struct stream *stream)
{
    return event_get_base(stream->work_event);
}

enum stream_end stream_ended(const struct stream *stream)
{
    return stream->peer_is_gone && stream->end != STREAM_OPEN ? STREAM_END_CUT : stream->end;
}

bool stream_flushed(const struct stream *stream)
{
    return stream_backlog(stream) == 0;
}

size_t stream_room(const struct stream *stream)
{
    return LIMIT_STREAM_BUFFER_BYTES - size_min(stream_backlog(stream), LIMIT_STREAM_BUFFER_BYTES);
}

bool stream_peer_is_gone(const struct stream *stream)
{
    return stream->peer_is_gone;
}
