// SPDX-License-Identifier: BSD-3-Clause
// Chooses the service for a sandbox's connection: by its first bytes, with TLS unwrapped, or by its
// port if the client waits to be greeted.
//
// A new connection goes at once to the operator's honeypot, or to the session that awaits it as its
// data connection. Any other waits for its first bytes, under a timer:
//   - A ClientHello starts a TLS handshake, once the signer has given a certificate. The wait then
//     begins again, inside TLS.
//   - A port that is a decoy's own chooses that decoy. Elsewhere, and where all ports are open,
//     bytes that HTTP or a decoy recognises choose that service.
//   - After silence, the port's decoy takes over if it is one that speaks first. On a port that
//     no role has, the client gets a greeting that fits several services, and one more wait.
// On a server's port, all that is neither TLS nor HTTP is relayed to the server.
// The chosen serve_*() function replaces the stream's handler. A session comes back here only for
// the handshake after STARTTLS. Every path ends in connection_close().
#include "honeynet/io/connection.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "honeynet/decoys/table.h"
#include "honeynet/servers/server.h"
#include "proto/hello.h"
#include "proto/http/http1_parse.h"

// How long a client may take to speak first. A greeting would break the protocol of a client that
// was only slow, so the wait is longest on ports where clients are known to speak first.
enum {
    WAIT_WHERE_SERVERS_BEGIN_MS = 250,
    WAIT_ELSEWHERE_MS = 1500,
    WAIT_WHERE_CLIENTS_BEGIN_MS = 4000,
    WAIT_AFTER_GREETING_MS = 5000,
    BYTES_TO_DECIDE = 8,
    SMTP_OVER_TLS_PORT = 465,
};

// The port's decoy, if it is now that decoy's turn to speak first.
static const struct stream_decoy *greeter_of(const struct connection *connection)
{
    uint16_t port = connection->flow.ticket.tuple.dest_port;
    const struct stream_decoy *decoy = decoy_for_port(port);

    if (port == SMTP_OVER_TLS_PORT && !connection->flow.is_tls)
        return NULL;
    return decoy && (decoy->greet || !decoy->step) ? decoy : NULL; // SSH has no step
}

void connection_log_fragment(struct connection *connection)
{
    struct evbuffer *input = stream_input(connection->stream);
    size_t size = evbuffer_get_length(input);

    if (size == 0)
        return;
    decoy_flow_scan(&connection->flow, NULL, buffer_bytes(input), size, NULL);
    decoy_flow_log(
        &connection->flow,
        &(struct decoy_event){.action = "error",
                              .detail = "the connection ended in the middle of a message",
                              .input = buffer_bytes(input),
                              .input_size = size,
                              .bytes = size});
}

void connection_close(struct connection *connection, bool abort)
{
    work_cancel(&connection->work);
    if (connection->release)
        connection->release(connection, abort);
    else if (connection->flow.event_count == 0)
        connection_log_fragment(connection);
    if (connection->flow.event_count == 0)
        decoy_flow_log(
            &connection->flow,
            &(struct decoy_event){.action = "empty", .detail = "the client sent nothing"});
    leaf_cancel(connection->leaf_wait);
    event_free(connection->timer);
    (abort ? stream_abort : stream_close)(connection->stream);
    open_connection_remove(&connection->open);
    free(connection);
}

void connection_fail(struct connection *connection, const char *what, const char *cause)
{
    char *detail = must_format("%s: %s", what, cause);

    decoy_flow_log(&connection->flow, &(struct decoy_event){.action = "error", .detail = detail});
    free(detail);
    connection_close(connection, false);
}

static void fail_handshake(struct connection *connection, const char *cause)
{
    connection->flow.service = connection->flow.app_proto = "tls";
    connection_fail(connection, "the TLS handshake failed", cause);
}

static void wait_for(struct connection *connection, int milliseconds)
{
    struct timeval delay = {milliseconds / 1000, milliseconds % 1000 * 1000L};

    connection->waited = false;
    evtimer_add(connection->timer, &delay);
}

static bool clients_begin(uint16_t port)
{
    return decoy_for_port(port) || port % 1000 == 80 || port % 1000 == 443;
}

static void wait_for_first_bytes(struct connection *connection)
{
    uint16_t port = connection->flow.ticket.tuple.dest_port;

    if (greeter_of(connection))
        wait_for(connection, WAIT_WHERE_SERVERS_BEGIN_MS);
    else if (clients_begin(port))
        wait_for(connection, WAIT_WHERE_CLIENTS_BEGIN_MS);
    else
        wait_for(connection, WAIT_ELSEWHERE_MS);
}

static void on_leaf(void *context, const struct leaf *leaf)
{
    struct connection *connection = context;
    SSL *ssl = tls_server_new(connection->honeynet->tls, ALPN_HTTP1 | ALPN_HTTP2);

    connection->leaf_wait = NULL;
    if (!leaf || !ssl || !leaf_use(leaf, ssl)) {
        SSL_free(ssl);
        fail_handshake(connection, "the signer gave no certificate");
        return;
    }
    stream_start_tls(connection->stream, ssl);
}

