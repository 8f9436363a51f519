// SPDX-License-Identifier: BSD-3-Clause
// A sandbox's connection in the honeynet process. connection.c finds out what the client speaks,
// and one of the serve_*() functions takes it from there.
#pragma once

#include "base/stream.h"
#include "honeynet/core/channel.h"
#include "honeynet/core/session.h"
#include "honeynet/core/work.h"
#include "honeynet/io/handover.h"
#include "honeynet/io/sandboxes.h"

struct honeynet {
    const struct sandbox_table *sandboxes;
    struct event_base *base;
    struct leaf_link *signer;
    SSL_CTX *tls;
    struct handovers *sshd;
    struct backends *backends;
};

struct connection {
    struct open_connection open;
    struct honeynet *honeynet;
    struct decoy_flow flow;
    struct stream *stream;

    struct event *timer; // until its service is chosen
    struct leaf_wait *leaf_wait;
    bool in_handshake;
    bool waited;  // the timer has run out
    bool greeted; // with a greeting that fits several services

    struct decoy_session *session;
    bool output_is_full; // so the session has stopped
    struct work work;    // of a session or a channel
    // Whoever serves it keeps its state here, and frees that in `release`.
    void *server;
    void (*release)(struct connection *connection, bool abort);
    // Optional, at a halt or a detach: does some of the work that the stream's callbacks do not
    // lead to, and does not close the connection. False if there was none.
    bool (*catch_up)(struct connection *connection);
};

// Both take fd. The second is for an SSH channel (channel_wire.h).
void connection_open(struct honeynet *honeynet, int fd, const struct ticket *ticket);
void connection_open_channel(struct honeynet *honeynet, int fd, const struct ticket *ticket);
// Serves it from here on as a connection to a further host, or closes it if there is none.
void connection_redirect(struct connection *connection, const char *host, uint16_t port,
                         enum reason floor);

// Frees it, after sending what is left to send or with a reset. If nothing has been recorded about
// it yet, that is recorded.
void connection_close(struct connection *connection, bool abort);
// Records the cause, then closes it.
void connection_fail(struct connection *connection, const char *what, const char *cause);

// Searches and records the input that is left, which is too little to be a message.
void connection_log_fragment(struct connection *connection);

// For a session that turns to TLS. serve_session_resume() is called after the handshake.
void connection_expect_tls(struct connection *connection);

void serve_http(struct connection *connection, enum http_version version);
void serve_session(struct connection *connection, const struct stream_decoy *decoy);
void serve_session_resume(struct connection *connection);
// False unless a session of the same sandbox awaits it as its data connection.
bool serve_data_connection(struct connection *connection);
void serve_ssh(struct connection *connection);
void serve_channel(struct connection *connection);
// For a flow of which server_takes_bytes() is true.
void serve_server(struct connection *connection, bool is_postgres);
void serve_honeypot(struct connection *connection, uint16_t port);

// For a channel decoy that does I/O of its own. Waking runs it and sends its output, and may free
// the channel, so the decoy's begin() and run() must not.
struct connection *channel_connection(struct channel *channel);
void channel_wake(struct channel *channel);
