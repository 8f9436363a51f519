// SPDX-License-Identifier: BSD-3-Clause
// The layer below stream.c: a stream's state, and the calls that move its bytes.
#pragma once

#include <event2/buffer.h>
#include <openssl/ssl.h>
#include <sys/queue.h>

#include "base/stream_status.h"
#include "base/turns.h"

struct stream {
    int fd;
    const struct stream_handler *handler;
    void *context;
    SSL *ssl;

    struct evbuffer *input;
    struct evbuffer *output;
    struct evbuffer *early;  // TLS bytes that were read before TLS started, or NULL
    struct evbuffer *unsent; // bytes in their final form that go before the output, or NULL

    struct event *read_event;
    struct event *write_event; // added only while connecting or blocked
    struct event *work_event;  // activated for work that must not be done inside the caller
    struct event *timer;       // or NULL
    uint64_t timeout;
    uint64_t last_progress;

    struct event *latency_timer; // or NULL
    uint32_t latency;
    uint64_t send_after; // or 0

    struct turn_wait turn;
    bool read_put_off, work_put_off; // until its turn

    enum stream_end end;
    bool connecting;
    bool handshaking;
    bool reading; // read_event is added
    bool blocked; // write_event is added
    bool bulk;    // the last read was large
    bool work_due;
    bool wants_shutdown;
    bool omit_close_notify;
    bool shut_down;
    bool outlasts_peer;
    bool aborts_at_death; // so any other end must first take that back
    bool peer_is_gone;    // so the output is dropped

    // These say which callbacks dispatch() has yet to make.
    bool ready_pending;
    bool readable_pending;
    bool drained_pending;
    bool failure_reported;

    char *failure; // NULL until it fails
    enum stream_fault fault;

    bool in_callback;
    bool released; // freed from inside a callback
    bool closing;
    uint64_t tag;
    TAILQ_ENTRY(stream) closing_link;
};

void stream_destroy(struct stream *stream);
void stream_keep_freed_blocks(void);

// None of these calls the handler. They set *_pending and `failure`, and stream.c acts on those.
void stream_fail(struct stream *stream, enum stream_fault fault, const char *detail);
void stream_attach_ssl(struct stream *stream, SSL *ssl);
void stream_begin_handshake(struct stream *stream);
void stream_receive(struct stream *stream);
// Returns false if the socket is full.
bool stream_transmit(struct stream *stream);

static inline size_t stream_backlog(const struct stream *stream)
{
    return evbuffer_get_length(stream->output) +
           (stream->unsent ? evbuffer_get_length(stream->unsent) : 0);
}