static void start_handshake(struct connection *connection, const struct hello *hello)
{
    struct decoy_sandbox *sandbox = connection->open.sandbox;
    const char *subject = hello->name[0] ? hello->name : connection->flow.host;
    const struct leaf *leaf;

    connection->in_handshake = true;
    text_copy(connection->flow.sni, NAME_SIZE, hello->name);
    if (!sandbox->leaves)
        sandbox->leaves = leaf_cache_new(connection->honeynet->signer);
    if ((leaf = leaf_find(sandbox->leaves, subject)))
        on_leaf(connection, leaf);
    else if (!(connection->leaf_wait = leaf_request(sandbox->leaves, subject, on_leaf, connection)))
        fail_handshake(connection, "too many certificates are awaited");
}

// False if the bytes are not TLS.
static bool try_tls(struct connection *connection, const uint8_t *bytes, size_t size, bool ended)
{
    struct hello hello;
    enum hello_result result = hello_read(bytes, size, &hello);

    if (result == HELLO_NOT_TLS)
        return false;
    evtimer_del(connection->timer);
    if (result == HELLO_DONE)
        start_handshake(connection, &hello);
    else if (result == HELLO_BAD)
        fail_handshake(connection, reason_meaning(hello.reason));
    else if (ended)
        fail_handshake(connection, "the client left in the middle of its hello");
    return true;
}

static void serve(struct connection *connection, const struct stream_decoy *decoy)
{
    evtimer_del(connection->timer);
    if (server_takes_bytes(&connection->flow))
        serve_server(connection, decoy == &postgres_decoy);
    else if (decoy->step)
        serve_session(connection, decoy);
    else
        serve_ssh(connection);
}

static void choose_by_bytes(struct connection *connection, const uint8_t *bytes, size_t size,
                            bool final)
{
    enum http_sniff http = http_sniff(bytes, size);
    const struct stream_decoy *decoy = decoy_for_bytes(bytes, size);
    const struct stream_decoy *own = decoy_for_port(connection->flow.ticket.tuple.dest_port);

    // The inspector has read this as a request, whatever its method looks like.
    if (connection->flow.ticket.is_scanned && http == HTTP_SNIFF_NO)
        http = HTTP_SNIFF_1;
    // A scanner would take a database that answers HTTP for a web server.
    if (own && !server_takes_bytes(&connection->flow) &&
        number_of(connection->flow.sandbox->scenario, "open_ports") != OPEN_ALL) {
        serve(connection, own);
    } else if (http == HTTP_SNIFF_1 || http == HTTP_SNIFF_2) {
        evtimer_del(connection->timer);
        serve_http(connection, http == HTTP_SNIFF_2 ? HTTP_2 : HTTP_1_1);
    } else if (decoy) {
        serve(connection, decoy);
    } else if (final ||
               (http == HTTP_SNIFF_NO && (size >= BYTES_TO_DECIDE || memchr(bytes, '\n', size)))) {
        serve(connection, own ? own : &tcp_decoy);
    } else if (!evtimer_pending(connection->timer, NULL)) {
        wait_for(connection, WAIT_ELSEWHERE_MS);
    }
}

static void greet(struct connection *connection, bool ended)
{
    uint16_t port = connection->flow.ticket.tuple.dest_port;

    if (greeter_of(connection)) {
        serve(connection, greeter_of(connection));
    } else if (connection->greeted || ended) {
        connection_close(connection, false);
    } else if (server_takes_bytes(&connection->flow)) {
        // Its program may speak first. Where clients do, a pause must not hide HTTP or TLS.
        if (!clients_begin(connection->flow.ticket.tuple.dest_port))
            serve(connection, &tcp_decoy);
    } else if (port_is_known(port)) {
        connection->waited = false;
    } else {
        // SMTP and FTP clients both accept this, and their answer tells them apart.
        decoy_flow_print(&connection->flow, stream_output(connection->stream),
                         "220 ${hostname} ready\r\n");
        connection->greeted = true;
        wait_for(connection, WAIT_AFTER_GREETING_MS);
    }
}

static void on_readable(void *context)
{
    struct connection *connection = context;
    struct evbuffer *input = stream_input(connection->stream);
    size_t size = evbuffer_get_length(input);
    bool ended = stream_ended(connection->stream) != STREAM_OPEN;

    if (connection->in_handshake)
        return;
    if (size > 0 && !connection->flow.is_tls &&
        try_tls(connection, buffer_bytes(input), size, ended))
        return;
    if (connection->session && (size > 0 || ended))
        fail_handshake(connection, "the client asked for TLS, and then did not begin it");
    else if (size > 0)
        choose_by_bytes(connection, buffer_bytes(input), size, ended || connection->waited);
    else if (ended || (connection->waited && !connection->session))
        greet(connection, ended);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;

    (void)fd, (void)what;
    connection->waited = true;
    on_readable(connection);
}

