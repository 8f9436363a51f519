// SPDX-License-Identifier: BSD-3-Clause
// Passes a sandbox's bytes to another process and back: to `sshd`, to the operator's honeypot, or
// to the sandbox's server.
#include <errno.h>
#include <stdlib.h>

#include "honeynet/io/backend.h"
#include "honeynet/servers/server.h"
#include "honeynet/servers/tap.h"

struct relay {
    struct stream *backend; // NULL while `wait` is not
    struct backend_wait *wait;
    struct tap *tap; // only for a server, and then it does the recording
    bool recorded;   // this process records the bytes; `sshd` records its own
    bool is_ssh;
    uint64_t sent;
    size_t scanned; // of the bytes that wait in the input
    size_t tapped;  // and of those that wait in the backend's
    struct honeytoken_scan scan;
    uint8_t first[256];
    size_t first_size;
};

// sshd gets what is left, and ends its own side once it has read that. Its replies must not fail
// until then, so the stream is closed in good order, and taken out of the sandbox's hands.
static void leave_rest_to_sshd(struct connection *connection)
{
    struct relay *relay = connection->server;

    if (connection->open.sandbox->ending_since)
        decoy_flow_log_unread(&connection->flow,
                              socket_send_last(stream_fd(relay->backend),
                                               stream_output(relay->backend),
                                               connection->open.is_indirect),
                              UNREAD_AT_END);
    stream_set_tag(relay->backend, 0);
    stream_close(relay->backend);
    relay->backend = NULL;
}

static void release(struct connection *connection, bool abort)
{
    struct relay *relay = connection->server;

    backend_cancel(relay->wait);
    if (relay->is_ssh)
        leave_rest_to_sshd(connection);
    if (relay->tap)
        tap_free(relay->tap);
    else if (relay->recorded)
        decoy_flow_log(&connection->flow,
                       &(struct decoy_event){.action = relay->sent ? "data" : "empty",
                                             .input = relay->first,
                                             .input_size = relay->first_size,
                                             .bytes = relay->sent});
    (abort ? stream_abort : stream_close)(relay->backend);
    free(relay);
}

static void observe(struct connection *connection, struct evbuffer *input)
{
    struct relay *relay = connection->server;
    size_t fresh = evbuffer_get_length(input) - relay->scanned;
    const uint8_t *bytes = buffer_bytes(input) + relay->scanned;
    size_t kept = size_min(fresh, sizeof(relay->first) - relay->first_size);

    memcpy(relay->first + relay->first_size, bytes, kept);
    relay->first_size += kept;
    decoy_flow_scan(&connection->flow, &relay->scan, bytes, fresh, NULL);
    if (relay->tap)
        tap_feed(relay->tap, bytes, fresh);
    relay->scanned += fresh;
}

static bool pass_reply(struct connection *connection)
{
    struct relay *relay = connection->server;
    struct evbuffer *reply = stream_input(relay->backend);

    if (relay->tap)
        tap_feed_reply(relay->tap, reply, relay->tapped);
    bool ended = stream_relay(relay->backend, connection->stream, NULL);

    relay->tapped = evbuffer_get_length(reply);
    return ended;
}

static void on_moved(void *context)
{
    struct connection *connection = context;
    struct relay *relay = connection->server;
    struct evbuffer *input = stream_input(connection->stream);
    bool sent_all, answered_all;

    if (relay->recorded)
        observe(connection, input);
    // At a halt or a detach no backend is waited for.
    if (connection->open.sandbox->ending_since) {
        relay->sent += evbuffer_get_length(input);
        relay->scanned = 0;
        if (relay->is_ssh)
            evbuffer_add_buffer(stream_output(relay->backend), input);
        evbuffer_drain(input, SIZE_MAX);
        return;
    }
    if (!relay->backend)
        return;
    sent_all = stream_relay(connection->stream, relay->backend, &relay->sent);
    answered_all = pass_reply(connection);
    relay->scanned = evbuffer_get_length(input);
    if (answered_all && (sent_all || (relay->is_ssh && !stream_peer_is_gone(connection->stream))))
        connection_close(connection, false);
}

