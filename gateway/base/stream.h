// SPDX-License-Identifier: BSD-3-Clause
// A non-blocking stream socket on libevent, plain or TLS, with a buffer each way. For one thread.
//
// Callbacks come only from the event loop, never from inside a call made here, and any of them may
// free the stream. Whatever is added to the output leaves in one write before the loop next sleeps.
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/ssl.h>

#include "base/addr.h"
#include "base/stream_status.h"

struct stream;

// All but `failed` may be NULL.
struct stream_handler {
    // The connection is made; and again after stream_start_tls(), when the handshake is done.
    void (*ready)(void *context);
    // The input has grown, or stream_ended() has changed. Bytes may be left there: reading stops by
    // itself while it holds LIMIT_STREAM_BUFFER_BYTES, and goes on when they are taken.
    void (*readable)(void *context);
    // All of the output has been given to the kernel.
    void (*drained)(void *context);
    // The last callback. The input keeps what was read. `detail` is for people, and lives as long
    // as the stream, which the owner must still free.
    void (*failed)(void *context, enum stream_fault fault, const char *detail);
};

// Takes fd, a connected non-blocking socket. It sets no option: give a listener TCP_NODELAY, and
// accepted sockets inherit it.
struct stream *stream_new(struct event_base *base, int fd, const struct stream_handler *handler,
                          void *context);

// Never NULL: even an immediate error arrives through `failed`. Output may be added, and TLS
// started, before the connection is made; `ready` then comes once, after the handshake.
//
// It connects by an empty MSG_FASTOPEN, which unlike connect() cannot undo a connection, so that
// its caller's filter can forbid connect(). That needs net.ipv4.tcp_fastopen at its default, as it
// is in a new namespace.
struct stream *stream_connect(struct event_base *base, const struct addr *addr, uint16_t port,
                              const struct stream_handler *handler, void *context);

// Hands the stream to a new owner, who gets `readable` if there is input or an end to see.
void stream_set_handler(struct stream *stream, const struct stream_handler *handler, void *context);

// Takes ssl (base/tls.h). Whatever is in the input is taken to be the first TLS bytes. Output added
// before this call goes out in the clear; later output waits for the handshake.
void stream_start_tls(struct stream *stream, SSL *ssl);

struct evbuffer *stream_input(struct stream *stream);
struct evbuffer *stream_output(struct stream *stream);
SSL *stream_ssl(const struct stream *stream); // NULL if plain
int stream_fd(const struct stream *stream);
struct event_base *stream_base(const struct stream *stream);

// Whether the peer has finished sending. The input may still hold its last bytes.
enum stream_end stream_ended(const struct stream *stream);

// How much more the output should be given before waiting for `drained`.
size_t stream_room(const struct stream *stream);
bool stream_flushed(const struct stream *stream); // the kernel has all of the output

// Fails the stream once no byte has moved either way for this long; 0, the default, is never.
void stream_set_timeout(struct stream *stream, uint64_t microseconds);

// Holds each answer back until this long after the first bytes that it answers, as a far peer
// would. Reading is never delayed.
void stream_set_latency(struct stream *stream, uint32_t microseconds);

// For an owner that must see all that the peer has sent. A reset then causes no `failed`. The
// output is dropped from then on, as if it were sent, and the input goes on to its end:
// STREAM_END_CUT.
void stream_outlast_peer(struct stream *stream);
bool stream_peer_is_gone(const struct stream *stream);

// For a stream that is about to be given up. Takes the peer to be gone, reads once and makes the
// callbacks, without waiting for the loop or a turn. False if nothing was waiting.
bool stream_catch_up(struct stream *stream);

// Asks for one more `readable`, for work that was cut short by turn_is_over().
void stream_call_again(struct stream *stream);

// Half-close: after the output, sends close_notify and FIN. Reading goes on. Repeats do nothing.
void stream_shutdown(struct stream *stream);

// Lets the events that are already active run before the output is sent, as they may add to it.
void stream_yield(struct stream *stream);

// One direction of a relay: moves input to the other's output as far as there is room, and passes
// an end on. Call it on from's `readable` and to's `drained`. Adds the bytes to *moved, if given.
// Returns true once this direction is over; when both are, stream_close() both.
bool stream_relay(struct stream *from, struct stream *to, uint64_t *moved);

// There are three ways to give a stream up. Each accepts NULL, and no callback follows.
//
// Sends the rest of the output, shuts down, waits for the peer's end and frees itself. It gives up
// after LIMIT_STREAM_LINGER_SECONDS without progress.
void stream_close(struct stream *stream);
// Closes now. Unsent output is dropped, and no close_notify is sent.
void stream_free(struct stream *stream);
// The same with a reset, which also drops what the kernel has not sent.
void stream_abort(struct stream *stream);
// Makes the death of this process abort it too. The kernel would otherwise send all that it holds.
void stream_abort_at_death(struct stream *stream);

// The id of the sandbox in whose turns it works, or 0, the default.
void stream_set_tag(struct stream *stream, uint64_t tag);
// Streams that are still closing belong to nobody. This aborts those with the tag, or with 0 all of
// them, as a process must before it ends.
void streams_abort_closing(uint64_t tag);