static void on_tls_ready(void *context)
{
    struct connection *connection = context;
    unsigned alpn_size;
    const uint8_t *alpn;

    if (!connection->in_handshake)
        return;
    connection->in_handshake = false;
    connection->flow.is_tls = true;
    if (connection->session) {
        serve_session_resume(connection);
        return;
    }
    connection->flow.service = connection->flow.app_proto = "tls";
    connection->waited = false;
    // A client that has agreed on HTTP may keep the connection for later.
    SSL_get0_alpn_selected(stream_ssl(connection->stream), &alpn, &alpn_size);
    if (alpn_size == 0)
        wait_for_first_bytes(connection);
    on_readable(connection);
}

static void on_failed(void *context, enum stream_fault fault, const char *detail)
{
    struct connection *connection = context;
    size_t unread = evbuffer_get_length(stream_input(connection->stream));

    if (connection->in_handshake || fault == STREAM_FAULT_TLS)
        fail_handshake(connection, detail);
    else if (unread > 0)
        connection_fail(connection, "the connection ended within its first message", detail);
    else
        connection_close(connection, true);
}

static const struct stream_handler choosing = {
    .ready = on_tls_ready, .readable = on_readable, .failed = on_failed};

void connection_expect_tls(struct connection *connection)
{
    stream_set_handler(connection->stream, &choosing, connection);
}

static void force_close(struct open_connection *open)
{
    connection_close(CONTAINER_OF(open, struct connection, open), true);
}

static bool catch_up(struct open_connection *open)
{
    struct connection *connection = CONTAINER_OF(open, struct connection, open);
    bool has_moved = connection->catch_up && connection->catch_up(connection);

    return stream_catch_up(connection->stream) || has_moved;
}

static void give_up(struct open_connection *open, bool is_cut_short)
{
    struct connection *connection = CONTAINER_OF(open, struct connection, open);
    struct evbuffer *input = stream_input(connection->stream);

    decoy_flow_log_unread(&connection->flow,
                          socket_discard(stream_fd(connection->stream)) +
                              (is_cut_short ? evbuffer_get_length(input) : 0),
                          UNREAD_AT_END);
}

// Takes fd. NULL if it is refused.
static struct connection *connection_new(struct honeynet *honeynet, int fd,
                                         const struct ticket *ticket)
{
    static const struct connection_kind kind = {catch_up, give_up, force_close};
    struct decoy_sandbox *sandbox = sandbox_table_find(honeynet->sandboxes, ticket->sandbox);
    struct connection *connection = must_alloc(sizeof(*connection));
    struct stream *stream = stream_new(honeynet->base, fd, &choosing, connection);

    if (!sandbox ||
        !open_connection_add(&connection->open, sandbox, ticket, LIMIT_DECOY_CONNECTIONS)) {
        stream_abort(stream);
        free(connection);
        return NULL;
    }
    connection->open.kind = &kind;
    connection->work.sandbox = sandbox;
    connection->honeynet = honeynet;
    connection->stream = stream;
    connection->timer = evtimer_new(honeynet->base, on_timer, connection);
    INVARIANT(connection->timer);
    decoy_flow_begin(&connection->flow, sandbox, ticket);
    stream_set_tag(stream, ticket->sandbox);
    stream_outlast_peer(stream);
    stream_set_timeout(stream, LIMIT_DECOY_IDLE_SECONDS * SECOND);
    return connection;
}

static void choose_service(struct connection *connection)
{
    const struct decoy_flow *flow = &connection->flow;
    uint16_t honeypot =
        decoy_sandbox_honeypot(flow->sandbox, flow->host, flow->ticket.tuple.dest_port);

    if (honeypot)
        serve_honeypot(connection, honeypot);
    else if (!serve_data_connection(connection))
        wait_for_first_bytes(connection);
}

void connection_open(struct honeynet *honeynet, int fd, const struct ticket *ticket)
{
    struct connection *connection = connection_new(honeynet, fd, ticket);

    if (!connection)
        return;
    stream_set_latency(connection->stream, ticket->distance);

    struct decoy_sandbox *sandbox = connection->open.sandbox;

    choose_service(connection);
    // It was made before the halt, and may have been waiting with all of its bytes.
    if (sandbox->entry.cut && !sandbox->is_being_cut)
        connections_end(sandbox, false);
}

void connection_open_channel(struct honeynet *honeynet, int fd, const struct ticket *ticket)
{
    struct connection *connection = connection_new(honeynet, fd, ticket);

    if (!connection)
        return;
    connection->open.is_indirect = true;
    serve_channel(connection);
}

void connection_redirect(struct connection *connection, const char *host, uint16_t port,
                         enum reason floor)
{
    struct decoy_flow further;

    if (!decoy_flow_onward(&further, &connection->flow, host, port, floor)) {
        connection_close(connection, true);
        return;
    }
    connection->flow = further;
    stream_set_handler(connection->stream, &choosing, connection);
    choose_service(connection);
}