static void on_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct connection *connection = context;
    struct relay *relay = connection->server;

    if (fault == STREAM_FAULT_CONNECT) {
        relay->recorded = false;
        connection_fail(connection, "the honeypot does not answer", detail);
        return;
    }
    if (relay->tap)
        observe(connection, stream_input(connection->stream));
    if (relay->backend)
        pass_reply(connection);
    connection_close(connection, false);
}

static const struct stream_handler relaying = {
    .readable = on_moved, .drained = on_moved, .failed = on_failed};

static struct relay *begin(struct connection *connection, struct stream *backend)
{
    struct relay *relay = must_alloc(sizeof(*relay));

    relay->backend = backend;
    connection->server = relay;
    connection->release = release;
    if (backend)
        stream_set_tag(backend, connection->flow.sandbox->entry.id);
    stream_set_handler(connection->stream, &relaying, connection);
    return relay;
}

void serve_honeypot(struct connection *connection, uint16_t port)
{
    struct addr loopback = addr_from_v4((uint8_t[]){127, 0, 0, 1});

    connection->flow.service = "honeypot";
    begin(connection,
          stream_connect(connection->honeynet->base, &loopback, port, &relaying, connection))
        ->recorded = true;
}

static void on_server_connected(void *context, int fd, const char *failure)
{
    struct connection *connection = context;
    struct relay *relay = connection->server;

    relay->wait = NULL;
    if (fd < 0) {
        connection_fail(connection, "the server does not answer", failure);
        return;
    }
    relay->backend = stream_new(connection->honeynet->base, fd, &relaying, connection);
    stream_set_tag(relay->backend, connection->flow.sandbox->entry.id);
    on_moved(connection);
}

// A PostgreSQL client asks for TLS or GSSAPI in its own protocol. The first is ended here, so that
// the queries can be read, and the second is declined. True if it was either.
static bool answer_postgres(struct connection *connection)
{
    static const uint8_t start[] = {0, 0, 0, 8, 0x04, 0xd2, 0x16};
    struct evbuffer *input = stream_input(connection->stream);
    uint8_t request[sizeof(start) + 1] = {0};

    evbuffer_copyout(input, request, sizeof(request));
    bool wants_tls = request[sizeof(start)] == 0x2f;

    if (memcmp(request, start, sizeof(start)) != 0 ||
        (!wants_tls && request[sizeof(start)] != 0x30))
        return false;
    evbuffer_drain(input, sizeof(request));
    buffer_text(stream_output(connection->stream),
                wants_tls && !connection->flow.is_tls ? "S" : "N");
    connection->waited = false;
    connection_expect_tls(connection);
    return true;
}

void serve_server(struct connection *connection, bool is_postgres)
{
    connection->flow.service = "server";
    if (is_postgres)
        connection->flow.app_proto = "postgres";
    if (answer_postgres(connection))
        return;
    struct relay *relay = begin(connection, NULL);
    json_t *ask = server_for_bytes(&connection->flow);

    relay->recorded = true;
    relay->tap = tap_for_stream(&connection->flow, is_postgres);
    relay->wait = backend_connect(connection->honeynet, &connection->flow, ask, on_server_connected,
                                  connection);
    json_decref(ask);
}

// `sshd` gets one end of a socket pair, and so never holds a socket of the network.
void serve_ssh(struct connection *connection)
{
    const struct ticket *ticket = &connection->flow.ticket;
    int pair[2] = {-1, -1};

    connection->flow.service = connection->flow.app_proto = "ssh";
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0 ||
        !decoy_hand_over(connection->flow.sandbox,
                         handovers_link(connection->honeynet->sshd, ticket->sandbox), ticket,
                         sizeof(*ticket), pair[1])) {
        connection_fail(connection, "the SSH decoy is not available", strerror(errno));
        fd_close(&pair[0]);
    } else {
        connection->flow.event_count++; // `sshd` records it
        begin(connection, stream_new(connection->honeynet->base, pair[0], &relaying, connection))
            ->is_ssh = true;
    }
    fd_close(&pair[1]);
}
